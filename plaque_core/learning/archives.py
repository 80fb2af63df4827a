"""The file of a fitted estimator: the arrays of each of its parts, by name. Reading one builds no other object."""

import io
import json
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from plaque_core.settings import check_format

Parts = dict[str, dict[str, Any]]
_VERSION = 2
_MAX_BYTES = 2**30
_FORMER_NAMES = {
    "PCA": "Project",
    "GaussianNB": "NormalNB",
    "SVC": "SupportVectors",
    "_gamma": "gamma_",
    "_n_support": "n_support_",
}


def write_parts(path: Path, parts: Parts) -> None:
    arrays = {f"{part}.{name}": value for part, state in parts.items() for name, value in state.items()}
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, format_version=_VERSION, **arrays)


def read_parts(path: Path) -> Parts:
    """In the order in which they were written. Format 1 is skops's, under its own suffix."""
    former = not path.exists()
    with ZipFile(path.with_suffix(".skops") if former else path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
            raise ValueError("too large")
        if former:
            stored = _from_skops(json.loads(archive.read("schema.json")), archive)
            steps = [step for _, step in stored["pipeline"][1]["steps"]]
            return {**dict(steps), "Linear": stored["logits"]}
        arrays = {name.removesuffix(".npy"): _array(archive, name) for name in archive.namelist()}
    check_format(path, arrays.pop("format_version"), _VERSION)
    parts: Parts = {}
    for key, value in arrays.items():
        part, name = key.split(".")
        parts.setdefault(part, {})[name] = value
    return parts


def _array(archive: ZipFile, name: str) -> Any:
    return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)[()]


def _from_skops(node: dict[str, Any], archive: ZipFile) -> Any:
    """An object becomes the name of its class with its attributes."""
    match node["__loader__"], node.get("content"):
        case "NdArrayNode", _:
            return _array(archive, node["file"])
        case "JsonNode", str(text):
            return json.loads(text)
        case "ObjectNode", dict(state):
            return _FORMER_NAMES.get(node["__class__"], node["__class__"]), _from_skops(state, archive)
        case "DictNode", dict(members):
            return {_FORMER_NAMES.get(name, name): _from_skops(member, archive) for name, member in members.items()}
    return [_from_skops(member, archive) for member in node["content"]]

"""A reader's lines or masks, and how far the found artery lies from them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from plaque_core.cases import read_cases
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.folders import PICTURE_SUFFIXES
from plaque_core.ultrasound.outlines import read_mask
from plaque_core.ultrasound.reliability import dice
from plaque_core.ultrasound.settings import PIXEL_MM
from plaque_core.ultrasound.wall.artery import Artery
from plaque_core.ultrasound.wall.corrections import Tracing
from plaque_core.ultrasound.wall.lines import distances

Files = dict[str, list[Path]]
"""One scan's reference files, by kind."""
_MASKS = "|".join(suffix[1:] for suffix in (*PICTURE_SUFFIXES, ".roi", ".zip", ".json", ".geojson"))
_KINDS = {
    "li": r"(.+)-li\.txt",
    "ma": r"(.+)-ma\.txt",
    "cf": r"(.+)_cf\.txt",
    "tracing": r"(.+?)(?:\.[a-z]{3,5})?\.wall\.json",
    "table": r"(.+)\.csv",
    "mask": rf"(.+?)(?:[_-](?:mask|lumen))?\.(?:{_MASKS})",
}
_COLUMNS = ("x", "li_y", "ma_y")
_MAX_BYTES = 10 * 2**20


def index_references(paths: Sequence[Path]) -> dict[str, Files]:
    """Return the files in or under these paths, by the lower-case stem of the scan that each is named after."""
    found: dict[str, Files] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        if not path.exists():
            raise PlaqueError(f"{path} does not exist.")
    for file in sorted({file.resolve() for path in paths for file in (path.rglob("*") if path.is_dir() else [path])}):
        for kind, pattern in _KINDS.items():
            if match := re.fullmatch(pattern, file.name.casefold()):
                found[match[1]][kind].append(file)
                break
    return {stem: dict(files) for stem, files in found.items()}


def calibration(path: Path) -> float:
    """Read a CUBS `_CF.txt`, which holds millimetres per pixel."""
    numbers = _numbers(path).ravel()
    if len(numbers) != 1 or not PIXEL_MM[0] <= numbers[0] <= PIXEL_MM[1]:
        raise PlaqueError(f"{path} must hold one number: the millimetres per pixel.", "reference")
    return float(numbers[0])


def only(files: Files, kind: str) -> Path | None:
    first, *others = files.get(kind) or [None]  # type: ignore[list-item]
    if others:
        raise PlaqueError(f"{first} and {others[0]} are for one scan; give one reader's folder.", "reference")
    return first


def score(artery: Artery, files: Files) -> dict[str, float | str]:
    """Lines are preferred to a mask. The result is empty if there is neither."""
    li, ma = only(files, "li"), only(files, "ma")
    if li and ma:
        return score_lines(artery, _points(li), _points(ma))
    if lone := li or ma:
        raise PlaqueError(f"{lone} has no {'-MA' if li else '-LI'}.txt to go with it.", "reference")
    if path := only(files, "tracing"):
        theirs = Tracing.read(path).artery(artery.scan)
        wall = theirs.wall
        return (
            score_lines(artery, *map(wall.points, (wall.li, wall.ma)))
            if wall
            else score_mask(artery, theirs.lumen_mask)
        )
    if path := only(files, "table"):
        return score_lines(artery, *_table(path))
    path = only(files, "mask")
    return score_mask(artery, read_mask(path, artery.scan.grey.shape, "lumen")) if path else {}


def score_lines(artery: Artery, li: np.ndarray, ma: np.ndarray) -> dict[str, float | str]:
    """Compare with (x, y) points, over the columns that all four lines share. A bias is ours less the reader's."""
    wall, lines = artery.wall, [line[np.argsort(line[:, 0])] for line in (li, ma)]
    first, last = max(line[0, 0] for line in lines), min(line[-1, 0] for line in lines)
    if wall is None or (shared := wall.seen & (wall.x >= first) & (wall.x <= last)).sum() < 2:
        return {"compared": "nothing"}
    x, ours = wall.x[shared], (wall.li[shared], wall.ma[shared])
    theirs = [np.interp(x, *line.T) for line in lines]

    def apart(a: np.ndarray, b: np.ndarray) -> float:
        return polyline_distance(np.c_[x, a], np.c_[x, b], wall.aspect)

    lengths = {"imt": apart(*ours) if wall.distinct[shared].any() else np.nan, "reference_imt": apart(*theirs)}
    lengths["imt_bias"] = lengths["imt"] - lengths["reference_imt"]
    for name, a, b in zip(("li", "ma"), ours, theirs, strict=True):
        lengths |= {f"{name}_distance": apart(a, b), f"{name}_bias": float(np.mean(a - b))}
    both = (np.minimum(ours[1], theirs[1]) - np.maximum(ours[0], theirs[0])).clip(0).sum()
    overlap = 2 * both / max(sum(np.abs(low - high).sum() for high, low in (ours, theirs)), 1e-9)
    return {"compared": "lines", **_overlaps(overlap), "columns": len(x), **artery.in_both_units(lengths)}


def score_mask(artery: Artery, mask: np.ndarray) -> dict[str, float | str]:
    """A mask does not say what it shows, so it is taken for the part that it is most like, over its own columns."""
    parts = {"lumen": artery.lumen_mask}
    if wall := artery.wall:
        parts["wall"] = artery.mask(wall.area(wall.li, wall.ma))
        parts = {name: part & mask.any(axis=0) for name, part in parts.items()}
    overlap, name = max((dice(part, mask), name) for name, part in parts.items())
    return {"compared": name, **_overlaps(overlap)}


def polyline_distance(a: np.ndarray, b: np.ndarray, aspect: float = 1.0) -> float:
    """Return the mean distance from the (x, y) vertices of each line to the nearest segment of the other."""
    return float(np.r_[distances(a, b, aspect), distances(b, a, aspect)].mean())


def _overlaps(overlap: float) -> dict[str, float]:
    return {"dice": float(overlap), "jaccard": float(overlap / (2 - overlap))}


def _points(path: Path) -> np.ndarray:
    """Pairs of x and y, or a row of x over a row of y."""
    numbers = _numbers(path)
    if numbers.size < 4 or numbers.size % 2 or (len(numbers) > 2 and numbers.shape[1] > 2):
        raise PlaqueError(f"{path} must hold at least two points, each as x and y.", "reference")
    return numbers.T if len(numbers) == 2 and numbers.shape[1] > 2 else numbers.reshape(-1, 2)


def _numbers(path: Path) -> np.ndarray:
    return _finite(path, [re.split(r"[\s,;]+", line) for line in _lines(path)])


def _table(path: Path) -> tuple[np.ndarray, np.ndarray]:
    rows = [[row.number_in(name) for name in _COLUMNS] for row in read_cases(path, _COLUMNS)]
    if len(rows) < 2 or None in rows[0]:
        raise PlaqueError(f"{path} must have the columns x, li_y and ma_y, and at least two rows.", "reference")
    numbers = _finite(path, rows)
    return numbers[:, [0, 1]], numbers[:, [0, 2]]


def _lines(path: Path) -> list[str]:
    if path.stat().st_size > _MAX_BYTES:
        raise PlaqueError(f"{path} is larger than the {_MAX_BYTES >> 20} MB that a tracing may have.", "reference")
    return [line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines() if line.strip()]


def _finite(path: Path, rows: list) -> np.ndarray:
    try:
        return np.asarray_chkfinite(rows, float)
    except (ValueError, TypeError):
        raise PlaqueError(f"{path} is not a table of numbers.", "reference") from None

"""OME-Zarr 0.4 and 0.5, on its own or in the layout of bioformats2raw."""

import math
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from plaque_core.errors import PlaqueError
from plaque_core.histology.settings import SlideSettings
from plaque_core.histology.slides.channels import check_channels, check_planes, rgb_order
from plaque_core.histology.slides.pixels import check_dtype
from plaque_core.histology.slides.slide import (
    DamagedTile,
    Slide,
    array_level,
    believable,
    check_whole,
    choose_scan,
    micrometres,
)


def open_ome_zarr(path: Path, settings: SlideSettings) -> Slide:
    name, images = str(path), _images(path)
    named = [(meta.get("name") or "", _shape(group, meta)) for group, meta in images]
    group, meta = images[choose_scan(name, named, settings.series)]
    axes, full, levels = _axes(meta), _shape(group, meta), []
    order, y, x = _channel_order(name, group, meta), axes.index("Y"), axes.index("X")
    for dataset in meta["datasets"]:  # their factors come from their sizes, since the declared ones are often wrong
        array = group[dataset["path"]]
        check_dtype(name, array.dtype)
        check_whole(name, chunk := (array.chunks[y], array.chunks[x]))
        get, shape = partial(_chunk, array, axes, order), (array.shape[y], array.shape[x])
        levels.append(array_level(name, get, shape, bit_depth=settings.bit_depth, tile_shape=chunk, full=full))
    pixel = None if settings.pixel_size else believable(name, _spacing(meta, y), _spacing(meta, x))
    return Slide(name, tuple(levels), "zarr", pixel, "OME metadata" if pixel else "none")


def _images(path: Path) -> list[tuple[Any, Any]]:
    """Return each image's group and its `multiscales` entry."""
    root = zarr.open(path, mode="r")
    groups: list[Any] = [root]
    if isinstance(root, zarr.Group) and not _multiscale(root):
        groups = [root[key] for key in sorted(filter(str.isdecimal, root.keys()), key=int)]
    images = [(group, _multiscale(group)) for group in groups if _multiscale(group)]
    if not images:
        raise PlaqueError(f"{path} is a Zarr folder without OME image metadata.", "unsupported")
    if not all(isinstance(meta.get("axes", [None])[0], dict) for _, meta in images):
        raise PlaqueError(f"{path} is in a version of OME-Zarr that is not read; save it as 0.4 or 0.5.", "unsupported")
    return images


def _ome(group: Any) -> Any:
    return group.attrs.get("ome", group.attrs)


def _multiscale(group: Any) -> Any:
    return _ome(group).get("multiscales", [None])[0]


def _axes(meta: Any) -> str:
    """Return C, Y, X or "-" for each axis. Their names are free, but the spatial ones come last."""
    letters = [{"c": "C", "y": "Y", "x": "X"}.get(axis["name"].lower(), "-") for axis in meta["axes"]]
    letters = ["C" if axis.get("type") == "channel" else it for axis, it in zip(meta["axes"], letters, strict=True)]
    return "".join(letters if {"Y", "X"} <= {*letters} else [*letters[:-2], "Y", "X"])


def _lengths(group: Any, meta: Any, letter: str) -> int:
    """Return the product of the lengths of the axes of one kind."""
    shape = group[meta["datasets"][0]["path"]].shape
    return math.prod(length for axis, length in zip(_axes(meta), shape, strict=True) if axis == letter)


def _shape(group: Any, meta: Any) -> tuple[int, int]:
    return _lengths(group, meta, "Y"), _lengths(group, meta, "X")


def _channel_order(name: str, group: Any, meta: Any) -> list[int] | None:
    """Refuse anything but one grey or RGB plane, and return `rgb_order`."""
    channels = _ome(group).get("omero", {}).get("channels", [])
    labels, colours = ([channel.get(key) or "" for channel in channels] for key in ("label", "color"))
    alpha = len(labels) > 1 and labels[-1].lower() in ("a", "alpha")
    check_planes(name, _lengths(group, meta, "-"))
    check_channels(name, _lengths(group, meta, "C") - alpha)
    return rgb_order(name, labels, colours)


def _spacing(meta: Any, axis: int) -> float | None:
    steps = meta["datasets"][0]["coordinateTransformations"] + meta.get("coordinateTransformations", [])
    scale = np.prod([step["scale"][axis] for step in steps if step["type"] == "scale"])
    return micrometres(float(scale), meta["axes"][axis].get("unit"))


def _chunk(array: Any, axes: str, order: list[int] | None, rows: slice, columns: slice) -> np.ndarray | None:
    try:
        pixels = array[tuple({"Y": rows, "X": columns, "C": slice(None)}.get(axis, 0) for axis in axes)]
    except (ValueError, RuntimeError, EOFError, OSError, zlib.error) as error:
        raise DamagedTile(error) from error
    kept = [axis for axis in axes if axis in "YXC"]
    planes = pixels.transpose([kept.index(axis) for axis in "CYX" if axis in kept])
    planes = planes if "C" in kept else planes[None]
    # A chunk that was never written, or was lost in copying, reads as zeros and would pass for the darkest tissue.
    filled = [plane[0, 0] or plane.any() for plane in planes]
    if not any(filled) or (len(filled) % 2 == 0 and not filled[-1]):
        return None
    if not all(filled):
        raise DamagedTile("a channel is missing")
    return (planes[order] if order and order != sorted(order) else planes).transpose(1, 2, 0)

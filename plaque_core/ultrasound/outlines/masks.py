"""Mask images to areas that follow their pixels' edges."""

from functools import reduce
from pathlib import Path

import numpy as np
import shapely

from plaque_core.errors import PlaqueError
from plaque_core.masks import labels_of, planes_of, visible
from plaque_core.outlines import Outline
from plaque_core.tracing import label_polygons
from plaque_core.ultrasound.scans.pictures import read_picture
from plaque_core.ultrasound.scans.scan import Box, box_of, size_of

_MAX_RUNS = 50_000
_CORNERS = np.ix_([0, -1], [0, -1])


def mask_area(mask: np.ndarray) -> shapely.Geometry:
    """Return the polygons that rasterise to exactly this mask."""
    if not mask.any():
        return shapely.Polygon()
    rows, columns = box_of(mask)
    inside = mask[rows, columns].astype(bool)
    if np.count_nonzero(inside[:, 1:] > inside[:, :-1]) > _MAX_RUNS:
        raise PlaqueError(f"The mask is noise rather than an outline: it has over {_MAX_RUNS:,} runs.", "outline")
    traced = label_polygons(inside.view(np.uint8))[1]
    return _moved(traced if len(traced.geoms) > 1 else traced.geoms[0], (rows, columns))


def without_steps(ring: np.ndarray) -> np.ndarray:
    """Return a closed ring that follows pixels' edges as fewer points round the very same pixels; any other as it is.

    The middles of the edges give a line at least 0.35 from each pixel's centre, so it may move by less than that.
    """
    steps = np.abs(np.diff(ring, axis=0))
    if len(ring) < 20 or (ring % 1).any() or steps.all(axis=1).any() or steps.sum() > _MAX_RUNS:
        return ring
    corners = shapely.get_coordinates(shapely.linestrings(ring).segmentize(1))
    middles = (corners + np.vstack([corners[1:], corners[1]])) / 2
    return shapely.get_coordinates(shapely.linestrings(middles).simplify(0.34))


def _moved(area: shapely.Geometry, box: Box) -> shapely.Geometry:
    return shapely.transform(area, lambda xy: np.add(xy, (box[1].start, box[0].start)))


def check_fit(name: object, found: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if tuple(found) != tuple(shape):
        raise PlaqueError(f"{name} is for {size_of(found)}, but the scan is {size_of(shape)}.", "outline")


def read_labels(path: Path, shape: tuple[int, int]) -> list[Outline]:
    """Return an outline for each label, named by its number or by its colour in hexadecimal."""
    planes = planes_of(_pixels(path, shape))
    if not (marked := reduce(np.logical_or, np.moveaxis(planes, 2, 0))).any():
        return []
    box = box_of(marked, margin=1)  # most of a mask is empty
    labels, names = labels_of(planes[box])
    if len(names) == 1 and labels[_CORNERS].all() and not labels.all():
        raise ValueError("all its corners are marked, so it seems inverted; the outside must be 0")
    return [Outline(name, _moved(mask_area(labels == value), box)) for value, name in names.items()]


def _pixels(path: Path, shape: tuple[int, int]) -> np.ndarray:
    """Programs disagree on whether stored or shown values count, so take those that leave the corners outside."""
    pixels, frames = read_picture(path, str(path), 0, as_shown=False)
    check_fit(path, pixels.shape[:2], shape)
    if frames > 1:
        raise ValueError(f"it is a stack of {frames} masks; save that of one frame")
    if pixels.ndim == 2 and pixels[_CORNERS].all():
        shown = np.atleast_3d(read_picture(path, str(path), 0, as_shown=True)[0])
        if not visible(shown)[_CORNERS].any():
            return shown
    return pixels

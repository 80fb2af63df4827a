"""ImageJ's `.roi` files and `.zip` sets of them."""

import re
import zipfile
from dataclasses import replace
from functools import reduce
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from plaque_core.outlines import Outline, ellipse, polygon
from plaque_core.ultrasound.outlines.points import check_outlines, check_vertices

SUFFIXES = (".roi", ".zip")
_MAX_BYTES = 2**24
_MOVE, _CLOSE = 0, 4  # between them, Java's codes for a path count the points of a line or a curve
_ALONG_CURVE = np.linspace(0, 1, 17)[1:]
_TRACED = (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED)


def read_imagej(path: Path) -> list[Outline]:
    """Lines, points and text give empty areas."""
    return [Outline(roi.name, _area(roi), _frame(roi)) for roi in _rois(path)]


def _frame(roi: ImagejRoi) -> int | None:
    """ImageJ counts from 1. For an outline without a position, it reads the slice from a name like 0012-0340-0255."""
    named = re.match(r"(\d{4,6})-\d{4,6}-\d{4}", roi.name)
    position = max(roi.position, roi.z_position, roi.t_position, 0) or (int(named[1]) if named else 0)
    return position - 1 if position else None


def _rois(path: Path) -> list[ImagejRoi]:
    """As in ImageJ, a set's other files are passed over, and each outline is called after its entry."""
    if path.suffix.lower() != ".zip":
        return [ImagejRoi.frombytes(path.read_bytes())]
    with zipfile.ZipFile(path) as archive:
        files = {entry: PurePosixPath(entry.filename) for entry in archive.infolist()}
        names = {entry: file.stem for entry, file in files.items() if file.suffix == ".roi" and file.name[0] != "."}
        check_outlines(len(names))
        if sum(entry.file_size for entry in names) > _MAX_BYTES:
            raise ValueError(f"its outlines unpack to over {_MAX_BYTES >> 20} MB")
        return [replace(ImagejRoi.frombytes(archive.read(entry)), name=name) for entry, name in names.items()]


def _area(roi: ImagejRoi) -> shapely.Geometry:
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.IMAGE):
        return shapely.Polygon()
    if roi.composite or roi.roitype in _TRACED:
        if roi.options & ROI_OPTIONS.SPLINE_FIT:
            raise ValueError("it stores only a spline's knots; in ImageJ use Edit > Selection > Interpolate")
        rings = _rings(roi.multi_coordinates.tolist()) if roi.multi_coordinates is not None else [roi.coordinates()]
        check_vertices(sum(map(len, rings)))
        return reduce(shapely.symmetric_difference, map(polygon, rings))
    corner, size = np.array([roi.left, roi.top]), np.array([roi.right - roi.left, roi.bottom - roi.top])
    if roi.subpixelrect:
        corner, size = np.array([roi.xd, roi.yd]), np.array([roi.widthd, roi.heightd])
    if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL):
        return shapely.Polygon()
    arcs = size if roi.roitype == ROI_TYPE.OVAL else np.clip(roi.rounded_rect_arc_size, 0, size)
    circle = ellipse(np.zeros(2), np.eye(2))
    ring = corner + size / 2 + (circle * arcs + np.sign(circle) * (size - arcs)) / 2  # four quarters, moved apart
    return polygon(shapely.get_coordinates(shapely.remove_repeated_points(shapely.linestrings(ring))))


def _rings(path: list[float]) -> list[Any]:
    """Return the rings of a composite. roifile stops at a curve, such as a rounded corner leaves."""
    rings: list[list[Any]] = []
    numbers = iter(path)
    for code in map(int, numbers):
        if code == _CLOSE:
            continue
        if not _MOVE <= code < _CLOSE:
            raise ValueError("its path is damaged")
        points = np.fromiter(numbers, float, 2 * max(code, 1)).reshape(-1, 2)
        if code == _MOVE:
            rings.append([])
        elif code > 1:
            from scipy.interpolate import BPoly

            points = BPoly(np.vstack([rings[-1][-1], points])[:, None], [0, 1])(_ALONG_CURVE)
        rings[-1].extend(points)
        check_vertices(len(rings[-1]))
    return rings

"""Mask and outline files to areas on a scan. An area is in (x, y), where the first pixel spans 0 to 1."""

import csv
import json
import struct
import zipfile
import zlib
from pathlib import Path

import numpy as np
import shapely

from plaque_core.errors import PlaqueError
from plaque_core.outlines import Outline, rasterise, read_outlines
from plaque_core.ultrasound.folders import PICTURE_SUFFIXES
from plaque_core.ultrasound.inputs import split_choice
from plaque_core.ultrasound.outlines import imagej
from plaque_core.ultrasound.outlines.masks import read_labels
from plaque_core.ultrasound.outlines.points import read_labelme, read_points
from plaque_core.ultrasound.settings import ROLES, Role

MAX_BYTES = 20 * 2**20
"""Of any file but a mask image, which is limited by its pixels."""
Areas = list[shapely.Geometry]
_MALFORMED = (
    ValueError, LookupError, TypeError, AttributeError, RuntimeError, struct.error, zipfile.BadZipFile, zlib.error,
    ArithmeticError, EOFError, csv.Error, shapely.errors.ShapelyError,
)  # fmt: skip


def read_mask(source: str | Path, shape: tuple[int, int], role: Role = "plaque") -> np.ndarray:
    """Return a boolean mask for a scan of this shape. `FILE#NAME` picks one label or named outline."""
    return rasterise(read_areas(Path(source), shape, role)[role], shape, (1, 1))


def read_areas(source: Path, shape: tuple[int, int], role: Role, frame: int | None = None) -> dict[Role, Areas]:
    """Return the areas for `role`, and any that the file names after another role.

    Outlines of one name that were drawn on several frames of a loop count only on their own.
    """
    path, named = split_choice(source)[0], _by_role(source, shape, role)
    found = {name: _on_frame(outlines, frame) for name, outlines in named.items()}
    if not found[role]:
        raise _wrong_frame(path, _frames(named[role]))
    if not rasterise(found[role], shape, (1, 1)).any():
        raise PlaqueError(f"{path} outlines no pixel of the scan; was it drawn on another image?", "outline")
    if role == "plaque" and _is_stroke(found[role]):
        raise PlaqueError(f"{path} marks only a line, where an area is needed; fill the outline.", "outline")
    return {name: areas for name, areas in found.items() if areas}


def drawn_frame(source: Path, shape: tuple[int, int], asked: int | None) -> int | None:
    """Return the frame of a loop to measure: that which was asked for, or the one that the plaque was drawn on."""
    drawn = _frames(_by_role(source, shape, "plaque")["plaque"])
    if asked is None and len(drawn) == 1:
        return drawn[0]
    if drawn and asked not in drawn:
        raise _wrong_frame(split_choice(source)[0], drawn)
    return asked


def _by_role(source: Path, shape: tuple[int, int], role: Role) -> dict[Role, list[Outline]]:
    path, choice = split_choice(source)
    named: dict[str, list[Outline]] = {}
    outlines = _read(path, shape)
    for outline in outlines:
        if outline.area.area > 0:
            named.setdefault(outline.name.strip().casefold(), []).append(outline)
    if not named:
        raise PlaqueError(f"{path} holds no area: it is empty, or has only points, lines or text.", "outline")
    drawn = {outline.name.strip().casefold() for outline in outlines}
    chosen = choice.casefold() or (role if role in drawn else _meant(role, list(named)))
    if chosen in drawn - {*named}:
        raise PlaqueError(f"{path}: {chosen} is a point or a line, where an area is needed.", "outline")
    if chosen not in named:
        names = ", ".join(name or "(no name)" for name in list(named)[:8])
        raise PlaqueError(
            f"{path} holds {names}; say which is the {role}, as in {path.name}#{next(iter(named))}.", "outline"
        )
    return {other: named[other] for other in ROLES if other in named and other != chosen} | {role: named[chosen]}


def _frames(outlines: list[Outline]) -> list[int]:
    return sorted({outline.frame for outline in outlines if outline.frame is not None})


def _on_frame(outlines: list[Outline], frame: int | None) -> Areas:
    several = len(_frames(outlines)) > 1
    return [outline.area for outline in outlines if not several or outline.frame in (frame, None)]


def _wrong_frame(path: Path, drawn: list[int]) -> PlaqueError:
    return PlaqueError(f"{path} was drawn on frame {drawn}, counted from 0; give that as the frame.", "frame")


def _meant(role: Role, names: list[str]) -> str:
    """Return which area stands for a role that none is named after. A blood sample is often saved as lumen."""
    free = [name for name in names if name not in ROLES or (len(names) == 1 and "plaque" not in (name, role))]
    return free[0] if len(free) == 1 else role


def _is_stroke(areas: Areas) -> bool:
    """Whether it is a line one pixel wide, or a contour of up to four that was never filled."""
    area, length = shapely.area(areas).sum(), shapely.length(areas).sum()
    filled = shapely.area(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(areas)))).sum()
    return bool(length > 40 and 2 * area / length <= (4 if area < filled / 2 else 1))


def _read(path: Path, shape: tuple[int, int]) -> list[Outline]:
    suffix = path.suffix.lower()
    try:
        if path.is_file() and suffix in PICTURE_SUFFIXES:
            return read_labels(path, shape)
        if path.stat().st_size > MAX_BYTES:
            raise PlaqueError(f"{path} is larger than the {MAX_BYTES >> 20} MB that an outline may have.", "outline")
        if suffix in imagej.SUFFIXES:
            return imagej.read_imagej(path)
        if suffix in (".json", ".geojson"):
            content = json.loads(path.read_bytes())
            if isinstance(content, dict) and not {"shapes", "type"} & {*content}:
                raise ValueError("it is neither LabelMe nor GeoJSON")
            return read_labelme(path, content, shape) if "shapes" in content else read_outlines(path)
        return read_points(path)
    except OSError as error:
        raise PlaqueError(f"{path} cannot be read: {error.strerror or error}.", "outline") from error
    except _MALFORMED as error:
        raise PlaqueError(f"{path} cannot be read as an outline: {str(error).rstrip('.')}.", "outline") from error

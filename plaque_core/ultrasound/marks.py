"""What a reader has marked on a scan. The worklist and the command both measure from this."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from pydantic import field_validator

from plaque_core.errors import PlaqueError, writing_in
from plaque_core.outlines import rasterise, valid_area
from plaque_core.settings import Stored
from plaque_core.ultrasound import wall
from plaque_core.ultrasound.inputs import Case
from plaque_core.ultrasound.outlines import Areas, drawn_frame, read_areas
from plaque_core.ultrasound.outlines.masks import check_fit
from plaque_core.ultrasound.plaque import Measurement, measure_plaque
from plaque_core.ultrasound.scans import Scan, open_scan
from plaque_core.ultrasound.scans.scan import MAX_PIXELS
from plaque_core.ultrasound.settings import ROLES, PixelSize, PlaqueSettings, Role


class Drawn(Stored):
    """Anything that is drawn on one frame of a scan."""

    format_version: int = 1
    shape: tuple[int, int]
    """Rows and columns of the scan."""
    frame: int = 0
    pixels_id: str = ""
    """That of the frame that the reader saw."""

    def save(self, path: Path) -> None:
        with writing_in(path.parent):
            path.parent.mkdir(parents=True, exist_ok=True)
            self.write(path)


class Marks(Drawn):
    pixel_size_mm: PixelSize | None = None
    """The reader's own calibration, which overrides any other."""
    flip_lumen: bool = False
    type_5: bool = False
    outlines: dict[Role, list[str]] = {}  # noqa: RUF012
    """Well-known text in (x, y), where the first pixel spans 0 to 1."""
    automatic: tuple[Role, ...] = ()
    """The outlines that a program suggested and nobody has accepted yet."""

    def areas(self, role: Role) -> Areas:
        return list(shapely.from_wkt(self.outlines.get(role, [])))

    def mask(self, role: Role) -> np.ndarray | None:
        return rasterise(self.areas(role), self.shape, (1, 1)) if self.outlines.get(role) else None

    def with_areas(self, areas: dict[Role, Areas], *, automatic: bool = False) -> Self:
        """Replace these roles' outlines, as a reader's own or as suggestions."""
        texts = {role: [shapely.to_wkt(area, rounding_precision=-1) for area in own] for role, own in areas.items()}
        suggested = {*self.automatic} - {*areas} | {role for role in areas if automatic and areas[role]}
        return self.replace(outlines=self.outlines | texts, automatic=tuple(sorted(suggested)))

    def measure(self, scan: Scan, settings: PlaqueSettings) -> Measurement:
        plaque = self.mask("plaque")
        if plaque is None:
            raise PlaqueError(f"{scan.name} has no plaque outline; draw one, or give --roi or --suggest.", "outline")
        found = measure_plaque(
            scan,
            plaque,
            self.mask("blood"),
            self.mask("adventitia"),
            self.mask("lumen"),
            settings=settings.replace(pixel_size=self.pixel_size_mm or settings.pixel_size),
            flip_lumen=self.flip_lumen,
            type_5=self.type_5,
        )
        found.values["automatic"] = " ".join(self.automatic)
        found.notes.extend(self.doubts(scan))
        if not shapely.box(-1, -1, self.shape[1] + 1, self.shape[0] + 1).covers(self.areas("plaque")).all():
            found.notes.append("The outline reaches beyond the image; only the part inside is measured.")
        return found

    def doubts(self, scan: Scan) -> list[str]:
        """Why these outlines may not be the right ones."""
        changed = self.pixels_id not in ("", scan.pixels_id)
        notes = {
            f"Suggested automatically, and not yet accepted: {', '.join(self.automatic)}.": self.automatic,
            "The scan's pixels have changed since it was marked; check the outlines.": changed,
        }
        return [note for note, applies in notes.items() if applies]

    @field_validator("outlines")
    @classmethod
    def _polygons(cls, outlines: dict[Role, list[str]]) -> dict[Role, list[str]]:
        for area in shapely.from_wkt([text for own in outlines.values() for text in own], on_invalid="ignore"):
            if area is None or not area.geom_type.endswith("Polygon") or not valid_area(area).area > 0:
                raise ValueError("one is not an area")
        return outlines

    @field_validator("shape")
    @classmethod
    def _of_a_scan(cls, shape: tuple[int, int]) -> tuple[int, int]:
        if min(shape) < 1 or shape[0] * shape[1] > MAX_PIXELS:
            raise ValueError("no scan has that size")
        return shape


@dataclass(frozen=True)
class Marked:
    scan: Scan
    marks: Marks
    reader: str = ""
    """Empty if the marks come from the case's own files."""
    frame_chosen: bool = True


def open_case(case: Case) -> Marked:
    """Return the scan with the saved marks of the case's reader, or else with those in its mask and outline files."""
    marked = _as_given(case)
    if not case.settings.suggest or marked.marks.outlines.get("plaque"):
        return marked
    areas = wall.suggested_plaque(marked.scan, marked.marks.pixel_size_mm or case.settings.pixel_size)
    missing = {role: own for role, own in areas.items() if not marked.marks.outlines.get(role)}
    return replace(marked, marks=marked.marks.with_areas(missing, automatic=True))


def _as_given(case: Case) -> Marked:
    if case.problem:
        raise PlaqueError(case.problem, "table")
    settings = case.settings
    if settings.reader and (saved := case.saved_by(settings.reader)).exists():
        theirs = _with_saved(case, saved)
        if theirs.marks.outlines or not case.files:  # even a deleted outline leaves its role there
            return replace(theirs, reader=settings.reader)
        given = _as_given(replace(case, settings=settings.replace(reader=None)))
        kept = {name: cell for name, cell in theirs.marks if cell and name in ("pixel_size_mm", "flip_lumen", "type_5")}
        return replace(given, marks=given.marks.replace(**kept))
    if settings.roi and holds_marks(settings.roi):
        marked = _with_saved(case, settings.roi)
        others = [role for role in ROLES if role != "plaque" and role in case.files]
        read = partial(read_areas, shape=marked.marks.shape, frame=marked.marks.frame)
        own: dict[Role, Areas] = {role: read(case.files[role], role=role)[role] for role in others}
        return replace(marked, marks=marked.marks.with_areas(own))
    scan = open_scan(case.path, settings.frame or 0, settings.bit_depth)
    frame = 0 if scan.frames == 1 else settings.frame
    if scan.frames > 1 and "plaque" in case.files:
        frame = drawn_frame(case.files["plaque"], scan.grey.shape, frame)
    found = {role: read_areas(path, scan.grey.shape, role, frame) for role, path in case.files.items()}
    if frame is not None and frame != scan.frame:
        scan = open_scan(case.path, frame, settings.bit_depth)
    marks = Marks(shape=scan.grey.shape, frame=scan.frame, flip_lumen=case.flip_lumen, type_5=case.type_5)
    areas = found.get("plaque", {}) | {role: own[role] for role, own in found.items()}
    return Marked(scan, marks.with_areas(areas), frame_chosen=frame is not None)


def holds_marks(path: Path) -> bool:
    """Whether an outline file is one of our own."""
    try:
        with path.open("rb") as file:
            return path.suffix == ".json" and b'"format_version"' in file.read(40)
    except OSError:  # reading it as an outline will name the cause
        return False


def _with_saved(case: Case, path: Path) -> Marked:
    marks = Marks.read(path)
    scan = open_scan(case.path, marks.frame, case.settings.bit_depth)
    check_fit(path, marks.shape, scan.grey.shape)
    return Marked(scan, marks)

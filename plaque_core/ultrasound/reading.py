"""One reader at work on one scan. Every change is on disk before it is measured."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.inputs import Case
from plaque_core.ultrasound.marks import Marked, Marks, open_case
from plaque_core.ultrasound.outlines import Areas
from plaque_core.ultrasound.plaque import Measurement
from plaque_core.ultrasound.scans import Scan, open_scan
from plaque_core.ultrasound.settings import Role


class Reading:
    """Start from a case, or from a `scan` that has no file, whose marks are then kept only in memory."""

    def __init__(self, case: Case, scan: Scan | None = None) -> None:
        self.case, self.has_file, self.unsaved, self.problem = case, scan is None, False, ""
        marked = self._opened() if scan is None else Marked(scan, Marks(shape=scan.grey.shape))
        self.scan, self.marks = marked.scan, marked.marks
        self.shown = self.scan
        """The frame that is being looked at. `scan` is the one that the marks are on."""
        if len(case.rows) > 1 and case.is_marked:  # from now on, a subset of the rows cannot take another's outlines
            with suppress(PlaqueError):
                case.enrol(seen=False)

    @property
    def file(self) -> Path | None:
        """Where the marks are saved."""
        reader = self.case.settings.reader
        return self.case.saved_by(reader) if reader and self.has_file else None

    @property
    def missing(self) -> list[Role]:
        """What is still to be drawn, in the order of drawing."""
        samples: tuple[Role, ...] = () if self.case.settings.already_normalised else ("blood", "adventitia")
        needed: tuple[Role, ...] = (*samples, "plaque")
        return [role for role in needed if not self.marks.outlines.get(role)]

    @property
    def pixel_size_mm(self) -> float | None:
        """The table's or the file's, which holds until the reader calibrates."""
        sizes = {region.spacing_mm[0] for region in self.scan.regions}
        return self.case.settings.pixel_size or (sizes.pop() if len(sizes) == 1 else None)

    @property
    def notes(self) -> list[str]:
        moved = self.shown.frame != self.scan.frame and any(self.marks.outlines.values())
        notes = {
            self.problem: self.problem,
            self.case.doubt: self.case.doubt,
            "NOT SAVED. Choose another folder for the outlines, under More settings.": self.unsaved,
            "This image has no file, so its outlines are kept only when you measure it.": not self.has_file,
            f"Outlines and measures are of frame {self.scan.frame}. An edit moves them to this frame.": moved,
        }
        return [note for note, applies in notes.items() if applies]

    def look_at(self, frame: int) -> None:
        """Looking moves nothing. The next outline that is drawn or changed takes all of them to this frame."""
        self.shown = open_scan(self.case.path, frame, self.case.settings.bit_depth)

    def draw(self, areas: dict[Role, Areas]) -> None:
        """Replace these roles' outlines with the reader's own."""
        self._keep(self.marks.with_areas(areas), self.shown)

    def suggest(self, areas: dict[Role, Areas]) -> None:
        """Add automatic outlines, for the roles that the reader has not drawn or accepted."""
        own = {role for role, drawn in self.marks.outlines.items() if drawn} - {*self.marks.automatic}
        if own and self.shown.frame != self.scan.frame:
            raise PlaqueError(f"Your outlines are on frame {self.scan.frame}; go back to it, or delete them.")
        free = {role: each for role, each in areas.items() if role not in own}
        self._keep(self.marks.with_areas(free, automatic=True), self.shown)

    def change(self, **fields: Any) -> None:
        """Set fields of the marks other than outlines."""
        self._keep(self.marks.replace(**fields), self.scan)

    def calibrate(self, rows: float, columns: float, length_mm: float) -> None:
        """Set the pixel size from a line that spans so many rows and columns."""
        pixels = math.hypot(rows, columns * self.scan.aspect)
        if pixels < 10:
            raise PlaqueError("That line is under 10 pixels long; draw it between ticks that lie far apart.")
        self.change(pixel_size_mm=length_mm / pixels)

    def save(self) -> None:
        if self.unsaved and self.file:
            self.case.enrol()
            self.marks.save(self.file)
        self.unsaved = False

    def measure(self) -> Measurement | None:
        """Everything but texture, which is too slow to follow each edit. None until a plaque is outlined."""
        if not self.marks.outlines.get("plaque"):
            return None
        return self.marks.measure(self.scan, self.case.settings.replace(features=()))

    def _keep(self, marks: Marks, scan: Scan) -> None:
        self.marks = marks.replace(frame=scan.frame, pixels_id=scan.pixels_id)
        self.scan, self.unsaved, self.problem = scan, True, ""
        self.save()

    def _opened(self) -> Marked:
        """A faulty outline file can be drawn afresh. Saved marks that cannot be read are never written over."""
        try:
            return open_case(self.case)
        except PlaqueError as error:
            if error.status != "outline":
                raise
            self.problem = str(error)
            settings = self.case.settings.replace(roi=None, blood=None, adventitia=None, lumen=None)
            return open_case(replace(self.case, settings=settings))

"""One reader at work on one artery. Every correction that can be measured is on disk at once."""

from pathlib import Path

from plaque_core.errors import PlaqueError
from plaque_core.parallel import Workers
from plaque_core.ultrasound.reading import Reading
from plaque_core.ultrasound.scans import open_scan
from plaque_core.ultrasound.wall.artery import Artery, find_artery
from plaque_core.ultrasound.wall.corrections import Points, Tracing, tracing_file
from plaque_core.ultrasound.wall.loops import measure_loop
from plaque_core.ultrasound.wall.settings import WallSettings


class Review:
    """Start from the reader's saved lines, or else from those found on the frame in view or in the whole `loop`."""

    def __init__(self, reading: Reading, settings: WallSettings, loop: Workers | None = None) -> None:
        case, reader = reading.case, reading.case.settings.reader
        self.reading, self.scan, self.problem = reading, reading.shown, ""
        self.file: Path | None = tracing_file(case, reader) if reader and reading.has_file else None
        self.artery: Artery | None = None
        self.corrected = self.file is not None and self.file.exists()
        self.asked = settings
        if self.file and self.corrected:
            self.tracing = Tracing.read(self.file)
            self.scan = open_scan(case.path, self.tracing.frame, case.settings.bit_depth)
            self.artery = self.tracing.artery(self.scan, self.settings)
        else:
            self._find(loop)

    @property
    def settings(self) -> WallSettings:
        size = self.reading.marks.pixel_size_mm or self.reading.case.settings.pixel_size or self.asked.pixel_size
        return self.asked.replace(pixel_size=size)

    @property
    def notes(self) -> list[str]:
        saved = f"Corrected, and saved as {self.reading.case.settings.reader}'s."
        state = saved if self.file else "Corrected. This image has no file, so nothing is saved."
        if self.problem or not self.artery:
            return [self.problem.replace(self.scan.name, "This scan")]  # a file's name may tell its label
        state = state if self.corrected else "Automatic."
        return [state, *self.tracing.notes(self.scan), *self.artery.notes(self.settings)]

    def edit(self, lines: list[Points], ring: Points, segment: tuple[float, float] | None, *, save: bool) -> None:
        """Lines that cannot be measured give no numbers, and leave the last good ones on disk."""
        try:
            self.tracing = self.tracing.replace(lines=lines, ring=ring, segment=segment)
            self.artery, self.problem, self.corrected = self.tracing.artery(self.scan, self.settings), "", True
            if save and self.file:
                self.reading.case.enrol()
                self.tracing.save(self.file)
        except PlaqueError as error:
            self.artery, self.problem = None, f"Not saved. {error}"

    def discard(self) -> None:
        """The file is only renamed."""
        if self.file and self.file.exists():
            self.file.replace(self.file.with_suffix(".discarded"))

    def _find(self, loop: Workers | None) -> None:
        case = self.reading.case
        try:
            if loop and self.scan.frames > 1:
                self.artery = measure_loop(case.path, self.settings, loop, case.settings.bit_depth).end_diastole
            else:
                self.artery = find_artery(self.scan, self.settings)
            self.scan, self.tracing = self.artery.scan, Tracing.of(self.artery)
        except PlaqueError as error:
            self.problem, self.tracing = str(error), Tracing.blank(self.scan)

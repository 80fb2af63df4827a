"""Check and measure many slides, keeping each one's features so that the work can resume."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from plaque_core.errors import Cancelled, NothingAnalysed, PlaqueError
from plaque_core.histology.corrections import tissue_of
from plaque_core.histology.grid import patch_grid
from plaque_core.histology.inputs import Case
from plaque_core.histology.measured import Measured, notes_on
from plaque_core.histology.resume import Kept
from plaque_core.histology.sampling import Source, commonest_range, poolable, unpoolable
from plaque_core.histology.settings import MeasureSettings
from plaque_core.histology.slides import Slide, open_slide
from plaque_core.histology.stored import RECORD, SlideRecord, read_columns, read_slide
from plaque_core.histology.texture import measure_sizes
from plaque_core.histology.tissue import TissueMask
from plaque_core.parallel import Workers
from plaque_core.runs import Status, as_failure, log, nothing_analysed

T = TypeVar("T")


@dataclass(frozen=True)
class Member:
    """A measured slide of a study, whose mask and table stay on disk until they are needed."""

    case: Case
    record: SlideRecord
    folder: Path

    @classmethod
    def at(cls, case: Case, folder: Path) -> "Member":
        return cls(case, SlideRecord.read(folder / RECORD), folder)

    def load(self) -> Measured:
        return read_slide(self.folder)

    def values(self) -> np.ndarray:
        return np.column_stack(list(read_columns(self.folder, list(self.record.facts.settings.columns)).values()))

    @property
    def source(self) -> Source:
        return Source(self.case.patient, self.record.facts, self.record.patches, self.values)


class Cohort:
    """The slides of one run, and what has become of each."""

    def __init__(self, cases: Sequence[Case], settings: MeasureSettings, workers: Workers, work: Path) -> None:
        self.cases, self._settings, self._workers, self._work = cases, settings.only(MeasureSettings), workers, work
        self._outcomes: dict[str, tuple[str, str]] = {}
        self._resolutions: dict[str, float | None] = {}
        for done, case in enumerate(cases):
            workers.progress("Checking inputs", done, len(cases))
            with self._failing(case):
                slide = open_slide(case.path, case.under(self._settings))
                self._restriction(case, slide)
                size = slide.pixel_size_um
                self._resolutions[case.name] = size and size * patch_grid(slide, settings).downsample
                self._outcomes[case.name] = "ok", ""

    @property
    def statuses(self) -> list[Status]:
        return [Status(str(case.path), *self._outcomes[case.name], case.name) for case in self.cases]

    @property
    def _sound(self) -> list[Case]:
        return [case for case in self.cases if self._outcomes[case.name][0] == "ok"]

    def keep_poolable(self, reference: Sequence[float | None] | None = None) -> None:
        """Fail the slides whose resolution does not go with the reference: by default, the largest set that agrees."""
        sizes, wish = [self._resolutions[case.name] for case in self._sound], self._settings.resolution
        reference = reference or commonest_range(sizes, 0 if wish == "native" else wish)
        for case in self._sound:
            if not poolable([*reference, size := self._resolutions[case.name]]):
                self._fail(case, unpoolable(case.path, size, reference[0]))

    def masks(self, describe: Callable[[Case, Slide, TissueMask, list[str]], T]) -> list[T]:
        """Mask each slide. Return what `describe` keeps of each that succeeds, given its mask and the notes on it."""

        def job(case: Case, workers: Workers) -> T | None:
            with self._failing(case):
                slide, mask = self._masked(case, workers)
                notes = notes_on(mask, slide.pixel_size_um, self._settings)
                self._outcomes[case.name] = "ok", " ".join(notes)
                return describe(case, slide, mask, notes)
            return None

        found = self._workers.side_by_side("Masking slides", [partial(job, case) for case in self._sound])
        if not self._sound:
            raise nothing_analysed(self.statuses)
        return [each for each in found if each is not None]

    def measure(self, size: int) -> list[Member]:
        """Return the slides that succeed."""
        return self.measure_sizes([size])[size]

    def measure_sizes(self, sizes: Sequence[int]) -> dict[int, list[Member]]:
        cases = self._sound
        found = self._workers.side_by_side("Measuring slides", [partial(self._measure, case, sizes) for case in cases])
        members = [each for each in found if each]
        self._outcomes |= {first.case.name: ("ok", " ".join(first.record.notes)) for first, *_ in members}
        if not members:
            raise nothing_analysed(self.statuses)
        return {size: [each[index] for each in members] for index, size in enumerate(sizes)}

    @contextmanager
    def together(self) -> Iterator[None]:
        """A fault in here, such as too few patches, is that of all the slides."""
        try:
            yield
        except PlaqueError as error:
            self._outcomes |= {case.name: (error.status, str(error)) for case in self._sound}
            log.error("%s", error)
            raise NothingAnalysed(str(error), error.status) from error

    def _measure(self, case: Case, sizes: Sequence[int], workers: Workers) -> list[Member]:
        settings, slides = case.under(self._settings), None
        with self._failing(case):
            kept = Kept(self._work, case, settings, sizes)
            if kept.is_current():
                return [Member.at(case, folder) for folder in kept.folders]
            slide, mask = self._masked(case, workers)
            slides = measure_sizes(slide, sizes, settings, workers, mask)
        if slides is None:
            return []
        kept.write(slides)  # a full disk is no fault of this slide's
        return [Member.at(case, folder) for folder in kept.folders]

    def _masked(self, case: Case, workers: Workers) -> tuple[Slide, TissueMask]:
        slide = open_slide(case.path, settings := case.under(self._settings))
        return slide, self._restriction(case, slide)(tissue_of(slide, case.saved_mask, settings, workers))

    def _restriction(self, case: Case, slide: Slide) -> Callable[[TissueMask], TissueMask]:
        if not (case.include or case.exclude):
            return lambda mask: mask
        from plaque_core.histology.regions import read_areas, restrict

        include, exclude = (read_areas(path, slide, self._settings) for path in (case.include, case.exclude))
        return lambda mask: restrict(mask, include, exclude, slide.name)

    @contextmanager
    def _failing(self, case: Case) -> Iterator[None]:
        """No file, however it is broken, may stop the others."""
        try:
            yield
        except Cancelled:
            raise
        except Exception as error:
            self._fail(case, as_failure(error, case.path))

    def _fail(self, case: Case, error: PlaqueError) -> None:
        self._outcomes[case.name] = error.status, str(error)
        log.error("%s", error)

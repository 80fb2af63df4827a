"""One slide's analysis as steps that are redone only when what they depend on has changed, for interactive use."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import shapely
from PIL import Image

from plaque_core import histology
from plaque_core.errors import PlaqueError
from plaque_core.histology import gallery
from plaque_core.histology.areas import section_sums, totalled
from plaque_core.histology.cohort import Member
from plaque_core.histology.corrections import SAVED_NOTE, save_mask, tissue_of
from plaque_core.histology.finished import Finished
from plaque_core.histology.index import Typical
from plaque_core.histology.inputs import Case
from plaque_core.histology.measured import Measured
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.overview import Overview, Raster, read_overview
from plaque_core.histology.regions import Files, read_areas, restrict
from plaque_core.histology.scores import Clustering, Fit, model_of, with_model
from plaque_core.histology.settings import (
    ClusterSettings,
    HistologySettings,
    MeasureSettings,
    SlideSettings,
    TissueSettings,
)
from plaque_core.histology.slides import Slide, open_slide
from plaque_core.histology.stored import RECORD
from plaque_core.histology.tissue import TissueMask
from plaque_core.parallel import Workers
from plaque_core.paths import is_file

if TYPE_CHECKING:
    from plaque_core.histology.sizes import Sweep

Areas = tuple[shapely.Geometry, ...]


@dataclass(frozen=True)
class Clustered:
    """A model on one slide."""

    fit: Fit
    clusters: np.ndarray
    """The cluster of each patch."""
    areas: pd.DataFrame
    sample: np.ndarray
    """Features to draw the distributions from: the slide's, or the whole study's."""
    typical: tuple[Typical, ...]
    gallery: Image.Image
    borrowed: bool = False
    """Whether the model was fitted on other slides too, so that editing this slide does not outdate it."""
    run: Path | None = None
    """The output folder that the model was opened from."""
    unwritten: bool = False
    """Whether it has names, merges or rejections that its run lacks."""

    @property
    def model(self) -> ClusterModel:
        return model_of(self.fit)

    @property
    def clustering(self) -> Clustering | None:
        return self.fit if isinstance(self.fit, Clustering) else None


@dataclass(frozen=True)
class Steps:
    """Each method returns a new value without the results that it outdates, so a stopped step spoils nothing."""

    open: Callable[[SlideSettings], Slide]
    name: str
    settings: HistologySettings | None = None
    """Those of the last step."""
    case: Case | None = None
    """Its file, and its row of any case table. An image in memory has none."""
    files: Files = Files()
    uses_saved_mask: bool = True
    slide: Slide | None = None
    overview: Overview | None = None
    thresholded: TissueMask | None = None
    strokes: Raster | None = None
    """1 where a person has painted tissue in and -1 where out. They outlast a new threshold."""
    areas: tuple[Areas, Areas] = ((), ())
    """Drawn areas to include and to exclude."""
    mask: TissueMask | None = None
    stored: TissueMask | None = None
    """The mask as a study has it: as it was opened from one, or last saved."""
    measured: Measured | None = None
    clustered: Clustered | None = None
    sweep: "Sweep | None" = None

    @classmethod
    def of_case(cls, case: Case, settings: HistologySettings) -> "Steps":
        """Take up one slide of a study, with what its case table says of it."""
        files = Files.of(case.include, case.exclude)
        return cls(partial(open_slide, case.path), case.name, case.under(settings), case, files)

    @classmethod
    def of_check(cls, run: Finished, name: str, workers: Workers) -> "Steps":
        """Open one slide of a check, and mask it if that can be done."""
        steps = cls.of_case(run.cases[name], run.settings)
        steps = replace(steps, slide=steps.opened())
        with suppress(PlaqueError):  # the check's table says why; another threshold or method may yet find tissue
            steps = steps.with_mask(run.cases[name].under(run.settings), workers)
        return replace(steps, stored=steps.mask)

    @classmethod
    def of_run(cls, run: Finished, name: str) -> "Steps":
        """Take up one slide of a finished run, computing nothing anew."""
        member = next(member for member in run.members if member.case.name == name)
        measured, clustered, fit = member.load(), None, run.clustering or run.model
        if fit and run.gallery:
            borrowed = len(run.members) > 1 or not run.clustering
            clustered = Clustered(
                fit, *_applied(fit, measured), run.sample, run.index.gallery, run.gallery, borrowed, run.folder
            )
        steps = cls.of_case(member.case, run.settings.replace(**dict(measured.facts.settings)))
        plain = steps.files == Files() and not _is_outranked(member)
        steps = replace(steps, thresholded=measured.mask if plain else None, mask=measured.mask)
        return replace(steps, stored=measured.mask, measured=measured, clustered=clustered, sweep=run.sweep)

    @property
    def pixel_size_um(self) -> float | None:
        known = self.slide or (self.measured.facts if self.measured is not None else None)
        return known.pixel_size_um if known else None

    @property
    def has_unsaved_mask(self) -> bool:
        """Whether the mask has corrections that a run of its file would not use."""
        if self.case is None or self.settings is None or self.mask is self.stored:
            return False
        other_files = (self.files.include, self.files.exclude) != (self.case.include, self.case.exclude)
        by_hand = self.strokes or any(self.areas) or self.settings.threshold is not None
        return bool(by_hand or other_files or (not self.uses_saved_mask and self.case.saved_mask.exists()))

    def edited(self, painted: np.ndarray | None, areas: tuple[Areas, Areas], files: Files) -> "Steps":
        """Take in the mask as a person has left it, and the areas that they have drawn or chosen."""
        same = (areas, files) == (self.areas, self.files)
        steps = self if same else replace(self, areas=areas, files=files, mask=None)
        if painted is None or self.mask is None or np.array_equal(painted, self.mask.sections.pixels):
            return steps
        shown = self.mask.sections
        change = (painted > 0).astype(np.int8) - (shown.pixels > 0)
        if not change.any():
            return steps
        earlier = self.strokes.on_grid_of(shown) if self.strokes else 0
        return replace(steps, strokes=Raster(np.where(change, change, earlier), shown.scale), mask=None)

    def reopened(self, opener: Callable[[SlideSettings], Slide]) -> "Steps":
        """Start again on the slide as it is opened now, keeping only what a person has done."""
        steps = Steps(opener, self.name, None, self.case, self.files, self.uses_saved_mask)
        return replace(steps, strokes=self.strokes, areas=self.areas)

    def unpainted(self) -> "Steps":
        """Forget every stroke, also those in the saved mask or in that of a reopened run."""
        return replace(self, strokes=None, uses_saved_mask=False, thresholded=None, mask=None)

    def with_mask(self, settings: HistologySettings, workers: Workers) -> "Steps":
        steps = self._under(settings)
        if steps.mask:
            return steps
        slide = steps.slide or steps.open(settings)
        overview = steps.overview or read_overview(slide, workers)
        saved = steps.case.saved_mask if steps.case and steps.uses_saved_mask else None
        mask = thresholded = steps.thresholded or tissue_of(slide, saved, settings, workers, overview)
        if steps.strokes:
            strokes = steps.strokes.on_grid_of(mask.sections)
            mask = mask.with_tissue(np.where(strokes, strokes > 0, mask.sections.pixels > 0))
        include = [*steps.areas[0], *read_areas(steps.files.include, slide, settings)]
        exclude = [*steps.areas[1], *read_areas(steps.files.exclude, slide, settings)]
        if include or exclude:
            mask = restrict(mask, include, exclude, slide.name)
        steps = replace(steps, slide=slide, overview=overview, thresholded=thresholded, mask=mask, sweep=None)
        return replace(steps, measured=None, clustered=None)

    def with_mask_saved(self, settings: HistologySettings, workers: Workers) -> "Steps":
        """Keep the mask as it stands for every later run of this slide."""
        if self.case is None:
            raise PlaqueError(f"{self.name} was not opened from a slide's file by Plaque, so its mask cannot be saved.")
        steps = self.with_mask(settings, workers)
        if steps.mask is self.stored:  # the file may be newer
            fresh = replace(steps, mask=None).with_mask(settings, workers)
            assert fresh.mask is not None and steps.mask is not None
            steps = steps if np.array_equal(fresh.mask.sections.pixels, steps.mask.sections.pixels) else fresh
        assert steps.mask is not None
        save_mask(self.case.saved_mask, steps.opened(), steps.mask)
        return replace(steps, stored=steps.mask)

    def with_texture(self, settings: HistologySettings, workers: Workers) -> "Steps":
        steps = self.with_mask(settings, workers)
        if steps.measured is not None:
            return steps
        return replace(steps, measured=histology.measure(steps.opened(), settings, workers, steps.mask))

    def with_clusters(self, settings: HistologySettings, workers: Workers) -> "Steps":
        """Fit a model to this slide alone. If only k or the smoothing has changed, the curves are kept too."""
        steps, wanted = self.with_texture(settings, workers), settings.only(ClusterSettings)
        earlier = steps.clustered.clustering if steps.clustered and not steps.clustered.borrowed else None
        if earlier and earlier.settings == wanted:
            return steps
        curve = (
            earlier.curve
            if earlier and earlier.settings.replace(k=wanted.k, smoothing=wanted.smoothing) == wanted
            else ()
        )
        assert steps.measured is not None
        found = histology.cluster(steps.measured, settings, workers, curve)
        return steps._with_fit(found.decided_as(earlier.model) if earlier else found, borrowed=False)

    def with_model(self, model: ClusterModel, settings: HistologySettings, workers: Workers) -> "Steps":
        """Put a saved model on this slide. Of `settings`, only those that describe the file are used."""
        return self.with_texture(model.settings_for(settings), workers)._with_fit(model, borrowed=True)

    def with_decisions(self, model: ClusterModel, *, written: bool = False) -> "Steps":
        """Show the present model as edited by `ClusterModel.edit`."""
        if self.clustered is None or self.measured is None or not model.same_clusters(self.clustered.model):
            raise PlaqueError("The clusters have changed since they were shown; name them again.")
        fit = with_model(self.clustered.fit, model)
        clusters, areas = _applied(fit, self.measured)
        clustered = replace(self.clustered, fit=fit, clusters=clusters, areas=areas, unwritten=not written)
        return replace(self, clustered=clustered)

    def with_sweep(self, settings: HistologySettings, workers: Workers) -> "Steps":
        steps = self.with_mask(settings, workers)
        return (
            steps
            if steps.sweep
            else replace(steps, sweep=histology.sweep_slide(steps.opened(), settings, workers, steps.mask))
        )

    def saved(self, out: Path, settings: HistologySettings, workers: Workers) -> "Steps":
        """Bring every step up to date, keeping a borrowed model, and write the output folder."""
        if self.clustered and self.clustered.borrowed:
            steps = self.with_texture(settings, workers)._with_fit(self.clustered.model, borrowed=True)
        else:
            steps = self.with_clusters(settings, workers)
        assert steps.measured is not None and steps.clustered is not None
        histology.save(out, steps.opened(), steps.measured, steps.clustered.fit, steps.sweep, workers)
        return steps

    def _under(self, settings: HistologySettings) -> "Steps":
        """Drop what other settings made."""
        steps, before = replace(self, settings=settings), self.settings or settings

        def changed(step: type[SlideSettings | TissueSettings | MeasureSettings]) -> bool:
            return before.only(step) != settings.only(step)

        if changed(SlideSettings):
            steps = replace(steps, slide=None, overview=None)
        if changed(SlideSettings) or changed(TissueSettings):
            steps = replace(steps, thresholded=None, mask=None)
        if changed(MeasureSettings):
            steps = replace(steps, measured=None, clustered=None)
        return (
            steps
            if before.replace(patch_size=2048) == settings.replace(patch_size=2048)
            else replace(steps, sweep=None)
        )

    def opened(self) -> Slide:
        """Return the slide, opening its file if that has not been needed yet."""
        assert self.settings is not None
        slide = self.slide or self.open(self.settings)
        if self.measured is not None and slide.shape != self.measured.facts.shape:
            raise PlaqueError(f"{slide.name} is no longer the slide that was analysed.")
        return slide

    def _with_fit(self, fit: Fit, *, borrowed: bool) -> "Steps":
        assert self.measured is not None
        model, slide = model_of(fit), self.opened()
        applied = _applied(fit, self.measured)
        typical = tuple(gallery.choose(gallery.candidates(self.measured, model, self.name, self.name)))
        strip = gallery.draw_gallery(typical, lambda name: slide)
        return replace(
            self, slide=slide, clustered=Clustered(fit, *applied, model.evened(self.measured), typical, strip, borrowed)
        )


def _is_outranked(member: Member) -> bool:
    """Whether edits start from the slide's saved mask. They do unless the run's own was edited after it."""
    saved, edits = member.case.saved_mask, set(member.record.mask_notes) - {SAVED_NOTE}
    return is_file(saved) and not (edits and saved.stat().st_mtime < (member.folder / RECORD).stat().st_mtime)


def _applied(fit: Fit, measured: Measured) -> tuple[np.ndarray, pd.DataFrame]:
    model = model_of(fit)
    clusters = model.assign(measured)
    return clusters, totalled(section_sums(measured, model, clusters), [], model)

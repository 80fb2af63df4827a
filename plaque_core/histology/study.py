"""The commands as functions: slides in, an output folder out.

Each imports its numerics only once it knows that there is work to do, and only those that it needs.
"""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from plaque_core import __version__
from plaque_core.errors import NothingAnalysed, PlaqueError, writing_in
from plaque_core.histology.inputs import Case, find_cases, start_table, unlisted
from plaque_core.histology.settings import DEFAULT, HistologySettings, SlideSettings
from plaque_core.parallel import Workers
from plaque_core.paths import Inputs
from plaque_core.runs import REPORT, OutputFolder, Run, digest, writing

if TYPE_CHECKING:
    from plaque_core.histology.cohort import Cohort
    from plaque_core.histology.model import ClusterModel

_AREAS = ("composition", "sections", "patients", "slides", "groups")
_TABLES = (*_AREAS, "edges", "batches", "k_curve", "feature_statistics")
_CLUSTER_FILES = (REPORT, "model.json", "gallery.png", *(f"{name}.csv" for name in _TABLES))


def check(inputs: Inputs, out: str | Path, settings: HistologySettings = DEFAULT, workers: Workers = Workers()) -> Run:
    """Open and mask every slide, and write a contact sheet. Slides given without a case table get one to fill in."""
    cases, table = find_cases(inputs), Path(out) / "cases.xlsx"
    others = unlisted(cases)
    notes = [f"{len(others)} slide file(s) are not in the case table: {', '.join(map(str, others))}."] * bool(others)

    def job(cohort: "Cohort", folder: OutputFolder) -> None:
        from plaque_core.histology.checking import publish_check

        publish_check(folder, cohort, notes)

    checked = _study(f"check {notes}", job, (REPORT, "slides.csv"), cases, out, settings, workers)
    if not (table.exists() or any(case.table for case in cases)):
        with writing_in(out):
            start_table(table, cases)  # it is the user's from now on, and no later run touches it
        notes.append(f"{table} lists the slides: fill in each one's patient, side and group.")
    return replace(checked, notes=notes)


def features(
    inputs: Inputs, out: str | Path, settings: HistologySettings = DEFAULT, workers: Workers = Workers()
) -> Run:
    """Write each slide's mask and patch features."""

    def job(cohort: "Cohort", folder: OutputFolder) -> None:
        from plaque_core.histology.index import write_index

        members = cohort.measure(settings.patch_size)
        for member in members:
            shutil.copytree(member.folder, folder.stage(f"slides/{member.case.name}"))
        write_index(folder, cohort.statuses, members)

    return _study("features", job, (), find_cases(inputs), out, settings, workers)


def run(inputs: Inputs, out: str | Path, settings: HistologySettings = DEFAULT, workers: Workers = Workers()) -> Run:
    """Measure all slides, fit one model to them, and write maps, tables and the report."""

    def job(cohort: "Cohort", folder: OutputFolder) -> None:
        cohort.keep_poolable()
        members = cohort.measure(settings.patch_size)
        from plaque_core.histology.clustering import cluster
        from plaque_core.histology.publish import publish_clusters, with_earlier_decisions
        from plaque_core.histology.sampling import draw

        with cohort.together():
            found = cluster(draw([member.source for member in members], settings.seed), settings, workers)
        publish_clusters(folder, members, cohort.statuses, with_earlier_decisions(folder, found), settings, workers)

    return _study("run", job, _CLUSTER_FILES, find_cases(inputs), out, settings, workers)


def apply(
    model: "ClusterModel | str | Path",
    inputs: Inputs,
    out: str | Path,
    settings: SlideSettings = DEFAULT,
    workers: Workers = Workers(),
) -> Run:
    """Put a saved model on slides. They are measured as the model's own were; `settings` only describes their files."""
    from plaque_core.histology.model import ClusterModel, load_model, unnamed

    known = model if isinstance(model, ClusterModel) else load_model(model)
    full = known.settings_for(settings)
    if (Path(out) / "clustering.json").exists() and load_model(out).same_clusters(known):
        raise PlaqueError(f"{out} holds the run that this model was fitted on; choose another folder for the results.")

    def job(cohort: "Cohort", folder: OutputFolder) -> None:
        cohort.keep_poolable(known.resolution_um or [None])
        cohort.keep_poolable()
        members = cohort.measure(full.patch_size)
        from plaque_core.histology.publish import publish_clusters

        with suppress(PlaqueError):
            if (earlier := load_model(out)).clusters not in (known.clusters, unnamed(earlier.k)):
                folder.precious.append("model.json")  # it was named here
        publish_clusters(folder, members, cohort.statuses, known, full, workers)

    return _study(repr(known), job, _CLUSTER_FILES, find_cases(inputs), out, full, workers)


def sweep(inputs: Inputs, out: str | Path, settings: HistologySettings = DEFAULT, workers: Workers = Workers()) -> Run:
    """Write the table of cluster scores by patch size, decoding each slide once."""

    def job(cohort: "Cohort", folder: OutputFolder) -> None:
        cohort.keep_poolable()
        by_size = cohort.measure_sizes(settings.sizes)
        from plaque_core.histology.publish import publish_sweep
        from plaque_core.histology.sampling import draw
        from plaque_core.histology.sizes import compare_sizes

        samples = {
            size: draw([member.source for member in members], settings.seed) for size, members in by_size.items()
        }
        with cohort.together():
            found = compare_sizes(samples, settings, workers)
        publish_sweep(folder, by_size[settings.sizes[0]], cohort.statuses, found, settings)

    return _study("sweep", job, (REPORT, "sweep.csv"), find_cases(inputs), out, settings, workers)


def _study(
    kind: str,
    job: Callable[["Cohort", OutputFolder], None],
    files: tuple[str, ...],
    cases: Sequence[Case],
    out: str | Path,
    settings: HistologySettings,
    workers: Workers,
) -> Run:
    """One slide's failure is a row of the result. If there is no result at all, `PlaqueError` is raised."""
    recipe = digest((__version__, kind, settings, cases, [case.signature(settings) for case in cases]))
    with writing(out) as folder:
        if finished := folder.finished(recipe):
            return finished
        folder.reserve(["run.json", *files, *(f"slides/{case.name}/patches.parquet" for case in cases)])
        workers.check()
        from plaque_core.histology.cohort import Cohort

        cohort = Cohort(cases, settings, workers, folder.work)
        try:
            job(cohort, folder)
        except NothingAnalysed:
            folder.abandon(cohort.statuses, settings)
            raise
        return folder.conclude(cohort.statuses, recipe, settings)

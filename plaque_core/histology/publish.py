"""Stage all the files and the report of a run that has clusters or a sweep."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import pandas as pd
from PIL import Image

from plaque_core.errors import PlaqueError
from plaque_core.histology import methods, pages
from plaque_core.histology.areas import feature_statistics
from plaque_core.histology.cohort import Member
from plaque_core.histology.gallery import draw_gallery
from plaque_core.histology.index import CLUSTERING, GALLERY, MODEL, VALIDATION, Typical, write_index
from plaque_core.histology.model import ClusterModel, load_model, unnamed
from plaque_core.histology.results import write_results
from plaque_core.histology.sampling import draw
from plaque_core.histology.scores import Clustering, Fit, model_of
from plaque_core.histology.settings import HistologySettings
from plaque_core.histology.sizes import Sweep
from plaque_core.histology.slides import open_slide
from plaque_core.parallel import Workers
from plaque_core.runs import REPORT, OutputFolder, Status
from plaque_core.tables import write_frame

Illustrator = Callable[[Sequence[Typical]], Image.Image]


def publish_clusters(
    folder: OutputFolder,
    members: list[Member],
    statuses: Sequence[Status],
    fit: Fit,
    settings: HistologySettings,
    workers: Workers,
    *,
    sweep: Sweep | None = None,
    illustrate: Illustrator | None = None,
) -> None:
    """`illustrate` draws the gallery, which is otherwise read from the slides' files."""
    clustering, model = fit if isinstance(fit, Clustering) else None, model_of(fit)
    _protect_decisions(folder, model)
    results = write_results(folder.stage, members, model, clustering, workers)
    workers.progress("Writing the report", 0, 1)
    strip = illustrate(results.typical) if illustrate else _from_slides(results.typical, members)
    strip.save(folder.stage(GALLERY), compress_level=1)
    values = draw([member.source for member in members], settings.seed).evened(model.stain)
    statistics = feature_statistics(model.settings.features, values, model.predict(values), "cluster")
    write_frame(folder.stage("feature_statistics.csv"), statistics)
    model.write(folder.stage(MODEL))
    write_index(folder, statuses, members, results.typical, results.associations)

    page = pages.start("Texture clusters", members, statuses)
    pages.add_maps(page, results)
    pages.add_areas(page, results, model)
    pages.add_batches(page, results, model, clustering.stability if clustering else None)
    pages.add_gallery(page, model, results.typical, strip)
    pages.add_features(page, model, values, statistics)
    if clustering:
        clustering.write(folder.stage(CLUSTERING))
        write_frame(folder.stage("k_curve.csv"), pd.DataFrame(map(dict, clustering.curve)))
        pages.add_fit(page, clustering, results)
    if sweep:
        sweep.write(folder.staging)
        pages.add_sweep(page, sweep)
    tests = methods.group_sentences(results.tables.get("groups"))
    pages.add_methods(page, members, methods.clustering_sentences(model, clustering), *tests)
    page.write(folder.stage(REPORT))


def publish_sweep(
    folder: OutputFolder, members: list[Member], statuses: Sequence[Status], sweep: Sweep, settings: HistologySettings
) -> None:
    write_index(folder, statuses, [], unmeasured=[member.case for member in members])
    sweep.write(folder.staging)
    page = pages.start("Patch-size sweep", members, statuses)
    pages.add_sweep(page, sweep)
    pages.add_methods(page, members, methods.sweep_sentences(settings), sizes=settings.sizes)
    page.write(folder.stage(REPORT))


def with_earlier_decisions(folder: OutputFolder, found: Clustering) -> Clustering:
    return found.decided_as(load_model(folder.path)) if (folder.path / MODEL).exists() else found


def _from_slides(patches: Sequence[Typical], members: list[Member]) -> Image.Image:
    files = {member.case.name: (member.case.path, member.record.facts.settings) for member in members}
    return draw_gallery(patches, lambda name: open_slide(*files[name]))


def _protect_decisions(folder: OutputFolder, model: ClusterModel) -> None:
    """A model that someone has named cannot be recomputed, so it is set aside and not replaced.

    So is an earlier validation, which would otherwise pass for that of these results.
    """
    folder.outdated += [f"{VALIDATION}/{name}" for name in OutputFolder(folder.path / VALIDATION).files]
    with suppress(PlaqueError):
        earlier = load_model(folder.path)
        is_continued = earlier.same_clusters(model) and model.clusters != unnamed(model.k)
        if earlier.clusters != unnamed(earlier.k) and not is_continued:
            folder.precious.append(MODEL)

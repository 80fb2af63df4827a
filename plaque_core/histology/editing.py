"""Write output folders from results that already exist: in memory, or in an earlier run."""

import re
import shutil
from pathlib import Path

from plaque_core.errors import PlaqueError
from plaque_core.histology.cohort import Member
from plaque_core.histology.finished import open_run
from plaque_core.histology.gallery import draw_gallery
from plaque_core.histology.index import write_index
from plaque_core.histology.inputs import Case
from plaque_core.histology.measured import Measured
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.publish import publish_clusters
from plaque_core.histology.scores import Clustering, Fit, with_model
from plaque_core.histology.settings import DEFAULT
from plaque_core.histology.sizes import Sweep
from plaque_core.histology.slides import Slide
from plaque_core.histology.stored import write_slide
from plaque_core.parallel import Workers
from plaque_core.runs import SETTINGS, Run, Status, writing


def save(
    out: str | Path,
    slide: Slide,
    measured: Measured,
    fit: Fit | None = None,
    sweep: Sweep | None = None,
    workers: Workers = Workers(),
) -> Run:
    """Write the folder that the commands write, for one slide that was analysed step by step."""
    path = Path(slide.name)
    case = Case(path, re.sub(r'[\\/:*?"<>|]|^\.|\.$', "_", path.stem) or "image", given=path)
    settings = DEFAULT.replace(**dict(measured.facts.settings))
    if fit:
        settings = settings.replace(**dict(fit.settings)) if isinstance(fit, Clustering) else fit.settings_for(settings)
    if sweep:
        settings = settings.replace(sizes=sweep.table.patch_size.tolist())
    statuses = [Status(slide.name, "ok", " ".join(measured.notes), case.name)]
    with writing(out) as folder:
        if len(folder.statuses) > 1:
            raise PlaqueError(f"{out} holds a run of {len(folder.statuses)} slides; save this one to another folder.")
        draft = folder.stage("draft" if fit else f"slides/{case.name}")
        write_slide(draft, measured)
        members = [Member.at(case, draft)]
        if fit:
            publish_clusters(
                folder, members, statuses, fit, settings, workers,
                sweep=sweep, illustrate=lambda patches: draw_gallery(patches, lambda name: slide),
            )  # fmt: skip
            shutil.rmtree(draft)
        else:
            write_index(folder, statuses, members)
            if sweep:
                sweep.write(folder.staging)
        return folder.conclude(statuses, None, settings)


def rename(run: str | Path, model: ClusterModel, workers: Workers = Workers()) -> Run:
    """Rewrite a run's maps, tables and report with its model as edited by `ClusterModel.edit`. No slide is read."""
    with writing(run) as folder:
        earlier = open_run(run)
        strip = earlier.gallery
        if earlier.model is None or strip is None or not earlier.model.same_clusters(model):
            raise PlaqueError(f"{run} was not clustered with this model; use apply to put it on the slides.")
        fit = with_model(earlier.clustering or earlier.model, earlier.model.replace(clusters=model.clusters))
        statuses = earlier.index.statuses
        publish_clusters(
            folder,
            earlier.members,
            statuses,
            fit,
            earlier.settings,
            workers,
            sweep=earlier.sweep,
            illustrate=lambda _: strip,
        )
        if _merges(model) == _merges(earlier.model):
            folder.outdated.clear()  # names change no score
        shutil.copyfile(folder.path / SETTINGS, folder.stage(SETTINGS))
        return folder.commit(statuses, folder.recipe if earlier.clustering else None)


def _merges(model: ClusterModel) -> list[int | None]:
    return [cluster.merge_into for cluster in model.clusters.values()]

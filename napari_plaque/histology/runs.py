"""Move between the slides of a finished run."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from napari_plaque.layers import LayerData
from napari_plaque.reader import show_scale_bar, study_layers
from napari_plaque.runner import Runner
from napari_plaque.session import Session
from plaque_core import histology
from plaque_core.runs import digest, signature_of


def show_slide(
    session: Session, runner: Runner, folder: Path, name: str, then: Callable[[], None] = lambda: None
) -> None:
    """Show one slide of a run, in place of an untouched one that came from a run. Names not yet written come along."""
    shown = session.steps.clustered if session.steps else None
    named = shown if shown and shown.unwritten else None
    loses_names = named and named.run != folder
    leaving = session.image if _only_viewed(session) and not loses_names else None

    def work(workers: Any) -> list[LayerData]:
        from plaque_core.histology.steps import Steps

        run = _opened(folder, digest(signature_of(folder.glob("*"))))
        steps = Steps.of_run(run, name) if run.members else Steps.of_check(run, name, workers)
        if named and run.model and named.run == run.folder and run.model.same_clusters(named.model):
            steps = steps.with_decisions(run.model.replace(clusters=named.model.clusters))
        image, *results = study_layers(steps)
        return [image, *(layer for layer in results if layer[2] != "image")]  # heat maps come when they are chosen

    def show(layers: list[LayerData]) -> Iterator[None]:
        viewer = session.viewer
        with viewer.layers.batched_update():  # napari collects garbage after each removal otherwise
            for layer in [*session.owned_by(leaving), leaving]:
                if layer in viewer.layers:
                    viewer.layers.remove(layer)
        yield
        for data, options, kind in layers:
            getattr(viewer, f"add_{kind}")(data, **options)
            yield
        viewer.reset_view()
        show_scale_bar(viewer)
        then()

    runner.start(work, show)


@lru_cache(1)
def _opened(folder: Path, version: str) -> Any:
    """Opening a run reads something of every slide, which must not be repeated on each step to the next."""
    return histology.open_run(folder)


def _only_viewed(session: Session) -> bool:
    """Whether the chosen image's layers hold nothing that its study does not."""
    steps = session.steps
    if session.image is None or steps is None or steps.mask is not steps.stored or session.is_painted(session.image):
        return False
    return steps.case is not None and (steps.clustered is None or steps.clustered.run is not None)

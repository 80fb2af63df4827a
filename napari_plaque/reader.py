"""Slides, scans, finished runs and the samples, as layers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import napari
import numpy as np

from napari_plaque.launch import is_folder_of_slides, is_for_worklist, is_run, open_widget
from napari_plaque.layers import Analysis, LayerData, Placement, result_layers
from napari_plaque.ultrasound.images import phantom_layer, scan_layer
from plaque_core import histology
from plaque_core.errors import PlaqueError
from plaque_core.histology.inputs import Case
from plaque_core.paths import is_dicom
from plaque_core.ultrasound.recognise import is_scan

_NO_LAYER: list[Any] = [(None,)]  # napari's sign for it


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    if isinstance(path, list):
        return None
    if (file := Path(path)).is_dir():
        return _to_worklist if is_for_worklist(file) else None if is_folder_of_slides(file) else _read_folder
    unnamed = file.is_file() and (not file.suffix or file.suffix[1:].isdigit())  # as scanners name their DICOM files
    return None if unnamed and not is_dicom(file) else read


def read(path: str | Path) -> list[LayerData]:
    """Open a scan, a slide as a lazy pyramid, or the first slide of a finished run with all its results."""
    from napari_plaque.pyramid import pyramid

    path = Path(path)
    if path.suffix.lower() == ".bmp" or is_scan(path):
        return [scan_layer(path)]
    if not is_run(path):
        slide = histology.open_slide(path)
        _once_shown(None)
        analysis = Analysis(partial(histology.open_slide, path), case=Case(path))
        return [_image(path.stem, pyramid(slide.levels), slide.pixel_size_um, analysis)]
    run = histology.open_run(path)
    if not run.members:  # a check or a sweep
        _soon(lambda viewer: open_widget(viewer, "Batch").open(run))
        return []
    _once_shown(run)
    return run_layers(run, run.members[0].case.name)


def _read_folder(path: str) -> list[Any]:
    return read(path) or _NO_LAYER


def _to_worklist(path: str) -> list[Any]:
    _soon(lambda viewer: open_widget(viewer, "Ultrasound worklist").open(Path(path)))
    return _NO_LAYER


def run_layers(run: Any, name: str) -> list[LayerData]:
    from plaque_core.histology.steps import Steps

    return study_layers(Steps.of_run(run, name))


def study_layers(steps: Any) -> list[LayerData]:
    """One slide of a study. If its file is out of reach, the run's own picture stands in for it."""
    from napari_plaque.pyramid import pyramid, stand_in

    try:
        arrays, title = pyramid(steps.opened().levels), steps.name
    except PlaqueError:
        arrays, title = stand_in(steps.mask.picture, steps.measured.facts.shape), f"{steps.name} (overview only)"
    analysis = Analysis(steps.open, steps, steps.case, {"include": steps.files.include, "exclude": steps.files.exclude})
    image = _image(title, arrays, steps.pixel_size_um, analysis)
    place = Placement(**{key: image[1][key] for key in ("scale", "units")})
    return [image, *result_layers(steps, analysis.token, place).values()]


def sample_artery() -> list[LayerData]:
    from plaque_core.histology.phantom import PIXEL_UM

    _once_shown(None)
    return [
        (
            histology.draw_artery().rgb,
            {"name": "artery", "rgb": True, "scale": (PIXEL_UM,) * 2, "units": ("µm",) * 2},
            "image",
        )
    ]


def sample_carotid() -> list[LayerData]:
    """The worklist opens on it, with its true outlines drawn."""
    _soon(lambda viewer: open_widget(viewer, "Ultrasound worklist").use_image())
    return [phantom_layer()]


def _image(name: str, arrays: list[Any], pixel_um: float | None, analysis: Analysis) -> LayerData:
    data = arrays if len(arrays) > 1 else np.asarray(arrays[0])
    analysis.pixels, analysis.file_um = arrays[0] if len(arrays) > 1 else data, pixel_um
    place = {"scale": (pixel_um or 1,) * 2, "units": ("µm" if pixel_um else "pixel",) * 2}
    options = {"name": name, "rgb": True, "multiscale": len(arrays) > 1, "contrast_limits": (0, 255)}
    return data, options | place | {"metadata": {Analysis.KEY: analysis}}, "image"


def show_scale_bar(viewer: Any) -> None:
    viewer.canvas.overlays.scale_bar.visible = viewer.canvas.overlays.scale_bar.box = True


def _once_shown(run: Any) -> None:
    """A reader can only return layers, so the scale bar and a run's plots follow as soon as they are on screen."""

    def dress(viewer: Any) -> None:
        if not viewer.layers:
            return
        show_scale_bar(viewer)
        if run:
            if len(run.index.statuses) > 1:
                open_widget(viewer, "Batch").open(run)
            open_widget(viewer, "3 Clusters" if run.model else "2 Texture")

    _soon(dress)


def _soon(action: Callable[[Any], None]) -> None:
    viewer = napari.current_viewer()
    if viewer is None:
        return
    from qtpy.QtCore import QTimer

    QTimer.singleShot(0, lambda: action(viewer) if viewer is napari.current_viewer() else None)

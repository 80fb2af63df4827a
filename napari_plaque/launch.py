"""Open a path with the widgets that suit it."""

from pathlib import Path
from typing import Any

from napari import Viewer

from napari_plaque.runner import reported
from plaque_core.histology.inputs import first_dicom, is_zarr
from plaque_core.paths import TABLE_SUFFIXES
from plaque_core.ultrasound.recognise import is_ultrasound
from plaque_core.ultrasound.wall.settings import SCANS

PLUGIN = "napari-plaque"


def open_widget(viewer: Viewer, name: str) -> Any:
    """Bring one of our widgets to the front, docking it first if need be."""
    dock, widget = viewer.window.add_plugin_dock_widget(PLUGIN, name)
    dock.show()
    dock.raise_()
    return widget


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file()


def is_folder_of_slides(path: Path) -> bool:
    return path.is_dir() and not (is_run(path) or is_zarr(path) or first_dicom(path))


def is_for_worklist(path: Path) -> bool:
    return not (is_run(path) or is_zarr(path)) and is_ultrasound(path)


def view(viewer: Viewer, path: Path | None) -> None:
    """Ultrasound goes to the worklist, a slide or run to the reader, and many slides to the batch widget."""
    if path and (path / SCANS).is_file():
        open_widget(viewer, "Ultrasound wall").open_run(path)
        return
    if path and is_for_worklist(path):
        open_widget(viewer, "Ultrasound worklist").open(path)
        return
    if path and (is_folder_of_slides(path) or path.suffix.lower() in TABLE_SUFFIXES):
        open_widget(viewer, "Batch").slides.value = path
        return
    if path:
        from napari_plaque.reader import read

        with reported():
            for data, options, kind in read(path):
                getattr(viewer, f"add_{kind}")(data, **options)
    if not (path and is_run(path)):
        open_widget(viewer, "1 Mask")

"""Scans as image layers, and image layers as scans."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from napari import Viewer
from napari.layers import Image

from napari_plaque.layers import ROLE, LayerData, Placement
from plaque_core import ultrasound
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.inputs import Case
from plaque_core.ultrasound.settings import UltrasoundSettings

if TYPE_CHECKING:
    from plaque_core.ultrasound.reading import Reading
    from plaque_core.ultrasound.scans import Scan

_FILE, _AREAS = "plaque_scan", "plaque_areas"


def scan_layer(path: Path) -> LayerData:
    """In millimetres if the whole file has one scale. A loop's frames are decoded as they are looked at."""
    scan = ultrasound.open_scan(path)
    data: Any = scan.grey if scan.rgb is None else scan.rgb
    spacings = {region.spacing_mm for region in scan.regions}
    scale: tuple[float, ...]
    units: tuple[str, ...]
    scale, units = (spacings.pop(), ("mm",) * 2) if len(spacings) == 1 else ((1, scan.aspect), ("pixel",) * 2)
    if scan.frames > 1:
        import dask.array

        chunks = (1,) * scan.frames, *((side,) for side in scan.colour.shape)
        name = f"frames-{uuid4().hex}"  # or napari's cache would show the frames of a file that has been replaced
        data = dask.array.map_blocks(partial(_frame, path), name=name, chunks=chunks, meta=np.empty((0,) * 4, np.uint8))
        scale, units = (1, *scale), ("pixel", *units)
    options = {"name": path.name, "rgb": data.ndim > 2, "contrast_limits": (0, 255), "scale": scale, "units": units}
    return data, options | {"metadata": {_FILE: path}}, "image"


def _frame(path: Path, block_id: tuple[int, ...]) -> np.ndarray:
    return ultrasound.open_scan(path, block_id[0]).colour[None]


def phantom_layer() -> LayerData:
    from plaque_core.ultrasound.phantom import PIXEL_MM

    phantom = ultrasound.draw_carotid()
    name = "carotid (true GSM {gsm:g}, {area_mm2:.1f} mm²)".format(**phantom.truth)
    metadata = {_AREAS: {role: [area] for role, area in phantom.areas.items()}, "truth": phantom.truth}
    place = {"scale": (PIXEL_MM,) * 2, "units": ("mm",) * 2}
    return phantom.grey, {"name": name, "contrast_limits": (0, 255), "metadata": metadata, **place}, "image"


def chosen_image(viewer: Viewer) -> Image | None:
    """The selected image, or else the top one. Slides and the layers that our widgets make do not count."""
    images = [
        layer
        for layer in viewer.layers
        if isinstance(layer, Image) and not layer.multiscale and ROLE not in layer.metadata
    ]
    return viewer.layers.selection.active if viewer.layers.selection.active in images else next(reversed(images), None)


def placement_of(image: Image) -> Placement:
    """Of one frame."""
    return (
        Placement.of(image) if image.ndim == 2 else Placement(image.scale[-2:], image.units[-2:], image.translate[-2:])
    )


def frame_of(image: Image, viewer: Viewer) -> int:
    frame = round(image.world_to_data(viewer.dims.point)[0]) if image.ndim == 3 else 0
    return min(max(frame, 0), len(image.data) - 1)


def show_frame(image: Image, viewer: Viewer, frame: int) -> None:
    viewer.dims.set_point(viewer.dims.ndim - 3, image.data_to_world((frame, 0, 0))[0])


def reading_of(image: Image, viewer: Viewer, settings: UltrasoundSettings) -> "Reading":
    """The layer's file, with its calibration and saved marks, if the layer still shows it; or else its own pixels."""
    from plaque_core.ultrasound.reading import Reading

    frame = frame_of(image, viewer)
    pixels = np.asarray(image.data[frame] if image.ndim == 3 else image.data)
    scan = ultrasound.scan_from_array(pixels, _spacing_mm(image), bit_depth=settings.bit_depth, name=image.name)
    path = image.metadata.get(_FILE) or image.source.path
    if path and _shows(Path(path), frame, scan, settings):
        reading = Reading(ultrasound.find_cases(path, settings.replace(frame=frame if image.ndim == 3 else None))[0])
        if (
            scan.regions
            and scan.aspect == reading.scan.aspect
            and not (reading.scan.regions or reading.marks.pixel_size_mm)
        ):
            reading.change(pixel_size_mm=scan.regions[0].spacing_mm[0])  # the user has given the layer a scale
        return reading
    reading = Reading(Case(Path(image.name), image.name, settings), scan)
    reading.draw(image.metadata.get(_AREAS, {}))
    return reading


def _shows(path: Path, frame: int, scan: "Scan", settings: UltrasoundSettings) -> bool:
    try:
        return ultrasound.open_scan(path, frame, settings.bit_depth).pixels_id == scan.pixels_id
    except PlaqueError:
        return False


def _spacing_mm(image: Image) -> tuple[float, float] | None:
    sides = [abs(scale * unit) for scale, unit in zip(image.scale[-2:], image.units[-2:], strict=True)]
    return (sides[0].m_as("mm"), sides[1].m_as("mm")) if all(side.is_compatible_with("mm") for side in sides) else None

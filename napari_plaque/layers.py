"""Results as layers, and drawings as areas. This is the only place that knows scale, translate and units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import uuid4

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils import CyclicLabelColormap
from napari.utils.transforms import Affine

from plaque_core.errors import PlaqueError

if TYPE_CHECKING:
    from plaque_core.histology.inputs import Case
    from plaque_core.histology.overview import Raster
    from plaque_core.histology.steps import Areas, Steps

LayerData = tuple[Any, dict[str, Any], str]
ROLE = "plaque_role"
"""Key in the metadata of a layer that belongs to an image: (its analysis's token, what it shows)."""
_SHORT = {"haematoxylin_share": "H share", "haematoxylin_sd": "H SD", "haematoxylin_sd_share": "H SD share"}
"""The layer list cuts the middle out of long names, which would leave these alike."""


@dataclass
class Analysis:
    """What has been done to one image. It lives in the image layer's metadata."""

    KEY: ClassVar[str] = "plaque"
    open_file: Callable[..., Any] | None = None
    steps: "Steps | None" = None
    case: "Case | None" = None
    """The file that `open_file` opens."""
    files: dict[str, Path | None] = field(default_factory=dict)
    """The outline file or mask image to `include`, and that to `exclude`."""
    pixels: Any = None
    """The array that `open_file` and `steps` hold for. If the layer gets another, they are void."""
    file_um: float | None = None
    layer_um: float | None = None
    """The layer's own pixel size when `steps` began, if that overrode the file's."""
    token: str = field(default_factory=lambda: uuid4().hex)

    def __deepcopy__(self, memo: dict) -> None:
        """A duplicate of the layer starts afresh."""


@dataclass(frozen=True)
class Placement:
    """Where an image lies in napari's world."""

    scale: Any
    units: Any
    translate: Any = (0, 0)
    rotate: Any = None
    shear: Any = None
    affine: Any = None

    @classmethod
    def of(cls, image: Image) -> "Placement":
        return cls(image.scale, image.units, image.translate, image.rotate, image.shear, image.affine.affine_matrix)

    def of_cells(self, cell: tuple[float, float]) -> dict[str, Any]:
        """Layer options for a grid whose cells span `cell` image pixels. napari's coordinates are pixel centres."""
        first = Affine(self.scale, self.translate, rotate=self.rotate, shear=self.shear)((np.array(cell) - 1) / 2)
        options = vars(self) | {"scale": np.multiply(self.scale, cell), "translate": first}
        return {name: value for name, value in options.items() if value is not None}


def pixel_um(image: Image) -> float | None:
    """The side of a square pixel of the same area, if the layer's scale has a unit of length."""
    if not all(unit.is_compatible_with("µm") for unit in image.units):
        return None
    return math.sqrt(
        math.prod(abs(scale * unit).m_as("µm") for scale, unit in zip(image.scale, image.units, strict=True))
    )


def finest(image: Image) -> Any:
    return image.data[0] if image.multiscale else image.data


def result_layers(steps: "Steps", token: str, place: Placement) -> dict[str, LayerData]:
    """Return a layer for each result, by role, from the bottom up. The last is the visible one."""
    layers: dict[str, LayerData] = {}

    def add(role: str, raster: "Raster", kind: str, **options: Any) -> None:
        common = {
            "name": f"{_SHORT.get(role, role)} ({steps.name})",
            "metadata": {ROLE: (token, role)},
            "visible": False,
        }
        layers[role] = raster.pixels, common | place.of_cells(raster.scale) | options, kind

    mask, measured, clustered = steps.mask, steps.measured, steps.clustered
    if mask:
        add("tissue", mask.sections, "labels", colormap=_palette(["#009E73"]), opacity=0.4, visible=measured is None)
        layers["tissue"] = mask.sections.pixels.copy(), *layers["tissue"][1:]  # it will be painted on
    if mask and mask.excluded.any():
        excluded = replace(mask.sections, pixels=mask.excluded.view(np.uint8))
        add("excluded", excluded, "labels", colormap=_palette(["#F0E442"]), opacity=0.6, visible=measured is None)
    if measured is not None:
        numbers = np.arange(1, len(measured) + 1, dtype=np.min_scalar_type(len(measured)))
        table = measured.table.assign(
            index=numbers, label=numbers, **({"cluster": clustered.clusters} if clustered else {})
        )
        add("patches", measured.paint(numbers), "labels", features=table)
        for name in reversed(measured.facts.settings.features):
            low, high = np.percentile(measured.columns[name], [1, 99])
            heat = measured.paint(measured.columns[name].astype(np.float32), np.nan)
            add(
                name,
                heat,
                "image",
                colormap="viridis",
                opacity=0.8,
                contrast_limits=(low, max(high, low + 1e-6)),
                rgb=False,
            )
        layers[name][1]["visible"] = clustered is None
    if measured is not None and clustered:
        model = clustered.model
        palette = _palette(["transparent" if c.rejected else c.colour for _, c in sorted(model.clusters.items())])
        table = clustered.areas.set_index("cluster").reindex(list(model.shown))[["area_mm2", "percent"]].round(3)
        table.insert(0, "name", [model.label(number) for number in model.shown])
        cells, table = measured.paint(clustered.clusters.astype(np.uint8)), table.reset_index(names="index")
        add("clusters", cells, "labels", visible=True, opacity=0.65, colormap=palette, features=table)
    return layers


def _palette(colours: list[str]) -> CyclicLabelColormap:
    """Colours for labels 1, 2, ... A direct colormap would freeze the window for a second while napari compiles it."""
    return CyclicLabelColormap(colors=["transparent", *colours])


def lock(layer: Layer) -> None:
    """Of our labels only the tissue takes strokes: on the others they would change no result."""
    if isinstance(layer, Labels) and ROLE in layer.metadata:
        layer.editable = layer.metadata[ROLE][1] == "tissue"


def update(layer: Layer, data: Any, options: dict[str, Any]) -> None:
    """Renew a layer in place, leaving its name, opacity and a heat map's colours as the user has set them."""
    layer.data = data
    lock(layer)  # new data unlocks it
    for name in ("scale", "translate", "rotate", "shear", "affine", "units"):
        if name in options and not np.array_equal(
            getattr(getattr(layer, name), "affine_matrix", getattr(layer, name)), options[name]
        ):
            setattr(layer, name, options[name])
    if "contrast_limits" in options:
        layer.contrast_limits_range = layer.contrast_limits = options["contrast_limits"]
    if "features" in options:
        layer.features = options["features"]
        layer.colormap = options.get("colormap", layer.colormap)


def fly_to(viewer: Any, image: Any, corner: tuple[int, int], side: int) -> None:
    """Centre the view on a square of the image, five times as wide as it."""
    first, last = (np.array(image.data_to_world(np.add(corner, shift) - 0.5)) for shift in (0, side))
    world = viewer.layers.units or image.units  # the first layer's unit sets the world's
    ratio = _ratios(image.units, world[-2:])
    viewer.scene.camera.center = tuple((first + last) / 2 * ratio)
    viewer.scene.camera.zoom = min(viewer.canvas.size) / (5 * np.abs((last - first) * ratio).max())


def _ratios(units: Any, wanted: Any) -> list[float]:
    return [
        (1 * own).m_as(unit) if own.is_compatible_with(unit) else 1 for own, unit in zip(units, wanted, strict=True)
    ]


def empty(layer: Any) -> None:
    """Blank and hide an outdated layer. Removing it would cost half a second, and the user's choices for it."""
    layer.visible = False
    if isinstance(layer, Image):
        layer.data = np.full_like(layer.data, np.nan)
    elif isinstance(layer, Labels):
        layer.data, layer.features = np.zeros_like(layer.data), None


def drawn_areas(shapes: Any, image: Image) -> "Areas":
    """Return a Shapes layer's areas in the image's own (x, y), where the first pixel spans 0 to 1."""
    if shapes is None or not shapes.nshapes:
        return ()
    import shapely

    from plaque_core.outlines import valid_area

    # The layers' worlds may differ in unit, as millimetres do from micrometres.
    ratio = _ratios(shapes.units, image.units)
    basis = np.array(
        [image.world_to_data(np.multiply(shapes.data_to_world(p), ratio)) for p in ((0, 0), (1, 0), (0, 1))]
    )
    areas = []
    for corners, kind in zip(shapes.data, shapes.shape_type, strict=True):
        if kind in ("line", "path"):
            raise PlaqueError(f"{shapes.name} holds a {kind}, which encloses nothing; draw a polygon instead.")
        if kind == "ellipse":  # stored as the corners of its box
            turn = np.linspace(0, 2 * np.pi, 360, endpoint=False)
            corners = corners.mean(axis=0) + np.c_[np.cos(turn), np.sin(turn)] @ (corners[[1, 3]] - corners[0]) / 2
        if len(corners) > 2:
            areas.append(valid_area(shapely.Polygon((basis[0] + corners @ (basis[1:] - basis[0]))[:, ::-1] + 0.5)))
    return tuple(area for area in areas if area.area > 0)

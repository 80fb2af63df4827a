"""The layers on which a scan is marked. They are made once and refilled, since adding a layer is slow."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from napari import Viewer
from napari.layers import Labels, Layer, Shapes
from napari.utils import CyclicLabelColormap

from napari_plaque.layers import ROLE, Placement, drawn_areas
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.settings import ROLES, Role

if TYPE_CHECKING:
    from plaque_core.ultrasound.marks import Marks
    from plaque_core.ultrasound.outlines import Areas
    from plaque_core.ultrasound.plaque import Measurement
    from plaque_core.ultrasound.scans import Scan

RULER, SCAN, BANDS, SIDE = "ruler", "scan", "grey bands", "luminal side"
_TOKEN = "ultrasound"
_COLOURS = {"blood": "#FF5555", "adventitia": "#00C040", "plaque": "#F0E442", "lumen": "#56B4E9", RULER: "#FF9900"}
_TOOLS = {"blood": "add_rectangle", RULER: "add_line"}
_AUTOMATIC = "#C9A0FF"
_USUAL_MM = 0.06
_CANVAS = 520  # screen pixels across a scan between the docks; a line thinner than one of them can vanish


class Canvas:
    """`edited` hears of each finished change that the user makes to a role's shapes or to the ruler."""

    def __init__(self, viewer: Viewer, edited: Callable[[Any], None]) -> None:
        self._viewer, self._edited = viewer, edited
        self._drawn: dict[str, list[np.ndarray]] = {}
        self._tinted: tuple[Role, ...] = ()
        self._frame, self._stroke = "", 1

    def layer(self, name: str) -> Any:
        return next((layer for layer in self._viewer.layers if layer.metadata.get(ROLE) == (_TOKEN, name)), None)

    @property
    def complete(self) -> bool:
        return all(self.layer(name) is not None for name in (SCAN, BANDS, SIDE, *_COLOURS))

    @property
    def active(self) -> bool:
        return self._viewer.layers.selection.active in self._own

    def own_place(self, aspect: float, pixel_mm: float | None) -> Placement:
        """In pixels, unless another layer is in lengths: napari cannot mix the two. A guess gets no scale bar."""
        if not any(layer.units[-1].is_compatible_with("mm") for layer in self._viewer.layers if layer not in self._own):
            return Placement((1, aspect), ("pixel",) * 2)
        self._viewer.canvas.overlays.scale_bar.visible &= pixel_mm is not None
        return Placement(np.multiply((1, aspect), pixel_mm or _USUAL_MM), ("mm",) * 2)

    def show_scan(self, scan: "Scan", place: Placement) -> None:
        """Also bring back any layer that the user has deleted."""
        own, frame = self._own, repr(replace(place, scale=None, units=None))
        self._stroke = math.ceil(max(scan.grey.shape) / _CANVAS)
        if not self.complete or frame != self._frame:
            for layer in own:
                self._viewer.layers.remove(layer)
            self._add_layers(scan, place.of_cells((1, 1)))
            self._frame = frame
            return
        self.layer(SCAN).data = scan.colour
        if not np.array_equal(self.layer(SCAN).scale, place.scale):
            for layer in own:
                layer.scale, layer.units = place.scale, place.units
            self.fit()

    def fit(self) -> None:
        """Fill the window with the scan, whatever else is open. napari cannot fit a flat layer in a stack."""
        scan = self.layer(SCAN)
        self._viewer.fit_to_view(layers=[scan] if scan is not None and self._viewer.dims.ndim == 2 else None)

    @property
    def _own(self) -> list[Any]:
        return [layer for layer in self._viewer.layers if layer.metadata.get(ROLE, (None,))[0] == _TOKEN]

    def show_marks(self, marks: "Marks") -> None:
        for role in ROLES:
            self._fill(role, [outline for area in marks.areas(role) for outline in _vertices(area)])
        self.show_automatic(marks)

    def show_automatic(self, marks: "Marks") -> None:
        for role in ROLES:
            layer, automatic = self.layer(role), role in marks.automatic
            if layer is not None and layer.name.endswith("(automatic)") != automatic:
                layer.name = f"{role} (automatic)" if automatic else role
            if layer is not None and layer.nshapes and (automatic or role in self._tinted):
                layer.edge_color = _AUTOMATIC if automatic else _COLOURS[role]
        self._tinted = marks.automatic

    def show_maps(self, found: "Measurement | None", shape: tuple[int, ...]) -> None:
        """The black area is not tinted while the grey bands are shown, whose colours it would falsify."""
        from scipy import ndimage

        bands, side = np.zeros(shape, np.uint8), np.zeros(shape, np.uint8)
        if found:
            bands[found.box] = found.maps.get("bands", 0)
            border = ndimage.maximum_filter(found.maps.get("luminal_border", np.zeros_like(found.mask)), self._stroke)
            tinted = (layer := self.layer(BANDS)) is None or not layer.visible
            side[found.box] = np.where(border, 1, 2 * tinted * found.maps.get("jba", 0))
        for layer, data in ((self.layer(BANDS), bands), (self.layer(SIDE), side)):
            if layer is not None and layer.data.shape != shape:
                shown, layer.visible = layer.visible, True  # napari keeps the old extent of a hidden layer
                layer.data, layer.visible = data, shown
            elif layer is not None and not np.array_equal(layer.data, data):
                layer.data[:] = data
                layer.refresh(extent=False, thumbnail=False, highlight=False)

    def blank(self) -> None:
        for name in _COLOURS:
            self._fill(name, [])
        if (layer := self.layer(SCAN)) is not None:
            layer.data = np.zeros_like(layer.data)
            self.show_maps(None, layer.data.shape[:2])

    def clear_ruler(self) -> None:
        self._fill(RULER, [])

    def ruler(self) -> np.ndarray | None:
        """The rows and columns that the newest line spans."""
        lines = [] if (layer := self.layer(RULER)) is None else layer.data
        return lines[-1][-1] - lines[-1][0] if lines else None

    def begin(self, name: str) -> None:
        """Hand the user the tool for a role or for the ruler."""
        self.finish()
        layer = self._viewer.layers.selection.active = self.layer(name)
        if not layer.visible:
            layer.visible = True
        layer.mode = "direct" if layer.nshapes and name != RULER else _TOOLS.get(name, "add_polygon")

    def finish(self) -> None:
        """Close a polygon that is still being drawn, which counts as an edit."""
        for name in _COLOURS:
            if (layer := self.layer(name)) is not None and layer.mode.startswith("add"):
                layer.mode = "pan_zoom"

    def areas_in(self, layer: Layer | None) -> "Areas":
        return areas_on(self.layer(SCAN), layer)

    def _add_layers(self, scan: "Scan", place: dict[str, Any]) -> None:
        from plaque_core.ultrasound.echogenicity import BAND_COLOURS

        def common(name: str) -> dict[str, Any]:
            return {"name": name, "metadata": {ROLE: (_TOKEN, name)}, **place}

        self._viewer.add_image(scan.colour, rgb=True, contrast_limits=(0, 255), **common(SCAN))
        maps = {BANDS: BAND_COLOURS, SIDE: {"luminal side": "#00E5FF", "juxtaluminal black area": "#FF40FF55"}}
        for name, colours in maps.items():
            self._viewer.add_labels(
                np.zeros(scan.grey.shape, np.uint8),
                colormap=CyclicLabelColormap(colors=["transparent", *colours.values()]),
                features={"index": np.arange(len(colours)) + 1, "name": list(colours)},
                opacity=0.6 if name == BANDS else 1,
                visible=name != BANDS,  # colours would sway the hand that draws
                **common(name),
            ).editable = False
        for name, colour in reversed(_COLOURS.items()):
            layer = self._viewer.add_shapes(
                ndim=2, edge_color=colour, face_color="#00000000", opacity=1, **common(name)
            )
            layer.events.data.connect(partial(self._changed, name))
            self._drawn[name] = []
        self._viewer.layers.move(self._viewer.layers.index(self.layer(SIDE)), len(self._viewer.layers))

    def _fill(self, name: str, outlines: list[np.ndarray]) -> None:
        layer = self.layer(name)
        if layer is not None and layer.current_edge_width != self._stroke:
            layer.edge_width = layer.current_edge_width = self._stroke
        if layer is None or (not outlines and not layer.nshapes):
            return
        with layer.events.blocker_all(), layer.block_thumbnail_update():  # or napari redraws it four times over
            layer.data = [(outline, "polygon") for outline in outlines]
        layer.refresh(thumbnail=False)
        self._drawn[name] = [vertices.copy() for vertices in layer.data]

    def _changed(self, name: str, event: Any) -> None:
        """napari also reports a mere click on a shape as a change."""
        now, before = event.source.data, self._drawn[name]
        if event.action not in ("added", "changed", "removed"):
            return
        if len(now) != len(before) or not all(map(np.array_equal, now, before)):
            self._drawn[name] = [vertices.copy() for vertices in now]
            self._edited(name)


def areas_on(scan: Any, layer: Layer | None) -> "Areas":
    """Return what any Shapes or Labels layer outlines, in the scan's own pixels."""
    from plaque_core.ultrasound.outlines.masks import check_fit, mask_area

    if not isinstance(layer, Shapes | Labels) or layer.ndim != 2 or scan is None:
        raise PlaqueError("Select a two-dimensional Shapes or Labels layer in the layer list first.")
    if isinstance(layer, Shapes):
        return list(drawn_areas(layer, scan))
    check_fit(layer.name, layer.data.shape, scan.data.shape[:2])
    labels = np.asarray(layer.data)
    mask = labels > 0 if len(np.unique(labels[labels > 0])) == 1 else (labels == layer.selected_label) & (labels > 0)
    return [mask_area(mask)] if mask.any() else []


def _vertices(area: Any) -> list[np.ndarray]:
    """Return napari polygons. Each hole is joined to the outer ring by an edge that is walked there and back."""
    import shapely

    from plaque_core.ultrasound.outlines.masks import without_steps

    outlines = []
    for part in shapely.get_parts(shapely.orient_polygons(area)):
        outer, *holes = (without_steps(shapely.get_coordinates(ring)) for ring in shapely.get_rings(part))
        path = np.vstack([outer, *(np.vstack([hole, outer[:1]]) for hole in holes)])
        outlines.append(path[:-1, ::-1] - 0.5)
    return outlines

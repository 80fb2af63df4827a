"""Step 1: the tissue mask."""

from functools import partial
from typing import Any

from napari import Viewer
from napari.utils.notifications import show_info

from napari_plaque.form import chosen_path, path_edit
from napari_plaque.histology.panel import Panel
from napari_plaque.views import Plot, Text
from plaque_core.histology.settings import SlideSettings, TissueSettings

_COMMON = ("mask", "threshold", "pixel_size")
_FILES = "*.geojson *.json *.xml *.png *.tif *.tiff"


class MaskWidget(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, "Tell tissue from glass. Then correct the mask, if it needs it.")
        rare = [name for model in (TissueSettings, SlideSettings) for name in model.model_fields if name not in _COMMON]
        self.add_settings(_COMMON, rare)
        self.add_buttons(run_button=("Find tissue", self.run))
        self.add(self.runner)
        self.histogram = self.add(Plot(self.viewer))
        self.histogram.clicked.connect(lambda grey: self.edited("threshold", round(min(max(grey, 0), 255))))
        self.summary = self.add(Text())
        self.add_buttons(
            paint_button=("Paint", lambda: self._brush("paint")),
            erase_button=("Erase", lambda: self._brush("erase")),
            reset_button=("Undo all strokes", self._reset),
        )
        self.add_buttons(
            include_button=("Draw area to keep", lambda: self._draw("include", "#0072B2")),
            exclude_button=("Draw area to leave out", lambda: self._draw("exclude", "#D55E00")),
        )
        self.files = {
            role: path_edit(label, "r", filter=_FILES, tooltip="Outlines, or a mask image of the whole slide")
            for role, label in (("include", "File to keep"), ("exclude", "File to leave out"))
        }
        self.add(self.labelled(*self.files.values()))
        for role, edit in self.files.items():
            edit.changed.connect(partial(self._file_chosen, role))
        self.add_buttons(save_button=("Save mask for all later runs", self.save))
        self._soon = self.timer(40, self.run)  # gathers the many values of a dragged slider
        self.finish("2 Texture")

    def run(self) -> None:
        self.session.run(self.runner, lambda steps, *rest: steps.with_mask(*rest), "tissue")

    def save(self) -> None:
        def done() -> None:
            case: Any = self.session.analysis.case
            show_info(f"Saved {case.saved_mask}. Batch and the commands now use it.")

        self.session.run(self.runner, lambda steps, *rest: steps.with_mask_saved(*rest), "tissue", then=done)

    def edited(self, name: str, value: Any) -> None:
        before = self.session.untried.get(name, self.session.values[name])
        super().edited(name, value)
        self.session.untried[name] = before
        if name in ("mask", "threshold") and self.session.steps:
            self._soon.start()

    def refresh(self) -> None:
        steps = self.session.steps
        mask = steps.mask if steps else None
        for name in ("paint", "erase", "reset", "include", "exclude", "save"):
            getattr(self, f"{name}_button").setEnabled(mask is not None)
        for role, edit in self.files.items():
            with edit.changed.blocked():
                edit.enabled = self.session.image is not None
                edit.line_edit.value = str((edit.enabled and self.session.analysis.files.get(role)) or "")
        measure = "evenness" if steps and steps.settings and steps.settings.mask == "entropy" else "grey level"
        self.histogram.draw(mask, lambda figures, figure: figures.draw_histogram(figure, mask, measure), 170)
        if steps is None or mask is None:
            self.summary.clear()
            return
        from plaque_core.histology.corrections import SAVED_NOTE

        self.suggest("threshold", mask.threshold or 255)
        found = (
            "The whole image is taken as tissue."
            if mask.threshold is None
            else f"Threshold {mask.threshold:.4g}; click the plot to move it."
        )
        size = (
            f"Pixel size {steps.pixel_size_um:.4g} µm."
            if steps.pixel_size_um
            else "The pixel size is unknown: enter it to get mm²."
        )
        if steps.case and steps.case.table and steps.pixel_size_um is None:
            size = "The pixel size is unknown: give it in the case table, as pixel_size_um."
        left_out = [f"Yellow is left out: {mask.excluded_share:.1%} of the mask."] * bool(mask.excluded.any())
        state = ["Undo all strokes to find the tissue afresh."] * (SAVED_NOTE in mask.notes)
        state += ["Batch and the commands use these changes once you save the mask."] * steps.has_unsaved_mask
        sections = f"{mask.sections.pixels.max()} section(s)."
        self.summary.setText(" ".join([sections, found, size, *left_out, *mask.notes, *state]))

    def _file_chosen(self, role: str, *_: Any) -> None:
        """A path that is still being typed waits for Find tissue."""
        if self.session.image is not None:
            path = self.session.analysis.files[role] = chosen_path(self.files[role])
            if path is None or path.is_file():
                self._soon.start()

    def _reset(self) -> None:
        self.session.run(self.runner, lambda steps, *rest: steps.unpainted().with_mask(*rest), "tissue")

    def _brush(self, mode: str) -> None:
        if (layer := self.session.layer("tissue")) is not None:
            self.session.display("tissue")
            self.viewer.layers.selection.active = layer
            layer.selected_label, layer.brush_size, layer.mode = 1, max(3, max(layer.data.shape) // 50), mode

    def _draw(self, role: str, colour: str) -> None:
        image, layer = self.session.image, self.session.layer(role)
        assert image is not None
        if layer is None:
            width = max(image.level_shapes[0]) / 400
            layer = self.session.add_shapes(role, edge_color=colour, face_color=f"{colour}30", edge_width=width)
            layer.events.data.connect(self._drawn)
        self.viewer.layers.selection.active = layer
        layer.mode = "add_polygon_lasso"

    def _drawn(self, event: Any) -> None:
        if event.action in ("added", "changed", "removed"):
            self._soon.start()

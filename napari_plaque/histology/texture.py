"""Step 2: texture by patch."""

from typing import get_args

from magicgui.widgets import ComboBox
from napari import Viewer

from napari_plaque.histology.panel import Panel
from napari_plaque.layers import pixel_um
from napari_plaque.views import Text
from plaque_core.errors import PlaqueError
from plaque_core.histology.settings import Feature


class TextureWidget(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer, "Cut the tissue into square patches and measure the texture of each.")
        self.add_settings(["patch_size"])
        self.physical = self.add(Text())
        self.add_settings(
            ["features"],
            ["resolution", "distances", "directions", "levels", "min_tissue", "network", "weights", "network_size"],
        )
        self.add_machine()
        self.add_buttons(run_button=("Measure texture", self.run))
        self.add(self.runner)
        self.summary = self.add(Text())
        self.heat_map = ComboBox(label="Heat map", choices=lambda _: self._measured_features())
        self.heat_map.changed.connect(self._display)
        self._chooser = self.add(self.labelled(self.heat_map))
        self.finish("3 Clusters")

    def run(self) -> None:
        ticked = self.session.values["features"]
        shown = (
            self.heat_map.value
            if self.heat_map.value in ticked
            else next(iter(sorted(ticked, key=get_args(Feature).index)), "")
        )
        self.session.run(self.runner, lambda steps, *rest: steps.with_texture(*rest), shown)

    def show_settings(self) -> None:
        super().show_settings()
        try:
            settings, image = self.session.settings, self.session.image
        except PlaqueError as error:
            self.physical.setText(str(error))
            return
        if size := settings.pixel_size or (image and pixel_um(image)):
            resolution = size * settings.downsample_for(size)
            self.physical.setText(
                f"A patch is {settings.patch_size * resolution:.4g} µm wide, at {resolution:.3g} µm/px."
            )
        else:
            self.physical.setText("Without a pixel size, patches are cut from the image's own pixels.")

    def refresh(self) -> None:
        self.show_settings()
        measured = self.session.steps.measured if self.session.steps else None
        with self.heat_map.changed.blocked():
            self.heat_map.reset_choices()
        self._chooser.native.setVisible(measured is not None)
        self.summary.setText(
            "" if measured is None else " ".join([f"{len(measured):,} patches measured.", *measured.notes])
        )

    def _measured_features(self) -> tuple[str, ...]:
        measured = self.session.steps.measured if self.session.steps else None
        return () if measured is None else measured.facts.settings.features

    def _display(self, feature: str) -> None:
        self.session.run(self.runner, lambda steps, *_: steps, feature, edits=False)

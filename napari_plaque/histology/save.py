"""Step 4: the output folder, and settings from an earlier one."""

from pathlib import Path
from typing import Any

from napari import Viewer
from napari.utils.notifications import show_error, show_info
from qtpy.QtWidgets import QFileDialog

from napari_plaque.form import chosen_path, path_edit
from napari_plaque.histology.panel import Panel
from napari_plaque.runner import reported
from napari_plaque.views import Text
from plaque_core.histology.settings import PRESETS, HistologySettings, SlideSettings


class SaveWidget(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(
            napari_viewer,
            "Write the maps, tables, report and settings to a folder. Any step that is out of date is redone first.",
        )
        self.folder = path_edit("Folder", "d")
        self.add(self.labelled(self.folder))
        self.add_run_buttons(run_button=("Save", self.run))
        self.add(self.runner)
        self.summary = self.add(Text())
        self.add(Text("Fill in every step's settings at once:"))
        self.add_buttons(
            load_button=("Load settings…", self._ask_for_settings),
            default_button=("Defaults", lambda: self._preset("default")),
            paper_button=("Paper's recipe", lambda: self._preset("paper")),
        )
        self.finish()

    def run(self) -> None:
        if (folder := chosen_path(self.folder)) is None:
            show_error("Choose a folder to save to.")
            return

        def save(steps: Any, *rest: Any) -> Any:
            return steps.saved(folder, *rest)

        def done() -> None:
            self.summary.setText(f"Saved to {folder}. Drop that folder on napari to reopen it.")
            self.report_button.offer(folder)

        self.session.run(self.runner, save, "clusters", then=done)

    def load(self, path: Path) -> None:
        with reported():
            self.session.set(**dict(HistologySettings.load(path)))
            show_info(f"Loaded the settings in {path}.")

    def refresh(self) -> None:
        pass

    def _preset(self, name: str) -> None:
        """A recipe says nothing of a slide's pixel size."""
        self.session.set(**{key: value for key, value in PRESETS[name] if key not in SlideSettings.model_fields})

    def _ask_for_settings(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a settings.toml", filter="Settings (*.toml)")[0]:
            self.load(Path(path))

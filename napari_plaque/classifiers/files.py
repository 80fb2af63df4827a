"""The folded parts of the classifier widget, which work on files instead of layers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import LineEdit
from qtpy.QtWidgets import QPushButton

from napari_plaque.column import Column, ReportButton
from napari_plaque.form import TABLES, Form, chosen_path, path_edit
from napari_plaque.runner import Runner, reported
from napari_plaque.views import Text
from plaque_core import ultrasound
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.classify.settings import DEFAULT_NETWORK, ImportSettings, PredictSettings


def outcome_of(run: Any) -> str:
    failures = run.failures
    cause = [f"{len(failures)} could not be used; first: {failures[0].message}"] if failures else []
    return "\n".join([*reversed(run.notes), *cause])


class Batch:
    """`chosen` gives the model's folder and the settings."""

    def __init__(self, column: Column, chosen: Callable[[], tuple[Path, PredictSettings]]) -> None:
        self._chosen, to = chosen, column.add_folded("Many scans, with the selected model")
        self.table, self.scans = path_edit("Case table", "r", filter=TABLES), path_edit("or folder", "d")
        self.folder = path_edit("Results", "d")
        column.add(column.labelled(self.table, self.scans, self.folder), to)
        self.run_button, self.report_button = QPushButton("Classify all"), ReportButton()
        self.run_button.clicked.connect(lambda *_: self.run())
        column.add_row(self.run_button, self.report_button, to=to)
        self.runner, self.summary = column.add(Runner()), column.add(Text())

    def run(self) -> None:
        with reported():
            (model, settings), folder = self._chosen(), chosen_path(self.folder)
            inputs = [path for path in map(chosen_path, (self.table, self.scans)) if path]
            if not (inputs and folder):
                raise PlaqueError("Choose a case table or a folder of scans, and a folder for the results.")
            self.runner.start(partial(ultrasound.predict, model, inputs, folder, settings), self._show)

    def _show(self, run: Any) -> None:
        self.summary.setText(f"{run.tally} scans classified.\n{outcome_of(run)}")
        self.report_button.offer(run.folder)


class Importer:
    """`imported` gets the new model's folder."""

    def __init__(self, column: Column, imported: Callable[[Path], None]) -> None:
        self._imported, to = imported, column.add_folded("Import a timm state dict")
        self.weights, self.folder = path_edit("File", "r"), path_edit("Save in", "d")
        self.model = LineEdit(label="Architecture", value=DEFAULT_NETWORK)
        self.classes = LineEdit(label="Classes", tooltip="In the order of its outputs, with commas between")
        self.mean, self.std = (
            LineEdit(label=name, tooltip="Three numbers, or none for timm's") for name in ("Mean", "Std")
        )
        column.add(column.labelled(self.weights, self.model, self.classes, self.mean, self.std, self.folder), to)
        self.form = Form(ImportSettings, ["region", "size"])
        column.add(self.form, to)
        self.run_button = column.add(QPushButton("Import"), to)
        self.run_button.clicked.connect(lambda *_: self.run())
        self.runner = column.add(Runner())

    def run(self) -> None:
        with reported():
            weights, folder = chosen_path(self.weights), chosen_path(self.folder)
            if not (weights and folder):
                raise PlaqueError("Choose the state dict's file, and a folder to save the model in.")
            settings = ImportSettings.model_construct().replace(
                model=self.model.value,
                classes=[name.strip() for name in self.classes.value.split(",")],
                **{name: getattr(self, name).value.replace(",", " ").split() or None for name in ("mean", "std")},
                **self.form.values,
            )
            work = partial(ultrasound.import_classifier, weights, folder, settings)
            self.runner.start(lambda _: work(), lambda run: self._imported(run.folder / "model"))

"""Train one classifier or compare several, and watch the curves."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magicgui.widgets import LineEdit
from napari import Viewer
from qtpy.QtWidgets import QComboBox, QPushButton

from napari_plaque.classifiers.files import outcome_of
from napari_plaque.column import Column
from napari_plaque.form import TABLES, Form, chosen_path, path_edit
from napari_plaque.launch import open_widget
from napari_plaque.runner import Runner, reported
from napari_plaque.views import Plot, Table, Text
from plaque_core import ultrasound
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.classify.settings import MODELS, CompareSettings, LearningSettings, TrainSettings

if TYPE_CHECKING:
    from plaque_core.ultrasound.classify.validation import Curves

_RARE = (
    "epochs", "patience", "learning_rate", "batch_size", "balance", "select", "pca", "neighbours",
    "already_normalised", "bit_depth", "seed", "device",
)  # fmt: skip
_SHOWN = {"auc": "AUC", "accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "mcc": "MCC"}


class TrainWidget(Column):
    use_button: QPushButton

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.curves: list[Curves] = []
        """The running job appends to it."""
        self._results = Path()
        self.add(
            Text("Give the case table that was marked in the worklist, or one with image, label, patient and roi.")
        )
        self._add_settings()
        self.add_run_buttons(run_button=("Train", self.run), use_button=("Use the model", self.use_model))
        self.runner, self.summary, self.table = self.add(Runner()), self.add(Text()), self.add(Table())
        self.losses, self.roc = self.add(Plot(self.viewer)), self.add(Plot(self.viewer))
        self._add_folded()
        self._column.addStretch(1)
        self._redraw = self.timer(1000, self._draw)
        self._start_afresh()

    def _add_settings(self) -> None:
        self.cases, self.folder = path_edit("Case table", "r", filter=TABLES), path_edit("Results", "d")
        self.positive = LineEdit(label="Positive label", tooltip=TrainSettings.model_fields["positive"].description)
        self.reader = LineEdit(label="Reader", tooltip=TrainSettings.model_fields["reader"].description)
        self.add(self.labelled(self.cases, self.folder, self.positive, self.reader))
        self.model = QComboBox(editable=True, toolTip="Or type any timm name")  # type: ignore[call-arg]
        self.model.addItems(MODELS)
        self.model.setCurrentText(TrainSettings().model)
        self.add_row(Text("Model"), self.model).layout().setStretch(1, 1)  # type: ignore[union-attr]
        self.form = Form(TrainSettings, ["region", "folds", "augment", "fine_tune", "gradcam"])
        self.add(self.form)

    def _add_folded(self) -> None:
        self.rare, more = Form(TrainSettings, _RARE), self.add_folded("More settings")
        self.weights = path_edit("Weights", "r", tooltip=TrainSettings.model_fields["weights"].description)
        self.backbone = LineEdit(label="Backbone", tooltip=TrainSettings.model_fields["backbone"].description)
        self.outlines = path_edit("Outlines in", "d", tooltip=TrainSettings.model_fields["outlines"].description)
        self.add(self.labelled(self.weights, self.backbone, self.outlines), more)
        self.add(self.rare, more)
        self.rivals, several = Form(CompareSettings, ["models", "augment"]), self.add_folded("Compare several models")
        self.add(self.rivals, several)
        self.add_buttons(several, compare_button=("Compare", self.compare))

    @property
    def settings(self) -> TrainSettings:
        return TrainSettings().replace(**self._values, model=self.model.currentText())

    @property
    def comparison(self) -> CompareSettings:
        shared = {name: value for name, value in self._values.items() if name in LearningSettings.model_fields}
        return CompareSettings().replace(**shared, **self.rivals.values)

    def run(self) -> None:
        with reported():
            job = partial(ultrasound.train, *self._paths(unlike="ranking.csv"), self.settings)
            self._start_afresh()
            self.runner.start(partial(job, watch=self.curves.append), self._trained)
            self._redraw.start()

    def compare(self) -> None:
        with reported():
            job = partial(ultrasound.compare, *self._paths(unlike="model"), self.comparison)
            self._start_afresh()
            self.runner.start(job, self._compared)
            self.ensureWidgetVisible(self.report_button)

    def use_model(self) -> None:
        open_widget(self.viewer, "Ultrasound classifier").add_model(self._results / "model")

    @property
    def _values(self) -> dict[str, Any]:
        texts = {name: getattr(self, name).value.strip() or None for name in ("positive", "backbone", "reader")}
        return (
            self.form.values
            | self.rare.values
            | texts
            | {name: chosen_path(getattr(self, name)) for name in ("weights", "outlines")}
        )

    def _paths(self, unlike: str) -> tuple[Path, Path]:
        """Train and Compare share one field, so neither may take a folder with the other's output, `unlike`."""
        cases, folder = chosen_path(self.cases), chosen_path(self.folder)
        if not (cases and folder):
            raise PlaqueError("Choose a case table with labels, and a folder for the results.")
        if (folder / unlike).exists():
            raise PlaqueError(
                f"{folder} holds {unlike} from another kind of run; choose another folder for the results."
            )
        return cases, folder

    def _start_afresh(self) -> None:
        self.curves = []
        self.summary.clear()
        self.table.fill([], [])
        for plot in (self.losses, self.roc):
            plot.draw(None, print, 0)
        self.report_button.offer(None)
        self.use_button.setEnabled(False)

    def _draw(self) -> None:
        if self.curves and not (self.losses.busy or self.roc.busy):
            from plaque_core.ultrasound.classify import figures

            now = self.curves[-1]
            self.losses.draw(now.epochs or None, lambda _, figure: figures.draw_losses(figure, now.epochs), 210)
            self.roc.draw(now.held_out, lambda _, figure: figures.draw_progress(figure, now), 260)
            if not self.runner.busy:
                return
        if self.curves or self.runner.busy:
            self._redraw.start()

    def _finished(self, run: Any) -> None:
        self._results = run.folder
        self.summary.setText(outcome_of(run))
        self.report_button.offer(run.folder)

    def _trained(self, run: Any) -> None:
        from plaque_core.ultrasound.classify.classifier import CARD, Card

        self._finished(run)
        scores = [each for each in Card.read(run.folder / CARD).scores if not each.label and each.statistic in _SHOWN]
        self.table.fill(
            ["Held out", "Value", "From", "To"], [(_SHOWN[s.statistic], s.value, s.low, s.high) for s in scores]
        )
        self.use_button.setEnabled(True)
        self._draw()

    def _compared(self, run: Any) -> None:
        import pandas as pd

        self._finished(run)
        ranking = pd.read_csv(run.folder / "ranking.csv")[["model", "augment", "auc", "auc_low", "auc_high", "total"]]
        self.table.fill(["Model", "Augment", "AUC", "From", "To", "Marks"], ranking.itertuples(index=False))

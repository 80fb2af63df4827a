"""A study of many slides: check them, choose the patch size, run them under one model, and walk through the results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.utils.notifications import show_error, show_warning
from qtpy.QtWidgets import QFileDialog, QPushButton

from napari_plaque.form import TABLES, Form, chosen_path, path_edit
from napari_plaque.histology.clusters import fill_sweep
from napari_plaque.histology.panel import Panel
from napari_plaque.histology.runs import show_slide
from napari_plaque.launch import open_widget
from napari_plaque.runner import Runner, reported
from napari_plaque.views import Table, Text
from plaque_core import histology
from plaque_core.histology.settings import HistologySettings

_OPENS = ("ok", "blank", "outline", "resolution")
"""The statuses of a checked slide whose file is sound."""
_OF_ONE_SLIDE = ("pixel_size", "bit_depth", "series", "threshold")
"""What 1 Mask holds for the slide on screen must not be put on a whole study, which has its own fields for them."""


class BatchWidget(Panel):
    mask_button: QPushButton
    names_button: QPushButton

    def __init__(self, napari_viewer: Viewer) -> None:
        introduction = "Analyse a folder of slides or a case table with one model and the settings of steps 1 to 3."
        super().__init__(napari_viewer, introduction, pick_image=False)
        self.slides = path_edit("Slides", "d", tooltip="A folder, searched with its subfolders, or a case table")
        self.folder = path_edit("Results", "d")
        self.model = path_edit("Saved model", "r", filter="*.json", tooltip="Leave empty to fit one to these slides")
        self.add(self.labelled(self.slides, self.folder, self.model))
        self.add_buttons(table_button=("Choose a case table…", self._ask_for_table))
        self.add_settings(["mask", "patch_size", "k"], ["sizes"])
        self.every_slide, self._overrides = Form(HistologySettings, _OF_ONE_SLIDE), self.add_folded("For every slide")
        self._overrides.addWidget(self.every_slide.native)
        self.add_machine()
        self.add_buttons(
            check_button=("Check slides", lambda: self._start(histology.check, "check")),
            sweep_button=("Compare patch sizes", lambda: self._start(histology.sweep, "sweep")),
            run_button=("Run", self.run),
        )
        self.add(self.runner)
        self.summary, self.sizes = self.add(Text()), self.add(Table())
        self.add_run_buttons(
            previous_button=("Previous", lambda: self.step(-1)),
            following_button=("Next", lambda: self.step(1)),
            mask_button=("Correct mask…", self._correct),
            names_button=("Name…", lambda: open_widget(self.viewer, "Name clusters")),
        )
        self.loader, self.message, self.table = self.add(Runner()), self.add(Text()), self.add(Table())
        self.table.itemSelectionChanged.connect(self._stepped)
        self._run: Any = None
        self.finish()

    def run(self) -> None:
        model = chosen_path(self.model)
        self._start(partial(histology.apply, model) if model else histology.run)

    def open(self, run: Any) -> None:
        """Show a finished folder, with the fields and settings that would repeat it."""
        if len(given := {case.given for case in run.cases.values()} - {None}) == 1:
            self.slides.value = given.pop()
        if run.members:
            self.folder.value = run.folder.absolute()
        applied = run.model and not run.clustering
        self.model.line_edit.value = str(run.folder.absolute() / "model.json") if applied else ""
        self.every_slide.show_values(dict(run.settings))
        if any(value is not None for value in self.every_slide.values.values()):
            self._overrides.expand(animate=False)
        self._show(run)
        if not run.members:
            self.session.set(**dict(run.settings))
            self._selected()

    def step(self, by: int) -> None:
        self.table.selectRow((self.table.currentRow() + by) % self.table.rowCount())

    def refresh(self) -> None:
        steps = self.session.steps
        if self._run and self._run.model:
            self.suggest("k", self._run.model.k)
        for name in ("previous", "following"):
            getattr(self, f"{name}_button").setEnabled(self._run is not None)
        self.mask_button.setEnabled(bool(self._run and steps and steps.name == self._row.name))
        self.names_button.setEnabled(bool(self._run and self._run.model))

    @property
    def _row(self) -> Any:
        return self._run.index.statuses[self.table.currentRow()]

    def _start(self, command: Callable[..., Any], inside: str = "") -> None:
        """A check and a sweep have folders of their own `inside` the results, so that they displace no run."""
        slides, folder = chosen_path(self.slides), chosen_path(self.folder)
        if not (slides and folder):
            show_error("Choose the slides, and a folder for the results.")
            return
        if unsaved := self.session.unsaved_masks:
            show_warning(f"The corrections to {', '.join(unsaved)} are not used until you save them in 1 Mask.")

        def work(workers: Any) -> tuple[Any, Any]:
            done = command(slides, folder / inside, settings, on_machine(workers))
            return histology.open_run(done.folder), done.notes

        def show(result: tuple[Any, Any]) -> None:
            self._show(*result)
            self._selected()

        with reported():
            settings, on_machine = self.session.settings.replace(**self.every_slide.values), self.session.machine
            self.runner.start(work, show)

    def _show(self, run: Any, notes: Any = ()) -> None:
        """List a finished folder's slides, and select the good one that is on screen, or else the first."""
        from plaque_core.histology.batches import sentences

        self._run, statuses = run, run.index.statuses
        checks = sentences(run.index.associations, run.clustering.stability if run.clustering else None)
        good = [row.ok for row in statuses]
        done = f"{sum(good)} of {len(good)} slides {'analysed' if run.members or run.sweep else 'are ready'}."
        self.summary.setText(" ".join([done, *checks, *notes]))
        fill_sweep(self.sizes, run.sweep)
        self.table.blockSignals(True)
        rows = [(row.name, row.status + ", with a note" * (row.ok and bool(row.message))) for row in statuses]
        self.table.fill(["Slide", "Status"], rows)
        ranks = [(row.ok, row.ok and row.name == getattr(self.session.steps, "name", "")) for row in statuses]
        self.table.selectRow(ranks.index(max(ranks)))
        self.table.blockSignals(False)
        self.message.setText(self._row.message)
        self.report_button.offer(run.folder if (run.folder / "report.html").exists() else None)
        self.refresh()

    def _stepped(self) -> None:
        """A slide brings the settings that it was analysed with, but those chosen for the next run must outlast it.

        Those from 1 Mask do not: they were tried on the slide that is leaving.
        """
        self.loader.stop()  # a slide that is half shown has not yet had them put back
        values = self.session.values | self.session.untried
        chosen = {name: value for name, value in values.items() if name not in _OF_ONE_SLIDE}
        self._selected(lambda: self.session.set(**chosen))

    def _selected(self, then: Callable[[], None] = lambda: None) -> None:
        self.message.setText(self._row.message)
        self.refresh()
        if self._row.name in self._run.cases and self._row.status in _OPENS:
            show_slide(self.session, self.loader, self._run.folder, self._row.name, then)

    def _correct(self) -> None:
        open_widget(self.viewer, "1 Mask")
        self.session.display("tissue")

    def _ask_for_table(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a case table", filter=TABLES)[0]:
            self.slides.value = Path(path)

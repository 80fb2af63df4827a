"""A scanner's export to a case table."""

from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from napari_plaque.column import Column
from napari_plaque.form import TABLES, chosen_path, path_edit
from napari_plaque.launch import open_widget
from napari_plaque.runner import Runner, reported
from napari_plaque.views import Text
from plaque_core import ultrasound
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.inputs import SORTED_TABLE

_ABOUT = (
    "List an export's scans by patient and side, and set Doppler screens aside. The spreadsheet has a row for each"
    " artery, with the columns patient, side and label. Sorting again keeps your edits."
)


class SortWidget(Column):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.add(Text(_ABOUT))
        self.export, self.folder = path_edit("Export", "d"), path_edit("Results", "d")
        self.clinical = path_edit("Spreadsheet", "r", filter=TABLES, tooltip="Optional")
        self.add(self.labelled(self.export, self.clinical, self.folder))
        self.add_run_buttons(run_button=("Sort", self.run))
        self.runner, self.summary, self._table = self.add(Runner()), self.add(Text()), Path()
        self._next: QWidget = self.add_buttons(
            edit_button=("Edit the case table", lambda: QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._table)))),
            mark_button=("Mark the scans", lambda: open_widget(napari_viewer, "Ultrasound worklist").open(self._table)),
        )
        self._next.setEnabled(False)
        self._column.addStretch(1)

    def run(self) -> None:
        with reported():
            export, clinical, folder = map(chosen_path, (self.export, self.clinical, self.folder))
            if not (export and folder):
                raise PlaqueError("Choose the folder of scans, and another for the results.")
            self.runner.start(partial(ultrasound.sort, export, folder, clinical), self._show)

    def _show(self, run: Any) -> None:
        self._table = run.folder.absolute() / SORTED_TABLE
        self.summary.setText("\n".join([f"{run.tally} scans listed.", *run.notes]))
        self.report_button.offer(run.folder)
        self._next.setEnabled(True)

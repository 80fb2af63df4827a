"""A histology run beside an ultrasound run."""

from typing import Any

from napari.utils.notifications import show_error

from napari_plaque.column import Column
from napari_plaque.form import chosen_path, path_edit
from napari_plaque.runner import Runner
from napari_plaque.views import Table, Text

_SHOWN = 20


class JoinWidget(Column):
    def __init__(self) -> None:
        super().__init__()
        self.add(
            Text("Set tissue composition beside ultrasound measures, by patient and side. Give the runs' folders.")
        )
        self.histology, self.measures, self.wall, self.folder = fields = [
            path_edit(label, "d") for label in ("Histology", "Plaque measures", "Wall", "Results")
        ]
        self.add(self.labelled(*fields))
        self.add_run_buttons(run_button=("Join", self.run))
        self.runner, self.summary, self.table = self.add(Runner()), self.add(Text()), self.add(Table())
        self._column.addStretch(1)

    def run(self) -> None:
        histology, folder = chosen_path(self.histology), chosen_path(self.folder)
        ultrasound = [path for field in (self.measures, self.wall) if (path := chosen_path(field))]
        if not (histology and ultrasound and folder):
            show_error("Choose a histology run, at least one ultrasound run, and a folder for the results.")
            return

        def work(_: Any) -> Any:
            from plaque_core.joining import join

            return join(histology, ultrasound, folder)

        self.runner.start(work, self._show)

    def _show(self, run: Any) -> None:
        import pandas as pd

        table = pd.read_csv(run.folder / "correlations.csv", nrows=_SHOWN)
        rows = table[["cluster_name", "measure", "rho", "p_holm"]].itertuples(index=False)
        self.summary.setText(run.statuses[0].message)
        self.table.fill(["Cluster", "Measure", "rho", "p, corrected"], rows)
        self.report_button.offer(run.folder)

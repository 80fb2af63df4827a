"""Two readers' results side by side."""

from typing import Any

from napari.utils.notifications import show_error

from napari_plaque.column import Column
from napari_plaque.form import chosen_path, path_edit
from napari_plaque.runner import Runner
from napari_plaque.views import Table, Text
from plaque_core import ultrasound


class AgreementWidget(Column):
    def __init__(self) -> None:
        super().__init__()
        self.add(Text("Compare two readers or two passes. Give the folder that each was measured into."))
        self.a, self.b, self.folder = (path_edit(label, "d") for label in ("Reading A", "Reading B", "Results"))
        self.add(self.labelled(self.a, self.b, self.folder))
        self.add_run_buttons(run_button=("Compare", self.run))
        self.runner, self.table = self.add(Runner()), self.add(Table())
        self._column.addStretch(1)

    def run(self) -> None:
        a, b, folder = map(chosen_path, (self.a, self.b, self.folder))
        if not (a and b and folder):
            show_error("Choose both readings, and a folder for the results.")
            return
        self.runner.start(lambda _: ultrasound.agreement(a, b, folder), self._show)

    def _show(self, run: Any) -> None:
        import pandas as pd

        from plaque_core.ultrasound.readers import READ

        table = pd.read_csv(run.folder / "agreement.csv")
        rows = [(READ[r.measure], r.cases, r.icc, r.bias) for r in table.itertuples() if r.measure in READ]
        self.table.fill(["Measure", "Cases", "ICC", "A less B"], rows)
        self.report_button.offer(run.folder)

"""Mark one scan after another, blind to their labels, and measure them all."""

import getpass
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from magicgui.widgets import CheckBox, LineEdit
from napari import Viewer
from napari.layers import Image, Shapes
from qtpy.QtGui import QKeySequence, QShortcut
from qtpy.QtWidgets import QFileDialog, QSpinBox
from superqt.utils import signals_blocked

from napari_plaque.form import TABLES, Form, chosen_path, path_edit
from napari_plaque.layers import ROLE
from napari_plaque.runner import Runner, reported
from napari_plaque.ultrasound.images import chosen_image, placement_of, reading_of
from napari_plaque.ultrasound.marking import Marking
from napari_plaque.views import Text
from plaque_core import ultrasound
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound import wall
from plaque_core.ultrasound.inputs import Case, last_marked, listed_by
from plaque_core.ultrasound.settings import DEFAULT, UltrasoundSettings
from plaque_core.ultrasound.wall.settings import WallRunSettings


def reader_field() -> LineEdit:
    tooltip = "Each reader's outlines are saved apart. For a second pass, take a second name."
    return LineEdit(label="Reader", value=re.sub(r"\W", "_", getpass.getuser())[:60], tooltip=tooltip)


def _warm_up(_: object) -> None:
    """napari compiles for seconds at its first Shapes layer. Let it do so while the reader looks for a file."""
    Shapes()


class WorklistWidget(Marking):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(napari_viewer)
        self.cases: list[Case] = []
        self.index = 0
        self.source: Path | None = None
        self._settings, self._others = DEFAULT, ""
        self._fit = self.timer(100, self.canvas.fit)
        self._add_list()
        self.add_marking()
        self.add_buttons(self.tools, suggest_button=("Suggest outlines from the far wall", self.find_plaque))
        self._add_measuring()
        self._column.addStretch(1)
        self.changed.connect(self._describe)
        self._describe()
        if (image := chosen_image(self.viewer)) is not None and image.visible:
            self.use_image()
        self.timer(300, lambda: self.cases or self.runner.start(_warm_up, lambda _: None)).start()

    def _add_list(self) -> None:
        self.add_buttons(
            folder_button=("Open folder…", self._ask_for_folder),
            table_button=("Open case table…", self._ask_for_table),
            image_button=("Use open image", self.use_image),
        )
        self.reader = reader_field()
        self._offered = self.reader.value
        self.reader.native.editingFinished.connect(self._settings_edited)
        self.reader.native.returnPressed.connect(self.reader.native.clearFocus)
        self.unblind = CheckBox(text="Show name and labels")
        self.unblind.changed.connect(self._describe)
        self.add_row(self.labelled(self.reader), self.unblind)
        self.number = QSpinBox(keyboardTracking=False)  # type: ignore[call-arg]
        self.number.valueChanged.connect(lambda number: self.go(number - 1))
        back, forth = partial(self.step, -1), partial(self.step, 1)
        row = self.add_buttons(previous_button=("Previous (Shift+N)", back), next_button=("Next (N)", forth))
        row.layout().insertWidget(1, self.number)  # type: ignore[union-attr]
        for key, action in (("N", forth), ("Shift+N", back)):
            QShortcut(QKeySequence(key), self, action).setAutoRepeat(False)
        self.about = self.add(Text())

    def _add_measuring(self) -> None:
        self.folder = path_edit("Results", "d")
        self.add(self.labelled(self.folder))
        self.add_run_buttons(run_button=("Measure all, with texture", self.run))
        self.runner, self.summary = self.add(Runner()), self.add(Text())
        self.add_importing(self.add_folded("Outlines from elsewhere"))
        self.form = Form(UltrasoundSettings, ["already_normalised", "resolution", "bit_depth", "features"])
        self.outlines = path_edit("Save outlines in", "d", tooltip="Leave empty to save them beside the scans")
        self.form.edited.connect(self._settings_edited)
        self.outlines.line_edit.native.editingFinished.connect(self._settings_edited)
        self.outlines.choose_btn.changed.connect(self._settings_edited)
        more = self.add_folded("More settings")
        self.add(self.labelled(self.outlines), more)
        self.add(self.form, more)

    @property
    def settings(self) -> UltrasoundSettings:
        if not self.reader.value.strip():
            raise PlaqueError("Enter a reader's name, under which the outlines are saved.")
        return DEFAULT.replace(
            **self.form.values, reader=self.reader.value.strip(), outlines=chosen_path(self.outlines)
        )

    def open(self, path: Path) -> None:
        """Open a scan, a folder, a case table or a finished run, where the reader left off."""
        with reported():
            self._leave()
            source, own = listed_by(path)
            if own:
                self.form.show_values(dict(own))
                self.continue_from(own)
            self._settings, self._adopted = self.settings, None
            self._list(source)
            for layer in self.viewer.layers:
                layer.visible &= ROLE in layer.metadata or not isinstance(layer, Image)
            self._show(last_marked(self.cases))
            self._fit.start()

    def continue_from(self, run: UltrasoundSettings | WallRunSettings) -> None:
        """Corrections must be saved where that run, if repeated, will look for them.

        A name that was entered stays, or a second reader would draw over the outlines of the first.
        """
        self.form.show_values(self.form.values | {"bit_depth": run.bit_depth})
        if run.reader and self.reader.value == self._offered:
            self.reader.value = self._offered = run.reader
        if run.outlines and run.outlines.is_dir():
            self.outlines.value = run.outlines

    def use_image(self) -> None:
        with reported():
            self._leave()
            if (image := chosen_image(self.viewer)) is None:
                raise PlaqueError("Open a scan first: drop its file on the window, or try File > Open Sample.")
            self._settings = self.settings
            reading = reading_of(image, self.viewer, self._settings)
            self.cases, self.index, self._others = [reading.case], 0, ""
            self.source, image.visible = reading.case.path if reading.has_file else None, False
            self._adopted = placement_of(image)
            self.show_reading(reading)
            self._fit.start()

    def step(self, by: int) -> None:
        self.go(self.index + by)

    def go(self, index: int) -> None:
        with reported():
            self._leave()
            if 0 <= index < len(self.cases) and index != self.index:
                self._show(index)
            else:
                self._resume()
        self._describe()

    def find_plaque(self) -> None:
        if reading := self.reading:
            scan, size = reading.shown, reading.marks.pixel_size_mm or reading.case.settings.pixel_size
            self.runner.start(
                lambda _: wall.suggested_plaque(scan, size),
                lambda areas: self.suggest(areas) if self.reading is reading and reading.shown is scan else None,
            )

    def run(self) -> None:
        with reported():
            self._leave()
            self._resume()
            folder, settings = chosen_path(self.folder), self.settings
            if folder is None or not self.cases:
                raise PlaqueError("Open some scans, and choose a folder for the results.")
            if self.source is None and (reading := self.reading):
                settings = settings.replace(reader=None)
                self.runner.start(lambda _: ultrasound.save(folder, reading.scan, reading.marks, settings), self._ran)
            elif source := self.source:
                settings = settings if any(case.is_marked for case in self.cases) else settings.replace(reader=None)
                self.runner.start(partial(ultrasound.measure, source, folder, settings), self._ran)

    def _ran(self, run: Any) -> None:
        self.summary.setText(f"{run.tally} measured." + " The report says why not the others." * bool(run.failures))
        self.report_button.offer(run.folder)

    def _forget_results(self) -> None:
        """Or else the next reader's would replace them."""
        self.folder.line_edit.value = ""
        self.summary.clear()
        self.report_button.offer(None)

    def _list(self, source: Path) -> None:
        self.cases, self.source = ultrasound.find_cases(source, self._settings), source
        readers = {reader for case in self.cases for reader in case.readers()}
        self._others = "" if self._settings.reader in readers else " or ".join(sorted(readers))

    def _leave(self) -> None:
        """Marks that could not be saved hold the reader on their scan."""
        self.canvas.finish()
        if self.reading:
            self.reading.save()

    def _resume(self) -> None:
        """Hand back the tool that `_leave` put down, unless the reader is at work on another widget's layer."""
        if self.canvas.active:
            self._begin_missing()

    def _show(self, index: int) -> None:
        from plaque_core.ultrasound.reading import Reading

        before, self.index = self.reading and (self.reading.marks.shape, self.reading.scan.aspect), index
        try:
            self.show_reading(reading := Reading(self.cases[index]))
        except PlaqueError as error:
            self.show_nothing(str(error))
        else:
            if (reading.marks.shape, reading.scan.aspect) != before:
                self.canvas.fit()

    def _settings_edited(self, *_: Any) -> None:
        with reported():
            if (settings := self.settings) == self._settings or not self.cases:
                return
            self.canvas.finish()
            if settings.reader != self._settings.reader and self.summary.text():
                self._forget_results()
            self._settings, reading = settings, self.reading
            resume = self._others and not self._unsaved
            if self.source:
                self._list(self.source)
            else:
                self.cases = [replace(self.cases[0], settings=settings)]
            if reading and (reading.unsaved or not reading.has_file):
                reading.case = self.cases[self.index]
                reading.save()
                self.refresh()
            else:
                self._show(last_marked(self.cases) if resume else min(self.index, len(self.cases) - 1))

    def _describe(self) -> None:
        with signals_blocked(self.number):
            self.number.setRange(1, max(1, len(self.cases)))
            self.number.setValue(self.index + 1)
        self.number.setSuffix(f" of {len(self.cases)}" if self.cases else "")
        if not self.cases:
            self.about.setText("Open a folder of scans or a case table, or use an image that is open.")
            return
        case = self.cases[self.index]
        cells = {"image": case.image} | case.about
        shown = [f"{k}: {v}" for k, v in cells.items() if v and (self.unblind.value or k in ("side", "plaque"))]
        state = "Saved." if case.is_marked and self.source else "Nothing saved yet." if self.source else ""
        self._others *= not case.is_marked
        if self._others:
            state += f" To go on as {self._others}, enter that name."
        self.about.setText(", ".join(shown) + ". " * bool(shown) + ("" if self._unsaved else state))

    @property
    def _unsaved(self) -> bool:
        return self.reading is not None and self.reading.unsaved

    def _ask_for_folder(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Choose a folder of scans"):
            self.open(Path(path))

    def _ask_for_table(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a case table", "", TABLES)[0]:
            self.open(Path(path))

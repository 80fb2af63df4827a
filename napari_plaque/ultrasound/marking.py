"""The controls for the one scan that is on screen."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from magicgui.widgets import CheckBox, ComboBox, LineEdit, Slider
from napari import Viewer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QFileDialog, QPushButton, QVBoxLayout, QWidget

from napari_plaque.column import Column
from napari_plaque.layers import ROLE, Placement
from napari_plaque.runner import reported
from napari_plaque.ultrasound.canvas import BANDS, RULER, Canvas
from napari_plaque.ultrasound.readout import Readout
from napari_plaque.views import Text
from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.settings import ROLES, Role

if TYPE_CHECKING:
    from plaque_core.ultrasound.outlines import Areas
    from plaque_core.ultrasound.plaque import Measurement
    from plaque_core.ultrasound.reading import Reading

_HINTS = {
    "blood": "Drag a box over noise-free blood, on the plaque's luminal side.",
    "adventitia": "Click round the middle of the brightest adventitia; double-click to finish.",
    "plaque": "Click round the plaque; double-click to finish.",
    "lumen": "For diameter reduction, click round the open lumen over the plaque.",
    RULER: "Drag a line between two ticks of the depth scale, and enter its length.",
}


class Marking(Column):
    """The part of the worklist that knows nothing of lists."""

    changed = Signal()
    """Another scan is on screen, or its marks have changed."""
    accept_button: QPushButton

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer = getattr(viewer, "__wrapped__", viewer)  # napari's proxy would slow every access
        self.canvas = Canvas(self.viewer, self._edited)
        self.reading: Reading | None = None
        self.found: Measurement | None = None
        self._adopted: Placement | None = None
        """Where the user's own image lies, if that is the scan."""
        self._advance = self.timer(0, self._begin_missing)  # not inside napari's own mouse callback
        self._redraw = self.timer(0, lambda: self.canvas.show_marks(self.reading.marks) if self.reading else None)
        self.viewer.layers.events.inserted.connect(self._make_room)

    def add_marking(self) -> None:
        self.controls = self.add(QWidget())
        to = self.tools = QVBoxLayout(self.controls)
        to.setContentsMargins(0, 0, 0, 0)
        self.frame = Slider(label="Frame", min=0, max=0)
        self.frame.changed.connect(self._look_at)
        self._frame_row = self.add(self.labelled(self.frame), to)
        self.add_buttons(to, **{f"{role}_button": (role.capitalize(), partial(self.begin, role)) for role in ROLES})
        self.hint = self.add(Text(), to)
        self.add_buttons(to, accept_button=("Accept the automatic outlines", lambda: self._change(automatic=())))
        self.length, self.pixel_size = LineEdit(label="Line, mm"), LineEdit(label="mm/px")
        self.length.native.editingFinished.connect(self._calibrate)
        self.pixel_size.native.editingFinished.connect(self._size_typed)
        row = self.add_buttons(to, ruler_button=("Calibrate", partial(self.begin, RULER)))
        for field in (self.length, self.pixel_size):
            field.min_width = 55
            field.native.returnPressed.connect(field.native.clearFocus)  # so that N is a key again
            self.add(Text(field.label), row.layout()).setWordWrap(False)
            self.add(field, row.layout())
        self.flip = CheckBox(text="Flip luminal side", tooltip="The luminal side is shown in cyan")
        self.type_5 = CheckBox(text="Type 5", tooltip="Shadow from calcium hides the plaque")
        self.bands = CheckBox(
            text="Grey bands", tooltip="Red blood, yellow lipid, green muscle, blue fibrous, pink calcium"
        )
        self.flip.changed.connect(lambda on: self._change(flip_lumen=on))
        self.type_5.changed.connect(lambda on: self._change(type_5=on))
        self.bands.changed.connect(self._show_bands)
        self.bands.changed.connect(self.refresh)
        self.add_row(self.flip, self.type_5, self.bands, to=to)
        self.readout, self.notes = self.add(Readout(), to), self.add(Text())
        self.refresh()

    def add_importing(self, to: Any) -> None:
        self.role = ComboBox(label="Take the", choices=ROLES, value="plaque")
        self.add(self.labelled(self.role), to)
        self.add_buttons(
            to,
            layer_button=("from the selected layer", self.take_layer),
            file_button=("from a file…", self._ask_for_file),
        )

    def show_reading(self, reading: "Reading") -> None:
        self.reading = reading
        self._show_scan(reading)
        self.canvas.show_marks(reading.marks)
        self.canvas.clear_ruler()
        self._show_bands()
        self.refresh()
        self._begin_missing()

    def show_nothing(self, cause: str) -> None:
        """The scan before must not stay on screen, to be taken for this one."""
        self.reading = None
        self.canvas.blank()
        self.refresh()
        self.notes.setText(cause)

    def begin(self, name: str) -> None:
        """Start on a role's outline, or on the ruler."""
        if self.reading:
            if not self.canvas.complete:
                self.show_reading(self.reading)
            self.canvas.begin(name)
            self.hint.setText(_HINTS[name])

    def suggest(self, areas: "dict[Role, Areas]") -> None:
        """Show outlines as automatic until they are accepted or edited. The reader's own are never replaced."""
        if self.reading:
            self.canvas.finish()
            with reported():
                self.reading.suggest(areas)
            self.show_reading(self.reading)

    def take_layer(self) -> None:
        with reported():
            layer = self.viewer.layers.selection.active
            if not (areas := self.canvas.areas_in(layer)):
                raise PlaqueError(f"{layer.name} outlines nothing; of several labels, select the one that is meant.")
            self._take({self.role.value: areas})

    def take_file(self, path: Path) -> None:
        from plaque_core.ultrasound.outlines import drawn_frame, read_areas

        if self.reading:
            with reported():
                scan, role = self.reading.shown, self.role.value
                if scan.frames > 1 and role == "plaque":
                    drawn_frame(path, scan.grey.shape, scan.frame)  # refuses that of another frame
                areas = read_areas(path, scan.grey.shape, role, scan.frame)
                self._take(areas if role == "plaque" else {role: areas[role]})

    def refresh(self) -> None:
        """Measure, and show the marks' state."""
        reading, self.found, notes = self.reading, None, []
        self.controls.setEnabled(reading is not None)
        self._frame_row.visible = reading is not None and reading.scan.frames > 1
        self.accept_button.setVisible(reading is not None and bool(reading.marks.automatic))
        if reading:
            try:
                self.found = reading.measure()
            except PlaqueError as error:
                notes.append(str(error).removeprefix(f"{reading.scan.name}: "))  # a file's name may tell its label
            notes += [*reading.notes, *(self.found.notes if self.found else [])]
            self.canvas.show_maps(
                self.found if reading.shown.frame == reading.scan.frame else None, reading.marks.shape
            )
            self.canvas.show_automatic(reading.marks)
            self._show_fields(reading)
        self.readout.show_measures(self.found)
        self.notes.setText("\n".join(notes))
        self.changed.emit()

    def _show_scan(self, reading: "Reading") -> None:
        size = reading.marks.pixel_size_mm or reading.pixel_size_mm
        self.canvas.show_scan(reading.shown, self._adopted or self.canvas.own_place(reading.scan.aspect, size))

    def _make_room(self, event: Any) -> None:
        if self.reading and self.canvas.complete and ROLE not in event.value.metadata:
            self._show_scan(self.reading)

    def _show_fields(self, reading: "Reading") -> None:
        marks = reading.marks
        with self.frame.changed.blocked(), self.flip.changed.blocked(), self.type_5.changed.blocked():
            self.frame.max, self.frame.value = reading.scan.frames - 1, reading.shown.frame
            self.flip.value, self.type_5.value = marks.flip_lumen, marks.type_5
        self.pixel_size.value = f"{marks.pixel_size_mm:.4g}" if marks.pixel_size_mm else ""
        known = reading.pixel_size_mm
        self.pixel_size.native.setPlaceholderText(f"{known:.4g}" if known else "unknown")

    def _edited(self, name: Any) -> None:
        if name == RULER:
            self._calibrate()
        elif self.reading:
            first = not self.reading.marks.outlines.get(name)
            with reported():
                try:
                    areas = self.canvas.areas_in(self.canvas.layer(name))
                except PlaqueError:  # a line is taken off again, so that what is shown is what is saved
                    self._redraw.start()
                    raise
                self.reading.draw({name: areas})
            self.refresh()
            if first and self.reading.marks.outlines.get(name):
                self._advance.start()

    def _begin_missing(self) -> None:
        if self.reading:
            missing = self.reading.missing
            self.begin(missing[0] if missing else "plaque")
            if not missing:
                self.hint.setText("Click an outline and drag its points to correct it.")

    def _take(self, areas: "dict[Role, Areas]") -> None:
        if self.reading:
            with reported():
                self.reading.draw(areas)
            self.show_reading(self.reading)

    def _change(self, **fields: Any) -> None:
        if self.reading:
            with reported():
                self.reading.change(**fields)
            self.refresh()

    def _calibrate(self) -> None:
        if self.reading and (span := self.canvas.ruler()) is not None:
            if not self.length.value.strip():
                self.length.native.setFocus()
                return
            with reported():
                self.reading.calibrate(span[0], span[1], _number(self.length.value))
                self._advance.start()
            self.refresh()

    def _size_typed(self) -> None:
        if self.pixel_size.native.isModified():  # or else leaving the field would round the calibration
            with reported():
                self._change(pixel_size_mm=_number(text) if (text := self.pixel_size.value.strip()) else None)

    def _look_at(self, frame: int) -> None:
        if self.reading:
            self.canvas.finish()
            with reported():
                self.reading.look_at(frame)
            self._show_scan(self.reading)
            self.canvas.show_marks(self.reading.marks)
            self.refresh()
            self._begin_missing()

    def _show_bands(self) -> None:
        if (layer := self.canvas.layer(BANDS)) is not None and layer.visible != self.bands.value:
            layer.visible = self.bands.value

    def _ask_for_file(self) -> None:
        if path := QFileDialog.getOpenFileName(self, f"Choose a mask or outline of the {self.role.value}")[0]:
            self.take_file(Path(path))


def _number(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise PlaqueError(f"{text!r} is not a number of millimetres.") from None

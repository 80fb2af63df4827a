"""Find the artery on the scan in view, and correct its lines by hand."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari import Viewer
from qtpy.QtWidgets import QPushButton

from napari_plaque.column import Column
from napari_plaque.form import Form, chosen_path, path_edit
from napari_plaque.launch import open_widget
from napari_plaque.layers import Placement
from napari_plaque.runner import Runner, reported
from napari_plaque.ultrasound.canvas import SCAN
from napari_plaque.ultrasound.images import chosen_image, frame_of, placement_of, reading_of, show_frame
from napari_plaque.ultrasound.wall_layers import LINES, WallLayers
from napari_plaque.ultrasound.worklist import WorklistWidget, reader_field
from napari_plaque.views import Table, Text
from plaque_core.errors import PlaqueError
from plaque_core.runs import SETTINGS
from plaque_core.ultrasound import wall
from plaque_core.ultrasound.inputs import last_marked
from plaque_core.ultrasound.settings import DEFAULT
from plaque_core.ultrasound.wall.settings import DEFAULT_RUN, SCANS, TITLES, WallRunSettings, WallSettings

if TYPE_CHECKING:
    from plaque_core.ultrasound.reading import Reading
    from plaque_core.ultrasound.wall.review import Review

_HINT = "Click a line, then drag its points. The green bar marks the measured segment."
_DRAW = "To trace it yourself, draw three paths on the wall lines layer: near wall, intima and adventitia."
_NO_SCAN = "Open a scan first: drop its file on the window, or open a list in the ultrasound worklist."


class WallWidget(Column):
    """It works on the worklist's scan, with its reader and calibration, or else on the selected image."""

    loop_button: QPushButton
    discard_button: QPushButton
    suggest_button: QPushButton

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.layers = WallLayers(self.viewer, self._edited)
        self.review: Review | None = None
        self._subject: tuple[Any, ...] = ()
        self._heard: WorklistWidget | None = None
        self._fitted: object = None
        self._follow, self._live = self.timer(30, self._followed), self.timer(30, partial(self._measure, save=False))
        self._add_controls()
        self._add_batch()
        self._column.addStretch(1)
        self.viewer.dims.events.current_step.connect(self._moved_on)
        self.viewer.layers.events.removed.connect(self._moved_on)
        self.viewer.layers.events.inserted.connect(self._moved_on)
        for form in (self.form, self.more):
            form.edited.connect(self._settings_edited)
        self._refresh()

    def _add_controls(self) -> None:
        self.form = self.add(Form(WallSettings, ["pixel_size", "view", "segment", "denoise"]))
        self.reader = reader_field()
        self._reader_row = self.add(self.labelled(self.reader))
        self.add_buttons(
            run_button=("Find the wall", self.trace),
            loop_button=("At end-diastole", partial(self.trace, loop=True)),
            denoise_button=("Show denoised", self.show_denoised),
        )
        self.runner, self.table, self.notes = self.add(Runner()), self.add(Table()), self.add(Text())
        self.add_buttons(
            discard_button=("Discard corrections", self.discard),
            suggest_button=("Send outlines to worklist", self.suggest),
        )
        self.more = self.add(
            Form(WallSettings, ["thresholds", "seed", "measure_denoised"]), self.add_folded("More settings")
        )

    def _add_batch(self) -> None:
        to = self.add_folded("Many scans")
        self.scans, self.cases = (
            path_edit("Folder of scans", "d", tooltip="Leave both empty for the worklist's"),
            path_edit("or case table", "r"),
        )
        self.reference, self.folder = path_edit("Reference", "d", tooltip="Optional"), path_edit("Results", "d")
        self.add(self.labelled(self.scans, self.cases, self.reference, self.folder), to)
        self.add_run_buttons(to, batch_button=("Measure all", self.run_batch))
        self.batch_runner, self.summary = self.add(Runner()), self.add(Text())

    @property
    def settings(self) -> WallRunSettings:
        return DEFAULT_RUN.replace(**self.form.values, **self.more.values)

    @property
    def worklist(self) -> WorklistWidget | None:
        """The worklist, if a scan of its own is in view."""
        docked = (each for each in self.viewer.window.dock_widgets.values() if isinstance(each, WorklistWidget))
        found, image = next(docked, None), chosen_image(self.viewer)
        if found is None or found.reading is None or found.canvas.layer(SCAN) is None:
            return None
        index = self.viewer.layers.index
        return None if image is not None and image.visible and index(image) > index(found.canvas.layer(SCAN)) else found

    def open_run(self, folder: Path) -> None:
        """Review a finished run under its own settings, so that Measure all repeats it."""
        from plaque_core.ultrasound.wall.corrections import tracing_file

        with reported():
            run, worklist = WallRunSettings.load(folder / SETTINGS), open_widget(self.viewer, "Ultrasound worklist")
            worklist.continue_from(run)
            worklist.open(folder / SCANS)
            if worklist.cases:
                worklist.go(last_marked(worklist.cases, tracing_file))
            for form in (self.form, self.more):
                form.show_values(dict(run))
            self.folder.value = folder
            if len(run.reference) == 1:
                self.reference.value = run.reference[0]
            open_widget(self.viewer, "Ultrasound wall").trace()

    def trace(self, *, loop: bool = False) -> None:
        with reported():
            (reading, place), settings = self._source(), self.settings
            self._clear()
            self._subject = self._in_view()
            self.runner.start(
                lambda workers: wall.Review(reading, settings, workers if loop else None), partial(self._show, place)
            )

    def show_denoised(self) -> None:
        with reported():
            (reading, place), method = self._source(), self.settings.denoise
            if method == "none":
                raise PlaqueError("Choose a filter under Denoise first.")
            self._subject = self._subject or self._in_view()
            show = partial(self.layers.show_denoised, method=method, place=place)
            self.runner.start(lambda _: wall.denoise(reading.shown.grey, method), show)

    def discard(self) -> None:
        if self.review:
            self.review.discard()
            self.trace()

    def suggest(self) -> None:
        """The plaque and samples follow the lines as they now are."""
        if self.review and (artery := self.review.artery):
            listed, worklist = self.worklist, open_widget(self.viewer, "Ultrasound worklist")
            if not listed:
                worklist.reader.value = self.reader.value
                worklist.use_image()
            worklist.suggest(wall.suggest_outlines(artery))

    def run_batch(self) -> None:
        """With no scans chosen, the worklist's are meant."""
        with reported():
            worklist, inputs = self.worklist, [path for edit in (self.scans, self.cases) if (path := chosen_path(edit))]
            inputs = inputs or [*filter(None, [worklist.source if worklist else None])]
            if not inputs or not (folder := chosen_path(self.folder)):
                raise PlaqueError("Choose some scans, and a folder for the results.")
            own = worklist.settings if worklist else DEFAULT.replace(reader=self.reader.value.strip())
            settings = self.settings.replace(
                reference=[*filter(None, [chosen_path(self.reference)])],
                reader=own.reader if wall.has_saved(inputs, own) else None,
                outlines=own.outlines,
                bit_depth=own.bit_depth,
            )
            self.batch_runner.start(lambda workers: wall.measure_walls(inputs, folder, settings, workers), self._ran)

    def _ran(self, run: Any) -> None:
        self.summary.setText(f"{run.tally} measured; the report has the details.")
        self.report_button.offer(run.folder)

    def _source(self) -> tuple["Reading", Placement]:
        if (worklist := self.worklist) and worklist.reading:
            if worklist is not self._heard:
                self._heard = worklist
                worklist.changed.connect(self._moved_on)
            return worklist.reading, placement_of(worklist.canvas.layer(SCAN))
        if (image := chosen_image(self.viewer)) is None:
            raise PlaqueError(_NO_SCAN)
        return reading_of(image, self.viewer, DEFAULT.replace(reader=self.reader.value.strip())), placement_of(image)

    def _in_view(self) -> tuple[Any, ...]:
        """Changes when the lines on screen no longer belong to the scan under them, or to its calibration."""
        if (worklist := self.worklist) and (reading := worklist.reading):
            return reading, reading.shown.frame, reading.marks.pixel_size_mm
        image = chosen_image(self.viewer)
        return () if image is None else (image, frame_of(image, self.viewer))

    def _moved_on(self, *_: Any) -> None:
        self._follow.start()

    def _followed(self) -> None:
        self._reader_row.visible = self.worklist is None
        if self._subject and (now := self._in_view()) != self._subject:
            same_scan = now[:1] == self._subject[:1]
            held = same_scan and self.review is not None and self.review.corrected and now[1] != self._subject[1]
            self._clear()
            if now and not held and not self.visibleRegion().isEmpty():  # saved lines would pull the slider back
                self.trace()

    def _clear(self) -> None:
        self.runner.stop()
        self.review, self._subject = None, ()
        self.layers.clear()
        self._refresh()

    def _show(self, place: Placement, review: "Review") -> None:
        if self._in_view() != self._subject:
            return
        if review.scan.frame != review.reading.shown.frame:
            if worklist := self.worklist:
                worklist.frame.value = review.scan.frame
            else:
                show_frame(self._subject[0], self.viewer, review.scan.frame)
        self.review, self._subject = review, self._in_view()
        self.layers.show_tracing(review.tracing, place, fit=self._subject[0] is not self._fitted)
        self._fitted = self._subject[0]
        self._refresh()

    def _settings_edited(self, name: str, _: Any) -> None:
        if self.review and (name != "denoise" or self.more.values["measure_denoised"]):
            self.table.hide()
            self.notes.setText("The settings have changed. Press Find the wall.")

    def _edited(self, finished: bool) -> None:
        if finished:
            self._live.stop()
            self._measure(save=True)
        elif not self._live.isActive():
            self._live.start()

    def _measure(self, *, save: bool) -> None:
        if self.review and self.layers.layer(LINES) is not None:
            with reported():
                self.review.asked = self.settings
            self.review.edit(**self.layers.drawn(), save=save)
            self._refresh()

    def _refresh(self) -> None:
        review, artery = self.review, self.review.artery if self.review else None
        values = artery.values if artery else {}
        rows = [(title, values.get(f"{name}_mm"), values.get(f"{name}_px")) for name, title in TITLES.items()]
        rows.append(("Lumen area, squared units", values.get("lumen_area_mm2"), values.get("lumen_area_px")))
        self.table.fill(["", "mm", "Pixels"], [row for row in rows if row[2] is not None and row[2] == row[2]])
        notes = [*review.notes, _DRAW if not artery else _HINT if artery.wall else ""] if review else []
        if review and (worklist := self.worklist):
            notes.insert(0, f"Scan {worklist.index + 1} of {len(worklist.cases)}; N for the next, Shift+N to go back.")
        self.notes.setText("\n".join(notes))
        self.discard_button.setEnabled(review is not None and review.corrected)
        self.suggest_button.setEnabled(artery is not None)
        self._reader_row.visible = self.worklist is None

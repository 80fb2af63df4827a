"""Put saved models on the scan that is on screen."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from magicgui.widgets import ComboBox, LineEdit
from napari import Viewer
from napari.layers import Image, Labels, Shapes
from qtpy.QtWidgets import QFileDialog, QListWidget, QPushButton

from napari_plaque.classifiers.files import Batch, Importer
from napari_plaque.classifiers.heat import HeatLayers
from napari_plaque.column import Column
from napari_plaque.form import Form, chosen_path, path_edit
from napari_plaque.layers import ROLE
from napari_plaque.runner import Runner, reported
from napari_plaque.ultrasound.canvas import SCAN, areas_on
from napari_plaque.ultrasound.images import placement_of, reading_of
from napari_plaque.ultrasound.marking import Marking
from napari_plaque.views import Table, Text
from plaque_core import ultrasound
from plaque_core.errors import PlaqueError
from plaque_core.learning.catalogue import SCRATCH
from plaque_core.ultrasound.classify.settings import CAUTION, PredictSettings

if TYPE_CHECKING:
    from plaque_core.ultrasound import Classifier, Prediction

_OWN, _PREDICTED = "the scan's own, if it has one", "the predicted class"


class ClassifyWidget(Column):
    run_button: QPushButton
    maps_button: QPushButton

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        self.models: dict[Path, Classifier] = {}
        self.results: dict[str, tuple[Classifier, Prediction]] = {}
        self.heat = HeatLayers(self.viewer)
        self._shown: tuple[np.ndarray, Any]
        self._painted: np.ndarray
        self._watched: list[Any] = []
        self._frame: tuple[int, ...] = ()
        self._add_models()
        self.image, self.outline = ComboBox(label="Scan"), ComboBox(label="Outline")
        self.explained = ComboBox(label="Grad-CAM for")
        self.reader = LineEdit(label="Reader", tooltip="Whose saved outlines to use, if not those in the worklist")
        self.add(self.labelled(self.image, self.outline, self.reader, self.explained))
        self.add_buttons(run_button=("Classify", self.run), maps_button=("Feature maps", self.show_feature_maps))
        self.runner, self.table, self.notes = self.add(Runner()), self.add(Table()), self.add(Text())
        self.add(Text(CAUTION))
        self.batch = Batch(self, lambda: (self.chosen_model, self.settings))
        self.importer = Importer(self, self.add_model)
        self.form = Form(PredictSettings, ["already_normalised", "bit_depth", "device"])
        self.saved_in = path_edit("Outlines in", "d", tooltip="If the worklist did not save them beside the scans")
        more = self.add_folded("More settings")
        self.add(self.labelled(self.saved_in), more)
        self.add(self.form, more)
        self._column.addStretch(1)
        self._connect()

    def _add_models(self) -> None:
        self.list = self.add(QListWidget(wordWrap=True, maximumHeight=150))  # type: ignore[call-arg]
        self.add_buttons(add_button=("Add a model…", self._ask_for_model), remove_button=("Remove", self.remove_model))
        self.loader = self.add(Runner())

    def _connect(self) -> None:
        self.image.choices, self.outline.choices = self._images, self._outlines
        self.explained.choices = lambda _: [_PREDICTED, *self._classes]
        for event in (self.viewer.layers.events.inserted, self.viewer.layers.events.removed):
            event.connect(self._layers_changed)
        for field in (self.image, self.outline, self.reader, self.saved_in):
            field.changed.connect(self.forget)
        self.form.edited.connect(self.forget)
        self.explained.changed.connect(self._show_heat)
        self.viewer.dims.events.current_step.connect(self._stepped)
        self._layers_changed()
        self.forget()

    @property
    def settings(self) -> PredictSettings:
        marked = {"reader": self.reader.value.strip() or None, "outlines": chosen_path(self.saved_in)}
        return PredictSettings().replace(**self.form.values, **marked)

    @property
    def chosen_model(self) -> Path:
        self._need_model()
        return list(self.models)[max(self.list.currentRow(), 0)]

    def add_model(self, path: Path) -> None:
        def loaded(classifier: "Classifier") -> None:
            self.models[path.resolve()] = classifier
            self._models_changed()

        with reported():
            device = self.settings.device
            self.loader.start(lambda _: ultrasound.load_classifier(path, device), loaded)

    def remove_model(self) -> None:
        with reported():
            del self.models[self.chosen_model]
            self._models_changed()

    def run(self) -> None:
        with reported():
            self._need_model()
            (scan, marks, settings), models = self._subject(), list(self.models.values())
            place = placement_of(self.image.value)

            def show(said: list["Prediction"]) -> None:
                titles = [f"{number} {model.card.model}" for number, model in enumerate(models, 1)]
                self.results, self._shown = (
                    dict(zip(titles, zip(models, said, strict=True), strict=True)),
                    (scan.grey, place),
                )
                self._show_results()

            self.runner.start(lambda _: [model.predict_marked(scan, marks, settings) for model in models], show)

    def forget(self, *_: Any) -> None:
        """What is shown must never outlast its scan, outline or models."""
        self.runner.stop()
        if self.results:
            self.heat.blank()
        self.results = {}
        self.table.fill([], [])
        self.notes.clear()
        self.maps_button.setEnabled(False)

    def show_feature_maps(self) -> None:
        from plaque_core.ultrasound.classify.pictures import map_sheet

        (grey, place), (title, (model, said)) = self._shown, self._from_scratch[0]
        sheet = map_sheet(model.feature_maps(said.sample))
        self.heat.show_sheet(f"feature maps {title}", sheet, place, grey.shape[1])

    @property
    def _classes(self) -> list[str]:
        return list(dict.fromkeys(name for model in self.models.values() for name in model.card.classes))

    @property
    def _from_scratch(self) -> list[Any]:
        return [(title, each) for title, each in self.results.items() if each[0].card.model in SCRATCH]

    def _need_model(self) -> None:
        if not self.models:
            raise PlaqueError("Add a model first: the folder named model that training wrote.")

    def _subject(self) -> tuple[Any, Any, Any]:
        """Return the scan, its marks and its settings, and watch whatever they come from."""
        if (image := self.image.value) is None:
            raise PlaqueError("Open a scan first: drop its file on the window, or open it in the worklist.")
        signals = [image.events.data, image.events.scale, image.events.translate]
        if ROLE in image.metadata:
            worklist = next((w for w in self.window().findChildren(Marking) if w.reading), None)  # type: ignore[union-attr]
            if worklist is None or worklist.reading is None:
                raise PlaqueError("The worklist shows no scan.")
            worklist.canvas.finish()
            reading, signals = worklist.reading, [*signals, worklist.changed]
            if reading.shown.frame != reading.scan.frame and any(reading.marks.outlines.values()):
                raise PlaqueError(f"The outlines are on frame {reading.scan.frame}; go back to it.")
        else:
            reading = reading_of(image, self.viewer, self.settings.reading)
        marks = reading.marks
        if (layer := self.outline.value) != _OWN:
            frame = image if image.ndim == 2 else Image(reading.shown.grey, **placement_of(image).of_cells((1, 1)))
            if not (areas := areas_on(frame, layer)):
                raise PlaqueError(f"{layer.name} outlines nothing.")
            marks = marks.with_areas({"plaque": areas})
            signals.append(layer.events.data)
            if isinstance(layer, Labels):
                self._painted = np.array(layer.data)
                signals += [layer.events.paint, layer.events.set_data]
        self._watch(signals)
        return reading.shown, marks, reading.case.settings

    def _watch(self, signals: list[Any]) -> None:
        for signal in self._watched:
            with suppress(RuntimeError, TypeError):  # a worklist that has been closed
                signal.disconnect(self._edited)
        self._watched, self._frame = signals, self.viewer.dims.current_step[:-2]
        for signal in signals:
            signal.connect(self._edited)

    def _edited(self, event: Any = None) -> None:
        """Of an undone stroke napari tells only by a redraw, as it does of much else."""
        if getattr(event, "type", "") != "set_data" or not np.array_equal(event.source.data, self._painted):
            self.forget()

    def _stepped(self) -> None:
        if (frame := self.viewer.dims.current_step[:-2]) != self._frame:
            self._frame = frame
            self.forget()

    def _show_results(self) -> None:
        rows = [
            (title, name + " ✓" * (name == said.predicted), f"{chance:.3f}")
            for title, (_, said) in self.results.items()
            for name, chance in said.probabilities.items()
        ]
        self.table.fill(["Model", "Class", "Probability"], rows)
        self.maps_button.setEnabled(bool(self._from_scratch))
        self._show_heat()

    def _show_heat(self, *_: Any) -> None:
        maps, notes = [], []
        for title, (model, said) in self.results.items():
            label = said.predicted if self.explained.value == _PREDICTED else self.explained.value
            notes += [f"{title}: {note}" for note in said.notes]
            if said.sample.pixels_id in model.card.seen:
                notes.append(f"{title} was trained on this scan. The training's report has held-out results.")
            if label not in said.cams:
                notes.append(f"{title} has no Grad-CAM{f' for {label}' if said.cams else ''}.")
            else:
                maps.append((f"{title}: {label}", said.gradcam(label)))
                notes += [] if maps[-1][1].any() else [f"{title}: nothing speaks for {label}, so its map is empty."]
        if len(maps) > 1:
            notes.insert(0, f"From left to right: {'; '.join(title for title, _ in maps)}.")
        self.notes.setText("\n".join(notes))
        if self.results:
            self.heat.show(*self._shown, maps)

    def _models_changed(self) -> None:
        self.forget()
        self.list.clear()
        for number, (path, model) in enumerate(self.models.items(), 1):
            self.list.addItem(f"{number} {model.card.summary} From {path.parent.name}/{path.name}.")
        self.list.setCurrentRow(len(self.models) - 1)
        self.explained.reset_choices()

    def _images(self, _: Any) -> list[tuple[str, Image]]:
        images = [layer for layer in self.viewer.layers if isinstance(layer, Image) and not layer.multiscale]
        return [(image.name, image) for image in images if image.metadata.get(ROLE, (None, SCAN))[1] == SCAN]

    def _outlines(self, _: Any) -> list[tuple[str, Any]]:
        drawn = [each for each in self.viewer.layers if isinstance(each, Shapes | Labels) and ROLE not in each.metadata]
        return [(_OWN, _OWN), *((layer.name, layer) for layer in drawn)]

    def _layers_changed(self, event: Any = None) -> None:
        """The newest scan, and the newest layer of outlines, is what the user means."""
        for box in (self.image, self.outline):
            box.reset_choices()
            if box.choices and (event is None or event.value in box.choices):
                box.value = box.choices[-1] if event is None else event.value

    def _ask_for_model(self) -> None:
        if path := QFileDialog.getExistingDirectory(self, "Choose a model's folder"):
            self.add_model(Path(path))

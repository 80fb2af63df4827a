"""What the widgets of one viewer share: the chosen image, the settings, and the job in progress."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np
from napari import Viewer
from napari.layers import Image, Layer
from napari.utils.notifications import show_error, show_warning
from qtpy.QtCore import QObject, Signal

from napari_plaque.layers import (
    ROLE,
    Analysis,
    LayerData,
    Placement,
    drawn_areas,
    empty,
    finest,
    lock,
    pixel_um,
    result_layers,
    update,
)
from napari_plaque.runner import Job, Runner
from plaque_core import histology
from plaque_core.errors import PlaqueError
from plaque_core.histology.settings import DEFAULT, HistologyMachine, HistologySettings, SlideSettings

if TYPE_CHECKING:
    from plaque_core.histology.steps import Steps
    from plaque_core.parallel import Workers

Step = Callable[["Steps", HistologySettings, "Workers"], "Steps"]
DRAWINGS = ("include", "exclude")

_sessions: "WeakValueDictionary[int, Session]" = WeakValueDictionary()


def session_of(viewer: Viewer) -> "Session":
    viewer = getattr(viewer, "__wrapped__", viewer)  # napari gives each widget a proxy of its own
    session = _sessions[id(viewer)] = _sessions.get(id(viewer)) or Session(viewer)
    return session


class Session(QObject):
    settings_changed = Signal()
    results_changed = Signal()
    """Also when another image is chosen, or the list of images changes."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer = viewer
        self.values: dict[str, Any] = dict(DEFAULT) | dict(HistologyMachine())
        """The settings and the choice of machine as they stand in the forms, not yet checked."""
        self.untried: dict[str, Any] = {}
        """What the settings were that 1 Mask has since changed for the slide on screen."""
        self.image: Image | None = None
        self.docked = False
        self._job: Job | None = None
        for layer in viewer.layers:
            lock(layer)
        viewer.layers.events.inserted.connect(self._inserted)
        viewer.layers.events.removed.connect(self._removed)
        self.choose(next(reversed(self.images), None))

    @property
    def images(self) -> list[Image]:
        return [layer for layer in self.viewer.layers if isinstance(layer, Image) and ROLE not in layer.metadata]

    @property
    def analysis(self) -> Analysis:
        """That of the chosen image, begun afresh if the layer has been given other pixels."""
        if self.image is None:
            raise PlaqueError("Open a slide first: drop its file on the window, or try File > Open Sample.")
        known = self.image.metadata.get(Analysis.KEY) or Analysis()
        if known.pixels is not finest(self.image):
            known = self.image.metadata[Analysis.KEY] = Analysis(pixels=finest(self.image), token=known.token)
        return known

    @property
    def steps(self) -> "Steps | None":
        return None if self.image is None else self.analysis.steps

    @property
    def settings(self) -> HistologySettings:
        return DEFAULT.replace(**{name: self.values[name] for name in HistologySettings.model_fields})

    @property
    def machine(self) -> Callable[["Workers"], "Workers"]:
        """Puts a job's workers where the forms say."""
        return HistologyMachine().replace(**{name: self.values[name] for name in HistologyMachine.model_fields}).placed

    def set(self, **values: Any) -> None:
        self.values |= values
        self.untried = {name: value for name, value in self.untried.items() if name not in values}
        self.settings_changed.emit()

    def choose(self, image: Image | None) -> None:
        """Show an analysed image's own settings. A pixel size or threshold never carries over to another."""
        if self.image in self.viewer.layers:
            self._stop()
        previous, self.image = self.image, image
        self._stop()
        if self.steps and self.steps.settings:
            self.set(**dict(self.steps.settings))
        elif previous is not None:
            self.set(**dict(SlideSettings()), threshold=None)
        self.results_changed.emit()

    def layer(self, role: str) -> Layer | None:
        """The chosen image's layer that shows `role`."""
        wanted = self.image is not None and (self.analysis.token, role)
        return next((layer for layer in self.viewer.layers if layer.metadata.get(ROLE) == wanted), None)

    def add_shapes(self, role: str, **style: Any) -> Any:
        """Add an empty Shapes layer that lies on the chosen image's own pixels."""
        assert self.image is not None
        belonging = {"name": f"{role} ({self.image.name})", "metadata": {ROLE: (self.analysis.token, role)}}
        return self.viewer.add_shapes(ndim=2, **belonging, **Placement.of(self.image).of_cells((1, 1)), **style)

    def display(self, role: str) -> None:
        """Show one result layer of the chosen image and hide the others."""
        if (wanted := self.layer(role)) is None:
            return
        for layer in self.owned_by(self.image):
            own = layer.metadata[ROLE][1]
            if own not in DRAWINGS and layer.visible != (visible := role == ("tissue" if own == "excluded" else own)):
                layer.visible = visible
        drawing = getattr(self.viewer.layers.selection.active, "mode", "pan_zoom") != "pan_zoom"
        if not (drawing and role == "tissue"):  # the mask follows a drawing without taking the tool away
            self.viewer.layers.selection.active = wanted

    def owned_by(self, image: Image | None) -> list[Layer]:
        token = getattr(image and image.metadata.get(Analysis.KEY), "token", "")
        return [layer for layer in self.viewer.layers if layer.metadata.get(ROLE, [None])[0] == token]

    def is_painted(self, image: Image) -> bool:
        """Whether an image's mask has strokes that no step has taken in yet."""
        steps = getattr(image.metadata.get(Analysis.KEY), "steps", None)
        tissue = [layer for layer in self.owned_by(image) if layer.metadata[ROLE][1] == "tissue"]
        return bool(steps and steps.mask and tissue and not np.array_equal(tissue[0].data, steps.mask.sections.pixels))

    @property
    def unsaved_masks(self) -> list[str]:
        """The slides whose masks have corrections that a run of their files would not use."""
        known = [(image, getattr(image.metadata.get(Analysis.KEY), "steps", None)) for image in self.images]
        return [i.name for i, steps in known if steps and steps.case and (steps.has_unsaved_mask or self.is_painted(i))]

    def run(
        self,
        runner: Runner,
        step: Step,
        display: str = "",
        *,
        then: Callable[[], None] = lambda: None,
        edits: bool = True,
    ) -> None:
        """Take a step on the chosen image as it has been painted and drawn on, and `display` one of its layers.

        Without `edits`, strokes and drawings wait for a later step.
        """
        self._stop()
        tissue = self.layer("tissue")
        painted = None if tissue is None else tissue.data.copy()
        try:
            (begin, layer_um), settings, on_machine = self._snapshot(painted), self.settings, self.machine
            if not edits and (present := self.steps):
                begin, layer_um = lambda: present, self.analysis.layer_um
        except PlaqueError as error:
            show_error(str(error))
            return
        image, analysis, place = self.image, self.analysis, Placement.of(self.image)
        wanted = {display, *(layer.metadata[ROLE][1] for layer in self.owned_by(image))}

        def work(workers: "Workers") -> tuple["Steps", dict[str, LayerData]]:
            steps = step(begin(), settings, on_machine(workers))
            layers = result_layers(steps, analysis.token, place)
            # Each new layer takes napari a tenth of a second, so a heat map is added when it is first asked for.
            return steps, {role: made for role, made in layers.items() if made[2] != "image" or role in wanted}

        def show(result: tuple["Steps", dict[str, LayerData]]) -> Iterator[None]:
            before, analysis.steps, analysis.layer_um = analysis.steps, result[0], layer_um
            for _ in self._renew(before, *result, painted):
                yield
                if self.image is not image:
                    return
            self.display(display)
            then()
            self.results_changed.emit()

        self._job = runner.start(work, show)

    def _snapshot(self, painted: np.ndarray | None) -> tuple[Callable[[], "Steps"], float | None]:
        """Read the layers now, and leave the rest to the worker. Also return the layer's own pixel size."""
        analysis, image = self.analysis, self.image
        assert image is not None
        if image.ndim != 2:
            raise PlaqueError(f"{image.name} has {image.ndim} dimensions; choose a 2-D image.")
        size = pixel_um(image)
        own = size if size and (not analysis.file_um or abs(size / analysis.file_um - 1) > 1e-6) else None
        if size and abs(image.scale[0] * image.units[0] / (image.scale[1] * image.units[1]) - 1) > 0.05:
            show_warning(f"{image.name} has pixels that are not square: areas are right, but texture is stretched.")
        opener = partial(
            _open, analysis.open_file, list(image.data) if image.multiscale else image.data, image.name, own
        )
        earlier, rescaled = analysis.steps, own != analysis.layer_um
        include, exclude = (drawn_areas(self.layer(role), image) for role in DRAWINGS)
        files = [analysis.files.get(role) for role in DRAWINGS]

        def begin() -> "Steps":
            from plaque_core.histology.regions import Files
            from plaque_core.histology.steps import Steps

            steps = earlier or Steps(opener, image.name, case=analysis.case)
            steps = steps.edited(painted, (include, exclude), Files.of(*files))
            return steps.reopened(opener) if rescaled else steps

        return begin, own

    def _renew(
        self, before: "Steps | None", steps: "Steps", layers: dict[str, LayerData], painted: np.ndarray | None
    ) -> Iterator[None]:
        """Bring the layers up to date one at a time, the mask first."""
        for role, (data, options, kind) in layers.items():
            layer = self.layer(role)
            made_by = (
                ["mask"]
                if role in ("tissue", "excluded")
                else ["measured"]
                if kind == "image"
                else ["measured", "clustered"]
            )
            if layer is None:
                getattr(self.viewer, f"add_{kind}")(data, **options)
            elif before is None or any(getattr(before, name) is not getattr(steps, name) for name in made_by):
                if role == "tissue" and painted is not None and painted.shape == data.shape:
                    np.copyto(data, layer.data, "unsafe", where=layer.data != painted)  # strokes made while we worked
                update(layer, data, options)
            yield
        for layer in self.owned_by(self.image):
            if layer.metadata[ROLE][1] not in (*layers, *DRAWINGS):
                empty(layer)

    def _stop(self) -> None:
        if self._job:
            self._job.stop()

    def _inserted(self, event: Any) -> None:
        lock(event.value)
        if event.value in self.images:
            self.choose(event.value)

    def _removed(self, event: Any) -> None:
        if event.value is self.image:
            self.choose(next(reversed(self.images), None))
        elif isinstance(event.value, Image) and ROLE not in event.value.metadata:
            self.results_changed.emit()


def _open(open_file: Any, arrays: Any, name: str, layer_um: float | None, settings: HistologySettings) -> Any:
    size = settings.pixel_size or layer_um
    if open_file:
        return open_file(settings.replace(pixel_size=size))
    return histology.slide_from_array(arrays, pixel_size_um=size, bit_depth=settings.bit_depth, name=name)

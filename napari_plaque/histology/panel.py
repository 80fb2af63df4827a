"""What every histology widget is built from."""

from collections.abc import Iterable
from typing import Any

from magicgui.widgets import ComboBox
from napari import Viewer
from qtpy.QtWidgets import QDockWidget

from napari_plaque.column import Column
from napari_plaque.form import Form
from napari_plaque.launch import PLUGIN, open_widget
from napari_plaque.runner import Runner
from napari_plaque.session import session_of
from napari_plaque.views import Text
from plaque_core.histology.settings import HistologyMachine, HistologySettings
from plaque_core.settings import Settings


class Panel(Column):
    """A column of controls. Subclasses add theirs, call `finish`, and show the session's results in `refresh`."""

    def __init__(self, viewer: Viewer, introduction: str, *, pick_image: bool = True) -> None:
        super().__init__()
        self.session, self.runner = session_of(viewer), Runner()
        self.viewer = self.session.viewer
        self.forms: list[Form] = []
        self._refit = self.timer(100, self.viewer.reset_view)
        self.add(Text(introduction))
        self.image = ComboBox(label="Image", choices=lambda _: [(layer.name, layer) for layer in self.session.images])
        self.image.changed.connect(self._picked)
        if pick_image:
            self.add(self.labelled(self.image))

    def showEvent(self, event: Any) -> None:
        """Six tabs fit side by side only without the plugin's name. The first dock also narrows the canvas."""
        super().showEvent(event)
        if isinstance(dock := self.parentWidget(), QDockWidget) and dock.windowTitle().endswith(f" ({PLUGIN})"):
            dock.setWindowTitle(dock.windowTitle().removesuffix(f" ({PLUGIN})"))
            if not self.session.docked:
                self.session.docked = True
                self._refit.start()

    def suggest(self, name: str, value: float) -> None:
        """Show what was chosen automatically, as the starting point for choosing by hand."""
        form = next(form for form in self.forms if name in form.values)
        if form[name][1].value:
            with form.edited.blocked():
                form[name][0].value = value

    def add_settings(self, common: Iterable[str], rare: Iterable[str] = (), to: Any = None) -> None:
        self.add(self._form(common), to)
        if rare:
            self.add_folded("More settings", to).addWidget(self._form(rare).native)

    def add_machine(self) -> None:
        self.add_folded("Machine").addWidget(self._form(HistologyMachine.model_fields, HistologyMachine).native)

    def finish(self, following: str | None = None) -> None:
        self._column.addStretch(1)
        if following:
            self.add_buttons(next_button=(f"Next: {following}", lambda: open_widget(self.viewer, following)))
        self.session.settings_changed.connect(self.show_settings)
        self.session.results_changed.connect(self._results_changed)
        self.show_settings()
        self._results_changed()

    def field(self, name: str) -> Any:
        """The widget of one setting."""
        return next(form[name] for form in self.forms if name in form.values)

    def show_settings(self) -> None:
        for form in self.forms:
            form.show_values(self.session.values)

    def refresh(self) -> None:
        raise NotImplementedError

    def edited(self, name: str, value: Any) -> None:
        self.session.set(**{name: value})

    def _form(self, names: Iterable[str], model: type[Settings] = HistologySettings) -> Form:
        self.forms.append(form := Form(model, names))
        form.edited.connect(self.edited)
        return form

    def _picked(self, image: Any) -> None:
        if image is not self.session.image:
            self.session.choose(image)

    def _results_changed(self) -> None:
        with self.image.changed.blocked():
            self.image.reset_choices()
            if self.session.image is not None:
                self.image.value = self.session.image
        self.refresh()

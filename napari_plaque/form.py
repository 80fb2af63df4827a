"""A settings model as a magicgui form."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from magicgui import widgets
from psygnal import Signal

from plaque_core.paths import TABLE_SUFFIXES
from plaque_core.settings import Settings

TABLES = f"Tables (*{' *'.join(TABLE_SUFFIXES)})"
"""A file dialog's filter."""
_SHOWN = {"kmeans": "k-means", "gmm": "Gaussian mixture", "qupath": "QuPath's"}


class Form(widgets.Container):
    """Some fields of a model. What is typed is passed on as it is, and checked by the model when it is used."""

    edited = Signal(str, object)

    def __init__(self, model: type[Settings], names: Iterable[str]) -> None:
        super().__init__()
        self.margins = (0, 0, 0, 0)
        self._fields: dict[str, _Field] = {}
        schemas = model.model_json_schema()["properties"]
        for name in names:
            field = self._fields[name] = _field(schemas[name])
            field.widget.name, field.widget.tooltip = name, schemas[name]["description"]
            field.widget.label = model.model_fields[name].title or name.replace("_", " ").capitalize()
            field.set(model.model_fields[name].default)
            field.widget.changed.connect(lambda *_, name=name: self.edited.emit(name, self._fields[name].get()))
            self.append(field.widget)

    @property
    def values(self) -> dict[str, Any]:
        return {name: field.get() for name, field in self._fields.items()}

    def show_values(self, values: dict[str, Any]) -> None:
        """Set the fields without it counting as an edit."""
        with self.edited.blocked():
            for name, field in self._fields.items():
                if field.get() != values[name]:
                    field.set(values[name])


class _Field:
    def __init__(
        self, widget: Any, get: Callable[[], Any] | None = None, put: Callable[[Any], None] | None = None
    ) -> None:
        self.widget = widget
        self.get = get or (lambda: widget.value)
        self.set = put or (lambda value: setattr(widget, "value", value))


def _field(schema: dict[str, Any]) -> _Field:
    if schema.get("anyOf") == [{"type": "string"}, {"type": "null"}]:
        text = widgets.LineEdit()
        return _Field(text, lambda: text.value.strip() or None, lambda value: setattr(text, "value", value or ""))
    if "anyOf" in schema:
        return _number_or_word(*schema["anyOf"])
    if "enum" in schema:
        return _Field(widgets.ComboBox(choices=[(_SHOWN.get(value, value), value) for value in schema["enum"]]))
    if schema["type"] == "boolean":
        box = widgets.CheckBox(text="")
        return _Field(
            widgets.Container(widgets=[box], labels=False), lambda: box.value, lambda on: setattr(box, "value", on)
        )
    if schema["type"] == "integer":
        # magicgui's SpinBox clamps at each key, so that with a minimum of 4 a typed 100 becomes 400.
        spin = widgets.FloatSpinBox(min=schema["minimum"], max=schema["maximum"], step=1)
        spin.native.setDecimals(0)
        return _Field(spin, lambda: int(spin.value))
    if schema["type"] == "array" and "enum" in schema["items"]:
        return _ticks(schema["items"]["enum"])
    line = widgets.LineEdit()  # a spin box would round a pixel size
    if schema["type"] == "array":
        return _Field(
            line,
            lambda: line.value.replace(",", " ").split(),
            lambda items: setattr(line, "value", ", ".join(map(str, items))),
        )

    def number() -> str:
        """A comma is a decimal point, except between the thousands of a setting that runs to them."""
        is_large = schema.get("maximum", 0) > 1e4
        return (re.sub(r",(?=\d{3}\b)", "", line.value) if is_large else line.value).replace(",", ".")

    return _Field(line, number, lambda value: setattr(line, "value", str(value).removesuffix(".0")))


def _number_or_word(number: dict[str, Any], other: dict[str, Any]) -> _Field:
    """A number that gives way to a word such as auto, or to no value."""
    word, slider = other.get("const"), (number["minimum"], number["maximum"]) == (0, 255)
    inner = _Field(widgets.FloatSlider(min=0, max=255, step=0.5)) if slider else _field(number)
    box = widgets.CheckBox(text=word or "auto")
    box.changed.connect(lambda on: setattr(inner.widget, "enabled", not on))
    row = widgets.Container(widgets=[inner.widget, box], layout="horizontal", labels=False)
    row.margins = (0, 0, 0, 0)

    def put(value: Any) -> None:
        box.value = value == word
        if value != word:
            inner.set(value)

    return _Field(row, lambda: word if box.value else inner.get(), put)


def path_edit(label: str, mode: Any, **options: Any) -> Any:
    """A field for a file (mode "r") or a folder ("d"). Read it with `chosen_path`."""
    return widgets.FileEdit(mode=mode, label=label, **options)


def chosen_path(edit: Any) -> Path | None:
    """An empty field would otherwise mean the working folder."""
    return edit.value if edit.line_edit.value.strip() else None


def _ticks(options: list[Any]) -> _Field:
    boxes = {option: widgets.CheckBox(text=str(option).replace("_", " ")) for option in options}
    across = 4 if isinstance(options[0], int) else 2
    columns: list[Any] = [
        widgets.Container(widgets=list(boxes.values())[start::across], labels=False) for start in range(across)
    ]
    grid: Any = widgets.Container(widgets=columns, layout="horizontal", labels=False)
    for container in (grid, *columns):
        container.margins = (0, 0, 0, 0)
    for column in columns:
        column.native.layout().addStretch(1)

    def put(values: Iterable[Any]) -> None:
        for option, box in boxes.items():
            box.value = option in values

    return _Field(grid, lambda: tuple(option for option, box in boxes.items() if box.value), put)

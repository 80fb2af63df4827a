"""What every widget is built from: a scrolling column of controls."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import Container
from qtpy.QtCore import QEvent, QSize, QTimer, QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QComboBox,
    QDockWidget,
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from superqt import QCollapsible

from napari_plaque.views import WIDTH


def open_report(folder: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(folder.absolute() / "report.html")))


class ReportButton(QPushButton):
    """Disabled until it is offered a run's folder."""

    def __init__(self) -> None:
        super().__init__("Open report")
        self.clicked.connect(lambda *_: open_report(self._folder))
        self.offer(None)

    def offer(self, folder: Path | None) -> None:
        self._folder = folder or Path()
        self.setEnabled(folder is not None)


class Column(QScrollArea):
    def __init__(self) -> None:
        super().__init__()
        body = QWidget()
        self._column = QVBoxLayout(body)
        self.setWidget(body)
        self.setWidgetResizable(True)
        self.setMinimumWidth(WIDTH + 50)

    def sizeHint(self) -> QSize:
        return QSize(WIDTH + 50, 900)

    def showEvent(self, event: Any) -> None:
        """Tabs are cut short, and must not all read "Ultrasound…"."""
        super().showEvent(event)
        if isinstance(dock := self.parentWidget(), QDockWidget) and dock.windowTitle().startswith("Ultrasound "):
            dock.setWindowTitle(dock.windowTitle().split()[1].capitalize())
        for field in (*self.findChildren(QComboBox), *self.findChildren(QAbstractSpinBox)):
            field.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        """The wheel scrolls the column, and changes no setting that passes under the pointer."""
        if event.type() == QEvent.Type.Wheel and isinstance(watched, QComboBox | QAbstractSpinBox):
            event.ignore()
            return True
        return super().eventFilter(watched, event)

    def add(self, widget: Any, to: Any = None) -> Any:
        (self._column if to is None else to).addWidget(getattr(widget, "native", widget))
        return widget

    def add_row(self, *widgets: Any, to: Any = None) -> QWidget:
        row = QWidget()
        layout = QHBoxLayout(row)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in widgets:
            self.add(widget, layout)
        return self.add(row, to)

    def add_buttons(self, to: Any = None, **actions: tuple[str, Callable[[], Any]]) -> QWidget:
        """Add a row of buttons, each as an attribute named by its keyword."""
        for name, (text, action) in actions.items():
            setattr(self, name, button := QPushButton(text))
            button.clicked.connect(lambda *_, action=action: action())
        return self.add_row(*(getattr(self, name) for name in actions), to=to)

    def add_run_buttons(self, to: Any = None, **actions: tuple[str, Callable[[], Any]]) -> None:
        """The same, with a `report_button` at the end of the row."""
        self.report_button = self.add(ReportButton(), self.add_buttons(to, **actions).layout())

    def add_folded(self, title: str, to: Any = None) -> QCollapsible:
        folded = self.add(QCollapsible(title), to)
        folded.layout().setContentsMargins(0, 0, 0, 0)
        return folded

    def labelled(self, *widgets: Any) -> Container:
        container = Container(widgets=widgets)
        container.margins = (0, 0, 0, 0)
        return container

    def timer(self, milliseconds: int, action: Callable[[], Any]) -> QTimer:
        """Return a single-shot timer that dies with the widget."""
        timer = QTimer(self)
        timer.setSingleShot(True)
        timer.setInterval(milliseconds)
        timer.timeout.connect(action)
        return timer

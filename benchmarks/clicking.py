"""A napari window whose widgets are pressed and waited for."""

import napari
from napari.utils.notifications import notification_manager
from qtpy.QtCore import QEventLoop, QObject, QTimer, Slot
from qtpy.QtGui import QDesktopServices

from napari_plaque.launch import open_widget, view
from napari_plaque.runner import Job


class NoBrowser(QObject):
    @Slot("QUrl")
    def open(self, url):
        pass


class Window:
    def __init__(self):
        self.viewer, self._browser = napari.Viewer(), NoBrowser()
        self.viewer.window.resize(1400, 900)
        QDesktopServices.setUrlHandler("file", self._browser.open)

    def view(self, path):
        view(self.viewer, path)
        self.settle()

    def ready(self, name, action, part=None, **fields):
        """Fill in a widget, or a part of it, and return what presses it and waits for the result."""
        widget = open_widget(self.viewer, name)
        widget = getattr(widget, part) if part else widget
        for field, value in fields.items():
            getattr(widget, field).value = value
        self.settle()

        def press():
            action(widget) if callable(action) else getattr(widget, action)()
            self.settle()

        return press

    def settle(self):
        loop, timer = QEventLoop(), QTimer()
        timer.timeout.connect(
            lambda: any(j.running for j in self.viewer.window._qt_window.findChildren(Job)) or loop.quit()
        )
        timer.start(100)
        loop.exec()
        if errors := [note.message for note in notification_manager.records if note.severity == "error"]:
            raise SystemExit(errors[0])

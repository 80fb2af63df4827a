"""Work off the main thread, with a progress bar and Stop."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from napari.utils.notifications import show_error
from qtpy.QtCore import QObject, QTimer
from qtpy.QtWidgets import QHBoxLayout, QProgressBar, QPushButton, QWidget

from plaque_core.errors import Cancelled, PlaqueError

if TYPE_CHECKING:
    from plaque_core.parallel import Workers

_TICK_SECONDS = 0.4

Show = Callable[[Any], Iterable[object] | None]
"""Takes a result on the main thread. If it yields, the window gets to redraw at each yield."""


@contextmanager
def reported() -> Iterator[None]:
    """Show bad input as a notification, and go on."""
    try:
        yield
    except PlaqueError as error:
        show_error(str(error))


class Job(QObject):
    """One piece of work. Its thread never touches Qt: a timer fetches progress and the result."""

    def __init__(
        self, parent: QWidget, work: Callable[["Workers"], Any], show: Show, tick: Callable[["Job"], None]
    ) -> None:
        super().__init__(parent)
        self.progress, self.running = ("Working", 0, 0), True
        self._show, self._tick, self._stop = show, tick, threading.Event()
        self._outcome: Future[Any] = Future()
        self._showing: Iterator[object] | None = None
        self._next_tick = time.monotonic() + _TICK_SECONDS / 2
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll)
        self._timer.start(10)
        self.destroyed.connect(self._stop.set)
        threading.Thread(target=self._work, args=(work,), daemon=True).start()

    def stop(self) -> None:
        """Forget the work at once. Its thread ends at its next report of progress."""
        if self.running:
            self.running = False
            self._stop.set()
            self._timer.stop()
            for _ in self._showing or ():  # a result is never left half shown
                pass
            self._tick(self)
            self.deleteLater()

    def _work(self, work: Callable[["Workers"], Any]) -> None:
        from plaque_core.parallel import Workers

        def report(step: str, done: int, total: int) -> None:
            if self._stop.is_set():
                raise Cancelled
            self.progress = step, done, total

        try:
            self._outcome.set_result(work(Workers(progress=report)))
        except Exception as error:
            self._outcome.set_exception(error)

    def _poll(self) -> None:
        if not self._outcome.done():
            if time.monotonic() > self._next_tick:  # each change to the bar repaints the window, at the work's expense
                self._next_tick = time.monotonic() + _TICK_SECONDS
                self._tick(self)
            return
        try:
            showing, self._showing = self._showing, None  # so that `show` itself may start another job
            showing = showing or iter(self._show(self._outcome.result()) or ())
            next(showing)
            self._showing = showing
        except StopIteration:
            self.stop()
        except PlaqueError as error:
            self.stop()
            show_error(str(error))
        except Exception:  # a fault of ours, which napari reports with its traceback
            self.stop()
            raise


class Runner(QWidget):
    """A bar and a Stop button that appear while a job runs. A new job stops the one before."""

    def __init__(self) -> None:
        super().__init__()
        self.bar, self.stop_button = QProgressBar(), QPushButton("Stop")
        self.stop_button.clicked.connect(self.stop)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.bar, 1)
        layout.addWidget(self.stop_button)
        self._job: Job | None = None
        self.hide()

    @property
    def busy(self) -> bool:
        return self._job is not None and self._job.running

    def start(self, work: Callable[["Workers"], Any], show: Show) -> Job:
        self.stop()
        self._job = Job(self, work, show, self._tick)
        return self._job

    def stop(self) -> None:
        if self._job:
            self._job.stop()

    def _tick(self, job: Job) -> None:
        step, done, total = job.progress
        self.setVisible(job.running)
        self.bar.setRange(0, max(1, total))
        self.bar.setValue(done)
        self.bar.setFormat(step)

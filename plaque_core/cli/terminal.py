"""Progress, problems and results on a terminal."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from plaque_core.settings import Machine

if TYPE_CHECKING:
    from plaque_core.parallel import Progress, Workers
    from plaque_core.runs import Run


class _Errors(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(f"Error: {record.getMessage()}", file=sys.stderr)  # looked up now, since a live bar redirects it


@contextmanager
def working(machine: Machine = Machine()) -> Iterator["Workers"]:
    """Show progress, as a bar or in a log as a line for each step, and each input's failure as it happens."""
    from plaque_core.parallel import Workers

    errors = _Errors(logging.ERROR)
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # our own sentence names what it would warn of
    logging.getLogger("plaque").addHandler(errors)
    try:
        with _bar() if sys.stderr.isatty() else _lines() as progress:
            yield machine.placed(Workers(progress=progress))
    finally:
        logging.getLogger("plaque").removeHandler(errors)


@contextmanager
def _bar() -> Iterator["Progress"]:
    from rich import console, progress

    columns = progress.TextColumn("{task.description}"), progress.BarColumn(), progress.TaskProgressColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True, soft_wrap=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda step, done, total: bar.update(task, description=step, completed=done, total=total)


@contextmanager
def _lines() -> Iterator["Progress"]:
    shown: set[tuple[str, int]] = set()

    def progress(step: str, done: int, total: int) -> None:
        if (quarter := (step, 4 * done // max(1, total))) not in shown and done:
            shown.add(quarter)
            print(f"{step}: {done} of {total}", flush=True)

    yield progress


def perform(job: Callable[["Workers"], "Run"], machine: Machine = Machine()) -> int:
    """Do one run with its progress shown, say what was written, and return the exit status."""
    with working(machine) as workers:
        finished = job(workers)
    return announce(finished)


def announce(run: "Run") -> int:
    """Say what was written, and return the exit status."""
    for row in run.statuses:
        if row.ok and row.message:
            print(f"Note on {row.name}: {row.message}", file=sys.stderr)
    for note in run.notes:
        print(note)
    report = run.folder / "report.html"
    print(f"{run.tally} input(s) analysed.", end=" ")
    print(f"Open {report}" if report.exists() else f"The results are in {run.folder}")
    return 1 if run.failures else 0

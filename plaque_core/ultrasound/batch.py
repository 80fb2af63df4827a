"""Any analysis of one case at a time, as a run: in parallel, with a status for each case, and resuming."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from plaque_core import __version__
from plaque_core.errors import PlaqueError
from plaque_core.parallel import Workers
from plaque_core.runs import REPORT, OutputFolder, Run, Status, as_failure, digest, log, writing
from plaque_core.settings import Settings, Stored
from plaque_core.ultrasound.inputs import Case


class Result(Stored):
    """What one case gave. It is kept on disk as soon as it is known. Each analysis adds its own fields."""

    format_version: int = 1
    message: str = ""
    """Notes, for `status.csv`."""


R = TypeVar("R", bound=Result)
T = TypeVar("T")
Cells = dict[str, bool | int | float | str | None]


def run_cases(
    cases: Sequence[Case],
    out: str | Path,
    settings: Settings,
    workers: Workers,
    *,
    result: type[R],
    analyses: Iterable[Callable[[], R]],
    publish: Callable[[OutputFolder, list[tuple[Case, R]], list[Status]], None],
    files: Iterable[str],
) -> Run:
    """Analyse the cases whose files or settings are new to `out`, and let `publish` stage `files` from all of them.

    One case's failure is a row of the result. If there is no result at all, `PlaqueError` is raised.
    """
    recipes = [digest((__version__, result.__name__, settings, case, case.signature())) for case in cases]
    with writing(out) as folder:
        if finished := folder.finished(digest(recipes)):
            return finished
        folder.reserve([REPORT, *files])
        workers.check()
        (work := folder.work.absolute() / result.__name__).mkdir(parents=True, exist_ok=True)
        kept = [work / f"{recipe}.json" for recipe in recipes]
        tasks = [partial(_resumed, result, *each) for each in zip(analyses, cases, kept, strict=True)]
        outcomes = workers.map_apart("Measuring", tasks)
        statuses = statuses_of(cases, outcomes, attrgetter("message"))
        if done := [
            (case, found) for case, found in zip(cases, outcomes, strict=True) if not isinstance(found, Status)
        ]:
            workers.progress("Writing the report", 0, 1)
            publish(folder, done, statuses)
            for stale in set(work.iterdir()) - set(kept):
                stale.unlink()
        return folder.conclude(statuses, digest(recipes), settings)


def attempt(case: Case, work: Callable[[], T]) -> T | Status:
    """Return what `work` gives for the case, or its row of `status.csv` if it fails."""
    try:
        if case.problem:
            raise PlaqueError(case.problem, "table")
        return work()
    except Exception as error:
        failure = as_failure(error, case.path)
        return Status(case.image, failure.status, str(failure), case.name)


def statuses_of(cases: Sequence[Case], outcomes: Sequence[T | Status], notes: Callable[[T], str]) -> list[Status]:
    """Return a row for each case that was attempted, and log the failures."""
    statuses = [
        found if isinstance(found, Status) else Status(case.image, "ok", notes(found), case.name)
        for case, found in zip(cases, outcomes, strict=True)
    ]
    for row in (row for row in statuses if not row.ok):
        log.error("%s", row.message)
    return statuses


def cells_of(values: Mapping[str, Any]) -> Cells:
    """As JSON can hold them: without NumPy's types, and with None for NaN."""
    return {name: None if value != value else np.array(value).item() for name, value in values.items()}


def _resumed(result: type[R], analyse: Callable[[], R], case: Case, kept: Path) -> R | Status:
    with suppress(PlaqueError):
        return result.read(kept)
    found = attempt(case, analyse)
    if not isinstance(found, Status):
        found.write(kept)
    return found

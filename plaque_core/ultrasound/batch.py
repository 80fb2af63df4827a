"""Any analysis of one case at a time, as a run: in parallel, with a status for each case, and resuming."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from plaque_core import __version__
from plaque_core.errors import NothingAnalysed, PlaqueError
from plaque_core.parallel import Workers
from plaque_core.runs import REPORT, SETTINGS, STATUS, OutputFolder, Run, Status, as_failure, digest, log, writing
from plaque_core.settings import Settings, Stored
from plaque_core.ultrasound.inputs import Case


class Result(Stored):
    """What one case gave. It is kept on disk as soon as it is known. Each analysis adds its own fields."""

    format_version: int = 1
    message: str = ""
    """Notes, for `status.csv`."""


R = TypeVar("R", bound=Result)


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
        folder.reserve([STATUS, SETTINGS, REPORT, *files])
        workers.check()
        (work := folder.work.absolute() / result.__name__).mkdir(parents=True, exist_ok=True)
        kept = [work / f"{recipe}.json" for recipe in recipes]
        tasks = [partial(_attempt, result, *each) for each in zip(analyses, cases, kept, strict=True)]
        outcomes = list(zip(cases, workers.map_apart("Measuring", tasks), strict=True))
        statuses = [found if isinstance(found, Status) else _ok(case, found) for case, found in outcomes]
        for row in Run(folder.path, statuses).failures:
            log.error("%s", row.message)
        if done := [(case, found) for case, found in outcomes if not isinstance(found, Status)]:
            workers.progress("Writing the report", 0, 1)
            publish(folder, done, statuses)
            for stale in set(work.iterdir()) - set(kept):
                stale.unlink()
        run = folder.conclude(statuses, digest(recipes), settings)
    if not done:
        raise NothingAnalysed(statuses[0].message, statuses[0].status)
    return run


def _attempt(result: type[R], analyse: Callable[[], R], case: Case, kept: Path) -> R | Status:
    with suppress(PlaqueError):
        return result.read(kept)
    try:
        if case.problem:
            raise PlaqueError(case.problem, "table")
        found = analyse()
    except Exception as error:
        failure = as_failure(error, case.path)
        return Status(case.image, failure.status, str(failure), case.name)
    found.write(kept)
    return found


def _ok(case: Case, found: Result) -> Status:
    return Status(case.image, "ok", found.message, case.name)

"""`plaque ultrasound measure` as a function: scans in, an output folder out."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from plaque_core.parallel import Workers
from plaque_core.paths import Inputs
from plaque_core.runs import Run, digest
from plaque_core.ultrasound.batch import run_cases
from plaque_core.ultrasound.inputs import RUN_TABLE, Case, find_cases, with_reader
from plaque_core.ultrasound.marks import Marked, Marks
from plaque_core.ultrasound.outcome import Outcome, measure_case
from plaque_core.ultrasound.publish import MEASUREMENTS, publish
from plaque_core.ultrasound.scans import Scan
from plaque_core.ultrasound.settings import DEFAULT, UltrasoundSettings

_TABLES = (MEASUREMENTS, RUN_TABLE, "curves.csv", "groups.csv", "correlations.csv")


def measure(
    inputs: Inputs, out: str | Path, settings: UltrasoundSettings = DEFAULT, workers: Workers = Workers()
) -> Run:
    """Measure every case and write tables and a report. Cases that an earlier run finished are not measured again.

    One case's failure is a row of the result. If there is no result at all, `PlaqueError` is raised.
    """
    cases = with_reader(find_cases(inputs, settings))
    return _run(cases, measure_case, out, settings.replace(reader=cases[0].settings.reader), workers)


def save(out: str | Path, scan: Scan, marks: Marks, settings: UltrasoundSettings = DEFAULT) -> Run:
    """Write what `measure` would for a scan that is in memory."""
    case = Case(
        Path(scan.name), scan.name, settings, {}, name="scan", recipe=digest((scan.pixels_id, scan.regions, marks))
    )
    return _run([case], partial(measure_case, marked=Marked(scan, marks)), out, settings, Workers())


def _run(
    cases: list[Case],
    analyse: Callable[[Case], Outcome],
    out: str | Path,
    settings: UltrasoundSettings,
    workers: Workers,
) -> Run:
    files = [*_TABLES, *(f"outlines/{case.name}.json" for case in cases)]
    write = partial(publish, settings=settings)
    analyses = (partial(analyse, case) for case in cases)
    return run_cases(cases, out, settings, workers, result=Outcome, analyses=analyses, publish=write, files=files)

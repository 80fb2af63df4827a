"""`plaque ultrasound sort` as a function: an export in, a case table and a contact sheet out."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from plaque_core.cases import read_cases
from plaque_core.errors import PlaqueError
from plaque_core.parallel import Workers
from plaque_core.runs import Run, digest, signature_of
from plaque_core.settings import Settings
from plaque_core.ultrasound.batch import run_cases
from plaque_core.ultrasound.clinical import Clinical
from plaque_core.ultrasound.inputs import COLUMNS, SORTED_TABLE, find_cases, route
from plaque_core.ultrasound.sorting.glance import Glance, glance_at
from plaque_core.ultrasound.sorting.publish import GAPS, gaps_in, publish


class Sorted(Settings):
    export: Path
    clinical: Path | None = None


def sort(export: str | Path, out: str | Path, clinical: str | Path | None = None, workers: Workers = Workers()) -> Run:
    """List a folder's scans with their patient and side, and set Doppler screens aside. No scan is moved.

    If `out` has a case table already, its rows stay as the user has edited them, and only new scans are added.
    """
    export, home = Path(export), Path(out).resolve()
    if not export.is_dir():
        raise PlaqueError(f"{export} is not a folder.", "missing")
    if export.resolve() == home:
        raise PlaqueError(f"{out} is the export itself; choose another folder for the case table.")
    if not clinical and (home / SORTED_TABLE).is_file():
        named = {row.path("clinical_table") for row in read_cases(home / SORTED_TABLE, COLUMNS)} - {None}
        clinical = named.pop() if len(named) == 1 else None
    sheet = Clinical(Path(clinical)) if clinical else None
    recipe = digest(signature_of([sheet.path] if sheet else []))
    cases = [replace(case, image=route(home, case.location), recipe=recipe) for case in find_cases(export)]
    run = run_cases(
        cases,
        out,
        Sorted(export=export, clinical=sheet.path if sheet else None),
        workers,
        result=Glance,
        analyses=[partial(glance_at, case) for case in cases],
        publish=partial(publish, export=export, sheet=sheet),
        files=[SORTED_TABLE, GAPS],
    )
    table = run.folder / SORTED_TABLE
    return replace(run, notes=[*gaps_in(run.folder), f"Check the patients and sides in {table}."])

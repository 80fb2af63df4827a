"""A `sort` run's case table and report."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from plaque_core.cases import Row, read_cases
from plaque_core.report import Page
from plaque_core.runs import REPORT, OutputFolder, Status
from plaque_core.tables import write_csv, write_workbook
from plaque_core.ultrasound.clinical import Clinical, matching, side_of
from plaque_core.ultrasound.folders import natural
from plaque_core.ultrasound.inputs import COLUMNS, SORTED_TABLE, Case, is_skipped, route
from plaque_core.ultrasound.sorting.glance import Glance, tagged_id
from plaque_core.ultrasound.sorting.naming import patients_in, side_in

Done = Sequence[tuple[Case, Glance]]
Cells = dict[str, str]
GAPS = "unmatched.csv"
_HEADER = ("image", "patient", "side", "skip", "plaque", "frame", "pixel_size_mm", "clinical_table")
_VIDEOS = (".avi", ".mp4", ".mov", ".wmv", ".mpg")
_MAX_SHOWN = 3000


def publish(folder: OutputFolder, done: Done, statuses: Sequence[Status], export: Path, sheet: Clinical | None) -> None:
    rows = _merged(folder, _listed(done, export, sheet))
    if sheet:
        rows = [row | {"clinical_table": route(folder.path.resolve(), sheet.path.resolve())} for row in rows]
    write_workbook(folder.stage(SORTED_TABLE), _HEADER, rows)
    numbered = [Row(folder.path / SORTED_TABLE, number, row) for number, row in enumerate(rows, 2)]
    used = [row for row in numbered if not is_skipped(row)]
    gaps = [*_gaps(used, sheet), *_videos(export)]
    write_csv(folder.stage(GAPS), ["problem", "where", "patient", "side"], gaps)

    page = Page("Ultrasound export")
    patients = {row.cells.get("patient") for row in used} - {"", None}
    page.text(
        f"{len(used)} of the {len(rows)} row(s) in {SORTED_TABLE} are to be read, of {len(patients)} patient(s)."
        " Fill in what is missing there, and write anything under skip to leave a scan out."
    )
    page.warnings(_counted([gap[0] for gap in gaps]))
    _sheet(page, "To be read", used, done)
    _sheet(page, "Skipped", [row for row in numbered if is_skipped(row)], done)
    if gaps:
        page.heading("Unmatched")
        page.table(["Problem", "Where", "Patient", "Side"], gaps)
    if failed := [(row.input, row.message) for row in statuses if not row.ok]:
        page.heading("Not readable")
        page.table(["File", "Cause"], failed)
    page.write(folder.stage(REPORT))


def gaps_in(folder: Path) -> list[str]:
    """A line for each kind of problem that a finished run lists."""
    with (folder / GAPS).open(encoding="utf-8") as file:
        return _counted([row["problem"] for row in csv.DictReader(file)])


def _counted(problems: list[str]) -> list[str]:
    return [f"{problem}: {count}." for problem, count in Counter(problems).items()]


def _listed(done: Done, export: Path, sheet: Clinical | None) -> list[Cells]:
    """By patient, so that folders named after the labels do not give them away by their order."""
    paths = [case.path.relative_to(export) for case, _ in done]
    ids = sheet.ids if sheet else set()
    patients = patients_in(paths, [tagged_id(case.path) for case, _ in done], ids)
    rows = [
        {"image": case.image, "patient": who, "side": side_in(path, who * (who in ids)), "skip": glance.doppler}
        for (case, glance), path, who in zip(done, paths, patients, strict=True)
    ]
    return sorted(rows, key=lambda row: natural(row["patient"]))


def _merged(folder: OutputFolder, fresh: list[Cells]) -> list[Cells]:
    """The user's edits stay, and so do their deletions."""
    if not (folder.path / SORTED_TABLE).is_file():
        return fresh
    earlier = [row.cells for row in read_cases(folder.path / SORTED_TABLE, COLUMNS)]
    spelt = matching([row["patient"] for row in fresh], [row.get("patient", "") for row in earlier])
    fresh = [row | {"patient": spelt.get(row["patient"], row["patient"])} for row in fresh]
    patients = {row["image"]: row["patient"] for row in fresh}
    known = {row["image"] for row in earlier} | {row.input for row in folder.statuses if row.ok}
    kept = [row | {"patient": row.get("patient") or patients.get(row["image"], "")} for row in earlier]
    return kept + [row for row in fresh if row["image"] not in known]


def _gaps(rows: list[Row], sheet: Clinical | None) -> Iterator[tuple[str, str, str, str]]:
    ids = matching([row.cells.get("patient", "") for row in rows], sheet.ids if sheet else ())
    found, arteries = set(), Counter[tuple[str, str, str]]()
    for row in rows:
        patient, side, plaque = (row.cells.get(name, "") for name in ("patient", "side", "plaque"))
        match = sheet and sheet.row_of(ids.get(patient, ""), side)
        found.add(match and (match.cells["patient"], match.cells["side"]))
        arteries[patient, side_of(side), plaque] += 1
        label = row.cells.get("label") or (match and match.cells.get("label"))
        problems = {
            "Scans with no patient": not patient,
            "Scans with no side": not side and not match,
            "Scans with no row in the spreadsheet": sheet and not match,
            "Scans with no label in a column named label": match and not label,
            "Further scans of one artery, to be averaged": side and arteries[patient, side_of(side), plaque] > 1,
        }
        if problem := next((name for name, applies in problems.items() if applies), ""):
            yield problem, f"{SORTED_TABLE}, row {row.number}", patient, side
    for row in sheet.rows if sheet else ():
        if (artery := (row.cells["patient"], row.cells["side"])) not in found:
            yield "Rows of the spreadsheet with no scan", f"{row.table.name}, row {row.number}", *artery


def _videos(export: Path) -> Iterator[tuple[str, str, str, str]]:
    for path in sorted(export.rglob("*")):
        if path.suffix.lower() in _VIDEOS:
            yield "Videos, which must be exported again as DICOM", path.relative_to(export).as_posix(), "", ""


def _sheet(page: Page, title: str, rows: list[Row], done: Done) -> None:
    glances = {case.image: glance for case, glance in done}
    shown = [(row, glances[row.cells["image"]]) for row in rows if row.cells["image"] in glances]
    if shown:
        page.heading(title + f" (the first {_MAX_SHOWN})" * (len(shown) > _MAX_SHOWN))
        page.pictures([replace(g.picture, caption=_caption(row, g)) for row, g in shown[:_MAX_SHOWN]], small=True)


def _caption(row: Row, glance: Glance) -> str:
    facts = [
        f"patient {row.cells.get('patient') or 'unknown'}",
        row.cells.get("side") or "no side",
        f"{glance.frames} frames" if glance.frames > 1 else "",
        f"{glance.pixel_mm:.3g} mm/px" if glance.pixel_mm else "",
        row.cells["skip"] if is_skipped(row) else "",
    ]
    return f"Row {row.number}: {', '.join(filter(None, facts))}"

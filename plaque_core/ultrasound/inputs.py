"""Files, folders and case tables to a list of cases, each with an id and a place for each reader's outlines."""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from plaque_core.cases import Row, read_cases, spelt_alike
from plaque_core.errors import PlaqueError, writing_in
from plaque_core.paths import Inputs, as_paths, distinct_names, is_file, is_folder, is_table, located
from plaque_core.runs import SETTINGS, results_in, signature_of
from plaque_core.ultrasound.clinical import Clinical, is_personal, matching, side_of
from plaque_core.ultrasound.folders import OUTLINES_FOLDER, readers_in, scans_in
from plaque_core.ultrasound.roster import Entry, Roster
from plaque_core.ultrasound.settings import DEFAULT, ROLES, Role, UltrasoundSettings

RUN_TABLE = "outlines/cases.csv"
"""In a finished run: a case table of its scans, with the outlines as they were measured."""
SORTED_TABLE = "cases.xlsx"
"""What `sort` writes."""
_FILE_COLUMNS: dict[Role, str] = {role: "roi" if role == "plaque" else role for role in ROLES}
_ABOUT = ("patient", "side", "plaque", "label", "grade")
_OPTIONS = ("frame", "pixel_size_mm", "flip_lumen", "type_5", "skip", "clinical_table")
COLUMNS = ("image", *_ABOUT, *_OPTIONS, *_FILE_COLUMNS.values())
_YES, _NO = ("yes", "true", "1", "x"), ("no", "n", "false", "0", "")
_IDENTIFYING_BYTES = 2**22


@dataclass(frozen=True)
class Case:
    """One plaque on one scan."""

    path: Path
    image: str
    """The path as it was given."""
    settings: UltrasoundSettings = DEFAULT
    """The run's settings under this case's own cells."""
    about: dict[str, str] = field(default_factory=dict)
    """`patient`, `side`, `plaque`, `label`, `grade` and any further columns of its case table."""
    flip_lumen: bool = False
    type_5: bool = False
    problem: str = ""
    """What is wrong with its row, which fails this case alone."""
    name: str = ""
    part: str = ""
    """Tells it from the other plaques on its scan."""
    rows: tuple[Entry, ...] = (Entry(),)
    """All that are listed for its scan."""
    row: int = 0
    """Its own place among them."""
    recipe: str = ""
    """Stands for its content, if it has no file."""
    skipped: bool = False

    @property
    def files(self) -> dict[Role, Path]:
        return {role: path for role, column in _FILE_COLUMNS.items() if (path := getattr(self.settings, column))}

    @property
    def location(self) -> Path:
        return located(self.path)

    def saved_by(self, reader: str) -> Path:
        """Where the worklist keeps a reader's outlines. They stay with the plaque however it is listed."""
        number = self._roster(reader).numbers(self.rows)[self.row]
        return self._kept(reader, f"_{number + 1}.json" if number else ".json")

    def enrol(self, *, seen: bool = True) -> None:
        """Record how the scan's plaques are listed, so that each is known again in an edited table."""
        reader = str(self.settings.reader)
        before, path = self._roster(reader), self._kept(reader, ".rows.json")
        if (now := before.updated(self.rows, self.row if seen else None)) != before:
            with writing_in(path.parent):
                path.parent.mkdir(parents=True, exist_ok=True)
                now.write(path)

    @property
    def doubt(self) -> str:
        """A note, if the settings' reader marked the scan under other names."""
        return self._roster(self.settings.reader).doubt(self.rows, self.row) if self.settings.reader else ""

    def _roster(self, reader: str) -> Roster:
        return Roster.at(self._kept(reader, ".rows.json"))

    def _kept(self, reader: str, ending: str) -> Path:
        if self.settings.outlines is None:
            return self.location.parent / OUTLINES_FOLDER / reader / f"{self.path.name}{ending}"
        return self.settings.outlines / reader / f"{self.path.name}-{self._content}{ending}"

    @cached_property
    def _content(self) -> str:
        """Outlines that are kept elsewhere know their scan by its bytes, so either folder can be moved."""
        try:
            with self.path.open("rb") as file:
                return f"{zlib.crc32(file.read(_IDENTIFYING_BYTES)):08x}"
        except OSError:  # opening the scan will name the cause
            return ""

    @property
    def is_marked(self) -> bool:
        """Whether the settings' reader has saved anything for it."""
        return self.settings.reader is not None and is_file(self.saved_by(self.settings.reader))

    def readers(self) -> list[str]:
        """Who has saved outlines for it."""
        root = self.settings.outlines or self.path.parent / OUTLINES_FOLDER
        return [reader for reader in readers_in(root) if is_file(self.saved_by(reader))]

    def signature(self) -> list[tuple[str, int, int, int]]:
        """Changes whenever a file that its values come from does."""
        outlines = [split_choice(path)[0] for path in self.files.values()]
        return signature_of([self.path, *outlines, *map(self.saved_by, self.readers())])


def find_cases(inputs: Inputs, settings: UltrasoundSettings = DEFAULT) -> list[Case]:
    """Return the cases in the order given. A scan that a table lists is not counted again from a folder."""
    listed: list[Case] = []
    loose: dict[Path, Case] = {}
    taken: set[Path] = set()
    for path in map(table_in, as_paths(inputs)):
        if is_table(path):
            rows = read_cases(path, COLUMNS)
            cases = _with_clinical([_listed(row, settings) for row in rows], rows)
            taken.update(case.path.resolve() for case in cases)
            listed += cases
        else:
            masks = {split_choice(file)[0].resolve() for file in Case(path, "", settings).files.values()}
            for file in (is_folder(path) and list(scans_in(path, masks))) or [path]:
                loose.setdefault(file.resolve(), Case(file, str(file), settings))
    listed = _counting(listed)
    cases = [*{repr(case): case for case in listed}.values(), *(c for key, c in loose.items() if key not in taken)]
    if all(case.skipped for case in cases):
        raise PlaqueError("Every row of the case table is to be skipped." if taken else "No scan was given.")
    abouts = spelt_alike([case.about for case in cases], _ABOUT)
    return _named([replace(case, about=about) for case, about in zip(cases, abouts, strict=True)])


def _counting(listed: list[Case]) -> list[Case]:
    """A skipped plaque with a name of its own still counts on its scan, or the next would take its outlines."""
    keys = [(case.location, case.about.get("plaque", "").casefold()) for case in listed]
    read = {key for case, key in zip(listed, keys, strict=True) if not case.skipped}
    return [case for case, key in zip(listed, keys, strict=True) if not case.skipped or (key[1] and key not in read)]


def last_marked(cases: list[Case], file_of: Callable[[Case, str], Path] = Case.saved_by) -> int:
    """Return the index at which the settings' reader left off, or 0."""
    files = [file_of(case, case.settings.reader) if case.settings.reader else None for case in cases]
    times = [file.stat().st_mtime_ns if file and is_file(file) else 0 for file in files]
    return times.index(max(times))


def listed_by(path: Path) -> tuple[Path, UltrasoundSettings | None]:
    """A finished run stands for its own case table and settings, and any other path for itself."""
    if (path / RUN_TABLE).is_file():
        return path / RUN_TABLE, UltrasoundSettings.load(path / SETTINGS)
    return table_in(path), None


def table_in(path: Path) -> Path:
    """A folder that `sort` wrote stands for its case table."""
    return path / SORTED_TABLE if path / SORTED_TABLE in results_in(path) else path


def with_reader(cases: list[Case]) -> list[Case]:
    """Where cases have no outline file and one reader has marked them, that reader's outlines are meant."""
    asked = cases[0].settings.reader
    readers = sorted({reader for case in cases if asked or not case.settings.roi for reader in case.readers()})
    if asked and not any(case.is_marked for case in cases):
        raise PlaqueError(
            f"{asked} has saved no outlines for these scans; readers found: {', '.join(readers) or 'none'}."
        )
    if asked or not readers:
        return cases
    if len(readers) > 1:
        raise PlaqueError(f"These scans have outlines by {' and '.join(readers)}; choose one with --reader.")
    return [replace(case, settings=case.settings.replace(reader=readers[0])) for case in cases]


def route(start: Path, end: Path) -> str:
    """A relative path, so that a study can be moved as a whole. Between two drives there is none."""
    return Path(os.path.relpath(end, start) if start.drive == end.drive else end).as_posix()


def split_choice(source: Path) -> tuple[Path, str]:
    """Split `FILE#NAME`, unless a file has that very name."""
    name, _, choice = source.name.rpartition("#")
    return (source.with_name(name), choice.strip()) if name and not source.exists() else (source, "")


def _listed(row: Row, settings: UltrasoundSettings) -> Case:
    about = {name: cell for name, cell in row.cells.items() if name in _ABOUT or name not in COLUMNS}
    case = Case(row.path("image") or row.table, row.cells["image"], settings, about, skipped=is_skipped(row))
    try:
        if not case.image:
            raise PlaqueError(f"{row} has no image.")
        cells: dict[str, object] = {column: row.path(column) for column in _FILE_COLUMNS.values()}
        cells |= {"pixel_size": row.number_in("pixel_size_mm"), "frame": row.number_in("frame")}
        own = settings.replace(**{name: value for name, value in cells.items() if value is not None})
        return replace(case, settings=own, flip_lumen=_ticked(row, "flip_lumen"), type_5=_ticked(row, "type_5"))
    except PlaqueError as error:
        return replace(case, problem=str(error) if str(error).startswith(str(row)) else f"{row}: {error}")


def _with_clinical(cases: list[Case], rows: list[Row]) -> list[Case]:
    """The spreadsheet is read afresh each time, so no label outlives a correction to it, or to a side."""
    paths = [row.path("clinical_table") for row in rows]
    sheets = {path: Clinical(path) for path in set(paths) if path}
    patients = [case.about.get("patient", "") for case in cases]
    ids = {path: matching(patients, sheet.ids) for path, sheet in sheets.items()}
    return [
        _labelled(case, sheets[path], ids[path].get(patient, "")) if path else case
        for case, path, patient in zip(cases, paths, patients, strict=True)
    ]


def _labelled(case: Case, sheet: Clinical, patient: str) -> Case:
    """The case table's own cells win."""
    try:
        row = sheet.row_of(patient, case.about.get("side", ""))
    except PlaqueError as error:
        return replace(case, problem=case.problem or str(error))
    cells = {name: cell for name, cell in (row.cells if row else {}).items() if not case.about.get(name)}
    about = case.about | ({"side": side_of(case.about["side"])} if "side" in case.about else {})
    return replace(case, about=about | {k: v for k, v in cells.items() if k in ("label", "grade") or _is_other(k)})


def _is_other(column: str) -> bool:
    return column.casefold() not in COLUMNS and not is_personal(column)


def is_skipped(row: Row) -> bool:
    """The cell may give the reason."""
    return row.cells.get("skip", "").casefold() not in _NO


def _ticked(row: Row, column: str) -> bool:
    text = row.cells.get(column, "").casefold()
    if text not in (*_YES, *_NO):
        raise PlaqueError(f"{row}: {column} is {text!r}, but must be yes or no.")
    return text in _YES


def _named(cases: list[Case]) -> list[Case]:
    files = [case.location for case in cases]
    rows: dict[Path, list[Entry]] = defaultdict(list)
    places = []
    for case, file in zip(cases, files, strict=True):
        places.append(len(rows[file]))
        plaque, side = (case.about.get(name, "").casefold() for name in ("plaque", "side"))
        rows[file].append(Entry(plaque=re.sub(r"\W+", "_", plaque), side=side_of(side), key=_part(case).casefold()))
    stems = dict(zip(rows, distinct_names(list(rows)), strict=True))
    named, uses = [], Counter[str]()
    for case, file, place in zip(cases, files, places, strict=True):
        if case.skipped:
            continue
        part = _part(case) if len(rows[file]) > 1 else ""
        name = stems[file] + part
        uses[name.casefold()] += 1
        if (use := uses[name.casefold()]) > 1:
            again = f"{case.image} is listed again with other values; tell its rows apart by a column named plaque."
            case, name = replace(case, problem=case.problem or again), f"{name}_{use}"
        named.append(replace(case, name=name, part=part, rows=tuple(rows[file]), row=place))
    return named


def _part(case: Case) -> str:
    frame, roi = case.settings.frame, case.settings.roi
    marks = [case.about.get("side"), frame is not None and f"frame{frame}", roi and roi.name]
    text = case.about.get("plaque") or "_".join(mark for mark in marks if mark)
    return text and "_" + re.sub(r"\W+", "_", text).encode()[:80].decode(errors="ignore")

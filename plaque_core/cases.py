"""Case tables as spreadsheets save them, and names that tell inputs apart."""

import csv
import io
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from plaque_core.errors import PlaqueError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
MAX_ROWS = 100_000
MISSING = ("", "NA", "N/A", "#N/A", "NAN")
"""What spreadsheets and R write for no value, in capitals."""
CLUTTER = (".", "__MACOSX", "@eaDir")
"""How the names start that operating systems leave in folders."""
_MAX_BYTES, _MAX_NAME, _HEAD_ROWS = 50 * 2**20, 255, 100
_MALFORMED = (csv.Error, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, ValueError, SyntaxError)

Grid = list[list[str]]
Inputs = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Row:
    """One case. Cells are trimmed text, under their known name or else the header as it was typed."""

    table: Path
    number: int
    cells: dict[str, str]

    def __str__(self) -> str:
        return f"{self.table}, row {self.number}"

    def path(self, column: str) -> Path | None:
        """A path, which may be relative to the table and may have been typed on Windows."""
        text = self.cells.get(column, "").strip('"')
        path = Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111, as pathlib's fails on "~$a.tif"
        if any(len(part) > _MAX_NAME for part in path.parts):
            raise PlaqueError(f"{self}: {column} is too long for a file's name.")
        return self.table.parent / path if text else None

    def number_in(self, column: str) -> float | None:
        """A number, with a decimal point or comma."""
        text = self.cells.get(column, "")
        try:
            return None if text.upper() in (*MISSING, "-") else float(text.replace(",", "."))
        except ValueError:
            raise PlaqueError(f"{self}: {column} is {text!r}, which is not a number.") from None


def as_paths(inputs: Inputs) -> list[Path]:
    return [Path(each) for each in ([inputs] if isinstance(inputs, str | Path) else inputs)]


def is_folder(path: Path) -> bool:
    """False behind a closed folder, where before Python 3.14 `Path.is_dir` raises and would stop a whole batch."""
    return os.path.isdir(path)  # noqa: PTH112


def is_file(path: Path) -> bool:
    """Likewise."""
    return os.path.isfile(path)  # noqa: PTH113


def check_there(path: Path) -> None:
    """Refuse what is missing, or a folder that is closed to this user, or what lies in one."""
    try:
        os.scandir(path).close() if is_folder(path) else path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise PlaqueError(f"{path} does not exist.", "missing") from error
    except OSError as error:
        raise PlaqueError(f"{path} cannot be read: {error.strerror}.", "unreadable") from error


def check_name(path: Path) -> None:
    """Tables hold Unicode only, and some archives unpack with their names in an older encoding."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise PlaqueError(f"{str(path)!r} has a name that is not UTF-8; rename it.")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not is_folder(path)


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM" and path.name.upper() != "DICOMDIR"
    except OSError:  # opening it as an image will name the cause
        return False


def spelt_alike(rows: Iterable[dict[str, str]], columns: Sequence[str]) -> list[dict[str, str]]:
    """In these columns, `Stable` and `stable` are one group, and `P01` and `p01` one patient."""
    first: dict[tuple[str, str], str] = {}
    return [row | {k: first.setdefault((k, v.casefold()), v) for k, v in row.items() if k in columns} for row in rows]


def read_cases(path: Path, known: Sequence[str], *, results: bool = False) -> list[Row]:
    """Return the rows under the header, which is the first row that names the column `known[0]`.

    A table of `results` may carry a user's own `GSM` beside our `gsm`, so there the exact spelling wins.
    """
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise PlaqueError(f"{path} is larger than the {_MAX_BYTES >> 20} MB that a case table may have.")
        grids = _sheets(path) if path.suffix.lower() == ".xlsx" else _splittings(path, known)
    except UnicodeError as error:
        raise PlaqueError(f'{path} is not UTF-8 text; save it as "CSV UTF-8" or as xlsx.') from error
    except (OSError, *_MALFORMED) as error:
        raise PlaqueError(
            f"{path} cannot be read as a case table: {getattr(error, 'strerror', 0) or error}."
        ) from error
    headed = [(grid, start) for grid in grids if (start := _header_row(grid, known)) is not None]
    if len(headed) != 1:
        cause = f"has {len(headed)} sheets with a" if headed else "has no"
        raise PlaqueError(f"{path} {cause} column named {known[0]!r}.")
    grid, start = headed[0]
    return _rows(path, grid, start, [name for name in known if not (results and name in grid[start])])


def _rows(path: Path, grid: Grid, start: int, known: Sequence[str]) -> list[Row]:
    if len(grid) > MAX_ROWS:
        raise PlaqueError(f"{path} has more than {MAX_ROWS:,} rows.")
    header = [_key(cell) if _key(cell) in known else cell for cell in grid[start]]
    if twice := [name for name, times in Counter(header).items() if name and times > 1]:
        raise PlaqueError(f"{path} has two columns named {twice[0]!r}.")
    rows = []
    for number, cells in enumerate(grid[start + 1 :], start + 2):
        if any(cells[len(header) :]):
            raise PlaqueError(f"{path}, row {number} has more cells than the header; is a comma in a value unquoted?")
        if any(cells) and cells != grid[start]:
            rows.append(
                Row(path, number, {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name})
            )
    if not rows:
        raise PlaqueError(f"{path} has no rows under its header.")
    return rows


def _key(header: str) -> str:
    return re.sub(r"[\s_()-]+", "_", header.casefold().replace("μ", "u")).strip("_")


def _header_row(grid: Grid, known: Sequence[str]) -> int | None:
    rows = [index for index, cells in enumerate(grid[:_HEAD_ROWS]) if known[0] in map(_key, cells)]
    return max(rows, key=lambda index: len({*map(_key, grid[index])} & {*known}), default=None)


def _splittings(path: Path, known: Sequence[str]) -> list[Grid]:
    """Split by the separator that gives the widest header."""
    text = path.read_text("utf-8-sig")
    if "\0" in text:
        raise UnicodeError

    def split(mark: str) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)

    def width(mark: str) -> int:
        head = _trimmed(islice(split(mark), _HEAD_ROWS))
        return 0 if (row := _header_row(head, known)) is None else len(head[row])

    return [_trimmed(split(max("\t;,|", key=width)))]


def _sheets(path: Path) -> list[Grid]:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state a wrong size, which would cut the table short
    return [_trimmed(map(_shown, row) for row in sheet.iter_rows()) for sheet in sheets]


def _shown(cell: Any) -> str:
    """A spreadsheet shows the number 7 in the format 000 as the id 007."""
    if isinstance(cell.value, int) and re.fullmatch("0+", cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else str(cell.value).removesuffix(" 00:00:00")


def _trimmed(rows: Iterable[Iterable[str]]) -> Grid:
    """Reading ends at the first row that is filled beyond the limit."""
    grid = []
    for row in islice(rows, 11 * MAX_ROWS):  # a sheet has up to 1,048,576, which may be formatted and empty
        grid.append([cell.strip() for cell in row])
        if len(grid) > MAX_ROWS and any(grid[-1]):
            break
    while grid and not any(grid[-1]):
        grid.pop()
    return grid


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return each path's stem, lengthened by its extension or folders where two would be alike in any case."""
    for path in paths:
        check_name(path)
    stems = [
        Path(*path.parts[1:-1], path.name if is_folder(path) and path.suffix != ".zarr" else path.stem)
        for path in paths
    ]
    same_folder = Counter(str(stem).casefold() for stem in stems)
    parts = [
        (*stem.parts[:-1], path.name.replace(".", "_")) if same_folder[str(stem).casefold()] > 1 else stem.parts
        for path, stem in zip(paths, stems, strict=True)
    ]
    depths = [1] * len(paths)
    while True:
        names = ["_".join(each[-depth:]) for each, depth in zip(parts, depths, strict=True)]
        uses = Counter(name.casefold() for name in names)
        longer = [
            d + (uses[name.casefold()] > 1 and d < len(p)) for name, d, p in zip(names, depths, parts, strict=True)
        ]
        if longer == depths:
            return [f"{name}_{i + 1}" if uses[name.casefold()] > 1 else name for i, name in enumerate(names)]
        depths = longer

"""Case tables as spreadsheets save them."""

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

MAX_ROWS = 100_000
MISSING = ("", "NA", "N/A", "#N/A", "NAN")
"""What spreadsheets and R write for no value, in capitals."""
_MAX_BYTES, _MAX_NAME, _HEAD_ROWS = 50 * 2**20, 255, 100
_MALFORMED = (csv.Error, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, ValueError, SyntaxError)

Grid = list[list[str]]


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
        raise PlaqueError(f"{path} {cause} column named {known[0]!r}.", "failed" if headed else "no_column")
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
    """A spreadsheet shows the number 7, which some store as 7.0, as the id 7, or in the format 000 as 007."""
    value = int(cell.value) if isinstance(cell.value, float) and cell.value.is_integer() else cell.value
    if isinstance(value, int) and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else str(value).removesuffix(" 00:00:00")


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

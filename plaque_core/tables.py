"""Table cells as text: for a spreadsheet to open safely, and for a person to read."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write UTF-8. An undefined number is an empty cell, and text that would start a formula gets an apostrophe."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerows([_cell(value) for value in row] for row in (header, *rows))


def write_frame(path: Path, frame: Any) -> None:
    """Write a DataFrame without its index."""
    write_csv(path, frame.columns, frame.astype(object).where(frame.notna(), None).itertuples(index=False))


def write_workbook(path: Path, first_columns: Sequence[str], rows: Sequence[dict[str, str]]) -> None:
    """Write a table to fill in. Every cell is text, so that Excel keeps 007 as it is, and runs no formula."""
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book, header = openpyxl.Workbook(), list(dict.fromkeys([*first_columns, *(name for row in rows for name in row)]))
    sheet = book.worksheets[0]
    for column, name in enumerate(header, 1):
        texts = [name, *(row.get(name, "") for row in rows)]
        for number, text in enumerate(texts, 1):
            cell = sheet.cell(number, column, ILLEGAL_CHARACTERS_RE.sub("?", text) or None)
            cell.data_type, cell.number_format = "s", "@"
        sheet.column_dimensions[cell.column_letter].width = min(max(map(len, texts)) + 3, 70)
    sheet.freeze_panes = "B2"
    book.save(path)


def carried(about: Any, ours: Iterable[str]) -> Any:
    """Return a case table's columns, as a DataFrame, with the prefix `table_` on each that would hide one of ours."""
    for name in about.columns.intersection(list(ours)):
        free = f"table_{name}"
        while free in about:
            free = f"table_{free}"
        about = about.rename(columns={name: free})
    return about


def shown(value: Any) -> str:
    """Format a cell for reading. The CSV files hold every digit."""
    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, float):
        return "–" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:#.3g}".rstrip(".")
    return "–" if value is None else str(value)


def some(names: Sequence[str]) -> str:
    """List the first ten."""
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.12g}"
    if (
        isinstance(value, str)
        and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
        and not _is_number(value)
    ):
        return f"'{value}"
    return value


def _is_number(text: str) -> bool:
    """A signed number, or a lone sign, is no formula."""
    return re.fullmatch(r"[+-]\d*([.,]\d+)?", text) is not None

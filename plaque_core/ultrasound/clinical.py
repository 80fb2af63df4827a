"""A spreadsheet with a row for each patient or artery, and no file names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from plaque_core.cases import MISSING, Row, read_cases
from plaque_core.errors import PlaqueError

_ID_HEADERS = ("patient", "patient_id", "patient_no", "subject", "subject_id", "study_id", "id")
TITLE = re.compile(r"(?i)^(?:patient|pat|pt|subject)[\s_.-]*(?=\d)")
"""A word before an id that is no part of it."""
_PERSONAL = re.compile(
    r"\b((sur|fore|first|last|full|patient)?names?|initials|d ?o ?b|(dateof)?birth\w*|mrn|nhs|ssn|address|post ?code"
    r"|(tele)?phone|e ?mail|(hospital|record|insurance) ?(number|no|id))\b"
)
_SIDES = {"l": "left", "lt": "left", "r": "right", "rt": "right"} | {word.casefold(): "" for word in MISSING}


def side_of(text: str) -> str:
    """`L`, `lt` and `Left` are one side."""
    return _SIDES.get(text.casefold(), text.casefold())


def is_personal(column: str) -> bool:
    """Whether a header tells of a name, a date of birth or the like, which no result may carry."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|[\W_]+", " ", column)
    return bool(_PERSONAL.search(words.casefold()))


def matching(names: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """Return the id that each name stands for. 007 and `Patient 7` are 7, unless either list has two of them."""
    names, ids = set(names), {each.casefold(): each for each in ids}
    spellings: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, texts in enumerate(({name.casefold() for name in names}, ids)):
        for text in texts:
            bare = TITLE.sub("", text)
            spellings[bare.lstrip("0") if bare.isdecimal() else bare][side].add(text)
    alike = {min(here): ids[min(there)] for here, there in spellings.values() if len(here) == len(there) == 1}
    alike |= ids
    return {name: alike[name.casefold()] for name in names if name and name.casefold() in alike}


class Clinical:
    def __init__(self, path: Path) -> None:
        self.path, self.rows = path, _read(path)
        self.ids = {row.cells["patient"] for row in self.rows}
        self.sided = any(row.cells["side"] for row in self.rows)
        self._arteries: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in self.rows:
            self._arteries[row.cells["patient"].casefold(), row.cells["side"]].append(row)

    def row_of(self, patient: str, side: str) -> Row | None:
        """A side is never guessed, but a spreadsheet that states none speaks for both."""
        rows = self._arteries.get((patient.casefold(), side_of(side) if self.sided else ""), [])
        if other := next((row for row in rows if row.cells != rows[0].cells), None):
            raise PlaqueError(f"{other} is for the same patient and side as row {rows[0].number}, with other values.")
        return next(iter(rows), None)


def _read(path: Path) -> list[Row]:
    """The id's column is the first of `_ID_HEADERS` that there is."""
    for header in _ID_HEADERS:
        try:
            rows = read_cases(path, (header, "side", "label", "grade"))
            break
        except PlaqueError as error:
            if error.status != "no_column":
                raise
    else:
        raise PlaqueError(f"{path} has no column named 'patient'.")
    for row in rows:
        row.cells.update(patient=row.cells.pop(header), side=side_of(row.cells.get("side", "")))
    return [row for row in rows if row.cells["patient"]]

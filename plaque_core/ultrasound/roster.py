"""Which saved outlines belong to which of a scan's rows, however the case table has been edited since."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from plaque_core.paths import is_file
from plaque_core.settings import Settings, Stored


class Entry(Settings):
    """What a case table says of one plaque on a scan."""

    plaque: str = ""
    side: str = ""
    key: str = ""
    """Its name, or else its side, frame and outline file."""

    def __str__(self) -> str:
        return f"{self.side} plaque {self.plaque}".strip() if self.plaque or self.side else self.key.strip("_")

    def contradicts(self, other: Self) -> bool:
        return any(a and b and a != b for a, b in ((self.plaque, other.plaque), (self.side, other.side)))


_CLUES: tuple[Callable[[Entry], object], ...] = (
    lambda entry: entry,
    lambda entry: entry.key,
    lambda entry: entry.side,
    lambda entry: True,
)


class Roster(Stored):
    """The plaques that a reader has been shown on one scan. A plaque keeps its number, and so its files, for good."""

    format_version: int = 1
    entries: tuple[Entry, ...] = (Entry(),)

    @classmethod
    def at(cls, path: Path) -> Self:
        return cls.read(path) if is_file(path) else cls()

    def numbers(self, rows: Sequence[Entry]) -> list[int]:
        """A row takes the only entry left that is like it; of several such rows, the first. Others get new numbers."""
        found: dict[int, int] = {}
        for clue in _CLUES:
            for index, row in enumerate(rows):
                alike = [n for n, e in enumerate(self.entries) if n not in found.values() and clue(e) == clue(row)]
                if index not in found and clue(row) and (len(alike) == 1 or (alike and clue is _CLUES[0])):
                    found[index] = alike[0]
        new = iter(range(len(self.entries), len(self.entries) + len(rows)))
        return [found[index] if index in found else next(new) for index in range(len(rows))]

    def updated(self, rows: Sequence[Entry], seen: int | None) -> Self:
        """A bare file erases nothing, and a changed name holds only for the row that was `seen` under it."""
        entries = dict(enumerate(self.entries))
        for index, (number, row) in enumerate(zip(self.numbers(rows), rows, strict=True)):
            if number not in entries or (row.key and (index == seen or not row.contradicts(entries[number]))):
                entries[number] = row
        return self.replace(entries=tuple(entries.values()))

    def doubt(self, rows: Sequence[Entry], index: int) -> str:
        """What to tell a reader whose row has another name than it was marked under."""
        numbers = self.numbers(rows)
        if numbers[index] < len(self.entries):
            was = self.entries[numbers[index]]
            return f"These outlines were saved for {was}; check them." * was.contradicts(rows[index])
        unlisted = " and ".join(str(entry) for number, entry in enumerate(self.entries) if number not in numbers)
        return f"This scan was marked as {unlisted}; list it so to use those outlines." * bool(unlisted)

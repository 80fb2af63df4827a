"""Which saved outlines belong to which of a scan's rows, however the case table has been edited since."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from plaque_core.settings import Settings, Stored


class Entry(Settings):
    """What a case table says of one plaque on a scan."""

    plaque: str = ""
    side: str = ""
    key: str = ""
    """Its name, or else its side, frame and outline file."""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.side, f"plaque {self.plaque}" if self.plaque else ""])) or self.key.strip(
            "_"
        )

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
        return cls.read(path) if path.is_file() else cls()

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

    def updated(self, rows: Sequence[Entry]) -> Self:
        """A bare file, listed without its table, erases nothing."""
        entries = dict(enumerate(self.entries))
        entries |= {n: row for n, row in zip(self.numbers(rows), rows, strict=True) if row.key or n not in entries}
        return self.replace(entries=tuple(entries.values()))

    def doubt(self, rows: Sequence[Entry], index: int) -> str:
        """What to tell a reader whose row has another name than it was marked under."""
        numbers = self.numbers(rows)
        if numbers[index] < len(self.entries):
            was = self.entries[numbers[index]]
            return f"These outlines were saved for {was}; check them." * was.contradicts(rows[index])
        unlisted = [str(entry) for number, entry in enumerate(self.entries) if number not in numbers]
        return f"This scan was marked as {' and '.join(unlisted)}; name one of those to use its outlines." * bool(
            unlisted
        )

"""Whose scan a file is, and of which side, as far as its name tells."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from plaque_core.ultrasound.clinical import TITLE, matching, side_of

_SIDE = re.compile(r"(?<![a-z])(left|right|lt|rt|l|r)(?:[cie]ca|bulb)?(?![a-z])")


def side_in(path: Path, patient: str = "") -> str:
    """As in `Left ICA.png`, `017_R/IM1` or `lcca.bmp`. A path that names both sides names none, nor does an id R001."""
    text = path.as_posix().casefold()
    sides = {side_of(word) for word in _SIDE.findall(text.replace(patient.casefold(), "_") if patient else text)}
    return sides.pop() if len(sides) == 1 else ""


def patients_in(paths: Sequence[Path], tagged: Sequence[str], ids: Collection[str]) -> list[str]:
    """Read every id from one place: the level of folders, the file name or the DICOM tag that holds most of `ids`.

    So a series folder named 2 is not taken for patient 2. A tag is used only where it is one of `ids`. If no place
    holds any, the patients are the topmost folders that differ. If the same ids recur under folders that are ids too,
    either may be a counter, and only the tag can tell.
    """
    depth = max(len(path.parts) for path in paths) - 1
    folders = [[(*path.parent.parts, *[""] * depth)[level] for path in paths] for level in range(depth)]
    named = [*folders, [path.stem for path in paths]]
    places = [*named, *([re.split(r"[\s_^-]", TITLE.sub("", name))[0] for name in place] for place in named), tagged]
    place, found = max(((place, matching(place, ids)) for place in places), key=lambda each: len({*each[1].values()}))
    if not found:
        return next((level for level in folders if len(set(level)) > 1), [""] * len(paths))
    above = places.index(place) % len(named)
    for level in (*places[:above], *places[len(named) :][:above]):
        if len({*matching(level, ids).values()}) > 1 and len({*zip(level, place, strict=True)}) > len({*place}):
            place, found = tagged, matching(tagged, ids)
            break
    return [found.get(name, "" if place is tagged else name) for name in place]

"""Which channels make a brightfield picture, and in what order."""

import re
from collections.abc import Sequence

from plaque_core.errors import PlaqueError

_FLUOROPHORE = re.compile(r"\b(dapi|hoechst|fitc|tritc|e?gfp|texas ?red|cy[2357]|af\d{3}|alexa|opal)", re.IGNORECASE)
_PRIMARIES = (["red", "green", "blue"], ["r", "g", "b"], ["ff0000", "00ff00", "0000ff"])


def check_planes(name: str, planes: int) -> None:
    if planes > 1:
        raise PlaqueError(f"{name} is a stack of {planes} planes; export the one to analyse.", "unsupported")


def check_channels(name: str, channels: int) -> None:
    """Refuse anything but grey or RGB. Opacity is not counted."""
    if channels not in (1, 3):
        raise fluorescence(name, f"{channels} channels")


def fluorescence(name: str, evidence: str) -> PlaqueError:
    cause = f"{evidence}, as in fluorescence; only brightfield RGB or grey is analysed"
    return PlaqueError(f"{name} has {cause}.", "fluorescence")


def rgb_order(name: str, labels: Sequence[str], colours: Sequence[str]) -> list[int] | None:
    """Return where red, green and blue lie among separate channels, if their labels or RRGGBB colours tell."""
    for label in filter(_FLUOROPHORE.search, labels):
        raise fluorescence(name, f"a channel named {label}")
    for words in ([word.lower() for word in said] for said in (labels, colours)):
        for primaries in _PRIMARIES:
            if sorted(words[:3]) == sorted(primaries):
                return [*map(words.index, primaries), *range(3, len(words))]
    return None

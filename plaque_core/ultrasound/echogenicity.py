"""How dark a plaque is, and where. Grey thresholds hold for normalised scans."""

import numpy as np
from scipy import ndimage

DARK = 25
"""Pixels below this are black."""
WHITE = 124
"""Pixels above this are white."""
MIN_WHITE_MM2 = 0.1
_BEHIND_MM, _BESIDE_MM, _LIT_MM, _SHADOW = 10, 3, 1, 0.5
BANDS = {"blood": (0, 4), "lipid": (8, 26), "muscle": (41, 76), "fibrous": (112, 196), "calcium": (211, 255)}
"""Grey bands of Lal 2002, ends included. They are named after tissues but are no histology."""
BAND_COLOURS = {
    "blood": "#D55E00",
    "lipid": "#F0E442",
    "muscle": "#009E73",
    "fibrous": "#0072B2",
    "calcium": "#CC79A7",
    "unassigned": "#777777",
}
"""In the order of their numbers in a band map, from 1."""
EIGHT_CONNECTED = np.ones((3, 3), bool)


def cumulative(levels: np.ndarray) -> np.ndarray:
    """Return the share of pixels at or below each of the 256 grey levels."""
    return np.bincount(levels, minlength=256).cumsum() / levels.size


def grey_measures(levels: np.ndarray) -> dict[str, float]:
    """The measures that need no geometry. AUCPDC, summed over levels 0 to 254, is exactly 255 less the mean."""
    curve = cumulative(levels)
    shares = {f"below_{level}_percent": 100 * curve[level - 1] for level in (10, DARK, 50)}
    return {"gsm": float(np.median(levels)), "aucpdc": curve[:255].sum(), **shares}


def plaque_type(levels: np.ndarray) -> int:
    """Geroulakos type 1 to 4, by the share of pixels that are not black."""
    lit, total = 100 * np.count_nonzero(levels >= DARK), levels.size
    return 1 if lit < 15 * total else 2 if lit < 50 * total else 3 if lit <= 85 * total else 4


def band_map(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return each pixel's place in `BAND_COLOURS`, from 1, and 0 outside the mask."""
    table = np.full(256, len(BAND_COLOURS), np.uint8)
    for number, (low, high) in enumerate(BANDS.values(), 1):
        table[low : high + 1] = number
    return table[grey] * mask


def largest_part(mask: np.ndarray, touching: np.ndarray) -> np.ndarray:
    """Return the largest 8-connected part of a mask that has a pixel in `touching`, which may be none."""
    parts = ndimage.label(mask, EIGHT_CONNECTED)[0]
    candidates = np.unique(parts[touching & mask])
    if not len(candidates):
        return np.zeros_like(mask)
    return parts == candidates[np.bincount(parts.ravel())[candidates].argmax()]


def white_areas_mm2(
    grey: np.ndarray, mask: np.ndarray, spacing_mm: tuple[float, float]
) -> tuple[list[float], list[float]]:
    """Return the size of each white area that casts no shadow, and of each that does. The beam runs down the image."""
    parts = ndimage.label(mask & (grey > WHITE), EIGHT_CONNECTED)[0]
    sizes, boxes = np.bincount(parts.ravel())[1:] * np.prod(spacing_mm), ndimage.find_objects(parts)
    found: tuple[list[float], list[float]] = [], []
    for number in np.flatnonzero(sizes.round(9) >= MIN_WHITE_MM2):
        found[_casts_shadow(grey, mask, boxes[number][1], spacing_mm)].append(sizes[number])
    return found


def surroundings(box: tuple[slice, slice], spacing_mm: tuple[float, float]) -> tuple[slice, slice]:
    """Widen a plaque's bounds to all that `white_areas_mm2` looks at."""
    down, across = round(_BEHIND_MM / spacing_mm[0]), round(_BESIDE_MM / spacing_mm[1])
    return np.s_[box[0].start : box[0].stop + down, max(box[1].start - across, 0) : box[1].stop + across]


def _casts_shadow(grey: np.ndarray, mask: np.ndarray, columns: slice, spacing_mm: tuple[float, float]) -> bool:
    """At most depths behind the plaque at which one side has echoes, these columns are under half as bright."""
    under = np.flatnonzero(mask[:, columns].any(axis=1))[-1] + 1
    rows, around = surroundings((slice(under, under), columns), spacing_mm)
    own = grey[rows, columns].mean(axis=1)
    for side in (grey[rows, around.start : columns.start], grey[rows, columns.stop : around.stop]):
        beside = np.median(side, axis=1) if side.size else np.zeros(len(own))
        lit = beside >= DARK
        if lit.sum() * spacing_mm[0] >= _LIT_MM and np.median(own[lit] / beside[lit]) < _SHADOW:
            return True
    return False


def jba_band(area_mm2: float) -> str:
    """The bands of Kakkos 2013, in words that no spreadsheet takes for a date."""
    area = round(area_mm2, 9)
    return "under 4" if area < 4 else "4 to 8" if area < 8 else "8 to 10" if area <= 10 else "over 10"

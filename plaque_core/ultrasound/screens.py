"""Screens that are not plain B-mode."""

import numpy as np
from PIL import Image
from scipy import ndimage

from plaque_core.ultrasound.overlays import colour_percent
from plaque_core.ultrasound.scans.scan import Box, Scan

_CELLS = 200
_LIT = (10, 25, 60)
_WIDTH, _THICKNESS, _SWING, _REPEATS = 0.2, 0.03, 0.4, 0.65
_BACKGROUND = 0.25
_FLOW_PERCENT, _TINT_PERCENT = 0.5, 20


def has_colour(scan: Scan, box: Box) -> bool:
    """Whether there is more colour among the echoes than calipers would make."""
    return _colour_in(scan, box) > _FLOW_PERCENT


def is_tinted(scan: Scan) -> bool:
    return _colour_in(scan, np.s_[:, :]) > _TINT_PERCENT


def _colour_in(scan: Scan, box: Box) -> float:
    area = np.zeros(scan.grey.shape, bool)
    area[box] = True
    return colour_percent(scan, area)


def has_spectrum(grey: np.ndarray) -> bool:
    """Whether the screen holds a Doppler spectrum: a filled trace that swells at even beats. An ECG is too thin."""
    small = np.asarray(Image.fromarray(grey).reduce(max(round(max(grey.shape) / _CELLS), 1)))
    small = small - np.percentile(small, 5)
    for level in _LIT:
        parts = ndimage.label(small > level)[0]
        for number, box in enumerate(ndimage.find_objects(parts), 1):
            if box[1].stop - box[1].start > max(_WIDTH * small.shape[1], 20):
                trace = parts[box] == number
                heights = trace.sum(axis=0)
                if heights.mean() > _THICKNESS * len(small) and _beats(heights) and _on_black(small[box], trace):
                    return True
    return False


def _on_black(grey: np.ndarray, trace: np.ndarray) -> bool:
    """Tissue fades away gradually, and has other echoes round it."""
    return bool(np.percentile(grey[~trace], 75) < _BACKGROUND * np.median(grey[trace]))


def _beats(heights: np.ndarray) -> bool:
    """Whether a profile has peaks, not the troughs of shadows, and repeats itself at least twice."""
    heights = heights[len(heights) // 12 : -len(heights) // 12]  # without the axis and its numbers
    low, middle, high = np.percentile(heights, [10, 50, 95])
    if high - low < _SWING * high or middle > (low + high) / 2:
        return False
    centred = heights - heights.mean()
    count = len(centred)
    alike = np.correlate(centred, centred, "full")[count - 1 :] / np.arange(count, 0, -1) / centred.var()
    alike = alike[: int(count / 2.2) + 1]
    return bool(alike[np.minimum.accumulate(alike) < -0.15].max(initial=0) > _REPEATS)

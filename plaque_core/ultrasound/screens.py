"""Screens that are not plain B-mode."""

import numpy as np
from PIL import Image
from scipy import ndimage

_CELLS = 200
_LIT = (10, 25, 60)
_WIDTH, _THICKNESS, _SWING, _REPEATS = 0.2, 0.03, 0.4, 0.65


def has_spectrum(grey: np.ndarray) -> bool:
    """Whether the screen holds a Doppler spectrum: a filled trace that swells at even beats. An ECG is too thin."""
    small = np.asarray(Image.fromarray(grey).reduce(max(round(max(grey.shape) / _CELLS), 1)))
    floor = np.percentile(small, 5)
    for level in _LIT:
        parts = ndimage.label(small > floor + level)[0]
        for number, box in enumerate(ndimage.find_objects(parts), 1):
            if box[1].stop - box[1].start > max(_WIDTH * small.shape[1], 20):
                heights = np.count_nonzero(parts[box] == number, axis=0)
                if heights.mean() > _THICKNESS * len(small) and _beats(heights):
                    return True
    return False


def _beats(heights: np.ndarray) -> bool:
    """Whether a profile swings widely, and comes back like itself at least two and a half times."""
    low, high = np.percentile(heights, [10, 95])
    if high - low < _SWING * high:
        return False
    centred = heights - heights.mean()
    count = len(centred)
    alike = np.correlate(centred, centred, "full")[count - 1 :] / np.arange(count, 0, -1) / centred.var()
    alike = alike[: int(count / 2.5) + 1]
    return bool(alike[np.minimum.accumulate(alike) < -0.15].max(initial=0) > _REPEATS)

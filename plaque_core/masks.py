"""What the pixels of a mask image mean, whichever program saved it."""

import numpy as np
from scipy import ndimage

_MAX_LABELS = 32


def planes_of(pixels: np.ndarray) -> np.ndarray:
    """Return (rows, columns, channels), without an alpha channel that is the same everywhere."""
    planes = np.atleast_3d(pixels)
    is_even = planes.shape[2] in (2, 4) and planes[..., -1].min() == planes[..., -1].max()
    return planes[..., :-1] if is_even else planes


def labels_of(planes: np.ndarray) -> tuple[np.ndarray, dict[float, str]]:
    """Return each pixel's label, 0 outside, and each label's name: its number, or its colour in hexadecimal.

    Raises `ValueError`, with the cause as a clause, if the image is no mask.
    """
    planes = visible(planes)
    if not (planes >= 0).all():
        raise ValueError("it has negative or undefined values")
    brightness = planes.max(axis=2)
    coloured = bool((planes[..., 1:] != planes[..., :1]).any())
    labels = planes @ np.array([2**16, 2**8, 1]) if coloured else brightness * 1
    values = np.unique(labels[labels > 0])
    if len(values) > 1 and (solid := _without_fringe(brightness, labels)) is not None:
        labels, values, coloured = solid, np.array([1]), False
    if len(values) > _MAX_LABELS:
        raise ValueError(f"it has {len(values)} values, so it is a picture rather than a mask")
    return labels, {value: f"{value:06x}" if coloured else f"{value:g}" for value in values}


def visible(planes: np.ndarray) -> np.ndarray:
    """Transparent is outside. Black paint on a transparent ground is known by its opacity alone."""
    if planes.shape[2] not in (2, 4):
        return planes
    colour, alpha = planes[..., :-1], planes[..., -1:]
    colour = colour * (alpha > alpha.max() // 2)
    return colour if colour.any() else alpha


def _without_fringe(brightness: np.ndarray, labels: np.ndarray) -> np.ndarray | None:
    """Cut a smoothed or JPEG-compressed mask at half height. Return None if it has more than one real level."""
    top = float(brightness.max())
    if top < 128 or len(np.unique(labels)) < 8:
        return None
    solid = brightness > top / 2
    if ndimage.binary_erosion((brightness > 0.2 * top) & (brightness < 0.8 * top), np.ones((5, 5))).any():
        return None
    faint = (brightness > 0) & ~ndimage.maximum_filter(solid, 33)  # JPEG's ringing stays within its 16-pixel blocks
    return None if faint.any() or not _one_hue(labels[solid]) else solid.astype(np.uint8)


def _one_hue(packed: np.ndarray) -> bool:
    channels = packed.astype(np.int64)[:, None] >> np.array([16, 8, 0]) & 255
    return bool((np.abs(channels - np.median(channels, axis=0)).max(axis=1) > 140).mean() < 0.01)

"""A mask image of a whole slide, at its size or reduced."""

import math
import struct
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin
from tifffile import TiffFile

from plaque_core.errors import PlaqueError
from plaque_core.histology.overview import Raster, mask_scale
from plaque_core.histology.slides import Slide
from plaque_core.histology.slides.slide import check_whole
from plaque_core.masks import labels_of, planes_of

SUFFIXES = (".png", ".tif", ".tiff")
_UNREDUCED_PIXELS = 4e6
_MALFORMED = (OSError, ValueError, SyntaxError, LookupError, TypeError, ArithmeticError, RuntimeError, struct.error)

Step = Callable[[tuple[int, int]], int]
"""Given an image's shape, says to read every n-th row and column."""


def read_mask_image(path: Path, slide: Slide) -> Raster:
    """Return where the image is neither 0 nor transparent, read no finer than the slide's tissue mask needs."""
    read = _png if path.suffix.lower() == ".png" else _tiff
    try:
        pixels, shape = read(path, step := partial(_step, path, slide))
        marked = labels_of(planes_of(pixels))[0] > 0
        if marked.all():
            raise ValueError("all of it is marked; what lies outside must be 0, black or transparent")
    except _MALFORMED as error:
        cause = getattr(error, "strerror", 0) or error
        raise PlaqueError(f"{path} cannot be read as a mask: {cause}.", "outline") from error
    return Raster(marked, (step(shape) * slide.shape[0] / shape[0], step(shape) * slide.shape[1] / shape[1]))


def _step(path: Path, slide: Slide, shape: tuple[int, int]) -> int:
    """The image fits if one factor gives both of its sides from the slide's, to within a pixel."""
    sides = list(zip(shape, slide.shape, strict=True))
    if max((own - 1) / full for own, full in sides) > min(1, *((own + 1) / full for own, full in sides)):
        sizes = f"is {shape[1]} × {shape[0]} pixels and {slide.name} is {slide.shape[1]} × {slide.shape[0]}"
        raise PlaqueError(f"{path} {sizes}; a mask must cover the whole slide, at its size or reduced.", "outline")
    enough = int(mask_scale(slide) * shape[0] / slide.shape[0])
    return max(1, min(enough, math.ceil(math.sqrt(math.prod(shape) / _UNREDUCED_PIXELS))))


def _middles(length: int, step: int) -> np.ndarray:
    return np.minimum(np.arange(0, length, step) + step // 2, length - 1)


def _png(path: Path, step_for: Step) -> tuple[np.ndarray, tuple[int, int]]:
    """In a palette, label 0 is outside whatever its colour, unless something is transparent."""
    with PngImagePlugin.PngImageFile(path) as file:
        step = step_for(shape := (file.height, file.width))
        check_whole(str(path), shape)
        image: Image.Image = file.convert("RGBA") if file.mode == "P" and "transparency" in file.info else file
        pixels = np.asarray(image)[np.ix_(*(_middles(side, step) for side in shape))]
        if image.mode == "P":
            black = np.reshape(image.getpalette() or [], (-1, 3)).sum(axis=1) == 0
            if not black[0] and np.isin(pixels, np.flatnonzero(black)).any():
                raise ValueError("either its first colour or its black could be the outside; save it as grey")
    return pixels, shape


def _tiff(path: Path, step_for: Step) -> tuple[np.ndarray, tuple[int, int]]:
    """Stored values, a tile or strip at a time."""
    with TiffFile(path) as tiff:
        page = tiff.pages.first
        if (count := len(tiff.series[0])) > 1 or page.imagedepth > 1:
            raise ValueError(f"it is a stack of {max(count, page.imagedepth)} planes; save one")
        step = step_for(shape := (page.imagelength, page.imagewidth))
        check_whole(str(path), (page.tilelength or page.rowsperstrip, page.tilewidth or page.imagewidth))
        rows, columns = (_middles(side, step) for side in shape)
        pixels = np.zeros((len(rows), len(columns), page.samplesperpixel), page.dtype)
        for segment, (plane, _, top, left, _), (_, height, width, samples) in page.segments(maxworkers=1):
            if segment is not None:
                y, x = (
                    slice(*rows.searchsorted([top, top + height])),
                    slice(*columns.searchsorted([left, left + width])),
                )
                pixels[y, x, plane : plane + samples] = segment[0][np.ix_(rows[y] - top, columns[x] - left)]
    return pixels, shape

"""The reduced image that the mask is made from, and the picture that reports show."""

import math
from dataclasses import dataclass

import numpy as np

from plaque_core.histology.slides import Slide
from plaque_core.histology.slides.windows import Box, read_level, reduce
from plaque_core.parallel import Workers

UNCALIBRATED_UM = 2.0
"""The pixel size that limits in µm² presume for an image without one. No reported area uses it."""
MASK_UM = 8.0
_MAX_PIXELS = 36e6
_PICTURE_SIDE = 1000

Scale = tuple[float, float]


@dataclass(frozen=True)
class Raster:
    """An array that covers a slide from its top-left corner."""

    pixels: np.ndarray
    scale: Scale
    """Level-0 pixels in one of its pixels, by (row, column)."""

    def sample(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the values on a grid of level-0 positions, and 0 beyond the array."""
        pixels = self.pixels
        for axis, positions in enumerate((rows, columns)):
            index = (positions / self.scale[axis]).astype(int)
            pixels = pixels.take(index, axis, mode="clip")
            np.moveaxis(pixels, axis, 0)[index >= self.pixels.shape[axis]] = 0
        return pixels

    def on_grid_of(self, other: "Raster") -> np.ndarray:
        return self.sample(
            *((np.arange(n) + 0.5) * scale for n, scale in zip(other.pixels.shape, other.scale, strict=False))
        )


@dataclass(frozen=True)
class Overview:
    rgba: Raster
    """About 8 µm a pixel. Alpha is below 255 where the slide was not scanned or is damaged."""
    picture: Raster
    """RGB, 1000 to 2000 pixels long unless the slide is smaller."""
    damaged: list[Box]
    """Level-0 tiles that could not be read for it."""


def mask_scale(slide: Slide) -> float:
    """Return about how many level-0 pixels a side of the mask's pixel spans."""
    return max(1, MASK_UM / (slide.pixel_size_um or UNCALIBRATED_UM), math.sqrt(math.prod(slide.shape) / _MAX_PIXELS))


def read_overview(slide: Slide, workers: Workers = Workers()) -> Overview:
    """Read the coarsest level that is fine enough and undamaged."""
    wish = mask_scale(slide)
    finest = max(1, min(wish * 1.15, max(slide.shape) / _PICTURE_SIDE))
    for level in reversed([level for level in slide.levels if max(level.downsample) <= finest]):
        stored = max(level.downsample)
        factor = 2 ** int(math.log2(finest / stored))
        window = read_level(level, factor, workers, "Reading the overview")
        if not window.damaged:
            break

    def reduced(times: int, channels: int) -> Raster:
        scale = (level.downsample[0] * factor * times, level.downsample[1] * factor * times)
        return Raster(reduce(window.pixels, times)[..., :channels], scale)

    for_mask, for_picture = round(wish / stored / factor), max(window.pixels.shape) // _PICTURE_SIDE
    return Overview(reduced(max(1, for_mask), 4), reduced(max(1, for_picture), 3), window.damaged)

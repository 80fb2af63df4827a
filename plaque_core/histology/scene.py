"""A slide's picture as optical densities, and the colour, shape and smoothness of regions in it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from plaque_core.histology.morphology import filled, grown, numbered, shrunk
from plaque_core.histology.overview import UNCALIBRATED_UM, Raster
from plaque_core.histology.slides import Slide
from plaque_core.histology.slides.windows import Box, read_window

TINTED, INKED, DARK, BLACK, OPAQUE = 0.07, 0.3, 0.7, 1.8, 3.2  # optical densities
FLAT, STREAKED, VEILED = 0.012, 0.024, 0.055  # roughness of ink on glass, of a dry pen, and of tissue under ink
_MAX_REGIONS, _PROBES, _REACH = 40, 15, 4
_STEP = 7  # grey levels, down and across together, between neighbours in a stroke on glass
_DIM = 20  # grey levels; in a darker area a step is mostly the sensor's noise


@dataclass(frozen=True)
class Scene:
    slide: Slide
    picture: Raster
    table: np.ndarray
    """From `densities`."""

    @cached_property
    def density(self) -> np.ndarray:
        return np.stack([self.table[channel].take(self.picture.pixels[..., channel]) for channel in range(3)])

    @cached_property
    def darkness(self) -> np.ndarray:
        return self.density.max(axis=0)

    @cached_property
    def usual(self) -> np.ndarray:
        """The median density of all that is stained, by channel."""
        some = self.density[:, ::4, ::4]
        return np.median(some[:, some.max(axis=0) >= min(INKED, some.max())], axis=1)

    @cached_property
    def featureless(self) -> np.ndarray:
        """Where the picture is dense and has no texture, out to the blurred margin."""
        grey = self.picture.pixels[..., 1].astype(np.int16)
        flat = np.zeros(grey.shape, bool)
        flat[1:, 1:] = np.abs(grey[1:, 1:] - grey[:-1, 1:]) + np.abs(grey[1:, 1:] - grey[1:, :-1]) <= _STEP
        flat = shrunk(shrunk(flat & (self.darkness > DARK)))
        for _ in range(2 * _REACH if flat.any() else 0):
            flat = grown(flat)
        return flat & (self.darkness > INKED)

    @cached_property
    def _texture(self) -> tuple[np.ndarray, np.ndarray]:
        """For the stained pixels of every other row: whether each has texture, and whether it is pink."""
        red, green, _ = self.density[:, ::2]
        stained, own = green[:, 1:] > 1.5 * TINTED, green[:, 1:]
        return (np.abs(np.diff(green)) > 0.05 * own)[stained], (red[:, 1:] < 0.8 * own)[stained]

    @property
    def has_texture(self) -> bool:
        """Without any, as in a drawing, smoothness proves little."""
        return bool(self._texture[0].sum() > 0.1 * len(self._texture[0]))

    @property
    def textured_pixels(self) -> int:
        return 2 * int(np.count_nonzero(self._texture[0]))

    @property
    def is_pink(self) -> bool:
        """Whether most of what has texture absorbs green, as H&E does, and an immunostain's counterstain does not."""
        textured, pink = self._texture
        return self.has_texture and bool(pink[textured].mean() > 0.6)

    def roughness_in_picture(self, places: np.ndarray) -> np.ndarray:
        around = (places[:, :, None] + np.arange(-_REACH, _REACH + 1)).T.clip(0, np.c_[self.darkness.shape].T - 1).T
        return _roughness(self.picture.pixels[around[:, 0, :, None], around[:, 1, None, :]])

    def roughness_on_slide(self, places: np.ndarray) -> np.ndarray:
        """At about 2 µm a pixel, where any tissue has texture."""
        size, scale = self.slide.pixel_size_um, self.picture.scale
        factor = max(1, round(min(*scale, UNCALIBRATED_UM / size if size else 4)))
        level, centres = self.slide.levels[0], ((places + 0.5) * scale / factor).astype(int)
        probes = np.empty((len(places), 2 * _REACH + 1, 2 * _REACH + 1, 4), np.uint8)
        tiles = np.unique(centres * factor // np.minimum(level.tile_shape, 512), axis=0, return_inverse=True)[1]
        for own in tiles == np.arange(tiles.max() + 1)[:, None]:  # neighbours share one decoding
            low, high = centres[own].min(axis=0), centres[own].max(axis=0)
            window = read_window(level, Box(*(low - _REACH).tolist(), *(high + _REACH + 1).tolist()), factor).pixels
            probes[own] = [window[y : y + 2 * _REACH + 1, x : x + 2 * _REACH + 1] for y, x in centres[own] - low]
        return _roughness(probes[..., :3])


@dataclass(frozen=True)
class Region:
    """One connected area of one kind of colour."""

    scene: Scene
    window: tuple[slice, slice]
    pixels: np.ndarray
    """Its mask within `window`, which has a margin wherever the picture allows."""

    @cached_property
    def density(self) -> float:
        return float(np.median(self.scene.darkness[self.window][self.pixels]))

    @cached_property
    def colour(self) -> np.ndarray:
        """Its median density, by channel."""
        return np.median(self.scene.density[:, *self.window][:, self.pixels], axis=1)

    @cached_property
    def _around(self) -> np.ndarray:
        """The densities of its surroundings, a row for each channel."""
        near = grown(grown(self.pixels))
        return self.scene.density[:, *self.window][:, grown(near) & ~near]

    @cached_property
    def on_glass(self) -> float:
        """The share of its surroundings that is glass."""
        return float((self._around.max(axis=0) < 2 * TINTED).mean()) if self._around.size else 0.0

    @property
    def is_veil(self) -> bool:
        """Ink over tissue lightens no channel. Another stain, like trichrome's blue beside its red, does."""
        return self.on_glass < 0.5 and bool((self.colour >= np.median(self._around, axis=1)).all())

    @cached_property
    def is_stroke(self) -> bool:
        """Three times as long as it is wide, or more."""
        from scipy.ndimage import distance_transform_cdt

        return bool(self.pixels.sum() > 12 * distance_transform_cdt(np.pad(self.pixels, 1)).max() ** 2)

    @property
    def is_solid(self) -> bool:
        """Not a lacework of dark nuclei."""
        return bool(shrunk(self.pixels).sum() > 0.55 * self.pixels.sum())

    @property
    def resembles_ink(self) -> bool:
        """Enough, once a pen of its colour has been found on the slide."""
        on_glass = self.density > INKED and self.on_glass > 0.5
        return (on_glass or (self.density > DARK and self.is_solid and self.is_stroke)) and self.is_smooth(0.8 * VEILED)

    @property
    def is_edge(self) -> bool:
        """Long, and all along the sides of its own bounding box, as a line or a corner is and a ring is not."""
        length = max(self.pixels.shape)
        rim = 4 + length // 40
        hollow = self.pixels[rim:-rim, rim:-rim].sum() < 0.1 * self.pixels.sum()
        return bool(hollow and length > min(self.scene.darkness.shape) / 4 and self.on_glass > 0.5)

    def is_smooth(self, limit: float, percent: int = 50) -> bool:
        """Whether that share of it is less rough than this: in the picture first, since that reads nothing."""
        inner = self.pixels
        for _ in range(_REACH):
            inner = deeper if (deeper := shrunk(inner)).sum() > self.pixels.sum() / 5 else inner
        places = np.argwhere(inner) + [side.start for side in self.window]
        places = places[np.linspace(0, len(places) - 1, _PROBES).astype(int)]
        return bool(
            np.percentile(self.scene.roughness_in_picture(places), percent) < 2 * limit
            and np.percentile(self.scene.roughness_on_slide(places), percent) < limit
        )


def regions_of(scene: Scene, mask: np.ndarray) -> Iterator[Region]:
    least = max(20, mask.size / 20_000)
    parts = numbered(mask, least)
    y, x = np.divmod(np.flatnonzero(parts > 0), parts.shape[1])
    numbers = parts[y, x]
    for number in np.argsort(-np.bincount(numbers), kind="stable")[: min(_MAX_REGIONS, numbers.max(initial=0))]:
        own = numbers == number
        rows, columns = (slice(max(0, along[own].min() - 3), along[own].max() + 4) for along in (y, x))
        yield Region(scene, (rows, columns), filled(parts[rows, columns] == number, least))


def _roughness(probes: np.ndarray) -> np.ndarray:
    """The usual step between neighbours as a share of the density, in each probe's smoothest direction."""
    d = np.log((255 + _DIM) / (probes.mean(axis=-1) + _DIM))
    steps = np.diff(d, axis=1), np.diff(d, axis=2), d[:, 1:, 1:] - d[:, :-1, :-1], d[:, 1:, :-1] - d[:, :-1, 1:]
    return np.min([np.median(np.abs(step), axis=(1, 2)) for step in steps], axis=0) / (np.median(d, axis=(1, 2)) + 0.1)

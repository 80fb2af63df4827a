"""What every format is read into."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from threading import Lock

import numpy as np

from plaque_core.errors import PlaqueError
from plaque_core.histology.slides.pixels import to_rgba

MAX_WHOLE_PIXELS = 400_000_000
"""Largest image or strip that is decoded in one piece."""
MAX_PIXELS = 250_000_000_000
_PRINTER_UM = (25_400 / 300, 25_400 / 600)  # converters copy these resolutions into OME metadata
_UNITS = {
    1e-6: ("pm", "picometer"),
    1e-4: ("Å", "angstrom"),
    1e-3: ("nm", "nanometer"),
    1.0: ("µm", "μm", "um", "\\u00B5m", "micron", "microns", "micrometer"),
    1e3: ("mm", "millimeter"),
    1e4: ("cm", "centimeter"),
    25_400.0: ("in", "inch"),
    1e6: ("m", "meter"),
}
_NOT_A_SCAN = re.compile(r"(^|\s)(label|macro|overview|thumbnail|preview)([\s_]?image)?$", re.IGNORECASE)

TileReader = Callable[[int, int], np.ndarray | None]


class DamagedTile(Exception):
    """One stored tile cannot be decoded."""


@dataclass(frozen=True)
class Level:
    """One stored resolution, as a grid of tiles."""

    shape: tuple[int, int]
    tile_shape: tuple[int, int]
    read_tile: TileReader
    """Takes (row, column). Gives RGBA uint8 already laid over white, or None where nothing was scanned."""
    downsample: tuple[float, float] = (1, 1)
    """Level-0 pixels in one of its pixels, by (row, column)."""
    read_afar: TileReader | None = None
    """Does the same in another process."""
    interpolated: bool = False
    """Whether it is drawn between stored pixels, which blurs: it then serves for pictures, but not for texture."""

    def __reduce__(self) -> tuple[type["Level"], tuple[object, ...]]:
        """Dask's scheduler unpacks every task too, and must not need the file for that."""
        if self.read_afar is None:
            raise PlaqueError("An image in memory cannot be sent to a scheduler; give its file.")
        return Level, (self.shape, self.tile_shape, self.read_afar, self.downsample, self.read_afar, self.interpolated)


@dataclass(frozen=True)
class Slide:
    """A brightfield image of any size. Its levels may be read from several threads at once."""

    name: str
    """How messages refer to it: its path, if it has one."""
    levels: tuple[Level, ...]
    """Finest first."""
    reader: str
    pixel_size_um: float | None = None
    pixel_size_source: str = "none"
    origin: tuple[int, int] = (0, 0)
    """Level-0 (row, column) where the scanned area starts. QuPath counts from here."""

    def __post_init__(self) -> None:
        if not 0 < math.prod(self.shape) <= MAX_PIXELS:
            size = f"{self.shape[1]} × {self.shape[0]} pixels"
            raise PlaqueError(f"{self.name} claims {size}; a slide has 1 to {MAX_PIXELS:,}.", "unsupported")

    @property
    def shape(self) -> tuple[int, int]:
        return self.levels[0].shape


def downsample_between(full: tuple[int, int], reduced: tuple[int, int]) -> tuple[float, float]:
    """Return a level's factor, which is whole if a whole one explains its size to within rounding."""
    factor = max(1, round(max(full) / max(reduced)))
    for whole in (2 ** round(math.log2(factor)), factor):
        if all(abs(a / whole - b) < 1 for a, b in zip(full, reduced, strict=True)):
            return whole, whole
    return full[0] / reduced[0], full[1] / reduced[1]


def same_proportions(full: tuple[int, int], reduced: tuple[int, int]) -> bool:
    """Whether one can be a reduction of the other, to within two pixels."""
    return abs(reduced[0] * full[1] - reduced[1] * full[0]) <= 2 * sum(full)


def believable(name: str, row_um: float | None, column_um: float | None, *, at_most: float = 100) -> float | None:
    """Return the side of a square pixel of the stated area, or None if no microscope would give it."""
    if not row_um or not column_um or not all(0.02 <= size <= at_most for size in (row_um, column_um)):
        return None
    if any(math.isclose(column_um, size, rel_tol=1e-4) for size in _PRINTER_UM):
        return None
    if not math.isclose(row_um, column_um, rel_tol=0.05):
        sizes = f"{column_um:.4g} × {row_um:.4g} µm"
        raise PlaqueError(f"{name} has pixels of {sizes}, and texture needs square ones.", "unsupported")
    return math.sqrt(row_um * column_um)


def micrometres(length: float, unit: str | None) -> float | None:
    """Convert from the unit names of OME-XML, OME-Zarr and ImageJ."""
    return next((length * size for size, names in _UNITS.items() if unit in names), None)


def check_depth(name: str, pixels: np.ndarray, bit_depth: int | None) -> np.ndarray:
    """Return the pixels, unless scaling them by `bit_depth` would clip them."""
    if bit_depth and bit_depth < 8 * pixels.itemsize and pixels.itemsize == 2:
        planes = np.atleast_3d(pixels)
        if (top := planes[..., : 3 if planes.shape[2] > 2 else 1].max()) >= 2**bit_depth:
            cause = f"values up to {top}, too high for {bit_depth} bits; give its true depth with --bit-depth"
            raise PlaqueError(f"{name} has {cause}.", "unsupported")
    return pixels


def array_level(
    name: str,
    get: Callable[[slice, slice], np.ndarray | None],
    shape: tuple[int, int],
    *,
    bit_depth: int | None,
    tile_shape: tuple[int, int] = (512, 512),
    full: tuple[int, int] | None = None,
) -> Level:
    """Return a level over anything that gives a (rows, columns[, channels]) array, or None, for two slices."""
    height, width = tile_shape

    def read_tile(row: int, column: int) -> np.ndarray | None:
        window = slice(row * height, (row + 1) * height), slice(column * width, (column + 1) * width)
        pixels = get(*window)
        return None if pixels is None else to_rgba(check_depth(name, pixels, bit_depth), bit_depth)

    return Level(shape, tile_shape, read_tile, downsample_between(full or shape, shape))


def check_whole(name: str, shape: tuple[int, ...]) -> None:
    """Refuse a piece too large to decode at once."""
    if math.prod(shape) > MAX_WHOLE_PIXELS:
        cause = f"{math.prod(shape):,} pixels in one piece, over the limit of {MAX_WHOLE_PIXELS:,}"
        raise PlaqueError(f"{name} stores {cause}; save it as a tiled TIFF.", "unsupported")


def decoded_once(name: str, decode: Callable[[], np.ndarray]) -> Callable[[slice, slice], np.ndarray]:
    """Serve windows of an image that can only be decoded whole, decoding it on first use."""
    lock, pixels = Lock(), cache(decode)

    def get(rows: slice, columns: slice) -> np.ndarray:
        try:
            with lock:
                return pixels()[rows, columns]
        except (ValueError, RuntimeError, DamagedTile) as error:
            raise PlaqueError(f"{name} is truncated or damaged: {error}.", "damaged") from error

    return get


def choose_scan(name: str, images: list[tuple[str, tuple[int, int]]], wish: int | None) -> int:
    """Return the index of the one scan among a file's (name, shape) images, passing over labels and previews."""
    if wish is not None:
        if wish >= len(images):
            raise PlaqueError(f"{name} has no series {wish}; it holds {len(images)}, counted from 0.", "unsupported")
        return wish
    areas = {i: math.prod(shape) for i, (title, shape) in enumerate(images) if not _NOT_A_SCAN.search(title)}
    scans = [i for i, area in areas.items() if area > max(areas.values()) / 10] or [0]
    if len(scans) > 1:
        raise PlaqueError(f"{name} holds {len(scans)} scans; choose one of {scans} with --series.", "ambiguous")
    return scans[0]

"""Leica SCN: scanned regions that lie on a larger glass. OpenSlide gives the metadata; tiles are read directly."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from threading import local
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile

from plaque_core.histology.settings import SlideSettings
from plaque_core.histology.slides.channels import check_planes
from plaque_core.histology.slides.slide import DamagedTile, Level, Slide, downsample_between
from plaque_core.histology.slides.stored import SharedFile
from plaque_core.histology.slides.tiff_tiles import TiffTiles
from plaque_core.histology.slides.vendors import open_vendor
from plaque_core.histology.slides.windows import blank

_CACHED_COLUMNS = 16384  # two rows of the stored tiles under a block


class _Region(NamedTuple):
    levels: dict[tuple[float, float], Level]
    """By their factors."""
    corner_nm: tuple[int, int]
    pixel_nm: float


def open_leica(tiff: TiffFile, file: SharedFile, settings: SlideSettings) -> Slide:
    slide = open_vendor(Path(file.name), settings)
    glass = ElementTree.fromstring(tiff.pages.first.description).findall("{*}collection")[0]
    regions = [_region(tiff, file, image) for image in glass.findall("{*}image") if _is_scan(image, glass)]
    pixel_nm, levels = min(region.pixel_nm for region in regions), []
    corners = np.array([region.corner_nm for region in regions]) / pixel_nm
    for factors in regions[0].levels:
        if all(factors in region.levels for region in regions):
            shape = math.ceil(slide.shape[0] / factors[0]), math.ceil(slide.shape[1] / factors[1])
            placed = zip(regions, (corners / factors).astype(int).tolist(), strict=True)
            levels.append(_canvas(shape, [(region.levels[factors], top, left) for region, (top, left) in placed]))
    return replace(slide, levels=tuple(levels), reader="tifffile")


def _is_scan(image: ElementTree.Element, glass: ElementTree.Element) -> bool:
    view = image.findall("{*}view")[0]
    macro = all(int(view.attrib[f"offset{a}"]) == 0 and view.get(f"size{a}") == glass.get(f"size{a}") for a in "XY")
    return not macro and image.findtext("{*}scanSettings/*/{*}illuminationSource") == "brightfield"


def _region(tiff: TiffFile, file: SharedFile, image: ElementTree.Element) -> _Region:
    view, stored = image.findall("{*}view")[0].attrib, image.findall("{*}pixels/{*}dimension")
    check_planes(file.name, len({each.get("z", "0") for each in stored}))  # OpenSlide would take the first
    pages = [tiff.pages[int(each.attrib["ifd"])].aspage() for each in stored]
    pages.sort(key=lambda page: -page.imagewidth)
    shapes, levels = [(page.imagelength, page.imagewidth) for page in pages], dict[tuple[float, float], Level]()
    for page, shape in zip(pages, shapes, strict=True):
        factors = downsample_between(shapes[0], shape)
        levels.setdefault(factors, TiffTiles(file, [page], None).level(factors))
    return _Region(levels, (int(view["offsetY"]), int(view["offsetX"])), int(view["sizeX"]) / shapes[0][1])


def _canvas(shape: tuple[int, int], placed: list[tuple[Level, int, int]]) -> Level:
    """Lay levels at their (top, left). Where they overlap, the first shows."""
    (height, width), thread = placed[0][0].tile_shape, local()

    def stored(index: int, row: int, column: int) -> np.ndarray | None:
        return placed[index][0].read_tile(row, column)

    def read_tile(row: int, column: int) -> np.ndarray | None:
        if not hasattr(thread, "stored"):  # a stored tile lies under four of the canvas's
            thread.stored = lru_cache(max(4, _CACHED_COLUMNS // width))(stored)
        out = None
        for index, (level, top, left) in reversed(list(enumerate(placed))):
            rows = _overlaps(row * height - top, height, level.tile_shape[0], level.shape[0])
            columns = _overlaps(column * width - left, width, level.tile_shape[1], level.shape[1])
            for (y, from_y, to_y), (x, from_x, to_x) in product(rows, columns):
                if (tile := thread.stored(index, y, x)) is not None:
                    if tile.shape[0] < from_y.stop or tile.shape[1] < from_x.stop:
                        raise DamagedTile("a tile is too small")
                    out = blank((height, width)) if out is None else out
                    out[to_y, to_x] = tile[from_y, from_x]
        return out

    return Level(shape, (height, width), read_tile, placed[0][0].downsample)


def _overlaps(start: int, length: int, tile: int, size: int) -> list[tuple[int, slice, slice]]:
    """Along one axis, return each tile that a span meets, and where they overlap in the tile and in the span."""
    first, last, found = max(start, 0), min(start + length, size), []
    for index in range(first // tile, -(-last // tile)) if first < last else ():
        low, high = max(first, index * tile), min(last, (index + 1) * tile)
        found.append((index, slice(low - index * tile, high - index * tile), slice(low - start, high - start)))
    return found

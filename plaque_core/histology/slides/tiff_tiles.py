"""Decode the stored tiles and strips of one TIFF level."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffFrame, TiffPage

from plaque_core import jpeg
from plaque_core.errors import PlaqueError
from plaque_core.histology.slides.pixels import to_rgba
from plaque_core.histology.slides.slide import DamagedTile, Level, array_level, check_depth, check_whole, decoded_once
from plaque_core.histology.slides.stored import SharedFile, decode_jpeg
from plaque_core.histology.slides.tiff_colours import JPEG_2000, Colours, check_colours

_LOSSLESS = (COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
_HEADER_BYTES = 2**17
_SMALL_PIXELS = 2**20
_BAND_ROWS = 16
_BAND_PIXELS = 2**18  # small enough for the allocator to reuse its memory


class TiffTiles:
    """The tiles of one page, or of one page for each channel."""

    def __init__(self, file: SharedFile, pages: Sequence[TiffPage | TiffFrame], bit_depth: int | None) -> None:
        self._file = file
        page: Any = pages[0].keyframe
        self._page = page
        _check(file, pages)
        self._decode = page.decode
        self._bit_depth = bit_depth if page.bitspersample > 8 else 8
        self._colours = Colours(page, len(pages), self._bit_depth)
        self._shape = _shape(file, page)
        self._tile_shape = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
        self._grid = [math.ceil(size / tile) for size, tile in zip(self._shape, self._tile_shape, strict=True)]
        self._planes = [(each, plane * math.prod(self._grid)) for each in pages for plane in range(page.shaped[0])]
        if len(page.dataoffsets) < page.shaped[0] * math.prod(self._grid):
            raise PlaqueError(f"{file.name} is damaged: it lists fewer tiles than its size needs.", "damaged")
        self._raw = all(map(_is_raw, pages))
        self._plain_jpeg = page.compression == COMPRESSION.JPEG and page.bitspersample == 8 and not page.extrasamples
        self._plain_bytes = _is_plain_bytes(page)
        self._jpeg_start = _jpeg_start(file, page) if self._plain_jpeg else b""

    def level(self, downsample: tuple[float, float]) -> Level:
        height, width = self._shape
        get: Callable[[slice, slice], np.ndarray]
        if self._raw:
            get, tile_shape = self._raw_rows, (max(1, _BAND_PIXELS // width), width)
        elif self._has_thin_strips():
            get, tile_shape = self._strips, (_BAND_ROWS // self._tile_shape[0] * self._tile_shape[0], width)
        else:
            check_whole(self._file.name, self._tile_shape)
            if self._grid != [1, 1] or height * width <= _SMALL_PIXELS:
                return Level(self._shape, self._tile_shape, self._read_tile, downsample)
            get, tile_shape = decoded_once(self._file.name, lambda: self._samples(0)), (512, 512)
        level = array_level(self._file.name, get, self._shape, bit_depth=self._bit_depth, tile_shape=tile_shape)
        return Level(self._shape, tile_shape, level.read_tile, downsample)

    def _read_tile(self, row: int, column: int) -> np.ndarray | None:
        index, (page, _) = row * self._grid[1] + column, self._planes[0]
        if not page.databytecounts[index] or not page.dataoffsets[index]:
            if self._page.is_svs:
                raise DamagedTile("the encoder dropped it")
            return None
        if self._plain_jpeg and len(self._planes) == 1 and self._page.photometric != PHOTOMETRIC.MINISWHITE:
            return self._segment(page, index, "RGBA")
        return to_rgba(check_depth(self._file.name, self._samples(index), self._bit_depth), self._bit_depth)

    def _samples(self, index: int) -> np.ndarray:
        mode = "RGB" if self._page.shaped[-1] == 3 else "GRAY"
        return self._colours.of([self._segment(page, first + index, mode) for page, first in self._planes])

    def _has_thin_strips(self) -> bool:
        """Whether handling each strip as a tile would cost more than decoding it."""
        complete = (all(page.databytecounts) and all(page.dataoffsets) for page, _ in self._planes)
        return self._plain_bytes and not self._page.is_tiled and 2 * self._tile_shape[0] <= _BAND_ROWS and all(complete)

    def _strips(self, rows: slice, columns: slice) -> np.ndarray:
        step = self._tile_shape[0]
        indices = range(rows.start // step, min(rows.stop // step, self._grid[0]))
        return np.concatenate([self._samples(index) for index in indices])

    def _raw_rows(self, rows: slice, columns: slice) -> np.ndarray:
        page, (height, width) = self._page, self._shape
        dtype, count = np.dtype(page.dtype).newbyteorder(page.parent.byteorder), min(rows.stop, height) - rows.start
        line = width * page.shaped[-1] * dtype.itemsize
        starts = [each.dataoffsets[first] + rows.start * line for each, first in self._planes]
        planes = [np.frombuffer(self._file.read(start, count * line), dtype) for start in starts]
        return self._colours.of([plane.reshape(count, width, -1) for plane in planes])

    def _segment(self, page: TiffPage | TiffFrame, index: int, mode: str) -> np.ndarray:
        data = self._file.read(page.dataoffsets[index], page.databytecounts[index])
        if self._plain_jpeg:  # NDPI has runs of blocks between restart markers, with no header
            header, view = self._page.jpegheader, memoryview(data)
            return decode_jpeg(header, view[:-2], mode) if header else decode_jpeg(self._jpeg_start, view[2:], mode)
        try:
            if self._page.compression in JPEG_2000:
                return self._colours.decode_jpeg_2000(data)
            if self._plain_bytes and (unpacked := self._unpacked(data)) is not None:
                return unpacked
            samples = self._decode(data, index, jpegtables=self._page.jpegtables)[0]
            _check_length(self._page, data, samples)
        except (ValueError, RuntimeError) as error:
            raise DamagedTile(error) from error
        return np.asarray(samples[0])

    def _unpacked(self, data: bytes) -> np.ndarray | None:
        """Return a tile of full length. It is decompressed once, where `_check_length` may have to do it again."""
        page, shape = self._page, (*self._tile_shape, self._page.shaped[-1])
        samples = np.frombuffer(TIFF.DECOMPRESSORS[page.compression](data, out=math.prod(shape)), np.uint8)
        if samples.size != math.prod(shape):
            return None
        return np.asarray(TIFF.UNPREDICTORS[page.predictor](samples.reshape(shape), axis=-2))


def _first_header(file: SharedFile, page: TiffPage) -> bytes:
    index = next((index for index, count in enumerate(page.databytecounts) if count), 0)
    return file.read(page.dataoffsets[index], min(page.databytecounts[index], _HEADER_BYTES))


def _shape(file: SharedFile, page: TiffPage) -> tuple[int, int]:
    """In NDPI, a level of one piece may be rounded one way in its tags and the other in its JPEG."""
    if not (page.is_ndpi and page.compression == COMPRESSION.JPEG and len(page.dataoffsets) == 1) or page.is_tiled:
        return page.imagelength, page.imagewidth
    height, width, *_ = simplejpeg.decode_jpeg_header(_first_header(file, page))
    return min(page.imagelength, height), min(page.imagewidth, width)


def _jpeg_start(file: SharedFile, page: TiffPage) -> bytes:
    """Return what each tile lacks: the page's tables, and the word that its samples are RGB."""
    tables = (page.jpegtables or b"")[2:].rpartition(jpeg.END)[0]
    rgb = page.photometric == PHOTOMETRIC.RGB and page.shaped[-1] == 3
    rgb = rgb and jpeg.can_be_rgb(page.jpegheader or jpeg.START + tables + _first_header(file, page)[2:])
    return jpeg.START + jpeg.AS_RGB * rgb + tables


def _is_raw(page: TiffPage | TiffFrame) -> bool:
    """Whether its rows lie one after another, as they are."""
    key: Any = page.keyframe
    ends = np.add(page.dataoffsets, page.databytecounts)
    plain = not key.is_tiled and key.is_contiguous and key.predictor == 1 and key.fillorder == 1
    return plain and np.array_equal(ends[:-1], page.dataoffsets[1:])


def _is_plain_bytes(page: TiffPage) -> bool:
    """Whether decompressing, and undoing the predictor, gives its samples."""
    return page.compression in _LOSSLESS and page.bitspersample == 8 and page.fillorder == 1 and page.predictor <= 2


def _check_length(page: TiffPage, data: bytes, samples: np.ndarray) -> None:
    """Newer tifffile fills up a short tile and only logs it. Only a tile that ends flat can have been filled."""
    end = samples[0, -1, -2:]
    flat = not end[-1, -1] or end[0, -1] == end[-1, -1]
    if flat and page.compression not in TIFF.IMAGE_COMPRESSIONS and page.fillorder == 1:
        size = len(TIFF.DECOMPRESSORS[page.compression](data))
        if size < samples.size * page.bitspersample // 8:
            raise DamagedTile(f"a tile ends after {size:,} bytes")


def _check(file: SharedFile, pages: Sequence[TiffPage | TiffFrame]) -> None:
    page: Any = pages[0].keyframe
    check_colours(file.name, page)
    if page.compression not in TIFF.DECOMPRESSORS:
        cause = f"compression {getattr(page.compression, 'name', page.compression)}, which cannot be decoded"
        raise PlaqueError(f"{file.name} uses {cause}; save it with Deflate, LZW or JPEG.", "unsupported")
    check_data(file, pages)
    if _is_raw(page) and page.dataoffsets[0] + page.nbytes > file.size:
        raise PlaqueError(f"{file.name} is damaged: it holds fewer pixels than its size needs.", "damaged")


def check_data(file: SharedFile, pages: Sequence[TiffPage | TiffFrame]) -> None:
    """Refuse a file that ends before the tiles of these pages do."""
    end = max(np.add(each.dataoffsets, each.databytecounts, dtype=np.int64).max() for each in pages)
    if end > file.size:
        raise PlaqueError(f"{file.name} is truncated: it has {file.size:,} bytes of at least {end:,}.", "truncated")

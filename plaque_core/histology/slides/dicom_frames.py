"""Decode the baseline JPEG frames of one DICOM file, which is one level."""

import math
import mmap
import re
import struct
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from plaque_core import jpeg
from plaque_core.errors import PlaqueError
from plaque_core.histology.slides.slide import DamagedTile, Level
from plaque_core.histology.slides.stored import SharedFile, decode_jpeg

END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
_ITEM = b"\xfe\xff\x00\xe0"
_ANY_JPEG, _BASELINE_JPEG = "1.2.840.10008.1.2.4.", "1.2.840.10008.1.2.4.50"
# Compressed files are always explicit little-endian, so these are found without parsing a sequence for every frame.
_PIXEL_DATA = re.compile(rb"\xe0\x7f\x10\x00O[BW]\0\0\xff\xff\xff\xff")
_POSITION = re.compile(rb"\x48\x00\x1e\x02SL\x04\x00(.{4})\x48\x00\x1f\x02SL\x04\x00(.{4})", re.DOTALL)
_EXTENDED_TABLE = b"\xe0\x7f\x01\x00OV\0\0"


def frame_level(path: Path, header: Any, header_end: int) -> Level | None:
    """Return the level, or None unless it is made of baseline JPEG frames on a grid."""
    syntax, rgb = header.file_meta.get("TransferSyntaxUID"), header.PhotometricInterpretation == "RGB"
    if not str(syntax).startswith(_ANY_JPEG):
        return None
    file = SharedFile(path)
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if (found := _PIXEL_DATA.search(data, header_end)) is None:
            return None
        between, start = data[header_end : found.start()], found.end()
    shape, tile = (header.TotalPixelMatrixRows, header.TotalPixelMatrixColumns), (header.Rows, header.Columns)
    count = int(header.get("NumberOfFrames") or 1)
    numbers = _frame_numbers(file.name, header, between, count, shape, tile)
    if numbers is None or syntax != _BASELINE_JPEG:
        return None
    # Without an offset table every frame must be visited, so that waits until the level is read.
    lock, bounds = Lock(), cache(partial(_bounds, file, between, start, count))

    def read_tile(row: int, column: int) -> np.ndarray | None:
        if (number := numbers[row, column]) < 0:
            return None
        with lock:
            first, last = bounds()[number : number + 2].tolist()
        return _decode(_fragments(file.read(first, last - first)), rgb, tile)

    return Level(shape, tile, read_tile)


def _frame_numbers(
    name: str, header: Any, between: bytes, count: int, shape: tuple[int, int], tile: tuple[int, int]
) -> np.ndarray | None:
    """Return the frame in each cell of the grid of tiles, and -1 where there is none."""
    grid = math.ceil(shape[0] / tile[0]), math.ceil(shape[1] / tile[1])
    positions = np.frombuffer(b"".join(row + column for column, row in _POSITION.findall(between)), "<i4")
    if not positions.size:
        if count > math.prod(grid):
            raise _layered(name)
        full = header.get("DimensionOrganizationType") == "TILED_FULL" and count == math.prod(grid)
        return np.arange(count).reshape(grid) if full else None
    cells, off_grid = np.divmod(positions.reshape(-1, 2) - 1, tile)
    if len(cells) != count or off_grid.any() or (cells < 0).any() or (cells >= grid).any():
        return None
    numbers = np.full(grid, -1)
    numbers[cells[:, 0], cells[:, 1]] = np.arange(count)
    if np.count_nonzero(numbers >= 0) < count:
        raise _layered(name)
    return numbers


def _layered(name: str) -> PlaqueError:
    """OpenSlide would show one of the layers, or a mixture, without a word."""
    cause = "several frames for one place, as focal planes or optical paths give; export the one to analyse"
    return PlaqueError(f"{name} has {cause}.", "unsupported")


def _bounds(file: SharedFile, between: bytes, start: int, count: int) -> np.ndarray:
    """Return where each frame starts in the file, and then the file's end."""
    size = int.from_bytes(file.read(start + 4, 4), "little")
    first, table = start + 8 + size, np.empty(0, np.int64)
    if size == 4 * count:
        table = np.frombuffer(file.read(start + 8, size), "<u4").astype(np.int64)
    elif (at := between.rfind(_EXTENDED_TABLE + struct.pack("<I", 8 * count))) >= 0:
        table = np.frombuffer(between, "<i8", count, at + 12)
    bounds = np.append(first + table, file.size)
    if bounds[0] != first or (np.diff(bounds) <= 0).any():  # no table, a damaged one, or one that wrapped at 4 GB
        bounds = np.array([*_frame_starts(file, first, count), file.size])
    if len(bounds) != count + 1:
        raise PlaqueError(f"{file.name} is damaged: {len(bounds) - 1} frames were found, not {count}.", "damaged")
    return bounds


def _frame_starts(file: SharedFile, at: int, count: int) -> list[int]:
    fragments, images = [], []
    while (item := file.read(at, 10)).startswith(_ITEM):
        fragments.append(at)
        if item[8:] == jpeg.START:
            images.append(at)
        at += 8 + int.from_bytes(item[4:8], "little")
    return fragments if len(fragments) == count else images


def _fragments(data: bytes) -> bytes:
    """Join the items that make up a frame."""
    parts, at = [], 0
    while data.startswith(_ITEM, at):
        first, at = at + 8, at + 8 + int.from_bytes(data[at + 4 : at + 8], "little")
        parts.append(data[first:at])
    if at != len(data) and not data.startswith(END_OF_FRAMES, at):
        raise DamagedTile("a frame is not as long as it says")
    return b"".join(parts)


def _decode(frame: bytes, rgb: bool, shape: tuple[int, int]) -> np.ndarray:
    """The DICOM header names the colour space, as OpenSlide has it. The frame's own markers would overrule that."""
    header, at = jpeg.START + (jpeg.AS_RGB if rgb and jpeg.can_be_rgb(frame) else jpeg.AS_YCBCR), 2
    while frame[at : at + 1] == b"\xff" and not frame.startswith(jpeg.SCAN, at):
        end = at + 2 + int.from_bytes(frame[at + 2 : at + 4])
        if frame[at + 1 : at + 2] == b"\xff":  # a fill byte
            end = at + 1
        elif frame[at + 1 : at + 2] not in (b"\xe0", b"\xee"):
            header += frame[at:end]
        at = end
    rgba = decode_jpeg(header, memoryview(frame)[at:], "RGBA")
    if rgba.shape[:2] != shape:
        raise DamagedTile(f"a frame has {rgba.shape[1]} × {rgba.shape[0]} pixels")
    return rgba

"""A slide without a pyramid is read twice, for its mask and for its texture. Slow tiles are decoded only once."""

import math
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from dataclasses import replace
from threading import Lock

import numpy as np

from plaque_core.histology.slides.slide import Level, TileReader

_PIXELS = range(2**22, 2**29)  # fewer take no time to decode, and more would need over 2 GB
_SHARE_OF_FREE_SPACE = 0.1


def kept(level: Level) -> Level:
    """Return the level with its decoded tiles kept in a nameless temporary file, if there is room to spare."""
    pixels = math.prod(level.shape)
    with suppress(OSError):  # no folder can be written to
        if pixels in _PIXELS and 4 * pixels < _SHARE_OF_FREE_SPACE * shutil.disk_usage(tempfile.gettempdir()).free:
            return replace(level, read_tile=_Kept(level.read_tile))
    return level


class _Kept:
    def __init__(self, decode: TileReader) -> None:
        self._decode, self._lock = decode, Lock()
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._places: dict[tuple[int, int], tuple[int, tuple[int, ...]]] = {}
        weakref.finalize(self, self._file.close)

    def __call__(self, row: int, column: int) -> np.ndarray | None:
        if place := self._places.get((row, column)):
            stored = np.empty(place[1], np.uint8)
            with self._lock:
                self._file.seek(place[0])
                if self._file.readinto(stored.data) == stored.size:
                    return stored
        if (tile := self._decode(row, column)) is not None:
            with self._lock, suppress(OSError):  # a disk that fills up only costs time
                offset = self._file.seek(0, os.SEEK_END)
                if self._file.write(tile.data) == tile.size:
                    self._places[row, column] = offset, tile.shape
        return tile

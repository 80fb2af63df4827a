"""Stored bytes: read by position, and decoded so that damage shows."""

import weakref
from pathlib import Path
from threading import Lock

import numpy as np
import simplejpeg

from plaque_core import jpeg
from plaque_core.histology.slides.slide import DamagedTile


class SharedFile:
    """A file that threads read by position. It closes when nothing refers to it."""

    def __init__(self, path: Path) -> None:
        self.name, self.size = str(path), path.stat().st_size
        self._file, self._lock = path.open("rb"), Lock()
        weakref.finalize(self, self._file.close)

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)


def decode_jpeg(header: bytes, rest: memoryview, mode: str) -> np.ndarray:
    """Decode a JPEG given in two parts. Its end marker may be missing, as some writers omit it."""
    try:  # libjpeg only warns of damage and paints it grey; strict makes that an error
        return simplejpeg.decode_jpeg(b"".join((header, rest, jpeg.END)), mode, strict=True)
    except ValueError as error:
        raise DamagedTile(error) from error

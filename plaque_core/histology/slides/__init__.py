"""File to `Slide`. Formats are told by their content, and each reader is imported only when it is needed."""

import struct
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from uuid import UUID, uuid4

import numpy as np

from plaque_core.errors import PlaqueError
from plaque_core.histology.inputs import first_dicom, is_zarr
from plaque_core.histology.settings import DEFAULT, SlideSettings
from plaque_core.histology.slides.arrays import slide_from_array
from plaque_core.histology.slides.slide import Level, Slide
from plaque_core.parallel import JOBS_AT_ONCE
from plaque_core.paths import check_there, is_dicom

__all__ = ["Slide", "open_slide", "slide_from_array"]

_MALFORMED = (ValueError, SyntaxError, LookupError, TypeError, ArithmeticError, RuntimeError, EOFError, struct.error)


def open_slide(path: str | Path, settings: SlideSettings = DEFAULT) -> Slide:
    """Open a slide without decoding it. A file that cannot be analysed raises `PlaqueError`."""
    check_there(path := Path(path))
    try:
        slide = _open(path, settings)
    except OSError as error:
        raise PlaqueError(f"{path} cannot be read: {error.strerror or error}.", "unreadable") from error
    except _MALFORMED as error:
        raise PlaqueError(f"{path} is truncated or damaged: {error}.", "damaged") from error
    afar = partial(_Afar, path.absolute(), settings.only(SlideSettings), uuid4())
    levels = tuple(replace(level, read_afar=afar(index)) for index, level in enumerate(slide.levels))
    if settings.pixel_size:
        slide = replace(slide, pixel_size_um=settings.pixel_size, pixel_size_source="given")
    return replace(slide, levels=levels)


@lru_cache(JOBS_AT_ONCE)
def _reopened(path: Path, settings: SlideSettings, opening: UUID) -> Slide:
    """Kept by `opening`, so that a distant worker never serves a file as it was in an earlier run."""
    return open_slide(path, settings)


@dataclass(frozen=True)
class _Afar:
    """Reads a level's tiles in another process, which opens the file when it first needs one."""

    path: Path
    settings: SlideSettings
    opening: UUID
    index: int

    @cached_property
    def _level(self) -> Level:
        return _reopened(self.path, self.settings, self.opening).levels[self.index]

    def __call__(self, row: int, column: int) -> np.ndarray | None:
        return self._level.read_tile(row, column)


def _open(path: Path, settings: SlideSettings) -> Slide:
    if is_zarr(path):
        from plaque_core.histology.slides.ome_zarr import open_ome_zarr

        return open_ome_zarr(path, settings)
    if path.is_dir():  # a DICOM slide, which any of its files opens
        if (file := first_dicom(path)) is None:
            raise PlaqueError(f"{path} is a folder that holds no slide.", "missing")
        return replace(_open(file, settings), name=str(path))
    with path.open("rb") as stream:
        start = stream.read(4)
    if not start:
        raise PlaqueError(f"{path} is empty (0 bytes).", "empty")
    if start.startswith((b"\x89PNG", b"\xff\xd8\xff")) and path.suffix.lower() != ".mrxs":  # which is a JPEG preview
        from plaque_core.histology.slides.pictures import open_jpeg, open_png

        return (open_png if start == b"\x89PNG" else open_jpeg)(path, settings)
    is_tiff = start in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    if is_dicom(path) and not (is_tiff and path.suffix.lower() in (".tif", ".tiff")):  # OpenSlide's rule for both
        from plaque_core.histology.slides.dicom import open_dicom

        return open_dicom(path, settings)
    if is_tiff:
        from plaque_core.histology.slides.tiff import open_tiff

        if slide := open_tiff(path, settings):
            return slide
    from plaque_core.histology.slides.vendors import open_vendor

    return open_vendor(path, settings)

"""DICOM slides: a folder with a file for each level. OpenSlide lists the levels, and decodes those that we do not."""

import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pydicom
from pydicom.filereader import read_partial

from plaque_core.errors import PlaqueError
from plaque_core.histology.inputs import series_files
from plaque_core.histology.settings import SlideSettings
from plaque_core.histology.slides.dicom_frames import END_OF_FRAMES, frame_level
from plaque_core.histology.slides.slide import Level, Slide, downsample_between, same_proportions
from plaque_core.histology.slides.vendors import open_vendor

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_PER_FRAME_GROUPS, _PIXEL_DATA = 0x5200_9230, 0x7FE0_0010


class _File(NamedTuple):
    path: Path
    header: Any
    """None if it cannot be parsed."""
    header_end: int


def open_dicom(path: Path, settings: SlideSettings) -> Slide:
    given = _file(path, _PER_FRAME_GROUPS)
    if _kind(given) not in (None, _WHOLE_SLIDE):
        raise PlaqueError(f"{path} is DICOM, but not a slide.", "unsupported")
    files = [given, *(_file(each, _PER_FRAME_GROUPS) for each in series_files(path) if each != path)]
    for file in files:  # OpenSlide passes over a level that is cut short, and would serve a coarser one as the finest
        if _is_cut_short(file.path):
            raise PlaqueError(f"{file.path} is truncated: it ends before its pixels do.", "truncated")
    if _kind(given) and "ImageType" not in given.header:
        raise PlaqueError(f"{path} is not a conformant DICOM slide: it has no ImageType.", "unsupported")
    slide = open_vendor(path, settings)
    found = [_level(files, level) for level in slide.levels]
    direct = [ours is not theirs for (ours, _), theirs in zip(found, slide.levels, strict=True)]
    reader = "DICOM frames" if all(direct) else "DICOM frames and OpenSlide" if any(direct) else slide.reader
    levels = (_placed(level, file, found[0][1]) for level, file in found)
    return replace(slide, levels=tuple(filter(None, levels)), reader=reader)


def _level(files: list[_File], listed: Level) -> tuple[Level, _File]:
    """Return the level, read directly if it can be, and its first file. OpenSlide joins one that has several."""
    copies = {file.header.get("SOPInstanceUID"): file for file in reversed(files) if _level_shape(file) == listed.shape}
    *others, file = copies.values()
    return (None if others else frame_level(*file)) or listed, file


def _placed(level: Level, file: _File, finest: _File) -> Level | None:
    """OpenSlide takes any image of the series for a reduction of the largest, by the ratio of their sizes.

    That misplaces a level that is padded to whole tiles, and mixes a second scanned area into the first.
    """
    full, shape, stated = _level_shape(finest), level.shape, _spacing(file) / _spacing(finest)
    factor = round(stated) if 0.5 < stated < math.inf and math.isclose(stated, round(stated), rel_tol=1e-3) else 0
    if factor > 1:
        rows, columns = (math.ceil(size / factor) for size in full)
        if shape == (rows + -rows % file.header.Rows, columns + -columns % file.header.Columns):
            return replace(level, shape=(rows, columns), downsample=(factor, factor))
    if same_proportions(full, shape):
        return replace(level, downsample=downsample_between(full, shape))
    if factor == 1:
        cause = f"scans of different areas, {finest.path.name} and {file.path.name}; give each a folder of its own"
        raise PlaqueError(f"{file.path.parent} holds {cause}.", "ambiguous")
    return None


def _level_shape(file: _File) -> tuple[int, int]:
    if _kind(file) != _WHOLE_SLIDE or "VOLUME" not in (file.header.get("ImageType") or ()):
        return 0, 0
    return file.header.get("TotalPixelMatrixRows"), file.header.get("TotalPixelMatrixColumns")


def _spacing(file: _File) -> float:
    try:
        return float(file.header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing[0]) or math.nan
    except (AttributeError, IndexError, TypeError):
        return math.nan


def _file(path: Path, before_tag: int) -> _File:
    with path.open("rb") as stream:
        try:
            header = read_partial(stream, stop_when=lambda tag, kind, length: tag >= before_tag)
        except (OSError, EOFError, ValueError, struct.error, pydicom.errors.BytesLengthException):
            header = None
        return _File(path, header, stream.tell())


def _kind(file: _File) -> str | None:
    return None if file.header is None else file.header.file_meta.get("MediaStorageSOPClassUID")


def _is_cut_short(path: Path) -> bool:
    size = path.stat().st_size
    with path.open("rb") as stream:
        stream.seek(size - len(END_OF_FRAMES))
        if stream.read() == END_OF_FRAMES:
            return False
        file = _file(path, _PIXEL_DATA)
        if _kind(file) and _kind(file) != _WHOLE_SLIDE:
            return False
        stream.seek(file.header_end)
        element = stream.read(12)
        if file.header is None or len(element) < 12:
            return True
        length = int.from_bytes(element[8:] if element[4:6] in (b"OB", b"OW") else element[4:8], "little")
        if length != 0xFFFFFFFF:
            return file.header_end + length > size
        while len(item := stream.read(8)) == 8 and item != END_OF_FRAMES:
            stream.seek(int.from_bytes(item[4:], "little"), 1)
        return item != END_OF_FRAMES

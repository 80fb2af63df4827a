"""The TIFF family: SVS, NDPI, Philips, OME-TIFF and plain TIFF. tifffile parses; tiles are read directly."""

import math
import re
import struct
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from plaque_core.errors import PlaqueError
from plaque_core.histology.settings import SlideSettings
from plaque_core.histology.slides.channels import check_channels, check_planes, fluorescence, rgb_order
from plaque_core.histology.slides.kept import kept
from plaque_core.histology.slides.slide import (
    Slide,
    believable,
    choose_scan,
    downsample_between,
    micrometres,
    same_proportions,
)
from plaque_core.histology.slides.stored import SharedFile
from plaque_core.histology.slides.tiff_colours import JPEG_2000, check_colours
from plaque_core.histology.slides.tiff_tiles import TiffTiles, check_data

_MAX_TAG_UM = 20  # coarser than this, a resolution tag is a screen's or a printer's: 1200 dpi is 21 µm
_SLOW = (COMPRESSION.LZW, *JPEG_2000)
_UM_PER_UNIT = {2: 25_400.0, 3: 10_000.0, 4: 1000.0, 5: 1.0}


def open_tiff(path: Path, settings: SlideSettings) -> Slide | None:
    """Return the slide, or None for the vendors whose tiles must be stitched, which OpenSlide does."""
    file = SharedFile(path)
    with TiffFile(path) as tiff:
        _check_complete(tiff, file)
        first = tiff.pages.first
        if tiff.is_scn:
            from plaque_core.histology.slides.leica import open_leica

            check_data(file, list(tiff.pages))
            return open_leica(tiff, file, settings)
        if _is_ventana(first) or first.software.startswith("MedScan"):
            check_data(file, list(tiff.pages))
            return None
        if first.software.startswith("Philips") and "DPUfsImport" in first.description:
            return _philips(tiff, file, settings)
        slide = _series(tiff, file, settings)
        return replace(slide, origin=_by_openslide(file, settings).origin) if tiff.is_avs else slide


def _series(tiff: TiffFile, file: SharedFile, settings: SlideSettings) -> Slide:
    index = _scan_index(tiff, file.name, settings.series)
    series, ome = tiff.series[index], _ome_pixels(tiff, index)
    _check_series(tiff, series, file.name)
    order, full = _channel_order(tiff, ome, file.name), _shape(series.keyframe)
    bit_depth = settings.bit_depth or int(ome.get("SignificantBits", series.keyframe.bitspersample))
    levels = tuple(
        TiffTiles(file, pages, bit_depth).level(downsample_between(full, _shape(pages[0].keyframe)))
        for pages in _pyramid(tiff, series, order)
    )
    if len(levels) == 1 and series.keyframe.compression in _SLOW and len(series.keyframe.dataoffsets) > 1:
        levels = (kept(levels[0]),)
    size, source = (None, "none") if settings.pixel_size else _pixel_size(tiff, series, ome.attrib, file.name)
    return Slide(file.name, levels, "tifffile", size, source if size else "none")


def _by_openslide(file: SharedFile, settings: SlideSettings) -> Slide:
    from plaque_core.histology.slides.vendors import open_vendor

    return open_vendor(Path(file.name), settings)


def _is_ventana(page: TiffPage) -> bool:
    """tifffile's test misses some, whose overlapping tiles would then pass for a plain image."""
    xmp = page.tags.valueof(700, b"")
    return page.is_bif or b"<iScan" in (xmp.encode() if isinstance(xmp, str) else bytes(xmp))


def _ome_pixels(tiff: TiffFile, index: int) -> ElementTree.Element:
    """Return a series' `Pixels` element, or an empty one. tifffile passes over images that the file lacks."""
    series = tiff.series[index]
    images = ElementTree.fromstring(tiff.ome_metadata or "").findall("{*}Image") if series.kind == "ome" else []
    if len(images) == len(tiff.series):
        return images[index].findall("{*}Pixels")[0]
    height, width = _shape(series.keyframe)
    named = [image for image in images if image.get("Name", "") == series.name]
    alike = [found for image in named for found in image.findall(f"{{*}}Pixels[@SizeX='{width}'][@SizeY='{height}']")]
    return alike[0] if len(alike) == 1 else ElementTree.Element("Pixels")


def _check_series(tiff: TiffFile, series: TiffPageSeries, name: str) -> None:
    page, sizes = series.keyframe, {a: n for a, n in zip(series.axes, series.shape, strict=True) if a not in "YX"}
    check_colours(name, page)
    rgba = page.photometric == PHOTOMETRIC.RGB and page.samplesperpixel == 4
    channels, samples = sizes.pop("C", 1), sizes.pop("S", 1)
    check_planes(name, math.prod(sizes.values()))
    check_channels(name, channels * samples - (rgba or any(page.extrasamples)))
    if series.kind == "qpi" and page.samplesperpixel == 1:
        raise fluorescence(name, f"{channels} separate channel(s)")
    if any(each is None or each.parent is not tiff for each in series.pages):
        raise PlaqueError(f"{name} keeps some planes in other files; export it as one file.", "unsupported")
    if series.is_truncated and channels > 1:
        cause = f"lists only 1 of its {channels} channels, as ImageJ does above 4 GB; export it as OME-TIFF"
        raise PlaqueError(f"{name} {cause}.", "unsupported")


def _channel_order(tiff: TiffFile, ome: ElementTree.Element, name: str) -> list[int] | None:
    """OME packs a channel's colour as signed RGBA, and ImageJ gives it a table that ends in it."""
    channels, tables = ome.findall("{*}Channel"), (tiff.imagej_metadata or {}).get("LUTs", ())
    colours = [f"{int(channel.get('Color', -1)) >> 8 & 0xFFFFFF:06x}" for channel in channels]
    colours = colours or [bytes(table[..., -1]).hex() for table in tables]
    return rgb_order(name, [channel.get("Name") or channel.get("Fluor", "") for channel in channels], colours)


def _pyramid(tiff: TiffFile, series: TiffPageSeries, order: list[int] | None) -> list[list[TiffPage | TiffFrame]]:
    """Return the pages of each level, finest first.

    tifffile links only levels of one constant factor, and in SVS only those that are not marked as reduced.
    """
    levels = [[page for page in level if page is not None] for level in series.levels]
    if len(levels[0]) > 1:
        return [[pages[index] for index in order] if order and len(order) == len(pages) else pages for pages in levels]
    if series.kind in ("generic", "svs") and series.keyframe.index == 0:
        later = takewhile(lambda page: page.is_reduced or not page.is_tiled, (p.aspage() for p in tiff.pages[1:]))
        levels += [[page] for page in later if page.is_tiled and _is_reduction(page, series.keyframe)]
    by_width = {_shape(pages[0].keyframe)[1]: pages for pages in reversed(levels)}
    levels = [by_width[width] for width in sorted(by_width, reverse=True)]
    return _before_a_gap(levels) if series.kind == "svs" else levels


def _before_a_gap(levels: list[list[TiffPage | TiffFrame]]) -> list[list[TiffPage | TiffFrame]]:
    """Aperio's encoder may drop a tile, and spoil those that are reduced from it. OpenSlide redraws them all."""
    return list(takewhile(lambda pages: all(pages[0].databytecounts), levels)) or levels[:1]


def _is_reduction(page: TiffPage, full: TiffPage) -> bool:
    alike = page.dtype == full.dtype and page.samplesperpixel == full.samplesperpixel
    return alike and page.imagewidth < full.imagewidth and same_proportions(_shape(full), _shape(page))


def _shape(page: Any) -> tuple[int, int]:
    return page.imagelength, page.imagewidth


def _check_complete(tiff: TiffFile, file: SharedFile) -> None:
    """tifffile only logs a chain of pages that runs off the end of the file."""
    size = tiff.tiff.offsetsize
    link = file.read(tiff.pages.next_page_offset or file.size, size) if len(tiff.pages) else b""
    if len(link) < size or struct.unpack(tiff.tiff.offsetformat, link)[0] >= file.size:
        raise PlaqueError(f"{file.name} is truncated: its pages run past its {file.size:,} bytes.", "truncated")
    first = tiff.pages.first
    entries = struct.unpack(tiff.tiff.tagnoformat, file.read(first.offset, tiff.tiff.tagnosize))[0]
    for index in range(entries if len(first.tags) < entries else 0):  # it also drops tags, such as the pixel size
        entry = file.read(first.offset + tiff.tiff.tagnosize + index * tiff.tiff.tagsize, tiff.tiff.tagsize)
        code, kind, count, value = struct.unpack(tiff.tiff.tagheaderformat, entry)
        end = int.from_bytes(value, "little" if tiff.byteorder == "<" else "big") + count
        if code not in first.tags and kind in TIFF.DATA_FORMATS and end > file.size:
            raise PlaqueError(f"{file.name} is truncated: its tags run past its {file.size:,} bytes.", "truncated")


def _scan_index(tiff: TiffFile, name: str, wish: int | None) -> int:
    if wish is None and tiff.series[0].kind in ("svs", "ndpi", "qpi"):
        return 0
    largest = max(series.size for series in tiff.series)
    titles = ["preview" if each.keyframe.is_reduced and each.size < largest else each.name for each in tiff.series]
    return choose_scan(name, [(title, _shape(s.keyframe)) for title, s in zip(titles, tiff.series, strict=True)], wish)


def _pixel_size(tiff: TiffFile, series: TiffPageSeries, ome: dict[str, str], name: str) -> tuple[float | None, str]:
    page = series.keyframe
    if "PhysicalSizeX" in ome:
        axes = "Y" if "PhysicalSizeY" in ome else "X", "X"
        sizes = [micrometres(float(ome[f"PhysicalSize{a}"]), ome.get(f"PhysicalSize{a}Unit", "µm")) for a in axes]
        return believable(name, sizes[0], sizes[1]), "OME metadata"
    if tiff.is_svs:  # the thumbnail repeats the description of the scan
        found = re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+(?:[eE][-+]?\d+)?)", page.description)
        size = float(found[1].replace(",", ".")) if found and page.index == 0 else None
        return believable(name, size, size), "Aperio description"
    per_column, per_row = page.resolution
    unit = micrometres(1, (tiff.imagej_metadata or {}).get("unit")) or _UM_PER_UNIT.get(page.resolutionunit)
    if not (unit and per_row and per_column):
        return None, "none"
    return believable(name, unit / per_row, unit / per_column, at_most=_MAX_TAG_UM), "TIFF resolution tag"


def _philips(tiff: TiffFile, file: SharedFile, settings: SlideSettings) -> Slide:
    """Levels are padded to whole tiles, so their factors come from the metadata, as OpenSlide reads it."""
    pages = [page for page in (page.aspage() for page in tiff.pages) if page.is_tiled]
    stored, slide = [TiffTiles(file, [page], None) for page in pages], _by_openslide(file, settings)
    levels = []
    for tiles, known in zip(stored, slide.levels, strict=True):
        level = tiles.level(known.downsample)
        levels.append(replace(level, shape=(min(level.shape[0], known.shape[0]), min(level.shape[1], known.shape[1]))))
    return replace(slide, levels=tuple(levels), reader="tifffile")

"""DICOM stills and loops. Only tags that describe pixels are ever read."""

from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import pixels as dicom_pixels
from pydicom import uid

from plaque_core.errors import PlaqueError
from plaque_core.ultrasound.scans import dicom_jpeg
from plaque_core.ultrasound.scans.scan import Region, Scan, believable, check_frame, check_size, scan_from_array

_TWO_DIMENSIONAL, _CENTIMETRES = 1, 3  # PS3.3 C.8.5.5.1.1 and C.8.5.5.1.15
_PALETTES = [f"{colour}PaletteColorLookupTableData" for colour in ("Red", "Green", "Blue", "Alpha")]
_COLOURS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422")
_JPEG_2000_COLOURS = ("YBR_ICT", "YBR_RCT")


def read_dicom(path: Path, frame: int, bit_depth: int | None = None) -> Scan:
    try:
        with path.open("rb") as file:
            return _read(file, frame, bit_depth)
    except PlaqueError:
        raise
    except Exception as error:  # pydicom and its decoders raise errors of many kinds on a damaged file
        cause = " ".join(str(error).split())[:200].rstrip(".")
        raise PlaqueError(f"{path} cannot be decoded as DICOM: {cause}.", "unreadable") from error


def _read(file: BinaryIO, frame: int, bit_depth: int | None) -> Scan:
    header = pydicom.dcmread(file, stop_before_pixels=True)
    _check(file.name, header)
    frames, bits = int(header.get("NumberOfFrames") or 1), header.BitsStored
    check_frame(file.name, frame, frames)
    if (syntax := header.file_meta.TransferSyntaxUID) in dicom_jpeg.SYNTAXES:
        pixels = dicom_jpeg.read_frame(file, header, frame, frames)
    else:  # YBR arrives as RGB
        pixels = dicom_pixels.pixel_array(pydicom.dcmread(file.name) if syntax.is_deflated else file, index=frame)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        pixels = _palette(header)[pixels]
    scan = scan_from_array(pixels, bit_depth=bits if bits < 16 else bit_depth, name=file.name)  # converters all say 16
    if header.PhotometricInterpretation == "MONOCHROME1":
        scan = replace(scan, grey=255 - scan.grey)
    regions, uncalibrated = _regions(header)
    aspect = _aspect(header, regions)
    return replace(scan, regions=regions, uncalibrated=uncalibrated, aspect=aspect, frame=frame, frames=frames)


def _check(name: str, header: pydicom.Dataset) -> None:
    """pydicom hands over other colour models and shifted bits as they are stored."""
    if "Rows" not in header:
        raise PlaqueError(f"{name} is DICOM but holds no image.", "unsupported")
    syntax, colours, bits = header.file_meta.TransferSyntaxUID, header.PhotometricInterpretation, header.BitsStored
    if syntax in uid.MPEGTransferSyntaxes:
        raise PlaqueError(f"{name} is compressed as video; export it as JPEG, RLE or uncompressed.", "unsupported")
    if colours not in _COLOURS + _JPEG_2000_COLOURS * (syntax in uid.JPEG2000TransferSyntaxes):
        raise PlaqueError(f"{name} stores its colours as {colours}; export it as RGB or monochrome.", "unsupported")
    check_size(name, (header.Rows, header.Columns))
    if not 8 <= bits <= 16:
        raise PlaqueError(f"{name} has {bits} bits a sample, but 8 to 16 are needed.", "bit_depth")
    if not syntax.is_compressed and bits <= (header.get("HighBit") or 0) < header.BitsAllocated:
        raise PlaqueError(f"{name} keeps its {bits} bits at the high end of each sample; export it anew.", "bit_depth")


def _palette(header: pydicom.Dataset) -> np.ndarray:
    """Return each stored value's colour in 8 bits."""
    entries, first, _ = header.RedPaletteColorLookupTableDescriptor
    entries, order = entries or 2**16, "<" if header.file_meta.TransferSyntaxUID.is_little_endian else ">"
    for name in filter(header.get, _PALETTES):  # pydicom presumes our byte order, and counts entries in their own type
        stored = np.frombuffer(header[name].value, f"{order}u{len(header[name].value) // entries}", entries)
        header[name].value = stored.astype(np.uint16).tobytes()
    table = dicom_pixels.apply_color_lut(np.arange(2**header.BitsStored).clip(max=first + entries - 1), header)
    return (table >> 8 if table.max() > 255 else table).astype(np.uint8)  # some 16-bit tables use only the low byte


def _aspect(header: pydicom.Dataset, regions: tuple[Region, ...]) -> float:
    """A file that has PixelSpacing need not have PixelAspectRatio (PS3.3 C.7.6.3). Both give the height first."""
    stated = [*(region.spacing_mm for region in regions), header.get("PixelAspectRatio"), header.get("PixelSpacing")]
    ratios = [pair[1] / pair[0] for pair in stated if np.shape(pair) == (2,) and all(pair)]
    return next((ratio for ratio in ratios if 0.1 <= ratio <= 10), 1.0)


def _regions(header: pydicom.Dataset) -> tuple[tuple[Region, ...], str]:
    """Return the 2-D regions in centimetres, and what to say if there are none."""
    regions = []
    for item in header.get("SequenceOfUltrasoundRegions") or ():
        left, top, right, bottom = (
            item.get(f"RegionLocation{end}") or 0 for end in ("MinX0", "MinY0", "MaxX1", "MaxY1")
        )
        if right > header.Columns or bottom > header.Rows:  # bounds are inclusive, but many scanners write the size
            return (), "its DICOM regions reach beyond the image, which must have been resized or cropped"
        units = item.get("PhysicalUnitsXDirection"), item.get("PhysicalUnitsYDirection")
        spacing = 10 * abs(item.get("PhysicalDeltaY") or 0), 10 * abs(item.get("PhysicalDeltaX") or 0)
        if item.get("RegionSpatialFormat") == _TWO_DIMENSIONAL and units == (_CENTIMETRES,) * 2 and believable(spacing):
            regions.append(Region(np.s_[top : bottom + 1, left : right + 1], spacing))
    unused = ", and its PixelSpacing is not trusted; give --pixel-size" if header.get("PixelSpacing") else ""
    return tuple(regions), f"it has no 2-D DICOM region with a believable scale{unused}"

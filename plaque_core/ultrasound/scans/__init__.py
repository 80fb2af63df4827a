"""A file to a `Scan`. What a file is follows from its content, not its name."""

from dataclasses import replace
from pathlib import Path

from plaque_core.errors import PlaqueError
from plaque_core.paths import check_there, is_dicom
from plaque_core.ultrasound.scans.pictures import read_picture
from plaque_core.ultrasound.scans.scan import Scan, scan_from_array

__all__ = ["Scan", "open_scan", "scan_from_array"]


def open_scan(path: str | Path, frame: int = 0, bit_depth: int | None = None) -> Scan:
    """Decode one frame, counted from 0, of a DICOM, PNG, TIFF, BMP or JPEG file."""
    check_there(path := Path(path))
    if not path.is_file():
        raise PlaqueError(f"{path} is {'a folder that holds no scan' if path.is_dir() else 'not a file'}.", "missing")
    if is_dicom(path):
        from plaque_core.ultrasound.scans.dicom import read_dicom

        return read_dicom(path, frame, bit_depth)
    pixels, frames = read_picture(path, str(path), frame, as_shown=True)
    return replace(scan_from_array(pixels, bit_depth=bit_depth, name=str(path)), frame=frame, frames=frames)

"""What kind of screen a file holds."""

from pathlib import Path

import pydicom
from PIL import Image

from plaque_core.paths import is_dicom
from plaque_core.report import Picture
from plaque_core.ultrasound.batch import Result
from plaque_core.ultrasound.inputs import Case
from plaque_core.ultrasound.scans import open_scan
from plaque_core.ultrasound.screens import has_colour, has_spectrum, is_tinted
from plaque_core.ultrasound.wall.artery import echo_box

_THUMBNAIL = (360, 280)


class Glance(Result):
    doppler: str
    """Empty for B-mode."""
    frames: int
    pixel_mm: float | None
    picture: Picture
    """Of the echo area alone, without the screen's lettering."""


def glance_at(case: Case) -> Glance:
    scan = open_scan(case.path)
    box, pixel_mm = echo_box(scan)
    image = Image.fromarray(scan.colour[box])
    image.thumbnail(_THUMBNAIL)
    flow = has_colour(scan, box) and not is_tinted(scan)
    doppler = "spectral Doppler" if has_spectrum(scan.grey) else "colour Doppler" if flow else ""
    return Glance(doppler=doppler, frames=scan.frames, pixel_mm=pixel_mm, picture=Picture.of(image, ""))


def tagged_id(path: Path) -> str:
    """DICOM's patient id, which is only compared with the spreadsheet's, and never kept."""
    if not is_dicom(path):
        return ""
    return str(
        pydicom.dcmread(path, specific_tags=["PatientID"], stop_before_pixels=True).get("PatientID") or ""
    ).strip()

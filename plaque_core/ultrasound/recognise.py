"""Tell ultrasound from histology, for a viewer that is given only a path. No measurement depends on it."""

from pathlib import Path

import numpy as np

from plaque_core.cases import read_cases
from plaque_core.errors import PlaqueError
from plaque_core.paths import is_dicom, is_table
from plaque_core.ultrasound.folders import PICTURE_SUFFIXES, scans_in, sop_class
from plaque_core.ultrasound.inputs import COLUMNS, listed_by

_MAX_BYTES = 20 * 2**20


def is_ultrasound(path: Path) -> bool:
    """Whether a path is a scan, a folder of scans, an ultrasound case table or a finished run of `measure`."""
    if path.is_dir():
        return listed_by(path)[0] != path or is_scan(next(scans_in(path, set()), path))
    try:
        return "slide" not in map(str.casefold, read_cases(path, COLUMNS)[0].cells) if is_table(path) else is_scan(path)
    except PlaqueError:
        return False


def is_scan(path: Path) -> bool:
    """A picture counts if it is mostly grey and mostly dark, as no stained section is."""
    if is_dicom(path):
        return "Microscop" not in sop_class(path)
    if path.suffix.lower() not in PICTURE_SUFFIXES or not path.is_file() or path.stat().st_size > _MAX_BYTES:
        return False
    from plaque_core.ultrasound.overlays import colour_percent
    from plaque_core.ultrasound.scans import open_scan

    try:
        scan = open_scan(path)
    except PlaqueError as error:
        return error.status == "bit_depth"
    return scan.grey.mean() < 128 and colour_percent(scan, np.ones(scan.grey.shape, bool)) < 40

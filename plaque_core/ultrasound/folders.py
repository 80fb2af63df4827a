"""The scans in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from plaque_core.paths import CLUTTER, check_there, is_dicom, is_folder
from plaque_core.runs import results_in

PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg")
OUTLINES_FOLDER = "plaque-outlines"


def scans_in(folder: Path, skipped: set[Path]) -> Iterator[Path]:
    """`skipped` gains the folders walked, against links back into the tree, and the results of earlier runs."""
    skipped.update([folder.resolve(), *results_in(folder.resolve())])
    for entry in sorted(folder.glob("*"), key=lambda entry: natural(entry.name)):
        if entry.name.startswith((*CLUTTER, OUTLINES_FOLDER)) or entry.resolve() in skipped:
            continue
        if entry.suffix == ".zarr":  # a slide, of very many files
            continue
        if entry.is_dir():
            yield from scans_in(entry, skipped) if os.access(entry, os.R_OK | os.X_OK) else [entry]
        elif entry.is_file() and is_dicom(entry):
            if not _holds_no_image(entry):
                yield entry
        elif entry.suffix.lower() in (*PICTURE_SUFFIXES, ".dcm"):
            yield entry


def readers_in(root: Path) -> list[str]:
    """Return who has a folder among the saved outlines. If those cannot be read, they must not pass for absent."""
    if not is_folder(root):
        return []
    check_there(root)
    return sorted(folder.name for folder in root.iterdir())


def natural(name: str) -> list[object]:
    """Sorts 2 before 10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"(\d+)", name))]


def sop_class(path: Path) -> str:
    """Return what kind of object a DICOM file holds, or nothing if it is damaged."""
    from pydicom.filereader import read_file_meta_info

    try:
        return read_file_meta_info(path).MediaStorageSOPClassUID.name
    except Exception:
        return ""


def _holds_no_image(path: Path) -> bool:
    """Such as a report. A damaged file is kept, so that it gets its refusal."""
    kind = sop_class(path)
    return "Storage" in kind and "Image" not in kind and "Volume" not in kind

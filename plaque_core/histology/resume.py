"""Keep each slide's features between runs, for as long as its files and the settings are the same."""

import os
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from plaque_core import __version__
from plaque_core.errors import PlaqueError
from plaque_core.histology.inputs import Case, relative_to
from plaque_core.histology.measured import Measured
from plaque_core.histology.settings import MeasureSettings
from plaque_core.histology.stored import RECORD, write_slide
from plaque_core.runs import checksum, digest, signature_of
from plaque_core.settings import Stored

_ORIGIN = "origin.json"
_SAMPLES, _SAMPLE_BYTES = 256, 4096


class _Origin(Stored):
    """Digests of what the features came from."""

    format_version: Literal[1] = 1
    files: str
    """Their paths, sizes and times: changed by any edit, but also by a move or a copy."""
    content: str
    """Their place beside the run, their sizes and samples of their bytes: not changed by a move or a copy."""
    own: str
    """The paths and times of the features themselves, which tell that the run was moved or copied."""


class Kept:
    """The features of one slide, at some patch sizes, in a run's work folder."""

    def __init__(self, work: Path, case: Case, settings: MeasureSettings, sizes: Sequence[int]) -> None:
        self._home, self._case, self._settings = work / digest(case.name), case, settings
        self._files = digest((case.include is None, case.signature(settings)))  # now, in case they change meanwhile
        self.folders = [self._home / digest((__version__, settings.replace(patch_size=size))) for size in sizes]

    def is_current(self) -> bool:
        with suppress(PlaqueError):
            origin = _Origin.read(self._home / _ORIGIN)
            if not all(folder.is_dir() for folder in self.folders):
                return False
            if origin.files == self._files:
                return True
            if origin.own != self._own() and origin.content == self._content():
                self._record()
                return True
        return False

    def write(self, slides: Sequence[Measured]) -> None:
        """The origin goes first and comes last, so that a kill never leaves anything that passes for current."""
        (self._home / _ORIGIN).unlink(missing_ok=True)
        shutil.rmtree(self._home, ignore_errors=True)
        for folder, measured in zip(self.folders, slides, strict=True):
            write_slide(folder, measured)
        self._record()

    def _record(self) -> None:
        _Origin(files=self._files, content=self._content(), own=self._own()).write(self._home / _ORIGIN)

    def _own(self) -> str:
        return digest(signature_of(sorted(self._home.glob(f"*/{RECORD}"))))

    def _content(self) -> str:
        case, parts = self._case, [part for part in self._case.parts if part.is_file()]
        sampled = [_sampled(part, max(1, _SAMPLES // len(parts))) for part in parts[:: len(parts) // _SAMPLES + 1]]
        others = case.include, case.exclude, case.saved_mask, *self._settings.weight_files
        whole = [checksum(file) if file and file.is_file() else None for file in others]
        place = relative_to(case.location, self._home)
        return digest((place, [part.stat().st_size for part in parts], sampled, whole))


def _sampled(path: Path, count: int) -> int:
    """A checksum of evenly spread pieces, since reading a whole slide can take longer than measuring it."""
    crc = 0
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        for start in range(0, size, max(_SAMPLE_BYTES, size // count)):
            file.seek(start)
            crc = zlib.crc32(file.read(_SAMPLE_BYTES), crc)
    return crc

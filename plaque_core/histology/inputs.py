"""Files, folders and case tables to a list of slides, each counted once and with an id of its own."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from plaque_core.cases import MISSING, Row, read_cases, spelt_alike
from plaque_core.errors import PlaqueError
from plaque_core.histology.settings import MeasureSettings, TextureSettings
from plaque_core.paths import CLUTTER, Inputs, as_paths, distinct_names, is_dicom, is_file, is_folder, is_table, located
from plaque_core.runs import digest, results_in, signature_of
from plaque_core.tables import write_workbook

SLIDE_SUFFIXES = (
    ".svs", ".ndpi", ".scn", ".mrxs", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".avs",
    ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".png", ".jpg", ".jpeg", ".dcm",
)  # fmt: skip
_UNREAD_SUFFIXES = (".isyntax", ".vsi", ".kfb", ".sdpc", ".nd2", ".lif")  # slides all the same: each gets its refusal
_SAVED_MASKS = "plaque-masks"
_SERIES_UID = 0x0020000E
_CATEGORIES = ("side", "group", "scanner", "batch")  # where NA is no value, as it is not in an id
_COLUMNS = ("slide", "patient", *_CATEGORIES, "pixel_size_um", "include", "exclude")

S = TypeVar("S", bound=MeasureSettings)


@dataclass(frozen=True)
class Case:
    """One slide of a study."""

    path: Path
    name: str = ""
    """Its id in tables, and its folder under `slides`."""
    about: dict[str, str] = field(default_factory=dict)
    """`patient`, `side`, `group` and any further columns of its case table."""
    pixel_size_um: float | None = None
    include: Path | None = None
    exclude: Path | None = None
    given: Path | None = field(default=None, compare=False)
    """The input that it came from: a case table, a folder or itself."""

    @property
    def location(self) -> Path:
        return located(self.path)

    @property
    def patient(self) -> str:
        """A slide without a patient counts as a patient of its own."""
        return self.about.get("patient") or self.name

    @property
    def table(self) -> Path | None:
        return self.given if self.given and is_table(self.given) else None

    @property
    def parts(self) -> list[Path]:
        """The files that hold its pixels."""
        return _parts(self.path)

    @property
    def saved_mask(self) -> Path:
        """Where a corrected mask is kept: beside the slide, or if that is read-only beside the case table."""
        folder, name = self.location.parent, f"{self.location.name}.png"
        if isinstance(series := _identity(self.path), tuple):  # whichever of its files, or their folder, was given
            folder, name = series[0], f"{digest(series[1])}.png"
        own = folder / _SAVED_MASKS / name
        if self.table is None:
            return own
        way = Path(relative_to(folder, self.table.parent))
        other = Path(self.table.parent, _SAVED_MASKS, way.relative_to(way.anchor).as_posix().replace("..", "_"), name)
        return other if is_file(other) or not (os.access(own, os.F_OK) or os.access(folder, os.W_OK)) else own

    def under(self, settings: S) -> S:
        """Return the settings with this slide's own pixel size."""
        return settings.replace(pixel_size=self.pixel_size_um or settings.pixel_size)

    def signature(self, settings: TextureSettings) -> list[tuple[str, int, int, int]]:
        """Changes whenever a file that the slide's features come from does."""
        masks = filter(None, (self.include, self.exclude, self.saved_mask))
        return signature_of([*self.parts, *masks, *settings.weight_files])


def find_cases(inputs: Inputs) -> list[Case]:
    """Return the slides in the order of their ids, whatever the order of the inputs."""
    listed: dict[object, Case] = {}
    loose: dict[object, Case] = {}
    for path in as_paths(inputs):
        if is_table(path):
            for row in read_cases(path, _COLUMNS):
                case = _listed(row)
                first = listed.setdefault(_identity(case.path), case)
                if replace(case, path=first.path) != first:
                    raise PlaqueError(f"{row} lists {case.path.name} again, with other values.")
        else:
            for slide in list(_walk(path, set())) or [path]:
                loose.setdefault(_identity(slide), Case(slide, given=path))
    cases = sorted((loose | listed).values(), key=lambda case: case.location)
    if not cases:
        raise PlaqueError("No slide was given.")
    names = distinct_names([case.location for case in cases])
    abouts = spelt_alike([case.about for case in cases], _COLUMNS)
    named = [replace(case, name=name, about=about) for case, name, about in zip(cases, names, abouts, strict=True)]
    return sorted(named, key=lambda case: case.name)


def unlisted(cases: Sequence[Case]) -> list[Path]:
    """Return the slide files that lie beside those of a case table, and are not in it."""
    known = {_identity(path) for case in cases for path in (case.path, case.include, case.exclude) if path}
    folders = sorted({case.path.parent for case in cases if case.table})
    files = [
        file
        for folder in filter(is_folder, folders)
        for file in sorted(folder.glob("*"))
        if not file.name.startswith(CLUTTER)
    ]
    return [file for file in files if file.suffix.lower() in SLIDE_SUFFIXES and _identity(file) not in known]


def start_table(path: Path, cases: Sequence[Case]) -> None:
    """Write a case table that lists the slides, for a person to fill in."""
    rows = [{"slide": relative_to(case.location, path.parent)} for case in cases]
    write_workbook(path, [name for name in _COLUMNS if name != "include"], rows)


def relative_to(path: Path, folder: Path) -> str:
    """Return the way from a folder to a path, with forward slashes. To another drive it is the absolute path."""
    path, folder = located(path), folder.resolve()
    return Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()


def is_zarr(path: Path) -> bool:
    return any(is_file(path / name) for name in (".zgroup", "zarr.json"))


def _listed(row: Row) -> Case:
    path, size = row.path("slide"), row.number_in("pixel_size_um")
    if path is None or row.cells.get("patient") == "":
        raise PlaqueError(f"{row} has no {'slide' if path is None else 'patient'}.")
    if size is not None and not 0.01 <= size <= 1000:
        raise PlaqueError(f"{row}: a pixel size of {size:g} µm is outside 0.01 to 1000.")
    about = {name: cell for name, cell in row.cells.items() if name not in ("slide", *_COLUMNS[-3:])}
    about |= {name: "" for name in about if name in _CATEGORIES and about[name].upper() in MISSING}
    return Case(path, "", about, size, row.path("include"), row.path("exclude"), row.table)


def _walk(path: Path, seen: set[Path]) -> Iterator[Path]:
    """`seen` holds the folders already walked, against links back into the tree, and the results of earlier runs."""
    if (path.resolve() if is_folder(path) else located(path)) in seen:
        return
    if not is_folder(path) or is_zarr(path) or not os.access(path, os.R_OK | os.X_OK):
        yield path
        return
    seen.update([path.resolve(), *results_in(path.resolve())])
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith(CLUTTER))
    dicoms = list(filter(is_dicom, entries))
    series = {_identity(file): file for file in reversed(dicoms)}
    is_one_slide = len(dicoms) > len(series) == 1 and not any(e.is_dir() and e.name != _SAVED_MASKS for e in entries)
    yield from [path] if is_one_slide else series.values()
    owned = {entry.stem for entry in entries if entry.suffix.lower() in (".mrxs", ".vms", ".vmu")}
    for entry in entries:
        suffix = entry.suffix.lower()
        part_of_another = suffix == ".jpg" and entry.stem.startswith(tuple(owned))
        if entry.is_dir():
            if entry.name not in (*owned, _SAVED_MASKS):
                yield from _walk(entry, seen)
        elif suffix in SLIDE_SUFFIXES + _UNREAD_SUFFIXES and not is_dicom(entry) and not part_of_another:
            yield from _walk(entry, seen)


def first_dicom(folder: Path) -> Path | None:
    return next(filter(is_dicom, sorted(folder.iterdir())), None) if os.access(folder, os.R_OK) else None


def _identity(path: Path) -> object:
    """The files of one DICOM series are one slide."""
    file = first_dicom(path) if is_folder(path) else path
    return (file.resolve().parent, uid) if file and (uid := _series_of(file)) else located(path)


def series_files(file: Path) -> list[Path]:
    """Return the files of its DICOM series. A damaged one stands alone, and is refused when it is opened."""
    uid = _series_of(file)
    return sorted(other for other in file.parent.glob("*") if _series_of(other) == uid) if uid else [file]


def _series_of(file: Path) -> bytes | None:
    """A folder may hold hundreds of series, so each header is read once."""
    try:
        stat = file.stat()
    except OSError:
        return None
    return _series_uid(file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(2**16)
def _series_uid(file: Path, *version: int) -> bytes | None:
    if not is_dicom(file):
        return None
    from pydicom.filereader import read_partial

    with suppress(Exception), file.open("rb") as stream:
        header = read_partial(stream, stop_when=lambda tag, *_: tag > _SERIES_UID)
        return header.get_item(_SERIES_UID).value  # as raw bytes, which are not validated
    return None


def _parts(path: Path) -> list[Path]:
    if is_folder(path):
        return sorted(path.rglob("*") if is_zarr(path) else filter(is_dicom, path.glob("*")))
    if path.suffix.lower() == ".mrxs":
        return [path, *sorted(path.with_suffix("").glob("*"))]
    if path.suffix.lower() in (".vms", ".vmu"):
        return sorted(file for file in path.parent.glob("*") if file.name.startswith(path.stem))
    return series_files(path)

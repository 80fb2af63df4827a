"""The output folder: one writer at a time, all-or-nothing results, and nothing of the user's ever lost.

Results are written to a staging folder and moved into place at the end, `status.csv` last. A ledger holds a checksum
of each file that was put there, which tells our files from the user's and from those that the user has edited.
"""

import hashlib
import json
import logging
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple, dataclass
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from plaque_core.errors import NothingAnalysed, PlaqueError, writing_in
from plaque_core.paths import check_name, is_file, is_folder
from plaque_core.settings import Settings, check_format
from plaque_core.tables import write_csv

_PRIVATE = ".plaque"
STATUS, SETTINGS, REPORT = "status.csv", "settings.toml", "report.html"
_SUPERSEDED = "superseded"
_LEDGER_VERSION = 1

log = logging.getLogger("plaque")
"""Each input's failure is logged here as an error when it happens."""
log.addHandler(logging.NullHandler())


@dataclass(frozen=True)
class Status:
    """One row of `status.csv`."""

    input: str
    status: str
    message: str
    name: str
    """The input's id in tables and folder names."""

    @property
    def ok(self) -> bool:
        return self.status == "ok"


@dataclass(frozen=True)
class Run:
    """A finished run."""

    folder: Path
    statuses: Sequence[Status]
    notes: Sequence[str] = ()
    """What there is to say of the run as a whole."""

    @property
    def failures(self) -> list[Status]:
        return [row for row in self.statuses if not row.ok]

    @property
    def tally(self) -> str:
        """How many inputs succeeded, as in "3 of 4"."""
        return f"{len(self.statuses) - len(self.failures)} of {len(self.statuses)}"


class OutputFolder:
    """Get one from `writing`."""

    def __init__(self, path: Path) -> None:
        self.path, self.staging, self.work = path, path / _PRIVATE / "staging", path / _PRIVATE / "work"
        self.precious: list[str] = []
        """Results that a commit must set aside instead of replacing."""
        self.outdated: list[str] = []
        """Results of a run inside this folder that the staged ones make untrue."""
        self._ledger_path = path / _PRIVATE / "ledger.json"
        try:
            ledger = json.loads(self._ledger_path.read_text("utf-8")) if self._ledger_path.exists() else {}
            check_format(self._ledger_path, ledger.get("format_version", _LEDGER_VERSION), _LEDGER_VERSION)
            self.files: dict[str, list[int]] = {name: list(sums) for name, sums in ledger.get("files", {}).items()}
            self.recipe: str | None = ledger.get("recipe")
            self.statuses = [Status(*map(str, row)) for row in ledger.get("statuses", [])]
            if any(Path(name).anchor or ".." in Path(name).parts for name in self.files):
                raise ValueError("it lists a file outside the folder")
        except (ValueError, TypeError, AttributeError) as error:
            raise PlaqueError(f"{self._ledger_path} is damaged: {error}; write to another folder.") from error

    def finished(self, recipe: str) -> Run | None:
        """Return the run that is here, if it had this recipe and no failure, and all its files are as they were."""
        run = Run(self.path, self.statuses)
        return run if recipe == self.recipe and not run.failures and all(map(self._intact, self.files)) else None

    def reserve(self, names: Sequence[str]) -> None:
        """Refuse now, before the long work, if a file of the user's has a name that the run will need."""
        for name in (STATUS, SETTINGS, *names):
            if (self.path / name).exists() and name not in self.files:
                raise PlaqueError(f"{self.path / name} was not written by plaque; move it or choose another folder.")

    def stage(self, name: str) -> Path:
        """Return where to write a result."""
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging / name

    def conclude(self, statuses: Sequence[Status], recipe: str | None, settings: Settings) -> Run:
        """Commit with the settings. If every input failed, `abandon` the run and raise `NothingAnalysed`."""
        if not any(row.ok for row in statuses):
            self.abandon(statuses, settings)
            raise nothing_analysed(statuses)
        self.stage(SETTINGS).write_text(settings.to_toml(), "utf-8")
        return self.commit(statuses, recipe)

    def abandon(self, statuses: Sequence[Status], settings: Settings) -> None:
        """Say what became of each input. Earlier results stay, with the settings that made them."""
        if self.files.keys() <= {STATUS, SETTINGS}:
            self.stage(SETTINGS).write_text(settings.to_toml(), "utf-8")
        self.commit(statuses, None, replace=False)

    def commit(self, statuses: Sequence[Status], recipe: str | None, *, replace: bool = True) -> Run:
        """Put the staged files in place. With `replace`, earlier results that this run does not renew are set aside.

        So are those that the user has edited, and those named in `precious`. Nothing is deleted.
        """
        write_csv(self.stage(STATUS), ["input", "status", "message", "name"], map(astuple, statuses))
        files = sorted(file for file in self.staging.rglob("*") if file.is_file())
        staged = {file.relative_to(self.staging).as_posix(): [checksum(file)] for file in files}
        self.reserve(list(staged))
        edited = [name for name in staged if name in self.files and (name in self.precious or not self._intact(name))]
        stale = [name for name in (*self.files, *self.outdated) if name not in staged] if replace else []
        self._set_aside(edited + stale)
        kept = {name: self.files[name] for name in sorted(self.files.keys() - stale)}
        self._record(kept | {name: kept.get(name, []) + sums for name, sums in staged.items()}, None, [])
        (self.path / STATUS).unlink(missing_ok=True)
        for name in sorted(staged, key=lambda name: name == STATUS):
            _move(self.staging / name, self.path / name)
        self._record(kept | staged, recipe, statuses)
        return Run(self.path, statuses)

    def _intact(self, name: str) -> bool:
        return (self.path / name).is_file() and checksum(self.path / name) in self.files[name]

    def _set_aside(self, names: list[str]) -> None:
        aside = next(folder for n in count(1) if not (folder := self.path / _SUPERSEDED / str(n)).exists())
        for name in names:
            if (self.path / name).is_file():
                _move(self.path / name, aside / name)
                with suppress(OSError):  # stops at the first folder that still holds something
                    for parent in Path(name).parents[:-1]:
                        (self.path / parent).rmdir()

    def _record(self, files: dict[str, list[int]], recipe: str | None, statuses: Sequence[Status]) -> None:
        ledger = {
            "format_version": _LEDGER_VERSION,
            "recipe": recipe,
            "files": files,
            "statuses": [*map(astuple, statuses)],
        }
        draft = self._ledger_path.with_suffix(".draft")
        draft.write_text(json.dumps(ledger), "utf-8")
        draft.replace(self._ledger_path)


@contextmanager
def writing(path: str | Path) -> Iterator[OutputFolder]:
    """Lock a folder for one run. The system frees the lock if the process is killed."""
    check_name(path := Path(path))
    with writing_in(path):
        (path / _PRIVATE).mkdir(parents=True, exist_ok=True)
        with _locked(path):
            folder = OutputFolder(path)
            shutil.rmtree(folder.staging, ignore_errors=True)
            try:
                yield folder
            finally:
                shutil.rmtree(folder.staging, ignore_errors=True)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        with FileLock(path / _PRIVATE / "lock", blocking=False):
            yield
    except Timeout as error:
        raise PlaqueError(f"{path} is being written by another run; wait for it or choose another folder.") from error


def results_in(path: Path) -> set[Path]:
    """Return what runs have written in a folder, so that their pictures are never taken for inputs."""
    if not is_folder(path / _PRIVATE):
        return set()
    files = [path / name for name in OutputFolder(path).files]
    return {path / _SUPERSEDED, *files, *(file.parent for file in files if file.name == ".zgroup")}


def digest(value: object) -> str:
    """A name for a recipe: for anything whose `repr` says all that matters about it."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def signature_of(files: Iterable[Path]) -> list[tuple[str, int, int, int]]:
    """Changes whenever one of the files does."""
    stats = [(str(file.resolve()), file.stat()) for file in files if is_file(file)]
    return [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]


def as_failure(error: Exception, source: object) -> PlaqueError:
    """No file, however it is broken, may stop the others, so any error becomes that input's row of `status.csv`."""
    if isinstance(error, PlaqueError):
        return error
    log.debug("Unexpected error", exc_info=error)
    return PlaqueError(f"{source} could not be analysed: {error!r}.", "error")


def nothing_analysed(statuses: Sequence[Status]) -> NothingAnalysed:
    first, *others = statuses
    return NothingAnalysed(first.message + " All the other inputs failed too." * bool(others), first.status)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)


def checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            crc = zlib.crc32(chunk, crc)
    return crc

"""What an input's path leads to, and names that tell inputs apart."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from plaque_core.errors import PlaqueError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
CLUTTER = (".", "__MACOSX", "@eaDir")
"""How the names start that operating systems leave in folders."""

Inputs = str | Path | Iterable[str | Path]


def as_paths(inputs: Inputs) -> list[Path]:
    return [Path(each) for each in ([inputs] if isinstance(inputs, str | Path) else inputs)]


def is_folder(path: Path) -> bool:
    """False behind a closed folder, where before Python 3.14 `Path.is_dir` raises and would stop a whole batch."""
    return os.path.isdir(path)  # noqa: PTH112


def is_file(path: Path) -> bool:
    """Likewise."""
    return os.path.isfile(path)  # noqa: PTH113


def check_there(path: Path) -> None:
    """Refuse what is missing, or a folder that is closed to this user, or what lies in one."""
    try:
        os.scandir(path).close() if is_folder(path) else path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise PlaqueError(f"{path} does not exist.", "missing") from error
    except OSError as error:
        raise PlaqueError(f"{path} cannot be read: {error.strerror}.", "unreadable") from error


def check_name(path: Path) -> None:
    """Tables hold Unicode only, and some archives unpack with their names in an older encoding."""
    if re.search("[\ud800-\udfff]", str(path)):
        raise PlaqueError(f"{str(path)!r} has a name that is not UTF-8; rename it.")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and not is_folder(path)


def is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM" and path.name.upper() != "DICOMDIR"
    except OSError:  # opening it as an image will name the cause
        return False


def located(path: Path) -> Path:
    """An absolute path that keeps a link's own name, since a study may name its files by links."""
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return each path's stem, lengthened by its extension or folders where two would be alike in any case."""
    for path in paths:
        check_name(path)
    stems = [
        Path(*path.parts[1:-1], path.name if is_folder(path) and path.suffix != ".zarr" else path.stem)
        for path in paths
    ]
    same_folder = Counter(str(stem).casefold() for stem in stems)
    parts = [
        (*stem.parts[:-1], path.name.replace(".", "_")) if same_folder[str(stem).casefold()] > 1 else stem.parts
        for path, stem in zip(paths, stems, strict=True)
    ]
    depths = [1] * len(paths)
    while True:
        names = ["_".join(each[-depth:]) for each, depth in zip(parts, depths, strict=True)]
        uses = Counter(name.casefold() for name in names)
        longer = [
            d + (uses[name.casefold()] > 1 and d < len(p)) for name, d, p in zip(names, depths, parts, strict=True)
        ]
        if longer == depths:
            return [f"{name}_{i + 1}" if uses[name.casefold()] > 1 else name for i, name in enumerate(names)]
        depths = longer

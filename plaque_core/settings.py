"""The base of all settings, and `settings.toml`."""

import json
import tomllib
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, TypeVar

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from plaque_core import __version__
from plaque_core.errors import PlaqueError

FORMAT_VERSION = 1
_LIBRARIES = (
    "imagecodecs",
    "numba",
    "numpy",
    "openslide-bin",
    "pillow",
    "pydicom",
    "scikit-image",
    "scikit-learn",
    "scipy",
    "simplejpeg",
    "tifffile",
)

S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    """Each field is at once a keyword, a command-line flag, a widget and a line of `settings.toml`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False, defer_build=True
    )

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with some fields changed."""
        try:
            return self.model_validate({**dict(self), **changes})
        except ValidationError as error:
            raise PlaqueError(explain(error)) from error

    def only(self, step: type[S]) -> S:
        """Return the fields that one step depends on."""
        return step(**{name: getattr(self, name) for name in step.model_fields})

    def to_toml(self) -> str:
        """Return the text of `settings.toml`, with the versions that computed the results."""
        versions = {"napari-plaque": __version__} | {name: version(name) for name in _LIBRARIES}
        values = self.model_dump(mode="json", exclude_none=True)
        return tomli_w.dumps({"format_version": FORMAT_VERSION, **values, "versions": versions})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a `settings.toml`. A field that it leaves out keeps its default."""
        try:
            values = tomllib.loads(Path(path).read_text("utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise PlaqueError(f"{path} cannot be read as a settings file: {error}.") from error
        values.pop("versions", None)
        check_format(path, values.pop("format_version", FORMAT_VERSION), FORMAT_VERSION)
        return cls._checked(path, values)

    @classmethod
    def _checked(cls, path: str | Path, values: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise PlaqueError(f"{path}: {explain(error)}") from error


class Machine(Settings):
    """Where the work is done. No result depends on it."""

    workers: int | None = Field(default=None, ge=1, le=1024)
    """Threads at work on the scans, or on each of up to four slides. By default, one for each core."""
    scheduler: str | None = None
    """Address of a dask.distributed scheduler to run the tasks on."""

    def placed(self, workers: Any) -> Any:
        """Return `Workers` that run here. Each further field of a subclass is one of theirs."""
        return replace(workers, count=self.workers or workers.count, **self.model_dump(exclude={"workers"}))


class Stored(Settings):
    """A result that is kept as readable JSON, with a format version."""

    def write(self, path: str | Path) -> None:
        draft = Path(f"{path}.draft")
        draft.write_text(
            json.dumps(self.model_dump(), indent=1, ensure_ascii=False) + "\n", "utf-8", "backslashreplace"
        )
        draft.replace(path)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            values = json.loads(Path(path).read_text("utf-8-sig"))
        except (OSError, ValueError, RecursionError) as error:
            raise PlaqueError(f"{path} cannot be read as JSON: {getattr(error, 'strerror', 0) or error}.") from error
        if not isinstance(values, dict) or "format_version" not in values:
            raise PlaqueError(f"{path} was not written by plaque: it has no format version.")
        check_format(path, values["format_version"], cls.model_fields["format_version"].default)
        return cls._checked(path, values)


def check_format(path: str | Path, found: object, known: int) -> None:
    """Refuse a stored file of a format that this release does not know."""
    if found != known:
        raise PlaqueError(f"{path} has format version {found}, and this release reads {known}; upgrade napari-plaque.")


def explain(error: ValidationError) -> str:
    """Return the first fault as one sentence."""
    fault = error.errors()[0]
    cause = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return f"{cause}."
    if fault["type"] in ("missing", "extra_forbidden"):
        return f"{fault['loc'][-1]} is {'missing' if fault['type'] == 'missing' else 'not a known name'}."
    return f"{fault['loc'][0]} = {str(fault['input'])[:60]} is not accepted: {cause}."

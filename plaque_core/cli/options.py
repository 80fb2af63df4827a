"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from plaque_core.settings import Machine, S, Settings

Out = Annotated[Path, Parameter(help="Folder for the results.")]
SettingsFile = Annotated[Path | None, Parameter(help="A settings.toml to start from. Flags override it.")]
Where = Annotated[Machine, Parameter(name="*", group="Machine")]
FLAGS = Parameter(name="*", group="Settings", consume_multiple=True)
"""Spreads a settings model into flat flags."""


def layered(preset: S, file: Path | None, flags: Settings | None) -> S:
    """Flags override the file, and the file the preset."""
    layers = [layer for layer in (preset.load(file) if file else None, flags) if layer]
    return preset.replace(**{name: getattr(layer, name) for layer in layers for name in layer.model_fields_set})

"""`run.json`: which slides a run holds, and where its typical patches lie."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from plaque_core.histology.cohort import Member
from plaque_core.histology.inputs import Case, relative_to
from plaque_core.paths import located
from plaque_core.runs import OutputFolder, Status
from plaque_core.settings import Settings, Stored

INDEX, MODEL, CLUSTERING, GALLERY = "run.json", "model.json", "clustering.json", "gallery.png"
VALIDATION = "validation"


class Typical(Settings):
    """One patch of the gallery."""

    cluster: int
    """Before any merging, so that the gallery stays true whatever is decided from it."""
    slide: str
    patient: str
    y: int
    x: int
    side: int
    """In level-0 pixels, like its corner."""
    cost: float
    """Lower is nearer the cluster's centre."""


class Listed(Settings):
    name: str
    location: str
    """The slide's absolute path when it was analysed."""
    about: dict[str, str]
    pixel_size_um: float | None = Field(default=None, ge=0.01, le=1000)
    include: str | None = None
    exclude: str | None = None
    given: str | None = None
    measured: bool = True


class Association(Settings):
    """How far clusters follow something other than tissue."""

    factor: Literal["slide", "scanner", "batch", "edge"]
    levels: int
    percent: float
    """Of the entropy of a patch's cluster: 0 if every level has the same composition, 100 if none shares a cluster."""
    p: float | None


class Index(Stored):
    format_version: Literal[1] = 1
    statuses: tuple[Status, ...]
    slides: tuple[Listed, ...]
    gallery: tuple[Typical, ...]
    """In the order of the tiles in `gallery.png`."""
    associations: tuple[Association, ...]
    relative: dict[str, str] = Field(default_factory=dict)
    """For each absolute path above, the way to it from the run's folder."""

    def case(self, listed: Listed, folder: Path) -> Case:
        """Return a slide with its files where they are now: moved along with the run, or else where they were."""

        def find(path: str) -> Path:
            moved = Path(os.path.normpath(folder.resolve() / self.relative.get(path, path)))
            return moved if os.path.exists(moved) or not os.path.exists(path) else Path(path)  # noqa: PTH110

        others = (find(path) if path else None for path in (listed.include, listed.exclude, listed.given))
        return Case(find(listed.location), listed.name, listed.about, listed.pixel_size_um, *others)


def write_index(
    folder: OutputFolder,
    statuses: Sequence[Status],
    members: Sequence[Member],
    gallery: Sequence[Typical] = (),
    associations: Sequence[Association] = (),
    unmeasured: Sequence[Case] = (),
) -> None:
    relative: dict[str, str] = {}

    def noted(path: Path | None) -> Any:
        if path:
            relative[str(located(path))] = relative_to(path, folder.path)
        return path and str(located(path))

    def listed(case: Case, measured: bool) -> Listed:
        paths = {name: noted(getattr(case, name)) for name in ("location", "include", "exclude", "given")}
        return Listed(name=case.name, about=case.about, pixel_size_um=case.pixel_size_um, measured=measured, **paths)

    slides = (*(listed(member.case, True) for member in members), *(listed(case, False) for case in unmeasured))
    Index(
        statuses=tuple(statuses),
        slides=slides,
        relative=relative,
        gallery=tuple(gallery),
        associations=tuple(associations),
    ).write(folder.stage(INDEX))

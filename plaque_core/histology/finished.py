"""A finished output folder, opened without recomputing anything."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from plaque_core.errors import PlaqueError
from plaque_core.histology.cohort import Member
from plaque_core.histology.index import CLUSTERING, GALLERY, INDEX, MODEL, Index
from plaque_core.histology.inputs import Case
from plaque_core.histology.model import ClusterModel, load_model
from plaque_core.histology.sampling import draw
from plaque_core.histology.scores import Clustering
from plaque_core.histology.settings import HistologySettings
from plaque_core.histology.stored import reading
from plaque_core.runs import SETTINGS, STATUS

if TYPE_CHECKING:
    from plaque_core.histology.sizes import Sweep


@dataclass(frozen=True)
class Finished:
    """What a run left. Parts that its command does not make are None."""

    folder: Path
    settings: HistologySettings
    index: Index
    cases: dict[str, Case]
    """By name: the measured slides, or all that were checked."""
    members: list[Member]
    model: ClusterModel | None
    clustering: Clustering | None
    gallery: Image.Image | None
    sweep: "Sweep | None"

    @cached_property
    def sample(self) -> np.ndarray:
        """Features from all the slides, as they are clustered."""
        drawn = draw([member.source for member in self.members], self.settings.seed)
        return drawn.evened(self.model.stain if self.model else None)


def is_run(path: Path) -> bool:
    return (path / INDEX).is_file()


def open_run(folder: str | Path) -> Finished:
    """Open the output folder of any histology command. Slides are loaded later, by each member's `load`."""
    folder = Path(folder)
    if not (folder / STATUS).is_file():
        raise PlaqueError(f"{folder} is not a finished run; if it was interrupted, repeat its command.")
    if not is_run(folder):
        raise PlaqueError(f"{folder} is not a finished run of slides; its {STATUS} says what became of each input.")
    index = Index.read(folder / INDEX)
    cases = {listed.name: index.case(listed, folder) for listed in index.slides}
    members = [Member.at(cases[s.name], folder / "slides" / s.name) for s in index.slides if s.measured]
    model = load_model(folder) if (folder / MODEL).exists() else None
    clustering = Clustering.read(folder / CLUSTERING).replace(model=model) if (folder / CLUSTERING).exists() else None
    gallery = sweep = None
    if index.gallery:
        with reading(folder / GALLERY), Image.open(folder / GALLERY) as file:
            gallery = file.convert("RGB")
    if (folder / "sweep.csv").exists():
        from plaque_core.histology.sizes import Sweep

        sweep = Sweep.read(folder)
    return Finished(
        folder, HistologySettings.load(folder / SETTINGS), index, cases, members, model, clustering, gallery, sweep
    )

"""Limit a mask to areas that were drawn, or come from outline files or mask images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import shapely

from plaque_core.errors import PlaqueError
from plaque_core.histology.mask_images import SUFFIXES, read_mask_image
from plaque_core.histology.overview import Raster
from plaque_core.histology.settings import DEFAULT, SlideSettings
from plaque_core.histology.slides import Slide
from plaque_core.histology.tissue import TissueMask
from plaque_core.outlines import rasterise, rasterise_nearby, read_outlines
from plaque_core.runs import signature_of

Area: TypeAlias = shapely.Geometry | Raster
"""Polygons in (x, y) level-0 pixels, or a mask."""


@dataclass(frozen=True)
class Files:
    """A slide's outline files or mask images. Two of these differ if a file was edited in between."""

    include: Path | None = None
    exclude: Path | None = None
    signature: tuple[object, ...] = ()

    @classmethod
    def of(cls, include: Path | None, exclude: Path | None) -> "Files":
        return cls(include, exclude, tuple(signature_of(filter(None, (include, exclude)))))


def read_areas(path: str | Path | None, slide: Slide, settings: SlideSettings = DEFAULT) -> list[Area]:
    """Return the areas of a slide's outline file or mask image, and none for no file."""
    if path is None:
        return []
    if Path(path).suffix.lower() in SUFFIXES:
        return [read_mask_image(Path(path), slide)]
    return [outline.area for outline in read_outlines(path, settings.geojson_corner(slide.origin))]


def restrict(
    mask: TissueMask, include: Sequence[Area] = (), exclude: Sequence[Area] = (), name: str = "the slide"
) -> TissueMask:
    """Keep the tissue that is inside some `include` area, if there is any, and inside no `exclude` area.

    A note says how much was left out, and if an area lies on no tissue.
    """
    before = mask.sections.pixels > 0
    kept = before & ~_covered(exclude, mask.sections)
    if include:
        kept &= _covered(include, mask.sections)
    if not kept.any():
        raise PlaqueError(f"The outlines leave no tissue on {name}; are they this slide's?", "outline")
    marked = Raster(before | mask.excluded, mask.sections.scale)
    if idle := sum(not _touches(area, marked) for area in (*include, *exclude)):
        mask = replace(mask, notes=(*mask.notes, f"{idle} outline(s) cover no tissue; are they this slide's?"))
    return mask.with_tissue(
        kept, f"Outlines left out {1 - np.count_nonzero(kept) / np.count_nonzero(before):.1%} of the tissue."
    )


def _covered(areas: Sequence[Area], grid: Raster) -> np.ndarray:
    covered = rasterise([area for area in areas if not isinstance(area, Raster)], grid.pixels.shape, grid.scale)
    for area in areas:
        if isinstance(area, Raster):
            covered |= area.on_grid_of(grid)
    return covered


def _touches(area: Area, tissue: Raster) -> bool:
    if isinstance(area, Raster):
        return bool((tissue.pixels & area.on_grid_of(tissue)).any())
    window, inside = rasterise_nearby(area, tissue.pixels.shape, tissue.scale)
    return bool((tissue.pixels[window] & inside).any())

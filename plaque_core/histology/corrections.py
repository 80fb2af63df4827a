"""A tissue mask that a person has corrected, kept as a PNG file for every later run of its slide."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from plaque_core.errors import PlaqueError, writing_in
from plaque_core.histology.overview import Overview, Raster
from plaque_core.histology.settings import TissueSettings
from plaque_core.histology.slides import Slide
from plaque_core.histology.tissue import TissueMask, find_tissue
from plaque_core.parallel import Workers
from plaque_core.settings import check_format

SAVED_NOTE = "The mask that was saved for this slide is used."
_KEY, _FORMAT = "plaque", 1


def save_mask(path: Path, slide: Slide, mask: TissueMask) -> None:
    """White is tissue. A text field says which slide it fits, and how large its pixels are."""
    text, draft = PngImagePlugin.PngInfo(), path.with_suffix(".draft")
    text.add_text(_KEY, json.dumps({"format_version": _FORMAT, "slide": slide.shape, "scale": mask.sections.scale}))
    with writing_in(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(mask.sections.pixels > 0).save(draft, "png", pnginfo=text)
        draft.replace(path)


def tissue_of(
    slide: Slide, saved: Path | None, settings: TissueSettings, workers: Workers, overview: Overview | None = None
) -> TissueMask:
    """Return the `saved` mask if that file exists, and else the automatic one.

    What only the automatic mask has counts as excluded.
    """
    if saved is None or not saved.exists():
        return find_tissue(slide, settings, workers, overview)
    own = _read(saved, slide)
    try:
        found = find_tissue(slide, settings, workers, overview)
    except PlaqueError as error:
        if error.status != "blank":
            raise
        whole = find_tissue(slide, settings.replace(mask="none"), workers, overview)
        found = replace(whole, sections=replace(whole.sections, pixels=np.zeros_like(whole.sections.pixels)))
    if not (tissue := own.on_grid_of(found.sections)).any():
        raise PlaqueError(f"{saved} marks no tissue; delete it, or correct the mask again.", "outline")
    return replace(found.with_tissue(tissue), notes=(SAVED_NOTE,))


def _read(path: Path, slide: Slide) -> Raster:
    remedy = "delete it, or correct the mask again"
    try:
        with PngImagePlugin.PngImageFile(path) as image:
            facts = json.loads(image.info[_KEY])
            check_format(path, facts["format_version"], _FORMAT)
            rows, columns = map(float, facts["scale"])
            covered = np.multiply(image.size[::-1], (rows, columns))
            if tuple(facts["slide"]) != slide.shape or not np.allclose(covered, slide.shape, 0, 2 * max(rows, columns)):
                raise PlaqueError(f"{path} was saved for a slide of another size; {remedy}.", "outline")
            return Raster(np.asarray(image.convert("L")) > 127, (rows, columns))
    except (OSError, ValueError, SyntaxError, LookupError, TypeError) as error:
        raise PlaqueError(f"{path} is damaged, or was not saved by plaque; {remedy}.", "outline") from error

"""A measured slide: its mask, its patch table, and the facts that give them meaning."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from plaque_core.histology.corrections import SAVED_NOTE
from plaque_core.histology.grid import PatchGrid
from plaque_core.histology.overview import Raster
from plaque_core.histology.settings import MeasureSettings
from plaque_core.histology.tissue import TissueMask
from plaque_core.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

Extent = Annotated[float, Field(ge=1e-3, le=1e12)]
"""A length or an area."""
INK_NOTE = "Ink, marks or glass edges were left out"
_REMEDY = "Give it as pixel_size_um in a case table; --pixel-size sets that of every slide."


class SlideFacts(Settings):
    """How a slide was read and measured. Lengths and areas are in level-0 pixels unless named otherwise."""

    source: str
    shape: tuple[int, int]
    origin: tuple[int, int]
    reader: str
    pixel_size_um: Extent | None
    pixel_size_source: str
    grid: PatchGrid
    tissue_pixels: Extent
    damaged_tiles: int
    lost_pixels: float
    """Tissue in the patches that damaged tiles made unusable."""
    settings: MeasureSettings
    weights_checksum: int | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        grid = self.grid
        fits = all(0 <= cells * grid.step <= side < 2**31 for cells, side in zip(grid.shape, self.shape, strict=True))
        if not fits or grid.patch_size != self.settings.patch_size or grid.downsample < 1:
            raise ValueError("The patch grid does not fit the slide and its settings")
        return self

    @property
    def pixel_mm2(self) -> float:
        return pixel_mm2(self.pixel_size_um)

    @property
    def geojson_origin(self) -> tuple[int, int]:
        return self.settings.geojson_corner(self.origin)

    @property
    def resolution_um(self) -> float | None:
        """Side of an analysis pixel."""
        return self.pixel_size_um and self.pixel_size_um * self.grid.downsample


@dataclass(frozen=True)
class Measured:
    facts: SlideFacts
    mask: TissueMask
    columns: dict[str, np.ndarray]
    """`y`, `x` (level-0 corner), `section`, `tissue` (share of the patch) and the features, sorted by `y`, `x`."""

    def __len__(self) -> int:
        return len(self.columns["y"])

    @property
    def table(self) -> "pd.DataFrame":
        """The columns as a DataFrame, less any embedding."""
        import pandas as pd

        return pd.DataFrame({name: values for name, values in self.columns.items() if values.ndim == 1})

    @property
    def values(self) -> np.ndarray:
        """A row for each patch and a column for each of `settings.measures`, then those of any embedding."""
        return np.column_stack([self.columns[name] for name in self.facts.settings.columns])

    def paint(self, values: np.ndarray, fill: float = 0) -> Raster:
        """Return a map with one pixel a patch, given a value for each row of the table."""
        return self.facts.grid.paint(self.columns["y"], self.columns["x"], values, fill)

    @property
    def notes(self) -> list[str]:
        """What a reader of the numbers must know."""
        facts, notes = self.facts, []
        if facts.damaged_tiles:
            share = facts.lost_pixels / facts.tissue_pixels
            lost = f"{_area(facts.lost_pixels, facts.pixel_size_um)} of tissue ({share:.1%})"
            notes.append(f"{facts.damaged_tiles} damaged tile(s) could not be decoded, and {lost} was left out.")
        return notes + notes_on(self.mask, facts.pixel_size_um, facts.settings)


def pixel_mm2(pixel_um: float | None) -> float:
    """Return the area of a pixel: NaN without calibration."""
    return (pixel_um / 1000) ** 2 if pixel_um else np.nan


def notes_on(mask: TissueMask, pixel_um: float | None, settings: MeasureSettings) -> list[str]:
    """Return what a reader must know of a slide's mask and pixel size."""
    notes, wish = [], settings.resolution
    if mask.excluded_share > 0.001 and not mask.notes:
        notes.append(f"{INK_NOTE}: {_area(mask.excluded_pixels, pixel_um)}, {mask.excluded_share:.1%} of the mask.")
    if pixel_um is None:
        notes.append(f"No believable pixel size: analysed at its own pixels, without areas in mm². {_REMEDY}")
    elif wish != "native" and abs((got := pixel_um * settings.downsample_for(pixel_um)) / wish - 1) > 0.2:
        notes.append(f"Analysed at {got:.3g} µm/px, the nearest to {wish:g} that its pixels allow.")
    if mask.threshold is None and settings.mask != "none" and SAVED_NOTE not in mask.notes:
        notes.append("No glass was found, so the whole image was taken as tissue.")
    elif mask.threshold is not None and mask.glass is None:
        notes.append("No glass was found, so the threshold divides the tissue itself and its paler part is left out.")
    notes += mask.notes
    if np.ptp(mask.glass or 0) > 20:
        notes.append("The glass is tinted; check the scanner's white balance before comparing with other slides.")
    return notes


def _area(pixels: float, pixel_um: float | None) -> str:
    return f"{pixels * pixel_mm2(pixel_um):.3g} mm²" if pixel_um else f"{pixels:.0f} px"

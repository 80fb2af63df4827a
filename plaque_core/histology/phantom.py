"""A drawn section of a diseased artery, whose tissue regions are known. For demos and tests only."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage

from plaque_core.errors import writing_in
from plaque_core.histology.slides.pixels import to_rgba
from plaque_core.histology.slides.windows import reduce

REGIONS = ("glass", "fibrous wall", "lipid core", "inflammation", "calcification")
PIXEL_UM = 1.0
_SWATCH = 512


@dataclass(frozen=True)
class Phantom:
    rgb: np.ndarray
    """At `PIXEL_UM` micrometres a pixel."""
    regions: np.ndarray
    """For each pixel, its index in `REGIONS`."""

    def write(self, path: str | Path) -> None:
        """Save as a pyramidal OME-TIFF with JPEG tiles, as a scanner would."""
        options: dict[str, Any] = {
            "tile": (256, 256),
            "photometric": "rgb",
            "compression": "jpeg",
            "compressionargs": {"level": 90},
        }
        with tifffile.TiffWriter(path, ome=True) as tiff:
            tiff.write(self.rgb, subifds=1, metadata={"PhysicalSizeX": PIXEL_UM, "PhysicalSizeY": PIXEL_UM}, **options)
            tiff.write(reduce(to_rgba(self.rgb, None), 4)[..., :3], subfiletype=1, metadata=None, **options)


def draw_artery(side: int = 4096, *, core: float = 1.0, seed: int = 0) -> Phantom:
    """Draw a wall with an eccentric plaque. `core`, from 0 to 1, sets the size of its lipid core."""
    rng = np.random.default_rng(seed)
    axis = np.linspace(-1, 1, side, dtype=np.float32)
    regions, rgb = np.empty((side, side), np.uint8), np.empty((side, side, 3), np.uint8)
    swatches, wobble = _swatches(rng), rng.uniform(0, 2 * np.pi, 4)
    columns = np.arange(side, dtype=np.int32)
    for top in range(0, side, 256):
        y, x = axis[top : top + 256, None], axis[None]
        y, x = y + 0.012 * np.sin(11 * x + float(wobble[0])), x + 0.012 * np.sin(9 * y + float(wobble[1]))
        y, x = y + 0.03 * np.sin(3 * x + float(wobble[2])), x + 0.03 * np.sin(4 * y + float(wobble[3]))
        radius, angle = np.hypot(y, x), np.arctan2(x, y)
        band = regions[top : top + 256] = _regions(y, x, radius, angle, core)
        across = np.where(band == 1, (radius * side / 2).astype(np.int32), columns[top : top + 256, None])
        turns = _SWATCH * max(1, round(2.2 * side / _SWATCH))  # fibres follow the wall, and meet without a seam
        along = np.where(band == 1, ((angle + np.pi) / (2 * np.pi) * turns).astype(np.int32), columns)
        rgb[top : top + 256] = swatches[band, across % _SWATCH, along % _SWATCH]
    return Phantom(rgb, regions)


def write_sample(folder: Path) -> Path:
    """Write the default artery and a picture of its regions into a folder, unless they are there. Return the slide."""
    slide, truth, draft = folder / "artery.tif", folder / "artery-regions.png", folder / ".artery.draft"
    with writing_in(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if not slide.exists():
            phantom = draw_artery()
            if not truth.exists():
                picture = Image.fromarray(phantom.regions)
                picture.putpalette(bytes.fromhex("FFFFFF CC79A7 F0E442 0072B2 222222"))
                picture.save(truth)
            phantom.write(draft)
            draft.replace(slide)
    return slide


def _regions(y: np.ndarray, x: np.ndarray, radius: np.ndarray, angle: np.ndarray, core: float) -> np.ndarray:
    def crescent(middle: float, direction: float, thickness: float, arc: float) -> np.ndarray:
        return ((radius - middle) / thickness) ** 2 + ((angle - direction) / arc) ** 2 < 1

    empty = (radius > 0.92) | (np.hypot((y + 0.36) / 0.33, x / 0.42) < 1)
    lipid = crescent(0.5, 0, 0.24 * core**0.5 + 1e-6, 1.05 * core**0.5 + 1e-6)
    shoulder, calcified = crescent(0.6, 1.35, 0.19, 0.55), crescent(0.63, -1.42, 0.17, 0.45)
    return np.select([empty, lipid, shoulder, calcified], [0, 2, 3, 4], 1).astype(np.uint8)


def _swatches(rng: np.random.Generator) -> np.ndarray:
    """One seamless square of each region, stained by the Beer-Lambert law."""

    def noise(*sigma: float) -> np.ndarray:
        field = ndimage.gaussian_filter(rng.standard_normal((_SWATCH, _SWATCH)), sigma, mode="wrap")
        return field / field.std()

    def spots(level: float, *sigma: float) -> np.ndarray:
        return np.clip((noise(*sigma) - level) * 3, 0, 1)

    clefts = 1 - spots(1.3, 14, 3.5)
    haematoxylin_and_eosin = [
        (np.zeros((_SWATCH, _SWATCH)), np.zeros((_SWATCH, _SWATCH))),
        (0.1 + 0.7 * spots(2.4, 1.8, 5), 0.55 + 0.13 * noise(1.5, 16) + 0.03 * noise(1, 1)),
        (0.05 * clefts, (0.21 + 0.03 * noise(4, 4)) * clefts),
        (0.15 + 1.1 * spots(0.4, 2.2, 2.2), 0.4 + 0.08 * noise(3, 3)),
        (0.95 + 0.2 * noise(9, 9) + 0.1 * noise(0.6, 0.6), 0.35 + 0.03 * noise(5, 5)),
    ]
    absorption = np.array([[0.95, 1.25, 0.55], [0.1, 1.15, 0.45]])
    density = np.moveaxis(np.array(haematoxylin_and_eosin), 1, -1).clip(0) @ absorption
    return (
        (244 * np.exp(-density) + rng.normal(0, 1, (len(REGIONS), _SWATCH, _SWATCH, 1))).clip(0, 255).astype(np.uint8)
    )

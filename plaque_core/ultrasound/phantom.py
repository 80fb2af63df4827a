"""A drawn carotid artery with speckle, whose true measures are known."""

import json
from dataclasses import dataclass
from pathlib import Path

import imagecodecs
import numpy as np
import shapely
from scipy import ndimage

from plaque_core.errors import writing_in
from plaque_core.outlines import rasterise
from plaque_core.tables import write_csv
from plaque_core.ultrasound.settings import Role

PIXEL_MM = 0.06
_SHAPE = (420, 640)
_NEAR_WALL_MM, _FAR_WALL_MM, _MIDDLE_MM = 9.0, 16.2, 18.0


@dataclass(frozen=True, eq=False)
class Phantom:
    grey: np.ndarray
    """With a tick every 5 mm down its right edge."""
    areas: dict[Role, shapely.Polygon]
    truth: dict[str, float]
    """What was drawn, by column name. Speckle moves a measured GSM by a level or two."""

    @property
    def geojson(self) -> str:
        features = [
            {"type": "Feature", "properties": {"name": role}, "geometry": shapely.geometry.mapping(area)}
            for role, area in self.areas.items()
        ]
        return json.dumps({"type": "FeatureCollection", "features": features})

    def mask(self, role: Role) -> np.ndarray:
        return rasterise([self.areas[role]], _SHAPE, (1, 1))


def draw_carotid(
    gsm: float = 40, thickness_mm: float = 3, length_mm: float = 16, *, gain: float = 0.8, seed: int = 0
) -> Phantom:
    """Draw a long-axis view with a far-wall plaque, at 0.06 mm a pixel. `gain` is what normalisation must undo."""
    along = np.linspace(-1, 1, 25)
    dome = np.c_[_MIDDLE_MM + along * length_mm / 2, _FAR_WALL_MM - thickness_mm * (1 - along**2)]
    in_mm: dict[Role, shapely.Polygon] = {
        "blood": shapely.box(15, 9.8, 21, 11.2),
        "adventitia": shapely.box(14, 16.5, 22, 17.1),
        "plaque": shapely.Polygon(dome),
        "lumen": shapely.box(6, _NEAR_WALL_MM, 30, _FAR_WALL_MM),
    }
    areas = {role: shapely.transform(area, lambda xy: xy / PIXEL_MM) for role, area in in_mm.items()}
    depth = (np.arange(_SHAPE[0])[:, None] + np.full(_SHAPE, 0.5)) * PIXEL_MM
    edges = [_NEAR_WALL_MM - 1, _NEAR_WALL_MM, _FAR_WALL_MM, _FAR_WALL_MM + 1.2]
    echo = np.array([60.0, 150, 0, 190, 50])[np.digitize(depth, edges)]
    echo[rasterise([areas["plaque"]], _SHAPE, (1, 1))] = gsm
    scatter = np.random.default_rng(seed).normal(size=(2, *_SHAPE))
    envelope = np.hypot(*ndimage.gaussian_filter(scatter, (0, 0.9, 1.8)))  # Rayleigh, and wider than deep
    speckle = (envelope / np.median(envelope)) ** 0.4
    grey = np.rint(np.clip(6 + gain * echo * speckle, 0, 255)).astype(np.uint8)
    grey[:, -30:] = 0
    grey[np.rint(np.arange(5, 25, 5) / PIXEL_MM).astype(int), -22:-8] = 255
    truth = {
        "gsm": gsm,
        "area_mm2": in_mm["plaque"].area,
        "thickness_mm": thickness_mm,
        "diameter_reduction_percent": 100 * thickness_mm / (_FAR_WALL_MM - _NEAR_WALL_MM),
    }
    return Phantom(grey, areas, truth)


def write_sample(folder: Path, count: int = 12) -> Path:
    """Write scans, their outlines and a case table with the true values, unless they are there. Return the table."""
    table, random, rows = folder / "cases.csv", np.random.default_rng(0), []
    with writing_in(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(1, count + 1):
            label, level = ("echolucent", 20) if number % 2 else ("echogenic", 65)
            gsm, gain = round(level * random.uniform(0.6, 1.4)), random.uniform(0.6, 1)
            phantom = draw_carotid(gsm, random.uniform(2, 4.2), random.uniform(11, 20), gain=gain, seed=number)
            files = {f"scan{number:02}.png": imagecodecs.png_encode(phantom.grey)}
            files[f"scan{number:02}.geojson"] = phantom.geojson.encode()
            for name, content in files.items():
                if not (folder / name).exists():
                    (folder / name).write_bytes(content)
            rows.append((*files, f"P{number:02}", label, PIXEL_MM, *phantom.truth.values()))
        if not table.exists():
            truths = (f"true_{name}" for name in phantom.truth)
            write_csv(table, ["image", "roi", "patient", "label", "pixel_size_mm", *truths], rows)
    return table

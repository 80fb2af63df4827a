"""A bare scan to its artery, or to the reason why none can be measured."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely

from plaque_core.errors import PlaqueError
from plaque_core.outlines import rasterise
from plaque_core.ultrasound.overlays import colour_percent
from plaque_core.ultrasound.scans.scan import Box, Scan
from plaque_core.ultrasound.screens import has_colour, has_spectrum, is_tinted
from plaque_core.ultrasound.wall import evidence
from plaque_core.ultrasound.wall.area import scan_area
from plaque_core.ultrasound.wall.bands import Band, find_bands
from plaque_core.ultrasound.wall.denoising import denoise
from plaque_core.ultrasound.wall.discs import find_disc, trace_ring
from plaque_core.ultrasound.wall.lines import UNMEASURED, Wall
from plaque_core.ultrasound.wall.longitudinal import trace_wall
from plaque_core.ultrasound.wall.settings import DEFAULT, WallSettings
from plaque_core.ultrasound.wall.sketch import Sketch, sketch_of
from plaque_core.ultrasound.wall.threshold import aoa_thresholds, exact_thresholds

_SMALLEST, _LONGEST = 48, 8
_VOUCHED, _FAINTEST = 0.4, 0.05
_FLOW_PERCENT = 2


@dataclass(frozen=True, eq=False)
class Artery:
    scan: Scan
    pixel_mm: float | None
    """A pixel's height."""
    lumen: shapely.Geometry
    """In (x, y), where the first pixel spans 0 to 1."""
    wall: Wall | None = None
    """None on a transverse scan."""

    def mask(self, area: shapely.Geometry) -> np.ndarray:
        return rasterise([area], self.scan.grey.shape, (1, 1))

    @property
    def lumen_mask(self) -> np.ndarray:
        return self.mask(self.lumen)

    @property
    def values(self) -> dict[str, float | str]:
        """The columns of `wall.csv`. What is not defined is NaN."""
        wall, mm = self.wall, self.pixel_mm or np.nan
        area = np.nan if wall else self.lumen.area
        lengths = (
            wall.pixels() if wall else UNMEASURED | {"lumen_diameter": np.sqrt(4 * area * self.scan.aspect / np.pi)}
        )
        ends = wall.x[wall.segment][[0, -1]].tolist() if wall and wall.segment else [np.nan] * 2
        return {
            "view": "longitudinal" if wall else "transverse",
            **self.in_both_units(lengths),
            "segment_first_x": ends[0],
            "segment_last_x": ends[1],
            "plaques": len(wall.plaques) if wall and wall.distinct.any() and not wall.doubtful else np.nan,
            "near_intima_seen": wall.near_intima > 0 if wall else np.nan,
            "lumen_area_px": area,
            "lumen_area_mm2": area * mm**2 * self.scan.aspect,
            "pixel_size_mm": mm,
        }

    def in_both_units(self, pixels: dict[str, float]) -> dict[str, float]:
        scales = {"px": 1, "mm": self.pixel_mm or np.nan}
        return {f"{name}_{unit}": length * scale for name, length in pixels.items() for unit, scale in scales.items()}

    def notes(self, settings: WallSettings = DEFAULT) -> list[str]:
        """What a reader of the numbers should know."""
        notes = [] if self.pixel_mm else [f"No value is in mm, since {self.scan.uncalibrated}."]
        if not (wall := self.wall):
            return notes
        if wall.doubtful:
            notes.append(
                "The walls are so faint or uneven that this may be no artery, so no number is given."
                " If it is one, correct its lines or state the view."
            )
        elif not wall.segment:
            notes.append("No thickness is given, since too little plaque-free wall shows a clear double line.")
        elif (length := wall.pixels()["segment"] / wall.columns_per_mm / wall.aspect) < 0.9 * settings.segment:
            notes.append(f"The measured segment is only {length / settings.segment:.0%} of the length asked for.")
        if wall.segment and not wall.plaque_free[wall.segment].all():
            notes.append("The measured segment takes in plaque or shadow.")
        if not wall.seen.all():
            notes.append(f"A shadow hides {1 - wall.seen.mean():.0%} of the far wall.")
        return notes

    @classmethod
    def of_wall(cls, scan: Scan, wall: Wall) -> "Artery":
        return cls(scan, wall.pixel_mm, wall.area(wall.near, wall.li), wall)


def find_artery(scan: Scan, settings: WallSettings = DEFAULT) -> Artery:
    """Find the carotid and trace it. If the scan shows none that can be measured, `PlaqueError` says why."""
    box, pixel_mm = echo_box(scan, settings.pixel_size)
    height, width = scan.grey[box].shape
    if min(height, width) < _SMALLEST or not 1 / _LONGEST < width * scan.aspect / height < _LONGEST:
        raise PlaqueError(f"{scan.name} has {width} × {height} pixels of echoes, too few for an artery.", "no_artery")
    if settings.view == "auto" and has_spectrum(scan.grey):
        raise PlaqueError(f"{scan.name} shows a Doppler spectrum; use a B-mode screen.", "doppler")
    filtered = denoise(scan.grey[box], settings.denoise)
    search = exact_thresholds if settings.thresholds == "exact" else partial(aoa_thresholds, seed=settings.seed)
    sketch = sketch_of(filtered, scan.aspect, pixel_mm, search)
    grey = filtered if settings.measure_denoised else scan.grey[box]
    found = _vessel(grey, sketch, scan.aspect, pixel_mm, settings) if len(sketch.diameters) > 1 else None
    if found is None:
        raise _refusal(scan, box, pixel_mm)
    top, left = box[0].start, box[1].start
    if isinstance(found, Wall):
        wall = replace(found, x=found.x + left, li=found.li + top, ma=found.ma + top, near=found.near + top)
        artery = Artery.of_wall(scan, wall)
    else:
        outline = shapely.Polygon(found[:, ::-1] + (left + 0.5, top + 0.5))
        artery = Artery(scan, pixel_mm, outline & shapely.box(left, top, left + width, top + height))
    if scan.rgb is not None and _shows_flow(artery):
        raise PlaqueError(f"{scan.name} has colour flow in the lumen, which hides the wall; use B-mode.", "doppler")
    return artery


def echo_box(scan: Scan, pixel_size: float | None = None) -> tuple[Box, float | None]:
    """Return the scan area and a pixel's height in it. A DICOM file's largest 2-D region is searched alone."""
    region = max(scan.regions, key=lambda region: scan.grey[region.box].size, default=None)
    if region is None:
        return scan_area(scan.grey), pixel_size
    top, left = (side.start or 0 for side in region.box)
    rows, columns = scan_area(scan.grey[region.box])
    box = np.s_[top + rows.start : top + rows.stop, left + columns.start : left + columns.stop]
    return box, pixel_size or region.spacing_mm[0]


def _vessel(
    grey: np.ndarray, sketch: Sketch, aspect: float, pixel_mm: float | None, settings: WallSettings
) -> Wall | np.ndarray | None:
    """Return a wall, the ring of a cross-section, or nothing."""
    needed = evidence.BELIEVED if settings.view == "auto" else _VOUCHED
    bands = [] if settings.view == "transverse" else find_bands(sketch)
    disc = None if settings.view == "longitudinal" else find_disc(sketch)
    if disc and (evidence.disc_belief(sketch, disc) < needed or any(evidence.runs_through(b, disc) for b in bands)):
        disc = None
    if disc and all(disc.score > band.score for band in bands):
        return trace_ring(grey, sketch, disc)
    wall, belief = _carotid(grey, sketch, bands, aspect, pixel_mm, settings.segment) if bands else (None, 0)
    if disc and belief < evidence.CERTAIN:  # the band is a muscle that lies over the artery
        return trace_ring(grey, sketch, disc)
    if wall and settings.view == "auto" and belief < evidence.FIRM and np.mean(wall.distinct & wall.seen) < 0.9:
        wall = replace(wall, segment=None, doubtful=True)
    return wall if belief >= needed else None


def _carotid(
    grey: np.ndarray, sketch: Sketch, bands: list[Band], aspect: float, pixel_mm: float | None, segment_mm: float
) -> tuple[Wall | None, float]:
    """Of two clear vessels the deeper is the artery."""
    traced: list[tuple[Wall | None, float]] = [(None, 0)]
    for band in filter(None, (evidence.beneath(sketch, bands), bands[0])):
        if band.score > _FAINTEST and (wall := trace_wall(grey, sketch, band, aspect, pixel_mm, segment_mm)):
            traced.append((wall, belief := evidence.band_belief(sketch, band, wall)))
            if belief >= (evidence.BELIEVED if wall.segment and wall.distinct.mean() > 0.7 else evidence.FIRM):
                return wall, belief
    return max(traced, key=lambda found: found[1])


def _refusal(scan: Scan, box: Box, pixel_mm: float | None) -> PlaqueError:
    if has_colour(scan, box):
        return PlaqueError(f"{scan.name} shows Doppler or other colour, and no artery wall; use B-mode.", "doppler")
    sized = f" of 3 to 13 mm, at {pixel_mm:.3g} mm a pixel," if pixel_mm else ""
    return PlaqueError(
        f"{scan.name} shows no artery: no dark lumen{sized} lies between two clear, unshadowed walls.", "no_artery"
    )


def _shows_flow(artery: Artery) -> bool:
    """Flow is brighter than blood, so it may have been left out of the lumen, and lie against it."""
    near = artery.mask(artery.lumen.buffer(0.1 * np.sqrt(artery.lumen.area)))
    return colour_percent(artery.scan, artery.lumen_mask if is_tinted(artery.scan) else near) > _FLOW_PERCENT

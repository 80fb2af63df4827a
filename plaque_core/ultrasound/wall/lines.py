"""A traced wall, and the numbers that follow from its lines alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from plaque_core.ultrasound.wall.paths import course, runs, smooth
from plaque_core.ultrasound.wall.settings import TITLES

USUAL_LUMEN_MM = 6.5
_DOUBT = 1.4  # how far a scale that is guessed from the lumen may be out
UNMEASURED = dict.fromkeys(TITLES, np.nan)
_PLAQUE_MM, _SHORTEST_PLAQUE_MM, _RESOLUTION_MM = 1.5, 2.0, 0.35


@dataclass(frozen=True, eq=False)
class Wall:
    """Rows, at consecutive columns of the scan. Whole numbers are pixel centres, and a length in pixels counts rows."""

    x: np.ndarray
    li: np.ndarray
    """The far wall's lumen-intima interface."""
    ma: np.ndarray
    """Its media-adventitia interface."""
    near: np.ndarray
    """The near wall's intima-lumen interface."""
    echo: np.ndarray
    """The adventitia's echo, from 0 under a shadow to 1."""
    distinct: np.ndarray
    """False where the intima has no edge of its own, so that `li` is inferred."""
    aspect: float = 1.0
    pixel_mm: float | None = None
    segment: slice | None = None
    """The part of these arrays over which thickness is stated."""
    near_intima: float = 0.0
    """Rows from `near` up to the adventitia. If 0, no near intima was seen, and `near` is the adventitia's edge."""
    doubtful: bool = False
    """The evidence for an artery is too weak to state any length."""

    @property
    def seen(self) -> np.ndarray:
        return self.echo > 0

    @cached_property
    def thickness(self) -> np.ndarray:
        """Pixels across the wall, from each point of the lumen-intima line."""
        return distances(self.points(self.li), self.points(self.ma), self.aspect)

    @cached_property
    def diameters(self) -> np.ndarray:
        return distances(self.points(self.li), self.points(self.near), self.aspect)

    @cached_property
    def columns_per_mm(self) -> float:
        """Approximate without calibration; it then sets only the lengths of windows, and no reported number."""
        return 1 / self.aspect / (self.pixel_mm or USUAL_LUMEN_MM / max(float(np.median(self.ma - self.near)) / 1.1, 1))

    @cached_property
    def plaques(self) -> list[slice]:
        """The thickenings that stand out into the lumen, or are long. Others may be slips of the outer line."""
        rows_per_mm = self.columns_per_mm * self.aspect
        lift = course(self.li, 4 * self.columns_per_mm, 0.2 * rows_per_mm) - self.li if self.thickened else self.li
        inner = [run for run in self.thickened if 0 < run.start < run.stop < len(self.x)]
        return [
            run
            for run in self.thickened
            if (run in inner and lift[run].max() > 0.6 * _RESOLUTION_MM * rows_per_mm)
            or np.sum(self.thickness[run] > _PLAQUE_MM * rows_per_mm) > 2 * _SHORTEST_PLAQUE_MM * self.columns_per_mm
        ]

    @cached_property
    def thickened(self) -> list[slice]:
        """By the Mannheim criteria, the thickest first. Without calibration, 0.5 mm is not used."""
        usable = self.seen & self.distinct
        if not usable.any():
            return []
        thickness = smooth(self.thickness, 0.5 * self.columns_per_mm)
        thin = np.percentile(thickness[usable], 30, weights=self.echo[usable] ** 2, method="inverted_cdf")
        around = np.median(thickness[usable & (np.abs(thickness - thin) <= 0.3 * abs(thin))])
        rows_per_mm = self.columns_per_mm * self.aspect
        around = (-course(-thickness, 5 * self.columns_per_mm, 0.2 * rows_per_mm)).clip(0.6 * around, around)
        limit = around + np.maximum(0.5 * around, _RESOLUTION_MM * rows_per_mm)
        if self.pixel_mm:
            limit = np.minimum(limit, around + 0.5 * rows_per_mm)
        limit = limit.clip(max=_PLAQUE_MM * rows_per_mm * (1 if self.pixel_mm else _DOUBT))
        found = [
            run
            for run in runs(thickness > np.minimum(around + 0.25 * (limit - around), limit))
            if np.sum((thickness >= limit)[run] & self.distinct[run]) >= _SHORTEST_PLAQUE_MM * self.columns_per_mm
        ]
        return sorted(found, key=lambda run: -thickness[run].max())

    @cached_property
    def plaque_free(self) -> np.ndarray:
        free = self.seen.copy()
        for plaque in self.thickened:
            free[plaque] = False
        return free

    def points(self, rows: np.ndarray) -> np.ndarray:
        return np.c_[self.x, rows]

    def pixels(self) -> dict[str, float]:
        """Each length in pixels, NaN where it is not defined."""
        lengths = UNMEASURED.copy()
        if self.doubtful:
            return lengths
        if self.segment is not None:
            ma = self.points(self.ma)[self.segment]
            across = np.r_[self.thickness[self.segment], distances(ma, self.points(self.li), self.aspect)]
            length = shapely.LineString(ma * (self.aspect, 1)).length + self.aspect
            lengths |= {"imt_mean": across.mean(), "imt_max": across.max(), "imt_sd": across.std(), "segment": length}
        lengths["lumen_diameter"] = np.median(self.diameters[self.plaque_free if self.plaque_free.any() else self.seen])
        if self.plaques:
            lengths["plaque_thickness"] = self.thickness[self.plaques[0]].max()
        return {name: float(length) for name, length in lengths.items()}

    def area(self, top: np.ndarray, bottom: np.ndarray, part: slice = slice(None)) -> shapely.Geometry:
        """The area between two lines, as outlines are kept: (x, y), where the first pixel spans 0 to 1."""
        x = np.r_[self.x[part][0] - 0.5, self.x[part], self.x[part][-1] + 0.5]
        upper, lower = (np.c_[x, np.pad(rows[part], 1, "edge")] for rows in (top, np.maximum(bottom, top + 0.2)))
        return shapely.Polygon(np.r_[upper, lower[::-1]] + 0.5)


def distances(points: np.ndarray, line: np.ndarray, aspect: float = 1.0) -> np.ndarray:
    """Return the distance from each (x, y) point to the nearest segment of a line."""
    return shapely.distance(
        shapely.points(points * (aspect, 1)),
        shapely.LineString(line * (aspect, 1)).simplify(0.02, preserve_topology=False),
    )

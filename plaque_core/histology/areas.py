"""Area by cluster, for sections, slides and patients.

A patch adds only its tissue. The denominator is the analysed tissue: all measured patches outside rejected clusters.
"""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from plaque_core.histology.measured import Measured, SlideFacts, pixel_mm2
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.morphology import numbered
from plaque_core.histology.slides import Slide
from plaque_core.histology.tissue import TissueMask

_SUMS = ["area_mm2", "area_px", "patches"]


def composition(slide: Measured, model: ClusterModel, *, by_section: bool = False) -> pd.DataFrame:
    """Return a row for each kept cluster, or for each section and kept cluster, absent ones included."""
    sums = section_sums(slide, model, model.assign(slide))
    return totalled(sums, ["section"] if by_section else [], model)


def section_sums(slide: Measured, model: ClusterModel, clusters: np.ndarray) -> pd.DataFrame:
    """Return area and number of patches for each section and kept cluster."""
    sections, rows = np.unique(slide.columns["section"], return_inverse=True)
    cells, shape, kept = rows * (model.k + 1) + clusters, (len(sections), model.k + 1), list(model.kept)
    patches, shares = (
        np.bincount(cells, w, np.prod(shape)).reshape(shape)[:, kept].ravel() for w in (None, slide.columns["tissue"])
    )
    area = shares * slide.facts.grid.step**2
    keys = {"section": sections.repeat(len(kept)), "cluster": np.tile(kept, len(sections))}
    return pd.DataFrame(keys | {"area_mm2": area * slide.facts.pixel_mm2, "area_px": area, "patches": patches})


def totalled(sums: pd.DataFrame, units: list[str], model: ClusterModel) -> pd.DataFrame:
    """Add up within each unit and cluster, and give each cluster's share of its unit."""
    table = sums.groupby([*units, "cluster"], as_index=False)[_SUMS].sum(min_count=1)
    whole = table.groupby(units or np.zeros(len(table)))[_SUMS[:2]].transform("sum", min_count=1)
    # Slides of one patient may differ in pixel size, so pixels are compared only where there is no calibration.
    table["percent"] = 100 * (table.area_mm2 / whole.area_mm2).fillna(table.area_px / whole.area_px)
    table["cluster_name"] = table.cluster.map({number: cluster.name for number, cluster in model.kept.items()})
    table["analysed_area_mm2"], table["analysed_area_px"] = whole.area_mm2, whole.area_px
    order = [
        "cluster",
        "area_mm2",
        "percent",
        "cluster_name",
        "patches",
        "analysed_area_mm2",
        "area_px",
        "analysed_area_px",
    ]
    return table[units + order]


def mask_summary(mask: TissueMask, slide: SlideFacts | Slide) -> dict[str, object]:
    """Return how a slide was read, and how much of it is tissue, excluded, or empty inside the tissue."""
    sections = mask.sections
    gaps = numbered(np.pad(sections.pixels == 0, 1, constant_values=True), 0, diagonals=False)
    parts = {"tissue": sections.pixels, "excluded": mask.excluded}
    parts["enclosed_empty"] = (gaps[1:-1, 1:-1] > 1) & ~mask.excluded
    cell, whole, mm2 = math.prod(sections.scale), math.prod(slide.shape), pixel_mm2(slide.pixel_size_um)
    return {
        "sections": int(sections.pixels.max()),
        **{f"{name}_area_mm2": min(np.count_nonzero(part) * cell, whole) * mm2 for name, part in parts.items()},
        "excluded_percent": 100 * mask.excluded_share,
        "threshold": np.nan if mask.threshold is None else mask.threshold,
        "pixel_size_um": slide.pixel_size_um or np.nan,
        "pixel_size_source": slide.pixel_size_source,
        "reader": slide.reader,
    }


def slide_summary(slide: Measured, model: ClusterModel, clusters: np.ndarray) -> dict[str, object]:
    """Also say where its tissue went: analysed, rejected, or lost to damage."""
    facts = slide.facts
    areas, kept = slide.columns["tissue"] * facts.grid.step**2, np.isin(clusters, list(model.kept))
    pixels = {"analysed": areas[kept].sum(), "rejected": areas[~kept].sum(), "lost": facts.lost_pixels}
    return mask_summary(slide.mask, facts) | {
        "level": facts.grid.level,
        "resolution_um": facts.resolution_um or np.nan,
        "patches": len(slide),
        **{f"{name}_area_mm2": area * facts.pixel_mm2 for name, area in pixels.items()},
        "analysed_percent_of_tissue": 100 * pixels["analysed"] / facts.tissue_pixels,
        "stain_factor": model.stain_factor(slide),
    }


def feature_statistics(features: Sequence[str], values: np.ndarray, groups: np.ndarray, unit: str) -> pd.DataFrame:
    """Return the count, mean, SD and quartiles of each feature in each group of patches."""
    parts = {group: values[groups == group] for group in np.unique(groups).tolist()}
    rows = [
        (name, group, len(v), v.mean(), v.std(ddof=1) if len(v) > 1 else np.nan, *np.percentile(v, [25, 50, 75]))
        for column, name in enumerate(features)
        for group, part in parts.items()
        for v in [part[:, column]]
    ]
    return pd.DataFrame(rows, columns=["feature", unit, "patches", "mean", "sd", "q1", "median", "q3"])

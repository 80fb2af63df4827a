"""Whether clusters follow the slide, scanner, stain batch or edge, when they should follow the tissue."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import entropy

from plaque_core.histology.cohort import Member
from plaque_core.histology.index import Association
from plaque_core.histology.measured import Measured
from plaque_core.histology.model import ClusterModel
from plaque_core.histology.scores import Stability

INNER = 0.9
"""A patch with a smaller share of tissue lies at the edge."""
_SHUFFLES = 999
_KNOWN = {
    "slide": "which of the {} slides a patch comes from",
    "scanner": "which of the {} scanners a patch comes from",
    "batch": "which of the {} batches a patch comes from",
    "edge": "whether a patch lies at the tissue's edge",
}


def associations(composition: pd.DataFrame, members: Sequence[Member]) -> list[Association]:
    """Return a row for the slide, and for the scanner and the batch where slides differ in them."""
    shares = composition.pivot(index="slide", columns="cluster", values="percent").dropna()
    by_name = {member.case.name: member for member in members}
    known = [by_name[name] for name in shares.index]
    patients = np.array([member.case.patient for member in known])
    factors: dict[Any, list[str]] = {
        "slide": list(shares.index),
        "scanner": [member.case.about.get("scanner") or _scanner(member) for member in known],
        "batch": [member.case.about.get("batch", "") for member in known],
    }
    found = []
    for factor, values in factors.items():
        stated = np.array([value != "" for value in values], bool)
        levels, codes = np.unique(np.array(values)[stated], return_inverse=True)
        if len(levels) > 1:
            own = shares.to_numpy()[stated]
            p = None if factor == "slide" else _p_value(own, codes, patients[stated], np.random.default_rng(0))
            found.append(Association(factor=factor, levels=len(levels), percent=100 * explained(own, codes), p=p))
    return found


def edge_counts(slide: Measured, model: ClusterModel, clusters: np.ndarray) -> np.ndarray:
    """Return the number of inner patches and, in a second row, of edge patches in each kept cluster."""
    at_edge = slide.columns["tissue"] < INNER
    return np.array(
        [np.bincount(clusters[own], minlength=model.k + 1)[list(model.kept)] for own in (~at_edge, at_edge)]
    )


def edge_association(counts: np.ndarray) -> list[Association]:
    """From the `edge_counts` of every slide. There is none if all patches lie on one side."""
    shares = (counts / counts.sum(axis=(1, 2), keepdims=True).clip(1)).sum(axis=0)
    if not shares.any(axis=1).all():
        return []
    return [Association(factor="edge", levels=2, percent=100 * explained(shares, np.arange(2)), p=None)]


def edge_table(counts: np.ndarray, model: ClusterModel) -> pd.DataFrame:
    inner, edge = counts.sum(axis=0)
    names = [cluster.name for cluster in model.kept.values()]
    table = pd.DataFrame({"cluster": list(model.kept), "cluster_name": names, "patches": inner + edge})
    return table.assign(edge_patches=edge, edge_percent=100 * edge / table.patches)


def is_rim(edges: pd.DataFrame) -> pd.Series:
    """Which clusters have most of their patches at the edge, and twice the share that the other clusters have."""
    others = (edges.edge_patches.sum() - edges.edge_patches) / (edges.patches.sum() - edges.patches)
    return (edges.edge_percent > 50) & (edges.edge_percent > 200 * others)


def sentences(found: Sequence[Association], stability: Stability | None) -> list[str]:
    """Say how far the clusters can be trusted across slides."""
    said = [
        f"Knowing {_KNOWN[row.factor].format(row.levels)} explains {row.percent:.1f}% of "
        f"its cluster{'' if row.p is None else f' (p = {row.p:.2g}, by shuffling patients)'}."
        for row in found
    ]
    if stability:
        said.append(
            f"Fitted again on {stability.resamples} resamples of the {stability.patients} patients, the clusters came "
            f"back with a mean ARI of {stability.ari:.2f}, and {stability.lowest_ari:.2f} at worst."
        )
    return said


def explained(shares: np.ndarray, codes: np.ndarray) -> float:
    """Return the part of a patch's cluster entropy that its slide's code removes (Theil's U), each slide alike."""
    table = np.zeros((codes.max() + 1, shares.shape[1]))
    np.add.at(table, codes, shares)
    whole = entropy(table.sum(axis=0))
    return max(0.0, 1 - np.average(entropy(table, axis=1), weights=table.sum(axis=1)) / whole) if whole else 0.0


def _scanner(member: Member) -> str:
    """Scanners are told apart by file type and pixel size, unless the case table names them."""
    return f"{member.case.path.suffix.lower()} {member.record.facts.pixel_size_um or 0:.3g}"


def _p_value(shares: np.ndarray, codes: np.ndarray, patients: np.ndarray, rng: np.random.Generator) -> float:
    """A patient's slides are alike, so those that share a code are shuffled as one."""
    units = pd.factorize(pd.MultiIndex.from_arrays([patients, codes]))[0]
    own, observed = codes[np.unique(units, return_index=True)[1]], explained(shares, codes)
    as_high = sum(explained(shares, rng.permutation(own)[units]) >= observed - 1e-12 for _ in range(_SHUFFLES))
    return (1 + as_high) / (1 + _SHUFFLES)

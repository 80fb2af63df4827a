"""Rank tests over patients, and the correction for making several."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

_EXACT_UP_TO = 7


def rank_test(groups: Sequence[ArrayLike]) -> float:
    """Return the two-sided p of the test that `rank_test_name` names. Fewer than two groups give NaN."""
    if len(groups) < 2:
        return np.nan
    if np.ptp(np.concatenate(groups)) == 0:
        return 1.0
    return (stats.mannwhitneyu if len(groups) == 2 else stats.kruskal)(*groups).pvalue


def rank_test_name(groups: int) -> str:
    return {0: "none", 1: "none", 2: "Mann-Whitney"}.get(groups, "Kruskal-Wallis")


def spearman(x: ArrayLike, y: ArrayLike) -> tuple[float, float]:
    """Return rho and its two-sided p, or NaN without three patients who differ in both values.

    SciPy's approximate p is 0 for patients in a line, however few. So a few get the exact p, and more never get one
    below the share of all orders that lie in a line.
    """
    ranks, count = stats.rankdata([x, y], axis=1), np.size(x)
    if count < 3 or not np.ptp(ranks, axis=1).all():
        return np.nan, np.nan
    orders = special.factorial(count)
    method = stats.PermutationMethod(n_resamples=int(orders)) if count <= _EXACT_UP_TO else None
    rho, p = stats.pearsonr(*ranks, method=method)
    return rho, max(p, 2 / orders)


def holm(p: pd.Series) -> pd.Series:
    """Holm's step-down adjustment (1979), which holds however the tests depend on each other. NaN is no test."""
    rising = p.dropna().sort_values()
    return (rising * np.arange(len(rising), 0, -1)).cummax().clip(upper=1).reindex(p.index)

"""How a model's output goes with GSM, fractal dimension and higher-order spectra."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from plaque_core.groups import spearman
from plaque_core.learning.metrics import Predictions
from plaque_core.ultrasound.classify.views import Views

MARKERS = {"gsm": "GSM", "fractal_dimension": "Fractal dimension", "hos": "Bispectral entropy"}


def patient_points(views: Views, found: Predictions, focus: Sequence[int]) -> pd.DataFrame:
    """Return a row for each patient and class, with the means of the held-out output and of the markers."""
    measured, names = views.measures(("fractal", "hos")), views.cohort.names
    table = pd.DataFrame({f"p_{names[number]}": found.probabilities[:, number] for number in focus})
    table[["gsm", "fractal_dimension"]] = measured[["gsm", "fractal_dimension"]]
    table["hos"] = measured.filter(regex=r"^hos_a\d+_entropy$").mean(axis=1)
    points = table.groupby([found.truth, found.groups]).mean().droplevel(1)
    return points.set_axis([names[number] for number in points.index])


def correlations(points: pd.DataFrame) -> pd.DataFrame:
    """Spearman's correlation within each class, for each pair of columns."""
    rows = []
    for a, b in _pairs(points):
        for label, own in points[[a, b]].dropna().groupby(level=0, sort=False):
            rows.append((a, b, label, len(own), *spearman(own[a], own[b])))
    return pd.DataFrame(rows, columns=["a", "b", "class", "patients", "spearman", "p"])


def centre_distances(points: pd.DataFrame) -> pd.DataFrame:
    """Between the centres of two classes in the plane of two columns: in their own units, and in deviations."""
    centres, spread, rows = points.groupby(level=0, sort=False).mean(), points.std().replace(0, np.nan), []
    for a, b in _pairs(points):
        for first, second in combinations(centres.index, 2):
            gap = centres.loc[first, [a, b]] - centres.loc[second, [a, b]]
            rows.append((a, b, first, second, np.hypot(*gap), np.hypot(*gap / spread[[a, b]])))
    return pd.DataFrame(rows, columns=["a", "b", "class_1", "class_2", "distance", "standardised_distance"])


def _pairs(points: pd.DataFrame) -> list[tuple[str, str]]:
    return [(a, b) for a, b in combinations(points.columns, 2) if b in MARKERS]

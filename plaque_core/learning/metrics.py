"""How good predictions are. Every interval and p-value counts patients, never images. What is undefined is NaN."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

BOOTSTRAPS = 2000
_Z = 1.96
Values = dict[str, np.ndarray]


@dataclass(frozen=True)
class Predictions:
    """Classes and groups are numbered from 0."""

    truth: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray

    @property
    def count(self) -> int:
        return self.probabilities.shape[1]

    def confusion(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Rows are the truth. `weights` of the shape (..., cases) give one matrix each."""
        cells = np.eye(self.count**2)[self.truth * self.count + self.predicted]
        flat = cells.sum(axis=0) if weights is None else weights @ cells
        return flat.reshape(*flat.shape[:-1], self.count, self.count)


@np.errstate(divide="ignore", invalid="ignore")
def class_rates(confusion: np.ndarray) -> Values:
    """Return each class's statistics against the rest, as (..., classes), for matrices whose rows are the truth."""
    tp = np.diagonal(confusion, axis1=-2, axis2=-1).astype(float)
    fn, fp = confusion.sum(axis=-1) - tp, confusion.sum(axis=-2) - tp
    tn = confusion.sum(axis=(-2, -1))[..., None] - tp - fn - fp
    sensitivity, specificity, half = tp / (tp + fn), tn / (tn + fp), 0.5 * (tp * fn * fp * tn == 0)
    return {
        "sensitivity": sensitivity,
        "specificity": specificity,
        "precision": tp / (tp + fp),
        "npv": tn / (tn + fn),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "false_positive_rate": fp / (tn + fp),
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "youden_j": sensitivity + specificity - 1,
        "dor": (tp + half) * (tn + half) / ((fp + half) * (fn + half)),
    }


@np.errstate(divide="ignore", invalid="ignore")
def overall_rates(confusion: np.ndarray) -> Values:
    """Return the statistics of whole matrices. Balanced accuracy is the mean sensitivity."""
    shares = confusion / confusion.sum(axis=(-2, -1), keepdims=True)
    true, said, right = shares.sum(axis=-1), shares.sum(axis=-2), np.trace(shares, axis1=-2, axis2=-1)
    chance = (true * said).sum(axis=-1)
    spread = ((1 - (true**2).sum(axis=-1)) * (1 - (said**2).sum(axis=-1))).round(14)
    return {
        "accuracy": right,
        "balanced_accuracy": class_rates(confusion)["sensitivity"].mean(axis=-1),
        "mcc": (right - chance) / np.sqrt(np.where(spread > 0, spread, np.nan)),
        "kappa": (right - chance) / (1 - chance),
    }


@np.errstate(divide="ignore", invalid="ignore")
def roc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the false and true positive rates, from (0, 0) down through each distinct score."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(scores) - 1)
    weights = np.ones(len(scores)) if weights is None else weights[..., order]
    false, true = (np.insert((weights * side[order]).cumsum(-1)[..., ends], 0, 0, -1) for side in (~positive, positive))
    return false / false[..., -1:], true / true[..., -1:]


def auc(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The area under the ROC curve of continuous scores, which is U / (n1 n0)."""
    false, true = roc(positive, scores, weights)
    return np.trapezoid(true, false)


def mean_auc(found: Predictions, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean over classes, each against the rest. For two classes it is the usual AUC."""
    return np.mean([auc(found.truth == each, found.probabilities[:, each], weights) for each in range(found.count)], 0)


def delong(positive: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Return the 95% limits of the AUC by DeLong, as Obuchowski (1997) extends it to several cases a patient."""
    area, ranks, size = float(auc(positive, scores)), scipy.stats.rankdata(scores), groups.max() + 1
    parts, sizes = [], []
    for side, centre in ((positive, area), (~positive, 1 - area)):
        beaten = (ranks[side] - scipy.stats.rankdata(scores[side])) / np.count_nonzero(~side)
        parts.append(np.bincount(groups[side], beaten - centre, size) / np.count_nonzero(side))
        sizes.append(len(np.unique(groups[side])))
    if min(sizes) < 2:
        return math.nan, math.nan
    patients = len(np.unique(groups))
    variance = sum(n / (n - 1) * part @ part for n, part in zip(sizes, parts, strict=True))
    reach = _Z * math.sqrt(max(0, float(variance - 2 * patients / (patients - 1) * parts[0] @ parts[1])))
    return (max(0, area - reach), min(1, area + reach)) if reach > 1e-9 else (math.nan, math.nan)


def p_against_chance(positive: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> float:
    """Mann-Whitney on one mean score for each patient and side of the comparison."""
    means = [pd.Series(scores[side]).groupby(groups[side]).mean() for side in (positive, ~positive)]
    return float(scipy.stats.mannwhitneyu(*means).pvalue)


def resamples(groups: np.ndarray, seed: int) -> Iterator[np.ndarray]:
    """Yield, a block at a time, how often each case is drawn when whole patients are drawn with replacement."""
    random, numbers = np.random.default_rng(seed), np.unique(groups, return_inverse=True)[1]
    for _ in range(BOOTSTRAPS // 200):
        yield random.multinomial(size := numbers.max() + 1, np.full(size, 1 / size), 200)[:, numbers].astype(float)


def limits(draws: np.ndarray) -> tuple[float, float]:
    """The percentile interval. When all draws agree, as for a perfect score, the bootstrap knows none."""
    draws = draws[np.isfinite(draws)]
    low, high = np.percentile(draws, [2.5, 97.5]) if len(draws) else (0, 0)
    return (float(low), float(high)) if high - low > 1e-9 else (math.nan, math.nan)


def evaluate(found: Predictions, names: Sequence[str], seed: int = 0) -> pd.DataFrame:
    """Return `statistic`, `class` (empty for all classes at once), `value`, and its 95% limits `low` and `high`."""
    values = _statistics(found, names, np.ones(len(found.truth)))
    blocks = [_statistics(found, names, weights) for weights in resamples(found.groups, seed)]
    rows = {key: (float(value), *limits(np.concatenate([b[key] for b in blocks]))) for key, value in values.items()}
    for number, name in enumerate(names):
        arguments = found.truth == number, found.probabilities[:, number], found.groups
        rows["auc", name] = (rows["auc", name][0], *delong(*arguments))
        rows["auc_p", name] = (p_against_chance(*arguments), math.nan, math.nan)
        true, said = found.truth == number, found.predicted == number
        among = {"sensitivity": true, "specificity": ~true, "precision": said, "npv": ~said}
        among["false_positive_rate"] = ~true
        rows |= {(key, name): _exact(rows[key, name], found.groups[cases]) for key, cases in among.items()}
    rows["accuracy", ""] = _exact(rows["accuracy", ""], found.groups)
    if len(names) == 2:
        rows["auc", ""] = rows["auc", names[1]]
    return pd.DataFrame(
        [(*key, *row) for key, row in rows.items()], columns=["statistic", "class", "value", "low", "high"]
    )


def auc_gain(found: Predictions, baseline: Predictions, seed: int = 0) -> tuple[float, float, float]:
    """Return the difference in AUC on the same cases, with its paired 95% limits."""
    draws = [mean_auc(found, weights) - mean_auc(baseline, weights) for weights in resamples(found.groups, seed)]
    return float(mean_auc(found) - mean_auc(baseline)), *limits(np.concatenate(draws))


def calibration(positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return rows of (mean probability, observed share) for up to ten bins of about 20 cases or more."""
    edges = np.quantile(scores, np.linspace(0, 1, np.clip(len(scores) // 20, 3, 10) + 1)[1:-1])
    bins = np.searchsorted(edges, scores)
    return np.array([np.average(np.c_[scores, positive][bins == n], 0, weights[bins == n]) for n in np.unique(bins)])


def sample_size(margin: float = 0.05, proportion: float = 0.5) -> int:
    """The patients needed to estimate a proportion within ±`margin` at 95%. This is precision, not power."""
    return math.ceil(_Z**2 * proportion * (1 - proportion) / margin**2)


def margin_of(patients: int) -> float:
    """The widest 95% margin of a proportion among this many patients."""
    return _Z * math.sqrt(0.25 / patients)


def _statistics(found: Predictions, names: Sequence[str], weights: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
    confusion, each = found.confusion(weights), {}
    rates = class_rates(confusion)
    for number, name in enumerate(names):
        false, true = roc(found.truth == number, found.probabilities[:, number], weights)
        each["auc", name] = np.trapezoid(true, false)
        each |= {(key, name): values[..., number] for key, values in rates.items()}
        each["youden_j_best", name] = (true - false).max(axis=-1)
    overall = {"auc": np.mean([each["auc", name] for name in names], axis=0)} | overall_rates(confusion)
    return {(key, ""): value for key, value in overall.items()} | each


def _exact(row: tuple[float, float, float], groups: np.ndarray) -> tuple[float, float, float]:
    """A share of none or all has Clopper and Pearson's limits."""
    if (value := round(row[0], 12)) not in (0, 1):
        return row
    bound = 0.025 ** (1 / len(np.unique(groups)))
    return (1, bound, 1) if value else (0, 0, 1 - bound)

"""Steps and classifiers for hand-crafted features, as scikit-learn estimators whose whole state is plain arrays.

Some are fitted by scikit-learn, but none predicts through it, so a stored model outlasts its releases.
"""

import warnings
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from plaque_core.learning.folds import class_weights


class Standardise(TransformerMixin, BaseEstimator):
    """Z-scores, except that the columns in `unscaled` are only centred. An undefined value becomes the mean."""

    def __init__(self, unscaled: tuple[int, ...] = (), limit: float = np.inf) -> None:
        self.unscaled, self.limit = unscaled, limit

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        with warnings.catch_warnings(action="ignore"):  # of a column that is undefined throughout
            self.mean_, spread = np.nanmean(X, axis=0), np.nanstd(X, axis=0)
        spread[list(self.unscaled)] = 1
        self.scale_ = np.where(spread > 1e-9 * np.abs(self.mean_), spread, np.inf)  # a constant says nothing
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return np.nan_to_num((X - self.mean_) / self.scale_).clip(-self.limit, self.limit)


def class_distance(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return |m1 - m2| / √(s1² + s2²) for each column, averaged over the pairs of classes."""
    parts = [X[y == each] for each in np.unique(y)]
    moments = [(part.mean(axis=0), part.var(axis=0, ddof=int(len(part) > 1))) for part in parts]
    return np.mean([abs(m - n) / np.sqrt(u + v + 1e-300) for (m, u), (n, v) in combinations(moments, 2)], axis=0)


class SelectByDistance(TransformerMixin, BaseEstimator):
    """Keep the `count` columns whose classes lie farthest apart."""

    def __init__(self, count: int = 22) -> None:
        self.count = count

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.columns_ = np.argsort(-class_distance(X, y), kind="stable")[: self.count]
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return X[:, self.columns_]


class Project(TransformerMixin, BaseEstimator):
    """Onto the principal components that hold 95% of the variance."""

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        fitted = PCA(0.95, svd_solver="full").fit(X)
        self.mean_, self.components_ = fitted.mean_, fitted.components_
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean_) @ self.components_.T


class NormalNB(BaseEstimator):
    """Naive Bayes with a normal density for each class and feature."""

    def __init__(self, balanced: bool = False) -> None:
        self.balanced = balanced

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        count = len(np.unique(y))
        fitted = GaussianNB(priors=np.full(count, 1 / count) if self.balanced else None).fit(X, y)
        self.theta_, self.var_, self.class_prior_ = fitted.theta_, fitted.var_, fitted.class_prior_
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        logs = -0.5 * ((X[:, None] - self.theta_) ** 2 / self.var_ + np.log(self.var_)).sum(axis=2)
        return special.softmax(logs + np.log(self.class_prior_), axis=1)


class SupportVectors(BaseEstimator):
    """An RBF SVM for each pair of classes. Its arrays and scores are laid out as those of scikit-learn's SVC."""

    def __init__(self, balanced: bool = False) -> None:
        self.balanced = balanced

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.gamma_ = 1 / (X.shape[1] * X.var() or 1)
        fitted = SVC(gamma=self.gamma_, class_weight="balanced" if self.balanced else None).fit(X, y)
        self.support_vectors_, self.n_support_ = fitted.support_vectors_, fitted.n_support_
        self.dual_coef_, self.intercept_ = fitted.dual_coef_, fitted.intercept_
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """The margin for the second of two classes. Of more, each gets its wins, with its margins to break ties."""
        kernel = np.exp(-self.gamma_ * cdist(X, self.support_vectors_, "sqeuclidean"))
        classes = np.eye(len(self.n_support_))
        own = classes.repeat(self.n_support_, axis=1)
        first, second = np.triu_indices(len(classes), 1)
        weights = own[first] * self.dual_coef_[second - 1] + own[second] * self.dual_coef_[first]
        margins = kernel @ weights.T + self.intercept_
        if len(classes) == 2:
            return margins[:, 0]
        sums = margins @ (classes[first] - classes[second])
        return classes[np.where(margins < 0, second, first)].sum(axis=1) + sums / (3 * (abs(sums) + 1))


class _Remembering(ClassifierMixin, BaseEstimator):
    """A classifier that keeps its training cases."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.cases_ = np.array(X, float)
        self.classes_, self.numbers_ = np.unique(y, return_inverse=True)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Neighbours(_Remembering):
    """A vote among the nearest cases. A tie goes to the nearest; if `balanced`, a rare class's votes weigh more."""

    def __init__(self, count: int = 5, balanced: bool = False) -> None:
        self.count, self.balanced = count, balanced

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        nearest = np.argsort(cdist(X, self.cases_), axis=1, kind="stable")[:, : self.count]
        ballots = np.eye(len(self.classes_))[self.numbers_[nearest]]
        votes = (ballots * class_weights(self.numbers_, self.balanced)[nearest, None]).sum(axis=1)
        leading = np.isclose(votes, votes.max(axis=1, keepdims=True))
        tied = leading & (leading.sum(axis=1, keepdims=True) > 1)
        votes += 1e-4 * tied / (1 + ballots.argmax(axis=1))
        return votes / votes.sum(axis=1, keepdims=True)


class KernelNB(_Remembering):
    """Naive Bayes with a Gaussian kernel density for each class and feature, of Silverman's bandwidth."""

    def __init__(self, balanced: bool = False) -> None:
        self.balanced = balanced

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        spread, logs = self.cases_.std(axis=0), []
        floor = np.where(spread > 0, 0.01 * spread, 1)
        for number in range(len(self.classes_)):
            own = self.cases_[self.numbers_ == number]
            width = np.maximum(own.std(axis=0, ddof=int(len(own) > 1)) * (4 / (3 * len(own))) ** 0.2, floor)
            sums = [special.logsumexp(-0.5 * ((row - own) / width) ** 2, axis=0).sum() for row in X]
            logs.append(sums - np.log(len(own) * width).sum() + (0 if self.balanced else np.log(len(own))))
        return special.softmax(np.column_stack(logs), axis=1)

"""Fit k-means and a Gaussian mixture, choose k, and say how well the clusters stand."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import ThreadpoolController

from plaque_core.errors import PlaqueError
from plaque_core.histology.evening import NEEDED, StainReference
from plaque_core.histology.measured import Measured
from plaque_core.histology.model import ClusterModel, inputs, unnamed
from plaque_core.histology.sampling import Sample, sample_of, subset
from plaque_core.histology.scores import Agreement, Clustering, CurvePoint, Stability
from plaque_core.histology.settings import DEFAULT, ClusterSettings, Method
from plaque_core.histology.stains import LEAST_SD
from plaque_core.parallel import Workers

CURVE_SAMPLE, SILHOUETTE_SAMPLE, MIXTURE_SAMPLE = 5_000, 2_000, 5_000
RESAMPLES, COMPONENTS = 20, 32
_POOLS = ThreadpoolController()


def cluster(
    patches: Measured | Sequence[Measured] | Sample,
    settings: ClusterSettings = DEFAULT,
    workers: Workers = Workers(),
    curve: Sequence[CurvePoint] = (),
) -> Clustering:
    """Fit one model to the patches of one slide or several.

    To try another k quickly, pass the `curve` of an earlier result whose other settings were the same.
    """
    sample = patches if isinstance(patches, Sample) else sample_of(patches, settings.seed)
    settings, names = settings.only(ClusterSettings), sample.settings.measures
    distinct = _check_enough(sample, settings)
    with _reproducible():
        can_even = settings.even_stain and NEEDED.issubset(names)
        stain = StainReference.fit(sample.values, names, settings.seed) if can_even else None
        values = sample.evened(stain)
        projection = _principal_axes(values[:, len(names) :])
        unscaled = inputs(values, sample.settings, settings.logarithm, projection)
        scaled = _scaled(unscaled, sample.settings.features, settings.standardise)[0]
        silhouette = _Silhouette(scaled, settings.seed)
        curve = curve or _curve(scaled, silhouette, distinct, settings, workers)
        k = elbow([point.wcss for point in curve]) if settings.k == "auto" else settings.k
        recipes = list(dict.fromkeys([(settings.method, settings.standardise), ("kmeans", True), ("gmm", True)]))
        fit = partial(_fit, sample, unscaled, projection, stain, k, settings)
        fits = dict(zip(recipes, _side_by_side(workers, "Clustering", fit, recipes), strict=True))
        model = fits[recipes[0]]
        labels = model.predict(values)
        return Clustering(
            settings=settings,
            model=model,
            patches=sample.total,
            fitted_on=len(values),
            curve_sample=min(len(values), CURVE_SAMPLE),
            silhouette_sample=len(silhouette.rows),
            curve=tuple(curve),
            silhouette=silhouette.of(labels[silhouette.rows]),
            davies_bouldin=_davies_bouldin(scaled, labels),
            agreement=_agreement(fits["kmeans", True], fits["gmm", True], values, settings.method),
            stability=_stability(scaled, labels, sample.patients, k, settings, workers),
        )


def elbow(wcss: Sequence[float]) -> int:
    """Return the k furthest below the chord of the root of the within-cluster sums of squares for k = 1, 2, ...

    On the plain sums, the first drop hides a later elbow; without k = 1, two clusters could never be chosen.
    """
    height = np.sqrt(wcss)
    return int((np.linspace(height[0], height[-1], len(height)) - height)[1:].argmax()) + 2


@contextmanager
def _reproducible() -> Iterator[None]:
    """scikit-learn's sums depend on its number of threads."""
    with (
        _POOLS.limit(limits=1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # the best fit so far is still a fit
    ):
        yield


def _side_by_side(workers: Workers, step: str, fit: Callable[[Any], Any], options: Iterable[Any]) -> list[Any]:
    """On this machine's threads, since a fit takes less time than sending its sample."""

    def task(option: Any) -> Any:
        with (
            _POOLS.select(user_api="openmp").limit(limits=1),  # each thread has its own limit and configuration
            sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            return fit(option)

    return replace(workers, scheduler=None).map(step, [partial(task, option) for option in options])


def _check_enough(sample: Sample, settings: ClusterSettings) -> int:
    """Return the number of distinct patches, as far as it limits k."""
    needed, count = 2 if settings.k == "auto" else settings.k, len(sample.values)
    distinct = len(np.unique(sample.values[:: max(1, count // 1000)].round(12), axis=0))
    if distinct <= max(needed, settings.max_k):
        distinct = len(np.unique(sample.values.round(12), axis=0))
    if distinct < needed:
        found = f"{count} tissue patch(es)" if count < needed else f"{distinct} distinct texture(s) in {count} patches"
        cause = f"has only {found}, fewer than k = {needed} clusters; choose a smaller patch size or k"
        raise PlaqueError(f"{sample.origin} {cause}.", "too_few_patches")
    return distinct


def _principal_axes(embeddings: np.ndarray) -> np.ndarray:
    if not embeddings.size:
        return np.empty((0, 0))
    return np.linalg.eigh(np.atleast_2d(np.cov(embeddings.T)))[1].T[::-1][: min(COMPONENTS, len(embeddings) - 1)]


def _scaled(values: np.ndarray, names: Sequence[str], standardise: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the values as they are clustered, and the mean and scale that were taken out.

    Columns beyond the named features share one scale, which gives them together as much variance as the features have.
    """
    mean, scale, features = np.zeros(values.shape[1]), np.ones(values.shape[1]), len(names)
    if standardise:
        mean, spread = values.mean(axis=0), values.std(axis=0)
        spread[features:] = np.sqrt((spread[features:] ** 2).sum() / features)
        spread[:features] = spread[:features].clip([LEAST_SD.get(name, 0) for name in names])
        scale = np.where(spread > 1e-12, spread, 1)
    return (values - mean) / scale, mean, scale


def _kmeans(scaled: np.ndarray, k: int, settings: ClusterSettings) -> Any:
    return KMeans(k, n_init=settings.restarts, random_state=settings.seed).fit(scaled)


def _mixture(scaled: np.ndarray, k: int, settings: ClusterSettings) -> Any:
    rows = subset(len(scaled), MIXTURE_SAMPLE, np.random.default_rng(settings.seed))
    return GaussianMixture(k, random_state=settings.seed).fit(scaled[rows])


def _fit(
    sample: Sample,
    unscaled: np.ndarray,
    projection: np.ndarray,
    stain: StainReference | None,
    k: int,
    settings: ClusterSettings,
    recipe: tuple[Any, bool],
) -> ClusterModel:
    method, standardise = recipe
    scaled, mean, scale = _scaled(unscaled, sample.settings.features, standardise)
    if method == "kmeans":
        arrays = {"centres": _kmeans(scaled, k, settings).cluster_centers_}
    else:
        mixture = _mixture(scaled, k, settings)
        arrays = {"centres": mixture.means_, "weights": mixture.weights_, "covariances": mixture.covariances_}
    model = ClusterModel(
        clusters=unnamed(k),
        method=method,
        stain=stain,
        smoothing=settings.smoothing,
        logarithm=settings.logarithm,
        projection=projection.tolist(),
        weights_checksum=sample.weights_checksum,
        settings=sample.settings,
        resolution_um=sample.resolution_um,
        **{name: array.tolist() for name, array in (arrays | {"mean": mean, "scale": scale}).items()},
    )
    return model.reordered(np.lexsort(arrays["centres"].T[::-1]))


class _Silhouette:
    """Silhouette is quadratic, so it is taken on one seeded sample whose distances serve every k."""

    def __init__(self, scaled: np.ndarray, seed: int) -> None:
        self.rows = subset(len(scaled), SILHOUETTE_SAMPLE, np.random.default_rng(seed))
        self.points = scaled[self.rows]
        self._distances = cdist(self.points, self.points)

    def of(self, labels: np.ndarray) -> float | None:
        if not 1 < len(np.unique(labels)) < len(labels):
            return None
        return metrics.silhouette_score(self._distances, labels, metric="precomputed")


def _davies_bouldin(scaled: np.ndarray, labels: np.ndarray) -> float | None:
    return metrics.davies_bouldin_score(scaled, labels) if 1 < len(np.unique(labels)) < len(labels) else None


def _curve(
    scaled: np.ndarray, silhouette: _Silhouette, distinct: int, settings: ClusterSettings, workers: Workers
) -> list[CurvePoint]:
    points = scaled[subset(len(scaled), CURVE_SAMPLE, np.random.default_rng(settings.seed))]
    largest = max(2, min(settings.max_k, distinct, len(points) // 2))  # near one patch a cluster, the curve only dives

    def point(k: int) -> CurvePoint:
        kmeans, mixture = _kmeans(points, k, settings), _mixture(silhouette.points, k, settings)
        chosen = kmeans if settings.method == "kmeans" else mixture
        return CurvePoint(
            k=k,
            wcss=kmeans.inertia_,
            silhouette=silhouette.of(chosen.predict(silhouette.points)),
            davies_bouldin=_davies_bouldin(points, chosen.predict(points)),
            bic=mixture.bic(silhouette.points),
        )

    return _side_by_side(workers, "Choosing k", point, range(1, largest + 1))


def _stability(
    scaled: np.ndarray, labels: np.ndarray, patients: np.ndarray, k: int, settings: ClusterSettings, workers: Workers
) -> Stability | None:
    """Draw patients with replacement, fit again, and see how much of each cluster comes back (Hennig 2007)."""
    rng = np.random.default_rng(settings.seed)
    rows = subset(len(scaled), CURVE_SAMPLE, rng)
    points, labels, own = scaled[rows], labels[rows] - 1, np.unique(patients[rows], return_inverse=True)[1]
    count = own.max() + 1
    draws = [np.bincount(rng.integers(count, size=count), minlength=count)[own] for _ in range(RESAMPLES * (count > 1))]

    def refit(times: np.ndarray) -> np.ndarray:
        fit = _kmeans if settings.method == "kmeans" else _mixture
        return fit(points.repeat(times, axis=0), k, settings).predict(points)

    found = _side_by_side(workers, "Resampling patients", refit, [times for times in draws if times.sum() >= k])
    if not found:
        return None
    aris = [metrics.adjusted_rand_score(labels, each) for each in found]
    tables = [_contingency(labels, each, k) for each in found]
    jaccards = [(t / (t.sum(axis=1, keepdims=True) + t.sum(axis=0) - t).clip(1)).max(axis=1) for t in tables]
    jaccard = np.mean(jaccards, axis=0).tolist()
    return Stability(patients=count, resamples=len(aris), ari=np.mean(aris), lowest_ari=min(aris), jaccard=jaccard)


def _contingency(rows: np.ndarray, columns: np.ndarray, k: int) -> np.ndarray:
    return np.bincount(rows * k + columns, minlength=k * k).reshape(k, k)


def _agreement(kmeans: ClusterModel, gmm: ClusterModel, values: np.ndarray, chosen: Method) -> Agreement:
    """Renumber the method that was not chosen, so that as many patches as possible keep their number."""
    k, rows, columns = kmeans.k, kmeans.predict(values) - 1, gmm.predict(values) - 1
    table = _contingency(rows, columns, k)
    if chosen == "kmeans":
        order = linear_sum_assignment(table, maximize=True)[1]
        gmm, table = gmm.reordered(order), table[:, order]
    else:
        order = linear_sum_assignment(table.T, maximize=True)[1]
        kmeans, table = kmeans.reordered(order), table[order]
    ari, nmi = metrics.adjusted_rand_score(rows, columns), metrics.normalized_mutual_info_score(rows, columns)
    return Agreement(kmeans=kmeans, gmm=gmm, contingency=tuple(map(tuple, table.tolist())), ari=ari, nmi=nmi)

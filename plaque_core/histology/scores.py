"""What a clustering found, as `clustering.json` keeps it. A score that is undefined is None."""

from typing import Literal

from plaque_core.histology.model import ClusterModel
from plaque_core.histology.settings import ClusterSettings
from plaque_core.settings import Settings, Stored


class CurvePoint(Settings):
    k: int
    wcss: float
    """Within-cluster sum of squares of k-means."""
    silhouette: float | None
    davies_bouldin: float | None
    bic: float
    """Of the Gaussian mixture."""


class Agreement(Settings):
    """k-means against the Gaussian mixture, both on standardised features and with matched numbers."""

    kmeans: ClusterModel
    gmm: ClusterModel
    contingency: tuple[tuple[int, ...], ...]
    """Patches, with a row for each k-means cluster."""
    ari: float
    nmi: float


class Stability(Settings):
    """The model against others fitted on patients drawn with replacement."""

    patients: int
    resamples: int
    ari: float
    lowest_ari: float
    jaccard: tuple[float, ...]
    """For each cluster, its mean overlap with its likest cluster."""


class Clustering(Stored):
    format_version: Literal[1] = 1
    settings: ClusterSettings
    patches: int
    fitted_on: int
    curve_sample: int
    silhouette_sample: int
    silhouette: float | None
    davies_bouldin: float | None
    curve: tuple[CurvePoint, ...]
    agreement: Agreement
    stability: Stability | None
    """None for a single patient."""
    model: ClusterModel

    def decided_as(self, earlier: ClusterModel) -> "Clustering":
        """If an earlier model has the very same clusters, its names, colours, merges and rejections still hold."""
        same = earlier.same_clusters(self.model)
        return self.replace(model=self.model.replace(clusters=earlier.clusters)) if same else self


Fit = Clustering | ClusterModel
"""A clustering of the slides at hand, or a model from elsewhere."""


def model_of(fit: Fit) -> ClusterModel:
    return fit.model if isinstance(fit, Clustering) else fit


def with_model(fit: Fit, model: ClusterModel) -> Fit:
    """Return the fit with its model as a person has edited it."""
    return fit.replace(model=model) if isinstance(fit, Clustering) else model

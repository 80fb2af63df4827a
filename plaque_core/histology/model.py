"""The cluster model: all that is needed to put the same clusters on another slide."""

import os
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from plaque_core.errors import PlaqueError
from plaque_core.histology.evening import NEEDED, Number, StainReference, evened
from plaque_core.histology.measured import Extent, Measured
from plaque_core.histology.sampling import poolable, unpoolable
from plaque_core.histology.settings import (
    DEFAULT,
    MAX_K,
    HistologySettings,
    MeasureSettings,
    Method,
    SlideSettings,
    TextureSettings,
)
from plaque_core.histology.smoothing import smoothed
from plaque_core.settings import Settings, Stored

# Okabe and Ito's colours, then Paul Tol's: both sets are made for colour-blind readers.
COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#F0E442", "#56B4E9", "#D55E00", "#CC79A7", "#222222", "#332288", "#999933",
    "#882255", "#44AA99", "#DDCC77", "#117733", "#AA4499", "#99DDFF", "#FFAABB", "#BBCC33", "#663333", "#777777",
)  # fmt: skip

LOGGED: dict[str, Any] = {"contrast": np.log1p, "dissimilarity": np.log1p, "energy": np.log}  # only energy is never 0


class Cluster(Settings):
    """What a person has decided about one cluster."""

    name: str = Field(min_length=1, max_length=200)
    colour: str = Field(pattern="^#[0-9A-Fa-f]{6}$")
    merge_into: int | None = Field(default=None, ge=1)
    """The cluster whose number, name and colour it takes."""
    rejected: bool = False
    """Left out of every area and denominator, as for folds or ink."""


class ClusterModel(Stored):
    """Clusters are numbered from 1, in rising order of their centre's first feature, which is contrast by default."""

    format_version: Literal[1] = 1
    clusters: dict[int, Cluster] = Field(min_length=2, max_length=MAX_K)
    method: Method
    settings: MeasureSettings
    """How a slide must be measured for this model. Its `features` are the first columns of all the arrays."""
    resolution_um: tuple[Extent, Extent] | None
    """The finest and coarsest analysis pixel among the slides that it was fitted on."""
    stain: StainReference | None = None
    """The stain strength that each slide is brought to first."""
    smoothing: int = Field(default=0, ge=0, le=10)
    logarithm: bool
    """Whether the features in `LOGGED` are taken as logarithms."""
    projection: tuple[tuple[Number, ...], ...] = ()
    """The principal axes of a network's embedding, whose scores follow the features."""
    weights_checksum: int | None = None
    mean: tuple[Number, ...]
    scale: tuple[Number, ...]
    centres: tuple[tuple[Number, ...], ...]
    """In scaled units: (feature - mean) / scale."""
    weights: tuple[float, ...] | None = None
    covariances: tuple[tuple[tuple[float, ...], ...], ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        k, n = len(self.clusters), len(self.settings.features) + len(self.projection)
        shapes = [np.shape(array) for array in (self.mean, self.scale, self.centres)]
        if sorted(self.clusters) != [*range(1, k + 1)] or shapes != [(n,), (n,), (k, n)] or min(self.scale) < 1e-12:
            raise ValueError(f"The model must have clusters 1 to {k}, and a mean, scale and centres for {n} features")
        if bool(self.projection) != bool(self.settings.network) or len(set(map(len, self.projection))) > 1:
            raise ValueError("A projection, with rows of one length, goes with a network")
        if self.stain and not NEEDED.issubset(self.settings.measures):
            raise ValueError("A stain reference needs the stain features")
        if self.method == "gmm":
            weights, covariances = np.array(self.weights or ()), np.array(self.covariances or ())
            shaped = (weights.shape, covariances.shape) == ((k,), (k, n, n))
            if not shaped or weights.min() <= 0 or np.linalg.eigvalsh(covariances).min() <= 0:
                raise ValueError("A mixture needs a positive weight and covariance for each cluster")
        for number, cluster in self.clusters.items():
            target = self.clusters.get(cluster.merge_into or number)
            if target is None or (cluster.merge_into and (target.merge_into or cluster.rejected)):
                raise ValueError(f"Cluster {number} can merge only into another, unmerged cluster, and not if rejected")
        if not self.kept:
            raise ValueError("At least one cluster must be kept")
        return self

    @property
    def k(self) -> int:
        return len(self.clusters)

    @property
    def shown(self) -> dict[int, Cluster]:
        """The clusters that remain after merging."""
        return {number: cluster for number, cluster in sorted(self.clusters.items()) if not cluster.merge_into}

    @property
    def kept(self) -> dict[int, Cluster]:
        """Those that are neither merged away nor rejected."""
        return {number: cluster for number, cluster in self.shown.items() if not cluster.rejected}

    def label(self, number: int) -> str:
        name = self.clusters[number].name
        label = name if name == f"Cluster {number}" else f"{number} {name}"
        return f"{label} (rejected)" if self.clusters[number].rejected else label

    def edit(self, number: int, **changes: Any) -> Self:
        """Return the model with one cluster's `name`, `colour`, `merge_into` or `rejected` changed."""
        if number not in self.clusters:
            raise PlaqueError(f"The model has clusters 1 to {self.k}, and no cluster {number}.")
        return self.replace(clusters=self.clusters | {number: self.clusters[number].replace(**changes)})

    def evened(self, slide: Measured) -> np.ndarray:
        """Return a slide's values as `scaled`, `costs` and `predict` take them."""
        return evened(slide.values, self.settings.measures, self.stain)

    def stain_factor(self, slide: Measured) -> float:
        return self.stain.factor(slide.values, self.settings.measures) if self.stain and len(slide) else 1.0

    def scaled(self, values: np.ndarray) -> np.ndarray:
        clustered = inputs(values, self.settings, self.logarithm, np.array(self.projection))
        return (clustered - np.array(self.mean)) / np.array(self.scale)

    def costs(self, values: np.ndarray) -> np.ndarray:
        """Return, for each cluster and patch, the squared distance or, for a mixture, -2 log(weight × density)."""
        scaled, costs = np.ascontiguousarray(self.scaled(values).T), np.empty((self.k, len(values)))
        for index, centre in enumerate(np.array(self.centres)):
            offsets, constant = scaled - centre[:, None], 0.0
            if self.covariances and self.weights:
                root = np.linalg.cholesky(self.covariances[index])
                offsets = np.einsum("ij,jn->in", np.linalg.inv(root), offsets)
                constant = 2 * np.log(root.diagonal()).sum() - 2 * np.log(self.weights[index])
            costs[index] = np.einsum("in,in->n", offsets, offsets) + constant
        return costs

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the cluster, after merging, of each row of features."""
        numbers = [self.clusters[number].merge_into or number for number in range(1, self.k + 1)]
        return np.array(numbers, np.int16)[self.costs(values).argmin(axis=0)]

    def assign(self, slide: Measured) -> np.ndarray:
        """Return the cluster of each patch of a slide, which must have been measured as the model's own were."""
        facts = slide.facts
        for name in (*TextureSettings.model_fields, "outline"):
            if (used := getattr(facts.settings, name)) != (needed := getattr(self.settings, name)):
                raise PlaqueError(f"{facts.source} was measured with {name} = {used}, but the model needs {needed}.")
        if facts.weights_checksum != self.weights_checksum:
            raise PlaqueError(f"{self.settings.weights} has changed since the model was fitted with it.", "weights")
        if not poolable([*(self.resolution_um or [None]), facts.resolution_um]):
            raise unpoolable(facts.source, facts.resolution_um, self.resolution_um[0] if self.resolution_um else None)
        clusters = self.predict(self.evened(slide))
        if not self.smoothing:
            return clusters
        rows, columns = (slide.columns[axis] // facts.grid.step for axis in "yx")
        return smoothed(slide.paint(clusters).pixels, self.smoothing)[rows, columns]

    def settings_for(self, file: SlideSettings) -> HistologySettings:
        """Return the settings that measure a slide for this model, given what is known of its file."""
        return DEFAULT.replace(
            **dict(self.settings) | dict(file.only(SlideSettings)),
            method=self.method,
            k=self.k,
            logarithm=self.logarithm,
            even_stain=self.stain is not None,
            smoothing=self.smoothing,
        )

    def same_clusters(self, other: "ClusterModel") -> bool:
        """Whether the two differ at most in what a person has decided about them."""
        return other.k == self.k and other.replace(clusters=self.clusters, smoothing=self.smoothing) == self

    def reordered(self, order: np.ndarray) -> Self:
        """Return the model whose cluster i + 1 is this one's cluster `order[i]` + 1."""
        arrays = {name: getattr(self, name) for name in ("centres", "weights", "covariances")}
        return self.replace(**{name: [rows[i] for i in order] for name, rows in arrays.items() if rows})


def inputs(values: np.ndarray, settings: TextureSettings, logarithm: bool, projection: np.ndarray) -> np.ndarray:
    """Return the columns that are clustered, before scaling."""
    steps = [LOGGED.get(name, np.asarray) if logarithm else np.asarray for name in settings.features]
    scores = [values[:, len(settings.measures) :] @ projection.T] if len(projection) else []
    return np.column_stack([*(step(column) for step, column in zip(steps, values.T, strict=False)), *scores])


def unnamed(k: int) -> dict[int, Cluster]:
    return {n: Cluster(name=f"Cluster {n}", colour=COLOURS[n - 1]) for n in range(1, k + 1)}


def load_model(path: str | Path) -> ClusterModel:
    """Read `model.json`, given that file or the run that holds it."""
    file = Path(path) / "model.json" if Path(path).is_dir() else Path(path)
    if not os.path.lexists(file):
        raise PlaqueError(f"{file} does not exist; a model is made by plaque histology run.", "missing")
    return ClusterModel.read(file)

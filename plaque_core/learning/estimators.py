"""Classifiers on a table of features: fitted whole inside a training set, and stored as plain arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from scipy import special
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from plaque_core.errors import PlaqueError
from plaque_core.learning.archives import read_parts, write_parts
from plaque_core.learning.classical import (
    KernelNB,
    Neighbours,
    NormalNB,
    Project,
    SelectByDistance,
    Standardise,
    SupportVectors,
)
from plaque_core.learning.dlvq import DLVQ
from plaque_core.learning.folds import class_weights, inner_folds
from plaque_core.learning.linear import Linear, calibrate

Kind = Literal["knn", "bayes", "kernel-bayes", "dlvq", "svm"]
_STEPS = {
    step.__name__: step
    for step in (Standardise, SelectByDistance, Project, Neighbours, NormalNB, KernelNB, DLVQ, SupportVectors)
}


@dataclass(frozen=True)
class Estimator:
    """A fitted pipeline. Unless it gives probabilities itself, `logits` turns its output into class scores."""

    pipeline: Pipeline
    logits: Linear | None = None

    def log_probabilities(self, features: np.ndarray) -> np.ndarray:
        if self.logits:
            return special.log_softmax(self.logits(_output(self.pipeline, features)), axis=1)
        with np.errstate(divide="ignore"):
            return np.log(self.pipeline.predict_proba(features))

    def save(self, path: Path) -> None:
        parts = [*(step for _, step in self.pipeline.steps), *filter(None, [self.logits])]
        write_parts(path, {type(part).__name__: vars(part) for part in parts})

    @classmethod
    def read(cls, path: Path) -> "Estimator":
        try:
            parts = read_parts(path)
            logits, steps = parts.pop("Linear", None), [_STEPS[name]() for name in parts]
            for step, state in zip(steps, parts.values(), strict=True):
                step.__dict__.update(state)
            return cls(make_pipeline(*steps), Linear(**logits) if logits else None)
        except PlaqueError:
            raise
        except Exception as error:  # a damaged file can raise anything
            raise PlaqueError(f"{path} is missing, damaged, or not an estimator that plaque saved.", "model") from error


def fit_estimator(
    kind: Kind,
    features: np.ndarray,
    classes: np.ndarray,
    groups: np.ndarray,
    *,
    balanced: bool,
    seed: int,
    select: int | None = None,
    pca: bool = False,
    unscaled: tuple[int, ...] = (),
    neighbours: int = 5,
) -> Estimator:
    """Standardise, select, project and classify. SVM and DLVQ get their probabilities from inner folds by group."""
    last = {
        "knn": Neighbours(neighbours, balanced),
        "bayes": NormalNB(balanced),
        "kernel-bayes": KernelNB(balanced),
        "dlvq": DLVQ(balanced=balanced, random_state=seed),
        "svm": SupportVectors(balanced),
    }[kind]
    steps = [Standardise(unscaled), select and SelectByDistance(select), pca and Project(), last]
    pipeline = make_pipeline(*filter(None, steps)).fit(features, classes)
    if hasattr(pipeline, "predict_proba"):
        return Estimator(pipeline)
    scores = _output(pipeline, features)  # stands only for a patient who alone has some class
    for held_out in inner_folds(classes, groups, seed):
        scores[held_out] = _output(clone(pipeline).fit(features[~held_out], classes[~held_out]), features[held_out])
    (factor,), offsets = calibrate([scores], classes, class_weights(classes, balanced))
    return Estimator(pipeline, Linear(factor * np.eye(len(offsets)), offsets))


def _output(pipeline: Any, features: np.ndarray) -> np.ndarray:
    """A score for each class, or the features themselves from a pipeline that only transforms them."""
    if not hasattr(pipeline, "decision_function"):
        return pipeline.transform(features)
    scores = pipeline.decision_function(features)
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores

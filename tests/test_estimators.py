"""Estimators predict from their own arrays: as scikit-learn would, and the same after being stored."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from spoiling import fuzz

from plaque_core.errors import PlaqueError
from plaque_core.learning.classical import NormalNB, Project, SupportVectors
from plaque_core.learning.estimators import Estimator, fit_estimator

KINDS = ["knn", "bayes", "kernel-bayes", "dlvq", "svm"]


def overlapping(count, seed=0):
    """Classes of unequal size, and new cases."""
    random = np.random.default_rng(seed)
    classes = np.r_[np.arange(count).repeat(3), random.choice(count, 60, p=random.dirichlet([3] * count))]
    features = random.normal(size=(len(classes), 6)) * np.arange(1, 7) + 2 * random.normal(size=(count, 6))[classes]
    return features, classes, 3 * random.normal(size=(40, 6))


def fitted(kind):
    features, classes, new = overlapping(3)
    groups = np.arange(len(classes))
    return fit_estimator(kind, features, classes, groups, balanced=True, seed=0, select=5, pca=True, unscaled=(1,)), new


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("count", [2, 3, 5])
def test_our_formulas_are_scikit_learns(count, balanced):
    features, classes, new = overlapping(count, seed=count)
    machine = SVC(class_weight="balanced" if balanced else None).fit(features, classes)
    bayes = GaussianNB(priors=np.full(count, 1 / count) if balanced else None).fit(features, classes)

    assert SupportVectors(balanced).fit(features, classes).decision_function(new) == pytest.approx(
        machine.decision_function(new)
    )
    assert NormalNB(balanced).fit(features, classes).predict_proba(new) == pytest.approx(bayes.predict_proba(new))
    assert Project().fit(features).transform(new) == pytest.approx(PCA(0.95).fit(features).transform(new))


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_estimator_is_numbers_alone_and_predicts_the_same(kind, tmp_path):
    (estimator, new), path = fitted(kind), tmp_path / "estimator.npz"

    estimator.save(path)

    with np.load(path) as arrays:
        assert all(array.dtype.kind in "bif" for array in arrays.values())
    assert np.array_equal(Estimator.read(path).log_probabilities(new), estimator.log_probabilities(new))


@pytest.mark.parametrize("kind", KINDS)
def test_one_that_an_earlier_release_stored_predicts_as_it_did(kind, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "stored/estimators-2.tar.xz", tmp_path)

    said = np.exp(Estimator.read(tmp_path / f"{kind}.npz").log_probabilities(np.load(tmp_path / "cases.npy")))

    assert said == pytest.approx(np.load(tmp_path / f"{kind}.npy"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 3}, "upgrade"),
        ({"Standardise.mean_": np.array([print], object)}, "not an estimator"),
        ({"Forest.trees_": np.zeros(3)}, "not an estimator"),
    ],
)
def test_a_later_format_a_pickle_and_a_foreign_step_are_refused(tmp_path, change, cause):
    fitted("svm")[0].save(path := tmp_path / "estimator.npz")
    with np.load(path) as arrays:
        changed = dict(arrays) | change
    np.savez(path, **changed)

    with pytest.raises(PlaqueError, match=f"estimator.npz.*{cause}"):
        Estimator.read(path)


def test_a_spoilt_file_is_refused_or_predicts_the_same(tmp_path):
    (estimator, new), path = fitted("svm"), tmp_path / "estimator.npz"
    estimator.save(path)

    def use():
        assert np.array_equal(Estimator.read(path).log_probabilities(new), estimator.log_probabilities(new))

    fuzz(path, use, 300)

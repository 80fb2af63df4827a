"""Rank tests."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from plaque_core.groups import spearman
from plaque_core.ultrasound.classify.biomarkers import correlations


@pytest.mark.parametrize("count", [3, 4, 5, 6])
def test_a_few_patients_get_the_share_of_orders_that_are_as_extreme(count):
    x, y = np.random.default_rng(count).normal(size=(2, count))
    a, b = (stats.zscore(stats.rankdata(each)) for each in (x, y))
    every = np.array(list(permutations(b))) @ a / count

    assert spearman(x, y) == pytest.approx((a @ b / count, np.mean(abs(every) >= abs(a @ b / count) - 1e-9)))


def test_patients_in_a_line_are_as_rare_as_two_orders():
    assert spearman(range(8), range(8)) == pytest.approx((1, 2 / 40_320))


@pytest.mark.parametrize(("x", "y"), [([], []), ([1, 2], [2, 1]), ([1, 1, 1], [1, 2, 3])])
def test_too_few_or_equal_patients_have_no_correlation(x, y):
    assert np.isnan(spearman(x, y)).all()


def test_a_class_of_three_patients_is_never_significant():
    points = pd.DataFrame({"p_ill": [0.1, 0.5, 0.9], "gsm": [10, 20, 30]}, ["ill"] * 3)

    assert correlations(points).p.tolist() == pytest.approx([1 / 3])

"""A heavy row does not come back from a profile."""

import numpy as np
import pytest

from rgml_numba.data.profile import profile_of
from rgml_numba.data.shares import capped

Y = np.arange(80) % 4
X = np.random.default_rng(0).normal(size=(80, 6)) + 3 * np.eye(6)[Y]
FIRST = np.arange(80) == 0


@pytest.mark.parametrize("labels", [Y, None, np.arange(80)])
@pytest.mark.parametrize("weight", [1e3, 1e5, 1e300])
def test_a_row_that_outweighs_the_table_is_not_its_centre(labels, weight):
    assert np.linalg.norm(profile_of(X, labels, np.where(FIRST, weight, 1)).center - X[0]) > 0.5


@pytest.mark.parametrize("weights", [np.where(FIRST, 20, np.where(Y, 1, 1e-6)), np.where(Y, 1, FIRST + 1e-6)])
def test_a_row_that_outweighs_its_class_is_no_class_mean_and_is_not_left_over(weights):
    profile = profile_of(X, Y, weights)
    roots = np.abs(np.linalg.svd(profile.contrasts)[0][:, -1:])
    means = profile.center + profile.spreads * profile.contrasts / roots
    assert np.linalg.norm(means - X[0], axis=1).min() > 0.5
    np.testing.assert_allclose(roots.ravel() ** 2 @ means, np.average(X, axis=0, weights=weights))


def test_ordinary_weights_are_kept_and_a_row_of_no_weight_lends_nothing():
    assert capped(X, weights := np.arange(80.0)) is weights
    weights = np.where(FIRST, 1e5, Y > 0)
    shares = capped(X, weights)
    assert (shares.max(), shares.sum()) == pytest.approx((0.4 * weights.sum(), weights.sum()))
    assert not shares[weights == 0].any()

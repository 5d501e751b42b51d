"""`weigh` against NumPy, which takes a logarithm of every value."""

import numpy as np
import pytest

from rgml_numba._compiler.kernels import OutVector, kernel
from rgml_numba._compiler.simd import at
from rgml_numba.covariance.mean_rho import weigh
from rgml_numba.covariance.rho import HUBER, LOGARITHMIC, Rho

TYLER = Rho(LOGARITHMIC, 5.0)
LOSSES = {
    TYLER: (lambda q: 5 * np.log(q), lambda q: 5 / q),
    Rho(LOGARITHMIC, 8.0, 1.0, 3.0): (lambda q: 8 * np.log1p(q / 3), lambda q: 8 / (3 + q)),
    Rho(LOGARITHMIC, 1e12, 1.0, 1e12): (lambda q: 1e12 * np.log1p(q / 1e12), lambda q: 1e12 / (1e12 + q)),
    Rho(HUBER, 3.0, 0.0, 2.0): (
        lambda q: 3 * (np.minimum(q / 2, 1) + np.log(np.maximum(q / 2, 1))),
        lambda q: 3 / np.maximum(q, 2),
    ),
}


@kernel
def weighed(rho: Rho, q: OutVector, weights: OutVector, count: int) -> float:
    return weigh(rho, at(q, 0), at(weights, 0), count)


def mean_and_weights(rho, q):
    padded = np.append(q, np.full(-len(q) % 4, np.nan))
    weights = np.full_like(padded, np.nan)
    return weighed(rho, padded, weights, len(q)), weights


@pytest.mark.parametrize("rho", LOSSES)
@pytest.mark.parametrize("count", [1, 7, 2048, 20_001])
@pytest.mark.parametrize("spread", [1, 60])
def test_the_mean_and_the_weights_are_those_of_each_value(rho, count, spread):
    q, (value, slope) = np.random.default_rng(count).lognormal(1, spread, count), LOSSES[rho]
    mean, weights = mean_and_weights(rho, q)
    assert mean == pytest.approx(value(q).mean(), rel=0, abs=1e-14 * np.abs(value(q)).mean())
    np.testing.assert_allclose(weights[:count], slope(q) / count, rtol=1e-14)
    assert not weights[count:].any()


@pytest.mark.parametrize("bad", [0.0, -1.0, np.inf, np.nan])
def test_a_value_with_no_logarithm_spoils_the_mean(bad):
    assert np.isnan(mean_and_weights(TYLER, np.array([1.0, bad, 2.0, 3.0, 4.0, bad]))[0])

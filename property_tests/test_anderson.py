"""Anderson's weights, apart from the solver that uses them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from property_tests.samples import seeds
from rgml_numba._compiler.kernels import OutVector, kernel
from rgml_numba._compiler.simd import LANES, at
from rgml_numba.methods.rgml.descent.anderson import anderson_weights


@kernel
def compiled(gram: OutVector, count: int, out: OutVector) -> None:
    anderson_weights(at(gram, 0), count, at(out, 0))


def weights_for(residuals):
    count, padding = len(residuals), -len(residuals) % LANES
    gram, out = np.pad(residuals @ residuals.T, (0, padding)), np.empty(count + padding)
    compiled(np.append(gram, np.zeros(gram.size + len(gram))), count, out)
    return out[:count]


@given(st.integers(1, 8), st.sampled_from([1.0, 0.1, 1e-3]), seeds)
def test_the_weights_sum_to_one_and_give_the_shortest_residual(count, rate, seed):
    residuals = np.random.default_rng(seed).standard_normal((count, 30)) * rate ** np.arange(count)[:, None]
    weights = weights_for(residuals)
    shortest = weights @ residuals
    assert abs(weights.sum() - 1) < 1e-12
    # At the minimum, moving weight from one residual to another changes nothing to first order.
    slack = 1e-7 * np.linalg.norm(residuals, axis=1) * np.linalg.norm(shortest)
    assert (np.abs(residuals @ shortest - shortest @ shortest) <= slack).all()


def test_a_linear_iteration_is_solved_once_its_residuals_are_dependent():
    rates, steps = np.array([0.9, 0.5, -0.4]), np.arange(4)[:, None]
    updates = 1 - rates ** (steps + 1)  # of x ← rates·x + 1 − rates, from 0
    np.testing.assert_allclose(weights_for((1 - rates) * rates**steps) @ updates, 1, atol=1e-5)

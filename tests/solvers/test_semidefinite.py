"""The solver of the classical methods."""

import numpy as np
import pytest

from rgml_numba.solvers.flat import InFlatSpace
from rgml_numba.solvers.quasi_newton import History
from rgml_numba.solvers.semidefinite import minimise


def nearest_to(goal):
    return lambda L: (np.square(L.T @ L - goal).sum(), 2 * (L.T @ L - goal))


def test_progress_counts_every_iteration_of_every_stage():
    stages, calls = [(nearest_to(np.diag([1.0, 2, 3]) * scale), 1e-9) for scale in (1, 2)], []
    factor, solution = minimise(stages, np.eye(3), 500, progress=lambda *call: calls.append(call))
    assert np.allclose(factor.T @ factor, np.diag([2, 4, 6]))
    assert calls == [(done, 500) for done in range(1, solution.iterations + 1)]


@pytest.mark.parametrize("count", [1, 2, 5, 6, 12])
@pytest.mark.parametrize("concave_at", [None, 3])
def test_the_direction_is_that_of_the_dense_bfgs_update(count, concave_at):
    rng, history, kept = np.random.default_rng(count), History(5, 8), []
    here = InFlatSpace(lambda x: (0.0, x), rng.normal(size=8))
    for i in range(count):
        s = rng.normal(size=8)
        y = s * rng.uniform(0.5, 2, 8) * (-1 if i == concave_at else 1)
        old, here = here, here.ray(y)(1.0)
        history.remember(old, here, s)
        kept = [] if i == concave_at else [*kept[-4:], (s, y)]
    H = np.eye(8) * (s @ y) / (y @ y)
    for s, y in kept:
        V = np.eye(8) - np.outer(y, s) / (s @ y)
        H = V.T @ H @ V + np.outer(s, s) / (s @ y)
    np.testing.assert_allclose(history.direction(here), -H @ here.gradient, atol=1e-10)

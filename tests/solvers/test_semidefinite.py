"""The solver of the classical methods."""

import numpy as np

from rgml_numba.solvers.semidefinite import minimise


def nearest_to(goal):
    return lambda L: (np.square(L.T @ L - goal).sum(), 2 * (L.T @ L - goal))


def test_progress_counts_every_iteration_of_every_stage():
    stages, calls = [(nearest_to(np.diag([1.0, 2, 3]) * scale), 1e-9) for scale in (1, 2)], []
    factor, solution = minimise(stages, np.eye(3), 500, progress=lambda *call: calls.append(call))
    assert np.allclose(factor.T @ factor, np.diag([2, 4, 6]))
    assert calls == [(done, 500) for done in range(1, solution.iterations + 1)]

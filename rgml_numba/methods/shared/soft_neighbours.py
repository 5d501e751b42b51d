"""What NCA and MLKR share: each row picks another with probability ∝ exp(−d), and the cost is not convex."""

import math
from functools import partial

import numpy as np

from rgml_numba.core.values import Floats, Ints
from rgml_numba.methods.shared import all_pairs
from rgml_numba.methods.shared.all_pairs_kernels import expected_errors, squared_errors
from rgml_numba.methods.shared.coordinates import leading_first, whitening
from rgml_numba.methods.shared.training import Training, as_metric, output_size
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective, minimise

_RIDGE = 0.1
"""Directions of little variance are only partly whitened, so that they start with little weight."""
_START_NORM = 4.0
_WARM_UP_TOL, _WARM_UP_PENALTY, _WARM_UP_PENALTY_PER_ROW = 0.1, 0.3, 0.002


def learn_from_neighbours(
    training: Training, used: Ints, weights: Floats, targets: Floats | None = None
) -> Metric:
    """The map under which the `used` rows' picks best predict their classes, or their (n, m) `targets`."""
    method, basis = training.method, whitening(training, _RIDGE)
    count = output_size(training, len(basis))
    places, batches = all_pairs.dealt(training, used)
    used = used[places]
    everyone = all_pairs.AllPairs(training.rows[used] @ basis.T, training.codes[used], weights[places], batches)
    objective = picking_objective(everyone, None if targets is None else targets[places])
    stages: list[tuple[Objective, float]] = [(objective, method.tol)]
    if training.start is None:
        # The directions in which the cost falls fastest from M = 0 come first.
        directions = np.linalg.eigh(objective(np.zeros((1, len(basis))))[1]).eigenvectors.T
        factor = _START_NORM / math.sqrt(count) * directions[:count]
        # Left alone, L grows until each row has one neighbour and the gradient dies, in a poor minimum.
        penalty = min(_WARM_UP_PENALTY * batches, _WARM_UP_PENALTY_PER_ROW * len(used))
        stages.insert(0, (partial(_penalised, objective, penalty), _WARM_UP_TOL))
    else:
        factor = all_pairs.resumed(training, basis, count)
    factor, solution = minimise(stages, factor, method.max_iter, progress=training.progress)
    return as_metric(training, leading_first(factor, basis), solution, method.n_components)


def picking_objective(everyone: all_pairs.AllPairs, targets: Floats | None) -> Objective:
    """NCA's cost, or with targets MLKR's."""
    if targets is None:
        return partial(everyone.total, expected_errors)
    panels = everyone.in_panels(targets)
    return lambda factor: everyone.total(squared_errors, factor, panels)


def _penalised(objective: Objective, penalty: float, factor: Floats) -> tuple[float, Floats]:
    cost, gradient = objective(factor)
    return cost + penalty * float(np.vdot(factor, factor)), gradient + penalty * np.eye(len(gradient))

"""Neighbourhood Components Analysis."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from rgml_numba.core.generic import Supervised
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.methods.shared import all_pairs
from rgml_numba.methods.shared.all_pairs_kernels import expected_errors
from rgml_numba.methods.shared.coordinates import leading_first, whitening
from rgml_numba.methods.shared.training import Training, as_metric, check_options, labelled_by_class, learner
from rgml_numba.metric.linear import Metric
from rgml_numba.solvers.semidefinite import Objective, minimise

_RIDGE = 0.1
"""Directions of little variance are only partly whitened, so that they start with little weight."""
_START_NORM = 4.0
_WARM_UP_TOL, _WARM_UP_PENALTY, _WARM_UP_PENALTY_PER_ROW = 0.1, 0.3, 0.002


@storable("rgml.NCA")
@dataclass(frozen=True)
class NCA(Supervised[Metric]):
    """Neighbourhood Components Analysis (Goldberger, Roweis, Hinton and Salakhutdinov, 2004).

    Row i picks another row j with probability ∝ exp(−|Lx_i − Lx_j|²), and the cost is the expected number of
    rows that pick one of another class. It is not convex, so the result is a local minimum.
    """

    n_components: int | None = None
    tol: float = 1e-3
    max_iter: int = 5000

    def __post_init__(self) -> None:
        check_options(self, "n_components")


@learner(NCA, resumes=True)
def _fit_nca(method: NCA, training: Training) -> Metric:
    order, weights = labelled_by_class(training)
    basis = whitening(training, _RIDGE)
    count = all_pairs.output_size(training, method.n_components, basis)
    everyone = all_pairs.AllPairs(training.rows[order] @ basis.T, training.codes[order], weights)
    objective = partial(everyone.total, expected_errors)
    stages: list[tuple[Objective, float]] = [(objective, method.tol)]
    if training.start is None:
        _, directions = all_pairs.steepest_directions(objective, len(basis))
        factor = _START_NORM / math.sqrt(count) * directions[:count]
        # Left alone, L grows until each row has one neighbour and the gradient dies, in a poor minimum.
        penalty = min(_WARM_UP_PENALTY, _WARM_UP_PENALTY_PER_ROW * len(order))
        stages.insert(0, (partial(_penalised, objective, penalty), _WARM_UP_TOL))
    else:
        factor = all_pairs.resumed(training, basis, count)
    factor, solution = minimise(stages, factor, method.max_iter)
    return as_metric(training, leading_first(factor, basis), solution, method.n_components)


def _penalised(objective: Objective, penalty: float, factor: Floats) -> tuple[float, Floats]:
    cost, gradient = objective(factor)
    return cost + penalty * float(np.vdot(factor, factor)), gradient + penalty * np.eye(len(gradient))

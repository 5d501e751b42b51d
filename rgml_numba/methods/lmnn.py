"""Large Margin Nearest Neighbour metric learning, from labels or from triplets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from rgml_numba.core.generic import Supervised
from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_real
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision import Triplets
from rgml_numba.methods.shared import all_pairs
from rgml_numba.methods.shared.all_pairs_kernels import hinges, margin_violations
from rgml_numba.methods.shared.coordinates import leading_first, whitening
from rgml_numba.methods.shared.quadratic_forms import QuadraticForms
from rgml_numba.methods.shared.training import Training, as_metric, check_options, labelled_by_class, learner
from rgml_numba.metric.linear import Metric
from rgml_numba.metric.neighbours import nearest
from rgml_numba.solvers.semidefinite import minimise

MarginObjective: TypeAlias = Callable[[float, Floats], tuple[float, Floats]]
"""From the width over which the hinge's corner is rounded, and L, to the cost and its gradient in M."""

_STAGES = ((0.3, 100.0), (0.03, 1.0), (0.003, 1.0))
"""The hinge is sharpened in stages: its width, and the factor on `tol`."""
_START_NORM = 2.0
_SHARP = 1e-100
_FLAT = 1e-9
_RIDGE = 1e-3
_FLOOR_PER_TRIPLET = 0.01
"""Once triplets are all met their cost nears 0, and a `tol` relative to that alone would take too long."""


@storable("rgml.LMNN")
@dataclass(frozen=True)
class LMNN(Supervised[Metric]):
    """Large Margin Nearest Neighbour (Weinberger and Saul, 2009). With d the squared distance, it minimises

        μ Σ_ij d(i, j) + (1 − μ) Σ_ijl max(0, 1 + d(i, j) − d(i, l))

    over each row i, its `n_neighbors` Euclidean nearest neighbours j in its class (all, in a smaller class),
    and the rows l of other classes. μ is `regularization`. Given `Triplets`, both sums run over those, and the
    first is divided by the number of rows, since a triplet holds just one of the rows that j competes with.
    """

    n_neighbors: int = 3
    regularization: float = 0.5
    n_components: int | None = None
    tol: float = 1e-5
    max_iter: int = 5000

    def __post_init__(self) -> None:
        as_count(self.n_neighbors, "n_neighbors")
        if as_real(self.regularization, "regularization", at_least=0) >= 1:
            raise ValueError(f"regularization must be below 1, not {self.regularization:g}")
        check_options(self, "n_components")


@learner(LMNN, Triplets, resumes=True)
def _fit_lmnn(method: LMNN, training: Training) -> Metric:
    basis = whitening(training, _RIDGE)
    count = all_pairs.output_size(training, method.n_components, basis)
    rows = training.rows @ basis.T
    if isinstance(training.y, Triplets):
        objective = triplet_objective(rows, training.y.indices, method.regularization)
        floor = max(1.0, _FLOOR_PER_TRIPLET * len(training.y.indices))
    else:
        order, weights = labelled_by_class(training)
        codes = training.codes[order]
        # Scaling by a power of two keeps the distances from overflowing, and their ties exact.
        table = np.ldexp(training.X[order][:, training.columns], -np.frexp(training.spread.max())[1])
        targets = target_neighbours(table, codes, method.n_neighbors)
        objective = label_objective(rows[order], codes, weights, targets, method.regularization)
        floor = 1.0
    exact = partial(objective, _SHARP)
    rates, directions = all_pairs.steepest_directions(exact, len(basis))
    if not rates[0] < -_FLAT:
        raise ValueError(
            "LMNN would map every row to one point: in no direction are the rows that should be near each "
            "other closer than those that should be far"
        )
    if training.start is None:
        factor = _START_NORM / math.sqrt(count) * directions[:count]
    else:
        factor = all_pairs.resumed(training, basis, count)
    stages = [(partial(objective, width), slack * method.tol) for width, slack in _STAGES]
    factor, solution = minimise(stages, factor, method.max_iter, floor)
    solution = replace(solution, cost=exact(factor)[0])
    return as_metric(training, leading_first(factor, basis), solution, method.n_components)


def target_neighbours(table: Floats, codes: Ints, k: int) -> Ints:
    """Each row's k nearest rows of its class, given in order of class. A row stands in for those it lacks."""
    sizes = np.bincount(codes)
    k = min(k, sizes.max() - 1)
    require_memory(8.0 * 4 * k * (table.size + 4 * len(table)), f"LMNN with {k:,} neighbours", "use fewer")
    targets = np.repeat(np.arange(len(codes))[:, None], k, axis=1)
    for first, size in zip(np.cumsum(sizes) - sizes, sizes, strict=True):
        if size > 1:
            members = slice(first, first + size)
            found, _ = nearest(table[members], table[members], min(k, size - 1), exclude_self=True)
            targets[members, : found.shape[1]] = first + found
    return targets


def label_objective(rows: Floats, codes: Ints, weights: Floats, targets: Ints, pull: float) -> MarginObjective:
    """LMNN's cost, with each anchor's terms multiplied by its weight."""
    everyone = all_pairs.AllPairs(rows, codes, weights)
    to_targets = QuadraticForms((rows[:, None] - rows[targets]).reshape(targets.size, -1))
    # A missing target has a reach that no row can be within.
    margins = np.where(targets == np.arange(len(rows))[:, None], -1.0, 1.0).ravel()
    pulls = pull * np.repeat(weights, targets.shape[1])

    def objective(width: float, factor: Floats) -> tuple[float, Floats]:
        distances = to_targets(factor)
        reaches = everyone.in_panels(margins + distances)
        slopes = np.zeros_like(reaches)
        violation, gradient = everyone.total(margin_violations, factor, reaches, width, slopes)
        target_slopes = pulls + (1 - pull) * everyone.from_panels(slopes).ravel()
        cost = float(pulls @ distances) + (1 - pull) * violation
        return cost, to_targets.gradient(target_slopes) + (1 - pull) * gradient

    return objective


def triplet_objective(rows: Floats, triplets: Ints, pull: float) -> MarginObjective:
    """LMNN's cost over given (anchor, near, far) triplets."""
    task = f"LMNN on {len(triplets):,} triplets"
    require_memory(8.0 * 5 * len(triplets) * (rows.shape[1] + 4), task, "use fewer")
    anchors, near, far = triplets.T
    to_near, to_far = QuadraticForms(rows[anchors] - rows[near]), QuadraticForms(rows[anchors] - rows[far])

    def objective(width: float, factor: Floats) -> tuple[float, Floats]:
        distances, slopes = to_near(factor), np.empty(len(triplets))
        violation = hinges(1 + distances - to_far(factor), width, slopes)
        slopes *= 1 - pull
        cost = pull / len(rows) * distances.sum() + (1 - pull) * violation
        return cost, to_near.gradient(pull / len(rows) + slopes) - to_far.gradient(slopes)

    return objective

"""Large Margin Nearest Neighbour metric learning, from labels or from triplets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.weak import Triplets
from rgml_numba.methods.shared import all_pairs
from rgml_numba.methods.shared.all_pairs_kernels import margin_violations, triplet_hinges
from rgml_numba.methods.shared.coordinates import leading_first, whitening
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.quadratic_forms import QuadraticForms, triplet_forms
from rgml_numba.methods.shared.training import (
    NothingToLearn,
    Training,
    as_metric,
    labelled_by_class,
    learner,
    output_size,
)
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
_BATCHES_PER_SEARCH = 5
"""Neighbours are sought among this many batches' worth of classmates at most, which keeps the search linear."""
_FLOOR_PER_TRIPLET = 0.01
"""Once triplets are all met their cost nears 0, and a `tol` relative to that alone would take too long."""


@storable("rgml.LMNN")
@dataclass(frozen=True)
class LMNN(Learner[Metric]):
    """Large Margin Nearest Neighbour (Weinberger and Saul, 2009). With d the squared distance, it minimises

        μ Σ_ij d(i, j) + (1 − μ) Σ_ijl max(0, 1 + d(i, j) − d(i, l))

    over each row i, its Euclidean nearest neighbours j in its class, and the rows l of other classes. Given
    `Triplets`, both sums run over those, and the first is divided by the number of rows, since a triplet holds
    just one of the rows that j competes with. An earlier `Metric` can be the `start` of `fit`.

    The hinge's corner is rounded over a shrinking width, so the trace shows the rounded cost and
    `solution.cost` the exact one. Where all triplets can be met, it stops somewhat above 0.

    Parameters
    ----------
    n_neighbors
        How many neighbours j each row has. In a smaller class it takes those that there are.
    regularization
        μ, from 0 up to but not including 1.
    n_components
        How many dimensions the result has. None keeps them all, and then the cost is convex.
    tol
        It has converged when ten iterations lower the cost by less than this share.
    max_iter
        The most iterations.
    batch_size
        The rows are dealt into batches of about this many, and the rows l of i's own batch stand for them all,
        so time grows linearly with the rows. None is one batch up to 10,000 rows, and 2,000 past that.

    Examples
    --------
    >>> metric = rg.fit(rg.LMNN(n_neighbors=5, n_components=2), X, y)
    >>> rg.transform(metric, X).shape
    (178, 2)
    """

    n_neighbors: int = 3
    regularization: float = 0.5
    n_components: int | None = None
    tol: float = 1e-5
    max_iter: int = 5000
    batch_size: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.regularization >= 1:
            raise ValueError(f"regularization must be below 1, not {self.regularization:g}")


@learner(LMNN, Triplets, resumes=True)
def _fit_lmnn(method: LMNN, training: Training) -> Metric:
    basis = whitening(training, _RIDGE)
    count = output_size(training, len(basis))
    rows = training.rows @ basis.T
    if training.y:
        objective = triplet_objective(rows, training.y.indices, method.regularization)
        floor = max(1.0, _FLOOR_PER_TRIPLET * len(training.y.indices))
    else:
        objective, floor = _from_labels(method, training, rows), 1.0
    exact = partial(objective, _SHARP)
    # The rates at which the cost changes from M = 0, lowest first.
    rates, directions = np.linalg.eigh(exact(np.zeros((1, len(basis))))[1])
    if not rates[0] < -_FLAT:
        raise NothingToLearn(
            "LMNN would map every row to one point: in no direction are the rows that should be near each "
            "other closer than those that should be far"
        )
    if training.start is None:
        factor = _START_NORM / math.sqrt(count) * directions.T[:count]
    else:
        factor = all_pairs.resumed(training, basis, count)
    stages = [(partial(objective, width), slack * method.tol) for width, slack in _STAGES]
    factor, solution = minimise(stages, factor, method.max_iter, floor, progress=training.progress)
    solution = replace(solution, cost=exact(factor)[0])
    return as_metric(training, leading_first(factor, basis), solution, method.n_components)


def _from_labels(method: LMNN, training: Training, rows: Floats) -> MarginObjective:
    order, weights = labelled_by_class(training)
    places, batches = all_pairs.dealt(training, order)
    order, weights = order[places], weights[places]
    # Scaling by a power of two keeps the distances from overflowing, and their ties exact.
    table = np.ldexp(training.X[order][:, training.columns], -np.frexp(training.spread.max())[1])
    codes, most = training.codes[order], _BATCHES_PER_SEARCH * len(order) // batches
    targets = target_neighbours(table, codes, method.n_neighbors, most)
    return label_objective(rows[order], codes, weights, targets, method.regularization, batches)


def target_neighbours(table: Floats, codes: Ints, k: int, most: int | None = None) -> Ints:
    """Each row's k nearest rows of its class, or of its part of a class of over `most` rows.

    A row stands in for the neighbours that it lacks.
    """
    sizes = np.bincount(codes)
    k = min(k, sizes.max() - 1)
    require_memory(8.0 * 4 * k * (table.size + 4 * len(table)), f"LMNN with {k:,} neighbours", "use fewer")
    targets = np.repeat(np.arange(len(codes))[:, None], k, axis=1)
    for classmates in np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1]):
        for members in np.array_split(classmates, 1 + len(classmates) // (most or len(codes) + 1)):
            if len(members) > 1:
                part = table[members]
                found, _ = nearest(part, part, min(k, len(members) - 1), exclude_self=True)
                targets[members, : found.shape[1]] = members[found]
    return targets


def label_objective(
    rows: Floats, codes: Ints, weights: Floats, targets: Ints, pull: float, batches: int = 1
) -> MarginObjective:
    """LMNN's cost, with each anchor's terms multiplied by its weight."""
    everyone, push = all_pairs.AllPairs(rows, codes, weights, batches), (1 - pull) * batches
    to_targets = QuadraticForms((rows[:, None] - rows[targets]).reshape(targets.size, -1))
    # A missing target has a reach that no row can be within.
    margins = np.where(targets == np.arange(len(rows))[:, None], -1.0, 1.0).ravel()
    pulls = pull * np.repeat(weights, targets.shape[1])

    def objective(width: float, factor: Floats) -> tuple[float, Floats]:
        distances = to_targets(factor)
        reaches = everyone.in_panels(margins + distances)
        slopes = np.zeros_like(reaches)
        violation, gradient = everyone.total(margin_violations, factor, reaches, width, slopes)
        target_slopes = pulls + push * everyone.from_panels(slopes).ravel()
        cost = float(pulls @ distances) + push * violation
        return cost, to_targets.gradient(target_slopes) + push * gradient

    return objective


def triplet_objective(rows: Floats, triplets: Ints, pull: float) -> MarginObjective:
    """LMNN's cost over given (anchor, near, far) triplets."""
    forms, near, far = triplet_forms(rows, triplets, "LMNN")
    pulls = pull / len(rows) * np.bincount(near, minlength=far.max() + 1)

    def objective(width: float, factor: Floats) -> tuple[float, Floats]:
        distances, slopes = forms(factor), np.zeros(len(pulls))
        violation = triplet_hinges(distances, near, far, width, slopes)
        return float(pulls @ distances) + (1 - pull) * violation, forms.gradient(pulls + (1 - pull) * slopes)

    return objective

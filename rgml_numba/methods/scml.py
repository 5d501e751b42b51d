"""Sparse Compositional Metric Learning."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_frozen
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.weak import Triplets
from rgml_numba.methods.shared.all_pairs_kernels import triplet_hinges
from rgml_numba.methods.shared.coordinates import leading_first, whitening
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.quadratic_forms import triplet_forms
from rgml_numba.methods.shared.separating_directions import local_discriminants, triplet_directions
from rgml_numba.methods.shared.side_information import neighbour_triplets
from rgml_numba.methods.shared.training import (
    NothingToLearn,
    Training,
    as_metric,
    check_choice,
    labelled_by_class,
    learner,
    posed_units,
    standardised_map,
)
from rgml_numba.metric.linear import Metric, unit_rows
from rgml_numba.solvers.semidefinite import minimise

_STAGES = ((1.0, 10.0), (0.1, 1.0))
"""The hinge is sharpened in stages: its width, and the factor on `tol`."""
_SHARP = 1e-100
_RIDGE = 1e-3
_START_NORM = 2.0
_FLOOR = 1e-3
_UNUSED = 1e-3
"""A direction whose share of the factor is below this much of the largest gets no weight."""
_RESOLVED = 1e-12
"""Singular values below this much of the largest are mostly rounding error."""
_MOST_ANCHORS = 3000
_BASES_PER_DIMENSION, _USUAL_MOST_BASES = 20, 1000


@storable("rgml.SCML")
@dataclass(frozen=True)
class SCML(Learner[Metric]):
    """Sparse Compositional Metric Learning (Shi, Bellet and Sha, 2014). For fixed unit b_k, it minimises

        mean max(0, 1 + d(anchor, near) − d(anchor, far)) + β Σ w_k,  M = Σ w_k b_k b_kᵀ,  w ≥ 0

    with d the squared distance. It takes `Triplets`. From labels, each of up to 3,000 rows is an anchor with
    its nearest rows of its own and of other classes.

    The hinge's corner is rounded over a shrinking width, so the trace shows the rounded cost and
    `solution.cost` the exact one. Where all triplets can be met, it stops somewhat above 0.

    Parameters
    ----------
    beta
        β. The larger it is, the fewer of the b_k get any weight.
    basis
        The b_k. "lda" takes Fisher's discriminants in many small regions, and needs labels. "triplets" takes
        the directions that best order random sets of triplets. None is "lda" where there are labels. The rows
        of an array, or of a `Metric`'s map, are used with the lengths that they have.
    n_basis
        How many b_k to make. None is 20 for each dimension, up to 1,000 or twice the dimensions.
    n_neighbors, n_impostors
        How many near and far rows an anchor gets from labels.
    standardize
        Whether neighbours and unit length refer to standardised columns. None is true for labels only.
    tol
        It has converged when ten iterations lower the cost by less than this share.
    max_iter
        The most iterations.

    Examples
    --------
    >>> triplets = rg.Triplets([(i, i + 1, i + 100) for i in range(58)])
    >>> rg.fit(rg.SCML(), X, triplets).solution.converged
    True
    """

    beta: float = 1e-5
    basis: Literal["lda", "triplets"] | Metric | Floats | None = None
    n_basis: int | None = None
    n_neighbors: int = 3
    n_impostors: int = 10
    standardize: bool | None = None
    tol: float = 1e-3
    max_iter: int = 5000

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.basis, str | None):
            check_choice(self.basis, "basis", None, "lda", "triplets")
        elif not isinstance(self.basis, Metric):
            vectors = as_frozen(self.basis, "basis", None, None)
            object.__setattr__(self, "basis", Metric(vectors, np.zeros(vectors.shape[1])))


@learner(SCML, Triplets)
def _fit_scml(method: SCML, training: Training) -> Metric:
    units, span = posed_units(training), whitening(training, _RIDGE)
    rows = training.rows @ span.T
    triplets = training.y.indices if training.y else _triplets(method, training, units)
    if isinstance(method.basis, Metric):
        directions = standardised_map(training, method.basis, "basis") @ np.linalg.pinv(span)
        lengths = np.hypot.reduce(directions, axis=1)
        directions, sizes = unit_rows(directions[lengths > 0]), 1 / lengths[lengths > 0]
    else:
        directions = unit_rows(_directions(method, training, rows, triplets, span / units))
        sizes = np.hypot.reduce(directions @ span / units, axis=1)
    with np.errstate(over="ignore"):
        prices = np.minimum((math.sqrt(method.beta) * sizes) ** 2, 1 / _SHARP)
    objective = composition_objective(rows, triplets, directions, prices)
    useful = objective(_SHARP, np.zeros(len(prices)))[1] < 0
    if not useful.any():
        raise NothingToLearn(
            "SCML would map every row to one point: no direction of its basis orders the triplets well enough "
            "to be worth beta"
        )
    start = _START_NORM / np.sqrt(len(prices) * (1 + prices))
    stages = [(partial(objective, width), slack * method.tol) for width, slack in _STAGES]
    roots, solution = minimise(stages, start, method.max_iter, _FLOOR, progress=training.progress)
    roots = np.where(abs(roots) < _UNUSED * abs(roots).max(), 0.0, roots)
    solution = replace(solution, cost=objective(_SHARP, roots)[0])
    return as_metric(training, leading_first((roots[:, None] * directions)[roots != 0], span), solution)


def _triplets(method: SCML, training: Training, units: Floats) -> Ints:
    order, weights = labelled_by_class(training)
    anchors = np.arange(len(order))
    if len(order) > _MOST_ANCHORS or np.ptp(weights) > 0:
        anchors = training.generator.choice(anchors, _MOST_ANCHORS, p=weights / weights.sum())
    table = training.rows[order] * (units / units.max())
    return order[
        neighbour_triplets(table, training.codes[order], anchors, method.n_neighbors, method.n_impostors)
    ]


def _directions(method: SCML, training: Training, rows: Floats, triplets: Ints, whitener: Floats) -> Floats:
    """Directions for the whitened `rows`, which `whitener` makes from rows in the units of the problem."""
    size = rows.shape[1]
    count = method.n_basis or min(_BASES_PER_DIMENSION * size, max(_USUAL_MOST_BASES, 2 * size))
    require_memory(8.0 * count * (6 * size + 30 * len(training.classes) + 100), f"{count:,} bases", "use fewer")
    if method.basis == "triplets" or (method.basis is None and training.y):
        # Whitening finds faint features but amplifies noise, so half are sought along the unwhitened axes.
        axes, shrinkages, _ = np.linalg.svd(whitener, full_matrices=False)
        shrinkages = np.maximum(shrinkages, _RESOLVED * shrinkages[0])
        unwhiten = axes * (shrinkages[-1] / shrinkages)
        plain = triplet_directions(rows @ unwhiten, triplets, count // 2, training.generator) @ unwhiten.T
        return np.vstack([plain, triplet_directions(rows, triplets, count - len(plain), training.generator)])
    if training.y:
        raise ValueError('basis="lda" needs labels as y, not Triplets')
    order, _ = labelled_by_class(training)
    return local_discriminants(rows[order], training.codes[order], count, training.generator)


def composition_objective(
    rows: Floats, triplets: Ints, directions: Floats, prices: Floats
) -> Callable[[float, Floats], tuple[float, Floats]]:
    """From the width of the hinge's corner and √w, to the mean hinge plus prices·w, and its gradient in w."""
    forms, near, far = triplet_forms(rows, triplets, "SCML")

    def objective(width: float, roots: Floats) -> tuple[float, Floats]:
        scaled = roots[:, None] * directions
        distances = forms(scaled.T @ scaled, is_root=False)
        hinge = triplet_hinges(distances, near, far, width, slopes := np.zeros_like(distances))
        gradient = np.einsum("kp,kp->k", directions @ forms.gradient(slopes), directions)
        return hinge / len(near) + float(prices @ roots**2), gradient / len(near) + prices

    return objective

"""Metric Learning for Kernel Regression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.targets import Continuous
from rgml_numba.methods.shared.options import Learner
from rgml_numba.methods.shared.soft_neighbours import learn_from_neighbours
from rgml_numba.methods.shared.training import NothingToLearn, Training, labelled_by_class, learner
from rgml_numba.metric.linear import Metric


@storable("rgml.MLKR")
@dataclass(frozen=True)
class MLKR(Learner[Metric]):
    """Metric Learning for Kernel Regression (Weinberger and Tesauro, 2007). It minimises

        Σ_i (y_i − ŷ_i)²,  ŷ_i = Σ_j p_ij y_j,  p_ij ∝ exp(−|Lx_i − Lx_j|²) for j ≠ i

    with each target scaled to variance 1. `y` is `Continuous`, or an array of floats. Other labels are classes,
    and then y_i indicates row i's class. The cost is not convex, so the result is a local minimum. An earlier
    `Metric` can be the `start` of `fit`.

    Parameters
    ----------
    n_components
        How many dimensions the result has. None keeps them all.
    tol
        It has converged when ten iterations lower the cost by less than this share.
    max_iter
        The most iterations.
    batch_size
        The rows are dealt into batches of about this many and are predicted from their own, so time grows
        linearly with the rows. None is one batch up to 10,000 rows, and 2,000 past that.

    Examples
    --------
    >>> alcohol, others = X[:, 0], X[:, 1:]
    >>> rg.fit(rg.MLKR(n_components=2), others, rg.Continuous(alcohol)).components.shape
    (2, 12)
    """

    n_components: int | None = None
    tol: float = 1e-3
    max_iter: int = 5000
    batch_size: int | None = None
    regresses: ClassVar[bool] = True


@learner(MLKR, Continuous, resumes=True)
def _fit_mlkr(method: MLKR, training: Training) -> Metric:
    if training.y is not None:
        n = len(training.rows)
        targets = _standardised(training.y.values.reshape(n, -1), training.weights)
        return learn_from_neighbours(training, np.arange(n), n * training.weights, targets)
    order, weights = labelled_by_class(training)
    classes = np.unique(training.codes[order])
    require_memory(8.0 * 4 * len(order) * len(classes), f"MLKR on {len(classes):,} classes", "use NCA")
    return learn_from_neighbours(training, order, weights, 1.0 * (training.codes[order, None] == classes))


def _standardised(targets: Floats, weights: Floats) -> Floats:
    """The targets that vary, with mean 0 and variance 1."""
    targets = targets[:, targets.min(axis=0) < targets.max(axis=0)]
    if not targets.size:
        raise NothingToLearn("MLKR has nothing to predict: y is the same in every row")
    # Dividing first keeps the squares from overflowing or vanishing.
    targets = targets / np.abs(targets).max(axis=0)
    targets -= weights @ targets
    return targets / np.sqrt(weights @ targets**2)  # type: ignore[no-any-return]

"""metric-learn's `LSML` and `LSML_Supervised`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.values import Floats
from rgml_numba.data.supervision.weak import Quadruplets
from rgml_numba.methods import lsml
from rgml_numba.metric_learn._fitting import FromLabels, Learner, as_positions
from rgml_numba.metric_learn._matrices import triangular
from rgml_numba.metric_learn._options import DEPRECATED, tolerance
from rgml_numba.metric_learn.base_metric import _QuadrupletsClassifierMixin


class _BaseLSML(Learner):
    def _fit(self, quadruplets: Floats, weights: ArrayLike | None) -> Self:
        (points, positions), (prior, root) = as_positions(quadruplets), self._prior(quadruplets)
        comparisons = Quadruplets(positions, weights)
        shares = np.ones(len(positions)) if comparisons.weights is None else comparisons.weights
        self.w_ = shares / shares.sum()
        method = lsml.LSML(prior, tol=tolerance(self.tol, 1e-3, lsml.LSML.tol), max_iter=self.max_iter)
        self.components_ = triangular(self._learn(method, points, comparisons, root))
        return self


@dataclass(eq=False, repr=False)
class LSML(_QuadrupletsClassifierMixin, _BaseLSML):
    """`rg.LSML` as a classifier of quadruplets (a, b, c, d), in which a is nearer to b than c is to d.

    It minimises Tr(M M₀⁻¹) − log|M| + Σ w·max(0, d(a, b) − d(c, d))², with weights `w_` that sum to 1.

    Parameters
    ----------
    max_iter
        The most iterations of the solver.
    tol
        A tolerance that scales the solver's own.
    prior
        M₀: "identity", "covariance" for the points' inverse covariance, "random", or a definite matrix.
    verbose
        Whether to print the cost at each iteration, and to warn if the solver stopped short.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.
    random_state
        A seed or a `RandomState` for whatever is drawn, or None for NumPy's global one.

    Examples
    --------
    >>> quadruplets = [(i, i + 1, i, i + 100) for i in range(58)]
    >>> rg.metric_learn.LSML(preprocessor=X).fit(quadruplets).score(quadruplets) > 0.8
    True
    """

    tol: float = 1e-3
    max_iter: int = 1000
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, quadruplets: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Learn from (m, 4, p) points or (m, 4) indicators, each of which counts by its weight."""
        return self._fit(self._prepare_inputs(quadruplets, None, "tuples"), weights)


@dataclass(eq=False, repr=False)
class LSML_Supervised(FromLabels, _BaseLSML):
    """`LSML` on similar pairs set against dissimilar ones, drawn from labels.

    Rows with a negative label are not used.

    Parameters
    ----------
    max_iter
        The most iterations of the solver.
    tol
        A tolerance that scales the solver's own.
    prior
        M₀: "identity", "covariance" for the points' inverse covariance, "random", or a definite matrix.
    n_constraints
        How many pairs of each kind to draw. None is 20 times the square of the number of distinct labels.
    weights
        How much each quadruplet counts, or None if they all count alike.
    verbose
        Whether to print the cost at each iteration, and to warn if the solver stopped short.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.
    random_state
        A seed or a `RandomState` for whatever is drawn, or None for NumPy's global one.
    num_constraints
        The old name of `n_constraints`.

    Examples
    --------
    >>> rg.metric_learn.LSML_Supervised(random_state=0).fit_transform(X, y).shape
    (178, 13)
    """

    tol: float = 1e-3
    max_iter: int = 1000
    prior: Any = "identity"
    n_constraints: int | None = None
    weights: Any = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and their labels."""
        pairs = self._drawn_pairs(X, y, same_length=True)[0]
        return self._fit(np.hstack(np.split(pairs, 2)), self.weights)

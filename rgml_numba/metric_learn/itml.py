"""metric-learn's `ITML` and `ITML_Supervised`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from rgml_numba.core.validation import as_floats
from rgml_numba.core.values import Floats, Ints
from rgml_numba.methods import itml
from rgml_numba.metric_learn._fitting import FromLabels, FromPairs, Learner, as_pairs
from rgml_numba.metric_learn._matrices import triangular
from rgml_numba.metric_learn._options import DEPRECATED, tolerance

_PERCENTILES, _LEAST_BOUND = (5, 95), 1e-9
_MOST_POINTS = 4000
"""The default bounds come from the distances among at most this many points."""


class _BaseITML(Learner):
    def _fit(self, pairs: Floats, y: Ints, bounds: ArrayLike | None = None) -> Self:
        points, signed = as_pairs(pairs, y)
        limits = _usual_bounds(points) if bounds is None else as_floats(bounds, "bounds").ravel()
        self.bounds_ = np.where(limits == 0, _LEAST_BOUND, limits)
        (prior, root), tol = self._prior(pairs), tolerance(self.tol, 1e-3, itml.ITML.tol)
        method = itml.ITML(prior, self.gamma, tuple(self.bounds_), tol=tol, max_iter=self.max_iter)
        self.components_ = triangular(self._learn(method, points, signed, root))
        return self


def _usual_bounds(points: Floats) -> Floats:
    """Percentiles of the square table of distances between distinct points, zeros of its diagonal and all."""
    distinct = np.unique(points, axis=0)
    distinct = distinct[:: -(-len(distinct) // _MOST_POINTS)]
    table = np.concatenate([np.zeros(len(distinct)), np.repeat(pdist(distinct), 2)])
    return np.percentile(table, _PERCENTILES, overwrite_input=True)


@dataclass(eq=False, repr=False)
class ITML(FromPairs, _BaseITML):
    """`rg.ITML` as a classifier of pairs. It minimises

        Tr(M M₀⁻¹) − log|M M₀⁻¹| + γ Σ (r − log r − 1)

    over the pairs that break their bound, with r the ratio of a pair's squared distance to it. The two bounds
    are kept in `bounds_`.

    Parameters
    ----------
    gamma
        γ, the price of breaking a bound. `np.inf` makes the bounds hard.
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
    convergence_threshold
        The old name of `tol`.

    Examples
    --------
    >>> pairs, signs = [(0, 1), (60, 61), (0, 60), (1, 170)], [1, 1, -1, -1]
    >>> rg.metric_learn.ITML(preprocessor=X).fit(pairs, signs).predict(pairs).tolist()
    [1, 1, -1, -1]
    """

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 1e-3
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    convergence_threshold: Any = DEPRECATED

    def fit(  # type: ignore[override]
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        bounds: ArrayLike | None = None,
        calibration_params: dict[str, Any] | None = None,
    ) -> Self:
        """Learn the metric, and then the threshold.

        Parameters
        ----------
        pairs
            (m, 2, p) points or (m, 2) indicators.
        y
            1 for each similar pair, and −1 for each other.
        bounds
            The most that similar pairs' squared distances should be, and the least for dissimilar pairs. None
            takes the 5th and 95th percentiles of the Euclidean distances among the points.
        calibration_params
            Arguments of `calibrate_threshold`.
        """
        return self._fit_and_calibrate(pairs, y, calibration_params, bounds=bounds)


@dataclass(eq=False, repr=False)
class ITML_Supervised(FromLabels, _BaseITML):
    """`ITML` on pairs that are drawn from labels. Rows with a negative label are not used.

    Parameters
    ----------
    gamma
        γ, the price of breaking a bound. `np.inf` makes the bounds hard.
    max_iter
        The most iterations of the solver.
    tol
        A tolerance that scales the solver's own.
    n_constraints
        How many pairs of each kind to draw. None is 20 times the square of the number of distinct labels.
    prior
        M₀: "identity", "covariance" for the points' inverse covariance, "random", or a definite matrix.
    verbose
        Whether to print the cost at each iteration, and to warn if the solver stopped short.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.
    random_state
        A seed or a `RandomState` for whatever is drawn, or None for NumPy's global one.
    num_constraints
        The old name of `n_constraints`.
    convergence_threshold
        The old name of `tol`.

    Examples
    --------
    >>> rg.metric_learn.ITML_Supervised(random_state=0).fit_transform(X, y).shape
    (178, 13)
    """

    gamma: float = 1.0
    max_iter: int = 1000
    tol: float = 1e-3
    n_constraints: int | None = None
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED
    convergence_threshold: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike, bounds: ArrayLike | None = None) -> Self:
        """Learn from rows and their labels. `bounds` are those of `ITML.fit`."""
        return self._fit(*self._drawn_pairs(X, y), bounds)

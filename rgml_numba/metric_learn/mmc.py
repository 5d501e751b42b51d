"""metric-learn's `MMC` and `MMC_Supervised`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats, Ints
from rgml_numba.methods import mmc
from rgml_numba.metric_learn._fitting import FromLabels, FromPairs, Learner, as_pairs
from rgml_numba.metric_learn._matrices import root_of
from rgml_numba.metric_learn._options import DEPRECATED, tolerance

_SHRINKAGE = 0.01


class _BaseMMC(Learner):
    def _fit(self, pairs: Floats, y: Ints) -> Self:
        first = root_of(self.init, "init", pairs, self.random_state, definite=False)
        tol = tolerance(self.tol, type(self).tol, mmc.MMC.tol)
        method = mmc.MMC(tol=tol, max_iter=self.max_iter, diagonal=bool(self.diagonal))
        L = self._learn(
            method, *as_pairs(pairs, y), np.diag(np.hypot.reduce(first)) if self.diagonal else first
        )
        similar = pairs[y == 1, 0] - pairs[y == 1, 1]
        wanted, found = _SHRINKAGE * np.sum((similar @ first.T) ** 2), np.sum((similar @ L.T) ** 2)
        if self.diagonal:
            wanted = as_real(self.diagonal_c, "diagonal_c", above=0) / 2
        self.components_ = L * np.sqrt(wanted / found) if wanted > 0 and found > 0 else L
        self.A_ = self.get_mahalanobis_matrix()
        return self


@dataclass(eq=False, repr=False)
class MMC(FromPairs, _BaseMMC):
    """`rg.MMC` as a classifier of pairs. With S the sum of similar pairs' squared distances and D the sum of
    dissimilar pairs' distances, it maximises D while S is a hundredth of what it is under M₀. A diagonal M
    minimises S − c log D. M is kept in `A_`.

    Parameters
    ----------
    max_iter
        The most iterations of the solver.
    tol
        A tolerance that scales the solver's own.
    max_proj
        Not used, as the solver needs no projections.
    init
        M₀: "identity", "covariance", "random", or a semidefinite matrix. The problem is convex, so it sets only
        the scale of a full M.
    diagonal
        Whether to learn only a weight for each column.
    diagonal_c
        c, in the cost of a diagonal M.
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
    >>> rg.metric_learn.MMC(preprocessor=X).fit(pairs, signs).predict(pairs).tolist()
    [1, 1, -1, -1]
    """

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 1e-3
    init: Any = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    convergence_threshold: Any = DEPRECATED


@dataclass(eq=False, repr=False)
class MMC_Supervised(FromLabels, _BaseMMC):
    """`MMC` on pairs that are drawn from labels. Rows with a negative label are not used.

    Parameters
    ----------
    max_iter
        The most iterations of the solver.
    tol
        A tolerance that scales the solver's own.
    max_proj
        Not used, as the solver needs no projections.
    n_constraints
        How many pairs of each kind to draw. None is 20 times the square of the number of distinct labels.
    init
        M₀: "identity", "covariance", "random", or a semidefinite matrix. The problem is convex, so it sets only
        the scale of a full M.
    diagonal
        Whether to learn only a weight for each column.
    diagonal_c
        c, in the cost of a diagonal M.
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
    >>> rg.metric_learn.MMC_Supervised(diagonal=True, random_state=0).fit_transform(X, y).shape
    (178, 13)
    """

    max_iter: int = 100
    max_proj: int = 10000
    tol: float = 1e-6
    n_constraints: int | None = None
    init: Any = "identity"
    diagonal: bool = False
    diagonal_c: float = 1.0
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED
    convergence_threshold: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and their labels."""
        return self._fit(*self._drawn_pairs(X, y))

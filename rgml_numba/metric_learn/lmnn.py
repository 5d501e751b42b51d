"""metric-learn's `LMNN`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_count
from rgml_numba.methods import lmnn
from rgml_numba.metric_learn._fitting import FromStart
from rgml_numba.metric_learn._options import DEPRECATED, tolerance


@dataclass(eq=False, repr=False)
class LMNN(FromStart):
    """`rg.LMNN`. With d the squared distance, it minimises

        μ Σ_ij d(i, j) + (1 − μ) Σ_ijl max(0, 1 + d(i, j) − d(i, l))

    over each row i, its Euclidean nearest neighbours j in its class, and the rows l of other classes.

    Parameters
    ----------
    init
        The first map: "identity", "pca", "lda", "random", or an array (n_components, p). "auto" is "lda" if
        there are more classes than components, else "pca" if the rows are to be reduced, else "identity".
    n_neighbors
        How many neighbours j each row has. A class with fewer rows than this is a ValueError.
    min_iter
        Not used, as the solver finds when to stop.
    learn_rate
        Not used, as the solver finds its own steps.
    max_iter
        The most iterations of the solver.
    convergence_tol
        A tolerance that scales the solver's own.
    regularization
        μ, from 0 up to but not including 1.
    verbose
        Whether to print the cost at each iteration, and to warn if the solver stopped short.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.
    n_components
        How many dimensions the result has. None keeps them all.
    random_state
        A seed or a `RandomState` for whatever is drawn, or None for NumPy's global one.
    k
        The old name of `n_neighbors`.

    Examples
    --------
    >>> rg.metric_learn.LMNN(n_neighbors=5, n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    init: Any = "auto"
    n_neighbors: int = 3
    min_iter: int = 50
    max_iter: int = 1000
    learn_rate: float = 1e-7
    regularization: float = 0.5
    convergence_tol: float = 0.001
    verbose: bool = False
    preprocessor: Any = None
    n_components: int | None = None
    random_state: Any = None
    k: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and their labels."""
        rows, codes = self._coded(X, y)
        sizes = np.bincount(codes)
        if as_count(self.n_neighbors, "n_neighbors") > sizes.min():
            raise ValueError(
                f"n_neighbors={self.n_neighbors} exceeds the {sizes.min()} rows of the smallest class"
            )
        self.labels_, tol = np.arange(len(sizes)), tolerance(self.convergence_tol, 1e-3, lmnn.LMNN.tol)
        return self._improve(
            lmnn.LMNN, rows, codes, n_neighbors=self.n_neighbors, regularization=self.regularization, tol=tol
        )

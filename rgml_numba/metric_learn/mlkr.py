"""metric-learn's `MLKR`."""

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from rgml_numba.data.supervision.targets import Continuous
from rgml_numba.methods import mlkr
from rgml_numba.metric_learn._fitting import FromStart
from rgml_numba.metric_learn._options import tolerance


@dataclass(eq=False, repr=False)
class MLKR(FromStart):
    """`rg.MLKR`: it minimises Σ_i (y_i − Σ_j p_ij y_j)², with p_ij ∝ exp(−|Lx_i − Lx_j|²) for j ≠ i.

    Parameters
    ----------
    n_components
        How many dimensions the result has. None keeps them all.
    init
        The first map: "identity", "pca", "random", or an array (n_components, p). "auto" is "pca" if the rows
        are to be reduced, and else "identity".
    max_iter
        The most iterations of the solver.
    tol
        A tolerance that scales the solver's own. None leaves that.
    verbose
        Whether to print the cost at each iteration, and to warn if the solver stopped short.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.
    random_state
        A seed or a `RandomState` for whatever is drawn, or None for NumPy's global one.

    Examples
    --------
    >>> rg.metric_learn.MLKR(n_components=2).fit_transform(X[:, 1:], X[:, 0]).shape
    (178, 2)
    """

    n_components: int | None = None
    init: Any = "auto"
    tol: float | None = None
    max_iter: int = 1000
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and a number for each."""
        rows, values = self._labelled(X, y, y_numeric=True)
        return self._improve(mlkr.MLKR, rows, Continuous(values), tol=tolerance(self.tol, 1e-5, mlkr.MLKR.tol))

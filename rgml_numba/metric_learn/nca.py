"""metric-learn's `NCA`."""

from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from rgml_numba.methods import nca
from rgml_numba.metric_learn._fitting import FromStart
from rgml_numba.metric_learn._options import tolerance


@dataclass(eq=False, repr=False)
class NCA(FromStart):
    """`rg.NCA`: it minimises Σ p_ij over rows i and j of different classes, with p_ij ∝ exp(−|Lx_i − Lx_j|²).

    Parameters
    ----------
    init
        The first map: "identity", "pca", "lda", "random", or an array (n_components, p). "auto" is "lda" if
        there are more classes than components, else "pca" if the rows are to be reduced, else "identity".
    n_components
        How many dimensions the result has. None keeps them all.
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
    >>> rg.metric_learn.NCA(n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    init: Any = "auto"
    n_components: int | None = None
    max_iter: int = 100
    tol: float | None = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and their labels."""
        return self._improve(nca.NCA, *self._coded(X, y), tol=tolerance(self.tol, 1e-5, nca.NCA.tol))

"""metric-learn's `SDML` and `SDML_Supervised`."""

import re
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import ArrayLike

from rgml_numba.core.values import Floats, Ints
from rgml_numba.methods import sdml
from rgml_numba.methods.shared.graphical_lasso import NoMinimiser
from rgml_numba.metric_learn._fitting import FromLabels, FromPairs, Learner, as_pairs
from rgml_numba.metric_learn._matrices import triangular
from rgml_numba.metric_learn._options import DEPRECATED


class _BaseSDML(Learner):
    def _fit(self, pairs: Floats, y: Ints) -> Self:
        prior, root = self._prior(pairs)
        method = sdml.SDML(self.sparsity_param, self.balance_param, prior)
        try:
            self.components_ = triangular(self._learn(method, *as_pairs(pairs, y), root))
        except NoMinimiser as error:
            raise RuntimeError(re.sub(r"balance|sparsity", r"\g<0>_param", str(error))) from error
        return self


@dataclass(eq=False, repr=False)
class SDML(FromPairs, _BaseSDML):
    """`rg.SDML` as a classifier of pairs. It minimises

        Tr((M₀⁻¹ + ηB) M) − log|M| + λ Σ_{i≠j} |M_ij|

    where B is the sum of vvᵀ over the differences v of similar pairs, less that over dissimilar pairs. If η is
    so large that there is no minimiser, a RuntimeError says how small it has to be.

    Parameters
    ----------
    balance_param
        η, the weight of the pairs against the prior.
    sparsity_param
        λ, which sets more entries of M to 0 as it grows.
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
    >>> pairs, signs = [(0, 1), (60, 61), (0, 60), (1, 170)], [1, 1, -1, -1]
    >>> rg.metric_learn.SDML(balance_param=1e-7, preprocessor=X).fit(pairs, signs).predict(pairs).tolist()
    [1, 1, -1, -1]
    """

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: Any = "identity"
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None


@dataclass(eq=False, repr=False)
class SDML_Supervised(FromLabels, _BaseSDML):
    """`SDML` on pairs that are drawn from labels. Rows with a negative label are not used.

    Parameters
    ----------
    balance_param
        η, the weight of the pairs against the prior.
    sparsity_param
        λ, which sets more entries of M to 0 as it grows.
    prior
        M₀: "identity", "covariance" for the points' inverse covariance, "random", or a definite matrix.
    n_constraints
        How many pairs of each kind to draw. None is 20 times the square of the number of distinct labels.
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
    >>> rg.metric_learn.SDML_Supervised(balance_param=1e-8, random_state=0).fit_transform(X, y).shape
    (178, 13)
    """

    balance_param: float = 0.5
    sparsity_param: float = 0.01
    prior: Any = "identity"
    n_constraints: int | None = None
    verbose: bool = False
    preprocessor: Any = None
    random_state: Any = None
    num_constraints: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and their labels."""
        return self._fit(*self._drawn_pairs(X, y))

"""metric-learn's `Covariance`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin

from rgml_numba.methods import scm
from rgml_numba.metric_learn._fitting import Learner
from rgml_numba.metric_learn._matrices import triangular


@dataclass(eq=False, repr=False)
class Covariance(TransformerMixin, Learner):  # type: ignore[misc]
    """`rg.SCM`: M is the inverse of the rows' covariance, with divisor n − 1, or its pseudo-inverse.

    Parameters
    ----------
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.

    Examples
    --------
    >>> rg.metric_learn.Covariance().fit_transform(X, y).shape
    (178, 13)
    """

    preprocessor: Any = None

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Learn from the rows alone."""
        rows = self._prepare_inputs(X, ensure_min_samples=2)
        L = self._learn(scm.SCM(), rows, None, np.eye(rows.shape[1])) * np.sqrt(1 - 1 / len(rows))
        if not L[-1].any():
            # Of all the inverses on the rows' span, the pseudo-inverse is the one that ignores the rest.
            span = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False).Vh[: L.any(axis=1).sum()]
            L = L @ span.T @ span
        self.components_ = triangular(L)
        return self

"""metric-learn's `LFDA`."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_real
from rgml_numba.methods import lfda
from rgml_numba.metric_learn._fitting import FromLabels
from rgml_numba.metric_learn._matrices import output_count


@dataclass(eq=False, repr=False)
class LFDA(FromLabels):
    """`rg.LFDA`: the rows φ of L solve S_b φ = λ S_w φ, for scatters that weigh pairs by their affinity.

    Parameters
    ----------
    n_components
        How many dimensions the result has. None keeps them all.
    k
        Which neighbour sets a row's scale of affinity. None is 7. It is held below the number of features.
    embedding_type
        "weighted" multiplies each φ by √λ, "plain" leaves them, and "orthonormalized" makes them orthonormal.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.

    Examples
    --------
    >>> rg.metric_learn.LFDA(n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    n_components: int | None = None
    k: int | None = None
    embedding_type: Any = "weighted"
    preprocessor: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and their labels."""
        rows, codes = self._coded(X, y)
        p = rows.shape[1]
        count, most = output_count(self.n_components, p), max(p - 1, 1)
        k = lfda.LFDA.n_neighbors if self.k is None else int(as_real(self.k, "k", at_least=1))
        if self.k is not None and k > most:
            warnings.warn(f"k={k} is lowered to {most}, as X has {p} features", stacklevel=2)
        method = lfda.LFDA(count, min(k, most), self.embedding_type)
        self.components_ = self._learn(method, rows, codes, np.eye(count, p))
        return self

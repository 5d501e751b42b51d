"""metric-learn's `RCA` and `RCA_Supervised`."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import polar

from rgml_numba.core.values import Floats
from rgml_numba.methods import rca
from rgml_numba.metric_learn._fitting import FromLabels
from rgml_numba.metric_learn._matrices import output_count
from rgml_numba.metric_learn._options import DEPRECATED
from rgml_numba.metric_learn.constraints import Constraints


class _BaseRCA(FromLabels):
    def _fit(self, rows: Floats, chunks: Any) -> Self:
        p = rows.shape[1]
        count, numbers = output_count(self.n_components, p), np.asarray(chunks, dtype=np.int64)
        rows, numbers = rows[numbers >= 0], numbers[numbers >= 0]
        if not len(rows):
            raise ValueError("no row is in a chunk: every chunk number is negative")
        _, firsts, codes = np.unique(numbers, return_index=True, return_inverse=True)
        if np.linalg.matrix_rank(rows - rows[firsts[codes]]) < p:
            cause = (
                f"the chunks are too few or too small for {p} features"
                if len(rows) - len(firsts) < p
                else "some features are constant or depend on others within the chunks"
            )
            warnings.warn(f"{cause}, so their covariance is singular", stacklevel=3)
        L = self._learn(rca.RCA(count), rows, numbers, np.eye(count, p))
        self.components_ = polar(L)[1] if count == p else L
        return self


@dataclass(eq=False, repr=False)
class RCA(_BaseRCA):
    """`rg.RCA`: L = C^−½, with C the covariance of the rows about the means of their chunks.

    Parameters
    ----------
    n_components
        How many dimensions the result has. None keeps them all.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.

    Examples
    --------
    >>> rg.metric_learn.RCA(n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    n_components: int | None = None
    preprocessor: Any = None

    def fit(self, X: ArrayLike, chunks: ArrayLike) -> Self:
        """Learn from rows and the number of each one's chunk, which is −1 for a row in none."""
        return self._fit(*self._labelled(X, chunks))


@dataclass(eq=False, repr=False)
class RCA_Supervised(_BaseRCA):
    """`RCA` on chunks that are drawn from labels. Rows with a negative label are not used.

    Parameters
    ----------
    n_components
        How many dimensions the result has. None keeps them all.
    n_chunks
        How many chunks to draw. Asking for more than there can be is a ValueError.
    chunk_size
        How many rows each chunk has.
    preprocessor
        An array whose rows indicators number, or a function from an array of indicators to their points.
    random_state
        A seed or a `RandomState` for whatever is drawn, or None for NumPy's global one.
    num_chunks
        The old name of `n_chunks`.

    Examples
    --------
    >>> rg.metric_learn.RCA_Supervised(n_chunks=40, random_state=0).fit_transform(X, y).shape
    (178, 13)
    """

    n_components: int | None = None
    n_chunks: int = 100
    chunk_size: int = 2
    preprocessor: Any = None
    random_state: Any = None
    num_chunks: Any = DEPRECATED

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from rows and their labels."""
        rows, labels = self._labelled(X, y)
        return self._fit(rows, Constraints(labels).chunks(self.n_chunks, self.chunk_size, self.random_state))

"""Squared lengths of fixed differences under a changing metric, and gradients of costs built on them."""

import numpy as np

from rgml_numba.base.validation import row_blocks
from rgml_numba.base.values import Floats
from rgml_numba.kernels.quadratic_forms import add_scatter, squared_lengths
from rgml_numba.kernels.simd import LANES


def with_padded_columns(rows: Floats) -> Floats:
    """A copy with columns of zeros added, up to a multiple of `LANES`."""
    padded = np.zeros((len(rows), rows.shape[1] + -rows.shape[1] % LANES))
    padded[:, : rows.shape[1]] = rows
    return padded


class QuadraticForms:
    """The forms M ↦ vᵀMv of the rows v of `differences`."""

    def __init__(self, differences: Floats) -> None:
        self._count, self._p = differences.shape
        self._rows = with_padded_columns(np.vstack([differences, np.zeros((-self._count % LANES, self._p))]))

    def __call__(self, factor: Floats) -> Floats:
        """|Lv|² for each v."""
        size = self._rows.shape[1]
        transposed, lengths = np.zeros((size, size)), np.empty(len(self._rows))
        transposed[: self._p, : len(factor)] = factor.T
        for block in row_blocks(self._rows[::LANES]):
            rows = slice(block.start * LANES, block.stop * LANES)
            squared_lengths(self._rows[rows], transposed, lengths[rows])
        return lengths[: self._count]

    def gradient(self, slopes: Floats) -> Floats:
        """Σ slope·vvᵀ: the gradient in M of a cost that has these derivatives in the forms."""
        rows, total = self._rows[: self._count], np.zeros((self._rows.shape[1],) * 2)
        for block in row_blocks(rows):
            add_scatter(rows[block], slopes[block], total)
        return total[: self._p, : self._p]

"""Squared lengths of fixed differences under a changing metric, and gradients of costs built on them."""

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutMatrix, OutVector, Vector, kernel
from rgml_numba._compiler.simd import LANES, at
from rgml_numba.core.limits import require_memory
from rgml_numba.core.validation import row_blocks
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.dense import add_scaled, dot, product, scale
from rgml_numba.methods.shared.pairing import row_differences

_BATCH = 64


@kernel
def squared_lengths(differences: Matrix, transposed_map: Matrix, is_root: bool, out: OutVector) -> None:
    """out[i] = |Lv|² given a square root Lᵀ, or vᵀMv given M. All sizes are multiples of `LANES`."""
    count, size = differences.shape
    mapped = np.empty((_BATCH, size))
    for first in range(0, count, _BATCH):
        rows = min(_BATCH, count - first)
        product(at(differences, first * size), False, at(transposed_map, 0), at(mapped, 0), rows, size, size)
        for i in range(rows):
            image = at(mapped, i * size)
            out[first + i] = dot(image, image if is_root else at(differences, (first + i) * size), size)


@kernel
def add_scatter(differences: Matrix, weights: Vector, out: OutMatrix) -> None:
    """out += Σ weights[i]·vvᵀ, passing over the differences of weight zero."""
    count, size = differences.shape
    plain, weighted, part = np.empty((_BATCH, size)), np.empty((_BATCH, size)), np.empty((size, size))
    held = 0
    for i in range(count):
        if weights[i] != 0.0:
            scale(1.0, at(differences, i * size), at(plain, held * size), size)
            scale(weights[i], at(differences, i * size), at(weighted, held * size), size)
            held += 1
        if held == _BATCH or i == count - 1:
            product(at(weighted, 0), True, at(plain, 0), at(part, 0), size, held, size)
            add_scaled(1.0, at(part, 0), at(out, 0), size * size)
            held = 0


def padded(rows: Floats, height: int) -> Floats:
    """A copy, filled with zeros up to this height and to a multiple of `LANES` columns."""
    copy = np.zeros((height, rows.shape[1] + -rows.shape[1] % LANES))
    copy[: len(rows), : rows.shape[1]] = rows
    return copy


class QuadraticForms:
    """The forms M ↦ vᵀMv of the rows v of `differences`."""

    def __init__(self, differences: Floats) -> None:
        self._count, self._p = differences.shape
        self._rows = padded(differences, self._count + -self._count % LANES)
        self._blocks = [
            slice(part.start * LANES, part.stop * LANES) for part in row_blocks(self._rows[::LANES])
        ]

    def __call__(self, factor: Floats, is_root: bool = True) -> Floats:
        """|Lv|² for each v, or vᵀMv if it is given M and not a root L."""
        size = self._rows.shape[1]
        transposed, lengths = np.zeros((size, size)), np.empty(len(self._rows))
        transposed[: self._p, : len(factor)] = factor.T
        for block in self._blocks:
            squared_lengths(self._rows[block], transposed, is_root, lengths[block])
        return lengths[: self._count]

    def gradient(self, slopes: Floats) -> Floats:
        """Σ slope·vvᵀ: the gradient in M of a cost that has these derivatives in the forms."""
        rows, total = self._rows[: self._count], np.zeros((self._rows.shape[1],) * 2)
        for block in row_blocks(rows):
            add_scatter(rows[block], slopes[block], total)
        return total[: self._p, : self._p]


def triplet_forms(rows: Floats, triplets: Ints, method: str) -> tuple[QuadraticForms, Ints, Ints]:
    """The forms of the triplets' distinct pairs, and the place among them of each near and each far pair."""
    task = f"{method} on {len(triplets):,} triplets"
    require_memory(8.0 * 5 * len(triplets) * (rows.shape[1] + 4), task, "use fewer")
    pairs, places = np.unique((triplets[:, :1] * len(rows) + triplets[:, 1:]).T.ravel(), return_inverse=True)
    near, far = places.reshape(2, -1)
    return QuadraticForms(row_differences(rows, np.column_stack(np.divmod(pairs, len(rows))))), near, far


class DiagonalForms:
    """The same forms for a diagonal M. Its factor and the gradient are vectors."""

    def __init__(self, differences: Floats) -> None:
        self._squares = differences**2

    def __call__(self, factor: Floats) -> Floats:
        """|Lv|² for each v."""
        return self._squares @ factor**2

    def gradient(self, slopes: Floats) -> Floats:
        """The diagonal of Σ slope·vvᵀ."""
        return slopes @ self._squares

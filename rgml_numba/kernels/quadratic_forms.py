"""The two passes over a list of differences v: their squared lengths |Lv|², and the sum Σ w·vvᵀ.

Both take the differences a few at a time, padded as `dense.product` needs them.
"""

import numpy as np

from rgml_numba.kernels.compilation import Matrix, OutMatrix, OutVector, Vector, kernel
from rgml_numba.kernels.dense import add_scaled, dot, product, scale
from rgml_numba.kernels.simd import at

_BATCH = 64


@kernel
def squared_lengths(differences: Matrix, transposed_map: Matrix, out: OutVector) -> None:
    """out[i] = |L·differences[i]|². Both sizes of both matrices are multiples of `LANES`; Lᵀ is square."""
    count, size = differences.shape
    mapped = np.empty((_BATCH, size))
    for first in range(0, count, _BATCH):
        rows = min(_BATCH, count - first)
        product(at(differences, first * size), False, at(transposed_map, 0), at(mapped, 0), rows, size, size)
        for i in range(rows):
            out[first + i] = dot(at(mapped, i * size), at(mapped, i * size), size)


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

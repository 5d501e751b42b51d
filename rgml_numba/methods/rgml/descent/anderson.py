"""Anderson acceleration: the combination of the latest updates whose residual is shortest."""

import math

from rgml_numba._compiler.kernels import compact
from rgml_numba._compiler.simd import Pointer, at
from rgml_numba.linalg.dense import add_to_diagonal, cholesky, fill, invert_upper, padded, scale, total

_RIDGE = 1e-10
"""Residuals are often nearly dependent."""


@compact
def anderson_weights(gram: Pointer, count: int, out: Pointer) -> None:
    """The w with Σw = 1 that minimises wᵀGw, which is G⁻¹1 / 1ᵀG⁻¹1, for the Gram matrix G of the residuals.

    `gram` is a padded square with room for one more and a row after it. All of that is overwritten.
    """
    size = padded(count)
    inverse, units = at(gram, size * size), at(gram, 2 * size * size)
    for i in range(count):
        units[i] = 1.0 / math.sqrt(gram[i * (size + 1)])
        for j in range(i + 1):
            gram[j * size + i] *= units[i] * units[j]
    add_to_diagonal(_RIDGE, gram, count)
    cholesky(gram, count)
    invert_upper(gram, inverse, count)
    fill(out, size, 0.0)
    for j in range(count):
        along = 0.0
        for i in range(j + 1):
            along += inverse[i * size + j] * units[i]
        for i in range(j + 1):
            out[i] += units[i] * inverse[i * size + j] * along
    scale(1.0 / total(out, size), out, out, size)

"""Complex rows in the real kernels.

A complex row x is held as its 2p real and imaginary parts, in turn. The kernels fit those with a matrix Σ that
no change of phase alters: the `real_form` of Aᵀ/2. A row's squared length is then 2xᴴA⁻¹x, which is χ² with
2p degrees of freedom for normal rows, so each real loss in 2p dimensions is its own complex form. Such
matrices are closed under products and Cholesky's factorisation. Only the scatter needs projecting onto them,
which is the same as taking ix as a row beside each x, for half the work.
"""

import math
from typing import Any

from numpy.typing import NDArray

from rgml_numba._compiler.kernels import compact
from rgml_numba._compiler.simd import Pointer, fma, larger, smaller, splat8
from rgml_numba.core.values import Floats
from rgml_numba.covariance.interleaved import Space, median, place
from rgml_numba.linalg.hermitian import complex_form, real_form
from rgml_numba.linalg.lanes import get, put

_MODULUS_TO_DEVIATION = 0.57286
"""For a normal channel, the median size of each part over the median modulus."""


def to_parts(matrices: NDArray[Any]) -> Floats:
    """Σ for each Hermitian A."""
    return real_form(0.5 * matrices.mT)


def from_parts(scatters: Floats) -> NDArray[Any]:
    """A = mean x·xᴴ, from any scatter of the parts of x."""
    return complex_form(2 * scatters).mT


@compact
def make_circular(a: Pointer, p: int, share: float) -> None:
    """Give each 2×2 block of a lower triangle the form [[r, s], [−s, r]]. Its second row has this `share`."""
    zero = splat8(0.0)
    for i in range(0, p, 2):
        for j in range(i * p, i * p + i + 1, 2):
            r, s = get(a, j, zero), zero
            r = fma(share, get(a, j + p + 1, zero) - r, r)
            if j < i * p + i:
                s = get(a, j + 1, zero)
                s = fma(-share, get(a, j + p, zero) + s, s)
                put(a, j + 1, s)
            put(a, j, r)
            put(a, j + p, -s)
            put(a, j + p + 1, r)


@compact
def scale_by_modulus(space: Space) -> None:
    """Give both parts of each channel one median deviation, which ignores the phase."""
    p, zero = space.p, splat8(0.0)
    for j in range(0, p, 2):
        for row in range(space.depth):
            a, b = (
                abs(get(space.rows, place(row, j, p), zero)),
                abs(get(space.rows, place(row, j + 1, p), zero)),
            )
            # No square overflows, and a zero gives NaN, which the median leaves out.
            ratio = smaller(a, b) / larger(a, b)
            put(space.lengths, row, larger(a, b) * math.sqrt(fma(ratio, ratio, 1.0)))
        size = _MODULUS_TO_DEVIATION * median(space.lengths, space.depth, space.together, zero)
        put(space.scales, j, size)
        put(space.scales, j + 1, size)

"""The paper's retraction, for any kernel that moves a positive definite matrix."""

import numpy as np

from rgml_numba._compiler.kernels import OutStack, Stack, inlined, inner, kernel
from rgml_numba._compiler.simd import LANES, Lanes, Pointer, at, keep_alive, load, store
from rgml_numba.linalg.dense import CACHE_LINE, aligned, padded, product
from rgml_numba.linalg.routines import cross
from rgml_numba.linalg.stacks import copy_square


def second_order(a: Lanes, xi: Lanes, square: Lanes) -> Lanes:
    """A + ξ + ½·ξA⁻¹ξ (eq. 23), for `square` = ξA⁻¹ξ: entry by entry, or eigenvalue by eigenvalue."""
    return a + (xi + 0.5 * square)


_second_order = inlined(second_order)


@inner
def retract(gemm: int, a: Pointer, xi: Pointer, half: Pointer, out: Pointer, size: int) -> None:
    """out = R_A(ξ), for padded squares and `half` = R⁻ᵀξ, where RᵀR = A."""
    cross(gemm, half, half, out, size, size)
    for i in range(0, size * size, LANES):
        store(out, i, _second_order(load(a, i), load(xi, i), load(out, i)))


@kernel
def retract_stack(points: Stack, inverse_factors: Stack, steps: Stack, out: OutStack) -> float:
    """`retract` each A, to an exactly symmetric result. Returns the sum over the stack of out_ii / a_ii."""
    p, size, growth = points.shape[1], padded(points.shape[1]), 0.0
    memory = np.zeros(4 * size * size + CACHE_LINE)
    a = aligned(memory)
    step, half, reached = at(a, size * size), at(a, 2 * size * size), at(a, 3 * size * size)
    for k in range(len(points)):
        copy_square(at(inverse_factors, k * p * p), p, a, size, p)
        copy_square(at(steps, k * p * p), p, step, size, p)
        product(a, True, step, half, size, p, size)
        copy_square(at(points, k * p * p), p, a, size, p)
        retract(0, a, step, half, reached, size)
        copy_square(reached, size, at(out, k * p * p), p, p)
        for i in range(p):
            growth += out[k, i, i] / points[k, i, i]
    keep_alive(memory)
    return growth

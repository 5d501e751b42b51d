"""Distances between small positive definite matrices, from the input checks to the logarithms in one kernel.

Where it cannot vouch for ten digits it gives NaN, and leaves the pair to a slower route.
"""

import math
from functools import cache

import numpy as np

from rgml_numba._compiler.complex_kernels import Squares, real_or_complex
from rgml_numba._compiler.complex_lanes import part_count, parts_at, real, zero_for
from rgml_numba._compiler.elementary import log
from rgml_numba._compiler.kernels import Indices, OutVector, compact, inlined
from rgml_numba._compiler.simd import (
    Lanes,
    Pointer,
    fma,
    keep_alive,
    lane_max,
    larger,
    smaller,
    splat8,
    store,
    where_above,
)
from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg import lanes
from rgml_numba.linalg.dense import CACHE_LINE, aligned
from rgml_numba.linalg.eigensolvers import EXTREME_SPREAD, WIDE_SPREAD
from rgml_numba.linalg.lanes import WIDTH, entry, get, put
from rgml_numba.linalg.rounding import eigenvalue_floor, tolerance
from rgml_numba.linalg.tridiagonal import decompose

_LARGEST_FUSED = {np.float64: 64, np.complex128: 48}


def is_fused(p: int, dtype: type) -> bool:
    """Whether the lanes of such matrices fit in the cache."""
    return p <= _LARGEST_FUSED[dtype]


@inlined
def distance_space(p: int) -> int:
    """The entries that `quick_distance` needs: A, then B, then scratch."""
    return 3 * p * p + 4 * p


@compact
def _eigenvalues(g: Pointer, p: int, square: Pointer, values: Pointer, kind: Lanes) -> tuple[Lanes, Lanes]:
    """Those of G·Gᴴ, followed by 2p entries of scratch. Returns the least and the greatest."""
    zero = real(kind)
    lanes.gram(g, square, p, kind)
    decompose(square, p, values, square, False, entry(values, p, zero), kind)
    least, greatest = zero + math.inf, zero
    for i in range(p):
        least, greatest = smaller(get(values, i, zero), least), larger(get(values, i, zero), greatest)
    return least, greatest


@compact
def _relative_eigenvalues(
    g: Pointer, p: int, spare: Pointer, square: Pointer, values: Pointer, kind: Lanes
) -> Lanes:
    """The eigenvalues of G·Gᴴ, to a relative ε·√spread if they are spread wide. Returns the spread."""
    (least, greatest), zero = _eigenvalues(g, p, square, values, kind), real(kind)
    wide = where_above(least * WIDE_SPREAD, greatest, 0.0, 1.0)
    if lane_max(wide) == 0.0:
        return greatest / least
    # The small eigenvalues are the large ones of the inverse.
    inverses = entry(values, p, zero)
    lanes.invert(g, spare, p, kind)
    spread = greatest * _eigenvalues(spare, p, square, inverses, kind)[1]
    lanes.sort(values, p, wide, zero)
    lanes.sort(inverses, p, wide, zero)
    for i in range(p):
        value, inverse = get(values, i, zero), get(inverses, p - 1 - i, zero)
        better = where_above(value * math.sqrt(spread), greatest, value, 1.0 / inverse)
        put(values, i, where_above(wide, 0.0, better, value))
    return where_above(wide, 0.0, spread, greatest / least)


@compact
def log_norm(values: Pointer, p: int, zero: Lanes) -> Lanes:
    """√Σ log² over the values, `WIDTH` wide."""
    total = splat8(0.0)
    for i in range(p):
        logarithm = log(splat8(get(values, i, zero)))
        total = fma(logarithm, logarithm, total)
    return math.sqrt(total)


@compact
def quick_distance(
    space: Pointer, p: int, a_tolerance: float, b_tolerance: float, zero: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """d(A, B), `WIDTH` wide, for the two matrices at the start of `space`, and bounds on their conditions."""
    a, b, square = space, entry(space, p * p, zero), entry(space, 2 * p * p, zero)
    values = entry(square, p * p, zero)
    asymmetry = larger(lanes.symmetrise(a, p, a_tolerance, zero), lanes.symmetrise(b, p, b_tolerance, zero))
    lanes.cholesky(a, p, 0.0, zero)
    lanes.cholesky(b, p, 0.0, zero)
    lanes.invert(a, square, p, zero)
    condition = lanes.condition(a, square, p, zero)
    lanes.solve(a, b, p, zero)
    spread = _relative_eigenvalues(b, p, a, square, values, zero)
    # B's condition is at most A's times the spread.
    limit = where_above(asymmetry, 0.0, 0.0, smaller(EXTREME_SPREAD, lanes.singular_from(p) / condition))
    return where_above(limit, spread, log_norm(values, p, real(zero)), math.nan), condition, condition * spread


@compact
def _gather(stack: Squares, chosen: Indices, first: int, out: Pointer) -> None:
    """Put the matrices from `chosen[first]` on in the lanes. Lanes past the end repeat the last."""
    entries = stack.shape[1] * stack.shape[2]
    for lane in range(WIDTH):
        matrix = parts_at(stack, chosen[min(first + lane, len(chosen) - 1)] * entries)
        for i in range(entries * part_count(stack)):
            out[i * WIDTH + lane] = matrix[i]


@compact
def _spoil_singular(
    stack: Squares, chosen: Indices, first: int, floor: float, condition: Lanes, lengths: Lanes, space: Pointer
) -> Lanes:
    """The lengths, with NaN for the matrices that `require_definite` finds to be under this floor."""
    p, zero = stack.shape[1], zero_for(stack, splat8(0.0))
    if lane_max(where_above(condition * floor, 1.0, 1.0, 0.0)) == 0.0:
        return lengths
    _gather(stack, chosen, first, space)
    lanes.symmetrise(space, p, 1.0, zero)
    for i in range(p):
        put(space, i * (p + 1), (1.0 - floor) * get(space, i * (p + 1), zero))
    lanes.cholesky(space, p, 0.0, zero)
    return fma(0.0, real(get(space, p * p - 1, zero)), lengths)


def quick_distances(
    As: Floats,
    left: Ints,
    Bs: Floats,
    right: Ints,
    out: Floats,
    precisions: tuple[float, float] = (DOUBLE, DOUBLE),
) -> bool:
    """out[k] = d(As[left[k]], Bs[right[k]]), for stacks of one dtype that came in these precisions.

    Returns False if any is NaN.
    """
    return _distances(As, left, Bs, right, out, *_limits(precisions, As.shape[1]))


@cache
def _limits(precisions: tuple[float, float], p: int) -> tuple[float, ...]:
    return *(tolerance(precision, p) for precision in precisions), *map(eigenvalue_floor, precisions)


@real_or_complex
def _distances(
    As: Squares,
    left: Indices,
    Bs: Squares,
    right: Indices,
    out: OutVector,
    a_tolerance: float,
    b_tolerance: float,
    a_floor: float,
    b_floor: float,
) -> bool:
    p, complete, zero = As.shape[1], True, zero_for(As, splat8(0.0))
    memory = np.empty(WIDTH * part_count(zero) * distance_space(p) + CACHE_LINE)
    space = aligned(memory)
    for first in range(0, len(out), WIDTH):
        _gather(As, left, first, space)
        _gather(Bs, right, first, entry(space, p * p, zero))
        lengths, a_condition, b_condition = quick_distance(space, p, a_tolerance, b_tolerance, zero)
        lengths = _spoil_singular(As, left, first, a_floor, a_condition, lengths, space)
        store(space, 0, _spoil_singular(Bs, right, first, b_floor, b_condition, lengths, space))
        for lane in range(min(WIDTH, len(out) - first)):
            out[first + lane] = space[lane]
            complete &= not math.isnan(space[lane])
    keep_alive(memory)
    return complete

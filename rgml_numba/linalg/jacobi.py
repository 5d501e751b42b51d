"""Two-sided Jacobi eigendecomposition, of one matrix or of `LANES` matrices at once.

A rotation is skipped when |a_ij| ≤ ε·√|a_ii·a_jj|. This relative test keeps the small eigenvalues of badly
scaled positive definite matrices accurate (Demmel and Veselić, 1992). A skipped lane is left bit for bit as
it was, so a matrix's result does not depend on which others share its vector.
"""

import math

from rgml_numba._compiler.complex_kernels import OutSquare, real_or_complex
from rgml_numba._compiler.complex_lanes import conj, fma, larger_part, lifted, parts_at, polar, real, zero_for
from rgml_numba._compiler.kernels import compact, inlined, inner
from rgml_numba._compiler.simd import (
    Lanes,
    Pointer,
    at,
    copysign,
    lane_max,
    larger,
    splat,
    where_above,
)
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg.lanes import copy_strided, entry, flip, get, put, rotate, rotated, set_identity
from rgml_numba.linalg.tridiagonal import rescale

MAX_SWEEPS = 60

WORKING_EXPONENT = 500
"""A user's matrix is swept with its largest entry at 2 to this power, far from both overflow and underflow."""


@inlined
def _rotation(top: Lanes, bottom: Lanes, off: Lanes, threshold: Lanes) -> tuple[Lanes, Lanes]:
    """Tangent and cosine of the smaller angle that diagonalises [[top, off], [off, bottom]]."""
    half_gap = 0.5 * (bottom - top)
    # Dividing by the larger entry keeps the squares from overflowing or vanishing.
    scale = 1.0 / larger(abs(half_gap), abs(off))
    half_gap, scaled = half_gap * scale, off * scale
    tangent = scaled / (half_gap + copysign(math.sqrt(fma(half_gap, half_gap, scaled * scaled)), half_gap))
    tangent = where_above(abs(off), threshold, tangent, 0.0)
    return tangent, 1.0 / math.sqrt(fma(tangent, tangent, 1.0))


@inlined
def _pair(total: int, step: int, p: int) -> tuple[int, int]:
    """Pair number `step` of those i < j with i + j = total mod p, which are disjoint."""
    up, down = total // 2 + 1 + step, (total - 1) // 2 - step
    up, down = (up if up < p else up - p), (down if down >= 0 else down + p)
    return min(up, down), max(up, down)


@inner
def sweep_lanes(a: Pointer, vectors: Pointer, p: int, tolerance: float, like: Lanes) -> bool:
    """Visit every pair once, and say whether any was rotated. Entries are as wide as `like`."""
    turned = False
    for total in range(p):
        pairs = (p - 1 + total % 2) // 2
        # All the angles first, so that their square roots overlap. Each sine waits in the lower triangle.
        for step in range(pairs):
            i, j = _pair(total, step, p)
            top, bottom = real(get(a, i * (p + 1), like)), real(get(a, j * (p + 1), like))
            off, phase = polar(get(a, i * p + j, like))
            threshold = larger(tolerance * (math.sqrt(abs(top)) * math.sqrt(abs(bottom))), 1e-300)
            if not lane_max(abs(off) - threshold) > 0.0:
                put(a, j * p + i, phase * (0.0 * off))
                continue
            tangent, cosine = _rotation(top, bottom, off, threshold)
            put(a, j * p + i, phase * (tangent * cosine))
            put(a, i * (p + 1), lifted(top - tangent * off, like))
            put(a, j * (p + 1), lifted(bottom + tangent * off, like))
            put(a, i * p + j, get(a, i * p + j, like) * where_above(abs(off), threshold, 0.0, 1.0))
        for step in range(pairs):
            i, j = _pair(total, step, p)
            sine = get(a, j * p + i, like)
            if not lane_max(larger_part(sine)) > 0.0:
                continue
            turned = True
            cosine = math.sqrt(real(fma(-sine, conj(sine), 1.0)))
            for k in range(i):
                rotate(entry(a, k * p + i, like), entry(a, k * p + j, like), cosine, conj(sine))
            for k in range(i + 1, j):
                x, y = rotated(get(a, i * p + k, like), conj(get(a, k * p + j, like)), cosine, sine)
                put(a, i * p + k, x)
                put(a, k * p + j, conj(y))
            for k in range(j + 1, p):
                rotate(entry(a, i * p + k, like), entry(a, j * p + k, like), cosine, sine)
            for k in range(p):
                rotate(entry(vectors, i * p + k, like), entry(vectors, j * p + k, like), cosine, sine)
    return turned


@inlined
def diagonalise(a: Pointer, vectors: Pointer, p: int, tolerance: float, like: Lanes) -> bool:
    """Diagonalise a matrix in each lane of `like`, from its upper triangle. False if it failed.

    The rows of `vectors` receive the same rotations: start them at the identity, or at earlier
    eigenvectors V with `a` = V S Vᴴ.
    """
    sweeps = 0
    while sweeps < MAX_SWEEPS and sweep_lanes(a, vectors, p, tolerance, like):
        sweeps += 1
    return sweeps < MAX_SWEEPS


@compact
def diagonalise_anew(a: Pointer, p: int, values: Pointer, vectors: Pointer, like: Lanes) -> bool:
    """a = Vᴴ diag(values) V for a user's matrix of any scale, from its lower triangle. False if it failed."""
    factor = rescale(a, p, float(WORKING_EXPONENT), like)[0]
    flip(a, p, like)
    set_identity(vectors, p, like)
    converged = diagonalise(a, vectors, p, DOUBLE, like)
    for i in range(p):
        put(values, i, real(get(a, i * (p + 1), like)) / factor)
    return converged


@inner
def diagonalise_lanes(a: Pointer, vectors: Pointer, p: int, tolerance: float) -> bool:
    """`diagonalise` `LANES` matrices, stored (p, p, LANES)."""
    return diagonalise(a, vectors, p, tolerance, splat(0.0))


@inner
def put_lane(matrix: Pointer, stride: int, p: int, lane: Pointer, width: int) -> None:
    """Copy a p×p matrix whose rows are `stride` apart into one of `width` lanes."""
    for i in range(p):
        copy_strided(at(matrix, i * stride), 1, at(lane, i * p * width), width, p)


@inner
def take_lane(lane: Pointer, width: int, p: int, matrix: Pointer, stride: int) -> None:
    """The inverse of `put_lane`."""
    for i in range(p):
        copy_strided(at(lane, i * p * width), width, at(matrix, i * stride), 1, p)


@real_or_complex
def sweep(a: OutSquare, vectors: OutSquare) -> bool:
    """One sweep over one matrix, as in `diagonalise`. Repeat it until it returns False."""
    return sweep_lanes(parts_at(a, 0), parts_at(vectors, 0), len(a), DOUBLE, zero_for(a, 0.0))

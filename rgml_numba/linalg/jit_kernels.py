"""The kernels of `jit` for one or two matrices. A wrong shape raises, and bad values give NaN."""

import math

import numpy as np

from rgml_numba._compiler.complex_kernels import AnySquare, OutSquare, real_or_complex
from rgml_numba._compiler.complex_lanes import (
    conj,
    fma,
    larger_part,
    lifted,
    part_count,
    parts_at,
    plain,
    real,
    zero_for,
)
from rgml_numba._compiler.kernels import compact
from rgml_numba._compiler.simd import Lanes, Pointer, at, keep_alive, lane_max
from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats
from rgml_numba.linalg import lanes
from rgml_numba.linalg.eigensolvers import JACOBI, JACOBI_SVD, compiled_eigensolver
from rgml_numba.linalg.fused_distance import distance_space, log_norm, quick_distance
from rgml_numba.linalg.jacobi import diagonalise_anew
from rgml_numba.linalg.jacobi_svd import refine, refining_space, spread_of
from rgml_numba.linalg.lanes import entry, get, put
from rgml_numba.linalg.rounding import tolerance
from rgml_numba.linalg.tridiagonal import decompose

SQRT, INVERSE_SQRT, LOG, EXP, POWER = range(5)

_TOLERANCE = tolerance(DOUBLE, 2)
"""`jit` takes only double precision, and holds every size to the strictest of its tolerances."""


@compact
def _size_of(matrix: AnySquare) -> int:
    if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError("the matrix must be square, and not empty")
    return len(matrix)


@compact
def _common_size(A: AnySquare, B: AnySquare) -> int:
    if _size_of(A) != _size_of(B):
        raise ValueError("both matrices must have the same shape")
    return len(A)


@compact
def _load(matrix: AnySquare, out: Pointer, zero: Lanes) -> None:
    p = len(matrix)
    for i in range(p):
        for j in range(p):
            put(out, i * p + j, lifted(matrix[i, j], zero))


@compact
def _load_symmetric(matrix: AnySquare, out: Pointer, zero: Lanes) -> bool:
    """Load the symmetric part. False unless it is finite, and symmetric relative to its largest entry."""
    p, largest, asymmetry, poison = len(matrix), 0.0, 0.0, 0.0
    for i in range(p):
        for j in range(i + 1):
            gap = conj(matrix[j, i]) - matrix[i, j]
            value = lifted(fma(0.5, gap, matrix[i, j]), zero)
            put(out, i * p + j, value)
            put(out, j * p + i, conj(value))
            largest, asymmetry = max(largest, larger_part(matrix[i, j])), max(asymmetry, larger_part(gap))
            poison += gap.real + gap.imag
    return asymmetry <= _TOLERANCE * largest and not math.isnan(poison)


@compact
def _condition(a: Pointer, p: int, zero: Lanes) -> float:
    """As in `Definite`, or infinity if it would be refused. Leaves the factor L in a, and L⁻¹ after it."""
    inverse, asymmetry = entry(a, p * p, zero), lanes.symmetrise(a, p, _TOLERANCE, zero)
    lanes.cholesky(a, p, 0.0, zero)
    lanes.invert(a, inverse, p, zero)
    condition: float = lanes.condition(a, inverse, p, zero)
    return condition if asymmetry == 0.0 and condition < lanes.singular_from(p) else math.inf


@compact
def condition_of(matrix: AnySquare, scratch: Pointer, zero: Lanes) -> float:
    """`_condition` of a user's matrix, in two squares of scratch."""
    _load(matrix, scratch, zero)
    return _condition(scratch, len(matrix), zero)


@compact
def _rank(keys: Pointer, i: int, count: int) -> int:
    """Where key i goes in a stable sort."""
    rank = 0
    for j in range(count):
        rank += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i))
    return rank


@real_or_complex
def eigh(S: AnySquare) -> tuple[Floats, Floats]:
    """Rising eigenvalues, and eigenvectors as columns."""
    p, zero = _size_of(S), zero_for(S, 0.0)
    memory, w, V = np.empty(part_count(zero) * (2 * p * p + 3 * p)), np.empty(p), np.empty((p, p), S.dtype)
    a, vectors, values = at(memory, 0), entry(memory, p * p, zero), entry(memory, 2 * p * p, zero)
    usable, diagonal = _load_symmetric(S, a, zero), at(values, p)
    decompose(a, p, values, vectors, True, diagonal, zero)
    for i in range(p):
        diagonal[i] = real(S[i, i])
    if usable and compiled_eigensolver(p, True, spread_of(values, p), False, spread_of(diagonal, p)) == JACOBI:
        _load_symmetric(S, a, zero)
        usable = diagonalise_anew(a, p, values, vectors, zero)
    for i in range(p):
        usable &= math.isfinite(values[i])
    for i in range(p):
        rank = _rank(values, i, p) if usable else i
        w[rank] = values[i] if usable else math.nan
        for j in range(p):
            V[j, rank] = plain(conj(get(vectors, i * p + j, zero))) if usable else math.nan
    keep_alive(memory)
    return w, V


@compact
def _apply(function: int, t: float, value: float) -> float:
    if function == EXP:
        return math.exp(value)
    if function == LOG:
        return math.log(value)
    if function == POWER:
        return math.exp(t * math.log(value))
    return math.sqrt(value) if function == SQRT else 1.0 / math.sqrt(value)


@compact
def _compose(basis: Pointer, values: Pointer, function: int, t: float, usable: bool, out: OutSquare) -> None:
    """Zeros become Bᴴ diag(f(values)) B, exactly symmetric, or NaN unless that is finite and `usable`."""
    p, zero = len(out), zero_for(out, 0.0)
    for k in range(p if usable else 0):
        value, row = _apply(function, t, values[k]), entry(basis, k * p, zero)
        for i in range(p):
            scaled, target = conj(get(row, i, zero)) * value, parts_at(out, i * p)
            for j in range(i + 1):
                put(target, j, fma(scaled, get(row, j, zero), get(target, j, zero)))
    for i in range(p):
        out[i, i] = real(out[i, i])
        usable &= math.isfinite(real(out[i, i]))
    for i in range(p):
        for j in range(i + 1):
            out[i, j] = out[i, j] if usable else math.nan
            out[j, i] = conj(out[i, j])


@real_or_complex
def matrix_function(S: AnySquare, function: int) -> Floats:
    """Vᴴ diag(f(values)) V, exactly symmetric."""
    p, zero = _size_of(S), zero_for(S, 0.0)
    memory = np.empty(part_count(zero) * (2 * p * p + 3 * p + refining_space(p)))
    vectors, values, a = at(memory, 0), entry(memory, p * p, zero), entry(memory, p * p + 3 * p, zero)
    usable, out = _load_symmetric(S, a, zero), np.zeros((p, p), S.dtype)
    decompose(a, p, values, vectors, True, at(values, p), zero)
    solver = compiled_eigensolver(p, True, spread_of(values, p), True, 1.0)
    if usable and function != EXP and solver == JACOBI_SVD:
        usable = condition_of(S, a, zero) < math.inf
        if usable:
            lanes.flip(a, p, zero)
            refine(a, p, p, values, vectors, entry(a, p * p, zero), zero)
    _compose(vectors, values, function, 0.0, usable, out)
    keep_alive(memory)
    return out


@compact
def _relative_factor(A: AnySquare, B: AnySquare, space: Pointer, ranks: Pointer, zero: Lanes) -> bool:
    """Leave A's factor L in `space`, and then L⁻¹ times B's, with row i moved to `ranks[i]`. False if it fails.

    That is the order which `eigen.relative_spectrum` takes for matrices in wildly different units.
    """
    p, a, b = len(A), space, entry(space, A.size, zero)
    if condition_of(A, a, zero) + condition_of(B, a, zero) == math.inf:
        return False
    for i in range(p):
        a[i] = real(A[i, i]) / real(B[i, i])
    for i in range(p):
        ranks[i] = _rank(a, i, p)
    for i in range(p):
        for j in range(p):
            put(a, int(ranks[i]) * p + int(ranks[j]), lifted(A[i, j], zero))
            put(b, int(ranks[i]) * p + int(ranks[j]), lifted(B[i, j], zero))
    for matrix in (a, b):
        lanes.symmetrise(matrix, p, _TOLERANCE, zero)
        lanes.cholesky(matrix, p, 0.0, zero)
    lanes.solve(a, b, p, zero)
    return True


@real_or_complex
def distance(A: AnySquare, B: AnySquare) -> float:
    """d(A, B)."""
    p, zero = _common_size(A, B), zero_for(A, zero_for(B, 0.0))
    memory = np.empty(part_count(zero) * (distance_space(p) + refining_space(p)))
    a, b, values = at(memory, 0), entry(memory, p * p, zero), entry(memory, 2 * p * p, zero)
    _load(A, a, zero)
    _load(B, b, zero)
    length: float = lane_max(quick_distance(a, p, _TOLERANCE, _TOLERANCE, zero)[0])
    if math.isnan(length) and _relative_factor(A, B, a, values, zero):
        lanes.flip(b, p, zero)
        values[0] = 0.0
        refine(b, p, p, values, a, at(values, p), zero)
        length = lane_max(log_norm(values, p, 0.0))
    keep_alive(memory)
    return length


@compact
def _times_adjoint(
    x: Pointer, lower: Pointer, ranks: Pointer, p: int, turn: bool, out: Pointer, zero: Lanes
) -> None:
    """out = x·Lᴴ, or if `turn` its adjoint, where row j of L is row `ranks[j]` of a lower triangle."""
    for i in range(p):
        for j in range(p):
            row = int(ranks[j])
            value = lanes.vdot(entry(lower, row * p, zero), entry(x, i * p, zero), row + 1, zero)
            put(out, j * p + i if turn else i * p + j, conj(value) if turn else value)


@real_or_complex
def function_at(A: AnySquare, B: AnySquare, function: int, t: float) -> Floats:
    """A^½ f(A^−½ B A^−½) A^½, as in `geodesics`. B is a tangent for `EXP`, and else a point."""
    p, zero = _common_size(A, B), zero_for(A, zero_for(B, 0.0))
    memory = np.empty(part_count(zero) * (4 * p * p + 4 * p + refining_space(p)))
    a, b, square = at(memory, 0), entry(memory, p * p, zero), entry(memory, 2 * p * p, zero)
    vectors, ranks = entry(memory, 3 * p * p, zero), entry(memory, 4 * p * p, zero)
    values, scratch, out = at(ranks, p), at(ranks, 2 * p), np.full((p, p), plain(zero))
    if function == EXP:
        usable = condition_of(A, a, zero) < math.inf and _load_symmetric(B, square, zero)
        for i in range(p):
            ranks[i] = i
        _times_adjoint(square, b, ranks, p, True, vectors, zero)
        _times_adjoint(vectors, b, ranks, p, False, square, zero)
    else:
        usable = _relative_factor(A, B, a, ranks, zero)
        lanes.gram(b, square, p, zero)
    if usable:
        decompose(square, p, values, vectors, True, scratch, zero)
        if function != EXP:
            lanes.flip(b, p, zero)
            refine(b, p, p, values, vectors, scratch, zero)
        _times_adjoint(vectors, a, ranks, p, False, square, zero)
    _compose(square, values, function, t, usable, out)
    lanes.copy(parts_at(out, 0), a, p * p, zero)
    if function != LOG and _condition(a, p, zero) == math.inf:
        lanes.fill(parts_at(out, 0), p * p, zero + math.nan)
    keep_alive(memory)
    return out

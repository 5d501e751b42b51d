"""The kernels of `jit` for one or two matrices. A wrong shape raises, and bad values give NaN."""

import math

import numpy as np

from rgml_numba._compiler.kernels import compact, kernel
from rgml_numba._compiler.simd import Pointer, at, fma, keep_alive, lane_max
from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats
from rgml_numba.linalg import lanes
from rgml_numba.linalg.eigensolvers import JACOBI, JACOBI_SVD, compiled_eigensolver
from rgml_numba.linalg.fused_distance import distance_space, log_norm, quick_distance
from rgml_numba.linalg.jacobi import WORKING_EXPONENT, diagonalise
from rgml_numba.linalg.jacobi_svd import refine, refining_space, spread_of
from rgml_numba.linalg.lanes import AnyMatrix
from rgml_numba.linalg.rounding import tolerance
from rgml_numba.linalg.tridiagonal import decompose, rescale

SQRT, INVERSE_SQRT, LOG, EXP = range(4)

_TOLERANCE = tolerance(DOUBLE, 2)
"""`jit` takes only float64, and holds every size to the strictest of its tolerances."""


@compact
def _size_of(matrix: AnyMatrix) -> int:
    if matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise ValueError("the matrix must be square, and not empty")
    return len(matrix)


@compact
def _load(matrix: AnyMatrix, out: Pointer) -> None:
    p = len(matrix)
    for i in range(p):
        for j in range(p):
            out[i * p + j] = matrix[i, j]


@compact
def _load_symmetric(matrix: AnyMatrix, out: Pointer) -> bool:
    """Load the symmetric part. False unless it is finite, and symmetric relative to its largest entry."""
    p, largest, asymmetry, poison = len(matrix), 0.0, 0.0, 0.0
    for i in range(p):
        for j in range(i + 1):
            gap = matrix[j, i] - matrix[i, j]
            out[i * p + j] = out[j * p + i] = fma(0.5, gap, matrix[i, j])
            largest, asymmetry, poison = max(largest, abs(matrix[i, j])), max(asymmetry, abs(gap)), poison + gap
    return asymmetry <= _TOLERANCE * largest and not math.isnan(poison)


@compact
def condition_of(matrix: AnyMatrix, scratch: Pointer) -> float:
    """As in `Definite`, or infinity if it would be refused. The first of two squares gets the factor L."""
    p, inverse = len(matrix), at(scratch, matrix.size)
    _load(matrix, scratch)
    asymmetry = lanes.symmetrise(scratch, p, _TOLERANCE, 0.0)
    lanes.cholesky(scratch, p, 0.0, 0.0)
    lanes.invert(scratch, inverse, p, 0.0)
    condition: float = lanes.condition(scratch, inverse, p, 0.0)
    return condition if asymmetry == 0.0 and condition < lanes.singular_from(p) else math.inf


@compact
def _flip(lower: Pointer, p: int) -> None:
    """Replace a lower triangle by its transpose, with zeros below."""
    for i in range(p):
        for j in range(i):
            lower[j * p + i], lower[i * p + j] = lower[i * p + j], 0.0


@compact
def _rank(keys: Pointer, i: int, count: int) -> int:
    """Where key i goes in a stable sort."""
    rank = 0
    for j in range(count):
        rank += (keys[j] < keys[i]) | ((keys[j] == keys[i]) & (j < i))
    return rank


@compact
def _diagonalise(a: Pointer, p: int, values: Pointer, vectors: Pointer) -> None:
    factor = rescale(a, p, float(WORKING_EXPONENT), 0.0)[0]
    _flip(a, p)
    lanes.set_identity(vectors, p, 0.0)
    converged = diagonalise(a, vectors, p, DOUBLE, 0.0)
    for i in range(p):
        values[i] = a[i * (p + 1)] / factor if converged else math.nan


@kernel
def eigh(S: AnyMatrix) -> tuple[Floats, Floats]:
    """Rising eigenvalues, and eigenvectors as columns."""
    p = _size_of(S)
    memory, w, V = np.empty(2 * p * p + 3 * p), np.empty(p), np.empty((p, p))
    a, vectors, values = at(memory, 0), at(memory, p * p), at(memory, 2 * p * p)
    usable, diagonal = _load_symmetric(S, a), at(values, p)
    decompose(a, p, values, vectors, True, diagonal, 0.0)
    for i in range(p):
        diagonal[i] = S[i, i]
    if usable and compiled_eigensolver(p, True, spread_of(values, p), False, spread_of(diagonal, p)) == JACOBI:
        _load_symmetric(S, a)
        _diagonalise(a, p, values, vectors)
    for i in range(p):
        usable &= math.isfinite(values[i])
    for i in range(p):
        rank = _rank(values, i, p) if usable else i
        w[rank] = values[i] if usable else math.nan
        for j in range(p):
            V[j, rank] = vectors[i * p + j] if usable else math.nan
    keep_alive(memory)
    return w, V


@compact
def _apply(function: int, value: float) -> float:
    if function == EXP:
        return math.exp(value)
    if function == LOG:
        return math.log(value)
    return math.sqrt(value) if function == SQRT else 1.0 / math.sqrt(value)


@kernel
def matrix_function(S: AnyMatrix, function: int) -> Floats:
    """Vᵀ diag(f(values)) V, exactly symmetric."""
    p = _size_of(S)
    memory, out = np.empty(2 * p * p + 3 * p + refining_space(p)), np.zeros((p, p))
    vectors, values, a = at(memory, 0), at(memory, p * p), at(memory, p * p + 3 * p)
    usable = _load_symmetric(S, a)
    decompose(a, p, values, vectors, True, at(values, p), 0.0)
    solver = compiled_eigensolver(p, True, spread_of(values, p), True, 1.0)
    if usable and function != EXP and solver == JACOBI_SVD:
        usable = condition_of(S, a) < math.inf
        if usable:
            _flip(a, p)
            refine(a, p, p, values, vectors, at(a, p * p))
    for k in range(p):
        value, row = _apply(function, values[k]), at(vectors, k * p)
        for i in range(p):
            scaled, target = value * row[i], at(out, i * p)
            for j in range(i + 1):
                target[j] = fma(scaled, row[j], target[j])
    for i in range(p):
        usable &= math.isfinite(out[i, i])
    for i in range(p):
        for j in range(i + 1):
            out[i, j] = out[j, i] = out[i, j] if usable else math.nan
    keep_alive(memory)
    return out


@compact
def _careful_distance(A: AnyMatrix, B: AnyMatrix, space: Pointer) -> float:
    """The route of `eigen.relative_spectrum` for matrices in wildly different units."""
    p = len(A)
    a, b, values = space, at(space, p * p), at(space, 2 * p * p)
    ranks, scratch = at(values, p), at(values, 2 * p)
    if condition_of(A, a) + condition_of(B, a) == math.inf:
        return math.nan
    for i in range(p):
        values[i] = A[i, i] / B[i, i]
    for i in range(p):
        ranks[i] = _rank(values, i, p)
    for i in range(p):
        for j in range(p):
            place = int(ranks[i]) * p + int(ranks[j])
            a[place], b[place] = A[i, j], B[i, j]
    for matrix in (a, b):
        lanes.symmetrise(matrix, p, _TOLERANCE, 0.0)
        lanes.cholesky(matrix, p, 0.0, 0.0)
    lanes.solve(a, b, p, 0.0)
    _flip(b, p)
    values[0] = 0.0
    refine(b, p, p, values, a, scratch)
    length: float = lane_max(log_norm(values, p, 0.0))
    return length


@kernel
def distance(A: AnyMatrix, B: AnyMatrix) -> float:
    """d(A, B)."""
    p = _size_of(A)
    if _size_of(B) != p:
        raise ValueError("A and B must have the same shape")
    memory = np.empty(distance_space(p) + refining_space(p))
    _load(A, at(memory, 0))
    _load(B, at(memory, p * p))
    length: float = lane_max(quick_distance(at(memory, 0), p, _TOLERANCE, _TOLERANCE, 0.0)[0])
    if math.isnan(length):
        length = _careful_distance(A, B, at(memory, 0))
    keep_alive(memory)
    return length

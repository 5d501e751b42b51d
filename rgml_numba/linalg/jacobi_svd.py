"""One-sided Jacobi: the eigenvalues of GᵀG, each accurate relative to itself.

Forming GᵀG rounds away whatever lies 16 digits below its largest entries. Rotating G does not: V is turned
until the rows of V·Gᵀ are orthogonal, and their squared lengths are then the eigenvalues.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import OutMatrix, OutStack, Stack, compact, inlined, kernel
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, keep_alive, splat
from rgml_numba.core.precision import DOUBLE
from rgml_numba.linalg.dense import dot, fill, padded
from rgml_numba.linalg.eigensolvers import EXTREME_SPREAD, JACOBI_SVD, compiled_eigensolver
from rgml_numba.linalg.jacobi import MAX_SWEEPS
from rgml_numba.linalg.lanes import rotate


@compact
def _sweep(rows: Pointer, p: int) -> bool:
    """Visit every pair of the rows [V·Gᵀ, V], whose halves are padded, and say whether any was rotated."""
    size, rotated = padded(p), False
    for i in range(p):
        x = at(rows, 2 * i * size)
        for j in range(i + 1, p):
            y = at(rows, 2 * j * size)
            top, bottom, off = dot(x, x, size), dot(y, y, size), dot(x, y, size)
            if abs(off) > size * DOUBLE * math.sqrt(top) * math.sqrt(bottom) + 1e-320:
                half_gap, rotated = 0.5 * (bottom - top), True
                tangent = off / (half_gap + math.copysign(math.hypot(half_gap, off), half_gap))
                cosine = 1.0 / math.sqrt(1.0 + tangent * tangent)
                for k in range(0, 2 * size, LANES):
                    rotate(at(x, k), at(y, k), splat(cosine), splat(tangent * cosine))
    return rotated


@compact
def spread_of(values: Pointer, p: int) -> float:
    """The largest value over the smallest, or infinity unless all are positive."""
    smallest, largest = math.inf, 0.0
    for i in range(p):
        if not 0.0 < values[i] < math.inf:
            return math.inf
        smallest, largest = min(smallest, values[i]), max(largest, values[i])
    return largest / smallest


@inlined
def refining_space(p: int) -> int:
    """The scratch that `refine` needs."""
    return 2 * p * padded(p)


@compact
def refine(g: Pointer, p: int, stride: int, values: Pointer, vectors: Pointer, scratch: Pointer) -> None:
    """Improve (values, V) of GᵀG if they spread too far to be trusted. Rows are `stride` apart.

    Values that are not all positive ask for a start from nothing. They are NaN if this fails.
    """
    spread, size = spread_of(values, p), padded(p)
    if compiled_eigensolver(p, True, spread, True, 1.0) != JACOBI_SVD:
        return
    fill(scratch, refining_space(p), 0.0)
    for i in range(p):
        row = at(scratch, 2 * i * size)
        for k in range(p):
            row[size + k] = vectors[i * stride + k] if spread < EXTREME_SPREAD else 1.0 * (i == k)
            for j in range(p if row[size + k] else 0):
                row[j] = fma(row[size + k], g[j * stride + k], row[j])
    sweeps = 0
    while sweeps < MAX_SWEEPS and _sweep(scratch, p):
        sweeps += 1
    for i in range(p):
        row = at(scratch, 2 * i * size)
        values[i] = dot(row, row, size) if sweeps < MAX_SWEEPS else math.nan
        for k in range(p):
            vectors[i * stride + k] = row[size + k]


@kernel
def refine_stack(factors: Stack, values: OutMatrix, vectors: OutStack) -> None:
    """`refine` each G."""
    count, p = values.shape
    scratch = np.empty(refining_space(p))
    for k in range(count):
        refine(at(factors, k * p * p), p, p, at(values, k * p), at(vectors, k * p * p), at(scratch, 0))
    keep_alive(scratch)

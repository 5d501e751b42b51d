"""The gradient and the Hessian at A = FᵀF of the mean's cost ½ Σ w_k d²(A, A_k), and of the median's.

In the coordinates that whiten A, A_k = V_kᵀ diag(values_k) V_k. Squares are padded, as in `linalg.dense`.
"""

import math
from typing import NamedTuple

from rgml_numba._compiler.kernels import Indices, compact, inlined
from rgml_numba._compiler.simd import LANES, Pointer, at, load, store, where_above
from rgml_numba.linalg import dense
from rgml_numba.linalg.dense import add_scaled, dot, fill, padded
from rgml_numba.linalg.jacobi_svd import refine
from rgml_numba.linalg.lanes import WIDTH, AnyStack
from rgml_numba.linalg.routines import congruence, cross, lapack_eigh, multiply
from rgml_numba.linalg.tridiagonal import decompose_group, group_space


class Workspace(NamedTuple):
    """Only the first `kept` eigenbases are stored, to bound the memory. A group of spare slots follows."""

    gemm: int
    syevd: int
    p: int
    kept: int
    # F, F⁻¹, and Σ shares_k·logm(A_k).
    factor: Pointer
    inverse: Pointer
    log_sum: Pointer
    # One for each slot.
    vectors: Pointer
    values: Pointer
    logs: Pointer
    # One for each matrix.
    distances: Pointer
    shares: Pointer
    scratch: Pointer


@inlined
def norm(x: Pointer, count: int) -> float:
    """‖x‖, over a multiple of `LANES` values."""
    return math.sqrt(dot(x, x, count))


@inlined
def _group(syevd: int) -> int:
    return 1 if syevd else WIDTH


@inlined
def space_needed(p: int, count: int, kept: int, syevd: int) -> int:
    """How many values a `Workspace` takes."""
    size, group = padded(p), _group(syevd)
    scratch = (group + 2) * size * size + 16 * size + (0 if syevd else group_space(p))
    return 3 * size * size + (kept + group) * size * (size + 2) + scratch + 2 * count


@compact
def carve(memory: Pointer, gemm: int, syevd: int, p: int, count: int, kept: int) -> Workspace:
    """Name the parts of `memory`, which must have begun as zeros."""
    size, slots = padded(p), kept + _group(syevd)
    square, distances = size * size, at(memory, space_needed(p, count, kept, syevd) - 2 * count)
    values = at(memory, (3 + slots) * square)
    return Workspace(
        gemm, syevd, p, kept, memory, at(memory, square), at(memory, 2 * square), at(memory, 3 * square),
        values, at(values, slots * size), distances, at(distances, count), at(values, 2 * slots * size),
    )  # fmt: skip


@compact
def load_square(matrices: AnyStack, k: int, out: Pointer) -> None:
    """The symmetric part of matrix k, padded."""
    p, size = matrices.shape[1], padded(matrices.shape[1])
    fill(out, size * size, 0.0)
    for i in range(p):
        for j in range(i + 1):
            gap = matrices[k, j, i] - matrices[k, i, j]
            out[i * size + j] = out[j * size + i] = matrices[k, i, j] + 0.5 * gap


@compact
def decompose(work: Workspace, squares: Pointer, count: int, values: Pointer, scratch: Pointer) -> None:
    """Replace a group of squares by their eigenvectors."""
    if not work.syevd:
        decompose_group(squares, count, work.p, padded(work.p), values, squares, scratch)
    elif not lapack_eigh(work.syevd, squares, values, scratch, work.p):
        values[0] = math.nan


@compact
def decompose_run(
    work: Workspace, matrices: AnyStack, chosen: Indices, first: int, count: int, slot: int
) -> None:
    """Fill in the distances of a group of the chosen matrices, and the slots from this one on."""
    p, size = work.p, padded(work.p)
    square, spare = size * size, at(work.scratch, count * size * size)
    for k in range(count):
        whitened = at(work.scratch, k * square)
        load_square(matrices, chosen[first + k], spare)
        dense.cholesky(spare, p)
        multiply(work.gemm, spare, work.inverse, whitened, size, size)
        cross(work.gemm, whitened, whitened, at(work.vectors, (slot + k) * square), size, size)
    decompose(work, at(work.vectors, slot * square), count, at(work.values, slot * size), spare)
    for k in range(count):
        values, logs = at(work.values, (slot + k) * size), at(work.logs, (slot + k) * size)
        refine(at(work.scratch, k * square), p, size, values, at(work.vectors, (slot + k) * square), spare)
        for i in range(p):
            logs[i] = math.log(values[i])
        work.distances[first + k] = norm(logs, size)


@compact
def add_logarithm(work: Workspace, slot: int, share: float, out: Pointer) -> None:
    """out += share·logm(A_k), for the matrix in a slot."""
    size = padded(work.p)
    vectors, logarithm = at(work.vectors, slot * size * size), at(work.scratch, size * size)
    dense.scale_rows(at(work.logs, slot * size), vectors, work.scratch, size, size)
    cross(work.gemm, vectors, work.scratch, logarithm, size, size)
    add_scaled(share, logarithm, out, size * size)


@compact
def evaluate(work: Workspace, matrices: AnyStack, chosen: Indices, weights: Pointer, floor: float) -> float:
    """Decompose every matrix, and return the norm of `log_sum`.

    The shares are the weights w_k, or if `floor` is positive, w_k / max(d_k, floor). `log_sum` is then
    minus the gradient of ½ Σ w_k d_k², or of Σ w_k d_k.
    """
    square, group = padded(work.p) ** 2, _group(work.syevd)
    fill(work.log_sum, square, 0.0)
    for first in range(0, len(chosen), group):
        count, slot = min(group, len(chosen) - first), min(first, work.kept)
        decompose_run(work, matrices, chosen, first, count, slot)
        for k in range(first, first + count):
            work.shares[k] = weights[k] / max(work.distances[k], floor) if floor else weights[k]
            add_logarithm(work, slot + k - first, work.shares[k], work.log_sum)
    return norm(work.log_sum, square)


@compact
def add_hessian(work: Workspace, slot: int, share: float, flattening: float, xi: Pointer, out: Pointer) -> None:
    """out += share·H·ξ, for the Hessian H of ½ d²(A, A_k), less `flattening` of its part along logm(A_k).

    In A_k's eigenbasis, H multiplies ξ_ij by r / tanh r, with r = ½(log_i − log_j).
    """
    size = padded(work.p)
    vectors = at(work.vectors, slot * size * size)
    values, logs = at(work.values, slot * size), at(work.logs, slot * size)
    turned, spare, columns = work.scratch, at(work.scratch, size * size), at(work.scratch, 2 * size * size)
    dense.transpose(vectors, columns, size)
    congruence(work.gemm, columns, xi, turned, spare, size)
    along = 0.0
    for i in range(work.p):
        along += logs[i] * turned[i * (size + 1)]
        for j in range(0, size, LANES):
            r, other = 0.5 * (logs[i] - load(logs, j)), load(values, j)
            curvature = where_above(abs(r), 1e-5, r * ((values[i] + other) / (values[i] - other)), 1.0)
            store(turned, i * size + j, curvature * load(turned, i * size + j))
    along *= flattening / max(dot(logs, logs, size), 1e-300)
    for i in range(work.p):
        turned[i * (size + 1)] -= along * logs[i]
    congruence(work.gemm, vectors, turned, turned, spare, size)
    add_scaled(share, turned, out, size * size)

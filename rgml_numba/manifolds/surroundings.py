"""How weighted matrices A_k look from a matrix A = FᵀF: their distances, their pull, and its derivative.

In the coordinates that whiten A, A_k = V_kᵀ diag(values_k) V_k. Squares are padded, as in `linalg.dense`.
"""

import math
from typing import NamedTuple

from rgml_numba._compiler.kernels import Indices, compact, inlined
from rgml_numba._compiler.simd import LANES, Pointer, at, load, store, where_above
from rgml_numba.linalg import dense
from rgml_numba.linalg.dense import add_scaled, dot, fill, padded
from rgml_numba.linalg.lanes import WIDTH, AnyStack
from rgml_numba.linalg.one_sided import refine
from rgml_numba.linalg.routines import congruence, cross, lapack_eigh, multiply
from rgml_numba.linalg.tridiagonal import decompose_group, group_space


class View(NamedTuple):
    """Only the first `kept` eigenbases are stored, to bound the memory. A group of spare slots follows."""

    gemm: int
    syevd: int
    p: int
    kept: int
    # F, F⁻¹, and the pull Σ shares_k·logm(A_k).
    factor: Pointer
    inverse: Pointer
    pull: Pointer
    # One for each slot.
    vectors: Pointer
    values: Pointer
    logs: Pointer
    # One for each matrix.
    distances: Pointer
    shares: Pointer
    scratch: Pointer


@inlined
def _group(syevd: int) -> int:
    return 1 if syevd else WIDTH


@inlined
def view_space(p: int, count: int, kept: int, syevd: int) -> int:
    """How many values a `View` takes."""
    size, group = padded(p), _group(syevd)
    scratch = (group + 2) * size * size + 16 * size + (0 if syevd else group_space(p))
    return 3 * size * size + (kept + group) * size * (size + 2) + scratch + 2 * count


@compact
def carve(memory: Pointer, gemm: int, syevd: int, p: int, count: int, kept: int) -> View:
    """Name the parts of `memory`, which must have begun as zeros."""
    size, slots = padded(p), kept + _group(syevd)
    square, distances = size * size, at(memory, view_space(p, count, kept, syevd) - 2 * count)
    values = at(memory, (3 + slots) * square)
    return View(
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
            out[i * size + j] = out[j * size + i] = matrices[k, i, j] + 0.5 * (
                matrices[k, j, i] - matrices[k, i, j]
            )


@compact
def decompose(view: View, squares: Pointer, count: int, values: Pointer, scratch: Pointer) -> None:
    """Replace a group of squares by their eigenvectors."""
    if not view.syevd:
        decompose_group(squares, count, view.p, padded(view.p), values, squares, scratch)
    elif not lapack_eigh(view.syevd, squares, values, scratch, view.p):
        values[0] = math.nan


@compact
def look_at(view: View, matrices: AnyStack, chosen: Indices, first: int, count: int, slot: int) -> None:
    """Fill in the distances of a group of the chosen matrices, and the slots from this one on."""
    p, size = view.p, padded(view.p)
    square, spare = size * size, at(view.scratch, count * size * size)
    for k in range(count):
        whitened = at(view.scratch, k * square)
        load_square(matrices, chosen[first + k], spare)
        dense.cholesky(spare, p)
        multiply(view.gemm, spare, view.inverse, whitened, size, size)
        cross(view.gemm, whitened, whitened, at(view.vectors, (slot + k) * square), size, size)
    decompose(view, at(view.vectors, slot * square), count, at(view.values, slot * size), spare)
    for k in range(count):
        values, logs = at(view.values, (slot + k) * size), at(view.logs, (slot + k) * size)
        refine(at(view.scratch, k * square), p, size, values, at(view.vectors, (slot + k) * square), spare)
        for i in range(p):
            logs[i] = math.log(values[i])
        view.distances[first + k] = math.sqrt(dot(logs, logs, size))


@compact
def add_logarithm(view: View, slot: int, share: float, out: Pointer) -> None:
    """out += share·logm(A_k), for the matrix in a slot."""
    size = padded(view.p)
    vectors, logarithm = at(view.vectors, slot * size * size), at(view.scratch, size * size)
    dense.scale_rows(at(view.logs, slot * size), vectors, view.scratch, size, size)
    cross(view.gemm, vectors, view.scratch, logarithm, size, size)
    add_scaled(share, logarithm, out, size * size)


@compact
def look_around(view: View, matrices: AnyStack, chosen: Indices, weights: Pointer, touching: float) -> float:
    """Fill in the view, and return the norm of the pull.

    The shares are the weights w_k, or if `touching` is positive, w_k / max(d_k, touching). The pull is then
    minus the gradient of ½ Σ w_k d_k², or of Σ w_k d_k.
    """
    square, group = padded(view.p) ** 2, _group(view.syevd)
    fill(view.pull, square, 0.0)
    for first in range(0, len(chosen), group):
        count, slot = min(group, len(chosen) - first), min(first, view.kept)
        look_at(view, matrices, chosen, first, count, slot)
        for k in range(first, first + count):
            view.shares[k] = weights[k] / max(view.distances[k], touching) if touching else weights[k]
            add_logarithm(view, slot + k - first, view.shares[k], view.pull)
    return math.sqrt(dot(view.pull, view.pull, square))


@compact
def add_hessian(view: View, slot: int, share: float, flattening: float, xi: Pointer, out: Pointer) -> None:
    """out += share·H·ξ, for the Hessian H of ½ d²(A, A_k), less `flattening` of its part along logm(A_k).

    In A_k's eigenbasis, H multiplies ξ_ij by r / tanh r, with r = ½(log_i − log_j).
    """
    size = padded(view.p)
    vectors, values, logs = (
        at(view.vectors, slot * size * size),
        at(view.values, slot * size),
        at(view.logs, slot * size),
    )
    turned, spare, columns = view.scratch, at(view.scratch, size * size), at(view.scratch, 2 * size * size)
    dense.transpose(vectors, columns, size)
    congruence(view.gemm, columns, xi, turned, spare, size)
    along = 0.0
    for i in range(view.p):
        along += logs[i] * turned[i * (size + 1)]
        for j in range(0, size, LANES):
            r, other = 0.5 * (logs[i] - load(logs, j)), load(values, j)
            curvature = where_above(abs(r), 1e-5, r * ((values[i] + other) / (values[i] - other)), 1.0)
            store(turned, i * size + j, curvature * load(turned, i * size + j))
    along *= flattening / max(dot(logs, logs, size), 1e-300)
    for i in range(view.p):
        turned[i * (size + 1)] -= along * logs[i]
    congruence(view.gemm, vectors, turned, turned, spare, size)
    add_scaled(share, turned, out, size * size)

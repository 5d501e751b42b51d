"""The gradient and the Hessian at A = FᵀF of the mean's cost ½ Σ w_k d²(A, A_k), and of the median's.

In the coordinates that whiten A, A_k = V_kᵀ diag(values_k) V_k. Squares are padded, as in `linalg.dense`.
Complex matrices are loaded in their `real_form`, and the means and medians of those correspond.
"""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

from numba import types

from rgml_numba._compiler.kernels import Indices, compact, inlined
from rgml_numba._compiler.linking import address_of
from rgml_numba._compiler.sharing import header_of, header_reader, share_of, share_out
from rgml_numba._compiler.simd import LANES, Pointer, at, load, splat8, store, where_above
from rgml_numba.linalg import dense, triangular
from rgml_numba.linalg.dense import add_scaled, dot, fill, padded
from rgml_numba.linalg.jacobi_svd import refine
from rgml_numba.linalg.lanes import WIDTH, AnyStack
from rgml_numba.linalg.routines import congruence, cross, lapack_eigh, multiply
from rgml_numba.linalg.tridiagonal import decompose_group, group_space

AnyStack32: TypeAlias = Annotated[Any, types.Array(types.float32, 3, "A", readonly=True)]


class Source(NamedTuple):
    """A user's stack where it lies, and empty arrays of the other precision. If real, it is in both parts."""

    real: AnyStack
    imaginary: AnyStack
    real32: AnyStack32
    imaginary32: AnyStack32
    # Where matrix k of the problem is in the stack.
    chosen: Indices


class Workspace(NamedTuple):
    """One thread's view. Only the first `kept` eigenbases are stored, to bound the memory.

    A group of spare slots follows for each thread, and this thread's begins at `spare`.
    """

    gemm: int
    syevd: int
    pool: int
    threads: int
    source: int
    """The address of a `Source`."""
    p: int
    matrix_count: int
    kept: int
    spare: int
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
    # One square for each part of a sum.
    sums: Pointer
    scratch: Pointer


class Sum(NamedTuple):
    """A sum over the matrices, of the terms that `kind` names. `number` is a floor, or a flattening."""

    kind: int
    work: Workspace
    weights: Pointer
    number: float
    direction: Pointer


SCALED_MATRICES, LOGARITHMS, HESSIANS = range(3)

_MOST_PARTS = 32
"""A sum is cut into parts that do not depend on the threads, and those are added in order."""

_sum_at, _source_at = header_reader(Sum), header_reader(Source)


@inlined
def norm(x: Pointer, count: int) -> float:
    """‖x‖, over a multiple of `LANES` values."""
    return math.sqrt(dot(x, x, count))


@inlined
def _group(syevd: int) -> int:
    return 1 if syevd else WIDTH


@inlined
def _parts(count: int, syevd: int) -> int:
    return min((count + _group(syevd) - 1) // _group(syevd), _MOST_PARTS)


@inlined
def _scratch_space(p: int, syevd: int) -> int:
    size = padded(p)
    return (_group(syevd) + 2) * size * size + 16 * size + (0 if syevd else group_space(p))


@inlined
def space_needed(p: int, count: int, kept: int, syevd: int, threads: int) -> int:
    """How many values the threads' `Workspace`s take."""
    size, slots = padded(p), kept + threads * _group(syevd)
    squares = 3 + _parts(count, syevd) + slots
    return squares * size * size + 2 * slots * size + threads * _scratch_space(p, syevd) + 2 * count


@compact
def carve(memory: Pointer, problem: tuple[int, ...], thread: int) -> Workspace:
    """Name the parts of `memory`, which must have begun as zeros, for the fields up to `kept`."""
    gemm, syevd, pool, threads, source, p, count, kept = problem
    size, slots, own = padded(p), kept + threads * _group(syevd), _scratch_space(p, syevd)
    square = size * size
    vectors = at(memory, (3 + _parts(count, syevd)) * square)
    values = at(vectors, slots * square)
    distances = at(values, 2 * slots * size + threads * own)
    return Workspace(
        gemm, syevd, pool, threads, source, p, count, kept, kept + thread * _group(syevd),
        memory, at(memory, square), at(memory, 2 * square), vectors, values, at(values, slots * size),
        distances, at(distances, count), at(memory, 3 * square), at(values, 2 * slots * size + thread * own),
    )  # fmt: skip


@compact
def load_square(work: Workspace, k: int, out: Pointer) -> None:
    """The symmetric part of matrix k, padded."""
    source, size = _source_at(work.source), padded(work.p)
    k, p = source.chosen[k], source.real.shape[1]
    parts = work.p // p
    fill(out, size * size, 0.0)
    for part in range(parts):
        double, single = (source.imaginary, source.imaginary32) if part else (source.real, source.real32)
        sign = 1.0 - 2.0 * part
        for i in range(p):
            for j in range(i + 1):
                if len(double):
                    lower, upper = double[k, i, j], double[k, j, i]
                else:
                    lower, upper = single[k, i, j], single[k, j, i]
                value, row, column = lower + 0.5 * (sign * upper - lower), parts * i, parts * j + part
                out[row * size + column] = out[column * size + row] = value
                if parts == 2:
                    out[(row + 1) * size + (column ^ 1)] = out[(column ^ 1) * size + row + 1] = sign * value


@compact
def decompose(work: Workspace, squares: Pointer, count: int, values: Pointer, scratch: Pointer) -> None:
    """Replace a group of squares by their eigenvectors."""
    if not work.syevd:
        decompose_group(squares, count, work.p, padded(work.p), values, squares, scratch, splat8(0.0))
    elif not lapack_eigh(work.syevd, squares, values, scratch, work.p):
        values[0] = math.nan


@compact
def decompose_run(work: Workspace, first: int, count: int, slot: int) -> None:
    """Fill in the distances of a group of the chosen matrices, and the slots from this one on."""
    p, size = work.p, padded(work.p)
    square, spare = size * size, at(work.scratch, count * size * size)
    for k in range(count):
        whitened = at(work.scratch, k * square)
        load_square(work, first + k, spare)
        triangular.factor(spare, p, size, whitened)
        multiply(work.gemm, spare, work.inverse, whitened, size, size)
        cross(work.gemm, whitened, whitened, at(work.vectors, (slot + k) * square), size, size)
    decompose(work, at(work.vectors, slot * square), count, at(work.values, slot * size), spare)
    for k in range(count):
        values, logs = at(work.values, (slot + k) * size), at(work.logs, (slot + k) * size)
        refine(at(work.scratch, k * square), p, size, values, at(work.vectors, (slot + k) * square), spare, 0.0)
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


@inlined
def _add_scaled_matrix(terms: Sum, work: Workspace, k: int, out: Pointer) -> None:
    """out += w_k·A_k over its size, whose logarithm is left in `distances`."""
    square, log_size = padded(work.p) ** 2, 0.0
    load_square(work, k, work.scratch)
    for i in range(work.p):
        log_size += math.log(work.scratch[i * (padded(work.p) + 1)]) / work.p
    # In two halves, since the reciprocal of a tiny size overflows.
    work.distances[k], half = log_size, math.exp(-0.5 * log_size)
    dense.scale(half, work.scratch, work.scratch, square)
    add_scaled(terms.weights[k] * half, work.scratch, out, square)


@inlined
def _count_of(terms: Sum) -> int:
    return terms.work.kept if terms.kind == HESSIANS else terms.work.matrix_count


@compact
def _sum_parts(header: int, thread: int, threads: int) -> None:
    terms = _sum_at(header)
    shared, count, floor = terms.work, _count_of(terms), terms.number
    work = carve(shared.factor, shared[:8], thread)
    square, group, parts = padded(work.p) ** 2, _group(work.syevd), _parts(count, work.syevd)
    first, last = share_of(parts, thread, threads)
    for part in range(first, last):
        out, (begin, end) = at(work.sums, part * square), share_of((count + group - 1) // group, part, parts)
        fill(out, square, 0.0)
        for k in range(begin * group, min(end * group, count)):
            if terms.kind == SCALED_MATRICES:
                _add_scaled_matrix(terms, work, k, out)
            elif terms.kind == HESSIANS:
                add_hessian(work, k, work.shares[k], terms.number, terms.direction, out)
            else:
                slot = k if k < work.kept else work.spare + k % group
                if k % group == 0:
                    decompose_run(work, k, min(group, count - k), slot)
                work.shares[k] = terms.weights[k] / (max(work.distances[k], floor) if floor else 1.0)
                add_logarithm(work, slot, work.shares[k], out)


_sum_parts_address = address_of(_sum_parts)


@compact
def add_up(terms: Sum, factor: float, out: Pointer) -> None:
    """out = factor times the sum, with the same bits on any number of threads."""
    work, square = terms.work, padded(terms.work.p) ** 2
    share_out(_sum_parts_address(), header_of(terms), work.pool, work.threads)
    fill(out, square, 0.0)
    for part in range(_parts(_count_of(terms), work.syevd)):
        add_scaled(factor, at(work.sums, part * square), out, square)


@compact
def evaluate(work: Workspace, weights: Pointer, floor: float) -> float:
    """Decompose every matrix, and return the norm of `log_sum`.

    The shares are the weights w_k, or if `floor` is positive, w_k / max(d_k, floor). `log_sum` is then
    minus the gradient of ½ Σ w_k d_k², or of Σ w_k d_k.
    """
    add_up(Sum(LOGARITHMS, work, weights, floor, weights), 1.0, work.log_sum)
    return norm(work.log_sum, padded(work.p) ** 2)

"""The passes of `samples` for classes that hold their vectors as rows, as thousands of short windows do."""

import math

from rgml_numba._compiler.kernels import inlined, inner, kernel
from rgml_numba._compiler.prefetch import prefetch
from rgml_numba._compiler.shuffles import transposed
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, load, load_like, splat, splat8, store
from rgml_numba.linalg.dense import CACHE_LINE, scale_rows
from rgml_numba.linalg.jacobi import diagonalise
from rgml_numba.linalg.lanes import get, put
from rgml_numba.linalg.routines import cross, multiply
from rgml_numba.methods.rgml.descent.samples import MEASURE, MEASURE_BY_TARGET, SCATTER, WHITEN
from rgml_numba.methods.rgml.descent.triangles import times_upper
from rgml_numba.methods.rgml.descent.workspace import Work, block_of, ridge_of, work_at
from rgml_numba.methods.rgml.pairs.indexed import Block

_WIDTH = 8
"""A square this wide fits in the registers, where a product's usual tiles would be mostly overhead."""


@inlined
def _read_ahead(work: Work, block: Block, i: int, of_rows: bool) -> None:
    """A little of the next group's rows or states. Thousands of classes outgrow the caches."""
    ahead = work.together * block.row_span
    if of_rows:
        prefetch(block.rows, (ahead + i) * _WIDTH)
    else:
        first = (block.first_pair + ahead + i) * work.state_slots
        prefetch(work.states, first)
        prefetch(work.states, first + CACHE_LINE)


@inner
def _map_rows(work: Work, block: Block, rows: Pointer, square: Pointer, is_upper: bool, out: Pointer) -> None:
    """out = rows·square."""
    if work.size == _WIDTH:
        zero = splat8(0.0)
        a, b, c, d = get(square, 0, zero), get(square, 1, zero), get(square, 2, zero), get(square, 3, zero)
        e, f, g, h = get(square, 4, zero), get(square, 5, zero), get(square, 6, zero), get(square, 7, zero)
        for i in range(block.row_span):
            _read_ahead(work, block, i, is_upper)
            s = at(rows, i * _WIDTH)
            first = fma(s[3], d, fma(s[2], c, fma(s[1], b, s[0] * a)))
            put(out, i, fma(s[7], h, fma(s[6], g, fma(s[5], f, fma(s[4], e, first)))))
    elif is_upper:
        times_upper(work.gemm, rows, square, out, block.row_span, work.size)
    else:
        multiply(work.gemm, rows, square, out, block.row_span, work.size)


@inner
def _lengths(work: Work, block: Block, rows: Pointer, out: Pointer) -> None:
    """Each |s|², from these images of the block's rows."""
    size = work.size
    for i in range(0, block.pair_span, LANES):
        a = b = c = d = splat(0.0)
        for j in range(i * size, (i + 1) * size, LANES):
            four = at(rows, j)
            w, x, y, z = load(four, 0), load(four, size), load(four, 2 * size), load(four, 3 * size)
            a, b, c, d = fma(w, w, a), fma(x, x, b), fma(y, y, c), fma(z, z, d)
        a, b, c, d = transposed(a, b, c, d)
        store(out, i, (a + b) + (c + d))


@inner
def _scatter(work: Work, block: Block, rows: Pointer, weights: Pointer, out: Pointer, spare: Pointer) -> None:
    """out = Σ w·s·sᵀ, from these images of the block's rows. `spare` has room for them."""
    if work.size == _WIDTH:
        a = b = c = d = e = f = g = h = splat8(0.0)
        for i in range(block.row_span):
            s = at(rows, i * _WIDTH)
            pulled = weights[i] * load_like(s, 0, a)
            a, b, c, d = fma(s[0], pulled, a), fma(s[1], pulled, b), fma(s[2], pulled, c), fma(s[3], pulled, d)
            e, f, g, h = fma(s[4], pulled, e), fma(s[5], pulled, f), fma(s[6], pulled, g), fma(s[7], pulled, h)
        for i, row in enumerate((a, b, c, d, e, f, g, h)):
            store(out, i * _WIDTH, row)
    else:
        scale_rows(weights, rows, spare, block.row_span, work.size)
        cross(work.gemm, rows, spare, out, block.row_span, work.size)


@kernel
def run_task(header: int, task: int, k: int, a: Pointer, b: Pointer, out: Pointer, spare: Pointer) -> None:
    """`a` is an image of class k's rows. But SWEEP diagonalises `WIDTH` matrices there, with vectors `b`.

    Its tolerance comes in `out`, and is replaced by whether it succeeded.
    """
    work = work_at(header)
    block, size = block_of(work, k), work.size
    if task <= MEASURE:
        _map_rows(work, block, a, b, task == WHITEN, out)
        if task == MEASURE:
            _lengths(work, block, out, spare)
    elif task == MEASURE_BY_TARGET:
        target = ridge_of(work, k)[1]
        for j in range(0, size * work.own_ridges, LANES):
            units = 1.0 / math.sqrt(load(target, j))
            for i in range(j, block.row_span * size, size):
                store(spare, i, units * load(a, i))
        _lengths(work, block, spare if work.own_ridges else a, out)
    elif task == SCATTER:
        _scatter(work, block, a, b, out, spare)
    else:
        out[0] = diagonalise(a, b, work.p, out[0], splat8(0.0))

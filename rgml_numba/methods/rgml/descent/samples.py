"""The two passes over a class's vectors s, which are differences of paired rows, or the rows themselves."""

from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.shuffles import transposed
from rgml_numba._compiler.simd import LANES, Pointer, at, fma, load, splat, store
from rgml_numba.linalg.dense import scale_rows
from rgml_numba.linalg.routines import cross
from rgml_numba.methods.rgml.descent.workspace import Work
from rgml_numba.methods.rgml.pairs.indexed import Block, squared_lengths, weighted_scatter


@inner
def lengths_of(work: Work, block: Block, rows: Pointer, out: Pointer) -> None:
    """Each |s|², from these images of the block's rows."""
    size = work.size
    if work.paired:
        squared_lengths(rows, block.pairs, out, block.pair_span, size)
        return
    for i in range(0, block.pair_span, LANES):
        a = b = c = d = splat(0.0)
        for j in range(i * size, (i + 1) * size, LANES):
            four = at(rows, j)
            w, x, y, z = load(four, 0), load(four, size), load(four, 2 * size), load(four, 3 * size)
            a, b, c, d = fma(w, w, a), fma(x, x, b), fma(y, y, c), fma(z, z, d)
        a, b, c, d = transposed(a, b, c, d)
        store(out, i, (a + b) + (c + d))


@inner
def scatter_of(work: Work, block: Block, rows: Pointer, weights: Pointer, out: Pointer, spare: Pointer) -> None:
    """out = Σ w·s·sᵀ, from these images of the block's rows. `spare` has room for them."""
    if work.paired:
        weighted_scatter(work.gemm, block, rows, weights, out, spare, work.size)
    else:
        scale_rows(weights, rows, spare, block.row_span, work.size)
        cross(work.gemm, rows, spare, out, block.row_span, work.size)

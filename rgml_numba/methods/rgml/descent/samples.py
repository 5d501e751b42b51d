"""The passes over a class's vectors s, which are differences of paired rows, or else the rows themselves.

The code for plain rows is called by its address, so that a fit of pairs compiles none of it.
"""

from rgml_numba._compiler.foreign import call_kernel
from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.pointers import CHECKED
from rgml_numba._compiler.simd import Pointer
from rgml_numba.linalg.routines import multiply
from rgml_numba.methods.rgml.descent.workspace import Work, block_of
from rgml_numba.methods.rgml.pairs.indexed import squared_lengths, weighted_scatter

WHITEN, MEASURE, MEASURE_BY_TARGET, SCATTER, SWEEP = range(5)
"""The tasks of `plain_rows.run_task`."""


@inner
def on_plain_rows(work: Work, task: int, k: int, a: Pointer, b: Pointer, out: Pointer, spare: Pointer) -> None:
    """Run one of those tasks."""
    if call_kernel(work.plain_rows, (work.header, task, k, a, b, out, spare)) and CHECKED:
        raise IndexError("a pass over plain rows reached outside an array")


@inner
def measure(work: Work, k: int, rows: Pointer, square: Pointer, out: Pointer, lengths: Pointer) -> None:
    """out = rows·square, for an image of class k's rows, and each |s|² there."""
    if work.plain_rows:
        on_plain_rows(work, MEASURE, k, rows, square, out, lengths)
    else:
        block = block_of(work, k)
        multiply(work.gemm, rows, square, out, block.row_span, work.size)
        squared_lengths(out, block.pairs, lengths, block.pair_span, work.size)


@inner
def scatter_of(work: Work, k: int, rows: Pointer, weights: Pointer, out: Pointer, spare: Pointer) -> None:
    """out = Σ w·s·sᵀ, from an image of class k's rows. `spare` has room for them."""
    if work.plain_rows:
        on_plain_rows(work, SCATTER, k, rows, weights, out, spare)
    else:
        weighted_scatter(work.gemm, block_of(work, k), rows, weights, out, spare, work.size)

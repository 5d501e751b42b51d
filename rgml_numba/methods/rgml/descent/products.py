"""The classes' heavy work, in single precision while the solver is `rough`."""

from rgml_numba._compiler.kernels import inner
from rgml_numba._compiler.simd import Pointer
from rgml_numba.linalg import routines, single
from rgml_numba.linalg.routines import GENERAL, SYMMETRIC
from rgml_numba.methods.rgml.descent.workspace import Block, Work, scratch_of
from rgml_numba.methods.rgml.pairs.indexed import pull_rows


@inner
def product(work: Work, form: int, a: Pointer, b: Pointer, out: Pointer, rows: int, thread: int) -> None:
    """`routines.product_of`."""
    if work.rough:
        single.product(work.sgemm, form, a, b, out, rows, work.size, scratch_of(work, thread).singles)
    else:
        routines.product_of(work.gemm, form, a, b, out, rows, work.size)


@inner
def congruence(work: Work, frame: Pointer, a: Pointer, out: Pointer, thread: int) -> None:
    """out = frameᵀ·a·frame, where `out` may be `a`. Overwrites the thread's `rotated`."""
    half = scratch_of(work, thread).rotated
    product(work, GENERAL, a, frame, half, work.size, thread)
    product(work, SYMMETRIC, frame, half, out, work.size, thread)


@inner
def scatter(work: Work, block: Block, rows: Pointer, weights: Pointer, out: Pointer, thread: int) -> None:
    """out = Σ w·s·sᵀ over the block's pairs of these rows."""
    pulled = scratch_of(work, thread).pulled
    pull_rows(rows, block.row_span, block.pairs, weights, block.pair_count, pulled, work.size)
    product(work, SYMMETRIC, rows, pulled, out, block.row_span, thread)


@inner
def eigh(work: Work, a: Pointer, values: Pointer, thread: int) -> bool:
    """Replace the rows of a by its eigenvectors, by LAPACK. False if it failed."""
    spare = scratch_of(work, thread).spare
    if work.rough:
        return single.eigh(work.ssyevd, a, values, spare, work.p)
    return routines.lapack_eigh(work.syevd, a, values, spare, work.p)

"""The stages of `whiten_and_draw` that pass over the rows, shared among threads by class or by chunk."""

import math

from rgml_numba._compiler.kernels import compact, inlined, inner
from rgml_numba._compiler.linking import address_of
from rgml_numba._compiler.sharing import share_of, share_out
from rgml_numba._compiler.signatures import reader_of, size_of, struct
from rgml_numba._compiler.simd import LANES, Pointer, at, larger, load, smaller, store
from rgml_numba.linalg.dense import add_scaled, fill, padded, scale_rows
from rgml_numba.linalg.routines import cross
from rgml_numba.methods.rgml.pairs.drawing import CONTRASTS, CYCLES, Urn, contrast_rows, draw_pairs, fill_urn
from rgml_numba.methods.rgml.pairs.indexed import (
    DISTINCT,
    LAYOUT_WIDTH,
    PAIR_COUNT,
    IndexPointer,
    block_at,
    chunk_of,
    transform,
)
from rgml_numba.methods.rgml.pairs.moments import Moments, centre_class

CENTRE, SCATTER, WHITEN, WEIGH, DRAW = range(5)


@struct
class Job:
    """The arguments of `whiten_and_draw` and its arrays, as threads read them."""

    table: Moments
    urn: Urn
    X: Pointer
    weights: Pointer
    weighted: bool
    trusted: Pointer
    has_trust: bool
    class_count: int
    layout: IndexPointer
    priors: Pointer
    mass: float
    whitener: Pointer
    pairs: IndexPointer
    pair_total: int
    seed: int
    # Scratch for each thread but the first, and then each chunk's scatter.
    shared: Pointer
    address: int
    pool: int
    threads: int
    stage: int


JOB_SIZE, job_at = size_of(Job), reader_of(Job)


@inlined
def shared_size(rows: int, size: int, threads: int) -> int:
    """Of `Job.shared`."""
    return (threads - 1) * (chunk_of(size) + 2) * size + (threads > 1) * (
        rows // chunk_of(size) + 1
    ) * size * size


@inlined
def _scratch(job: Job, thread: int) -> Pointer:
    """A chunk of rows, and then the columns' lowest and highest values, as in `Moments`."""
    size = padded(job.table.p)
    return at(job.shared, (thread - 1) * (chunk_of(size) + 2) * size) if thread else job.table.spare


@inner
def _do_share(header: int, thread: int, threads: int) -> None:
    job = job_at(header)
    table, size, spare = job.table, padded(job.table.p), _scratch(job, thread)
    chunk, by_chunk = chunk_of(size), job.stage == SCATTER or job.stage == WHITEN
    ranges = at(spare, chunk * size)
    if job.stage == CENTRE:
        fill(ranges, size, math.inf)
        fill(at(ranges, size), size, -math.inf)
    first, last = share_of(-(-table.span // chunk) if by_chunk else job.class_count, thread, threads)
    for i in range(first, last * by_chunk):
        rows, count = at(table.rows, i * chunk * size), min(chunk, table.span - i * chunk)
        if job.stage == WHITEN:
            transform(table.gemm, rows, job.whitener, rows, spare, count, size)
            continue
        if job.has_trust:
            scale_rows(at(table.trust, i * chunk), rows, spare, count, size)
        out = at(_scratch(job, threads), i * size * size) if threads > 1 else table.between
        cross(table.gemm, rows, spare if job.has_trust else rows, out, count, size)
        if threads == 1:
            add_scaled(1.0 / job.mass, out, table.within, size * size)
    for k in range(first, last * (not by_chunk)):
        block, entry = block_at(job.layout, k, table.rows, job.pairs, size), at(job.layout, k * LAYOUT_WIDTH)
        if job.stage == CENTRE:
            job.priors[k] = centre_class(
                table, k, block, job.X, job.urn.order, job.trusted, job.has_trust, ranges
            )
        elif job.stage == WEIGH:
            entry[DISTINCT], job.priors[k] = fill_urn(job.urn, block, job.weights, job.weighted, size)
        elif job.pair_total == CONTRASTS:
            entry[PAIR_COUNT] = contrast_rows(job.urn, block, job.weights, job.weighted, size)
        else:
            draw_pairs(job.urn, block, entry[DISTINCT], job.weighted, job.pair_total == CYCLES, job.seed, size)


_sharing = address_of(_do_share)


@compact
def run_stage(job: Job, stage: int) -> None:
    """Run a stage, and join the threads' results in an order that does not depend on their number."""
    job.stage, table, size = stage, job.table, padded(job.table.p)
    if stage == SCATTER:
        fill(table.within, size * size, 0.0)
    share_out(_sharing(), job.address, job.pool, job.threads)
    for thread in range(1, job.threads * (stage == CENTRE)):
        ranges = at(_scratch(job, thread), chunk_of(size) * size)
        for j in range(0, size, LANES):
            store(table.lowest, j, smaller(load(table.lowest, j), load(ranges, j)))
            store(table.highest, j, larger(load(table.highest, j), load(ranges, size + j)))
    for i in range(-(-table.span // chunk_of(size)) * (stage == SCATTER and job.threads > 1)):
        add_scaled(1.0 / job.mass, at(_scratch(job, job.threads), i * size * size), table.within, size * size)

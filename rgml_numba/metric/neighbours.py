"""Exact Euclidean neighbour search, in memory that grows with the rows and not with their square."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.simd import WIDE
from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.core.progress import Progress
from rgml_numba.core.validation import as_count, require_finite
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.rows import as_rows
from rgml_numba.metric import distance_tiles as kernels

# A block of queries is long enough to repay a thread and a pass over the references, and fits in the cache.
_BLOCK_TERMS = 1 << 24
_BLOCK_ROWS = (128, 1024)
_TABLE_CELLS = 1 << 21
_OVERFLOW = "the rows are too far apart: their squared distances overflow"


def nearest(
    queries: ArrayLike, references: ArrayLike, k: int, exclude_self: bool = False, progress: Progress = None
) -> tuple[Ints, Floats]:
    """The k nearest references of each query: their indices and squared distances, each (n, k), nearest first.

    Ties go to the lower index. With `exclude_self`, query i is reference i and is not its own neighbour.
    """
    rows, others = _checked(queries, references)
    k = as_count(k, "k")
    if exclude_self and len(rows) != len(others):
        raise ValueError(f"exclude_self needs a query per reference, not {len(rows)} for {len(others)}")
    if k > len(others) - exclude_self:
        raise ValueError(f"cannot find {k} neighbours among {len(others) - exclude_self} rows")
    panels = _panels(others)
    indices, distances = np.empty((len(rows), k), np.int64), np.empty((len(rows), k))

    def search(block: slice, part: Floats) -> None:
        own = block.start if exclude_self else len(others)
        kernels.search(part, panels, own, indices[block], distances[block])
        if distances[block, -1].max() == kernels.UNREACHED:
            raise ValueError(_OVERFLOW)

    fewest, most = _BLOCK_ROWS
    _for_blocks(search, rows, min(max(_BLOCK_TERMS // others.size, fewest), most), progress)
    return indices, distances


def scan_distances(
    visit: Callable[[int, Floats], None], queries: ArrayLike, references: ArrayLike, progress: Progress = None
) -> None:
    """Call `visit(i, its squared distances to every reference)` for each query i, from several threads."""
    rows, others = _checked(queries, references)
    panels = _panels(others)

    def scan(block: slice, part: Floats) -> None:
        padded = np.empty((len(part) + -len(part) % 4, len(panels) * WIDE))
        kernels.tabulate(part, panels, padded)
        table = padded[: len(part), : len(others)]
        if table.max() == np.inf:
            raise ValueError(_OVERFLOW)
        for query, distances in enumerate(table, block.start):
            visit(query, distances)

    _for_blocks(scan, rows, min(max(_TABLE_CELLS // len(others), 4), _BLOCK_ROWS[1]), progress)


def _checked(queries: ArrayLike, references: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    rows, others = as_rows(queries, "queries"), as_rows(references, "references")
    if rows.shape[1] != others.shape[1]:
        raise ValueError(f"queries have {rows.shape[1]} columns, but references have {others.shape[1]}")
    require_finite(rows, "queries")
    require_finite(others, "references")
    return rows, others


def _panels(references: NDArray[Any]) -> Floats:
    (full, rest), p = divmod(len(references), WIDE), references.shape[1]
    panels = np.empty((full + (rest > 0), p, WIDE))
    panels[:full] = references[: full * WIDE].reshape(full, WIDE, p).transpose(0, 2, 1)
    panels[full:] = np.inf
    panels[full:, :, :rest] = references[full * WIDE :].T
    return panels


def _for_blocks(
    work: Callable[[slice, Floats], None], rows: NDArray[Any], step: int, progress: Progress
) -> None:
    lock, done = threading.Lock(), 0

    def run(start: int) -> None:
        nonlocal done
        block = slice(start, start + step)
        part = np.ascontiguousarray(rows[block], dtype=np.float64)
        work(block, part)
        if progress is not None:
            with lock:
                done += len(part)
                progress(done, len(rows))

    map_in_threads(run, range(0, len(rows), step))

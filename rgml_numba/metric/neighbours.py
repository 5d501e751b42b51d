"""Exact Euclidean neighbour search, in memory that grows with the rows and not with their square."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.simd import WIDE
from rgml_numba._compiler.threads import map_in_threads
from rgml_numba.core.progress import Progress
from rgml_numba.core.validation import as_count, require_finite
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.rows import as_rows
from rgml_numba.metric import searches
from rgml_numba.metric.distance_tiles import tabulate
from rgml_numba.metric.tree import Tree, panels_of, tree_of

# A block of queries is long enough to repay a thread and a pass over the references, and fits in the cache.
_BLOCK_TERMS = 1 << 24
_BLOCK_ROWS = (128, 1024)
_MOST_TERMS = 1 << 32  # between chances to see Ctrl-C
_PARTITION_TERMS = 64  # what partitioning costs for each reference, if a scan gives up
_TABLE_CELLS = 1 << 21
_LONG_SHORTLIST, _SAMPLED = 256, 32
_TREE_ROWS, _TREE_PAIRS = 4096, 1 << 25
_BUILD_COST, _NODE_COST = 1000, 3
"""Building a tree costs as much as scanning for this many queries, and a node as scanning this many panels."""
_THINNING, _PROBES = 16, 32
_OVERFLOW = "the rows are too far apart: their squared distances overflow"


class Layout(NamedTuple):
    """`size` references in `panels`. These are the leaves of `tree`, or else in order and perhaps `rounded`."""

    size: int
    panels: Floats
    tree: Tree | None = None
    rounded: NDArray[np.float32] | None = None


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
    is_long = len(rows) > _BUILD_COST and len(rows) * len(others) >= _TREE_PAIRS
    tree = _tree_if_faster(others, rows, k, len(rows)) if is_long else None
    layout = Layout(len(others), tree.panels if tree else panels_of(others), tree)
    return nearest_in(layout, rows, k, exclude_self, progress)


def lasting_layout(references: Floats) -> Layout:
    """For any number of searches, by queries like the references."""
    if tree := _tree_if_faster(references, references, 1, math.inf):
        return Layout(len(references), tree.panels, tree)
    panels = panels_of(references)
    with np.errstate(over="ignore", under="ignore"):
        return Layout(len(references), panels, None, panels.astype(np.float32))


def _tree_if_faster(references: Rows, queries: Rows, k: int, count: float) -> Tree | None:
    """A tree's gain depends on the rows' intrinsic dimension, so a small one is tried. A larger gains more."""
    if len(references) < _TREE_ROWS or _needs_partition(k, len(references)):
        return None
    small, depth = tree_of(references[::_THINNING]), k // _THINNING + 2
    probes = np.ascontiguousarray(queries[:: max(len(queries) // _PROBES, 1)], np.float64)
    opened = searches.descend(probes, len(references), depth, searches.shortlists(len(probes), depth), *small)
    share = opened / (len(probes) * len(small.panels))
    return tree_of(references) if _NODE_COST * share + _BUILD_COST / count < 1 else None


def _needs_partition(k: int, size: int) -> bool:
    """Keeping a shortlist sorted costs about k² a query, and partitioning all its distances about `size`."""
    return k > _LONG_SHORTLIST and k * k > size


def nearest_in(
    layout: Layout, queries: Rows, k: int, exclude_self: bool = False, progress: Progress = None
) -> tuple[Ints, Floats]:
    """`nearest` on checked arguments."""
    indices, distances = np.empty((len(queries), k), np.int64), np.empty((len(queries), k))
    size, panels, tree, rounded = layout

    def search(block: slice, part: Floats) -> None:
        best, is_done = searches.shortlists(len(part), k), True
        arguments = part, block.start if exclude_self else size, k, best
        if tree:
            searches.descend(*arguments, *tree)
        elif rounded is not None and len(part) <= 2:
            is_done = searches.screen(*arguments, panels, rounded)
        else:
            is_done = searches.scan(*arguments, panels)
        if not is_done:
            partition(block, part)
        elif best[:, 0, k].max() == searches.UNREACHED:
            raise ValueError(_OVERFLOW)
        else:
            distances[block], indices[block] = best[:, 0, 1 : k + 1], best[:, 1, 1 : k + 1]

    def partition(block: slice, part: Floats) -> None:
        for query, squares in enumerate(_distances_by_query(part, panels, size), block.start):
            if exclude_self:
                squares[query] = np.inf
            places = _smallest(squares, k)
            rows, near = tree.rows[places] if tree else places, squares[places]
            order = near.argsort()
            if ((ordered := near[order])[1:] == ordered[:-1]).any():
                order = np.lexsort((rows, near))
            if ordered[k - 1] >= searches.UNREACHED:
                raise ValueError(_OVERFLOW)
            indices[query], distances[query] = rows[order[:k]], ordered[:k]

    if _needs_partition(k, size):
        _for_blocks(partition, queries, _table_rows(panels), progress)
    else:
        (fewest, most), p = _BLOCK_ROWS, panels.shape[1]
        most = min(most, max(_MOST_TERMS // (size * (p + _PARTITION_TERMS)), 16))
        step = min(max(_BLOCK_TERMS // (size * p), fewest), most)
        _for_blocks(search, queries, step, progress)
    return indices, distances


def _smallest(squares: Floats, k: int) -> Ints:
    """The places of the k smallest and their ties. A sample nearly always rules out most of the others."""
    sample = squares[:: max(k // _SAMPLED, _SAMPLED // 4)]
    rank = min(_SAMPLED * 3 // 2, len(sample) - 1)
    if len(places := np.flatnonzero(squares <= np.partition(sample, rank)[rank])) < k:
        places = np.arange(len(squares))
    near = squares[places]
    return np.compress(near <= np.partition(near, k - 1)[k - 1], places)


def scan_distances(
    visit: Callable[[int, Floats], None], queries: ArrayLike, references: ArrayLike, progress: Progress = None
) -> None:
    """Call `visit(i, its squared distances to every reference)` for each query i, from several threads."""
    rows, others = _checked(queries, references)
    panels = panels_of(others)

    def scan(block: slice, part: Floats) -> None:
        if (table := _table(part, panels, len(others))).max() == np.inf:
            raise ValueError(_OVERFLOW)
        for query, distances in enumerate(table, block.start):
            visit(query, distances)

    _for_blocks(scan, rows, _table_rows(panels), progress)


def _table(queries: Floats, panels: Floats, size: int) -> Floats:
    padded = np.empty((len(queries) + -len(queries) % 4, len(panels) * WIDE))
    tabulate(queries, panels, padded)
    return padded[: len(queries), :size]


def _distances_by_query(queries: Floats, panels: Floats, size: int) -> Iterator[Floats]:
    for start in range(0, len(queries), step := _table_rows(panels)):
        yield from _table(queries[start : start + step], panels, size)


def _table_rows(panels: Floats) -> int:
    return 4 * min(max(_TABLE_CELLS // (4 * WIDE * len(panels)), 1), _BLOCK_ROWS[1] // 4)


def _checked(queries: ArrayLike, references: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    rows, others = as_rows(queries, "queries"), as_rows(references, "references")
    if rows.shape[1] != others.shape[1]:
        raise ValueError(f"queries have {rows.shape[1]} columns, but references have {others.shape[1]}")
    require_finite(rows, "queries")
    require_finite(others, "references")
    return rows, others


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

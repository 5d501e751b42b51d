"""Squared distances between queries and references, and the k smallest for each query.

Distances are sums of squared differences. The usual |x|² − 2x·y + |y|² saves one subtraction per term, but
cancels when rows lie far from the origin, and breaks ties between equal rows by rounding.

References come in panels of shape (count, p, `WIDE`): `WIDE` rows side by side, padded with infinity.
"""

import sys

import numpy as np

from rgml_numba._compiler.kernels import Matrix, OutIndexTable, OutMatrix, Stack, inlined, kernel
from rgml_numba._compiler.simd import (
    WIDE,
    Lanes,
    Pointer,
    at,
    fma,
    lane_max,
    larger,
    load_like,
    smaller,
    splat8,
    splat_wide,
    store,
    where_above,
)

UNREACHED = sys.float_info.max
"""The distance of a neighbour that was not found, because distances overflowed."""

_STEP = 8


@inlined
def _add_square(coordinate: float, others: Lanes, total: Lanes) -> Lanes:
    difference = others - coordinate
    return fma(difference, difference, total)


@inlined
def distance_tile(queries: Matrix, row: int, panel: Pointer, out: Pointer, stride: int) -> None:
    """Distances from four queries to one panel, in rows `stride` apart. The last query repeats if need be."""
    last, p = len(queries) - 1, queries.shape[1]
    a, b = at(queries, row * p), at(queries, min(row + 1, last) * p)
    c, d = at(queries, min(row + 2, last) * p), at(queries, min(row + 3, last) * p)
    first = second = third = fourth = splat_wide(0.0)
    for column in range(p):
        others = load_like(panel, column * WIDE, first)
        first = _add_square(a[column], others, first)
        second = _add_square(b[column], others, second)
        third = _add_square(c[column], others, third)
        fourth = _add_square(d[column], others, fourth)
    store(out, 0, first)
    store(out, stride, second)
    store(out, 2 * stride, third)
    store(out, 3 * stride, fourth)


@inlined
def _insert(distance: float, index: float, distances: Pointer, indices: Pointer, size: int) -> None:
    """Insert into the sorted entries 1..size, after any equal ones. Entry 0 is a negative sentinel."""
    like = splat8(0.0)
    for start in range(size - _STEP, -1, -_STEP):
        before, here = load_like(distances, start, like), load_like(distances, start + 1, like)
        new_or_kept = where_above(here, distance, index, load_like(indices, start + 1, like))
        store(indices, start + 1, where_above(before, distance, load_like(indices, start, like), new_or_kept))
        store(distances, start + 1, smaller(here, larger(before, distance)))
        if distances[start] <= distance:
            break


@kernel
def search(queries: Matrix, panels: Stack, own: int, indices: OutIndexTable, distances: OutMatrix) -> None:
    """Fill in each query's nearest references. Query i skips reference `own + i`."""
    count, k = indices.shape
    size = (k + _STEP - 1) & -_STEP
    best = np.full((count, size + 1), UNREACHED)
    # Indices are held as floats, so that they move through the same lanes as their distances.
    found = np.zeros((count, size + 1))
    tile = np.empty((4, WIDE))
    for i in range(count):
        best[i, 0] = -1.0
    for panel in range(len(panels)):
        for row in range(0, count, 4):
            distance_tile(queries, row, at(panels, panel * queries.shape[1] * WIDE), at(tile, 0), WIDE)
            for i in range(row, min(row + 4, count)):
                if lane_max(best[i, k] - load_like(tile, (i - row) * WIDE, splat_wide(0.0))) <= 0.0:
                    continue
                for lane in range(WIDE):
                    distance, index, start = tile[i - row, lane], panel * WIDE + lane, i * (size + 1)
                    if distance < best[i, k] and index != own + i:
                        _insert(distance, float(index), at(best, start), at(found, start), size)
    for i in range(count):
        for rank in range(k):
            indices[i, rank] = int(found[i, rank + 1])
            distances[i, rank] = best[i, rank + 1]


@kernel
def tabulate(queries: Matrix, panels: Stack, out: OutMatrix) -> None:
    """Every distance. `out` has a column per lane of `panels`, and rows rounded up to a multiple of four."""
    stride = out.shape[1]
    for panel in range(len(panels)):
        for row in range(0, len(queries), 4):
            target = at(out, row * stride + panel * WIDE)
            distance_tile(queries, row, at(panels, panel * queries.shape[1] * WIDE), target, stride)

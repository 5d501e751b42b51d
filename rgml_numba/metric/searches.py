"""Three searches for the k nearest references of each query, which give the same bits.

Each takes references in panels (see `distance_tiles`) and fills in `best`, which `shortlists` makes. Query i
skips reference `own + i`.
"""

import math
import sys

import numpy as np

from rgml_numba._compiler.kernels import Indices, Matrix, OutStack, Stack, inlined, kernel
from rgml_numba._compiler.masks import first_lane, mask_below
from rgml_numba._compiler.simd import (
    WIDE,
    Lanes,
    Pointer,
    at,
    keep_alive,
    lane_max,
    larger,
    load_like,
    smaller,
    splat8,
    splat_wide,
    store,
    where_above,
)
from rgml_numba._compiler.widening import Stack32, load_widened
from rgml_numba.core.values import Floats
from rgml_numba.metric.distance_tiles import add_square, distance_tile

UNREACHED = sys.float_info.max
"""The distance of a neighbour that was not found, because distances overflowed."""

_STEP = 8
_MOST_PENDING = 16 * WIDE  # no tree in memory has 16 levels


def shortlists(count: int, k: int) -> Floats:
    """For each query, squared distances in entries 1..k of one row, and their references in another.

    Entry 0 is a negative sentinel. References are floats, so that they move through the same lanes.
    """
    best = np.empty((count, 2, 1 + k + -k % _STEP))
    best.fill(UNREACHED)
    best[:, 0, 0] = -1.0
    return best


@inlined
def _insert(distance: float, index: float, distances: Pointer, size: int) -> None:
    """Insert into the sorted entries 1..size of a shortlist, after any at the same distance."""
    like, indices = splat8(0.0), at(distances, size + 1)
    for start in range(size - _STEP, -1, -_STEP):
        before, here = load_like(distances, start, like), load_like(distances, start + 1, like)
        new_or_kept = where_above(here, distance, index, load_like(indices, start + 1, like))
        store(indices, start + 1, where_above(before, distance, load_like(indices, start, like), new_or_kept))
        store(distances, start + 1, smaller(here, larger(before, distance)))
        if distances[start] <= distance:
            break


@inlined
def _offer(squares: Pointer, first: int, own: int, distances: Pointer, k: int, size: int) -> int:
    """Shortlist and count the nearer rows of a panel that starts at reference `first`. Panels come in order."""
    limit, taken = splat_wide(distances[k]), 0
    nearer = mask_below(load_like(squares, 0, limit), limit)
    while nearer:
        lane, nearer = first_lane(nearer), nearer & (nearer - 1)
        if squares[lane] < distances[k] and first + lane != own:
            _insert(squares[lane], float(first + lane), distances, size)
            taken += 1
    return taken


@inlined
def _allowance(k: int, panels: Stack) -> int:
    """How many insertions a query may take before partitioning all its distances would be quicker.

    n references in random order take about k·(1 + ln(n/k)), but up to n if they are sorted toward the query.
    """
    n = len(panels) * WIDE
    most = 16 * k + max(n // (k + _STEP), 2048)
    return most if 3 * most < n else n  # to give up near the end would gain nothing


@inlined
def _squares(query: Pointer, panel: Pointer, p: int) -> Lanes:
    total = splat_wide(0.0)
    for column in range(p):
        total = add_square(query[column], load_like(panel, column * WIDE, total), total)
    return total


@kernel
def scan(queries: Matrix, own: int, k: int, best: OutStack, panels: Stack) -> bool:
    """Compare four queries at a time with every reference. Returns false if it gave up: see `_allowance`."""
    count, size, tile = len(queries), best.shape[2] - 1, np.empty((4, WIDE))
    allowed, stride = count * _allowance(k, panels), 2 * (size + 1)
    for panel in range(len(panels)):
        for row in range(0, count, 4):
            distance_tile(queries, row, at(panels, panel * queries.shape[1] * WIDE), at(tile, 0), WIDE)
            for i in range(row, min(row + 4, count)):
                squares = at(tile, (i - row) * WIDE)
                allowed -= _offer(squares, panel * WIDE, own + i, at(best, i * stride), k, size)
        if allowed < 0:
            break
    keep_alive(tile)
    return allowed >= 0


@inlined
def screening_limit(square: float, length: float) -> float:
    """No row within √square of a query q of this length has a float32 copy whose squared distance is greater.

    A row z at distance d has |z| ≤ |q| + d, and rounding moves it by at most 2⁻²⁴|z| + 2⁻¹⁵⁰√p unless it
    overflows. So its copy is within d + 2⁻²⁴(|q| + d) + 2⁻¹⁵⁰√p of q. Sums of p squares in float64 are off by
    a share (p + 3)·2⁻⁵³ at most, and by p·2⁻¹⁰⁷⁴ from underflow. The larger constants cover both for p < 2²⁸.
    """
    distance = math.sqrt(square)
    reach = distance + 2.0**-23 * (length + distance) + 2.0**-130
    return reach * reach if length + distance < 2.0**127 else math.inf


@kernel
def screen(queries: Matrix, own: int, k: int, best: OutStack, panels: Stack, rounded: Stack32) -> bool:
    """`scan` for a lone query, which waits for memory: it reads a true panel only if the `rounded` is near."""
    p, size, squares = queries.shape[1], best.shape[2] - 1, np.empty((1, WIDE))
    allowed = len(queries) * _allowance(k, panels)
    for i in range(len(queries)):
        query, distances, length, limit = at(queries, i * p), at(best, 2 * i * (size + 1)), 0.0, math.inf
        for column in range(p):
            length += query[column] * query[column]
        for panel in range(len(panels)):
            total = splat_wide(0.0)
            for column in range(p):
                others = load_widened(rounded, (panel * p + column) * WIDE, total)
                total = add_square(query[column], others, total)
            if -lane_max(-total) <= limit:
                store(squares, 0, _squares(query, at(panels, panel * p * WIDE), p))
                allowed -= _offer(at(squares, 0), panel * WIDE, own + i, distances, k, size)
                if allowed < 0:
                    break
                limit = screening_limit(distances[k], math.sqrt(length))
    keep_alive(squares)
    return allowed >= 0


@inlined
def _squares_to_boxes(query: Pointer, corners: Pointer, p: int) -> Lanes:
    """To the nearest point of each box. Rounding is monotone, so no row in a box comes out nearer."""
    total = splat_wide(0.0)
    for column in range(p):
        low, high = load_like(corners, column * WIDE, total), load_like(corners, (p + column) * WIDE, total)
        total = add_square(query[column], larger(low, smaller(high, query[column])), total)
    return total


@inlined
def _insert_among_ties(distance: float, index: float, distances: Pointer, k: int, size: int) -> None:
    """`_insert` for references that come in any order. Earlier rows displace later ones at one distance."""
    indices, place = at(distances, size + 1), k
    if distance == distances[k] and index > indices[k]:
        return
    while distances[place - 1] > distance or (distances[place - 1] == distance and indices[place - 1] > index):
        distances[place], indices[place] = distances[place - 1], indices[place - 1]
        place -= 1
    distances[place], indices[place] = distance, index


@kernel
def descend(
    queries: Matrix,
    own: int,
    k: int,
    best: OutStack,
    panels: Stack,
    rows: Indices,
    boxes: Stack,
    children: Indices,
) -> int:
    """Walk a `Tree`, nearest box first, past the boxes that are too far. Returns how many nodes it opened."""
    p, size, leaves, opened = queries.shape[1], best.shape[2] - 1, len(panels), 0
    work = np.empty((3, _MOST_PENDING))
    squares, bounds, nodes = at(work, 0), at(work, _MOST_PENDING), at(work, 2 * _MOST_PENDING)
    for i in range(len(queries)):
        query, distances = at(queries, i * p), at(best, 2 * i * (size + 1))
        bounds[0], nodes[0], pending = 0.0, float(leaves + len(boxes) - 1), 1
        while pending:
            pending -= 1
            if bounds[pending] > distances[k]:
                continue
            node, opened = int(nodes[pending]), opened + 1
            if node < leaves:
                total = _squares(query, at(panels, node * p * WIDE), p)
                if lane_max(distances[k] - total) < 0.0:
                    continue
                store(squares, 0, total)
                for lane in range(WIDE):
                    if squares[lane] <= distances[k] and rows[node * WIDE + lane] != own + i:
                        _insert_among_ties(squares[lane], float(rows[node * WIDE + lane]), distances, k, size)
                continue
            store(squares, 0, _squares_to_boxes(query, at(boxes, (node - leaves) * 2 * p * WIDE), p))
            first = pending
            for lane in range(WIDE):
                if squares[lane] <= distances[k]:
                    place = pending
                    while place > first and bounds[place - 1] < squares[lane]:
                        bounds[place], nodes[place] = bounds[place - 1], nodes[place - 1]
                        place -= 1
                    bounds[place], nodes[place] = squares[lane], float(children[node - leaves] + lane)
                    pending += 1
    keep_alive(work)
    return opened

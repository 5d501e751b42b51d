"""Kernels that grow a randomised decision tree, and pass rows down a forest.

A tree is three arrays with an entry per node. A branch sends a row to node `links[i]` if its value in column
`tests[i]` is at most `values[i]`, and otherwise to the node after that. Where `tests[i]` is negative the node
is a vote: it gives class `−1 − tests[i]` the share `values[i]`, and links to its leaf's next vote, or to 0.
"""

from typing import Annotated, TypeAlias

import numpy as np
from numba import types
from numpy.typing import NDArray

from rgml_numba._compiler.kernels import (
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    inlined,
    kernel,
)

Nodes: TypeAlias = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C", readonly=True)]
OutNodes: TypeAlias = Annotated[NDArray[np.int32], types.Array(types.int32, 1, "C")]

_BLOCK = 256

_CLEARLY = 1 + 1e-6
"""Many cuts of a small node are equally pure. The first of them wins, and not the one that rounding favours."""


@inlined
def _uniform(state: OutIndices) -> float:
    """The next number in [0, 1) from Knuth's linear congruential generator."""
    state[0] = state[0] * 6364136223846793005 + 1442695040888963407
    return float((state[0] >> 11) & (2**53 - 1)) * 2.0**-53


@inlined
def _draw_cut(column: Vector, rows: OutIndices, start: int, stop: int, state: OutIndices) -> float:
    """A point between the values of two random rows that differ, or infinity if all are equal."""
    place = start + int(_uniform(state) * (stop - start))
    first = column[rows[place]]
    place = start + int(_uniform(state) * (stop - start))
    for _ in range(stop - start):
        second = column[rows[place]]
        if second != first:
            low, high = min(first, second), max(first, second)
            cut = low + _uniform(state) * (high - low)
            return float(cut if cut < high else low)
        place = place + 1 if place + 1 < stop else start
    return np.inf


@inlined
def _purity(
    column: Vector,
    cut: float,
    rows: OutIndices,
    weights: Vector,
    ends: OutIndices,
    masses: OutVector,
    runs: int,
) -> float:
    """Σ mass² / Σ mass over the classes, on both sides of a cut: Gini's criterion, less a constant."""
    left = right = left_squares = right_squares = 0.0
    for run in range(runs):
        mass = 0.0
        for place in range(np.uint64(ends[run]), np.uint64(ends[run + 1])):
            row = np.uint64(rows[place])  # unsigned, so that no index is checked for wrapping around
            mass += weights[row] * (column[row] <= cut)
        rest = masses[run] - mass
        left, left_squares = left + mass, left_squares + mass * mass
        right, right_squares = right + rest, right_squares + rest * rest
    return left_squares / (left + 1e-12) + right_squares / (right + 1e-12)


@inlined
def _find_runs(
    codes: Indices,
    weights: Vector,
    rows: OutIndices,
    start: int,
    stop: int,
    ends: OutIndices,
    masses: OutVector,
) -> int:
    """Count the runs of one class among a node's rows, and note where each ends and what it weighs."""
    runs, ends[0], last = 0, start, -1
    for place in range(start, stop):
        if codes[rows[place]] != last:
            last, masses[runs] = codes[rows[place]], 0.0
            runs += 1
        masses[runs - 1] += weights[rows[place]]
        ends[runs] = place + 1
    return runs


@inlined
def _partition(column: Vector, cut: float, rows: OutIndices, start: int, stop: int, spare: OutIndices) -> int:
    """Move the rows at or below the cut to the front, keeping their order, and say where the others begin."""
    middle, moved = start, 0
    for place in range(start, stop):
        rows[middle] = spare[moved] = row = rows[place]
        below = int(column[row] <= cut)
        middle, moved = middle + below, moved + 1 - below
    for place in range(moved):
        rows[middle + place] = spare[place]
    return middle


@kernel
def grow(
    columns: Matrix,
    codes: Indices,
    weights: Vector,
    rows: OutIndices,
    tries: int,
    least_rows: int,
    seed: int,
    tests: OutNodes,
    values: OutVector,
    links: OutNodes,
) -> int:
    """Grow a tree on `rows`, which come in order of class, and return its count of nodes: under two per row.

    `columns` is (p, n). A node of `least_rows` or more takes the best of `tries` random cuts.
    """
    n, p = len(rows), len(columns)
    state, order = np.full(1, seed), np.arange(p)
    spare, ends, masses = np.empty(n, np.int64), np.empty(n + 1, np.int64), np.empty(n)
    # A waiting node has its rows' range, and a count of the constant columns at the front of `order`.
    waiting = np.empty((n, 4), np.int64)
    waiting[0, 0], waiting[0, 1], waiting[0, 2], waiting[0, 3] = 0, 0, n, 0
    depth = count = 1
    while depth:
        depth -= 1
        node, start, stop, constant = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3]
        runs = _find_runs(codes, weights, rows, start, stop, ends, masses)
        best, tried = -1.0, 0
        while runs > 1 and stop - start >= least_rows and tried < min(tries, stop - start + 2) and constant < p:
            place = constant + int(_uniform(state) * (p - constant))
            test = order[place]
            cut = _draw_cut(columns[test], rows, start, stop, state)
            if cut == np.inf:
                order[place], order[constant] = order[constant], test
                constant += 1
                continue
            tried += 1
            purity = _purity(columns[test], cut, rows, weights, ends, masses, runs)
            if purity > best * _CLEARLY:
                best, tests[node], values[node] = purity, test, cut
        if best >= 0:
            middle = _partition(columns[tests[node]], values[node], rows, start, stop, spare)
            links[node] = count
            for low, high in ((start, middle), (middle, stop)):
                waiting[depth, 0], waiting[depth, 1] = count, low
                waiting[depth, 2], waiting[depth, 3] = high, constant
                depth, count = depth + 1, count + 1
            continue
        total = 0.0
        for run in range(runs):
            total += masses[run]
        for run in range(runs):
            tests[node], values[node], links[node] = -1 - codes[rows[ends[run]]], masses[run] / total, 0
            if run + 1 < runs:
                links[node] = count
                node, count = count, count + 1
    return count


@kernel
def add_votes(
    rows: Matrix, roots: Indices, tests: Nodes, values: Vector, links: Nodes, votes: OutMatrix
) -> None:
    """Add every tree's votes (n, K). A tree's links count from its root.

    A block of rows goes down a tree level by level, so that no row waits for memory or on a wrong guess.
    """
    nodes, moving = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint64)
    for start in range(0, len(rows), _BLOCK):
        block, sums = rows[start : start + _BLOCK], votes[start : start + _BLOCK]
        for root in roots:
            for i in range(len(block)):
                nodes[i] = root
                moving[i] = i
            count = len(block) if tests[root] >= 0 else 0
            while count:
                kept = 0
                for place in range(count):
                    row = moving[place]
                    at = nodes[row]  # unsigned, so that no index is checked for wrapping around
                    at = np.uint64(root + links[at] + (block[row, np.uint64(tests[at])] > values[at]))
                    nodes[row], moving[np.uint64(kept)] = at, row
                    kept += tests[at] >= 0
                count = kept
            for i in range(len(block)):
                at = nodes[i]
                sums[i, np.uint64(-1 - tests[at])] += values[at]
                while links[at]:
                    at = np.uint64(root + links[at])
                    sums[i, np.uint64(-1 - tests[at])] += values[at]

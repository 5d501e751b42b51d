"""Sums over all pairs of rows, in memory that grows with the rows and not with their square.

Each lane holds one anchor i, and the other rows j go by one at a time. Each cost depends on M through the
squared distances d_ij, so its gradient is Σ w_ij (x_i − x_j)(x_i − x_j)ᵀ with w_ij = ∂cost/∂d_ij. The kernels
give its two ingredients: `pulls`, Σ_j w_ij x_j for each anchor, and `degrees`, the row plus column sums of w.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.elementary import exp
from rgml_numba._compiler.kernels import (
    Indices,
    OutIndices,
    OutMatrix,
    OutStack,
    OutVector,
    Stack,
    Vector,
    inlined,
    inner,
    kernel,
)
from rgml_numba._compiler.simd import (
    WIDE,
    Lanes,
    at,
    fma,
    lane_max,
    lane_sum,
    larger,
    load_like,
    smaller,
    splat_wide,
    store,
    where_above,
)
from rgml_numba.metric.distance_tiles import distance_tile

NEGLIGIBLE = 40.0
"""A row whose squared distance exceeds the nearest one's by this has a probability below rounding error."""


class Rows(NamedTuple):
    """The n rows, and the same rows as anchors: in panels of `WIDE`, filled up with anchors of weight 0."""

    features: OutMatrix
    """x, (n, p) with p a multiple of `LANES`."""
    mapped: OutMatrix
    """Lx, (n, d)."""
    panels: OutStack
    """Lx, (panels, d, `WIDE`)."""
    codes: OutVector
    """Each row's class or, for `affinities`, 1/σ."""
    weights: OutVector


@inlined
def _wide(memory: Any, row: int) -> Lanes:
    return load_like(memory, row * WIDE, splat_wide(0.0))


@inlined
def _if_same_class(rows: Rows, panel: int, j: int, then: Lanes, otherwise: Lanes) -> Lanes:
    return where_above(abs(_wide(rows.codes, panel) - rows.codes[j]), 0.5, otherwise, then)


@inner
def _measure(rows: Rows, panel: int, table: OutMatrix) -> None:
    """Row j of `table` gets the squared distances from the panel's anchors to row j."""
    anchors = at(rows.panels, panel * rows.mapped.shape[1] * WIDE)
    for j in range(0, len(rows.mapped), 4):
        distance_tile(rows.mapped, j, anchors, at(table, j * WIDE), WIDE)


@inner
def _gather(
    rows: Rows,
    panel: int,
    table: OutMatrix,
    others: OutIndices,
    count: int,
    pulls: OutStack,
    degrees: OutVector,
) -> None:
    """Turn the w of `count` rows, held in `table` and named in `others`, into `pulls` and `degrees`."""
    p = rows.features.shape[1]
    total = splat_wide(0.0)
    for held in range(count):
        total += _wide(table, held)
        degrees[others[held]] += lane_sum(_wide(table, held))
    store(degrees, panel * WIDE, _wide(degrees, panel) + total)
    for column in range(0, p, 4):
        first = second = third = fourth = splat_wide(0.0)
        for held in range(count):
            w, x = _wide(table, held), at(rows.features, others[held] * p + column)
            first, second = fma(x[0], w, first), fma(x[1], w, second)
            third, fourth = fma(x[2], w, third), fma(x[3], w, fourth)
        out = at(pulls, (panel * p + column) * WIDE)
        store(out, 0, first)
        store(out, WIDE, second)
        store(out, 2 * WIDE, third)
        store(out, 3 * WIDE, fourth)


@inlined
def _hinge(excess: Lanes, width: float) -> tuple[Lanes, Lanes]:
    """max(excess, 0) with its corner rounded over `width` by a parabola, and its slope."""
    shifted = excess + 0.5 * width
    slope = smaller(larger(shifted * (1.0 / width), 0.0), 1.0)
    return slope * fma(slope, -0.5 * width, shifted), slope


@kernel
def triplet_hinges(distances: Vector, near: Indices, far: Indices, width: float, slopes: OutVector) -> float:
    """Σ hinge(1 + distances[near] − distances[far]). Each slope gains the sum's derivative in its distance."""
    total = 0.0
    for i in range(len(near)):
        excess = 1.0 + distances[near[i]] - distances[far[i]]
        if excess > -0.5 * width:
            value, slope = _hinge(excess, width)
            total += value
            slopes[near[i]] += slope
            slopes[far[i]] -= slope
    return total


@kernel
def margin_violations(
    rows: Rows,
    first: int,
    last: int,
    pulls: OutStack,
    degrees: OutVector,
    reaches: Stack,
    width: float,
    slopes: OutStack,
) -> float:
    """Σ hinge(reach_it − d_ij) over panels `first` to `last`, targets t, and rows j of other classes.

    `reaches` and `slopes` are (panels, targets, `WIDE`); each slope gains the sum's derivative in its reach.
    """
    n, targets = len(rows.mapped), reaches.shape[1]
    table, others = np.empty((n + 3, WIDE)), np.empty(n, np.int64)
    cost = splat_wide(0.0)
    for panel in range(first, last):
        _measure(rows, panel, table)
        reach, slope_sums = at(reaches, panel * targets * WIDE), at(slopes, panel * targets * WIDE)
        weights, radius = _wide(rows.weights, panel), splat_wide(-math.inf)
        for target in range(targets):
            radius = larger(radius, _wide(reach, target) + 0.5 * width)
        count = 0
        for j in range(n):
            others[count] = j
            count += lane_max(_if_same_class(rows, panel, j, 0.0, radius - _wide(table, j))) > 0.0
        for held in range(count):
            j = others[held]
            distances, counted = _wide(table, j), _if_same_class(rows, panel, j, 0.0, weights)
            total = w = splat_wide(0.0)
            for target in range(targets):
                value, slope = _hinge(_wide(reach, target) - distances, width)
                total, w = total + value, w - slope
                store(slope_sums, target * WIDE, fma(counted, slope, _wide(slope_sums, target)))
            cost = fma(counted, total, cost)
            store(table, held * WIDE, counted * w)
        _gather(rows, panel, table, others, count, pulls, degrees)
    result: float = lane_sum(cost)
    return result


@inlined
def _decay(exponent: Lanes) -> Lanes:
    # Cutting off also keeps slow subnormal numbers out of the sums.
    return where_above(exponent, -NEGLIGIBLE, exp(larger(exponent, -NEGLIGIBLE)), 0.0)


@inner
def _pick(rows: Rows, panel: int, table: OutMatrix, others: OutIndices) -> int:
    """How many rows j an anchor i may pick. `others` names them, and `table` holds p_ij ∝ exp(−d_ij), j ≠ i.

    The p_ij are not yet divided by their sum.
    """
    n = len(rows.mapped)
    _measure(rows, panel, table)
    for i in range(panel * WIDE, min((panel + 1) * WIDE, n)):
        table[i, i % WIDE] = math.inf
    nearest = splat_wide(math.inf)
    for j in range(n):
        nearest = smaller(_wide(table, j), nearest)
    count = 0
    for j in range(n):
        others[count] = j
        count += lane_max(nearest - _wide(table, j)) > -NEGLIGIBLE
    for held in range(count):
        store(table, held * WIDE, _decay(nearest - _wide(table, others[held])))
    return count


@kernel
def expected_errors(rows: Rows, first: int, last: int, pulls: OutStack, degrees: OutVector) -> float:
    """Σ_i Σ_j p_ij over panels `first` to `last` and rows j of other classes."""
    n = len(rows.mapped)
    table, others = np.empty((n + 3, WIDE)), np.empty(n, np.int64)
    cost = splat_wide(0.0)
    for panel in range(first, last):
        count = _pick(rows, panel, table, others)
        total = wrong = splat_wide(0.0)
        for held in range(count):
            odds = _wide(table, held)
            total, wrong = total + odds, wrong + _if_same_class(rows, panel, others[held], 0.0, odds)
        error, share = wrong / total, _wide(rows.weights, panel) / total
        cost = fma(_wide(rows.weights, panel), error, cost)
        for held in range(count):
            surprise = _if_same_class(rows, panel, others[held], error, error - 1.0)
            store(table, held * WIDE, share * surprise * _wide(table, held))
        _gather(rows, panel, table, others, count, pulls, degrees)
    result: float = lane_sum(cost)
    return result


@kernel
def squared_errors(
    rows: Rows, first: int, last: int, pulls: OutStack, degrees: OutVector, targets: Stack
) -> float:
    """Σ_i |y_i − Σ_j p_ij y_j|² over panels `first` to `last`. `targets` is (panels, outputs, `WIDE`)."""
    n, outputs = len(rows.mapped), targets.shape[1]
    table, others = np.empty((n + 3, WIDE)), np.empty(n, np.int64)
    errors, values = np.empty((outputs, WIDE)), np.empty((n, outputs))
    for j in range(n):
        for output in range(outputs):
            values[j, output] = targets[j // WIDE, output, j % WIDE]
    cost = splat_wide(0.0)
    for panel in range(first, last):
        count = _pick(rows, panel, table, others)
        total = level = splat_wide(0.0)
        for output in range(outputs):
            total = guess = splat_wide(0.0)
            for held in range(count):
                odds = _wide(table, held)
                total, guess = total + odds, fma(values[others[held], output], odds, guess)
            guess = guess / total
            error = guess - _wide(targets, panel * outputs + output)
            cost, level = fma(_wide(rows.weights, panel) * error, error, cost), fma(error, guess, level)
            store(errors, output * WIDE, error)
        share = 2.0 * _wide(rows.weights, panel) / total
        for held in range(count):
            surprise = level
            for output in range(outputs):
                surprise = fma(-values[others[held], output], _wide(errors, output), surprise)
            store(table, held * WIDE, share * surprise * _wide(table, held))
        _gather(rows, panel, table, others, count, pulls, degrees)
    result: float = lane_sum(cost)
    return result


@kernel
def affinities(rows: Rows, first: int, last: int, pulls: OutStack, degrees: OutVector) -> float:
    """No cost, but the w_ij = weight_i·weight_j·exp(−d_ij/σ_iσ_j) of panels `first` to `last`."""
    n = len(rows.mapped)
    table, others = np.empty((n + 3, WIDE)), np.arange(n)
    for panel in range(first, last):
        _measure(rows, panel, table)
        for j in range(n):
            affinity = _decay(_wide(table, j) * _wide(rows.codes, panel) * -rows.codes[j])
            store(table, j * WIDE, affinity * _wide(rows.weights, panel) * rows.weights[j])
        _gather(rows, panel, table, others, n, pulls, degrees)
    return 0.0

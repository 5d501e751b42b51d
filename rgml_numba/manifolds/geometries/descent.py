"""Means and medians in any geometry: steps along the tangents to the matrices, lengthened by Anderson's method.

All the groups of a block step together, and none affects another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.packing import flatten, lengths
from rgml_numba.manifolds.geometries.acceleration import (
    DAMPING,
    IMPROVED,
    REMAINING,
    SIZE,
    TAKEN,
    extrapolate,
    new_searches,
)
from rgml_numba.manifolds.geometries.groups import Block
from rgml_numba.manifolds.geometries.operands import Operand

_LEAST_DAMPING, _LEAST_NOISE = 1e-3, 1e-13
_ONE_CUSP, _LEAST_CUSP = 1e-5, 1e-10
"""Matrices make one cusp if they are this close, as a share of their distance or else of the chart's scale."""


class Chart(NamedTuple):
    """How to step in a geometry. A direction is a row of numbers that is linear in a tangent."""

    directions: Callable[[Operand, Operand], Floats]
    """From each centre to a matrix. They vary smoothly with the centre."""
    advance: Callable[[Operand, Floats], Floats]
    """Where they lead from the centres."""
    scale: Callable[[Operand], Any] = lambda at: 1.0
    """The length of a step that changes a matrix by about its own size."""
    loss: float = 1.0
    """Rounding blurs a matrix by ε times this power of its condition, on that scale."""
    width: int | None = None
    """How many numbers of a direction are orthonormal coordinates, if not all. They come first."""


class _Aim(NamedTuple):
    cost: Floats
    step: Floats
    allowed: Any
    """The length of a step that is as good as none."""
    smooth: Floats
    """1 where the step may be compared with its neighbours, and otherwise 0."""


@dataclass
class _Mean:
    chart: Chart
    block: Block
    tol: float

    def __post_init__(self) -> None:
        self.distances, self.conditions = np.zeros((2, len(self.block.owners)))

    def measure(self, at: Operand, live: Ints, weigh: Callable[..., Any], rows: int) -> Floats:
        """Sums of the directions from the live centres, with the weights and rows that `weigh` gives them."""
        places, wanted = live, None
        if len(live) < self.block.count:
            places = np.full(self.block.count, -1)
            places[live] = np.arange(len(live))
            wanted = places >= 0

        def terms(matrices: Operand, items: Ints) -> tuple[Floats, Floats, Ints]:
            owners = places[self.block.owners[items]]
            directions = self.chart.directions(at.take(owners), matrices)
            self.distances[items] = lengths(directions[:, : self.chart.width])
            self.conditions[items] = matrices.condition
            shares, rows = weigh(directions, items, owners)
            return directions, shares, rows

        return self.block.add_up(terms, rows, wanted)

    def total(self, values: Floats, live: Ints) -> Floats:
        return np.asarray(np.bincount(self.block.owners, values)[live], np.float64)

    def aim(self, at: Operand, live: Ints, scale: Any, noise: Floats) -> _Aim:
        weights = self.block.weights
        step = self.measure(at, live, lambda _, items, owners: (weights[items], owners), len(live))
        return _Aim(
            np.sqrt(self.total(weights * self.distances**2, live)),
            step,
            self.tol * scale + noise,
            np.ones(len(live)),
        )

    def accept(self, live: Ints, improved: Any) -> None:
        pass

    def finish(self, centres: Floats, groups: Ints) -> Floats:
        return centres


class _Median(_Mean):
    """The cost has a cusp at each matrix. A step minimises the exact term of the nearest, its anchor, plus
    Weiszfeld's bound on the others, and so ends on the anchor unless they outweigh it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.anchors = self.block.bounds[:-1].copy()
        self.on_anchor = np.zeros(len(self.anchors), bool)

    def aim(self, at: Operand, live: Ints, scale: Any, noise: Floats) -> _Aim:
        block, width, weights = self.block, self.chart.width, self.block.weights
        cusps = self.chart.directions(at, block.operand(self.anchors[live]))
        gaps, floors = lengths(cusps[:, :width]), noise + _LEAST_CUSP * scale
        shares, joined = np.zeros(len(weights)), np.zeros(len(weights), bool)

        def weigh(directions: Floats, items: Ints, owners: Ints) -> tuple[Floats, Ints]:
            apart = lengths(directions[:, :width] - cusps[owners, :width])
            joined[items] = same = apart <= (_ONE_CUSP * gaps + 2 * floors)[owners]
            reach = np.maximum(self.distances[items], floors[owners])
            shares[items] = weights[items] / np.where(same, 1.0, reach)
            return shares[items], 2 * owners + same

        sums = self.measure(at, live, weigh, 2 * len(live))
        own, others = self.total(shares * joined, live), self.total(shares * ~joined, live)
        cusps = sums[1::2] / own[:, None]
        pulls = sums[::2] - others[:, None] * cusps
        surplus = np.maximum(0.0, 1 - own / lengths(pulls[:, :width]))
        step = cusps + np.where(surplus > 0, surplus / others, 0.0)[:, None] * pulls
        order = np.lexsort((np.where(joined, np.inf, self.distances), block.owners))
        nearest = order[block.bounds[live]]
        stays = joined[nearest] | (self.distances[nearest] >= 0.9 * gaps)
        if (touched := ~stays & (self.distances[nearest] <= floors)).any():
            # The direction to that matrix is only rounding.
            self.anchors[live[touched]] = nearest[touched]
            return self.aim(at, live, scale, noise)
        self.proposed, self.on_anchor[live] = np.where(stays, self.anchors[live], nearest), surplus == 0
        allowed = np.where(stays, self.tol / others + np.where(surplus > 0, noise, floors), -1.0)
        return _Aim(
            self.total(weights * self.distances, live), step, allowed, np.where(stays & (surplus > 0), 1.0, 0.0)
        )

    def accept(self, live: Ints, improved: Any) -> None:
        self.anchors[live[improved]] = self.proposed[improved]

    def finish(self, centres: Floats, groups: Ints) -> Floats:
        if (landed := self.on_anchor[groups]).any():
            centres[landed] = self.block.operand(self.anchors[groups[landed]]).matrices
        return centres


def descend(
    kind: str, chart: Chart, block: Block, start: Floats | None, tol: float, max_iter: int
) -> tuple[Floats, float]:
    """The "mean" or "median" of each group, and the longest relative step that one had yet to take, or 0."""
    goal = (_Mean if kind == "mean" else _Median)(chart, block, tol)
    centres = _usual(kind, block) if start is None else start.astype(block.batch.dtype)
    live, at, left = np.arange(len(centres)), Operand.checked(centres, "the start"), 0.0
    for iteration in range(max_iter):
        scale = chart.scale(at)
        noise = (_LEAST_NOISE + 2 * DOUBLE * at.condition**chart.loss) * scale
        cost, step, allowed, smooth = goal.aim(at, live, scale, noise)
        if iteration == 0:
            records, rows = new_searches(*step.shape)
            blurs = 2 * DOUBLE * goal.total(block.weights * goal.conditions**chart.loss, live)
        # The matrices' own rounding may hide progress, but a search goes on for as long as it makes any.
        noise += blurs[live] * scale
        extrapolate(step, cost, smooth, noise, kind == "mean", chart.width or step.shape[1], records, rows)
        if np.count_nonzero(improved := records[:, IMPROVED] > 0) == len(live):
            centres[live] = at.matrices
        else:
            centres[live[improved]] = at.matrices[improved]
            at = Operand.checked(centres[live], "the centre")
        goal.accept(live, improved)
        at, done = _advance(chart, at, rows[:, TAKEN]), records[:, REMAINING] <= allowed
        ended = done | (records[:, DAMPING] < _LEAST_DAMPING) | (iteration + 1 == max_iter)
        if np.count_nonzero(ended):
            centres[live[done]] = goal.finish(at.matrices[done], live[done])
            unmet = ended & ~done & ~(records[:, SIZE] <= 4 * centres.shape[1] * noise)
            left = max(left, float(np.where(unmet, records[:, SIZE] / scale, 0.0).max()))
            if ended.all():
                break
            live, records, rows = live[~ended], records[~ended], rows[~ended]
            at = Operand.checked(at.matrices[~ended], "the centre")
    return centres, left


def _advance(chart: Chart, at: Operand, steps: Floats) -> Operand:
    """The matrices that the steps reach. A step that reaches no definite one is cut short, in place."""
    try:
        return Operand.checked(chart.advance(at, steps), "the centre")
    except ValueError:
        if len(steps) == 1 and not (steps.any() and np.isfinite(steps).all()):
            raise
    if len(steps) > 1:
        each = [_advance(chart, at.take(np.array([k])), steps[k : k + 1]) for k in range(len(steps))]
        return Operand.checked(np.concatenate([reached.matrices for reached in each]), "the centre")
    # The share falls with the step's length, so that even a wild one takes few tries.
    size = float(np.abs(steps).max() / np.max(chart.scale(at)))
    steps *= min(0.25, size**-0.5) * (size > DOUBLE)
    return _advance(chart, at, steps)


def _usual(kind: str, block: Block) -> Floats:
    """The arithmetic mean. For a median each weight is divided by the trace, so that no outlier leads."""
    p, weights, owners = block.batch.p, block.weights, block.owners
    shares = weights.copy()

    def terms(a: Operand, items: Ints) -> tuple[Floats, Floats, Ints]:
        if kind == "median":
            shares[items] /= a.matrices.trace(0, 1, 2).real
        return flatten(a.matrices), shares[items], owners[items]

    sums = block.add_up(terms, block.count) / np.bincount(owners, shares)[:, None]
    means: Floats = sums.view(block.batch.dtype).reshape(-1, p, p)
    return means

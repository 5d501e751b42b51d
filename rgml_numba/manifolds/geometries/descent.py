"""Means and medians in any geometry: steps along the tangents to the matrices, lengthened by Anderson's method.

All the groups of a block step together, and none affects another.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.geodesics import require_reached
from rgml_numba.linalg.packing import flatten, lengths
from rgml_numba.manifolds.geometries.groups import Block
from rgml_numba.manifolds.geometries.operands import Operand

_MEMORY, _HALVINGS = 5, 10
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
    smooth: Any = True
    """Whether the step may be compared with the last one."""


@dataclass
class _Mean:
    chart: Chart
    block: Block
    tol: float

    def __post_init__(self) -> None:
        self.distances = np.zeros(len(self.block.owners))

    def measure(self, at: Operand, live: Ints, weigh: Callable[..., Any], rows: int) -> Floats:
        """Sums of the directions from the live centres, with the weights and rows that `weigh` gives them."""
        places = np.full(len(self.block.groups), -1)
        places[live] = np.arange(len(live))

        def terms(matrices: Operand, items: Ints) -> tuple[Floats, Floats, Ints]:
            owners = places[self.block.owners[items]]
            directions = self.chart.directions(at.take(owners), matrices)
            self.distances[items] = lengths(directions[:, : self.chart.width])
            return directions, *weigh(directions, items, owners)

        return self.block.add_up(terms, rows, None if len(live) == len(places) else places >= 0)

    def total(self, values: Floats, live: Ints) -> Floats:
        return np.bincount(self.block.owners, values)[live]

    def aim(self, at: Operand, live: Ints, scale: Any, noise: Floats) -> _Aim:
        weights = self.block.groups.weights
        step = self.measure(at, live, lambda _, items, owners: (weights[items], owners), len(live))
        return _Aim(np.sqrt(self.total(weights * self.distances**2, live)), step, self.tol * scale + noise)

    def finish(self, centres: Floats) -> Floats:
        return centres


class _Median(_Mean):
    """The cost has a cusp at each matrix. A step minimises the exact term of the nearest, its anchor, plus
    Weiszfeld's bound on the others, and so ends on the anchor unless they outweigh it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.anchors = self.block.groups.bounds[:-1].copy()
        self.on_anchor = np.zeros(len(self.anchors), bool)

    def aim(self, at: Operand, live: Ints, scale: Any, noise: Floats) -> _Aim:
        block, width, weights = self.block, self.chart.width, self.block.groups.weights
        cusps = self.chart.directions(at, block.operand(self.anchors[live]))
        gaps, floors = lengths(cusps[:, :width]), noise + _LEAST_CUSP * scale
        shares, joined = np.zeros(len(weights)), np.zeros(len(weights), bool)

        def weigh(directions: Floats, items: Ints, owners: Ints) -> tuple[Floats, Ints]:
            apart = lengths(directions[:, :width] - cusps[owners, :width])
            joined[items] = same = apart <= (_ONE_CUSP * gaps + 2 * floors)[owners]
            shares[items] = weights[items] / np.where(
                same, 1.0, np.maximum(self.distances[items], floors[owners])
            )
            return shares[items], 2 * owners + same

        sums = self.measure(at, live, weigh, 2 * len(live))
        own, others = self.total(shares * joined, live), self.total(shares * ~joined, live)
        cusps = sums[1::2] / own[:, None]
        pulls = sums[::2] - others[:, None] * cusps
        surplus = np.maximum(0.0, 1 - own / lengths(pulls[:, :width]))
        step = cusps + np.where(surplus > 0, surplus / others, 0.0)[:, None] * pulls
        nearest = np.lexsort((np.where(joined, np.inf, self.distances), block.owners))[
            block.groups.bounds[live]
        ]
        stays = joined[nearest] | (self.distances[nearest] >= 0.9 * gaps)
        self.anchors[live], self.on_anchor[live] = (
            np.where(stays, self.anchors[live], nearest),
            stays & (surplus == 0),
        )
        allowed = np.where(stays, self.tol / others + np.where(surplus > 0, noise, floors), -1.0)
        return _Aim(self.total(weights * self.distances, live), step, allowed, stays & (surplus > 0))

    def finish(self, centres: Floats) -> Floats:
        if self.on_anchor.any():
            centres[self.on_anchor] = self.block.operand(self.anchors[self.on_anchor]).matrices
        return centres


def descend(
    kind: str, chart: Chart, block: Block, start: Floats | None, tol: float, max_iter: int
) -> tuple[Floats, float]:
    """The "mean" or "median" of each group, and the longest relative step that one had yet to take, or 0."""
    goal = (_Mean if kind == "mean" else _Median)(chart, block, tol)
    centres = _usual(kind, block) if start is None else start.astype(block.groups.batch.dtype)
    live, at, left = np.arange(len(centres)), Operand.checked(centres, "the start", DOUBLE), 0.0
    history = None
    for iteration in range(max_iter):
        scale = chart.scale(at)
        noise = 2 * DOUBLE * at.condition**chart.loss * scale
        aim = goal.aim(at, live, scale, noise)
        size = lengths(aim.step[:, : chart.width])
        history = history or _History.before(aim.step)
        # Near a mean the cost is too flat to tell progress, so a shorter step counts too.
        better = (aim.cost <= history.cost * (1 + 1e-13) + noise) | ((size < history.size) & (kind == "mean"))
        if better.all():
            centres[live] = at.matrices
        else:
            centres[live[better]] = at.matrices[better]
            at = Operand.checked(centres[live], "the centre", DOUBLE)
        step = history.extrapolate(aim, size, better, iteration % _MEMORY, chart.width)
        done = better & (np.maximum(size, lengths(step[:, : chart.width])) <= aim.allowed)
        ended = done | (history.damping < 0.5**_HALVINGS) | (iteration + 1 == max_iter)
        reached, at = _advance(chart, at, step)
        if ended.any():
            centres[live[done]] = reached[done]
            unmet = ended & ~done & ~(history.size <= 4 * centres.shape[1] * noise)
            left = max(left, float(np.where(unmet, history.size / scale, 0.0).max()))
            if ended.all():
                break
            live, history, at = (
                live[~ended],
                history.of(~ended),
                Operand.checked(reached[~ended], "the centre", DOUBLE),
            )
    return goal.finish(centres), left


@dataclass
class _History:
    """For each live group, its best centre's plain step, and the last few changes of centre and step."""

    cost: Floats
    size: Floats
    damping: Floats
    smooth: Any
    plain: Floats
    taken: Floats
    moves: Floats
    changes: Floats

    @staticmethod
    def before(step: Floats) -> "_History":
        count, width = step.shape
        never, rows, past = np.full(count, np.inf), np.zeros(step.shape), np.zeros((2, count, _MEMORY, width))
        return _History(never, never.copy(), np.ones(count), np.zeros(count, bool), rows, rows, *past)

    def of(self, chosen: Any) -> "_History":
        return _History(*(part[chosen] for part in vars(self).values()))

    def extrapolate(self, aim: _Aim, size: Floats, better: Any, slot: int, width: int | None) -> Floats:
        """The next step from the best centre: that which its linear model of the plain step would make zero."""
        change = aim.step - self.plain
        unit = 1 / (lengths(change[:, :width])[:, None] + 1e-300)
        if not better.all():
            # If even a plain step failed, it was too long.
            self.damping[~better & ~self.changes.any(axis=(1, 2))] /= 2
        self.changes[:, slot] = change * unit
        self.moves[:, slot] = (self.taken + self.damping[:, None] * change) * unit
        self.plain[better], self.cost[better], self.size[better] = (
            aim.step[better],
            aim.cost[better],
            size[better],
        )
        forgotten, self.smooth = (
            ~(better & self.smooth & aim.smooth),
            self.smooth & ~better | better & aim.smooth,
        )
        self.changes[forgotten] = self.moves[forgotten] = 0.0
        measured = self.changes[:, :, :width]
        mix = np.linalg.solve(measured @ measured.mT + _RIDGE, measured @ self.plain[:, :width, None])
        self.taken = self.damping[:, None] * self.plain - (mix.mT @ self.moves)[:, 0]
        return self.taken


_RIDGE = 1e-10 * np.eye(_MEMORY)


def _advance(chart: Chart, at: Operand, steps: Floats) -> tuple[Floats, Operand]:
    """The matrices that the steps reach. A step that reaches no definite one is cut short, in place."""
    try:
        reached = require_reached(chart.advance(at, steps))
    except ValueError:
        if len(steps) > 1:
            each = [_advance(chart, at.take(np.array([k])), steps[k : k + 1])[0] for k in range(len(steps))]
            reached = require_reached(np.concatenate(each))
        elif steps.any() and np.isfinite(steps).all():
            steps *= 0.25 * (np.abs(steps).max() > DOUBLE * chart.scale(at))
            return _advance(chart, at, steps)
        else:
            raise
    return reached.matrices, Operand(reached)


def _usual(kind: str, block: Block) -> Floats:
    """The arithmetic mean. For a median each weight is divided by the trace, so that no outlier leads."""
    p, weights, owners = block.groups.batch.p, block.groups.weights, block.owners
    shares = weights.copy()

    def terms(a: Operand, items: Ints) -> tuple[Floats, Floats, Ints]:
        if kind == "median":
            shares[items] /= a.matrices.trace(0, 1, 2).real
        return flatten(a.matrices), shares[items], owners[items]

    sums = block.add_up(terms, len(block.groups)) / np.bincount(owners, shares)[:, None]
    return sums.view(block.groups.batch.dtype).reshape(-1, p, p)

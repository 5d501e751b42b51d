"""The groups of a batch that each get a centre, and weighted sums over them in an order that never changes."""

from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.threads import blas_guard, map_in_threads
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import Batch, allocate, require_all_definite
from rgml_numba.linalg.eigensolvers import LANES_UP_TO
from rgml_numba.linalg.lanes import WIDTH
from rgml_numba.linalg.packing import add_rows
from rgml_numba.manifolds.geometries.operands import FIELDS, Operand
from rgml_numba.manifolds.mean import _choose

_RUN_CELLS, _KEPT_CELLS, _WAVE = 1 << 16, 1 << 20, 64


class Groups(NamedTuple):
    """Group g is the matrices at the positions `members[bounds[g]:bounds[g + 1]]` of a batch."""

    batch: Batch
    members: Ints
    bounds: Ints
    weights: Floats | None
    """One for each member, unless they are equal. None is negative, and each group has one that is positive."""


class Block:
    """Groups that are worked on together: some that fit in one run, or one that is cut into runs.

    It holds only the members that have weight, and the `weights` of each group sum to 1.
    """

    def __init__(self, groups: Groups, first: int, last: int) -> None:
        self.batch, self.first, self.count = groups.batch, first, last - first
        span = slice(begin := groups.bounds[first], groups.bounds[last])
        members, weights = groups.members[span], None if groups.weights is None else groups.weights[span]
        order, self.weights, self.bounds = _choose(
            weights, groups.bounds[first : last + 1] - begin, len(members)
        )
        if (count := len(order)) < len(members):
            require_all_definite(self.batch, np.delete(members, order))
        self._members, length = members[order], _run_length(self.batch.p)
        self.owners = np.arange(self.count).repeat(self.bounds[1:] - self.bounds[:-1])
        self._runs = [np.arange(start, min(start + length, count)) for start in range(0, count, length)]
        self._kept: dict[int, Operand] = {}

    def operand(self, items: Ints) -> Operand:
        """These members."""
        try:
            return Operand(self.batch.definite(self._members[items], FIELDS))
        except ValueError:
            require_all_definite(self.batch, self._members[items])
            raise

    def add_up(
        self,
        terms: Callable[[Operand, Ints], tuple[Floats, Floats, Ints]],
        rows: int,
        wanted: Any = None,
        keep: bool = True,
    ) -> Floats:
        """Σ weight·vector in each of some rows, where `terms(matrices, items)` gives vectors, weights and rows.

        Only the groups that are `wanted` take part. The first few runs `keep` their factors for the next sum.
        """

        def partial_sum(items: Ints) -> Floats:
            matrices = self._kept.get(first := int(items[0])) or self.operand(items)
            if keep and first * self.batch.p**2 < _KEPT_CELLS:
                self._kept[first] = matrices
            if wanted is not None and not (chosen := wanted[self.owners[items]]).all():
                matrices, items = matrices.take(np.flatnonzero(chosen)), items[chosen]
            vectors, weights, places = terms(matrices, items)
            add_rows(vectors, weights, places, out := np.zeros((rows, vectors.shape[1])))
            return out

        if len(self._runs) == 1:
            return partial_sum(self._runs[0])
        quietly = np.errstate(all="ignore")(partial_sum)
        waves = (self._runs[first : first + _WAVE] for first in range(0, len(self._runs), _WAVE))
        sums = (part for wave in waves for part in map_in_threads(quietly, wave))
        return sum(sums, next(sums))

    def average(self, function: Callable[[Operand], Floats]) -> Floats:
        """For each group, the weighted mean of a vector that each matrix gives."""
        weights, owners, count = self.weights, self.owners, self.count
        return self.add_up(lambda a, items: (function(a), weights[items], owners[items]), count, keep=False)


def map_blocks(function: Callable[[Block], Floats], groups: Groups) -> Floats:
    """A matrix for each group. Threads share the small blocks, and the runs of each large one."""
    p, count = groups.batch.p, len(groups.bounds) - 1
    if count == 1:
        with blas_guard(p > LANES_UP_TO), np.errstate(all="ignore"):
            return function(Block(groups, 0, 1))
    out, length = allocate((count, p, p), groups.batch.dtype), _run_length(p)
    spans = list(_spans(groups.bounds, length))

    def solve(span: tuple[int, int]) -> None:
        with np.errstate(all="ignore"):
            out[slice(*span)] = function(Block(groups, *span))

    is_large = [groups.bounds[last] - groups.bounds[first] > length for first, last in spans]
    with blas_guard(p > LANES_UP_TO):
        map_in_threads(solve, [span for span, large in zip(spans, is_large, strict=True) if not large])
        for span in compress(spans, is_large):
            solve(span)
    return out


def _spans(bounds: Ints, length: int) -> Iterator[tuple[int, int]]:
    first = 0
    while first < len(bounds) - 1:
        last = max(first + 1, int(np.searchsorted(bounds, bounds[first] + length, "right")) - 1)
        yield first, last
        first = last


def _run_length(p: int) -> int:
    length = _RUN_CELLS // (p * p + 16)
    return max(1, length - length % WIDTH if length > WIDTH else length)

"""Distances between pairs of matrices, and tables of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.simd import WIDE
from rgml_numba.core.generic import entry_point_for
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import (
    Batch,
    allocate,
    common_shape,
    fill_items,
    measure_pairs,
    require_alike,
    run_distances,
    run_matrices,
)
from rgml_numba.linalg.fused_distance import is_fused
from rgml_numba.linalg.hermitian import double_of
from rgml_numba.linalg.packing import pack, packed_length
from rgml_numba.linalg.runs import in_runs
from rgml_numba.manifolds.geometries import formulas
from rgml_numba.manifolds.geometries.affine_invariant import AffineInvariant
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.geometries.log_euclidean import LogEuclidean
from rgml_numba.manifolds.geometries.operands import Operand, operands
from rgml_numba.metric.distance_tiles import tabulate
from rgml_numba.metric.tree import panels_of
from rgml_numba.spd.arguments import DEFAULT, broadcast, is_one_run, require_geometry

_HELD_CELLS = 1 << 20


@entry_point_for(formulas.distance)
def distance(A: ArrayLike, B: ArrayLike, *, geometry: Geometry = DEFAULT, strict: bool = True) -> Any:
    """The length of the geodesic from A to B. By default it is ‖logm(A^−½ B A^−½)‖ (eq. 12).

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    B
        Positive definite matrices, of a shape that broadcasts with A's.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    float or ndarray
        One distance for each pair.

    Examples
    --------
    >>> rg.spd.distance(np.eye(2), [np.eye(2), np.diag([np.e**3, np.e**-4])]).round(9).tolist()
    [0.0, 5.0]
    """
    a, b = Batch.of(A, "A", strict=strict), Batch.of(B, "B")
    if not _is_fused(geometry, a.p, require_geometry(geometry, formulas.distance, a, b)):
        found = broadcast(partial(formulas.distance, geometry), (), np.float64, a, b)
        return found if found.ndim else float(found)
    out = allocate(shape := common_shape(a, b))
    pairs, flat = _Pairs(geometry, a, b, out.size, True), out.reshape(-1)
    pairs.cover(lambda run: pairs.measure(a.positions(shape, run), b.positions(shape, run), flat[run]))
    return out if shape else float(out)


def pairwise(
    As: ArrayLike, Bs: ArrayLike | None = None, *, geometry: Geometry = DEFAULT, strict: bool = True
) -> Floats:
    """The distance from each of some matrices to each of some others.

    Parameters
    ----------
    As
        Positive definite matrices, of shape (m, p, p).
    Bs
        Positive definite matrices, of shape (n, p, p). By default they are `As`, and the result is then exactly
        symmetric with a zero diagonal, for half the work.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        d(As[i], Bs[j]), of shape (m, n).

    Examples
    --------
    >>> rg.spd.pairwise([[[1.0]], [[np.e]], [[np.e**3]]]).round(9).tolist()
    [[0.0, 1.0, 3.0], [1.0, 0.0, 2.0], [3.0, 2.0, 0.0]]
    """
    a = Batch.of(As, "As", leading=1, strict=strict)
    b = a if Bs is None else Batch.of(Bs, "Bs", leading=1)
    require_alike(a, b)
    m, n = a.count, b.count
    out = allocate((m, n))
    fused = _is_fused(geometry, a.p, require_geometry(geometry, formulas.distance, a, b))
    pairs = _Pairs(geometry, a, b, m * (m + 1) // 2 if Bs is None else m * n, fused)

    def rectangle(run: slice) -> None:
        pairs.measure(*np.divmod(np.arange(run.start, run.stop), n), out.reshape(-1)[run])

    def triangle(run: slice) -> None:
        places = np.arange(run.start, run.stop)
        columns = ((np.sqrt(8 * places + 1) - 1) / 2).astype(np.int64)
        rows, found = places - (columns * (columns + 1) >> 1), np.empty(len(places))
        pairs.measure(rows, columns, found)
        out[rows, columns] = out[columns, rows] = found * (rows != columns)

    if type(geometry) is LogEuclidean:
        _tabulate_logarithms(pairs, out)
    else:
        pairs.cover(triangle if Bs is None else rectangle)
    return out


def _is_fused(geometry: Geometry, p: int, dtype: type) -> bool:
    return type(geometry) is AffineInvariant and is_fused(p, dtype)


@dataclass
class _Pairs:
    """The distances of `count` pairs from two batches, by the fused kernel or by the geometry's formula."""

    geometry: Geometry
    a: Batch
    b: Batch
    count: int
    is_fused: bool

    @cached_property
    def sources(self) -> tuple[Callable[[Ints], Operand], ...]:
        uses = 0 if self.is_fused or type(self.geometry) is LogEuclidean else self.count
        return (left := operands(self.a, uses)), left if self.b is self.a else operands(self.b, uses)

    def cover(self, function: Callable[[slice], None]) -> None:
        if is_one_run(self.count, self.a.p):
            function(slice(0, self.count))
        elif self.is_fused:
            run_distances(function, self.count, self.a, self.b)
        else:
            run_matrices(function, self.count, self.a.p)

    def measure(self, left: Ints, right: Ints, out: Floats) -> None:
        if not self.is_fused:
            fill_items(out, self._by_formula, (self.a, self.b), left, right)
            return
        measure_pairs(self.a, left, self.b, right, out)
        if len(near := (out < formulas.NEARBY).nonzero()[0]):
            out[near] = self.again(left[near], right[near])

    def again(self, left: Ints, right: Ints) -> Floats:
        """For pairs that a kernel found to be near, where the geometry's formula is more accurate."""
        found = np.zeros(len(left))
        apart = (left != right).nonzero()[0] if self.a is self.b else np.arange(len(left))

        def each(run: slice) -> None:
            chosen, part = apart[run], np.empty(run.stop - run.start)
            fill_items(part, self._by_formula, (self.a, self.b), left[chosen], right[chosen])
            found[chosen] = part

        if len(apart):
            run_matrices(each, len(apart), self.a.p)
        return found

    def _by_formula(self, left: Ints, right: Ints) -> Any:
        return formulas.distance(self.geometry, self.sources[0](left), self.sources[1](right))


def _tabulate_logarithms(pairs: _Pairs, out: Floats) -> None:
    """Euclidean distances between the logarithms, of which a block of each batch is held at a time."""
    a, b, dtype = pairs.a, pairs.b, double_of(pairs.a.array, pairs.b.array)
    width = packed_length(a.p, dtype is np.complex128)
    held = max(_HELD_CELLS // width, 8 * WIDE)

    def logarithms(batch: Batch, first: int) -> Floats:
        vectors, source = allocate((min(held, batch.count - first), width)), operands(batch)

        def packed(chosen: Ints) -> Floats:
            return pack(source(chosen).logarithm.astype(dtype, copy=False))

        def each(run: slice) -> None:
            fill_items(
                vectors[run], packed, (replace(batch, strict=a.strict),), np.arange(run.start, run.stop) + first
            )

        run_matrices(each, len(vectors), batch.p)
        return vectors

    def fill(rows: Floats, top: int, panels: Floats, left: int, run: slice) -> None:
        right, top = min(left + held, b.count), top + run.start
        skipped = max(top - left, 0) // WIDE if a is b else 0
        count, left = run.stop - run.start, left + skipped * WIDE
        padded = np.empty((count + -count % 4, (len(panels) - skipped) * WIDE))
        tabulate(rows[run], panels[skipped:], padded)
        table = np.sqrt(padded, out=padded)[:count, : right - left]
        i, j = np.divmod(np.flatnonzero(table < formulas.NEARBY), right - left)
        table[i, j] = (
            pairs.again(*np.sort([i + top, j + left], axis=0)) if a is b else pairs.again(i + top, j + left)
        )
        out[top : top + count, left:right] = table
        if a is b:
            out[left:right, top : top + count] = table.T

    for left in range(0, b.count if out.size else 0, held):
        panels = panels_of(columns := logarithms(b, left))
        for top in range(0, left + 1 if a is b else a.count, held):
            rows = columns if a is b and top == left else logarithms(a, top)
            work, cells = len(columns) * (4 + width // 32), len(columns) // 4 + 1
            in_runs(partial(fill, rows, top, panels, left), len(rows), work, cells, in_lanes=True)

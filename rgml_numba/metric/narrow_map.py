"""(X − offset) Lᵀ for a long, narrow table in one pass. BLAS would need others to convert, centre and check."""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from rgml_numba._compiler.kernels import OutMatrix, Stack, Vector, inlined, kernel
from rgml_numba._compiler.simd import (
    WIDE,
    Lanes,
    Pointer,
    at,
    fma,
    lane_sum,
    load_like,
    splat,
    splat8,
    splat_wide,
    store,
)
from rgml_numba.core.values import Floats, Rows
from rgml_numba.metric.tree import panels_of

Strided64: TypeAlias = Annotated[Rows, types.Array(types.float64, 2, "A", readonly=True)]
Strided32: TypeAlias = Annotated[Rows, types.Array(types.float32, 2, "A", readonly=True)]


@inlined
def _map_tile(
    X: Any, row: int, offset: Vector, panel: Pointer, out: Pointer, stride: int, zero: Lanes
) -> Lanes:
    """Four rows by as many components as `zero` has lanes. Returns zeros, or NaN for what is not finite."""
    # Unsigned, so that Numba does not check for indices that count from the end.
    a, b, c, d = np.uint64(row), np.uint64(row + 1), np.uint64(row + 2), np.uint64(row + 3)
    first = second = third = fourth = zero
    for column in range(len(offset)):
        weights, centre = load_like(panel, column * WIDE, zero), offset[column]
        first = fma(X[a, column] - centre, weights, first)
        second = fma(X[b, column] - centre, weights, second)
        third = fma(X[c, column] - centre, weights, third)
        fourth = fma(X[d, column] - centre, weights, fourth)
    store(out, 0, first)
    store(out, stride, second)
    store(out, 2 * stride, third)
    store(out, 3 * stride, fourth)
    return (first + second + third + fourth) * 0.0


@inlined
def _map_rows(X: Any, offset: Vector, panels: Stack, Z: OutMatrix) -> bool:
    """`panels` holds the rows of L, padded with zeros. Returns true only if all that it wrote is finite.

    X has a multiple of four rows. A last panel spills into the next rows of Z, which are written afterwards,
    so Z must have `WIDE` more rows than X.
    """
    d, wide, middling, short = Z.shape[1], splat_wide(0.0), splat8(0.0), splat(0.0)
    for row in range(0, len(X), 4):
        for first in range((d - 1) // WIDE * WIDE, -1, -WIDE):
            panel, out = at(panels, first * len(offset)), at(Z, row * d + first)
            if d - first > 8:
                wide += _map_tile(X, row, offset, panel, out, d, splat_wide(0.0))
            elif d - first > 4:
                middling += _map_tile(X, row, offset, panel, out, d, splat8(0.0))
            else:
                short += _map_tile(X, row, offset, panel, out, d, splat(0.0))
    return bool(lane_sum(wide) + lane_sum(middling) + lane_sum(short) == 0.0)


@kernel
def _map_doubles(X: Strided64, offset: Vector, panels: Stack, Z: OutMatrix) -> bool:
    return _map_rows(X, offset, panels, Z)


@kernel
def _map_singles(X: Strided32, offset: Vector, panels: Stack, Z: OutMatrix) -> bool:
    return _map_rows(X, offset, panels, Z)


def narrow_mapper(components: Floats, offset: Floats) -> Callable[[Rows, Floats], int]:
    """A function that maps all but the last few rows of X into Z. It returns how many, or 0 if in doubt."""
    panels, offset = panels_of(components, padding=0.0), np.ascontiguousarray(offset)

    def map_most(X: Rows, Z: Floats) -> int:
        count, map_rows = max(len(X) - WIDE, 0) // 4 * 4, _map_singles if X.itemsize == 4 else _map_doubles
        return count * map_rows(X[:count], offset, panels, Z)

    return map_most

"""The mean and covariance of windows in one pass, for those of which `estimation` could say nothing else.

A window that comes near any of its tests, for rounding, rank or range, is left to it.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import OutIndices, OutMatrix, OutStack, inlined, inner, kernel
from rgml_numba._compiler.simd import (
    LANES,
    Lanes,
    Pointer,
    at,
    keep_alive,
    lane_count,
    larger,
    load_like,
    splat,
    splat8,
    store,
)
from rgml_numba.core.outcomes import CONVERGED, RUNNING
from rgml_numba.covariance.interleaved import ROUNDING_TAILS, Rounding
from rgml_numba.linalg import triangular
from rgml_numba.linalg.dense import CACHE_LINE, add_scaled, aligned, fill, padded, product_rows
from rgml_numba.linalg.lanes import AnyMatrix, AnyStack

_SAMPLED_ROWS = 8
_RUN_CELLS, _SHORTEST_RUN = 2048, 64
"""A run of centred rows stays in the first cache, unless that would leave the products too short."""

_LEAST_VARIANCE = 1e-250


@inlined
def _centre_in_lanes(
    rows: AnyMatrix, origin: Pointer, out: Pointer, sums: Pointer, stride: int, zero: Lanes
) -> None:
    """out = rows − origin, and its sums. The last group of columns may overlap the one before."""
    width = lane_count(zero)
    for first in range(0, rows.shape[1], width):
        j = min(first, rows.shape[1] - width)
        start, total = load_like(origin, j, zero), zero
        for i in range(len(rows)):
            cell = load_like(rows[i, j : j + width], 0, zero) - start
            store(out, i * stride + j, cell)
            total += cell
        store(sums, j, total)


@inner
def _add_moments(
    rows: AnyMatrix, origin: Pointer, sums: Pointer, scatter: Pointer, stride: int, run: Pointer
) -> None:
    """sums += Σ x and the lower triangle of scatter += Σ x·xᵀ, with x measured from the origin."""
    count, p = rows.shape
    line, block = at(run, -stride), at(run, -(LANES + 1) * stride)
    if rows.strides[1] != 8 or p < LANES:
        _centre_in_lanes(rows, origin, run, line, stride, 0.0)
    elif p < CACHE_LINE:
        _centre_in_lanes(rows, origin, run, line, stride, splat(0.0))
    else:
        _centre_in_lanes(rows, origin, run, line, stride, splat8(0.0))
    add_scaled(1.0, line, sums, padded(p))
    for i in range(0, p, LANES):
        product_rows(at(run, i), 1, stride, count, run, block, stride, i + LANES)
        for row in range(LANES):
            add_scaled(1.0, at(block, row * stride), at(scatter, (i + row) * stride), i + LANES)


@inner
def _varies(window: AnyMatrix, column: int, apart: int, floor: float) -> bool:
    """Whether most of some steps down a column are above `floor`, so that its usual deviation is too."""
    steps = large = 0
    for i in range(apart, len(window), apart):
        step = abs(window[i, column] - window[i - apart, column])
        steps, large = steps + 1, large + (step > floor)
    return 2 * large > steps


@kernel
def estimate_directly(
    windows: AnyStack,
    centered: bool,
    rounding: Rounding,
    most_condition: float,
    matrices: OutStack,
    locations: OutMatrix,
    outcomes: OutIndices,
) -> None:
    """Each outcome is CONVERGED, or RUNNING if the window is in doubt. There are more rows than columns."""
    count, n, p = windows.shape
    size, stride = padded(p), triangular.row_stride(p)
    length, apart = max(_RUN_CELLS // stride, _SHORTEST_RUN), max(1, n // _SAMPLED_ROWS)
    memory = np.zeros((2 * size + LANES + 4 + length) * stride + CACHE_LINE)
    origin = aligned(memory)
    sums, scatter = at(origin, stride), at(origin, 2 * stride)
    inverse, roots = at(scatter, size * stride), at(scatter, 2 * size * stride)
    known, run = at(roots, stride), at(roots, (LANES + 2) * stride)
    for k in range(count):
        window, outcomes[k] = windows[k], RUNNING
        fill(origin, (size + 2) * stride, 0.0)
        # Near the mean, so that a large offset cancels before anything is squared.
        for i in range(0, 0 if centered else n, apart):
            for j in range(p):
                origin[j] += window[i, j] * (1.0 / ((n + apart - 1) // apart))
        for first in range(0, n, length):
            _add_moments(window[first : first + length], origin, sums, scatter, stride, run)
        largest, weight = 0.0, 0.0 if centered else 1.0 / n
        for i in range(p):
            shift = weight * sums[i]
            for j in range(i + 1):
                value = (scatter[i * stride + j] - shift * sums[j]) * (1.0 / n)
                matrices[k, i, j] = matrices[k, j, i] = scatter[i * stride + j] = scatter[j * stride + i] = (
                    value
                )
            roots[i], locations[k, i] = math.sqrt(value), origin[i] + shift
            largest = larger(roots[i], largest)
        usable, offset = True, 0.0
        for j in range(p):
            centre = abs(locations[k, j])
            floor = 2.0 * ROUNDING_TAILS * max(rounding.cell * centre, rounding.residue * largest)
            near = abs(weight * sums[j]) < 4.0 * roots[j]
            usable &= (
                near
                and _LEAST_VARIANCE < roots[j] * roots[j] < 1.0 / _LEAST_VARIANCE
                and _varies(window, j, apart, floor)
            )
            offset = max(offset, centre / roots[j])
        if usable:
            # Under this, `estimation` finds that rounding explains at most a quarter of any direction.
            limit = min(most_condition, 0.25 / (rounding.combination**2 + p * (rounding.step * offset) ** 2))
            triangular.factor(scatter, p, stride, known)
            if triangular.condition_of(scatter, inverse, roots, p, stride, known, limit) < limit:
                outcomes[k] = CONVERGED
    keep_alive(memory)

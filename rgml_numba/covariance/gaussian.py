"""The mean and covariance of windows in one pass, for those of which `estimation` could say nothing else.

A window that comes near any of its tests, for rounding, rank or range, is left to it.
"""

import math

import numpy as np

from rgml_numba._compiler.kernels import OutIndices, OutMatrix, OutStack, inlined, inner, kernel
from rgml_numba._compiler.prefetch import prefetch
from rgml_numba._compiler.shuffles import transposed
from rgml_numba._compiler.simd import (
    LANES,
    Lanes,
    Pointer,
    at,
    fma,
    keep_alive,
    lane_count,
    lane_max,
    lane_sum,
    larger,
    load,
    load_like,
    splat,
    splat8,
    store,
    where_above,
)
from rgml_numba.core.outcomes import CONVERGED, RUNNING
from rgml_numba.covariance.interleaved import ROUNDING_TAILS, Rounding
from rgml_numba.linalg import lanes, triangular
from rgml_numba.linalg.dense import (
    CACHE_LINE,
    add_scaled,
    aligned,
    fill,
    mirror_lower,
    padded,
    product_rows,
    scale,
)
from rgml_numba.linalg.lanes import WIDTH, AnyMatrix, AnyStack, copy_strided, entry, get, put

_SAMPLED_ROWS = 8
_RUN_CELLS, _SHORTEST_RUN = 2048, 64
"""A run of centred rows stays in the first cache, unless that would leave the products too short."""

_AHEAD = 512
"""The processor's own prefetching pauses while a window's products are summed."""

_LEAST_DEVIATION = 1e-125

_MOST_IN_LANES = 16
"""Up to this many columns, a lone factorisation mostly waits for its square roots."""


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
            cells = rows[i, j : j + width]
            if width > 1:
                prefetch(cells, _AHEAD)
            cell = load_like(cells, 0, zero) - start
            store(out, i * stride + j, cell)
            total += cell
        store(sums, j, total)


@inlined
def _centre_columns(rows: AnyMatrix, origin: Pointer, out: Pointer, sums: Pointer, stride: int) -> None:
    """The same where each column is contiguous, by transposing blocks. The next window is fetched meanwhile."""
    (n, p), ahead = rows.shape, rows.shape[1] * rows.strides[1] // 8
    for first in range(0, p, LANES):
        j = min(first, p - LANES)
        a, b, c, d = at(rows[:, j], 0), at(rows[:, j + 1], 0), at(rows[:, j + 2], 0), at(rows[:, j + 3], 0)
        start, total = load(origin, j), splat(0.0)
        for i in range(0, n - LANES + 1, LANES):
            prefetch(c if i & LANES else a, i + ahead)
            prefetch(d if i & LANES else b, i + ahead)
            block = transposed(load(a, i), load(b, i), load(c, i), load(d, i))
            for row in range(LANES):
                store(out, (i + row) * stride + j, block[row] - start)
                total += block[row] - start
        store(sums, j, total)
    for i in range(n & -LANES, n):
        for j in range(p):
            out[i * stride + j] = rows[i, j] - origin[j]
            sums[j] += out[i * stride + j]


@inner
def _centre(rows: AnyMatrix, origin: Pointer, out: Pointer, sums: Pointer, stride: int) -> None:
    if rows.strides[0] == 8 and rows.shape[1] >= LANES:
        _centre_columns(rows, origin, out, sums, stride)
    elif rows.strides[1] != 8 or rows.shape[1] < LANES:
        _centre_in_lanes(rows, origin, out, sums, stride, 0.0)
    elif rows.shape[1] < CACHE_LINE:
        _centre_in_lanes(rows, origin, out, sums, stride, splat(0.0))
    else:
        _centre_in_lanes(rows, origin, out, sums, stride, splat8(0.0))


@inlined
def _square_of_eight(run: Pointer, count: int, first: bool, scatter: Pointer) -> None:
    """Eight sums at once keep the multipliers busy, where `product_rows` would wait for each of its four."""
    a = b = c = d = e = f = g = h = zero = splat8(0.0)
    for i in range(count):
        x, row = get(run, i, zero), entry(run, i, zero)
        a, b, c, d = fma(row[0], x, a), fma(row[1], x, b), fma(row[2], x, c), fma(row[3], x, d)
        e, f, g, h = fma(row[4], x, e), fma(row[5], x, f), fma(row[6], x, g), fma(row[7], x, h)
    for i in range(WIDTH):
        put(scatter, i, (a, b, c, d, e, f, g, h)[i] + (zero if first else get(scatter, i, zero)))


@inlined
def _add_products(
    run: Pointer, count: int, p: int, stride: int, first: bool, scatter: Pointer, block: Pointer
) -> None:
    """The lower blocks of scatter += Σ x·xᵀ. The `first` run overwrites them."""
    if padded(p) == WIDTH:
        _square_of_eight(run, count, first, scatter)
        return
    for i in range(0, p, LANES):
        rows = at(scatter, i * stride)
        product_rows(at(run, i), 1, stride, count, run, rows if first else block, stride, i + LANES)
        for row in range(0 if first else LANES):
            add_scaled(1.0, at(block, row * stride), at(rows, row * stride), i + LANES)


@inlined
def _normalise(
    scatter: Pointer, sums: Pointer, weight: float, n: int, p: int, stride: int, out: Pointer
) -> None:
    """scatter = out = (scatter − weight·sums·sumsᵀ)/n, exactly symmetric."""
    for i in range(p):
        for j in range(0, i + 1, LANES):
            cell = at(scatter, i * stride + j)
            store(cell, 0, fma(-weight, sums[i] * load(sums, j), load(cell, 0)) * (1.0 / n))
    mirror_lower(scatter, stride)
    for i in range(p):
        if p < LANES:
            copy_strided(at(scatter, i * stride), 1, at(out, i * p), 1, p)
        for j in range(0, 0 if p < LANES else p, LANES):
            store(out, i * p + min(j, p - LANES), load(scatter, i * stride + min(j, p - LANES)))


@inlined
def _count_plain(sample: Pointer, rows: int, lines: Pointer, p: int, stride: int, rounding: Rounding) -> float:
    """How many columns are far from every doubt. `lines` holds their means, offsets from the origin and roots.

    If most steps down the sample are above a floor, a column's usual deviation is too.
    """
    plain = largest = splat(0.0)
    for j in range(0, p, LANES):
        largest = larger(load(lines, 2 * stride + j), largest)
    residue = rounding.residue * lane_max(largest)
    for j in range(0, p, LANES):
        floor = 2.0 * ROUNDING_TAILS * larger(rounding.cell * abs(load(lines, j)), residue)
        root, large = load(lines, 2 * stride + j), splat(0.0)
        for i in range(j + stride, rows * stride, stride):
            large += where_above(abs(load(sample, i) - load(sample, i - stride)), floor, 2.0, 0.0)
        usable = where_above(root, _LEAST_DEVIATION, where_above(1.0 / _LEAST_DEVIATION, root, large, 0.0), 0.0)
        usable = where_above(4.0 * root, abs(load(lines, stride + j)), usable, 0.0)
        plain += where_above(usable, rows - 1, 1.0, 0.0)
    total: float = lane_sum(plain)
    return total


@inner
def _conditions_in_lanes(matrices: Pointer, count: int, p: int, limits: Pointer, squares: Pointer) -> Lanes:
    """`triangular.condition_of`, with its bound, for up to `WIDTH` plain matrices at once."""
    zero = splat8(0.0)
    inverse, bound = entry(squares, p * p, zero), zero + math.exp(1.0) * p
    for lane in range(WIDTH):
        matrix = at(matrices, min(lane, count - 1) * p * p)
        for i in range(p):
            copy_strided(at(matrix, i * p), 1, at(squares, i * p * WIDTH + lane), WIDTH, i + 1)
    for i in range(p):
        put(inverse, i, get(squares, i * (p + 1), zero))
    lanes.cholesky(squares, p, 0.0, zero)
    for i in range(p):
        pivot = get(squares, i * (p + 1), zero)
        bound *= get(inverse, i, zero) / (pivot * pivot)
    if lane_max(where_above(get(limits, 0, zero), bound, 0.0, 1.0)) == 0.0:
        return bound
    lanes.invert(squares, inverse, p, zero)
    return lanes.condition(squares, inverse, p, zero)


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
    sampled, weight = (n + apart - 1) // apart, 0.0 if centered else 1.0 / n
    group = WIDTH if p <= _MOST_IN_LANES else 1
    memory = np.zeros(
        (stride + size + LANES + 8 + sampled + length) * stride + (group > 1) * 2 * WIDTH * p * p + CACHE_LINE
    )
    limits = aligned(memory)
    conditions, zeros = at(limits, stride), at(limits, 2 * stride)
    origin, line, means = at(zeros, stride), at(zeros, 2 * stride), at(zeros, 3 * stride)
    sums, roots, known = at(means, stride), at(means, 2 * stride), at(means, 3 * stride)
    scatter, inverse = at(known, LANES * stride), at(known, (LANES + stride) * stride)
    sample, run = at(inverse, size * stride), at(inverse, (size + sampled) * stride)
    for k in range(count):
        window, lane = windows[k], k & (group - 1)
        _centre(window[::apart], zeros, sample, line, stride)
        if not centered:
            # Near the mean, so that a large offset cancels before anything is squared.
            scale(1.0 / sampled, line, origin, size)
        for first in range(0, n, length):
            _centre(window[first : first + length], origin, run, line if first else sums, stride)
            add_scaled(1.0, line, sums, size if first else 0)
            _add_products(run, min(length, n - first), p, stride, first == 0, scatter, known)
        _normalise(scatter, sums, weight, n, p, stride, at(matrices, k * p * p))
        offset = 0.0
        for j in range(p):
            roots[j], sums[j] = math.sqrt(scatter[j * (stride + 1)]), weight * sums[j]
            locations[k, j] = means[j] = origin[j] + sums[j]
            offset = offset if centered else max(offset, abs(means[j]) / roots[j])
        # Under this, `estimation` finds that rounding explains at most a quarter of any direction.
        limit = min(most_condition, 0.25 / (rounding.combination**2 + p * (rounding.step * offset) ** 2))
        limits[lane] = limit if _count_plain(sample, sampled, means, p, stride, rounding) == p else 0.0
        if group == 1:
            triangular.factor(scatter, p, stride, known)
            conditions[0] = triangular.condition_of(scatter, inverse, roots, p, stride, known, limit)
        if not (limits[lane] > 0.0 and (group > 1 or conditions[0] < limit)):
            # NaN may have reached the padding.
            fill(scatter, stride * stride, 0.0)
        if lane == group - 1 or k == count - 1:
            if group > 1:
                first_matrix, squares = at(matrices, (k - lane) * p * p), at(run, length * stride)
                put(conditions, 0, _conditions_in_lanes(first_matrix, lane + 1, p, limits, squares))
            for i in range(lane + 1):
                outcomes[k - lane + i] = CONVERGED if conditions[i] < limits[i] else RUNNING
    keep_alive(memory)

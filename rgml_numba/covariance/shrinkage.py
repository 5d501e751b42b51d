"""The ridge under which a window's estimate would best predict rows that it has not seen.

In units of the target T, and with the loss's weights held fixed, the estimate is C = (1 − α)S + αI, for
α = ridge/(1 + ridge). The score is Tr(C⁻¹Σ) + log|C|, the normal likelihood of new rows. Unlike the squared
error that Ledoit and Wolf minimise, it sees the damage to small eigenvalues, on which distances depend.

Generalised cross-validation estimates Tr(C⁻¹Σ) by t/(1 − g·t/m), with t = Tr(C⁻¹S). Here g = 1 − α + 2α/p says
how far C follows the rows, as T comes from them too. And m is the number of independent rows that would make
the window's two halves differ as much as they do, which allows for autocorrelation and for heavy tails.

If there are rows to spare, new ones will also avoid the directions that these leave out, as under an average
reference. The likelihood would gain without end from that. So it is taken within the span of the rows, and each
other direction adds half its squared error, α²/2.

The weights come from two steps at a ridge of 0.1, and the ridge is sought from 1e-10 to 10.
"""

import math

from rgml_numba._compiler.kernels import compact, kernel
from rgml_numba._compiler.simd import Lanes, Pointer, fma, smaller, splat8, where_above
from rgml_numba.covariance.circular import make_circular
from rgml_numba.covariance.interleaved import BLOCK, Space, move_to_mean, window_sum
from rgml_numba.covariance.pilot import pilot_dof
from rgml_numba.covariance.reweighting import ROUGH_RIDGE, Cost, add_block, trace, weigh
from rgml_numba.linalg import lanes
from rgml_numba.linalg.lanes import WIDTH, entry, get, put
from rgml_numba.linalg.tridiagonal import decompose

_LEAST, _MOST = 1e-10, 10.0
"""The range of the ridge. An eigenvalue of S under the least counts as zero."""

_LEAST_LEFT = 1e-6
"""Under this, the score's denominator may be only rounding."""

_HALVINGS = 12


@compact
def _sum_half(space: Space, weights: Pointer, first: int, last: int, out: Pointer) -> None:
    """out = Σ w·z·zᵀ over these rows, with z = T^-½(x − location)."""
    p, step, zero = space.p, WIDTH if space.together else 1, splat8(0.0)
    lanes.fill(out, p * p, zero)
    for lane in range(WIDTH):
        space.weights[lane] = lane % step
    offset = get(space.weights, 0, zero)
    for j in range(p):
        put(space.last_shift, j, 1.0 / get(space.scales, j, zero))
    for row in range(first // step & -BLOCK, (last + step - 1) // step, BLOCK):
        for r in range(BLOCK):
            position = offset + (row + r) * step
            weight = where_above(first, position, 0.0, get(weights, row + r, zero))
            put(space.weights, r, where_above(last, position, weight, 0.0))
        for j in range(p):
            centre, unit = get(space.location, j, zero), get(space.last_shift, j, zero)
            for r in range(BLOCK):
                put(
                    space.block, BLOCK * j + r, (get(space.rows, row * p + BLOCK * j + r, zero) - centre) * unit
                )
        add_block(space.block, space.weights, p, out, space.pull)
    for i in range(p):
        for j in range(i * p, i * p + i + 1):
            put(out, j, window_sum(get(out, j, zero), space.together))
    if space.parts > 1:
        make_circular(out, p, 0.5)


@compact
def _compare_halves(space: Space, weights: Pointer) -> Lanes:
    """Put S in `scatter`. Returns its squared error, in the rough estimate's metric, as its halves show it."""
    p, zero, early, late = space.p, splat8(0.0), space.n // 2, space.n - space.n // 2
    scatter, error, factor, whitener, line = (
        space.scatter,
        space.last_excess,
        space.target,
        space.spare,
        space.pull,
    )
    _sum_half(space, weights, 0, early, scatter)
    _sum_half(space, weights, early, space.n, error)
    unit = p / (trace(scatter, p) + trace(error, p))
    for i in range(p):
        for j in range(i + 1):
            a, b = unit * get(scatter, i * p + j, zero), unit * get(error, i * p + j, zero)
            put(scatter, i * p + j, a + b)
            put(factor, i * p + j, a + b + ROUGH_RIDGE * (i == j))
            put(error, i * p + j, a * late - b * early)
            put(error, j * p + i, a * late - b * early)
    lanes.cholesky(factor, p, 0.0, zero)
    lanes.invert(factor, whitener, p, zero)
    total = zero
    for i in range(p):
        for j in range(i + 1):
            put(line, j, lanes.dot(entry(whitener, i * p, zero), entry(error, j * p, zero), 1, i + 1, zero))
        for j in range(i + 1):
            cell = lanes.dot(line, entry(whitener, j * p, zero), 1, j + 1, zero)
            total = fma((2.0 - (i == j)) * cell, cell, total)
    return total / (early * late)


@compact
def _best_ridge(values: Pointer, p: int, rows: Lanes, rank: Lanes, least_value: Lanes) -> Lanes:
    """Bisect the slope of the score, within the `rank` eigenvalues of S that are above `least_value`."""
    zero, follows = splat8(0.0), 2.0 / p - 1.0
    low, high, unit = zero + _LEAST, zero + _MOST, rank / p
    for _ in range(_HALVINGS):
        ridge = math.sqrt(low * high)
        alpha = unit * ridge / fma(unit, ridge, 1.0)
        t, t_slope, log_slope = zero, zero, (p - rank) * alpha
        for i in range(p):
            value = unit * get(values, i, zero)
            inverse = where_above(value, unit * least_value, 1.0 / fma(alpha, 1.0 - value, value), 0.0)
            share, growth = value * inverse, (1.0 - value) * inverse
            t, t_slope, log_slope = t + share, fma(-share, growth, t_slope), log_slope + growth
        left = 1.0 - fma(alpha, follows, 1.0) * t / rows
        slope = where_above(left, _LEAST_LEFT, t_slope + follows * t * t / rows + left * left * log_slope, -1.0)
        low, high = where_above(slope, 0.0, low, ridge), where_above(slope, 0.0, ridge, high)
    return high


@kernel
def choose_ridge(space: Space, cost: Cost, rounding: float) -> None:
    """Set `space.ridge`, from the `lengths` under a rough estimate. `rounding` is a share of an eigenvalue.

    `estimate` calls this by address, so that only those who use it compile it.
    """
    p, zero, weights, values = space.p, splat8(0.0), space.pilot_lengths, space.whitened_location
    weigh(cost, pilot_dof(space) if cost.pilot else zero, space.lengths, space.shares, weights, space.depth)
    if not cost.centered:
        move_to_mean(space, weights)
    error = _compare_halves(space, weights)
    decompose(space.scatter, p, values, space.spare, False, space.block, zero)
    rank = total = squares = zero
    least_value = max(_LEAST, p * rounding)
    for i in range(p):
        value = get(values, i, zero)
        share = value / (value + ROUGH_RIDGE)
        rank, total, squares = (
            rank + where_above(value, least_value, 1.0, 0.0),
            total + share,
            fma(share, share, squares),
        )
    most = space.parts * smaller(get(space.total_share, 0, zero), space.n - (not cost.centered))
    rows = smaller(fma(total, total, squares * (2 - space.parts)) / error, most)
    rank, least = where_above(most, rank, rank, p), where_above(most, rank, least_value, -1.0)
    put(space.ridge, 0, _best_ridge(values, p, rows, rank, least))

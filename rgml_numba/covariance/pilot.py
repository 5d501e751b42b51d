"""The location for a loss that cannot find one, as its tails are no lighter than Cauchy's.

The location is that of the pilot: Student's t with ν > 1, fitted to the window with a scatter B of its own. Its
cost is strictly geodesically convex in p + 1 dimensions, so it has one minimiser (Kent and Tyler, 1991). With
a ridge, which adds the same matrix to every x·xᵀ, it always has one. The loss then finds its own matrix about
that point. For complex rows ν counts twice, as p does.

A row that repeats would draw the pilot onto itself, and the loss's matrix onto its direction. So both yield to
the share τ by which the commonest row exceeds the rarest.

As τ grows, the pilot's ν rises, and Tyler's shape moves toward that of B, which it reaches at τ = 1/(2p). Those
rows are left out of the median of xᵀA⁻¹x, and the matrix shrinks by their share. Without a ridge, a window has
no estimate if the rows' ratios of that length under A and B differ more than 30-fold.
"""

import math

from rgml_numba._compiler.kernels import compact, inlined
from rgml_numba._compiler.simd import Lanes, fma, larger, smaller, splat8, where_above
from rgml_numba.covariance.interleaved import Space, place, surplus_of, window_max, window_sum
from rgml_numba.linalg.lanes import get, put

_LEAST_DOF = 3**0.5
"""Irrational, so that no count of wild rows is just what the pilot can bear, where its cost is flat."""

_AT_THE_CENTRE = 1e-6
"""The xᵀB⁻¹x under which a row fades out, as the tolerance leaves its direction in doubt."""

_MOST_DISAGREEMENT = 30.0


@inlined
def pilot_dof(space: Space) -> Lanes:
    """ν. It stays low while the copies are few enough to be borne as wild rows, and then rises to hold them."""
    reach = space.p // space.parts + _LEAST_DOF
    growth = larger((1.0 - 1.0 / reach) / (1.0 - surplus_of(space) / space.n), 1.0)
    return space.parts * reach * growth * growth - space.p


@compact
def weigh_for_pilot(space: Space, ridge: Lanes) -> None:
    """Give each row the weight 1/(1 + ridge·xᵀT⁻¹x/p), with x measured from the columns' medians.

    A ridge lets the loss bear any minority of wild rows, and this lets the pilot bear them too.
    """
    p, zero = space.p, splat8(0.0)
    for j in range(p):
        put(space.spare, j, 1.0 / get(space.scales, j, zero))
    for row in range(space.depth):
        size = zero
        for j in range(p):
            cell = get(space.rows, place(row, j, p), zero) * get(space.spare, j, zero)
            size = fma(cell, cell, size)
        put(space.shares, row, get(space.live, row, zero) / fma(ridge / p, size, 1.0))


@compact
def weigh_for_loss(space: Space) -> None:
    """Give each row the weight q/(q + c), for q = xᵀB⁻¹x.

    With no repeats c is 0. It rises to ν, where Tyler's shape is B itself, by the time that τ is half of the
    1/p at which he breaks down.
    """
    total = zero = splat8(0.0)
    softness = pilot_dof(space) * smaller(2.0 * (space.p // space.parts) * surplus_of(space) / space.n, 1.0)
    for row in range(space.depth):
        q = get(space.lengths, row, zero)
        weight = get(space.live, row, zero) * q / larger(q + softness, _AT_THE_CENTRE)
        put(space.shares, row, weight)
        put(space.pilot_lengths, row, q)
        total += weight
    put(space.total_share, 0, window_sum(total, space.together))
    put(space.divisor, 0, get(space.total_share, 0, zero))


@compact
def is_crowded(space: Space) -> Lanes:
    """1 where A and B disagree widely on which rows are long, and else 0.

    If too many rows lie in a plane, the location comes close to it, and A measures only that last gap.
    """
    most = zero = splat8(0.0)
    least = zero + math.inf
    for row in range(space.depth):
        ratio = get(space.lengths, row, zero) / get(space.pilot_lengths, row, zero)
        ratio = where_above(get(space.shares, row, zero), 0.0, ratio, math.nan)
        most, least = larger(ratio, most), smaller(ratio, least)
    most, least = window_max(most, space.together), -window_max(-least, space.together)
    return where_above(most, _MOST_DISAGREEMENT * least, 1.0, 0.0)

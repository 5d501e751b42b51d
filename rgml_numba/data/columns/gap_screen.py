"""A quick look for columns that may hold a gap mark, eight columns at a time."""

import math

from rgml_numba._compiler.kernels import Matrix, OutVector, brief_kernel
from rgml_numba._compiler.simd import lane_max, larger, load_like, smaller, splat8, store, where_above


@brief_kernel
def find_suspects(X: Matrix, out: OutVector) -> bool:
    """Whether any column is suspect. `out` has 8 places to spare, and is positive for those that are.

    A column is suspect if a value other than 0 comes thrice at one of its ends, a hole lies on the way to it,
    and it is more than a flag. Lanes run on into the next row, so the last cells are not seen.
    """
    p, zero, worst = X.shape[1], splat8(0.0), 0.0
    for column in range(0, p, 8):
        suspect, sign = zero, 1.0
        for _ in range(2):
            sign, bottom = -sign, splat8(math.inf)
            first = top = third = -bottom  # one wild value may lie beyond the mark
            for cell in range(column, X.size - 7, p):
                x = load_like(X, cell, zero) * sign
                third, top = larger(third, smaller(top, x)), larger(top, smaller(first, x))
                first, bottom = larger(first, x), smaller(bottom, x)
            if lane_max(where_above(top, third, zero, abs(top))) > 0.0:
                eighth = (top - where_above(top, zero, larger(bottom, zero), bottom)) * 0.125
                hole, count, others, large = splat8(math.inf), zero, zero, larger(abs(top) - 9.0, zero)
                for cell in range(column, X.size - 7, p):
                    x = load_like(X, cell, zero) * sign
                    count += where_above(abs(top - x), zero, zero, 1.0)
                    hole = smaller(hole, abs(top - x - eighth * 3.0))
                    others = larger(others, smaller(smaller(top - x, x - bottom), abs(x) + large))
                repeats = smaller(abs(top), count - 2.0)
                suspect = larger(suspect, smaller(smaller(repeats, others), hole - eighth))
        store(out, column, suspect)
        worst = max(worst, lane_max(suspect))
    return worst > 0.0

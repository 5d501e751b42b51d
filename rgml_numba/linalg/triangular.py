"""Cholesky's factor and its inverse, four rows at a time, so that most of the work is a product in registers.

Squares have `padded(p)` rows that are `stride` apart, and padding is zero. `known` is four rows of scratch.
A fit factors few matrices, so it has the plain loop of `dense.cholesky`, which compiles far sooner.
"""

import math

from rgml_numba._compiler.kernels import inlined, inner
from rgml_numba._compiler.simd import LANES, WIDE, Pointer, at, fma, lane_sum, load, splat, store
from rgml_numba.linalg.dense import CACHE_LINE, fill, padded, product_rows


def stride_of(p: int) -> int:
    """Room for a row, in an odd number of cache lines, so that a column is spread over all the cache's sets."""
    return (p + CACHE_LINE - 1) & -CACHE_LINE | CACHE_LINE


row_stride = inlined(stride_of)


@inlined
def _substitute(
    rows: Pointer, step: int, known: Pointer, first: int, last: int, triangle: tuple[float, ...]
) -> None:
    """Take `known` from four rows that are `step` apart, and solve a triangle whose diagonal is inverted."""
    u0, t10, u1, t20, t21, u2, t30, t31, t32, u3 = triangle
    stride = abs(step)
    for j in range(first, last, LANES):
        x0 = (load(rows, j) - load(known, j)) * u0
        x1 = fma(-t10, x0, load(rows, j + step) - load(known, j + stride)) * u1
        x2 = fma(-t21, x1, fma(-t20, x0, load(rows, j + 2 * step) - load(known, j + 2 * stride))) * u2
        x3 = fma(-t31, x1, fma(-t30, x0, load(rows, j + 3 * step) - load(known, j + 3 * stride)))
        store(rows, j, x0)
        store(rows, j + step, x1)
        store(rows, j + 2 * step, x2)
        store(rows, j + 3 * step, fma(-t32, x2, x3) * u3)


@inner
def factor(a: Pointer, p: int, stride: int, known: Pointer) -> None:
    """Replace a by the upper triangular R with RᵀR = a. It holds NaN if a is not definite."""
    size = padded(p)
    for i in range(0, p, LANES):
        rows, start = at(a, i * stride), i & -CACHE_LINE
        product_rows(at(a, i), 1, stride, i, at(a, start), at(known, start), stride, size - start)
        j, k, m = i + stride, i + 2 * stride, i + 3 * stride
        u0 = 1.0 / math.sqrt(rows[i] - known[i])
        t10, t20 = (rows[i + 1] - known[i + 1]) * u0, (rows[i + 2] - known[i + 2]) * u0
        t30 = (rows[i + 3] - known[i + 3]) * u0
        u1 = 1.0 / math.sqrt(fma(-t10, t10, rows[j + 1] - known[j + 1]) + (i + 1 >= p))
        t21, t31 = (
            fma(-t10, t20, rows[j + 2] - known[j + 2]) * u1,
            fma(-t10, t30, rows[j + 3] - known[j + 3]) * u1,
        )
        u2 = 1.0 / math.sqrt(fma(-t21, t21, fma(-t20, t20, rows[k + 2] - known[k + 2])) + (i + 2 >= p))
        t32 = fma(-t21, t31, fma(-t20, t30, rows[k + 3] - known[k + 3])) * u2
        pivot = fma(-t32, t32, fma(-t31, t31, fma(-t30, t30, rows[m + 3] - known[m + 3])))
        u3 = 1.0 / math.sqrt(pivot + (i + 3 >= p))
        _substitute(rows, stride, known, i, size, (u0, t10, u1, t20, t21, u2, t30, t31, t32, u3))
        for row in range(LANES):
            fill(at(rows, row * stride), i, 0.0)
        rows[j] = rows[k] = rows[k + 1] = rows[m] = rows[m + 1] = rows[m + 2] = 0.0


@inner
def _invert(r: Pointer, out: Pointer, p: int, stride: int, known: Pointer) -> None:
    """out = R⁻¹, for a `stride` of whole cache lines."""
    size, up = padded(p), -stride
    for i in range(size - LANES, -1, -LANES):
        below, bottom = i + LANES, at(r, (i + 3) * stride)
        fill(at(out, i * stride), LANES * stride, 0.0)
        for row in range(i, below):
            out[row * (stride + 1)] = 1.0
        for j in range(i & -CACHE_LINE, size, WIDE):
            end, solved = min(j + WIDE, size), at(out, below * stride + j)
            product_rows(at(bottom, below), up, 1, end - below, solved, at(known, j), stride, end - j)
        t = at(bottom, i + 3)
        triangle = (
            1.0 / (t[0] + (i + 3 >= p)), t[up], 1.0 / (t[up - 1] + (i + 2 >= p)),
            t[2 * up], t[2 * up - 1], 1.0 / (t[2 * up - 2] + (i + 1 >= p)),
            t[3 * up], t[3 * up - 1], t[3 * up - 2], 1.0 / t[3 * up - 3],
        )  # fmt: skip
        _substitute(at(out, (i + 3) * stride), up, known, i, size, triangle)


@inlined
def condition_bound(r: Pointer, step: int, roots: Pointer, p: int) -> float:
    """A bound on `condition_of`, from R's diagonal, whose entries are `step` apart, and each √a_ii.

    With the diagonal scaled to 1, no eigenvalue is under the determinant over e.
    """
    root_determinant = 1.0
    for i in range(p):
        root_determinant *= r[i * step] / roots[i]
    return math.exp(1.0) * p / (root_determinant * root_determinant)


@inner
def condition_of(
    r: Pointer, inverse: Pointer, roots: Pointer, p: int, stride: int, known: Pointer, enough: float
) -> float:
    """Σ a_ii·(A⁻¹)_ii, from R and each √a_ii. It is infinite if A has no factor.

    A bound that is under `enough` stands in for it, and `inverse` is then not filled.
    """
    bound, total = condition_bound(r, stride + 1, roots, p), splat(0.0)
    if bound < enough:
        return bound
    _invert(r, inverse, p, stride, known)
    for i in range(p):
        row = splat(0.0)
        for j in range(i & -LANES, p, LANES):
            scaled = roots[i] * load(inverse, i * stride + j)
            row = fma(scaled, scaled, row)
        total += row
    condition: float = lane_sum(total)
    return condition if condition < math.inf else math.inf

"""Squared distances between queries and references.

Distances are sums of squared differences. The usual |x|² − 2x·y + |y|² saves one subtraction per term, but
cancels when rows lie far from the origin, and breaks ties between equal rows by rounding.

References come in panels of shape (count, p, `WIDE`): `WIDE` rows side by side, padded with infinity.
"""

from rgml_numba._compiler.kernels import Matrix, OutMatrix, Stack, inlined, kernel
from rgml_numba._compiler.simd import WIDE, Lanes, Pointer, at, fma, load_like, splat_wide, store


@inlined
def add_square(coordinate: float, others: Lanes, total: Lanes) -> Lanes:
    """One term of a squared distance. Every search sums these in column order, so all round alike."""
    difference = others - coordinate
    return fma(difference, difference, total)


@inlined
def distance_tile(queries: Matrix, row: int, panel: Pointer, out: Pointer, stride: int) -> None:
    """Distances from four queries to one panel, in rows `stride` apart. The last query repeats if need be."""
    last, p = len(queries) - 1, queries.shape[1]
    a, b = at(queries, row * p), at(queries, min(row + 1, last) * p)
    c, d = at(queries, min(row + 2, last) * p), at(queries, min(row + 3, last) * p)
    first = second = third = fourth = splat_wide(0.0)
    for column in range(p):
        others = load_like(panel, column * WIDE, first)
        first = add_square(a[column], others, first)
        second = add_square(b[column], others, second)
        third = add_square(c[column], others, third)
        fourth = add_square(d[column], others, fourth)
    store(out, 0, first)
    store(out, stride, second)
    store(out, 2 * stride, third)
    store(out, 3 * stride, fourth)


@kernel
def tabulate(queries: Matrix, panels: Stack, out: OutMatrix) -> None:
    """Every distance. `out` has a column per lane of `panels`, and rows rounded up to a multiple of four."""
    stride = out.shape[1]
    for panel in range(len(panels)):
        for row in range(0, len(queries), 4):
            target = at(out, row * stride + panel * WIDE)
            distance_tile(queries, row, at(panels, panel * queries.shape[1] * WIDE), target, stride)

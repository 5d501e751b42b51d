"""The pass over all rows: for each class, sums from which the mean of ρ′·s·sᵀ over all its pairs follows.

Neighbouring rows may be alike, as in a sorted file, so a row x is paired with rows z and z′ of its class's
sample instead. In h(x, z) + h(x, z′) − h(z, z′), what z and z′ contribute by themselves cancels (Hoeffding's
decomposition). So its mean has the error of all the rows and not that of the sample, whatever their order.
"""

from typing import NamedTuple

import numpy as np

from rgml_numba._compiler.kernels import (
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    Stack,
    Vector,
    inner,
    kernel,
)
from rgml_numba._compiler.simd import LANES, Pointer, at, keep_alive, load, store, where_above
from rgml_numba.covariance.rho import LINEAR, Rho, apply_slope
from rgml_numba.linalg.dense import CACHE_LINE, add_scaled, aligned, dot, fill, padded, scale_rows, total
from rgml_numba.linalg.routines import cross, multiply
from rgml_numba.methods.rgml.pairs.drawing import TIE, pick, scramble
from rgml_numba.methods.rgml.pairs.indexed import Block, IndexPointer, squared_lengths, weighted_scatter

_BATCH, _PARTNERS, _TRIANGLES = 256, 64, 2
"""Rows that are taken at once, the rows of the sample that they share, and the (z, z′) that each one gets."""
_MOST_ROWS, _MOST_PAIRS = _BATCH + _PARTNERS, 3 * _TRIANGLES * _BATCH

MASS, SQUARES, PLAIN_MASS = range(3)
"""A class's sums are two squares, a row and these. See `add_rows`."""


class Pilot(NamedTuple):
    """What the sample says of each long class.

    (x − origin)·map has the target T as its identity, and there A_k⁻¹ is diag(root)². `partners` lists the
    sample's `rows` class by class, between `bounds`, and `cumulative` sums their weights within each class.
    """

    origins: Matrix
    maps: Stack
    roots: Matrix
    rows: Matrix
    partners: Indices
    cumulative: Vector
    bounds: Indices
    rho: Rho
    ridge: float
    reach: float
    """The largest sᵀT⁻¹s that counts toward the target."""


@kernel
def rows_outside(X: Matrix, centre: Vector, reach: Vector, out: OutIndices) -> int:
    """List the rows that have a value beyond its column's reach, and return how many."""
    count = 0
    for i in range(len(X)):
        far = False
        for j in range(X.shape[1]):
            far |= abs(X[i, j] - centre[j]) > reach[j]
        out[count] = i
        count += far
    return count


@inner
def _centre(row: Pointer, origin: Pointer, out: Pointer, p: int) -> None:
    for j in range(0, p - LANES + 1, LANES):
        store(out, j, load(row, j) - load(origin, j))
    for j in range(p & -LANES, p):
        out[j] = row[j] - origin[j]


@inner
def _lay_triangles(count: int, shares: Pointer, pairs: IndexPointer, signed: Pointer) -> None:
    """The pairs of a padded `count` of rows, which come after the partners, and their signed weights."""
    for turn in range(_TRIANGLES):
        for i in range(count):
            first = (i + turn * (_PARTNERS // _TRIANGLES)) & (_PARTNERS - 1)
            second = (first + 1 + turn + _TRIANGLES * (i // _PARTNERS)) & (_PARTNERS - 1)
            place = 3 * (turn * count + i)
            pair = at(pairs, 2 * place)
            pair[0], pair[1], pair[2], pair[3] = _PARTNERS + i, first, _PARTNERS + i, second
            pair[4], pair[5] = first, second
            signed[place], signed[place + 1], signed[place + 2] = shares[i], shares[i], -shares[i]


@inner
def _add_pairs(
    pilot: Pilot, k: int, gemm: int, block: Block, signed: Pointer, spare: Pointer, out: Pointer
) -> None:
    """Add a batch to the sums of a robust loss."""
    size, count, rows = pilot.roots.shape[1], block.pair_count, block.rows
    lengths, q, weights = spare, at(spare, count), at(spare, 2 * count)
    square, scaled, root = at(spare, 3 * count), at(spare, 3 * count + size * size), at(pilot.roots, k * size)
    masses, share = at(out, (2 * size + 1) * size), pilot.ridge / pilot.origins.shape[1] * dot(root, root, size)
    for i in range(0, block.row_span * size, size):
        for j in range(0, size, LANES):
            store(scaled, i + j, load(rows, i + j) * load(root, j))
    squared_lengths(rows, block.pairs, lengths, count, size)
    squared_lengths(scaled, block.pairs, q, count, size)
    margin = TIE * dot(rows, rows, size)
    for i in range(0, count, LANES):
        length = load(lengths, i)
        store(signed, i, where_above(length, margin, load(signed, i), 0.0))
        store(q, i, where_above(length, margin, load(q, i) + share * length, 1.0))
    apply_slope(pilot.rho, q, weights, count)
    for i in range(0, count, LANES):
        store(weights, i, load(weights, i) * load(signed, i))
        store(q, i, where_above(load(lengths, i), pilot.reach, 0.0, load(signed, i)))
    weighted_scatter(gemm, block, rows, weights, square, scaled, size)
    add_scaled(1.0, square, out, size * size)
    masses[MASS] += total(signed, count)
    # The target has little sway, so one triangle for each row serves it.
    count //= _TRIANGLES
    fewer = Block(rows, 0, block.row_span, block.row_span, block.pairs, 0, count, count)
    weighted_scatter(gemm, fewer, rows, q, square, scaled, size)
    add_scaled(1.0, square, at(out, size * size), size * size)
    masses[PLAIN_MASS] += total(signed, count)


@inner
def _add_moments(
    gemm: int, rows: Pointer, shares: Pointer, count: int, spare: Pointer, out: Pointer, size: int
) -> None:
    """Add a batch to the sums of the Gaussian loss."""
    scaled, masses = at(spare, size * size), at(out, (2 * size + 1) * size)
    scale_rows(shares, rows, scaled, count, size)
    cross(gemm, rows, scaled, spare, count, size)
    add_scaled(1.0, spare, out, size * size)
    for i in range(count):
        add_scaled(1.0, at(scaled, i * size), at(out, 2 * size * size), size)
    masses[MASS] += total(shares, count)
    masses[SQUARES] += dot(shares, shares, count)


@kernel
def add_rows(
    origins: Matrix,
    maps: Stack,
    roots: Matrix,
    sample: Matrix,
    partners: Indices,
    cumulative: Vector,
    bounds: Indices,
    rho: Rho,
    ridge: float,
    reach: float,
    X: Matrix,
    order: Indices,
    ends: Indices,
    weights: Vector,
    stream: int,
    gemm: int,
    out: OutMatrix,
) -> None:
    """Add each long class's rows, which `order` lists from `ends[k]` to `ends[k + 1]`, to its row of `out`.

    Under a robust loss that holds Σ w·ρ′·s·sᵀ, the plain Σ w·s·sᵀ within reach, and each one's Σ w. Under the
    Gaussian loss it holds Σ w·x·xᵀ, Σ w·x, Σ w and Σ w². Empty `weights` stand for all ones.

    The pilot comes field by field, since Numba tells a tuple of read-only arrays from one of writable ones.
    """
    pilot = Pilot(origins, maps, roots, sample, partners, cumulative, bounds, rho, ridge, reach)
    p, size, linear = X.shape[1], padded(X.shape[1]), pilot.rho.kind == LINEAR
    memory = np.zeros((3 * _MOST_ROWS + size) * size + 4 * _MOST_PAIRS + _BATCH + CACHE_LINE)
    pairs, centred = np.empty(2 * _MOST_PAIRS, np.int64), aligned(memory)
    rows, shares = at(centred, _MOST_ROWS * size), at(centred, 2 * _MOST_ROWS * size)
    signed, spare = at(shares, _BATCH), at(shares, _BATCH + _MOST_PAIRS)
    shared = 0 if linear else _PARTNERS
    for k in range(len(out)):
        origin, sums, known = at(pilot.origins, k * p), at(out, k * out.shape[1]), pilot.bounds[k]
        for first in range(ends[k], ends[k + 1], _BATCH):
            count, counter = min(_BATCH, ends[k + 1] - first), scramble(scramble(stream + 1) + order[first])
            for i in range(shared):
                bits = scramble(counter + i) & 0xFFFFFFFF
                row = known + pick(bits, pilot.bounds[k + 1] - known, at(pilot.cumulative, known), True)
                _centre(at(sample, partners[row] * p), origin, at(centred, i * size), p)
            fill(shares, padded(count), 0.0)
            fill(at(centred, (shared + count) * size), (padded(count) - count) * size, 0.0)
            for i in range(count):
                _centre(at(X, order[first + i] * p), origin, at(centred, (shared + i) * size), p)
                shares[i] = weights[order[first + i]] if len(weights) else 1.0
            count = padded(count)
            multiply(gemm, centred, at(pilot.maps, k * size * size), rows, shared + count, size)
            if linear:
                _add_moments(gemm, rows, shares, count, spare, sums, size)
            else:
                _lay_triangles(count, shares, at(pairs, 0), signed)
                span, pair_count = shared + count, 3 * _TRIANGLES * count
                block = Block(rows, 0, span, span, at(pairs, 0), 0, pair_count, pair_count)
                _add_pairs(pilot, k, gemm, block, signed, spare, sums)
    keep_alive(memory)
    keep_alive(pairs)

"""Keeping a few far rows out of the ridge's target T, which would otherwise carry them into a robust fit.

The bulk's scatter comes from two concentration steps on a subsample, each of which keeps the nearest three
quarters of it. Where that is much thinner than T, T becomes the scatter of all pairs that are not far from the
bulk. Along a direction in which the bulk does not vary at all, as with a rare 0/1 column, T stays as it was.
Every step is affine-equivariant, and a table with no far pair keeps its T exactly.
"""

import math
from typing import NamedTuple

import numpy as np

from rgml_numba._compiler.kernels import compact, inner, kernel
from rgml_numba._compiler.simd import LANES, Pointer, at, keep_alive, lane_sum, load, splat, where_above
from rgml_numba.linalg.dense import (
    CACHE_LINE,
    add_scaled,
    add_to_diagonal,
    aligned,
    dot,
    fill,
    padded,
    scale,
    total,
    trace,
    transpose,
)
from rgml_numba.linalg.routines import TRIANGULAR, cross, factor_and_invert, product_of
from rgml_numba.methods.rgml.pairs.indexed import Blocks, block_in, squared_lengths, transform, weighted_scatter

_BULK = 0.75
_THIN = 0.1
"""At the default ridge, a target of up to ten times the bulk's scatter moves the fit by a fifth at most."""
_FAR = 12.0
"""Times the squared distance that holds the bulk."""
_NULL = 1e-10
"""A variance below this share of the mean one is none."""


class _Squares(NamedTuple):
    """A scatter, its factor R, R⁻¹, and a spare."""

    scatter: Pointer
    factor: Pointer
    inverse: Pointer
    spare: Pointer
    p: int
    gemm: int


@inner
def _bulk_radius(lengths: Pointer, count: int) -> float:
    """The `_BULK` quantile of a multiple of `LANES` values, from above, by halving its logarithm."""
    high = total(lengths, count)
    low = 1e-30 * high
    for _ in range(14):
        middle, above = math.sqrt(low) * math.sqrt(high), splat(0.0)
        for i in range(0, count, LANES):
            above += where_above(load(lengths, i), middle, 1.0, 0.0)
        low, high = (middle, high) if lane_sum(above) > (1.0 - _BULK) * count else (low, middle)
    return high


@compact
def _factorise(squares: _Squares, shift: float) -> bool:
    """R and R⁻¹ of the scatter plus shift·I. False if that is not definite."""
    scale(1.0, squares.scatter, squares.factor, padded(squares.p) * padded(squares.p))
    add_to_diagonal(shift, squares.factor, squares.p)
    return not math.isnan(factor_and_invert(squares.gemm, squares.factor, squares.inverse, squares.p))


@compact
def _mean_variance(squares: _Squares) -> float:
    return trace(squares.scatter, squares.p) / squares.p


@compact
def _fill_null_directions(squares: _Squares) -> float:
    """Add level·(δ(S + δ)⁻¹)² to the scatter S: its mean variance where S is null, and nothing elsewhere."""
    level, size = _mean_variance(squares), padded(squares.p)
    if _factorise(squares, _NULL * level):
        transpose(squares.inverse, squares.spare, size)
        cross(squares.gemm, squares.spare, squares.spare, squares.factor, size, size)
        scale(_NULL * level, squares.factor, squares.factor, size * size)
        cross(squares.gemm, squares.factor, squares.factor, squares.spare, size, size)
        add_scaled(level, squares.spare, squares.scatter, size * size)
    return level


@inner
def _concentrate(squares: _Squares, sample: Pointer, count: int, mapped: Pointer, lengths: Pointer) -> float:
    """Make the scatter that of the sample's bulk, as measured in `mapped`. Returns the bulk's radius."""
    size = padded(squares.p)
    for i in range(count):
        lengths[i] = dot(at(mapped, i * size), at(mapped, i * size), size)
    radius = _bulk_radius(lengths, count)
    for i in range(count):
        scale((lengths[i] <= radius) / (_BULK * count), at(sample, i * size), at(mapped, i * size), size)
    cross(squares.gemm, sample, mapped, squares.scatter, count, size)
    return radius


@compact
def _subsample(blocks: Blocks, count: int, out: Pointer) -> None:
    """`count` differences. The classes share them by π, and each spreads its part evenly over its pairs."""
    size, priors, k, before = padded(blocks.p), blocks.priors, 0, 0.0
    block = block_in(blocks, k)
    for i in range(count):
        while k < blocks.class_count - 1 and before + priors[k] < (i + 0.5) / count:
            k, before, block = k + 1, before + priors[k], block_in(blocks, k + 1)
        place = int(((i + 0.5) / count - before) / priors[k] * block.pair_count)
        pair = at(block.pairs, 2 * max(0, min(place, block.pair_count - 1)))
        scale(1.0, at(block.rows, pair[0] * size), at(out, i * size), size)
        add_scaled(-1.0, at(block.rows, pair[1] * size), at(out, i * size), size)


@kernel
def discount_far_pairs(blocks: Blocks, gemm: int) -> None:
    """Whiten the blocks again in place by the robust target, unless that is the one that they have."""
    # In a subsample of 128, a sixth of far pairs can pass the quarter that the bulk leaves out.
    p, fewest = blocks.p, max(128, min(512, len(blocks.pairs) // 5))
    size, count = padded(p), padded(min(max(fewest, 12 * p), max(1024, 4 * p)))
    row_span, pair_span = max(count, size), count
    for k in range(blocks.class_count):
        block = block_in(blocks, k)
        row_span, pair_span = max(row_span, block.row_span), max(pair_span, block.pair_span)
    memory = np.empty((4 * size + count + row_span) * size + pair_span + CACHE_LINE, np.float64)
    first, square = aligned(memory), size * size
    squares = _Squares(first, at(first, square), at(first, 2 * square), at(first, 3 * square), p, gemm)
    sample = at(first, 4 * square)
    mapped, lengths = at(sample, count * size), at(sample, (count + row_span) * size)

    _subsample(blocks, count, sample)
    scale(1.0, sample, mapped, count * size)
    _concentrate(squares, sample, count, mapped, lengths)
    suspect = _factorise(squares, _NULL * _mean_variance(squares))
    if suspect:
        product_of(gemm, TRIANGULAR, sample, squares.inverse, mapped, count, size)
        _concentrate(squares, sample, count, mapped, lengths)
        suspect = not _factorise(squares, -_THIN * _mean_variance(squares))
    if suspect:
        suspect = not _factorise(squares, -_THIN * _fill_null_directions(squares)) and _factorise(squares, 0.0)
    far = 0.0
    if suspect:
        product_of(gemm, TRIANGULAR, sample, squares.inverse, mapped, count, size)
        limit = _FAR * _concentrate(squares, sample, count, mapped, lengths)
        fill(squares.scatter, square, 0.0)
        for k in range(blocks.class_count):
            block = block_in(blocks, k)
            product_of(gemm, TRIANGULAR, block.rows, squares.inverse, mapped, block.row_span, size)
            squared_lengths(mapped, block.pairs, lengths, block.pair_span, size)
            for i in range(block.pair_count):
                far += lengths[i] > limit
                lengths[i] = lengths[i] <= limit
            weighted_scatter(gemm, block, block.rows, lengths, squares.spare, mapped, size)
            add_scaled(blocks.priors[k] / block.pair_count, squares.spare, squares.scatter, square)
    if far > 0 and _fill_null_directions(squares) > 0.0 and _factorise(squares, 0.0):
        for k in range(blocks.class_count):
            block = block_in(blocks, k)
            transform(gemm, block.rows, squares.inverse, block.rows, mapped, block.row_span, size)
        factor, inverse = at(blocks.factors, 0), at(blocks.factors, square)
        transform(gemm, squares.factor, factor, factor, mapped, size, size)
        transform(gemm, inverse, squares.inverse, inverse, mapped, size, size)
    keep_alive(memory)

"""Whitened differences in the layout that the solvers read."""

from collections.abc import Sequence

import numpy as np

from rgml_numba._compiler.simd import LANES
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.dense import CACHE_LINE
from rgml_numba.methods.rgml.pairs.indexed import (
    FIRST_PAIR,
    FIRST_ROW,
    LAYOUT_WIDTH,
    PAIR_COUNT,
    ROW_COUNT,
    Blocks,
)


def blocks_of(differences: Sequence[Floats], priors: Floats, factor: Floats, inverse: Floats) -> Blocks:
    """Blocks in which each difference is a row, paired with a row of zeros."""
    p, counts = len(factor), np.array([len(group) for group in differences])
    size, spans = p + -p % LANES, counts + 1 + -(counts + 1) % LANES
    pair_spans = counts + -counts % LANES
    layout = np.zeros((len(counts), LAYOUT_WIDTH), np.int64)
    layout[:, FIRST_ROW], layout[:, ROW_COUNT] = spans.cumsum() - spans, counts + 1
    layout[:, FIRST_PAIR], layout[:, PAIR_COUNT] = pair_spans.cumsum() - pair_spans, counts
    factors = np.zeros((2 * size, size))
    factors[:p, :p], factors[size : size + p, :p] = factor, inverse
    memory, pairs = np.zeros(spans.sum() * size + CACHE_LINE), np.zeros((pair_spans.sum(), 2), np.int64)
    blocks = Blocks(p, len(counts), layout, priors.copy(), memory, pairs, factors)
    for k, group in enumerate(differences):
        class_rows(blocks, k)[1:, :p] = group @ inverse
        pairs[layout[k, FIRST_PAIR] :][: pair_spans[k], 0] = 1 + np.arange(pair_spans[k]) % len(group)
    return blocks


def class_pairs(blocks: Blocks, k: int) -> Ints:
    """Class k's pairs, as positions within its rows."""
    first, count = blocks.layout[k, [FIRST_PAIR, PAIR_COUNT]]
    return blocks.pairs[first : first + count]


def whitened_differences(blocks: Blocks) -> list[Floats]:
    """One (n_k, p) array per class."""
    return [class_differences(blocks, k) for k in range(blocks.class_count)]


def class_differences(blocks: Blocks, k: int) -> Floats:
    """Class k's whitened differences."""
    rows, (first, second) = class_rows(blocks, k)[:, : blocks.p], class_pairs(blocks, k).T
    differences: Floats = rows[first]
    differences -= rows[second]
    return differences


def target_factors(blocks: Blocks) -> tuple[Floats, Floats]:
    """R and R⁻¹, where RᵀR is the target."""
    p, (factor, inverse) = blocks.p, np.split(blocks.factors, 2)
    return factor[:p, :p], inverse[:p, :p]


def retarget(blocks: Blocks, target: Floats) -> None:
    """Whiten the blocks again in place, by a target that is given in their present coordinates."""
    upper, (factor, inverse) = np.linalg.cholesky(target).T, target_factors(blocks)
    whitener = np.triu(np.linalg.inv(upper))
    factor[:], inverse[:] = upper @ factor, inverse @ whitener
    for k in range(blocks.class_count):
        rows = class_rows(blocks, k)[:, : blocks.p]
        rows[:] = rows @ whitener


def class_rows(blocks: Blocks, k: int) -> Floats:
    """A view of class k's rows, with their padding columns."""
    size = blocks.factors.shape[1]
    first, count = blocks.layout[k, [FIRST_ROW, ROW_COUNT]]
    start = -(blocks.rows.ctypes.data // 8) % CACHE_LINE + first * size
    return blocks.rows[start : start + count * size].reshape(count, size)

"""From a table as users have it to whitened pairs.

An ordinary table takes one compiled call. When that call meets anything awkward it says so, and the table
goes through `_screened_sample` instead.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.sharing import pool_for
from rgml_numba._compiler.threads import blas_guard, claim_threads
from rgml_numba.core.limits import require_features
from rgml_numba.core.outcomes import CONVERGED, NO_PAIRS, OUT_OF_RANGE, TOO_FEW_PAIRS, Outcome
from rgml_numba.core.validation import row_blocks
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.rounding import rounding_errors
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.data.supervision.labels import Labels, encode_labels
from rgml_numba.linalg.routines import gemm_for
from rgml_numba.methods.rgml.pairs import whitening as kernels
from rgml_numba.methods.rgml.pairs.blocks import blocks_of, class_pairs, target_factors
from rgml_numba.methods.rgml.pairs.indexed import FIRST_ROW, Blocks

_ALL_ONES = _UNKNOWN = np.empty(0)
_NO_ROWS = np.empty(0, np.int64)
_FLOAT, _INTEGER = np.dtype(np.float64), np.dtype(np.int64)
FEWEST_ROWS_KEPT = 2048
_CELLS_KEPT = 1 << 22
_WORTH_A_PASS = 8
"""Up to this many times the size of its sample, a class is solved sooner whole."""
_CELLS_FOR_BLAS, _CELLS_FOR_THREADS = 2048, 1 << 17
_ONE_THREAD = nullcontext(1)
_SEEDS = (1 << 63) - 1


class Unseen(NamedTuple):
    """A scatter that pairs fail to show. It is added to the centre A at the scale Tr(`gauge`·A)."""

    scatter: Floats
    gauge: Floats


class Sample(NamedTuple):
    """Pairs drawn from a table, and what was done to the table first."""

    blocks: Blocks
    order: Ints
    """For each row of the blocks, its position in `rows`."""
    mean: Floats
    rows: Floats
    """The rows in use, in the coordinates `basis @ x`."""
    codes: Ints
    weights: Floats | None
    positions: Ints | None
    """Where `rows` are in the table, if they are not all of it."""
    basis: Floats | None = None
    wild_rows: Ints = _NO_ROWS
    has_mode: bool = True
    """Whether a column may be mostly one value."""
    unseen: Unseen | None = None


def encode(y: Labels, n_rows: int) -> tuple[Ints, tuple[Any, ...]]:
    """`encode_labels`, at no cost when the labels already are 0..K−1."""
    if type(y) is np.ndarray and y.dtype is _INTEGER and y.shape == (n_rows,):
        codes = np.ascontiguousarray(y)
        if count := kernels.count_codes(codes):
            return codes, tuple(range(count))
    return encode_labels(y, n_rows)


def draw(
    X: Rows,
    codes: Ints,
    class_count: int,
    weights: Floats | None,
    n_pairs: int,
    seed: int,
    drop_wild: bool,
    joined: bool = False,
    longest: int = 0,
) -> Sample:
    """Share `n_pairs` equally among the classes, unless it is `CYCLES` or `CONTRASTS`.

    Wild rows never enter the whitening. The classes are `joined` if each is a pair, and they will be solved as
    one. If X is itself a sample, `longest` is the size of the largest class in the data.
    """
    positions, (n, p) = None, X.shape
    if weights is not None or n > FEWEST_ROWS_KEPT:
        quota = partial(_rows_per_class, p=p, n_pairs=n_pairs, longest=longest)
        # Labels or weights that were themselves made from this seed must not steer the sample.
        positions, thinned = _thin(codes, class_count, weights, quota, (seed, _SEEDS))
        if n_pairs <= 0 and positions is not None and thinned is not None:
            positions, thinned = _with_rare_values(X, codes, weights, positions, thinned)
        weights = thinned
        n = n if positions is None else len(positions)
    if n * p > 1 << 20 or class_count * p * p > 1 << 20 or n_pairs > 1 << 20:
        _require_room(n, p, codes, class_count, n_pairs, joined)
    if positions is not None:
        X, codes = X[positions], codes[positions]
    seed &= _SEEDS
    if p < n and X.itemsize > 2:
        rows, shares = np.ascontiguousarray(X, _FLOAT), _ALL_ONES if weights is None else weights
        outcome, fields, facts, order, has_mode = _whiten_and_draw(
            rows, codes, class_count, shares, shares, _UNKNOWN, n_pairs, seed
        )
        if outcome == CONVERGED:
            blocks, mean = Blocks._make(fields), facts[kernels.MEAN, :p].copy()
            return Sample(blocks, order, mean, rows, codes, weights, positions, None, _NO_ROWS, has_mode)
    positions = np.arange(n) if positions is None else positions
    with np.errstate(all="ignore"), blas_guard(n * p > _CELLS_FOR_BLAS):
        return _screened_sample(X, codes, class_count, weights, positions, n_pairs, seed, drop_wild)


def draw_given_pairs(X: Rows, pairs: Ints, drop_wild: bool) -> Sample:
    """One class of these pairs' differences, as a sample of `X[pairs.ravel()]`."""
    count = len(pairs)
    # Each pair is screened and whitened as a class of two rows.
    sample = draw(X[pairs.ravel()], np.arange(2 * count) // 2, count, None, count, 0, drop_wild, joined=True)
    blocks, rows = sample.blocks, sample.rows
    first = sample.order[blocks.layout[: blocks.class_count, FIRST_ROW]]
    with blas_guard(rows.size > _CELLS_FOR_BLAS):
        merged = blocks_of([rows[first] - rows[first + 1]], np.ones(1), *target_factors(blocks))
    return sample._replace(blocks=merged)


def pair_positions(sample: Sample) -> list[Ints]:
    """For each class that has pairs, an (n_k, 2) array of rows of the table."""
    blocks = sample.blocks
    drawn = [
        sample.order[blocks.layout[k, FIRST_ROW] + class_pairs(blocks, k)] for k in range(blocks.class_count)
    ]
    return drawn if sample.positions is None else [sample.positions[pairs] for pairs in drawn]


def _whiten_and_draw(rows: Floats, *arguments: Any) -> tuple[int, Any, Floats, Ints, bool]:
    gemm, sharing = gemm_for(rows.shape[1]), rows.size >= _CELLS_FOR_THREADS
    with blas_guard(gemm > 0), claim_threads() if sharing else _ONE_THREAD as threads:
        arguments += gemm, pool_for(threads), threads
        return kernels.whiten_and_draw(rows, *arguments)


def _rows_per_class(counts: Ints, p: int, n_pairs: int, longest: int) -> int:
    """As many as the class has pairs. By default a large table's classes also share one budget of rows.

    After calibration, a sample of m rows leaves about √(2n)/m of the error that all n rows have anyway.
    """
    if n_pairs > 0:
        return max(FEWEST_ROWS_KEPT, n_pairs // len(counts))
    largest, budget = int(counts.max()), max(_CELLS_KEPT // p, 128 * p)
    enough = max(2 * FEWEST_ROWS_KEPT // len(counts), 512, 32 * p, 8 * math.isqrt(max(largest, longest)))
    if counts.sum() > budget:
        return min(enough, max(128, p, budget // len(counts)))
    return enough if largest > _WORTH_A_PASS * max(FEWEST_ROWS_KEPT, enough) else largest


def _thin(
    codes: Ints, class_count: int, weights: Floats | None, quota: Callable[[Ints], int], seed: Any
) -> tuple[Ints | None, Floats | None]:
    """Drop rows of no weight, and keep about `quota` of a larger class, reweighted to stand for all of it."""
    positions = None
    if weights is not None:
        weights = weights / weights.max()
        if not weights.all():
            positions = np.flatnonzero(weights)
            codes, weights = codes[positions], weights[positions]
        weights = None if weights.min() == 1 else weights
    counts = np.bincount(codes, minlength=class_count)
    if counts.max() <= (enough := quota(counts)):
        return positions, weights
    totals = counts if weights is None else np.bincount(codes, weights, class_count)
    rng, shares, parts = np.random.default_rng(seed), np.broadcast_to(1.0, len(codes)), []
    shares, divisors = shares if weights is None else weights, np.where(counts > enough, totals, 0.0)
    with np.errstate(divide="ignore", over="ignore"):
        for block in row_blocks(codes):
            chances = enough * shares[block] / divisors.take(codes[block])
            parts.append(block.start + np.flatnonzero(rng.random(len(chances)) < chances))
        codes = codes[kept := np.concatenate(parts)]
        weights = shares[kept] / np.minimum(1.0, enough * shares[kept] / divisors[codes])
    weights *= totals[codes] / np.bincount(codes, weights, class_count)[codes]
    return kept if positions is None else positions[kept], weights


def _with_rare_values(
    X: Rows, codes: Ints, weights: Floats | None, positions: Ints, thinned: Floats
) -> tuple[Ints, Floats]:
    """The sample and one more row for each column that varies only outside it, lest that pass for constant."""
    usual, columns, found = X[positions[0]], np.arange(X.shape[1]), [_NO_ROWS]
    for rows in np.array_split(positions, range(64, len(positions), FEWEST_ROWS_KEPT)):
        if not len(columns := columns[(X[np.ix_(rows, columns)] == usual[columns]).all(axis=0)]):
            return positions, thinned
    shares = np.broadcast_to(1.0, len(X)) if weights is None else weights / weights.max()
    for block in row_blocks(X):
        differs = X[block].take(columns, axis=1) != usual[columns]
        differs[shares[block] == 0] = False
        varies = differs.any(axis=0)
        found.append(block.start + differs[:, varies].argmax(axis=0))
        columns = columns[~varies]
    if not len(rare := np.unique(np.concatenate(found))):
        return positions, thinned
    totals, places = np.bincount(codes[positions], thinned, codes.max() + 1), positions.searchsorted(rare)
    positions, thinned = np.insert(positions, places, rare), np.insert(thinned, places, shares[rare])
    own = codes[positions]
    return positions, thinned * totals[own] / np.bincount(own, thinned)[own]


def _require_room(n: int, p: int, codes: Ints, class_count: int, n_pairs: int, joined: bool) -> None:
    """Every class pads its rows, but only `solved` of them get pairs and a matrix."""
    solved = 1 if joined else int(np.count_nonzero(np.bincount(codes) > 1))
    table = (
        f"{n // 2:,} pairs of {p:,} features"
        if joined
        else f"{n:,} rows, {p:,} features and {class_count:,} classes"
    )
    rank = min(n, p)
    pairs = n_pairs if n_pairs > 0 else max(1 << 20, n, min(16 * n, 4 * rank * solved), 32 * solved)
    states = squares if pairs < (squares := solved * rank * rank) <= 4 * pairs else pairs
    cells = (4 * n + 7 * class_count) * p + (4 * solved + 40) * rank * rank + 4 * pairs + 18 * states
    require_features(rank, 8.0 * cells, f"RGML on {table}")


def _screened_sample(
    X: Rows,
    codes: Ints,
    class_count: int,
    weights: Floats | None,
    positions: Ints,
    n_pairs: int,
    seed: int,
    drop_wild: bool,
) -> Sample:
    X, unconverted = np.ascontiguousarray(X, _FLOAT), X
    wild, wild_rows, trusted = find_wild_rows(X, codes), _NO_ROWS, weights
    errors = rounding_errors(unconverted[~wild] if wild.any() else unconverted)
    if wild.any() and drop_wild:
        wild_rows, X, codes, positions = positions[wild], X[~wild], codes[~wild], positions[~wild]
        trusted = weights = None if weights is None else weights[~wild]
    elif wild.any():
        trusted = np.where(wild, 0.0, 1.0 if weights is None else weights)
    _require_in_range(X if trusted is None else X[trusted > 0])
    mean = np.average(X, axis=0, weights=trusted)
    rows, basis = X, None
    if X.shape[1] >= len(X):
        basis = _span(X, errors)
        rows, errors = (X - X[0]) @ basis.T, np.zeros(len(basis))
    shares = [_ALL_ONES if given is None else given for given in (weights, trusted)]
    while p := rows.shape[1]:
        outcome, fields, facts, order, _ = _whiten_and_draw(
            rows, codes, class_count, shares[0], shares[1], errors, n_pairs, seed
        )
        blocks = Blocks._make(fields)
        if outcome == CONVERGED:
            return Sample(blocks, order, mean, rows, codes, weights, positions, basis, wild_rows)
        if outcome == OUT_OF_RANGE:
            raise ValueError(f"X holds values up to {np.abs(X).max():.3g}, whose squares overflow: rescale it")
        if outcome == TOO_FEW_PAIRS:
            raise ValueError(f"n_pairs is {n_pairs}, but each of the {blocks.class_count} classes needs a pair")
        if outcome == NO_PAIRS:
            break
        needed = facts[kernels.REDUNDANT, :p] == 0
        basis = (np.eye(p) if basis is None else basis)[needed]
        rows, errors = rows.compress(needed, axis=1), errors[needed]
    raise ValueError(Outcome.NO_PAIRS.value)


def _require_in_range(X: Floats) -> None:
    lowest, highest = X.min(axis=0), X.max(axis=0)
    for column in np.flatnonzero(kernels.is_too_fine(lowest, highest) | ~(highest - lowest < 1e145))[:1]:
        spread = highest[column] - lowest[column]
        fault = (
            f"less than {kernels.FINEST:g}, so its squares underflow"
            if spread < 1
            else f"{spread:.3g}, so its squares overflow"
        )
        raise ValueError(f"column {column} of X varies by {fault}: rescale it")


def _span(X: Floats, errors: Floats) -> Floats:
    """Coordinates for the span of the rows, orthonormal once the columns are standardised."""
    centred = X - X[0]
    centred -= centred.mean(axis=0)
    deviations = np.sqrt(np.mean(centred**2, axis=0))
    scales = np.where(deviations > errors, 1 / deviations, 0.0)
    centred *= scales
    # The Gram matrix errs by ε times its largest eigenvalue, which is far below what counts as none.
    squares, combinations = np.linalg.eigh(centred @ centred.T)
    none = kernels.DEPENDENT * squares[-1]
    kept = np.flatnonzero(squares > none)[::-1]
    directions = (combinations[:, kept] / np.sqrt(squares[kept])).T @ centred
    rounding = len(X) * directions**2 @ (errors * scales) ** 2
    basis: Floats = directions[squares[kept] > none + rounding] * scales
    return basis

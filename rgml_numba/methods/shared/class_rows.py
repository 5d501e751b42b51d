"""A bounded, screened and standardised sample of supervised rows, which `Auto` and `LocalRGML` work on."""

from dataclasses import replace
from typing import Any

import numpy as np

from rgml_numba.core.validation import as_seed, row_blocks
from rgml_numba.core.values import Floats, Ints, Rows, Seed
from rgml_numba.data.rounding import rounding_errors
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.data.supervision.subsets import dense
from rgml_numba.data.supervision.weak import UNLABELLED
from rgml_numba.methods.shared.training import (
    Training,
    labelled_by_class,
    prepare,
    read_labels,
    refuse,
    require_size,
)
from rgml_numba.metric.linear import SetAside

_MOST_ROWS, _ROWS_PER_FEATURE = 20_000, 16
_FEWEST_PER_CLASS = 12


def sampled_training(
    method: object,
    X: Rows,
    y: Any,
    accepts: tuple[type, ...],
    seed: Seed = 0,
    sample_weight: Floats | None = None,
    start: Any = None,
) -> Training:
    """Like `prepare`, on a sample of the labelled rows without the wild ones. Targets' groups are its codes.

    Neither the sample nor its order depends on the seed, or on the order of the table's rows.
    """
    refuse(method, start=start)
    codes, classes = read_labels(method, y, len(X), accepts)
    y, groups = (codes, codes) if classes else (y, y.groups(len(X)))
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    used = np.flatnonzero((groups != UNLABELLED) & (weights > 0))
    if not len(used):
        raise ValueError("every labelled row has a sample_weight of 0")
    most = max(_MOST_ROWS, _ROWS_PER_FEATURE * X.shape[1])
    require_size(method, min(len(used), most), X.shape[1])
    absent = np.setdiff1d(np.arange(len(classes)), codes[used])
    used = used[np.lexsort((groups[used], _remoteness(X, used)))]
    used = used[class_sample(groups[used], most, np.random.default_rng(0))]
    wild = find_wild_rows(np.asarray(X[used], np.float64), groups[used])
    wild_rows, used = np.sort(used[wild]), used[~wild]
    training = prepare(method, X[used], y[used], weights[used], accepts, as_seed(seed))
    if classes:
        labelled_by_class(training)  # refuses one class, and classes that all have one row
    set_aside = SetAside(
        tuple(wild_rows.tolist()), training.set_aside.columns, tuple(classes[k] for k in absent)
    )
    return replace(training, codes=dense(groups[used]), classes=classes, set_aside=set_aside)


@np.errstate(all="ignore")
def _remoteness(X: Rows, used: Ints) -> Floats:
    """Each used row's squared distance from their mean, in ranges, which units and offsets do not change."""
    blocks = [used[block] for block in row_blocks(X) if block.start < len(used)]
    ends = np.array([(rows.min(axis=0), rows.max(axis=0)) for rows in (X[block] for block in blocks)])
    low, high = ends[:, 0].min(axis=0).astype(np.float64), ends[:, 1].max(axis=0).astype(np.float64)
    scales = np.where(high / 2 - low / 2 > rounding_errors(ends.reshape(-1, X.shape[1])), 1 / (high - low), 0.0)
    mean = sum(((X[block] - low) * scales).sum(axis=0) for block in blocks) / len(used)
    squares = [np.square((X[block] - low) * scales - mean).sum(axis=1) for block in blocks]
    return np.concatenate(squares).round(9)


def class_sample(codes: Ints, size: int, rng: np.random.Generator) -> Ints:
    """About `size` positions, in order. Each class keeps its share, but a dozen rows or else none."""
    if len(codes) <= size:
        return np.arange(len(codes))
    counts = np.bincount(codes)
    quotas = np.minimum(counts, np.maximum(counts * size // len(codes), _FEWEST_PER_CLASS))
    # The largest classes go first, so that only small ones are left out.
    order = np.lexsort((rng.random(len(counts)), -quotas))
    quotas[order[np.cumsum(quotas[order]) > 1.5 * size]] = 0
    return np.flatnonzero(ranks_in_class(codes, rng) < quotas[codes])


def ranks_in_class(codes: Ints, rng: np.random.Generator) -> Ints:
    """Each row's place, from 0, in a shuffle of its class."""
    places, counts = np.empty_like(codes), np.bincount(codes)
    places[np.lexsort((rng.random(len(codes)), codes))] = np.arange(len(codes))
    ranks: Ints = places - (np.cumsum(counts) - counts)[codes]
    return ranks

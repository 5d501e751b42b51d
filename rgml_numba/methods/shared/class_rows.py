"""A bounded, screened and standardised sample of supervised rows, which `Auto` and `LocalRGML` work on."""

from dataclasses import replace
from typing import Any

import numpy as np

from rgml_numba.core.validation import as_generator
from rgml_numba.core.values import Floats, Ints, Rows, Seed
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.data.subsets import groups_of
from rgml_numba.data.targets import Targets
from rgml_numba.methods.shared.training import UNLABELLED, Training, labelled_by_class, prepare, read_labels
from rgml_numba.metric.linear import SetAside

_MOST_ROWS, _ROWS_PER_FEATURE = 20_000, 16
_FEWEST_PER_CLASS = 12


def sampled_training(
    method: object, X: Rows, y: Any, sample_weight: Floats | None, accepts: tuple[type, ...], seed: Seed
) -> Training:
    """Like `prepare`, on a sample of the labelled rows without the wild ones. Its `y` is `Targets` or codes."""
    codes, classes = read_labels(method, y, len(X), accepts)
    groups, rng = groups_of(y, len(X)) if isinstance(y, Targets) else codes, as_generator(seed)
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    used = np.flatnonzero((groups != UNLABELLED) & (weights > 0))
    if not len(used):
        raise ValueError("every labelled row has a sample_weight of 0")
    absent = np.setdiff1d(np.arange(len(classes)), codes[used])
    used = used[class_sample(groups[used], max(_MOST_ROWS, _ROWS_PER_FEATURE * X.shape[1]), rng)]
    wild = find_wild_rows(np.asarray(X[used], np.float64), groups[used])
    wild_rows, used = used[wild], used[~wild]
    training = prepare(
        method, X[used], (y if isinstance(y, Targets) else codes)[used], weights[used], accepts, rng
    )
    if classes:
        labelled_by_class(training)  # refuses one class, and classes that all have one row
    set_aside = SetAside(
        tuple(wild_rows.tolist()), training.set_aside.columns, tuple(classes[k] for k in absent)
    )
    return replace(training, codes=dense(groups[used]), classes=classes, set_aside=set_aside)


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


def dense(codes: Ints) -> Ints:
    """The same classes in the same order, numbered from 0 with no gap."""
    numbers: Ints = np.cumsum(np.bincount(codes) > 0) - 1
    return numbers[codes]

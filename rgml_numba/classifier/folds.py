"""Merging the copies of a row, and dealing rows into folds so that none is judged by its own kin."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.cases import Cases, Labelling
from rgml_numba.core.values import Floats, Ints

_FEW_COPIES, _COMMON_SHARE = 10, 0.01
"""More equal rows than both of these are no copies, but a common value in a table of few possible rows."""


class Distinct(NamedTuple):
    """A table in which copies with one label are one row of their total weight, and the mean weight is 1.

    The rows are in order of value, with those of weight zero last. The user's row i is `places[i]`.
    """

    X: Floats
    labels: Labelling
    groups: Ints
    places: Ints


def merge_copies(cases: Cases) -> Distinct:
    """So a fit does not depend on the order of the rows, and a whole weight is the same as so many copies."""
    labels, n = cases.labels, len(cases.X)
    values = _value_ranks(cases.X)
    common = is_common(values)
    own = np.where(common, np.arange(n), -1)
    keys = np.column_stack([labels.weights == 0, values, labels.given, labels.verified, own])
    places = _value_ranks(keys)
    firsts = np.unique(places, return_index=True)[1]
    weights = np.bincount(places, labels.weights / labels.weights.max())
    # Rounded, so that weights in other units give the very same numbers.
    weights = (weights / weights[weights > 0].mean()).astype(np.float32).astype(np.float64)
    groups = np.where(common, n + places, values)
    if cases.groups is not None:
        groups = _joined(groups, np.unique(cases.groups, return_inverse=True)[1])
    merged = Labelling(labels.given[firsts], labels.verified[firsts], weights)
    return Distinct(np.ascontiguousarray(cases.X[firsts], np.float64), merged, groups[firsts], places)


def is_common(values: Ints) -> NDArray[np.bool_]:
    """Whether each row shares its number with too many others to be a copy."""
    return np.asarray(np.bincount(values)[values] > max(_FEW_COPIES, _COMMON_SHARE * len(values)))


def deal(labels: Labelling, groups: Ints, count: int, seed: int) -> tuple[Ints, Ints]:
    """Each row's part, of at most `count`, and its rank in a shuffle of its class.

    Groups are shuffled and then dealt class by class, each to the part that has the fewest rows so far.
    """
    codes, generator = labels.best, np.random.default_rng(seed)
    used = np.count_nonzero(labels.weights)
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    # Drawn for the rows of positive weight alone, which come first: the others must change nothing.
    draws = np.r_[generator.random(used), np.ones(len(codes) - used)]
    sizes = np.bincount(numbers[:used], minlength=len(firsts))
    loads, parts = [0] * count, np.zeros(len(firsts), np.int64)
    order = np.lexsort((draws[firsts], codes[firsts], -sizes))
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        parts[group] = part = loads.index(min(loads)) if size else 0
        loads[part] += size
    ranks, counts = np.empty_like(codes), np.bincount(codes)
    ranks[np.lexsort((draws, codes))] = np.arange(len(codes))
    return parts[numbers], ranks - (np.cumsum(counts) - counts)[codes]


def has_peers(labels: Labelling, folds: Ints) -> NDArray[np.bool_]:
    """Whether another fold holds a row of the same class, without which a row cannot be judged."""
    codes = labels.best
    counts = np.zeros((codes.max() + 1, folds.max() + 1))
    np.add.at(counts, (codes, folds), labels.weights > 0)
    elsewhere: NDArray[np.bool_] = counts.sum(axis=1)[codes] > counts[codes, folds]
    return elsewhere


def _value_ranks(table: NDArray[np.number]) -> Ints:
    """The rank of each row among the distinct rows, ordered by the first column, then the second, and so on."""
    ranks = np.zeros(len(table), np.int64)
    for column in table.T:
        if ranks.max() == len(table) - 1:
            break
        levels = np.unique(column, return_inverse=True)[1]
        ranks = np.unique(ranks * len(table) + levels, return_inverse=True)[1]
    return ranks


def _joined(first: Ints, second: Ints) -> Ints:
    """The smallest groups that hold each group of both kinds whole."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = coo_array((np.ones(len(first)), (first, offset + second)), shape=(size, size))
    return connected_components(links, directed=False)[1][first].astype(np.int64)

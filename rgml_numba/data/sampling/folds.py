"""Dealing rows into folds, so that classes are spread evenly and no row is tested on its own copy."""

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Ints

_FEW_COPIES, _COMMON_SHARE = 10, 0.01
"""More equal rows than both of these are no copies, but a common value in a table of few possible rows."""


def assign_folds(codes: Ints, count: int, rng: np.random.Generator, groups: Ints | None = None) -> Ints:
    """Each row's fold, of at most `count`. Rows with equal `groups` share one.

    Rows are shuffled and then dealt in turn, class by class. Groups are dealt likewise, the largest first, each
    to the fold that has the fewest rows so far.
    """
    draws = rng.random(len(codes))
    if groups is None:
        return np.argsort(np.lexsort((draws, codes))) % count
    _, firsts, numbers, sizes = np.unique(groups, return_index=True, return_inverse=True, return_counts=True)
    loads, folds = [0] * count, np.empty(len(firsts), np.int64)
    order = np.lexsort((draws[firsts], codes[firsts], -sizes))
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        folds[group] = fold = loads.index(min(loads))
        loads[fold] += size
    return folds[numbers]


def fold_groups(copies: Ints, groups: Ints | None = None) -> Ints:
    """The smallest groups that hold both a user's `groups` and the sets of `copies` whole.

    The rows of a common value are left apart, since they do speak for one another.
    """
    n = int(copies.max()) + 1
    sets = np.where(is_common(copies), n + np.arange(len(copies)), copies)
    if groups is None:
        return sets
    numbers = n + len(copies) + np.unique(groups, return_inverse=True)[1]
    return connected(sets, numbers, int(numbers.max()) + 1)[sets]


def is_common(copies: Ints) -> NDArray[np.bool_]:
    """Whether each row shares its number with too many others to be a copy."""
    return np.asarray(np.bincount(copies)[copies] > max(_FEW_COPIES, _COMMON_SHARE * len(copies)))


def connected(left: Ints, right: Ints, n: int) -> Ints:
    """A number for each of n items, shared by those that a chain of the pairs (left, right) connects."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(left)), (left, right)), shape=(n, n))
    return connected_components(links, directed=False)[1].astype(np.int64)

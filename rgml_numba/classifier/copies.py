"""Telling the copies of a row from rows that are equal by chance, and merging them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.experts.centroids import two_valued
from rgml_numba.classifier.labels import LabelledRows, Labelling
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.sampling.folds import fold_groups, is_common

FALSE_DISCOVERIES = 0.05
"""The share of the copies that may be expected to be unrelated rows, alike by chance."""


class DistinctRows(NamedTuple):
    """A table in which copies with one label are one row of their total weight, and the mean weight is 1.

    The rows are in order of value, with those of weight zero last. The user's row i is `places[i]`.
    """

    X: Floats
    labels: Labelling
    groups: Ints
    places: Ints


def merge_copies(data: LabelledRows) -> DistinctRows:
    """So a fit does not depend on the order of the rows, and a whole weight is the same as so many copies."""
    labels, n = data.labels, len(data.X)
    values = np.unique(data.X, axis=0, return_inverse=True)[1].ravel()
    apart = is_common(values) | is_ordinary(data.X, values)
    own = np.where(apart, np.arange(n), -1)
    keys = np.column_stack([labels.weights == 0, values, labels.given, labels.verified, own])
    firsts, places = map(np.ravel, np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:])
    weights = np.bincount(places, labels.weights / labels.weights.max())
    # Rounded, so that weights in other units give the very same numbers.
    weights = (weights / weights[weights > 0].mean()).astype(np.float32).astype(np.float64)
    groups = fold_groups(np.where(apart, n + own, values), data.groups)
    merged = Labelling(labels.given[firsts], labels.verified[firsts], weights)
    return DistinctRows(np.ascontiguousarray(data.X[firsts], np.float64), merged, groups[firsts], places)


def is_ordinary(X: Rows, values: Ints) -> NDArray[np.bool_]:
    """Whether each row repeats, but no more often than chance explains. Equal rows share a number in `values`.

    By chance, with independent variables, a row's count is a Poisson variable, which we know to be positive.
    Such rows are separate cases, as are the sales of one product, and they do speak for one another.
    """
    from scipy.special import gammainc

    firsts, counts = np.unique(values, return_index=True, return_counts=True)[1:]
    if not (repeats := counts > 1).any():
        return np.zeros(len(X), np.bool_)
    expected, chances = np.full(repeats.sum(), float(len(X))), np.ones(len(counts))
    for variable in _variables(X[firsts]):
        levels = np.unique(variable, return_inverse=True)[1]
        expected *= np.bincount(levels, counts)[levels[repeats]] / len(X)
    expected = expected.clip(np.finfo(np.float64).eps)
    chances[repeats] = gammainc(counts[repeats], expected) / gammainc(1, expected)
    # The more rows are alone, the less it costs to take a repeat for a copy. So each is also tested by itself,
    # and where hardly any row repeats, none needs a test.
    level = max(discovery_level(chances, len(chances)), FALSE_DISCOVERIES * np.sum(~repeats) / len(X))
    repeats &= len(X) - len(counts) > FALSE_DISCOVERIES * len(X)
    return np.asarray(repeats & (chances > level))[values]


def discovery_level(chances: Floats, n: int) -> float:
    """The chance up to which Benjamini and Hochberg's rule counts a discovery, from a sample of n tests."""
    allowed = FALSE_DISCOVERIES * np.arange(len(chances)) / len(chances)
    return float(allowed[np.sort(chances) <= allowed].max(initial=FALSE_DISCOVERIES / n))


def _variables(X: Rows) -> list[NDArray[np.generic]]:
    """The columns, with each run of 0/1 columns that exclude one another joined into one category again.

    What the category with the most levels decides, as a product does its price, is left out.
    """
    is_flag, categories = two_valued(X), [np.zeros(len(X), np.int64)]
    for column in np.flatnonzero(is_flag):
        if categories[-1][rows := X[:, column] > X[:, column].min()].any():
            categories.append(np.zeros(len(X), np.int64))
        categories[-1][rows] = categories[-1].max() + 1
    key = max(categories, key=np.max)
    firsts, levels = np.unique(key, return_index=True, return_inverse=True)[1:]
    others = [*categories, *(X[:, column] for column in np.flatnonzero(~is_flag))]
    return [key, *(variable for variable in others if (variable != variable[firsts[levels]]).any())]

"""Merging the copies of a row."""

from typing import NamedTuple

import numpy as np

from rgml_numba.classifier.labels import LabelledRows, Labelling
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.sampling.folds import fold_groups, is_common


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
    own = np.where(is_common(values), np.arange(n), -1)
    keys = np.column_stack([labels.weights == 0, values, labels.given, labels.verified, own])
    firsts, places = map(np.ravel, np.unique(keys, axis=0, return_index=True, return_inverse=True)[1:])
    weights = np.bincount(places, labels.weights / labels.weights.max())
    # Rounded, so that weights in other units give the very same numbers.
    weights = (weights / weights[weights > 0].mean()).astype(np.float32).astype(np.float64)
    groups = fold_groups(values, data.groups)
    merged = Labelling(labels.given[firsts], labels.verified[firsts], weights)
    return DistinctRows(np.ascontiguousarray(data.X[firsts], np.float64), merged, groups[firsts], places)

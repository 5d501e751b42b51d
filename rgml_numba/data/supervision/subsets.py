"""Any kind of `y` for some of the rows, and the groups of rows that it makes."""

from contextlib import suppress
from typing import Any

import numpy as np

from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.labels import encode_labels
from rgml_numba.data.supervision.weak import Supervision


def of_rows(y: Any, rows: Ints, n_rows: int) -> Any:
    """The `y` of `X[rows]`, for labels, other supervision or None."""
    return y.of_rows(rows, n_rows) if isinstance(y, Supervision) else None if y is None else y[rows]


def groups_of(y: Any, n_rows: int) -> Ints:
    """`Supervision.groups`, for labels and None too."""
    if isinstance(y, Supervision):
        return y.groups(n_rows)
    with suppress(ValueError):  # a method of the user's own may take none, or labels that ours refuse
        return encode_labels(y, n_rows)[0]
    return np.zeros(n_rows, np.int64)


def dense(codes: Ints) -> Ints:
    """The same classes in the same order, numbered from 0 with no gap."""
    numbers: Ints = (np.bincount(codes) > 0).cumsum() - 1
    return numbers[codes]


def means_by_code(rows: Floats, codes: Ints, weights: Floats) -> Floats:
    """The weighted mean of each class, which is exact where its rows are identical. The codes have no gap."""
    order, counts = codes.argsort(kind="stable"), np.bincount(codes)
    starts, ordered = counts.cumsum() - counts, np.asarray(rows.take(order, axis=0), np.float64)
    ordered -= (firsts := ordered.take(starts, axis=0)).repeat(counts, axis=0)
    ordered *= (weights / np.bincount(codes, weights)[codes]).take(order)[:, None]
    return np.asarray(firsts + np.add.reduceat(ordered, starts))

"""Any kind of `y` for some of the rows, and the groups of rows that it makes."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Ints, assemble, freeze
from rgml_numba.data.labels import encode_labels
from rgml_numba.data.supervision import PartlyLabelled, Supervision
from rgml_numba.data.targets import Continuous, Hierarchy, MultiLabel

_BINS = 8


def of_rows(y: Any, rows: Ints, n_rows: int) -> Any:
    """The `y` of `X[rows]`. Of pairs or larger tuples, it keeps those that lie wholly within `rows`."""
    if isinstance(y, PartlyLabelled):
        return PartlyLabelled([y.y[row] for row in rows.tolist()], y.unlabelled)
    if not is_about_tuples(y):
        return None if y is None else y[rows]
    place = np.full(n_rows, -1)
    place[rows[::-1]] = np.arange(len(rows))[::-1]
    fields = dict(vars(y))
    for name, positions in _tuples(y).items():
        within = (place[positions] >= 0).all(axis=1)
        fields[name] = freeze(place[positions[within]])
        if fields.get("weights") is not None:
            fields["weights"] = freeze(fields["weights"][within])
    if not len(rows_named_by(kept := assemble(type(y), **fields))):
        raise ValueError(f"none of the {type(y).__name__} lies within these rows")
    return kept


def groups_of(y: Any, n_rows: int) -> Ints:
    """A number for each row, which rows with the same target, or a near one, share. −1 stands for no target."""
    if isinstance(y, Continuous):
        values = y.values.reshape(n_rows, -1)[:, 0]
        return np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)
    if isinstance(y, MultiLabel):
        return np.unique(y.indicator, axis=0, return_inverse=True)[1].ravel()
    if isinstance(y, Hierarchy):
        return y.nodes()[:, -1]
    groups = np.zeros(n_rows, np.int64)
    if isinstance(y, PartlyLabelled):
        rows, labels = y.labelled(n_rows)
        groups[:], groups[rows] = -1, encode_labels(labels, len(rows))[0]
    elif isinstance(y, np.ndarray):
        with suppress(ValueError):  # a method of the user's own may take labels that ours refuse
            groups = encode_labels(y, n_rows)[0]
    return groups


def dense(codes: Ints) -> Ints:
    """The same classes in the same order, numbered from 0 with no gap."""
    numbers: Ints = np.cumsum(np.bincount(codes) > 0) - 1
    return numbers[codes]


def means_by_code(rows: Floats, codes: Ints, weights: Floats) -> Floats:
    """The weighted mean of each class. The codes have no gap."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    shares = weights / np.bincount(codes, weights)[codes]
    return np.add.reduceat((shares[:, None] * rows)[order], np.cumsum(counts) - counts)


def is_about_tuples(y: object) -> bool:
    """Whether y names pairs or larger tuples of rows, and has no entry for each row."""
    return isinstance(y, Supervision) and not isinstance(y, PartlyLabelled) and not hasattr(y, "__getitem__")


def rows_named_by(y: Supervision) -> Ints:
    """The rows that some tuple of y names, in order."""
    return np.unique(np.concatenate([positions.ravel() for positions in _tuples(y).values()]))


def _tuples(y: Supervision) -> dict[str, NDArray[Any]]:
    return {name: part for name, part in vars(y).items() if np.ndim(part) == 2}

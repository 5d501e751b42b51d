"""Notices about labels and columns that can be fitted, but are probably not what the user meant."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.validation import require_fixed_order
from rgml_numba.core.values import Floats
from rgml_numba.data.columns.cells import NUMBER, Cells
from rgml_numba.data.notices import notify
from rgml_numba.data.profile import FEW_ROWS, some_rows
from rgml_numba.data.supervision.labels import encode_labels
from rgml_numba.data.supervision.weak import index_of

_GLANCE = 24
_FEWEST_ROWS, _ROWS_PER_LEVEL = 20, 5
_LEAK, _RENAMED_LEAK = 0.02, 0.08
"""A give-away's errors, over those of guessing the commonest class: any column, or one level to a class."""


def notify_if_reordered(X: Any, **per_row: Any) -> None:
    """Rows are paired with these values by position, so X needs an order, and an index is likely to agree."""
    if hasattr(type(X), "collect") and any(values is not None for values in per_row.values()):
        require_fixed_order(X)
    if (own := index_of(X)) is None:
        return
    for name, values in per_row.items():
        if (index := index_of(values)) is None or len(index) != len(own) or index.equals(own):
            continue
        if index.isin(own).all() and own.isin(index).all():
            notify(
                f"the index of {name} is that of X in another order, but rows are paired by position: pass "
                f"{name}.loc[X.index] to pair them by index, or {name}.to_numpy() if the order is right"
            )


def notify_of_leaks(cells: Cells, y: Any) -> None:
    """Name each column whose value all but decides the label."""
    if not isinstance(y, np.ndarray) or len(cells) < _FEWEST_ROWS or cells.shape[1] < 2:
        return
    # Most measurements show at a glance that they vary within a class, which spares sorting them.
    alike = cells.values[(y[:FEW_ROWS] == y[:1]).nonzero()[0][:_GLANCE]]
    steady = ((alike[1:] != alike[:-1]).sum(axis=0) <= _GLANCE // 3).tolist()
    if not (suspects := [j for j, kind in enumerate(cells.header.kinds) if kind != NUMBER or steady[j]]):
        return
    rows = some_rows(len(y))
    codes, classes = encode_labels(y[rows], n_rows := len(y[rows]))
    guessing = len(codes) - np.bincount(codes).max()
    for j in suspects:
        size = len(np.unique(values := cells.values[rows, j]))
        # A measurement that separates the classes is a good feature.
        most = len(classes) + np.isnan(values).any() if cells.header.kinds[j] == NUMBER else n_rows
        if not 2 <= size <= min(most, n_rows / _ROWS_PER_LEVEL):
            continue
        errors = _errors_by_level(values, codes, len(classes))
        if guessing >= _ROWS_PER_LEVEL and errors <= guessing * (
            _RENAMED_LEAK if size == len(classes) else _LEAK
        ):
            notify(
                f"column {cells.header.names[j]!r} alone gives the label away, in "
                f"{1 - errors / len(codes):.0%} of rows. If it was derived from the label, ignore it: it "
                "flatters every score and blinds an audit",
                ("leak", cells.header.names[j]),
            )


def _errors_by_level(values: Floats, codes: NDArray[Any], class_count: int) -> int:
    """The rows whose label is not the commonest of their level."""
    found, levels = np.unique(values, return_inverse=True)
    table = np.bincount(levels * class_count + codes, minlength=len(found) * class_count)
    return len(codes) - int(table.reshape(-1, class_count).max(axis=1).sum())

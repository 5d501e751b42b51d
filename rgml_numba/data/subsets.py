"""Any kind of `y`, for some of the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Ints, assemble, freeze
from rgml_numba.data.supervision import PartlyLabelled, Supervision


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


def is_about_tuples(y: object) -> bool:
    """Whether y names pairs or larger tuples of rows, and has no entry for each row."""
    return isinstance(y, Supervision) and not isinstance(y, PartlyLabelled) and not hasattr(y, "__getitem__")


def rows_named_by(y: Supervision) -> Ints:
    """The rows that some tuple of y names, in order."""
    return np.unique(np.concatenate([positions.ravel() for positions in _tuples(y).values()]))


def _tuples(y: Supervision) -> dict[str, NDArray[Any]]:
    return {name: part for name, part in vars(y).items() if np.ndim(part) == 2}

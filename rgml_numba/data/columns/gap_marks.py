"""Numbers that stand for no value, such as −999: they repeat, and lie far beyond the rest of their column."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.values import Floats, Rows
from rgml_numba.data.columns.cells import spell_number
from rgml_numba.data.notices import notify
from rgml_numba.data.profile import MANY_ROWS, some_rows

_FEWEST_ROWS, _LEAST_SHARE = 3, 0.02
"""A far value in fewer rows is a wild one, which a robust method sets aside."""
_MOST_AT_ONE_END, _MANY_VALUES = 6, 10
_PROBED_ROWS = 256
_NINES = re.compile(r"-?9+[6-9](\.9+)?")
"""The customary codes, such as 99, −999, 999.9, 9998."""


def gap_marks(values: Floats) -> tuple[float, ...]:
    """The marks among a column's numbers, judged on a bounded sample. 0 is never one."""
    values = values if len(values) <= MANY_ROWS else values[some_rows(len(values), MANY_ROWS)]
    known = values[~np.isnan(values)].astype(np.float64)
    distinct, counts = np.unique(known, return_counts=True)
    common = counts >= max(_FEWEST_ROWS, _LEAST_SHARE * len(known))
    marks = _at_one_end(distinct, common) + _at_one_end(distinct[::-1], common[::-1])
    return tuple(sorted(float(spell_number(mark)) for mark in marks))


def _at_one_end(distinct: Floats, common: NDArray[np.bool_]) -> list[float]:
    """The common values in the longest run, at the start of the sorted ones, that is far from all others."""
    for size in range(min(_MOST_AT_ONE_END, len(distinct) - 2), 0, -1):
        if common[:size].any() and all(_is_far(value, distinct[size:]) for value in distinct[:size].tolist()):
            return distinct[:size][common[:size]].tolist()  # type: ignore[no-any-return]
    return []


def _is_far(value: float, rest: Floats) -> bool:
    """The unit is how far the rest reaches toward the value from its middle, so a heavy tail or a cap is near.

    The more that the value looks like a code, the nearer it may lie.
    """
    edge = float(rest[0])
    distance, reach = abs(value - edge), abs(edge - float(rest[len(rest) // 2]))
    is_nines = _NINES.fullmatch(spell_number(value)) is not None
    if len(rest) < _MANY_VALUES:
        return is_nines and distance > 10 * reach
    if value < 0 <= edge and value.is_integer():
        return distance > max(1, reach / 8)
    return value != 0 and distance > (2 if is_nines else 10) * reach


def marks_by_column(X: Rows) -> dict[int, tuple[float, ...]]:
    """`gap_marks` of each column that has any, at next to no cost for an ordinary finite matrix."""
    probe = X if len(X) <= _PROBED_ROWS else _probe(X)
    if not _screen()(np.ascontiguousarray(probe, np.float64), signs := np.empty(X.shape[1] + 8)):
        return {}
    suspects = np.flatnonzero(signs[: X.shape[1]] > 0).tolist()
    return {column: marks for column in suspects if (marks := gap_marks(X[:, column]))}


def _probe(X: Rows) -> Rows:
    """`take` is quicker than indexing, but copies the whole of any other layout."""
    rows = some_rows(len(X), _PROBED_ROWS)
    return X.take(rows, axis=0) if X.flags.c_contiguous else X[rows]


@cache
def _screen() -> Callable[[Floats, Floats], bool]:
    """Imported on first use, since a process that only transforms need not load Numba."""
    from rgml_numba.data.columns.gap_screen import find_suspects

    return find_suspects


def notify_of_marks(X: Rows) -> None:
    """A plain array has no gaps, so its marks can only be pointed out."""
    if found := marks_by_column(X):
        places = in_columns({column: map(spell_number, marks) for column, marks in found.items()})
        notify(
            f"used as numbers, although they repeat far from all other values: {places}. If they stand for "
            "gaps, pass X as a data frame, in which they are read as gaps (numbers= of rg.Columns vouches for "
            "a column's values)",
            "gap marks",
        )


def in_columns(marks: Mapping[Any, Iterable[str]]) -> str:
    """The marks of the first few columns, in words."""
    places = [f"{' and '.join(texts)} in column {name!r}" for name, texts in marks.items()]
    return ", ".join(places[:8]) + (f" and marks in {len(places) - 8:,} more" if len(places) > 8 else "")

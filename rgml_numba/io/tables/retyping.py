"""The types that a table's columns get in a format that has types."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.io.tables.cells import Notation, first_ambiguous, to_numbers

# Leading zeros and telephone numbers.
_CODE = r"^[-+−]?0[0-9]|^\+[0-9 ]{7,}$"
_LONGER_THAN_A_FLOAT = r"^[-+−]?[0-9]{16}"


def from_sheet(values: Sequence[Any], may_mix: bool) -> pa.Array | None:
    """A sheet's column in its own type, if its cells have only one or the output is a sheet too."""
    kinds = {*map(type, values)} - {type(None)}
    with suppress(pa.ArrowException, OverflowError):
        if kinds <= {int, float} or kinds in ({str}, {bool}, {datetime}, {time}):
            return pa.array(values)
        if may_mix:
            return mixed(values)
    return None


def from_text(cells: pa.Array, notation: Notation | None, marks: Collection[str]) -> pa.Array | None:
    """The numbers of a column whose other cells are all among the `marks` for a gap, unless they are codes.

    With no `notation`, the decimal mark is in doubt.
    """
    is_number = pc.match_substring_regex(cells, (notation or Notation()).pattern)
    written, others = pc.if_else(is_number, cells, None), cells.filter(pc.invert(is_number))
    if (
        len(others) == len(cells)
        or not {*pc.unique(pc.utf8_lower(others)).to_pylist()} <= {*marks}
        or _any_matches(written, _CODE)
        or (notation is None and first_ambiguous(cells) is not None)
    ):
        return None
    with suppress(pa.ArrowInvalid):
        return written.cast(pa.int64())
    numbers = to_numbers(written, notation or Notation())
    if np.isinf(numbers).any() or _any_matches(written, _LONGER_THAN_A_FLOAT):
        return None
    return pa.array(numbers, from_pandas=True)


def keeps_apart(numbers: pa.Array, cells: pa.Array) -> bool:
    """Whether cells that differ have numbers that differ."""
    return len(pc.unique(numbers.drop_null())) == len(pc.unique(cells.filter(numbers.is_valid())))


def mixed(values: Sequence[Any]) -> pa.Array:
    """A column for a sheet, in which each cell has a type of its own."""
    kinds = [*dict.fromkeys(map(type, values))]
    fields = [pa.array([value if type(value) is kind else None for value in values]) for kind in kinds]
    return pa.UnionArray.from_sparse(pa.array([kinds.index(type(v)) for v in values], pa.int8()), fields)


def _any_matches(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

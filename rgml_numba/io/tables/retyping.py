"""The types that a table's columns get in a format that has types."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.data.amounts import amounts_in, as_numbers
from rgml_numba.data.cells import Notation
from rgml_numba.io.tables.cells import as_column

# Leading zeros, telephone numbers, and true or false.
_NO_NUMBER = re.compile(r"^[-+−]?0[0-9]|^\+[0-9 ]{7,}$|[eE]$")
_LONGER_THAN_A_FLOAT = re.compile(r"[-+−]?[0-9]{16}")


def from_sheet(values: Sequence[Any], may_mix: bool) -> pa.Array | None:
    """A sheet's column in its own type, if its cells have only one or the output is a sheet too."""
    kinds = {*map(type, values)} - {type(None)}
    with suppress(pa.ArrowException, OverflowError):
        if kinds <= {int, float} or kinds in ({str}, {bool}, {datetime}, {time}):
            return pa.array(values)
        if may_mix:
            return mixed(values)
    return None


def from_text(
    cells: pa.Array, notation: Notation, shown: str, marks: Collection[str], is_measured: bool
) -> pa.Array | None:
    """The numbers of a column whose other cells are all among the `marks` for a gap, unless they are codes.

    Outside a measurement, 1,234 may be a list and 1.10 another version than 1.1.
    """
    column = as_column("", cells)
    found, is_gap = amounts_in(column.levels), np.array([text.lower() in marks for text in column.levels], bool)
    texts = [*compress(column.levels, ~is_gap)]
    if (
        not texts
        or (found.units != "").any()
        or any(map(_NO_NUMBER.search, texts))
        or np.isnan(found.values[~is_gap]).any()
    ):
        return None
    with suppress(pa.ArrowInvalid):
        return pc.if_else(pc.is_in(cells, pa.array(texts)), cells, None).cast(pa.int64())
    column = column._replace(values=np.where(np.append(is_gap, True)[column.codes], np.nan, column.values))
    with suppress(ValueError):
        numbers = as_numbers(column, notation, shown)
        is_faithful = len(np.unique(found.values[~is_gap])) == len(texts) and {*found.marks} <= {
            "",
            notation.decimal or shown or ".",
        }
        if (is_measured or is_faithful) and not any(map(_LONGER_THAN_A_FLOAT.match, texts)):
            return pa.array(numbers, from_pandas=True)
    return None


def mixed(values: Sequence[Any]) -> pa.Array:
    """A column for a sheet, in which each cell has a type of its own."""
    kinds = [*dict.fromkeys(map(type, values))]
    fields = [pa.array([value if type(value) is kind else None for value in values]) for kind in kinds]
    return pa.UnionArray.from_sparse(pa.array([kinds.index(type(v)) for v in values], pa.int8()), fields)

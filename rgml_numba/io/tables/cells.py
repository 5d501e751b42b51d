"""Arrow's columns as the cells that `data` gives a meaning."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rgml_numba.core.values import Floats
from rgml_numba.data.columns.amounts import shown_marks
from rgml_numba.data.columns.cells import NUMBER, STRING, Cells, Column
from rgml_numba.data.columns.frames import read_frame
from rgml_numba.data.columns.kinds import FEW

_NULLS = pa.array(["", "NA", "NaN", "?"])


def is_numeric(kind: pa.DataType) -> bool:
    """Whether cells of this type are numbers already."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return pa.types.is_null(kind) or any(test(kind) for test in tests)


def plain(cells: pa.Array) -> pa.Array:
    """One type for each kind of value. Text is trimmed, and categories with no order are decoded."""
    if pa.types.is_dictionary(cells.type) and not cells.type.ordered:
        cells = cells.dictionary_decode()
    if cells.type in (pa.string(), pa.large_string(), pa.string_view()):
        return pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return cells.cast(pa.float32()) if cells.type == pa.float16() else cells


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as a person would write them, where Arrow would give the integers or bytes underneath."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    extension = getattr(cells.type, "extension_name", "")
    if not (extension or pa.types.is_duration(cells.type)):
        with suppress(pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and raw bytes
            return cells.cast(pa.string())
    values = cells.to_pandas() if extension.startswith("pandas.") else cells.to_pylist()
    return pa.array([*map(str, values)], pa.string(), mask=np.asarray(cells.is_null()))


def as_column(name: str, cells: pa.Array) -> Column:
    """A column of any type as its text."""
    is_empty = pc.is_null(cells, nan_is_null=True)
    text = as_text(cells)
    coded = pc.dictionary_encode(pc.if_else(pc.or_kleene(is_empty, pc.equal(text, "")), None, text))
    return Column(name, STRING, _as_floats(coded.indices), tuple(coded.dictionary.to_pylist()))


def as_cells(names: Sequence[str], columns: Sequence[pa.Array], marks: Mapping[str, str]) -> Cells:
    """The cells of a table. Arrow reads plain numbers whose decimal `marks` are known, as it is quicker."""

    def column(name: str, cells: pa.Array) -> Column:
        if cells.type == pa.string() and name in marks and (numbers := _numbers(cells, marks[name])):
            cells = numbers
        if pa.types.is_floating(cells.type):
            return Column(name, NUMBER, _as_floats(cells))
        if cells.type == pa.string() or isinstance(cells.type, pa.BaseExtensionType):
            return as_column(name, cells)
        (found,) = read_frame(pa.table([cells], [name])).columns()
        return found

    return Cells.of(map(column, names, columns), named=True)


def first_cells(names: Sequence[str], columns: Sequence[pa.Array]) -> Cells:
    """`as_cells` before any mark is known: the first cells of a varied column may show its own."""
    texts = {name: cells for name, cells in zip(names, columns, strict=True) if cells.type == pa.string()}
    tops = {name: cells[:32].drop_null().unique().to_pylist() for name, cells in texts.items()}
    marks = shown_marks({name: top for name, top in tops.items() if len(top) > FEW})
    cells = as_cells(names, columns, marks)
    kinds = zip(names, cells.header.kinds, strict=True)
    commas = tuple((name, ",", "") for name, kind in kinds if kind == NUMBER and marks.get(name) == ",")
    return Cells.of(cells.columns(), True, commas) if commas else cells


def _numbers(cells: pa.Array, decimal: str) -> pa.Array | None:
    """None unless all are digits with just this decimal mark, or with none if it is empty."""
    cells = pc.if_else(pc.is_in(cells, _NULLS), None, cells)
    if decimal != "." and pc.any(pc.match_substring(cells, ".")).as_py():
        return None
    with suppress(pa.ArrowInvalid):
        return (pc.replace_substring(cells, ",", ".") if decimal == "," else cells).cast(pa.float64())
    return None


def _as_floats(numbers: pa.Array) -> Floats:
    return np.asarray(numbers.cast(pa.float64()).to_numpy(zero_copy_only=False))

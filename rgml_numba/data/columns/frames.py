"""Data frames of any library, as `Cells`. narwhals is imported only when NumPy cannot read the frame itself."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import MAXYEAR, MINYEAR, UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, cast

import numpy as np

from rgml_numba.core.validation import in_memory, require_fixed_order
from rgml_numba.data.columns.cells import (
    CATEGORY,
    DATE,
    NUMBER,
    ORDERED,
    OTHER,
    STRING,
    Cells,
    Column,
    Header,
    common_order,
    require_distinct,
    spell_number,
)
from rgml_numba.data.rows import as_rows
from rgml_numba.data.supervision.labels import is_gap

_EPOCH, _MICROSECOND, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1), 86400e6
_NUMPY_TIMES = frozenset((np.datetime64, np.timedelta64))
_WHOLE_TYPES = frozenset((int, bool, np.int64, np.int32, np.bool_))
LONG = 2.0**53


def is_frame(X: object) -> bool:
    """Whether X has named columns."""
    return type(X) is not np.ndarray and (isinstance(X, Cells) or hasattr(type(X), "columns"))


def names_of(X: Any) -> tuple[tuple[str, ...], bool]:
    """A frame's column names as text, and whether they were text already."""
    if isinstance(X, Cells):
        return X.header.names, X.header.named
    if hasattr(type(X), "collect"):
        given = X.collect_schema().names()
    else:
        given = X.column_names if hasattr(type(X), "column_names") else X.columns
    given = given.tolist() if hasattr(given, "tolist") else given  # a pandas index is slow to iterate
    return tuple(map(str, given)), all(issubclass(kind, str) for kind in {*map(type, given)})


def read_frame(X: Any, wanted: Collection[str] | None = None) -> Cells:
    """A frame's cells. Columns that are not `wanted` may be left unread, as gaps of kind "other"."""
    if isinstance(X, Cells):
        return X
    if not hasattr(type(X), "collect"):  # a polars query needs an order only where its rows are paired
        require_fixed_order(X)
    names, named = names_of(X)
    if hasattr(type(X), "to_numpy") and all(map(_is_plain_number, kinds := {*getattr(X, "dtypes", [None])})):
        values = as_rows(X.to_numpy())
        if all(getattr(kind, "kind", "f") == "f" for kind in kinds) or _are_exact(values):
            return Cells(Header.of_numbers(names, named), values)

    import narwhals.stable.v2 as nw

    require_distinct(names, names)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    elif not isinstance(frame, nw.DataFrame):
        if not hasattr(X, "__arrow_c_stream__"):
            return read_array(X, names, named)
        frame = nw.from_arrow(X, backend="pyarrow")
    if 0 in frame.shape:
        raise ValueError(f"X is empty: it has shape {frame.shape}")
    types = frame.schema.values()
    if all(kind.is_float() for kind in types) and not (values := frame.to_numpy()).dtype.hasobject:
        return Cells(Header.of_numbers(names, named), values)
    unread = np.full(len(frame), np.nan)
    columns = [
        _read_series(name, series, kind) if wanted is None or name in wanted else Column(name, OTHER, unread)
        for name, series, kind in zip(names, frame.iter_columns(), types, strict=True)
    ]
    return Cells.of(columns, named)


def _is_plain_number(kind: Any) -> bool:
    return kind.kind in "fiu" if isinstance(kind, np.dtype) else hasattr(kind, "is_float") and kind.is_float()


def _are_exact(numbers: Any) -> bool:
    """Whether floats hold these integers. Longer ones are kept as text, since they may be codes."""
    return not (numbers.max() >= LONG or numbers.min() <= -LONG)


def read_array(X: Any, names: Sequence[str] | None = None, named: bool = False) -> Cells:
    """An array's cells, which need not be numbers. Without `names`, its columns are named by position."""
    array = np.asarray(X := in_memory(X), object if isinstance(X, list | tuple) else None)
    if array.ndim != 2 or array.dtype.kind not in "OU" or not array.size:
        array = as_rows(X)
    names = tuple(map(str, range(array.shape[1])) if names is None else names)
    if array.dtype.kind in "fb" or (array.dtype.kind in "iu" and _are_exact(array)):
        return Cells(Header.of_numbers(names, named), array)
    return Cells.of([read_objects(*column) for column in zip(names, array.T.tolist(), strict=True)], named)


def _read_series(name: str, series: Any, kind: Any) -> Column:
    import narwhals.stable.v2 as nw

    if kind.is_float() or kind.is_integer() or kind == nw.Boolean:
        values = (series.cast(nw.Float64) if type(kind) in (nw.Int128, nw.UInt128) else series).to_numpy()
        values = (series.cast(nw.Float64).to_numpy() if values.dtype.hasobject else values).astype(np.float64)
        if not kind.is_integer() or not (np.abs(values) >= LONG).any():
            return Column(name, NUMBER, values)
    if kind in (nw.Date, nw.Datetime, nw.Duration):
        if getattr(kind, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        known, days = ~series.is_null().to_numpy().astype(bool), np.full(len(series), np.nan)
        times = series.drop_nulls().to_numpy()
        spans = (
            times.astype("m8[us]") if kind == nw.Duration else times.astype("M8[us]") - np.datetime64(0, "us")
        )
        days[known] = spans / np.timedelta64(1, "D")
        return Column(name, NUMBER if kind == nw.Duration else DATE, days)
    if kind not in (nw.Enum, nw.Categorical):
        return read_objects(name, series.to_list())
    order = kind.categories if kind == nw.Enum else None
    if series.implementation.is_pyarrow() and nw.is_ordered_categorical(series):
        order = common_order([chunk.dictionary.to_pylist() for chunk in series.to_native().chunks])
    return _with_levels(name, ORDERED if order else CATEGORY, *_factorised(series.to_list(), order or ()))


def read_objects(name: str, cells: list[Any]) -> Column:
    """Python values: numbers, durations or dates if all are, and otherwise their text."""
    try:
        distinct, codes = _factorised(cells)
    except TypeError:  # lists, arrays or dictionaries
        return Column(name, OTHER, np.full(len(cells), np.nan))
    if not _NUMPY_TIMES.isdisjoint(map(type, distinct)):
        distinct = [c.astype(f"{c.dtype.char}8[us]").item() if type(c) in _NUMPY_TIMES else c for c in distinct]
    present = [cell for cell in distinct if not is_gap(cell)]
    if all(map(_is_float_enough, present)):
        return Column(name, NUMBER, np.array([np.nan if is_gap(c) else float(c) for c in distinct])[codes])
    are_spans = all(isinstance(cell, timedelta) for cell in present)
    if are_spans or all(isinstance(cell, date) or hasattr(cell, "start_time") for cell in present):
        kind = NUMBER if are_spans else DATE
        return Column(name, kind, np.array([np.nan if is_gap(c) else _days_of(c) for c in distinct])[codes])
    return _with_levels(name, STRING, distinct, codes)


def read_object(cell: Any) -> tuple[str, float, tuple[str, ...]]:
    """The kind, value and levels that `read_objects` gives a lone cell. Common types need no array."""
    if type(cell) is str and cell.strip():
        return STRING, 0.0, (cell,)
    if isinstance(cell, float) or (type(cell) in _WHOLE_TYPES and -LONG < cell < LONG):
        return NUMBER, cell, ()
    if cell is None:
        return NUMBER, np.nan, ()
    if isinstance(cell, date) and not is_gap(cell):
        return DATE, _days_of(cell), ()
    _, kind, values, levels = read_objects("", [cell])
    return kind, values[0], levels


def _is_float_enough(cell: Any) -> bool:
    is_long = isinstance(cell, Integral | Decimal) and not -LONG < cast(int, cell) < LONG
    return isinstance(cell, Real | Decimal | np.bool_) and not is_long


def _with_levels(name: str, kind: str, distinct: list[Any], codes: Any) -> Column:
    present = np.array([not is_gap(cell) for cell in distinct])
    levels = tuple(_spelled(cell) for cell, kept in zip(distinct, present.tolist(), strict=True) if kept)
    return Column(name, kind, np.where(present, np.cumsum(present) - 1, np.nan)[codes], levels)


def _factorised(cells: list[Any], first: Iterable[Any] = ()) -> tuple[list[Any], Any]:
    """The distinct cells in order of appearance, and each cell's position among them."""
    place = defaultdict[Any, int](None, {cell: code for code, cell in enumerate(first)})
    place.default_factory = place.__len__
    codes = np.fromiter(map(place.__getitem__, cells), np.int64, len(cells))
    return list(place), codes


def _spelled(cell: Any) -> str:
    return spell_number(float(cell)) if isinstance(cell, float | np.floating) else str(cell)


def _days_of(moment: date | timedelta) -> float:
    """Days, since 1970 for a date. A time with no zone is taken as UTC, whatever the machine's own."""
    if isinstance(moment, timedelta):
        return moment // _MICROSECOND / _DAY
    moment = getattr(moment, "start_time", moment)  # a pandas period
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    elif MINYEAR <= moment.year <= MAXYEAR:
        moment = datetime.combine(moment, moment.timetz())  # a pandas timestamp's arithmetic is slow
    return _days_of((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH)

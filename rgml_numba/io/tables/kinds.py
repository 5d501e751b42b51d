"""What a column holds, as far as reading it goes. The schema tells categories from dates and text."""

import re
from contextlib import suppress
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rgml_numba.core.values import Floats
from rgml_numba.data.choosing import fit_schema, named_as_id
from rgml_numba.data.columns import Columns
from rgml_numba.data.encodings import Number
from rgml_numba.data.frames import read_frame
from rgml_numba.data.notices import gathered
from rgml_numba.data.schema import Schema
from rgml_numba.io.tables.cells import Notation, as_text, numbers_and_words, to_numbers, unit_of, without_unit
from rgml_numba.io.tables.source import Source

_COUNTER_NAME = re.compile(r"(?i)#|index|idx|key|(.*[\W_])?(row|line|no|nr|num|number|code)\.?")
# What pandas and R call an index that has been through a file.
_INDEX_NAME = re.compile(r"(?i)unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1")
_RESET_INDEX_NAME = re.compile(r"(?i)index|level_\d|unnamed: \d+")
_FEW = 20


class Kind(Enum):
    """For a column that is not a feature, the value says why."""

    NUMBER = "numbers"
    WORDS = "words"
    ID = "being ids (--use overrides this)"
    INDEX = "being a saved index (--use overrides this)"
    MIXED = "being numbers among a few words (--gap WORD if a word is no value, or else --category)"
    NESTED = "being lists, records or bytes"
    EXTRA = "being outside the matrix (--use overrides this)"
    EMPTY = "being empty at the top of the table (--use overrides this)"


FEATURES = (Kind.NUMBER, Kind.WORDS)


def kind_of(source: Source, column: int, cells: pa.Array) -> Kind:
    """The kind of a column, from its name and a sample of its cells."""
    name, content = source.header[column], content_of(cells)
    if content is Kind.EMPTY:
        return content
    if source.most_features is not None:
        if column >= source.most_features:
            return Kind.EXTRA
    elif name in source.index or _INDEX_NAME.fullmatch(name) or _precedes_the_names(source, column):
        return Kind.INDEX
    if content is Kind.WORDS:
        hardly_repeats = 2 * len(pc.unique(as_text(cells))) > len(cells)
        return Kind.ID if named_as_id(name) and hardly_repeats else content
    if content is not Kind.NUMBER or (values := whole_numbers(cells)) is None:
        return content
    steps = np.diff(values)
    if _RESET_INDEX_NAME.fullmatch(name) and 2 * np.sum(steps == 1) > len(steps):
        return Kind.INDEX
    is_id = named_as_id(name) or (
        len(np.unique(values)) == len(cells) > 1
        and (
            _COUNTER_NAME.fullmatch(name)
            or (len(values) >= 10 and np.ptp(values) == len(values) - 1)
            or (len(values) >= 30 and np.all(steps > 0))
        )
    )
    return Kind.ID if is_id else Kind.NUMBER


def content_of(cells: pa.Array) -> Kind:
    """The kind that the cells alone suggest."""
    kind = cells.type
    if pa.types.is_nested(kind) or "binary" in str(kind):
        return Kind.NESTED
    numbers, words = numbers_and_words(cells)
    if not len(words):
        return Kind.NUMBER if len(numbers) else Kind.EMPTY
    if not pa.types.is_string(kind):
        return Kind.WORDS
    n_words = len(pc.unique(words))
    if len(words) > len(numbers):
        if n_words <= 3 and len(pc.unique(numbers)) > _FEW:
            return Kind.MIXED
        is_varied = n_words > min(_FEW, max(3, len(words) // 2))
        others = numbers_and_words(without_unit(words, unit))[1] if (unit := unit_of(cells)) else words
        return Kind.NUMBER if is_varied and not len(others) else Kind.WORDS
    # 0, 1, 2 and "3+" are categories, and tickets are codes. Among measurements a word is a slip.
    is_common = len(words) >= max(2, len(numbers) / _FEW)
    return Kind.WORDS if is_common and (len(pc.unique(numbers)) <= _FEW or n_words > _FEW) else Kind.NUMBER


def trial_schema(X: pa.Table, columns: Columns) -> Schema | None:
    """The schema of the first rows, which tells what is a gap and in which columns one does harm."""
    with gathered(), suppress(ValueError):  # the fit will say what is wrong
        return fit_schema(read_frame(X), Columns(columns.categories, columns.numbers))
    return None


def marked_columns(schema: object) -> list[Number]:
    """The columns in which a schema reads some far value, such as −999, as a gap."""
    return [column for column in getattr(schema, "encodings", ()) if isinstance(column, Number) and column.gaps]


def gaps_in(X: pa.Table, schema: object) -> list[NDArray[np.bool_]]:
    """Which cells of each feature are gaps."""
    gaps = {name: np.asarray(pc.is_null(X[name], nan_is_null=True)) for name in X.column_names}
    for column in marked_columns(schema):
        (cells,) = read_frame(X.select([column.name])).columns()
        gaps[column.name] = np.isnan(column.unmarked(column.measure(cells)))
    return [*gaps.values()]


def whole_numbers(cells: pa.Array) -> Floats | None:
    """The numbers among the cells, if all of them are whole in any notation."""
    values = to_numbers(cells, Notation())
    values = values[np.isfinite(values)]
    return None if np.any(values % 1) or len(values) < max(1, len(numbers_and_words(cells)[0])) else values


def _precedes_the_names(source: Source, column: int) -> bool:
    """Whether the column has no name, nor has any before it, in a table whose later columns do."""
    return not any(source.header[: column + 1]) and bool(source.header[-1])

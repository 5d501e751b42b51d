"""A table as the commands get it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.core.values import Ints
from rgml_numba.data.columns import Columns


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that were kept, in the order of the file."""

    X: pa.Table
    """The features, typed for the schema, with their gaps."""
    columns: Columns | None
    """What the options say about the features, for `fit`. A model knows this already."""
    y: NDArray[Any]
    """Integers or text, and empty if no label was sought. Other targets keep the file's columns."""
    label_names: tuple[str, ...]
    apart: dict[str, NDArray[Any]]
    """The columns of `Options.apart`, read like labels, with None for an empty cell."""
    cells: dict[str, pa.Array]
    """Every column as it is written."""
    carried_names: tuple[str, ...]
    row_numbers: Ints
    """From 1, counting titles, the header and blank rows, as an editor or a spreadsheet does."""

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The names of `X`."""
        return tuple(self.X.column_names)

    @property
    def label_name(self) -> str | None:
        """The label's column, or its columns with commas between."""
        return ",".join(self.label_names) or None

    @property
    def carried(self) -> dict[str, pa.Array]:
        """The cells that are neither features nor labels."""
        return {name: self.cells[name] for name in self.carried_names}

    def take(self, rows: NDArray[Any]) -> "Table":
        """The rows at these positions."""
        return _joined(
            [self], lambda parts: parts[0][rows], lambda parts: parts[0].take(rows), self.X.take(rows)
        )


def concatenate(chunks: Sequence[Table]) -> Table:
    """The chunks of one table, joined."""
    X = pa.concat_tables([chunk.X for chunk in chunks])
    return _joined(chunks, np.concatenate, lambda parts: pa.chunked_array(parts).combine_chunks(), X)


def _joined(
    tables: Sequence[Table], arrays: Callable[..., Any], cells: Callable[..., Any], X: pa.Table
) -> Table:
    first = tables[0]
    return replace(
        first,
        X=X,
        y=arrays([table.y for table in tables]) if first.label_names else first.y,
        apart={name: arrays([table.apart[name] for table in tables]) for name in first.apart},
        cells={name: cells([table.cells[name] for table in tables]) for name in first.cells},
        row_numbers=arrays([table.row_numbers for table in tables]),
    )

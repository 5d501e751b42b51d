"""A table as the commands get it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rgml_numba.core.values import Ints
from rgml_numba.data.columns.cells import Cells, stack
from rgml_numba.data.columns.options import Columns


@dataclass(frozen=True, eq=False)
class Table:
    """The rows that were kept, in the order of the file."""

    X: Cells
    """The features, under a model's names for them."""
    columns: Columns | None
    """What the options say about the features, for `fit`. A model knows this already."""
    y: NDArray[Any]
    """Integers or text, and of no column if no label was sought. Other targets keep the file's columns."""
    label_names: tuple[str, ...]
    apart: dict[str, NDArray[Any]]
    """The columns of `Options.apart`, read like labels, with None for an empty cell."""
    cells: dict[str, pa.Array]
    """Every column as it is written."""
    feature_names: tuple[str, ...]
    """The names in `cells` of the columns of `X`."""
    row_numbers: Ints
    """From 1, counting titles, the header and blank rows, as an editor or a spreadsheet does."""

    @property
    def label_name(self) -> str | None:
        """The label's column, or its columns with commas between."""
        return ",".join(self.label_names) or None

    @property
    def carried(self) -> dict[str, pa.Array]:
        """The cells that are neither features nor labels."""
        used = {*self.feature_names, *self.label_names}
        return {name: cells for name, cells in self.cells.items() if name not in used}

    def take(self, rows: NDArray[Any]) -> "Table":
        """The rows at these positions."""
        apart = {name: cells[rows] for name, cells in self.apart.items()}
        cells = {name: cells.take(rows) for name, cells in self.cells.items()}
        return replace(
            self, X=self.X[rows], y=self.y[rows], apart=apart, cells=cells, row_numbers=self.row_numbers[rows]
        )


def concatenate(chunks: Sequence[Table]) -> Table:
    """The chunks of one table, joined."""
    first = chunks[0]
    return replace(
        first,
        X=stack([chunk.X for chunk in chunks]),
        y=np.concatenate([chunk.y for chunk in chunks]),
        apart={name: np.concatenate([chunk.apart[name] for chunk in chunks]) for name in first.apart},
        cells={name: pa.concat_arrays([chunk.cells[name] for chunk in chunks]) for name in first.cells},
        row_numbers=np.concatenate([chunk.row_numbers for chunk in chunks]),
    )

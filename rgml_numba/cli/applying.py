"""What `transform`, `predict` and `similar` share: a saved model applied to a table, a chunk at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgml_numba.cli.files import open_data, read_chunks, with_carried
from rgml_numba.cli.options import Data
from rgml_numba.io.tables.options import Missing

if TYPE_CHECKING:
    from rgml_numba.io.tables.table import Table
    from rgml_numba.io.tables.writing import Columns


def apply_model(
    model: Any, data: Data, output: Path | None, chunk_rows: int | None, compute: "Callable[[Table], Columns]"
) -> None:
    """Write the columns that `compute` makes from each chunk of the table."""
    from rgml_numba.data.rows import rows_among
    from rgml_numba.io.tables.writing import write_chunks

    def results(table: "Table") -> "Columns":
        try:
            with rows_among(table.row_numbers):
                return compute(table)
        except ValueError as error:
            rows = f"rows {table.row_numbers[0]} to {table.row_numbers[-1]}"
            advice = "" if model.feature_names else "; --label, --ignore and --use choose the features"
            raise ValueError(f"{data.source}, {rows}: {error}{advice}") from None

    write_chunks(output, map(results, read_chunks(open_data(data.having(labelled=False), model), chunk_rows)))


def beside_carried(data: Data, table: "Table", columns: "Columns") -> "Columns":
    """Each row's carried columns, followed by the new ones."""
    # With rows dropped, the output no longer lines up with the input.
    numbers = {"row": table.row_numbers} if data.options.missing is Missing.DROP else {}
    return with_carried(table.carried, {**numbers, **columns})

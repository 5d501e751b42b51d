"""What `transform` and `predict` share: a saved model applied to a table, a chunk at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rgml_numba.cli.console import notice, progress_bar
from rgml_numba.cli.files import open_data, with_carried, write_chunks
from rgml_numba.cli.options import Data
from rgml_numba.io.tables.options import Missing

if TYPE_CHECKING:
    from rgml_numba.core.values import Floats
    from rgml_numba.io.tables.reading import Reader
    from rgml_numba.io.tables.writing import Columns


def apply_model(
    model: Any, data: Data, output: Path | None, chunk_rows: int | None, compute: "Callable[[Floats], Columns]"
) -> None:
    """Write each row's carried columns, followed by those that `compute` makes from its features."""
    from rgml_numba.io.tables.columns import ModelColumns

    def results(reader: "Reader") -> "Iterator[Columns]":
        with progress_bar("Reading") as progress:
            for table in reader.chunks(chunk_rows, progress):
                try:
                    columns = compute(table.X)
                except ValueError as error:
                    rows = f"rows {table.row_numbers[0]} to {table.row_numbers[-1]}"
                    advice = "" if model.feature_names else "; --label, --ignore and --use choose the features"
                    raise ValueError(f"{data.source}, {rows}: {error}{advice}") from None
                # With rows dropped, the output no longer lines up with the input.
                numbers = {"row": table.row_numbers} if data.options.missing is Missing.DROP else {}
                yield with_carried(table.carried, {**numbers, **columns})

    reader = open_data(data, ModelColumns(model.feature_names))
    write_chunks(output, results(reader))
    for note in reader.notes:
        notice(note)

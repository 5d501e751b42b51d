"""`rgml similar`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from rgml_numba.cli.applying import apply_model
from rgml_numba.cli.console import progress_bar
from rgml_numba.cli.files import check_outputs, kinds_of, load, open_data, with_carried
from rgml_numba.cli.options import ChunkRows, Data, Model, Output, option

if TYPE_CHECKING:
    from rgml_numba.core.values import Floats, Ints
    from rgml_numba.io.tables.table import Table
    from rgml_numba.io.tables.writing import Columns

_LINES_AT_A_TIME = 1 << 17


def similar(
    model: Model,
    data: Data,
    queries: Annotated[str | None, option("FILE", "The rows to look up. Default: each row of DATA.")] = None,
    k: Annotated[int, option("N", "Rows to list for each query.", "--k", "-k", min=1)] = 10,
    output: Output = None,
    chunk_rows: ChunkRows = None,
) -> None:
    """List the rows of DATA that are nearest to each query, in the learned distance.

    A line gives the row numbers of the query and of a neighbour, their distance, and the ids, labels and
    text of both. Without --queries, each row of DATA is looked up among the others.
    """
    import numpy as np

    from rgml_numba.data.boundary import read_for
    from rgml_numba.io import model_files
    from rgml_numba.io.tables.writing import write_chunks
    from rgml_numba.metric.distances import nearest_rows

    check_outputs(output, inputs=[model, data.source, queries or data.source])
    fitted = model_files.load(model)
    reference = load(open_data(data.having(labelled=False), fitted))
    if not (k := min(k, len(reference.X) - (queries is None))):
        raise ValueError(f"{data.source} has a single row: pass --queries, or a longer table")
    known = read_for(fitted, reference.X)
    text = [place for place, kind in enumerate(kinds_of(fitted).values()) if kind == "text"]

    def shown(table: "Table", rows: "Ints") -> "Columns":
        columns = table.carried | {table.X.header.names[j]: table.cells[table.feature_names[j]] for j in text}
        return {name: cells.take(rows) for name, cells in columns.items()}

    def lines(table: "Table", asked: "Ints", found: "Ints", distances: "Floats") -> "Columns":
        ranks, asked = np.tile(np.arange(1, k + 1), len(asked)), np.repeat(asked, k)
        figures = {
            "query": table.row_numbers[asked],
            "rank": ranks,
            "row": reference.row_numbers[found.ravel()],
            "distance": distances.ravel(),
        }
        theirs = {f"query {name}": cells for name, cells in shown(table, asked).items()}
        return {**figures, **with_carried(shown(reference, found.ravel()), {**theirs, **figures})}

    def among_themselves() -> "Iterator[Columns]":
        with progress_bar("Searching") as progress:
            for start in range(0, len(known), step):
                asked = np.arange(start, min(start + step, len(known)))
                found, distances = nearest_rows(fitted, known[asked], known, k + 1)
                # A row need not come first among its own copies, nor among them at all.
                is_itself = found == asked[:, None]
                is_itself[:, -1] |= ~is_itself.any(axis=1)
                yield lines(reference, asked, found[~is_itself], distances[~is_itself])
                progress(start + len(asked), len(known))

    def look_up(table: "Table") -> "Columns":
        return lines(table, np.arange(len(table.X)), *nearest_rows(fitted, read_for(fitted, table.X), known, k))

    step = chunk_rows or max(1, _LINES_AT_A_TIME // k)
    if queries is None:
        write_chunks(output, among_themselves())
    else:
        # Queries often come with no label or id, so the options that name DATA's columns do not bind them.
        asking = data if fitted.feature_names is None else data.having(label=None, ignore=(), use=())
        apply_model(fitted, replace(asking, source=queries), output, step, look_up)

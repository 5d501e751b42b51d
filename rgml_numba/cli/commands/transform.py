"""`rgml transform`."""

from typing import TYPE_CHECKING

from rgml_numba.cli.applying import apply_model, beside_carried
from rgml_numba.cli.files import check_outputs
from rgml_numba.cli.options import ChunkRows, Data, Model, Output

if TYPE_CHECKING:
    from rgml_numba.io.tables.table import Table
    from rgml_numba.io.tables.writing import Columns


def transform(model: Model, data: Data, output: Output = None, chunk_rows: ChunkRows = None) -> None:
    """Map rows to the space in which Euclidean distance is the learned distance.

    The model's features are found by name. They become z1, z2, ..., and all other columns are carried through.
    """
    from rgml_numba import api
    from rgml_numba.io.model_files import load

    check_outputs(output, inputs=[model, data.source])
    fitted = load(model)

    def compute(table: "Table") -> "Columns":
        Z = api.transform(fitted, table.X)
        return beside_carried(data, table, {f"z{i}": z for i, z in enumerate(Z.T, 1)})

    apply_model(fitted, data, output, chunk_rows, compute)

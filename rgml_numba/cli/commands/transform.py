"""`rgml transform`."""

from rgml_numba.cli.applying import apply_model
from rgml_numba.cli.files import check_outputs
from rgml_numba.cli.options import ChunkRows, Data, Model, Output


def transform(model: Model, data: Data, output: Output = None, chunk_rows: ChunkRows = None) -> None:
    """Map rows to the space in which Euclidean distance is the learned distance.

    The model's features are found by name. They become z1, z2, ..., and all other columns are carried through.
    """
    from rgml_numba import api
    from rgml_numba.io.model_files import load

    check_outputs(output, inputs=[model, data.source])
    fitted = load(model)
    apply_model(
        fitted,
        data,
        output,
        chunk_rows,
        lambda X: {f"z{i}": z for i, z in enumerate(api.transform(fitted, X).T, 1)},
    )

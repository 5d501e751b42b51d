"""`rgml predict`."""

from typing import TYPE_CHECKING, Annotated

from rgml_numba.cli.applying import apply_model, beside_carried
from rgml_numba.cli.files import check_outputs
from rgml_numba.cli.options import ChunkRows, Data, Model, Output, option

if TYPE_CHECKING:
    from rgml_numba.io.tables.table import Table
    from rgml_numba.io.tables.writing import Columns


def predict(
    model: Model,
    data: Data,
    output: Output = None,
    probabilities: Annotated[bool, option(None, "Add a column for each class.", "--probabilities")] = False,
    chunk_rows: ChunkRows = None,
) -> None:
    """Label rows with a model from rgml fit --classifier.

    The model's features are found by name. All other columns are carried through, and each row gets its
    predicted label and the probability of that label.
    """
    import numpy as np

    from rgml_numba.classifier import Classifier, predict_proba
    from rgml_numba.io.model_files import load

    check_outputs(output, inputs=[model, data.source])
    fitted = load(model)
    if not isinstance(fitted, Classifier):
        raise ValueError(f"{model} is not a classifier: use rgml transform, or fit again with --classifier")
    labels = np.array(fitted.classes if {*map(type, fitted.classes)} == {int} else [*map(str, fitted.classes)])

    def compute(table: "Table") -> "Columns":
        chances = predict_proba(fitted, table.X)
        columns = {"predicted": labels[chances.argmax(axis=1)], "probability": chances.max(axis=1)}
        if probabilities:
            columns |= {f"probability {label}": chance for label, chance in zip(labels, chances.T, strict=True)}
        return beside_carried(data, table, columns)

    apply_model(fitted, data, output, chunk_rows, compute)

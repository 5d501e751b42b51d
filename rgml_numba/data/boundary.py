"""Where users' X, y and weights are checked and converted, once, on their way to a method or a model."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core import generic
from rgml_numba.core.generic import Model
from rgml_numba.core.limits import out_of_memory
from rgml_numba.core.validation import as_weights
from rgml_numba.core.values import Floats, Ints, Rows, Seed, assemble
from rgml_numba.data.cells import Cells
from rgml_numba.data.damping import damped
from rgml_numba.data.guards import notify_if_measurements, notify_if_reordered
from rgml_numba.data.labels import as_label_array, label_array, notify_of_unlabelled, read_labels
from rgml_numba.data.notices import gathered
from rgml_numba.data.profile import profile_of
from rgml_numba.data.rows import as_finite_rows, name_columns, rows_among
from rgml_numba.data.schema import Schema
from rgml_numba.data.subsets import of_rows
from rgml_numba.data.summary import Summary, in_proportion, is_unweighted, weighted_rows
from rgml_numba.data.supervision import Supervision
from rgml_numba.data.tables import as_source as as_source
from rgml_numba.data.tables import learn, read_as

_WORTH_BLAS_THREADS = 4096
"""No BLAS starts threads for a map of fewer cells of X than this."""


class Input(NamedTuple):
    """The checked arguments of a fit, and the fields of `Model` that say how X was read.

    If a frame has rows with no label, `labelled` marks the others, which alone are in X, y and the weights,
    and `unlabelled` is the matrix of the rest.
    """

    X: Rows
    y: Any
    sample_weight: Floats | None
    columns: dict[str, Any]
    labelled: NDArray[np.bool_] | None = None
    unlabelled: Rows | None = None


def fit(
    method: object,
    X: Any,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
    columns: Any = None,
) -> Any:
    """`rg.fit` on a table in memory or a `Summary`, without the warning."""
    generic.implementation_of(method)
    if isinstance(X, Summary):
        if y is not None or sample_weight is not None:
            raise ValueError("a Summary holds its own labels and weights: pass neither y nor sample_weight")
        return fit_summary(method, X, seed=seed, start=start, columns=columns)
    require_labels(method, y)
    try:
        given = read_input(X, y, sample_weight, _reader(method, start, columns), columns)
        check_classes(method, given.y)
        return fit_input(method, given, seed, start)
    except MemoryError as error:
        raise out_of_memory(type(method).__name__, error) from None


def _reader(method: object, start: Any, columns: Any) -> Model | None:
    """A start is of use only in its own coordinates."""
    if not isinstance(start, Model):
        return None
    if getattr(method, "_builds_on_start", False):
        return start
    return (
        start
        if start.schema is not None and columns in (None, getattr(start.schema, "columns", None))
        else None
    )


def require_labels(method: object, y: Any) -> None:
    """Raise if the method needs a `y` and has none."""
    if y is None and getattr(method, "needs_labels", False):
        raise ValueError(f"{type(method).__name__} needs labels as y, not None: y must hold one label per row")


def check_classes(method: object, y: Any) -> None:
    """Give notice if labels that the method will take for classes look like measurements."""
    if (
        type(y) is np.ndarray
        and getattr(method, "needs_labels", False)
        and not getattr(method, "_regresses", False)
    ):
        notify_if_measurements(y)


def read_input(
    X: Any, y: Any, sample_weight: ArrayLike | None, reader: Model | None = None, columns: Any = None
) -> Input:
    """Check the arguments of a fit. With a `reader`, X is read as that model reads it."""
    if is_plain := type(X) is np.ndarray and columns is None and reader is None:
        X = as_finite_rows(X)
    else:
        notify_if_reordered(X, y=y, sample_weight=sample_weight)
        X = as_source(X, columns if reader is None else reader.schema)
    labelled = None
    if isinstance(y, Supervision):
        y.require_within(X.shape[0])
    elif y is not None:
        y, labelled = read_labels(y, X.shape[0], may_lack=isinstance(X, Cells))
    weights = None if sample_weight is None else as_weights(sample_weight, X.shape[0])
    if is_plain:
        return Input(X, y, weights, {"profile": profile_of(X, y, weights)})
    if labelled is None:
        X, fields = _matrix(X, y, weights, reader, columns)
        return Input(X, y, weights, fields)
    notify_of_unlabelled(len(y) - int(labelled.sum()), len(y))
    y = label_array(y[labelled].tolist()) if y.dtype.hasobject else y[labelled]
    weights = None if weights is None else as_weights(weights[labelled], len(y))
    with rows_among(np.flatnonzero(labelled)):
        known, fields = _matrix(X[labelled], y, weights, reader, columns)
    with rows_among(np.flatnonzero(~labelled)), gathered():
        return Input(known, y, weights, fields, labelled, read_as(Model(**fields), X[~labelled]))


def _matrix(
    source: Any, y: Any, weights: Floats | None, reader: Model | None, columns: Any
) -> tuple[Rows, dict[str, Any]]:
    if reader is None:
        return learn(source, columns, y, weights)
    X = read_for(reader, source)
    if reader.feature_names is None and reader.schema is None and isinstance(source, Cells):
        return X, learn(source, None, y, weights)[1] if source.header.is_numeric else columns_of(reader)
    return X, columns_of(reader)


def columns_of(model: Model) -> dict[str, Any]:
    """The fields of a model that say how it reads a table, for `with_columns`."""
    return {"feature_names": model.feature_names, "schema": model.schema, "profile": model.profile}


def fit_input(method: object, given: Input, seed: Seed = 0, start: Any = None) -> Any:
    """Call the method's implementation, and record in its model how X was read."""
    try:
        with blas_guard(not getattr(method, "_holds_blas", False)):
            model = generic.fit(
                method, given.X, given.y, seed=seed, sample_weight=given.sample_weight, start=start
            )
    except ValueError as error:
        name_columns(
            error, getattr(given.columns.get("schema"), "encoded_names", given.columns.get("feature_names"))
        )
        raise
    return finish(model, given)


def finish(model: Any, given: Input) -> Any:
    """A model of `given.X`, as a model of the user's table."""
    if (schema := given.columns.get("schema")) is not None:
        model = with_rare_levels_damped(model, schema, given.X, given.y)
    if given.labelled is not None:
        if hasattr(model, "_over_all_rows"):
            model = model._over_all_rows(given.labelled, given.unlabelled)
        model = _renumbered(model, np.flatnonzero(given.labelled), np.flatnonzero(~given.labelled).tolist())
    return with_columns(model, given.columns)


def with_rare_levels_damped(model: Any, schema: object, X: Rows, y: Any) -> Any:
    """A model of the matrix X that `schema` made, mended if its method whitens."""
    if isinstance(schema, Schema) and getattr(getattr(model, "method", None), "_whitens", False):
        return replace(model, components=damped(model.components, schema, X, y))
    return model


def with_columns(model: Any, columns: dict[str, Any]) -> Any:
    """The model, as if it had been fitted on a table with these `Input.columns`."""
    return model._with_columns(**columns) if columns and isinstance(model, Model) else model


def _renumbered(model: Any, positions: Ints, others: list[int]) -> Any:
    """With the rows set aside at their `positions` in the user's table, and joined by `others`."""
    if not isinstance(model, Model):
        return model
    changes = {
        name: _renumbered(part, positions, others)
        for name, part in vars(model).items()
        if isinstance(part, Model)
    }
    if hasattr(aside := vars(model).get("set_aside"), "rows"):
        rows = sorted([*positions[list(aside.rows)].tolist(), *others])  # type: ignore[union-attr]
        changes["set_aside"] = replace(aside, rows=tuple(rows))  # type: ignore[type-var]
    return assemble(type(model), **vars(model) | changes)


def fit_summary(
    method: object,
    summary: Summary,
    *,
    seed: Seed = 0,
    start: Any = None,
    columns: Any = None,
    y: Any = ...,
) -> Any:
    """Fit on the sample, from which the schema is learned too. Rows set aside get their place in the data.

    A method whose `takes_weights` is false gets a sample in proportion, unless the data came with weights. A
    `y` that is given stands for the summary's labels: it is None, or supervision of the whole data.
    """
    if summary.n_unlabelled:
        notify_of_unlabelled(summary.n_unlabelled, summary.n_rows)
    X, positions, (_, labels, weights) = summary._table, summary.positions, weighted_rows(summary)
    if y is not ...:
        y, weights = of_rows(y, positions, summary.n_rows), None if (summary.weights == 1).all() else weights
    elif getattr(method, "takes_weights", True) or not is_unweighted(summary):
        y = as_label_array(labels, len(X))
    else:
        kept = in_proportion(summary)
        X, y, weights, positions = X[kept], as_label_array(labels, len(X))[kept], None, positions[kept]
    columns = summary.columns if columns is None else columns
    check_classes(method, y)
    with rows_among(positions):
        X, fields = _matrix(as_source(X, columns), y, weights, _reader(method, start, columns), columns)
    return _renumbered(fit_input(method, Input(X, y, weights, fields), seed, start), positions, [])


def transform(model: object, X: Any) -> Floats:
    """`rg.transform` on a table in memory."""
    try:
        X = read_for(model, X)
        with blas_guard(X.size >= _WORTH_BLAS_THREADS):
            return generic.transform(model, X)
    except MemoryError as error:
        raise out_of_memory("transform", error) from None


def encode(model: Model, X: Any) -> Floats:
    """The matrix of numbers that a model makes of a table, and that `model.components` acts on.

    `model.schema.encoded_names` names its columns. For a plain numeric table it holds the table's own numbers,
    with the columns in the order of training.

    Parameters
    ----------
    model
        What `fit` or `load` returned.
    X
        A table in memory, of the kind that the model was fitted on.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"alcohol": X[:, 0], "tint": np.where(X[:, 9] > 5, "dark", "pale")})
    >>> rg.encode(rg.fit(rg.RGML(), frame, y), frame[:2]).tolist()
    [[14.23, 0.0], [13.2, 1.0]]
    """
    require_model(model)
    matrix = read_for(model, X)
    return np.array(matrix, np.float64, order="C", copy=True if model.schema is None or matrix is X else None)


def require_model(model: object) -> None:
    """Raise unless this is a fitted model."""
    if not isinstance(model, Model):
        raise ValueError(f"the first argument must be a fitted model, not {type(model).__name__}")


def output_width(model: object, n_columns: int) -> int:
    """How many columns `transform` gives for a table of `n_columns`, which the model can read."""
    reads = getattr(getattr(model, "schema", None), "width", None) or len(
        getattr(model, "feature_names", None) or ()
    )
    return int(generic.transform(model, np.zeros((1, reads or n_columns))).shape[1])


def read_for(model: object, X: Any) -> Rows:
    """The finite matrix that a model takes, from a table of the kind that it was fitted on."""
    X, width = read_as(model, X), getattr(model, "_width", None)
    if width is not None and X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} columns (features), but the model was fitted on {width}")
    return X  # type: ignore[no-any-return]

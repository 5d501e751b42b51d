"""Where users' X, y and weights are checked and converted, once, on their way to a method or a model.

The code for frames and summaries is imported only when one comes, so that a plain array does not wait for it.
"""

from dataclasses import replace
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core import generic
from rgml_numba.core.generic import Model, declared_by
from rgml_numba.core.limits import out_of_memory
from rgml_numba.core.progress import Progress
from rgml_numba.core.values import Floats, Ints, Rows, Seed, assemble
from rgml_numba.data.arguments import Input as Input
from rgml_numba.data.arguments import read_per_row
from rgml_numba.data.columns.gap_marks import notify_of_marks
from rgml_numba.data.profile import profile_of
from rgml_numba.data.rows import as_finite_rows, as_float_rows, name_columns, require_width
from rgml_numba.data.supervision.labels import notify_if_measurements
from rgml_numba.data.supervision.targets import Continuous

_ARRAYS = (np.ndarray, np.memmap)
_WORTH_BLAS_THREADS = 4096
"""No BLAS starts threads for a map of fewer cells of X than this."""


def fit(
    method: object,
    X: Any,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
    columns: Any = None,
    damp: bool = True,
    progress: Progress = None,
) -> Any:
    """`rg.fit` without the warning. X is a table in memory, a `Summary`, or the `Input` read from one."""
    implementation, declared, given = generic.implementation_of(method), declared_by(method), None
    try:
        if type(X) is Input:
            given = X
        elif type(X) is not np.ndarray and _is_summary(X):
            if y is not None or sample_weight is not None:
                raise ValueError("a Summary holds its own labels and weights: pass neither y nor sample_weight")
            given = read_summary(method, X, ..., start, columns)
        else:
            require_labels(method, y)
            reader = None if start is None else _reader(method, start, columns)
            given = read_input(X, y, sample_weight, reader, columns)
            check_classes(method, given.y)
        X, y, weights = given.X, given.y, given.sample_weight
        if declared.regresses and type(y) is np.ndarray and y.dtype.kind == "f":
            y = Continuous(y)
        reports = progress is not None and "progress" in signature(implementation).parameters
        options = {"progress": progress} if reports else {}
        with blas_guard(not declared.limits_blas):
            model = implementation(method, X, y, seed=seed, sample_weight=weights, start=start, **options)
        if damp and declared.needs_damping is not False:
            from rgml_numba.data.damping import with_damping

            model = with_damping(model, method, X, y, weights)
        return finish(model, given)
    except MemoryError as error:
        raise out_of_memory(type(method).__name__, error) from None
    except ValueError as error:
        fields = given.columns if given else {}
        name_columns(error, getattr(fields.get("schema"), "encoded_names", fields.get("feature_names")))
        raise


def _is_summary(X: object) -> bool:
    from rgml_numba.data.sampling.summary import Summary

    return isinstance(X, Summary)


def _reader(method: object, start: Any, columns: Any) -> Model | None:
    """A start is of use only in its own coordinates."""
    if not isinstance(start, Model):
        return None
    has_same_schema = start.schema is not None and columns in (None, getattr(start.schema, "columns", None))
    return start if has_same_schema or declared_by(method).builds_on_start else None


def require_labels(method: object, y: Any) -> None:
    """Raise if the method needs a `y` and has none."""
    if y is None and declared_by(method).needs_labels:
        raise ValueError(f"{type(method).__name__} needs labels as y, not None: y must hold one label per row")


def check_classes(method: object, y: Any) -> None:
    """Give notice if labels that the method will take for classes look like measurements."""
    declared = declared_by(method)
    if declared.needs_labels and type(y) is np.ndarray and not (declared.regresses and y.dtype.kind == "f"):
        notify_if_measurements(y)


def read_input(
    X: Any, y: Any, sample_weight: ArrayLike | None, reader: Model | None = None, columns: Any = None
) -> Input:
    """Check the arguments of a fit. With a `reader`, X is read as that model reads it."""
    if type(X) is not np.ndarray or columns is not None or reader is not None:
        from rgml_numba.data.sources import of_table

        return of_table(X, y, sample_weight, reader, columns)
    X = as_finite_rows(X)
    y, weights, _ = read_per_row(y, sample_weight, len(X))
    notify_of_marks(X)
    return Input(X, y, weights, {"profile": profile_of(X, y, weights)})


def read_summary(method: object, summary: Any, y: Any, start: Any, columns: Any = None) -> Input:
    """A `Summary`'s sample. `y` is `...` for its own labels, or else None or supervision of the whole data."""
    from rgml_numba.data.sources import of_summary

    columns, weighted = summary.columns if columns is None else columns, declared_by(method).takes_weights
    given, positions = of_summary(summary, y, weighted, _reader(method, start, columns), columns)
    check_classes(method, given.y)
    return given._replace(positions=positions)


def finish(model: Any, given: Input) -> Any:
    """A model of `given.X`, as a model of the user's table."""
    if not isinstance(model, Model):
        return model
    if given.labelled is not None and given.unlabelled is not None:
        model = model.with_unlabelled(given.labelled, given.unlabelled)
        model = _renumbered(model, np.flatnonzero(given.labelled), np.flatnonzero(~given.labelled).tolist())
    if given.positions is not None:
        model = _renumbered(model, given.positions, [])
    return model._with_columns(**given.columns)


def with_columns(model: Any, columns: dict[str, Any]) -> Any:
    """The model, as if it had been fitted on a table with these `Input.columns`."""
    return model._with_columns(**columns) if isinstance(model, Model) else model


def _renumbered(model: Model, positions: Ints, others: list[int]) -> Model:
    """With the rows set aside at their `positions` in the user's table, and joined by `others`."""
    changes: dict[str, Any] = {
        name: _renumbered(part, positions, others)
        for name, part in vars(model).items()
        if isinstance(part, Model)
    }
    if hasattr(aside := vars(model).get("set_aside"), "rows"):
        rows = sorted([*positions[list(aside.rows)].tolist(), *others])  # type: ignore[union-attr]
        changes["set_aside"] = replace(aside, rows=tuple(rows))  # type: ignore[type-var]
    return assemble(type(model), **vars(model) | changes)


def transform(model: object, X: Any) -> Floats:
    """`rg.transform` on a table in memory."""
    try:
        # A type that refuses NaN itself spares a pass over X. A subclass may have another implementation.
        if type(X) in _ARRAYS and vars(type(model)).get("_refuses_nan") and not getattr(model, "schema", None):
            require_width(X := as_float_rows(X), getattr(model, "input_width", None))
        else:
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
    schema, names = getattr(model, "schema", None), getattr(model, "feature_names", None)
    width = schema.width if schema is not None else len(names) if names else n_columns
    return int(generic.transform(model, np.zeros((1, width))).shape[1])


def read_for(model: object, X: Any) -> Rows:
    """The finite matrix that a model takes, from a table of the kind that it was fitted on."""
    if type(X) in _ARRAYS and getattr(model, "schema", None) is None:
        matrix = as_finite_rows(X)
    else:
        from rgml_numba.data.tables import read_as

        matrix = read_as(model, X)
    require_width(matrix, getattr(model, "input_width", None))
    return matrix

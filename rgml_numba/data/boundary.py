"""Where users' X, y and weights are checked and converted, once, on their way to a method or a model."""

from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core import generic
from rgml_numba.core.generic import Model
from rgml_numba.core.limits import out_of_memory
from rgml_numba.core.validation import as_weights
from rgml_numba.core.values import Floats, Rows, Seed
from rgml_numba.data.labels import as_label_array
from rgml_numba.data.rows import as_finite_rows, column_names
from rgml_numba.data.summary import Summary, in_proportion, is_unweighted, weighted_rows
from rgml_numba.data.supervision import Supervision

_WORTH_BLAS_THREADS = 4096
"""No BLAS starts threads for a map of fewer cells of X than this."""


class Input(NamedTuple):
    """The checked arguments of a fit, and the fields of `Model` that say how X was read."""

    X: Rows
    y: Any
    sample_weight: Floats | None
    columns: dict[str, Any]


def fit(
    method: object,
    X: Any,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Any:
    """`rg.fit` on a table in memory or a `Summary`, without the warning."""
    generic.implementation_of(method)
    if isinstance(X, Summary):
        if y is not None or sample_weight is not None:
            raise ValueError("a Summary holds its own labels and weights: pass neither y nor sample_weight")
        return fit_summary(method, X, seed=seed, start=start)
    require_labels(method, y)
    reader = start if isinstance(start, Model) and getattr(method, "_builds_on_start", False) else None
    try:
        return fit_input(method, read_input(X, y, sample_weight, reader), seed, start)
    except MemoryError as error:
        raise out_of_memory(type(method).__name__, error) from None


def require_labels(method: object, y: Any) -> None:
    """Raise if the method needs a `y` and has none."""
    if y is None and getattr(method, "needs_labels", False):
        raise ValueError(f"{type(method).__name__} needs labels as y, not None: y must hold one label per row")


def read_input(X: Any, y: Any, sample_weight: ArrayLike | None, reader: Model | None = None) -> Input:
    """Check the arguments of a fit. With a `reader`, X is read as that model reads it."""
    names = column_names(X)
    if reader is None:
        X = as_finite_rows(X)
    else:
        X, names = read_for(reader, X), reader.feature_names or names
    if isinstance(y, Supervision):
        y.require_within(len(X))
    elif y is not None:
        y = as_label_array(y, len(X))
    weights = None if sample_weight is None else as_weights(sample_weight, len(X))
    return Input(X, y, weights, {} if names is None else {"feature_names": names})


def fit_input(method: object, given: Input, seed: Seed = 0, start: Any = None) -> Any:
    """Call the method's implementation, and record in its model how X was read."""
    with blas_guard(not getattr(method, "_holds_blas", False)):
        model = generic.fit(method, given.X, given.y, seed=seed, sample_weight=given.sample_weight, start=start)
    return with_columns(model, given.columns)


def with_columns(model: Any, columns: dict[str, Any]) -> Any:
    """The model, as if it had been fitted on a table with these `Input.columns`."""
    return model._with_columns(**columns) if columns and isinstance(model, Model) else model


def fit_summary(
    method: object, summary: Summary, *, seed: Seed = 0, start: Any = None, labelled: bool = True
) -> Any:
    """Fit on the sample. The model gets the data's column names, and rows set aside their place in the data.

    A method whose `takes_weights` is false gets a sample in proportion, unless the data came with weights.
    """
    (X, labels, weights), positions = weighted_rows(summary), summary.positions
    y = as_label_array(labels, len(X))
    if not getattr(method, "takes_weights", True) and is_unweighted(summary):
        kept = in_proportion(summary)
        X, y, weights, positions = X[kept], y[kept], None, positions[kept]
    columns = {} if summary.feature_names is None else {"feature_names": summary.feature_names}
    model = fit_input(method, Input(X, y if labelled else None, weights, columns), seed, start)
    if not hasattr(model, "set_aside"):
        return model
    places = tuple(positions[list(model.set_aside.rows)].tolist())
    return replace(model, set_aside=replace(model.set_aside, rows=places))


def transform(model: object, X: Any) -> Floats:
    """`rg.transform` on a table in memory."""
    try:
        X = read_for(model, X)
        with blas_guard(X.size >= _WORTH_BLAS_THREADS):
            return generic.transform(model, X)
    except MemoryError as error:
        raise out_of_memory("transform", error) from None


def read_for(model: object, X: Any) -> Rows:
    """Finite rows with a model's columns. A data frame's columns are matched by name."""
    names, wanted = column_names(X), getattr(model, "feature_names", None)
    if names is not None and wanted is not None and names != wanted:
        if missing := [name for name in wanted if name not in names]:
            raise ValueError(f"X lacks columns that the model was fitted on: {', '.join(missing)}")
        X = X[list(wanted)]
    X, width = as_finite_rows(X), getattr(model, "_width", None)
    if width is not None and X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} columns (features), but the model was fitted on {width}")
    return X  # type: ignore[no-any-return]

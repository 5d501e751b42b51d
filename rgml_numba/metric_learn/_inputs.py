"""Points and tuples, given as they are or as indicators that a preprocessor turns into points."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, check_X_y

from rgml_numba.core.validation import in_memory
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.metric_learn.exceptions import PreprocessorError

Preprocessor: TypeAlias = Callable[[NDArray[Any]], Any]


class ArrayIndexer:
    """The preprocessor that an array stands for: an indicator is the position of one of its rows."""

    def __init__(self, X: Any) -> None:
        self.X = _as_array(X)

    def __call__(self, indices: Any) -> Any:
        return self.X[indices]


def left_behind(indices: Any) -> NoReturn:
    """The preprocessor of a pickled model, in place of an array."""
    raise ValueError("a pickle or a copy holds no rows: pass points, or first call set_params(preprocessor=X)")


def check_input(
    input_data: Any,
    y: Any = None,
    preprocessor: Preprocessor | None = None,
    type_of_inputs: str = "classic",
    tuple_size: int | None = None,
    *,
    estimator: Any = None,
    **options: Any,
) -> Any:
    """Points (n, p), or "tuples" (m, tuple_size, p), with `y` if it is given. `options` go to scikit-learn."""
    if type_of_inputs not in ("classic", "tuples"):
        raise ValueError(f'type_of_inputs must be "classic" or "tuples", not {type_of_inputs!r}')
    notify_if_reordered(input_data, y=y)
    data, in_tuples = _as_array(input_data), type_of_inputs == "tuples"
    if preprocessor is not None and data.ndim == 1 + in_tuples:
        data = (preprocess_tuples if in_tuples else preprocess_points)(data, preprocessor)
    if in_tuples:
        _require_tuples(data, tuple_size, options.get("ensure_min_features", 1), estimator)
    options |= {"allow_nd": in_tuples, "estimator": make_name(estimator)}
    if y is None:
        return check_array(data, **options)
    data, y = check_X_y(data, in_memory(y, "y"), **options)
    if in_tuples and data.shape[1] == 2:
        check_y_valid_values_for_pairs(y)
    return data, y


def preprocess_points(points: Any, preprocessor: Preprocessor) -> NDArray[Any]:
    """The point that each indicator stands for."""
    try:
        return np.asarray(in_memory(preprocessor(points)))
    except Exception as error:
        raise PreprocessorError(f"the preprocessor failed: {error!r}") from error


def preprocess_tuples(tuples: NDArray[Any], preprocessor: Preprocessor) -> NDArray[Any]:
    """The same for tuples. The preprocessor gets their first members, then their second, and so on."""
    return np.stack([preprocess_points(members, preprocessor) for members in tuples.swapaxes(0, 1)], axis=1)


def check_y_valid_values_for_pairs(y: Any) -> None:
    """Raise unless each pair is marked 1 or −1."""
    signs = np.asarray(y)
    if len(others := signs[(signs != 1) & (signs != -1)]):
        raise ValueError(f"y must be 1 for a similar pair and -1 for a dissimilar one, not {others[0]}")


def check_collapsed_pairs(pairs: NDArray[Any]) -> None:
    """Raise if a pair joins identical points."""
    if count := np.count_nonzero((pairs[:, 0] == pairs[:, 1]).all(axis=1)):
        raise ValueError(f"{count} of the {len(pairs)} pairs join identical points")


def validate_vector(u: Any, dtype: Any = None) -> NDArray[Any]:
    """One point as a 1-dimensional array. It may come as a number, or with further axes of length 1."""
    vector = np.asarray(in_memory(u, "a point"), dtype)
    if vector.size != max(vector.shape, default=1):
        raise ValueError(f"a point must be one vector, not an array of shape {vector.shape}")
    return vector.ravel()


def make_name(estimator: Any) -> str | None:
    """The name of an estimator, which may already be a name or None."""
    return estimator if isinstance(estimator, str | None) else type(estimator).__name__


def make_context(estimator: Any) -> str:
    """The words that name an estimator after "required" in a message."""
    return "" if estimator is None else f" by {make_name(estimator)}"


def _require_tuples(data: NDArray[Any], size: int | None, fewest_features: int, estimator: Any) -> None:
    if data.ndim != 3 or size not in (None, data.shape[1]):
        raise ValueError(
            f"tuples of shape (n_tuples, {size or 'size'}, n_features) are required{make_context(estimator)}, "
            f"not {data.shape}; with a preprocessor, indicators of shape (n_tuples, {size or 'size'}) also do"
        )
    if data.shape[2] < fewest_features:
        raise ValueError(f"the tuples have {data.shape[2]} features, and at least {fewest_features} are needed")


def _as_array(values: Any) -> Any:
    """A dense array of any shape and type, since indicators may be anything."""
    if type(values) is np.ndarray:
        return values
    unchecked = {
        "ensure_2d": False,
        "ensure_all_finite": False,
        "ensure_min_samples": 0,
        "ensure_min_features": 0,
    }
    return check_array(in_memory(values), dtype=None, allow_nd=True, **unchecked)

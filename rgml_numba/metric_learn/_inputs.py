"""Points and tuples, given as they are or as indicators that a preprocessor turns into points."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array, check_X_y

from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import in_memory
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.plain_arrays import is_plain
from rgml_numba.metric_learn.exceptions import PreprocessorError

_UNCHECKED = {"ensure_2d": False, "ensure_all_finite": False, "ensure_min_samples": 0, "ensure_min_features": 0}


@tagged("rgml.metric_learn.ArrayIndexer")
class ArrayIndexer:
    """The preprocessor that an array stands for: an indicator is the position of one of its rows."""

    def __init__(self, X: Any) -> None:
        self.X = _as_array(X)

    def __call__(self, indices: Any) -> Any:
        return self.X[indices]


@tagged("rgml.metric_learn.left_behind")
def left_behind(indices: Any) -> NoReturn:
    """The preprocessor of a pickled model, in place of an array."""
    raise ValueError("a pickle or a copy holds no rows: pass points, or first call set_params(preprocessor=X)")


def check_input(estimator: Any, data: Any, y: Any = None, tuple_size: int | None = None, **options: Any) -> Any:
    """Points (n, p), or tuples (m, tuple_size, p), with `y` if it is given. `options` go to scikit-learn."""
    notify_if_reordered(data, y=y)
    data, preprocessor = _as_array(data), estimator.preprocessor_
    if preprocessor is not None and data.ndim == (2 if tuple_size else 1):
        data = _looked_up(data, preprocessor)
    if tuple_size and (data.ndim != 3 or data.shape[1] != tuple_size or not data.shape[2]):
        raise ValueError(
            f"tuples of shape (n_tuples, {tuple_size}, n_features) are required by {type(estimator).__name__}, "
            f"not {data.shape}; with a preprocessor, indicators of shape (n_tuples, {tuple_size}) also do"
        )
    options |= {"allow_nd": bool(tuple_size), "estimator": estimator}
    labels, fewest = () if y is None else (y,), options.get("ensure_min_samples", 1)
    is_valid = data.dtype == np.float64 and is_plain(
        data, *labels, fewest_rows=fewest, ndim=2 + bool(tuple_size)
    )
    if y is None:
        return data if is_valid else check_array(data, **options)
    if not is_valid:
        data, y = check_X_y(data, in_memory(y, "y"), **options)
    if tuple_size == 2 and len(others := y[(y != 1) & (y != -1)]):
        raise ValueError(f"y must be 1 for a similar pair and -1 for a dissimilar one, not {others[0]}")
    return data, y


def _looked_up(indicators: NDArray[Any], preprocessor: Any) -> NDArray[Any]:
    """The points that they stand for. Of tuples, the preprocessor gets the first members, then the second."""
    if indicators.ndim == 2:
        return np.stack([_looked_up(members, preprocessor) for members in indicators.T], axis=1)
    try:
        return np.asarray(in_memory(preprocessor(indicators)))
    except Exception as error:
        raise PreprocessorError(f"the preprocessor failed: {error!r}") from error


def _as_array(values: Any) -> Any:
    """An array of any shape and type, since indicators may be anything."""
    if type(values) is np.ndarray:
        return values
    return check_array(in_memory(values), dtype=None, allow_nd=True, **_UNCHECKED)

"""What the scikit-learn estimators share."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from rgml_numba.core.validation import as_floats, as_seed
from rgml_numba.core.values import Floats
from rgml_numba.data.boundary import transform, with_columns
from rgml_numba.data.rows import column_names
from rgml_numba.metric.linear import Metric, mahalanobis_matrix

_FLOATS = (np.float64, np.float32, np.float16)
"""The precisions that pass through validation without a copy."""


def seed_from(random_state: Any) -> int:
    """An integer is the seed itself, so that the estimator gives what `rg.fit` gives with that seed."""
    if isinstance(random_state, Integral | np.random.Generator):
        return as_seed(random_state)  # type: ignore[arg-type]
    return int(check_random_state(random_state).randint(2**31 - 1))


def validated(estimator: Any, X: ArrayLike, *y: Any, reset: bool = True, fewest_rows: int = 2) -> Any:
    """scikit-learn's `validate_data`: the rows, or rows and labels. `reset` is true when fitting afresh."""
    data = validate_data(
        estimator, X, *y, reset=reset, dtype=_FLOATS, ensure_min_samples=fewest_rows if reset else 1
    )
    # scikit-learn 1.6 cannot read the names of a polars 2 frame, and would miss reordered columns.
    names = column_names(X)
    if reset:
        estimator._column_names = names
    elif names and estimator._column_names not in (None, names):
        raise ValueError("the columns of X must be those seen in fit, in the same order")
    return data


def with_feature_names(model: Any, estimator: Any) -> Any:
    """The model with the column names that validation took off the data, so that `rg.save` keeps them."""
    names = getattr(estimator, "feature_names_in_", estimator._column_names)
    return with_columns(model, {} if names is None else {"feature_names": tuple(names)})


class LearnedDistance(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`transform`, and the methods that metric-learn's users know, for an estimator with a fitted `metric_`."""

    metric_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "metric_")

    def transform(self, X: ArrayLike) -> Floats:
        """Map rows to the space in which Euclidean distance is the learned distance."""
        check_is_fitted(self)
        return transform(self.metric_, validated(self, X, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the output columns: the class's name in lower case, and a number."""
        check_is_fitted(self)
        if input_features is not None:
            if not np.array_equal(getattr(self, "feature_names_in_", input_features), input_features):
                raise ValueError("input_features is not equal to feature_names_in_")
            if len(input_features) != self.n_features_in_:
                raise ValueError(f"input_features should have length equal to {self.n_features_in_}")
        width = transform(self.metric_, np.zeros((1, self.n_features_in_))).shape[1]
        return np.array([f"{type(self).__name__.lower()}{column}" for column in range(width)], dtype=object)

    @property
    def components_(self) -> Floats:
        """L, of shape (n_components, n_features)."""
        return self._linear_metric().components

    def get_mahalanobis_matrix(self) -> Floats:
        """M = LᵀL."""
        return mahalanobis_matrix(self._linear_metric())

    def pair_distance(self, pairs: ArrayLike) -> Floats:
        """The learned distance within each pair of an array of shape (n_pairs, 2, n_features)."""
        check_is_fitted(self)
        return _pair_distances(self.metric_, pairs)

    def pair_score(self, pairs: ArrayLike) -> Floats:
        """Minus `pair_distance`, so that more alike is higher."""
        return -self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """`distance(u, v, squared=False)` between two rows. Fitting the estimator again does not change it."""
        check_is_fitted(self)
        return partial(_distance, self.metric_)

    def _linear_metric(self) -> Metric:
        check_is_fitted(self)
        if not isinstance(self.metric_, Metric):
            raise AttributeError(f"a {type(self.metric_).__name__} is not a linear map, so it has no matrix")
        return self.metric_


def _pair_distances(model: object, pairs: ArrayLike) -> Floats:
    rows = as_floats(pairs, "pairs")
    if rows.ndim != 3 or rows.shape[1] != 2:
        raise ValueError(f"pairs must have shape (n_pairs, 2, n_features), but has shape {rows.shape}")
    Z = transform(model, rows.reshape(-1, rows.shape[2]))
    distances: Floats = np.linalg.norm(Z[::2] - Z[1::2], axis=1)
    return distances


def _distance(model: object, u: Any, v: Any, squared: bool = False) -> float:
    return float(_pair_distances(model, [[u, v]])[0]) ** (2 if squared else 1)

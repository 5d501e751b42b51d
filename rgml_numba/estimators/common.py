"""What the scikit-learn estimators share."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import as_seed, in_memory
from rgml_numba.core.values import Floats
from rgml_numba.data.boundary import output_width, transform
from rgml_numba.data.columns.frames import is_frame, names_of
from rgml_numba.data.columns.schema import Schema
from rgml_numba.data.plain_arrays import is_as_fitted, is_plain
from rgml_numba.estimators.parameters import NestedParameters
from rgml_numba.metric.distances import pair_distance
from rgml_numba.metric.linear import Metric, mahalanobis_matrix

_FLOATS = (np.float64, np.float32, np.float16)
"""The precisions that pass through validation without a copy."""


def seed_from(random_state: Any) -> int:
    """An integer is the seed itself, so that the estimator gives what `rg.fit` gives with that seed."""
    if isinstance(random_state, Integral | np.random.Generator):
        return as_seed(random_state)  # type: ignore[arg-type]
    return int(check_random_state(random_state).randint(2**31 - 1))


def validated(estimator: Any, X: Any, *y: Any, reset: bool = True, fewest_rows: int = 2) -> Any:
    """scikit-learn's `validate_data`: the rows, or rows and labels. `reset` is true when fitting afresh.

    A table that may need a schema, and its labels, are left for `rg.fit` to read.
    """
    X, y = in_memory(X), tuple(in_memory(labels, "y") for labels in y)
    schema = None if reset else getattr(getattr(estimator, "metric_", None), "schema", None)
    has_schema, least = estimator.columns is not None or isinstance(schema, Schema), fewest_rows if reset else 1
    if not has_schema and is_plain(X, *y, fewest_rows=least) and (reset or is_as_fitted(estimator, X)):
        if reset:
            estimator.n_features_in_ = X.shape[1]
            vars(estimator).pop("feature_names_in_", None)
        data = (X, *y) if y else X
    elif has_schema or is_frame(X):
        data = validate_data(estimator, X, *y, reset=reset, skip_check_array=True)
    else:
        options = {"dtype": _FLOATS, "accept_sparse": "csr", "ensure_min_samples": least}
        # scikit-learn would take a null for a class, or stumble on it.
        if y and y[0] is not None and np.asarray(y[0]).dtype.hasobject:
            data = validate_data(estimator, X, reset=reset, **options), y[0]
        else:
            data = validate_data(estimator, X, *y, reset=reset, **options)
    # scikit-learn does not compare names that are not text, nor, in 1.6, those of polars 2.
    names = names_of(X)[0] if is_frame(X) else None
    if reset:
        estimator._column_names = names
    elif names and estimator._column_names not in (None, names):
        raise ValueError("the columns of X must be those seen in fit, in the same order")
    return data


class LearnedDistance(TransformerMixin, NestedParameters):  # type: ignore[misc]
    """`transform`, and the methods that metric-learn's users know, for an estimator with a fitted `metric_`."""

    metric_: Any
    get_feature_names_out = ClassNamePrefixFeaturesOutMixin.get_feature_names_out

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "metric_")

    def _require_fitted(self) -> None:
        if not hasattr(self, "metric_"):  # scikit-learn's check first builds the tags, which is slow
            check_is_fitted(self)

    def transform(self, X: ArrayLike) -> Floats:
        """Map rows to the space in which Euclidean distance is the learned distance."""
        self._require_fitted()
        return transform(self.metric_, validated(self, X, reset=False))

    @property
    def _n_features_out(self) -> int:
        return output_width(self.metric_, self.n_features_in_)

    @property
    def components_(self) -> Floats:
        """L, of shape (n_components, n_features)."""
        return self._linear_metric().components

    def get_mahalanobis_matrix(self) -> Floats:
        """M = LᵀL."""
        return mahalanobis_matrix(self._linear_metric())

    def pair_distance(self, pairs: ArrayLike) -> Floats:
        """The learned distance within each pair of an array of shape (n_pairs, 2, n_features)."""
        self._require_fitted()
        return _pair_distances(self.metric_, pairs)

    def pair_score(self, pairs: ArrayLike) -> Floats:
        """Minus `pair_distance`, so that more alike is higher."""
        return -self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """`distance(u, v, squared=False)` between two rows. Fitting the estimator again does not change it."""
        self._require_fitted()
        return partial(_distance, self.metric_)

    def _linear_metric(self) -> Metric:
        self._require_fitted()
        if not isinstance(self.metric_, Metric):
            raise AttributeError(f"a {type(self.metric_).__name__} is not a linear map, so it has no matrix")
        return self.metric_


def _pair_distances(model: Any, pairs: ArrayLike) -> Floats:
    is_numeric = getattr(model, "schema", None) is None or hasattr(pairs, "dtype")
    rows = np.asarray(in_memory(pairs, "pairs"), None if is_numeric else object)
    if rows.ndim != 3 or rows.shape[1] != 2:
        raise ValueError(f"pairs must have shape (n_pairs, 2, n_features), but has shape {rows.shape}")
    return pair_distance(model, rows[:, 0], rows[:, 1])


@tagged("rgml.estimators.distance")
def _distance(model: object, u: Any, v: Any, squared: bool = False) -> float:
    return float(_pair_distances(model, [[u, v]])[0]) ** (2 if squared else 1)

"""The base classes of the estimators, which users' own metric learners may also subclass."""

import warnings
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted, validate_data

from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import in_memory
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.columns.frames import is_frame, names_of
from rgml_numba.data.plain_arrays import is_as_fitted
from rgml_numba.metric_learn._inputs import ArrayIndexer, check_input, left_behind
from rgml_numba.metric_learn._thresholds import Calibration


class BaseMetricLearner(BaseEstimator):  # type: ignore[misc]
    """An estimator that takes points, or indicators of them.

    Parameters
    ----------
    preprocessor
        An array whose rows the indicators number, or a function from an array of indicators to their points.
    """

    _tuple_size: ClassVar[int | None] = None

    def __init__(self, preprocessor: Any = None) -> None:
        self.preprocessor = preprocessor

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model is shared, so the table that it looks points up in stays behind."""
        state = dict(super().__getstate__())
        if isinstance(state.get("preprocessor_"), ArrayIndexer):
            state.update(preprocessor=None, preprocessor_=left_behind)
        return state

    def set_params(self, **params: Any) -> Self:
        """scikit-learn's `set_params`, which also gives a pickled model its `preprocessor` back."""
        super().set_params(**params)
        if "preprocessor" in params and getattr(self, "preprocessor_", None) is left_behind:
            self._check_preprocessor()
        return self

    def _check_preprocessor(self) -> None:
        given = self.preprocessor
        if not (given is None or callable(given) or hasattr(given, "__len__")):
            raise ValueError(f"preprocessor must be an array, a function or None, not a {type(given).__name__}")
        self.preprocessor_ = given if given is None or callable(given) else ArrayIndexer(given)

    def _prepare_inputs(self, X: Any, y: Any = None, type_of_inputs: str = "classic", **options: Any) -> Any:
        """The checked arguments of a fit, which also sets `preprocessor_` and `n_features_in_`."""
        self._check_preprocessor()
        size = self._tuple_size if type_of_inputs == "tuples" else None
        checked = check_input(self, X, y, size, **{"dtype": np.float64} | options)
        self.n_features_in_ = (checked if y is None else checked[0]).shape[-1]
        self._column_names = None if size else _names(X)
        return checked

    def _fitted(self, attribute: str) -> Any:
        if not hasattr(self, attribute):  # scikit-learn's check first builds the tags, which is slow
            check_is_fitted(self, attribute)
        return getattr(self, attribute)

    def _formed(self, data: Any, tuple_size: int | None = None) -> Floats:
        """The points, or tuples of this size, that a fitted estimator is asked about."""
        self._fitted("preprocessor_")
        formed: Floats = check_input(self, data, None, tuple_size)
        if not is_as_fitted(self, formed):
            validate_data(
                self, formed if tuple_size is None else formed[:, 0], reset=False, skip_check_array=True
            )
        names, seen = _names(data), getattr(self, "_column_names", None)
        if names and seen and names != seen and set(names) == set(seen):
            raise ValueError("X has the columns that were seen in fit, but in another order")
        return formed.astype(np.float64, copy=False)


def _names(X: Any) -> tuple[str, ...] | None:
    return names_of(X)[0] if is_frame(X) else None


class MetricTransformer:
    """The kind of learner whose distance is the Euclidean one after its `transform`."""


class MahalanobisMixin(BaseMetricLearner, MetricTransformer):
    """A learner of the distance d(u, v) = |L(u − v)|, whose `fit` sets `components_` to L.

    Parameters
    ----------
    preprocessor
        An array whose rows the indicators number, or a function from an array of indicators to their points.
    """

    components_: Floats

    def transform(self, X: ArrayLike) -> Floats:
        """X Lᵀ, in which Euclidean distance is the learned distance."""
        return self._formed(X) @ self._map().T

    def pair_distance(self, pairs: ArrayLike) -> Floats:
        """The distance within each pair of an array (m, 2, p) of points, or (m, 2) of indicators."""
        return self._distances(self._formed(pairs, 2))

    def pair_score(self, pairs: ArrayLike) -> Floats:
        """Minus `pair_distance`, so that more alike is higher."""
        return -self.pair_distance(pairs)

    def score_pairs(self, pairs: ArrayLike) -> Floats:
        """The old name of `pair_distance`."""
        warnings.warn(
            "score_pairs is deprecated: call pair_distance or pair_score", FutureWarning, stacklevel=2
        )
        return self.pair_distance(pairs)

    def get_metric(self) -> Callable[..., float]:
        """`distance(u, v, squared=False)` between two points. Fitting again does not change it."""
        return partial(_distance, np.array(self._map(), ndmin=2))

    def get_mahalanobis_matrix(self) -> Floats:
        """M = LᵀL."""
        return self._map().T @ self._map()

    def _distances(self, pairs: Floats) -> Floats:
        mapped = (pairs[:, 0] - pairs[:, 1]) @ self._map().T
        distances: Floats = np.sqrt(np.einsum("ij,ij->i", mapped, mapped))
        return distances

    def _map(self) -> Floats:
        components: Floats = self._fitted("components_")
        return components


@tagged("rgml.metric_learn.distance")
def _distance(components: Floats, u: ArrayLike, v: ArrayLike, squared: bool = False) -> float:
    first, second = (np.asarray(in_memory(point, "a point"), np.float64) for point in (u, v))
    p = components.shape[1]
    if any(point.size != p or max(point.shape, default=1) != p for point in (first, second)):
        raise ValueError(f"points must have {p} features, not the shapes {first.shape} and {second.shape}")
    mapped = components @ (first.ravel() - second.ravel())
    return float(mapped @ mapped) ** (1 if squared else 0.5)


class _PairsClassifierMixin(ClassifierMixin, BaseMetricLearner):  # type: ignore[misc]
    """Calls a pair similar if its distance is at most `threshold_`."""

    classes_ = np.array([-1, 1])
    _tuple_size = 2

    def decision_function(self, pairs: ArrayLike) -> Floats:
        """Minus each pair's distance."""
        scores: Floats = self.pair_score(pairs)
        return scores

    def predict(self, pairs: ArrayLike) -> Ints:
        """1 for each pair within `threshold_`, and −1 for the others."""
        self._fitted("preprocessor_")
        if not hasattr(self, "threshold_"):
            raise AttributeError("predict needs threshold_, which calibrate_threshold or set_threshold sets")
        return np.where(-self.decision_function(pairs) <= self.threshold_, 1, -1)

    def score(self, pairs: ArrayLike, y: ArrayLike) -> float:
        """The area under the ROC curve, which does not depend on the threshold."""
        return float(roc_auc_score(in_memory(y, "y"), self.decision_function(pairs)))

    def set_threshold(self, threshold: float) -> Self:
        """Make this the largest distance at which a pair is similar."""
        self._fitted("preprocessor_")
        number = np.asarray(threshold, dtype=object)
        if number.size != 1 or not isinstance(number.item(), Real) or np.isnan(number.item()):
            raise ValueError(f"threshold must be one real number, not {threshold!r:.60}")
        self.threshold_ = float(number.item())
        return self

    def calibrate_threshold(
        self,
        pairs_valid: ArrayLike,
        y_valid: ArrayLike,
        strategy: str = "accuracy",
        min_rate: float | None = None,
        beta: float = 1.0,
    ) -> Self:
        """Set the threshold that does best on these pairs.

        Parameters
        ----------
        pairs_valid
            (m, 2, p) points or (m, 2) indicators.
        y_valid
            1 for each similar pair, and −1 for each other.
        strategy
            What to maximise: "accuracy", "f_beta", "max_tpr" for the share of similar pairs accepted, or
            "max_tnr" for the share of dissimilar pairs rejected.
        min_rate
            For "max_tpr" or "max_tnr", the least that the other of the two shares may be.
        beta
            For "f_beta", how many times as much recall matters as precision.
        """
        self._fitted("preprocessor_")
        wanted = Calibration(strategy, min_rate, beta)
        pairs, y = check_input(self, pairs_valid, y_valid, 2)
        return self.set_threshold(wanted.best_threshold(-self.decision_function(pairs), y == 1))


class _TripletsClassifierMixin(ClassifierMixin, BaseMetricLearner):  # type: ignore[misc]
    """Says of a triplet (a, b, c) whether a is nearer to b than to c."""

    classes_ = np.array([-1, 1])
    _tuple_size = 3

    def decision_function(self, triplets: ArrayLike) -> Floats:
        """d(a, c) − d(a, b)."""
        formed = self._formed(triplets, 3)
        return np.asarray(self.pair_score(formed[:, :2]) - self.pair_score(formed[:, ::2]))

    def predict(self, triplets: ArrayLike) -> Ints:
        """1 where d(a, b) < d(a, c), and −1 elsewhere."""
        return np.where(self.decision_function(triplets) > 0, 1, -1)

    def score(self, triplets: ArrayLike) -> float:
        """The share of the triplets for which `predict` is 1."""
        return float(np.mean(self.predict(triplets) == 1))


class _QuadrupletsClassifierMixin(ClassifierMixin, BaseMetricLearner):  # type: ignore[misc]
    """Says of a quadruplet (a, b, c, d) whether a is nearer to b than c is to d."""

    classes_ = np.array([-1, 1])
    _tuple_size = 4

    def decision_function(self, quadruplets: ArrayLike) -> Floats:
        """d(c, d) − d(a, b)."""
        formed = self._formed(quadruplets, 4)
        return np.asarray(self.pair_score(formed[:, :2]) - self.pair_score(formed[:, 2:]))

    def predict(self, quadruplets: ArrayLike) -> Ints:
        """1 where d(a, b) < d(c, d), and −1 elsewhere."""
        return np.where(self.decision_function(quadruplets) > 0, 1, -1)

    def score(self, quadruplets: ArrayLike) -> float:
        """The share of the quadruplets for which `predict` is 1."""
        return float(np.mean(self.predict(quadruplets) == 1))

"""How the estimators call this library's methods."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from rgml_numba.core.limits import require_features
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data import boundary
from rgml_numba.data.supervision.labels import encode_labels
from rgml_numba.data.supervision.weak import Pairs
from rgml_numba.methods.shared.training import NothingToLearn
from rgml_numba.metric.linear import Metric
from rgml_numba.metric_learn._matrices import first_map, root_of
from rgml_numba.metric_learn._options import DEPRECATED, generator_from, renamed
from rgml_numba.metric_learn._thresholds import Calibration
from rgml_numba.metric_learn.base_metric import MahalanobisMixin, _PairsClassifierMixin
from rgml_numba.metric_learn.constraints import Constraints, wrap_pairs
from rgml_numba.solvers.solution import Solution

_NEW_NAMES = {
    "convergence_threshold": "tol",
    "k": "n_neighbors",
    "num_chunks": "n_chunks",
    "num_constraints": "n_constraints",
}
_PAIRS_PER_SQUARED_CLASS = 20
_NARROWEST, _WIDEST = 1.0, 4.0
"""The spreads of the mapped rows at which a named start is kept as it is. Any other gets the narrowest."""
_LARGEST = 1e140


class Learner(MahalanobisMixin):
    """A dataclass of metric-learn's arguments, which one of this library's methods fits."""

    def __post_init__(self) -> None:
        for old, new in _NEW_NAMES.items():
            if hasattr(self, old) and hasattr(self, new):
                setattr(self, new, renamed(old, getattr(self, old), new, getattr(self, new)))
                setattr(self, old, DEPRECATED)

    def _prepare_inputs(self, X: Any, y: Any = None, type_of_inputs: str = "classic", **options: Any) -> Any:
        checked = super()._prepare_inputs(X, y, type_of_inputs, **options)
        points = checked if y is None else checked[0]
        require_features(p := points.shape[-1], 8.0 * 30 * p * p, type(self).__name__)  # before any slow start
        if max(-float(points.min()), float(points.max())) > _LARGEST:
            raise ValueError(f"the points hold values past {_LARGEST:g}, whose squares overflow: rescale them")
        return checked

    def _learn(self, method: object, X: Floats, y: Any, unlearned: Floats, **options: Any) -> Floats:
        """The method's map, or else `unlearned` with a warning, where the data prefers no map to another."""
        try:
            metric: Metric = boundary.fit(method, X, y, damp=False, **options)  # as metric-learn has it
        except NothingToLearn as error:
            warnings.warn(f"{error}. The metric stays as it began.", stacklevel=3)
            self.n_iter_, self.converged_ = 0, False
            return unlearned
        if metric.solution is not None:
            # For scikit-learn, finding that the start is a minimiser takes an iteration.
            self.n_iter_, self.converged_ = max(metric.solution.iterations, 1), metric.solution.converged
            if self.verbose:
                _report(type(self).__name__, metric.solution)
        return np.array(metric.components)

    def _prior(self, tuples: Floats) -> tuple[Any, Floats]:
        """The prior as this library's methods take it, and its map."""
        if isinstance(self.prior, str) and self.prior == "identity":
            return self.prior, np.eye(tuples.shape[-1])
        root = root_of(self.prior, "prior", tuples, self.random_state, definite=True)
        return Metric(root, np.zeros(len(root))), root


class FromLabels(TransformerMixin, Learner):  # type: ignore[misc]
    """A transformer that is fitted on rows and their labels."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _labelled(self, X: ArrayLike, y: Any, **options: Any) -> Any:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        return self._prepare_inputs(X, y, ensure_min_samples=2, **options)

    def _coded(self, X: ArrayLike, y: Any) -> tuple[Floats, Ints]:
        rows, labels = self._labelled(X, y)
        return rows, encode_labels(labels, len(rows))[0]

    def _drawn_pairs(self, X: ArrayLike, y: Any, same_length: bool = False) -> tuple[Floats, Ints]:
        """`n_constraints` pairs of each kind, the similar ones first, and their signs."""
        rows, y = self._labelled(X, y)
        usual = _PAIRS_PER_SQUARED_CLASS * len(encode_labels(y, len(y))[1]) ** 2
        count = usual if self.n_constraints is None else self.n_constraints
        pairs = Constraints(y).positive_negative_pairs(count, same_length, self.random_state)
        if not (len(pairs[0]) or len(pairs[2])):
            raise ValueError(
                "y gives no pair: it needs a class with two rows, and for some methods two classes"
            )
        return wrap_pairs(rows, pairs)


class FromStart(FromLabels):
    """A transformer whose method improves the map that `init` names."""

    def _improve(self, method: Any, X: Floats, y: Any, **options: Any) -> Self:
        """Fit `method(n_components=..., **options)`. `y` holds class codes, or is the method's own value."""
        codes = y if isinstance(y, np.ndarray) else None
        first = first_map(self.init, self.n_components, X, codes, self.random_state)
        method = method(n_components=len(first), max_iter=self.max_iter, **options)
        # At the scale of raw columns a named map can give each row just one neighbour, and so no gradient.
        spread = np.sqrt(np.var(X @ first.T, axis=0).sum()) if isinstance(self.init, str) else 0
        scale = _NARROWEST / spread if 0 < spread < _NARROWEST or spread > _WIDEST else 1.0
        start = Metric(first * scale, np.zeros(X.shape[1]))
        seed = generator_from(self.random_state)
        self.components_ = self._learn(method, X, y, first, start=start, seed=seed)
        return self


class FromPairs(_PairsClassifierMixin, Learner):
    """A classifier of pairs, whose `_fit` takes formed pairs and their signs."""

    def fit(self, pairs: ArrayLike, y: ArrayLike, calibration_params: dict[str, Any] | None = None) -> Self:
        """Learn the metric, and then the threshold, for which `calibration_params` go to `calibrate_threshold`.

        `pairs` is (m, 2, p) points or (m, 2) indicators, and `y` is 1 for a similar pair and −1 for another.
        """
        return self._fit_and_calibrate(pairs, y, calibration_params)

    def _fit_and_calibrate(self, given: ArrayLike, y: Any, calibration: Any, **options: Any) -> Self:
        strategy = Calibration(**calibration or {})
        if y is None:
            raise ValueError("y must be 1 for each similar pair and -1 for each dissimilar one, not None")
        pairs, y = self._prepare_inputs(given, y, "tuples")
        self._fit(pairs, y, **options)
        self.threshold_ = strategy.best_threshold(self._distances(pairs), y == 1)
        return self


def as_positions(tuples: Floats) -> tuple[Floats, Ints]:
    """Formed tuples as a table of points, and the positions in it of each tuple's members."""
    count, size, p = tuples.shape
    return tuples.reshape(-1, p), np.arange(count * size).reshape(count, size)


def as_pairs(pairs: Floats, y: Any) -> tuple[Floats, Pairs]:
    """Formed pairs and their signs, as the X and y of `fit`."""
    points, positions = as_positions(pairs)
    return points, Pairs(positions[y == 1], positions[y == -1])


def _report(name: str, solution: Solution) -> None:
    for iteration, cost in enumerate(solution.trace.cost):
        print(f"[{name}] iteration {iteration}: cost {cost:.9g}")
    print(f"[{name}] {solution.status} after {solution.iterations} iterations")
    if not solution.converged:
        warnings.warn(f"{name} stopped short, with status {solution.status}", ConvergenceWarning, stacklevel=4)

"""Any method of `rg.fit` as a scikit-learn transformer, and RGML with its options laid flat."""

import math
import warnings
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any, Self

from numpy.typing import ArrayLike

from rgml_numba.api import fit
from rgml_numba.core.generic import Method, declared_by, warn_if_unconverged
from rgml_numba.core.storable import OUR_PREFIX, TAGS, find
from rgml_numba.covariance.losses import Gaussian, Huber, StudentT, Tyler
from rgml_numba.data import boundary
from rgml_numba.data.columns.kinds import CONSTANT, EMPTY
from rgml_numba.data.columns.reduction import Reduction
from rgml_numba.data.columns.schema import Schema
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.notices import gathered
from rgml_numba.data.sampling.summary import Summary, ignoring, merge, summarize
from rgml_numba.data.supervision.weak import Supervision, index_of
from rgml_numba.estimators.common import LearnedDistance, seed_from, validated
from rgml_numba.methods.rgml.divergences import KullbackLeibler, Riemannian
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.rgml.solving import BlockDescent, GradientDescent

_BY_NAME: Mapping[str, Mapping[str, Callable[[], object]]] = {
    "loss": {"tyler": Tyler, "gaussian": Gaussian, "student-t": StudentT, "huber": Huber},
    "solver": {"block": BlockDescent, "gradient": GradientDescent},
    "divergence": {"riemannian": Riemannian, "kl": KullbackLeibler},
}
_MOST_CELLS_COPIED = 1 << 21


class _Transformer(LearnedDistance):
    supervision: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = declared_by(getattr(self, "method", RGML)).needs_labels
        return tags

    def _validated(self, X: ArrayLike, y: Any, reset: bool = True, fewest_rows: int = 2) -> Any:
        validate = partial(validated, self, X, reset=reset, fewest_rows=fewest_rows)
        if self.supervision is not None and y is not None:
            if not callable(self.supervision):
                raise ValueError(f"supervision must be a type such as rg.Continuous, not {self.supervision!r}")
            given, y = y, self.supervision(y)
            if index_of(y) is None:  # otherwise the fit will look at it
                notify_if_reordered(X, y=given)
        if isinstance(y, Supervision) or (y is None and not self.__sklearn_tags__().target_tags.required):
            return validate(), y
        return validate(y)

    def _keep(self, model: Any) -> Self:
        self.metric_ = model
        solution = getattr(model, "solution", None)
        # scikit-learn counts a fit that needed no step as one iteration.
        self.n_iter_ = max(1, solution.iterations) if solution else 1
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickle would name a type of ours, such as `rg.Continuous`, by its private module."""
        tag = TAGS.get(self.supervision, "") if isinstance(self.supervision, type) else ""
        return dict(super().__getstate__()) | ({"supervision": tag} if tag.startswith(OUR_PREFIX) else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if isinstance(self.supervision, str) and self.supervision.startswith(OUR_PREFIX):
            self.supervision = find(self.supervision)


@dataclass(eq=False, repr=False)
class MetricTransformer(_Transformer):
    """Any method of `rg.fit`, ours or your own, as a scikit-learn transformer.

    Parameters
    ----------
    method
        How to learn, such as `rg.LMNN(n_neighbors=5)`. A search reaches its fields as `method__n_neighbors`.
    random_state
        An integer is the `seed` of `rg.fit`. None draws one from NumPy's global state.
    columns
        `rg.Columns`, to say how some columns of a table are to be read.
    supervision
        What to make of a plain `y`, such as `rg.Continuous` in a pipeline that ends in a regressor. With None,
        `y` is labels, or is `rg.Pairs` or the like already.

    Attributes
    ----------
    metric_
        What `rg.fit(method, X, y, seed=random_state)` returns.
    n_iter_
        The solver's iterations, or 1 for a closed form.

    Examples
    --------
    >>> from rgml_numba.estimators import MetricTransformer
    >>> MetricTransformer(rg.GMML(), random_state=0).fit_transform(X, y).shape
    (178, 13)
    """

    method: Method[Any]
    random_state: Any = None
    columns: Any = None
    supervision: Any = None

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the metric. The arguments are those of `rg.fit`."""
        (X, y), seed = self._validated(X, y), seed_from(self.random_state)
        return self._keep(fit(self.method, X, y, seed=seed, sample_weight=sample_weight, columns=self.columns))


@dataclass(eq=False, repr=False)
class RGMLTransformer(_Transformer):
    """Robust Geometric Metric Learning as a scikit-learn transformer, with the options of `rg.RGML` laid flat.

    Parameters
    ----------
    loss
        "tyler", "gaussian", "student-t" or "huber", or a value such as `rg.StudentT(5)`.
    lam
        The strength with which the class matrices are pulled toward their centre.
    ridge
        The regularisation that makes a minimiser exist. At 0 the problem is exactly the paper's.
    n_pairs
        The number of pairs over all the classes, or None to choose it from the table's size.
    solver
        "block" or "gradient", or a `Solver`.
    tol
        The norm of the gradient to reach.
    max_iter
        The most iterations of the solver.
    shrinkage
        From 0 to 1: how far the metric is moved toward plain standardising.
    stretch
        How much the directions that separate the classes are lengthened.
    normalize
        Whether each output row is scaled to unit length.
    n_components
        The number of output columns, or None for all.
    divergence
        "riemannian" or "kl", or a `Divergence`.
    random_state
        An integer is the `seed` of `rg.fit`. None draws one from NumPy's global state.
    columns
        `rg.Columns`, to say how some columns of a table are to be read.
    supervision
        What to make of a plain `y`, such as `rg.Continuous` in a pipeline that ends in a regressor. With None,
        `y` is labels, or is `rg.Pairs` or the like already.

    Attributes
    ----------
    metric_
        The `rg.Metric`.
    summary_
        A bounded sample of the training rows, which `partial_fit` adds to. It is None unless `y` was labels.
        A pickle or a copy holds it only if the last rows came through `partial_fit`.
    n_iter_
        The solver's iterations.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> from rgml_numba.estimators import RGMLTransformer
    >>> pipeline = make_pipeline(RGMLTransformer(random_state=0), KNeighborsClassifier())
    >>> pipeline.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    loss: Any = "tyler"
    lam: float = RGML.lam
    ridge: float = RGML.ridge
    n_pairs: int | None = None
    solver: Any = "block"
    tol: float = RGML.tol
    max_iter: int = RGML.max_iter
    shrinkage: float = RGML.shrinkage
    stretch: float = RGML.stretch
    normalize: bool = RGML.normalize
    n_components: int | None = None
    divergence: Any = "riemannian"
    random_state: Any = None
    columns: Any = None
    supervision: Any = None

    _is_fed = False

    def fit(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the metric, forgetting any earlier rows. The arguments are those of `rg.fit`."""
        method, seed = self._method(), seed_from(self.random_state)
        X, y = self._validated(X, y)
        self._keep(fit(method, X, y, seed=seed, sample_weight=sample_weight, columns=self.columns))
        self._is_fed = False
        self.__dict__.pop("summary_", None)
        columns = self.metric_.schema if isinstance(self.metric_.schema, Reduction) else self.columns
        if math.prod(getattr(X, "shape", [math.inf])) <= _MOST_CELLS_COPIED and not isinstance(y, Supervision):
            self._summarize = partial(_summary_of, *deepcopy((X, y, sample_weight)), columns, seed)
        else:
            self.__dict__.pop("_summarize", None)
            self.summary_ = _summary_of(X, y, sample_weight, columns, seed)
        return self

    @cached_property
    def summary_(self) -> Summary | None:
        """A sample of the training rows. It takes longer than a fit, so a small table waits, as a copy."""
        summary = self._summarize()
        del self._summarize
        return summary

    def partial_fit(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Add labelled rows to `summary_`, and learn the metric of all rows so far. Chunks may be in any order.

        While the first rows are too few to learn from, it keeps them, warns, and stays unfitted.
        """
        method, seed = self._method(), seed_from(self.random_state)
        earlier = getattr(self, "summary_", None)
        if isinstance(y, Supervision) or self.supervision or (earlier is None and hasattr(self, "metric_")):
            raise ValueError(
                "partial_fit needs a label for each row, now and in any earlier fit. After fit, a pickle or a "
                "copy holds no rows to go on from: to resume from one, give partial_fit the first rows too"
            )
        X, y = self._validated(X, y, reset=earlier is None, fewest_rows=1)
        first_row = 0 if earlier is None else earlier.n_rows
        columns = self.columns if earlier is None else earlier.columns
        summary = summarize(X, y, seed=seed, sample_weight=sample_weight, first_row=first_row, columns=columns)
        summary = summary if earlier is None else merge(earlier, summary)
        try:
            self._keep(boundary.fit(method, summary, seed=seed))
        except ValueError as error:
            if hasattr(self, "metric_"):
                raise
            warnings.warn(f"partial_fit kept these rows, but has no metric yet: {error}", stacklevel=2)
        self.summary_, self._is_fed = summary, True
        warn_if_unconverged(getattr(self, "metric_", None))
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Models are shared, so rows go along only while `partial_fit` needs them, in the columns in use."""
        state = dict(super().__getstate__())
        if state.pop("_summarize", None):
            state["summary_"] = None
        if (summary := state.get("summary_")) is not None:
            state["summary_"] = ignoring(summary, self._unused_columns()) if self._is_fed else None
        return state

    def _unused_columns(self) -> list[str]:
        """Ids, free text and their like. A column that has not varied so far may yet come into use."""
        if not hasattr(self, "metric_"):
            return []
        if isinstance(schema := self.metric_.schema, Schema):
            return [name for name, why in schema.left_out if why not in (CONSTANT, EMPTY)]
        used = self.metric_.feature_names
        return [name for name in self._column_names or () if used and name not in used]

    def _method(self) -> RGML:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        del options["random_state"], options["columns"], options["supervision"]
        for option, kinds in _BY_NAME.items():
            if isinstance(name := options[option], str):
                if name not in kinds:
                    raise ValueError(f"{option} must be one of {', '.join(kinds)}, not {name!r}")
                options[option] = kinds[name]()
        return RGML(**options)


def _summary_of(X: Any, y: Any, sample_weight: Any, columns: Any, seed: int) -> Summary | None:
    if isinstance(y, Supervision):
        return None
    with gathered():  # the fit has given these notices
        return summarize(X, y, seed=seed, sample_weight=sample_weight, columns=columns)

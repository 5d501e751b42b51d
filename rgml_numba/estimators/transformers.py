"""Any method of `rg.fit` as a scikit-learn transformer, and RGML with its options laid flat."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike

from rgml_numba.api import fit
from rgml_numba.core.generic import Method, warn_if_unconverged
from rgml_numba.covariance.losses import Gaussian, Huber, StudentT, Tyler
from rgml_numba.data.boundary import fit_summary
from rgml_numba.data.notices import gathered
from rgml_numba.data.reduction import Reduction
from rgml_numba.data.summary import Summary, merge, summarize
from rgml_numba.data.supervision import Supervision
from rgml_numba.estimators.common import LearnedDistance, seed_from, validated
from rgml_numba.methods.rgml.divergences import KullbackLeibler, Riemannian
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.rgml.solving import BlockDescent, GradientDescent

_BY_NAME: Mapping[str, Mapping[str, Callable[[], object]]] = {
    "loss": {"tyler": Tyler, "gaussian": Gaussian, "student-t": StudentT, "huber": Huber},
    "solver": {"block": BlockDescent, "gradient": GradientDescent},
    "divergence": {"riemannian": Riemannian, "kl": KullbackLeibler},
}


class _Transformer(LearnedDistance):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = getattr(getattr(self, "method", RGML), "needs_labels", False)
        return tags

    def _validated(self, X: ArrayLike, y: Any, reset: bool = True, fewest_rows: int = 2) -> tuple[Any, Any]:
        validate = partial(validated, self, X, reset=reset, fewest_rows=fewest_rows)
        if isinstance(y, Supervision) or (y is None and not self.__sklearn_tags__().target_tags.required):
            return validate(), y
        rows, labels = validate(y)
        return rows, labels

    def _keep(self, model: Any) -> Self:
        self.metric_ = model
        solution = getattr(model, "solution", None)
        # scikit-learn counts a fit that needed no step as one iteration.
        self.n_iter_ = max(1, solution.iterations) if solution else 1
        return self


class MetricTransformer(_Transformer):
    """Learn a metric by any method, such as `rg.LMNN(n_neighbors=5)`.

    `y` is labels, or the `rg.Pairs`, `rg.Triplets` or `rg.PartlyLabelled` that the method takes. After `fit`,
    `metric_` is what `rg.fit(method, X, y, seed=random_state)` returns.
    """

    def __init__(self, method: Method[Any], random_state: Any = None, columns: Any = None) -> None:
        self.method = method
        self.random_state = random_state
        self.columns = columns

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the metric."""
        X, y = self._validated(X, y)
        return self._keep(
            fit(
                self.method,
                X,
                y,
                seed=seed_from(self.random_state),
                sample_weight=sample_weight,
                columns=self.columns,
            )
        )


class RGMLTransformer(_Transformer):
    """Robust Geometric Metric Learning, with the options of `rg.RGML`.

    `loss` ("tyler", "gaussian", "student-t", "huber"), `solver` ("block", "gradient") and `divergence`
    ("riemannian", "kl") take a name or a value such as `rg.Huber()`. After `fit`, `metric_` is the `rg.Metric`,
    and `summary_` a bounded sample of the training rows, which `partial_fit` adds to.
    """

    summary_: Summary | None

    def __init__(
        self,
        loss: Any = "tyler",
        lam: float = RGML.lam,
        ridge: float = RGML.ridge,
        n_pairs: int | None = None,
        solver: Any = "block",
        tol: float = RGML.tol,
        max_iter: int = RGML.max_iter,
        shrinkage: float = RGML.shrinkage,
        stretch: float = RGML.stretch,
        normalize: bool = RGML.normalize,
        n_components: int | None = None,
        divergence: Any = "riemannian",
        random_state: Any = None,
        columns: Any = None,
    ) -> None:
        self.loss = loss
        self.lam = lam
        self.ridge = ridge
        self.n_pairs = n_pairs
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.shrinkage = shrinkage
        self.stretch = stretch
        self.normalize = normalize
        self.n_components = n_components
        self.divergence = divergence
        self.random_state = random_state
        self.columns = columns

    def fit(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the metric from labels, `rg.Pairs` or `rg.PartlyLabelled`, forgetting any earlier rows."""
        method, seed = self._method(), seed_from(self.random_state)
        X, y = self._validated(X, y)
        options: dict[str, Any] = {"seed": seed, "sample_weight": sample_weight}
        self._keep(fit(method, X, y, columns=self.columns, **options))
        with gathered():  # the fit has given these notices
            columns = self.metric_.schema if isinstance(self.metric_.schema, Reduction) else self.columns
            self.summary_ = None if isinstance(y, Supervision) else summarize(X, y, columns=columns, **options)
        return self

    def partial_fit(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Add labelled rows to `summary_`, and learn the metric of all rows so far. Chunks may be in any order.

        While the first rows are too few to learn from, it keeps them, warns, and stays unfitted.
        """
        method, seed = self._method(), seed_from(self.random_state)
        earlier = getattr(self, "summary_", None)
        if isinstance(y, Supervision) or (earlier is None and hasattr(self, "metric_")):
            raise ValueError("partial_fit needs a label for each row, now and in any earlier fit")
        X, y = self._validated(X, y, reset=earlier is None, fewest_rows=1)
        first_row = 0 if earlier is None else earlier.n_rows
        columns = self.columns if earlier is None else earlier.columns
        summary = summarize(X, y, seed=seed, sample_weight=sample_weight, first_row=first_row, columns=columns)
        summary = summary if earlier is None else merge(earlier, summary)
        try:
            self._keep(fit_summary(method, summary, seed=seed))
        except ValueError as error:
            if hasattr(self, "metric_"):
                raise
            warnings.warn(f"partial_fit kept these rows, but has no metric yet: {error}", stacklevel=2)
        self.summary_ = summary
        warn_if_unconverged(getattr(self, "metric_", None))
        return self

    def _method(self) -> RGML:
        options = self.get_params(deep=False)
        del options["random_state"], options["columns"]
        for option, kinds in _BY_NAME.items():
            if isinstance(name := options[option], str):
                if name not in kinds:
                    raise ValueError(f"{option} must be one of {', '.join(kinds)}, not {name!r}")
                options[option] = kinds[name]()
        return RGML(**options)

"""The generic functions `fit` and `transform`, and the abstract types that they dispatch on.

Here they are bare tables of implementations, which take checked arrays. `data.boundary` does the checking, and
`rg.fit.register` is `fit.register`.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import singledispatch
from types import SimpleNamespace, UnionType
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar, cast, overload

import numpy as np
from numpy.typing import NDArray

from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.values import ArrayValue, Floats, Rows

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Implementation = TypeVar("_Implementation", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Model(ArrayValue):
    """What `fit` returns, and what `transform` and `save` take.

    Subclass it with `@dataclass(frozen=True, eq=False)`, and register the subclass with `rg.transform`. Models
    compare by content. `fit` fills in the fields below, so an implementation leaves them alone.

    Four fields of your own have a meaning if you add them. `fit` warns if `solution` has not converged, and
    counts the rows in `set_aside` as the user's table does. `method` is what fitted the model, and
    `feature_importance` judges a model by its `metric`.

    Parameters
    ----------
    feature_names
        The columns of the frame that the model was fitted on, by which later frames are matched, or None.
    schema
        How a table's categories, gaps and text become numbers, or None for a plain numeric table.
    profile
        Statistics of the training table, which fill later gaps, reveal drift and give `feature_importance`.
        Comparison leaves them out.

    Attributes
    ----------
    first_stage
        The name of a field that holds another model, or None. `transform` applies that model first, and gives
        the implementation its output. It has the same columns as this one, so it also takes tables by itself.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True, eq=False)
    ... class Clipped(rg.Model):
    ...     limit: float
    >>> @rg.transform.register
    ... def _(model: Clipped, X):
    ...     return X.clip(-model.limit, model.limit)
    >>> rg.transform(Clipped(1.0), [[0.5, 7.0]]).tolist()
    [[0.5, 1.0]]
    """

    feature_names: tuple[str, ...] | None = field(default=None, kw_only=True)
    schema: Any = field(default=None, kw_only=True)
    profile: Any = field(default=None, kw_only=True, repr=False)
    first_stage: ClassVar[str | None] = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Model):
            return NotImplemented
        return ArrayValue.__eq__(*(Model._with_columns(model, profile=None) for model in (self, other)))

    __hash__ = None

    @property
    def input_width(self) -> int | None:
        """How many columns of numbers the model takes, if it knows. `transform` refuses any other number."""
        return getattr(self, self.first_stage).input_width if self.first_stage else None

    def with_unlabelled(self, labelled: NDArray[np.bool_], unlabelled: Rows) -> Self:
        """The model for a frame in which only the rows marked `labelled` had a label, and were fitted.

        Override it if the model has a field with an entry for each row. `unlabelled` is the other rows' matrix.
        """
        return self

    def _with_columns(self, **columns: Any) -> Self:
        """The model and its first stage, with these values of `Model`'s own fields."""
        model = object.__new__(type(self))
        if name := self.first_stage:
            columns[name] = getattr(self, name)._with_columns(**columns)
        object.__setattr__(model, "__dict__", self.__dict__ | columns)
        return model


Fitted = TypeVar("Fitted", bound=Model)
_Fitted_co = TypeVar("_Fitted_co", bound=Model, covariant=True)


class Method(Generic[_Fitted_co]):
    """A way of learning, whose type parameter is the model that `fit` returns for it.

    Subclass it as a frozen dataclass of options, and register the subclass with `rg.fit`. The implementation
    gets X as a finite floating-point array (n, p), and `y` and `sample_weight` as checked arrays or None. It
    must not write to them. That one registration also serves `fit_many`, the estimators, `evaluation.compare`
    and Dask. If it has the keyword `progress=None`, it gets the user's, to call as `progress(done, total)`.

    Attributes
    ----------
    needs_labels
        Whether a missing `y` is refused before any data is read. It is false by default.
    takes_weights
        Whether the implementation uses `sample_weight`. If not, a large table is sampled so as to need none.
    regresses
        Whether a `y` of floats holds quantities. The implementation then gets it as `Continuous`.
    builds_on_start
        Whether the model includes `start`, so that X must be read just as `start` reads it.
    limits_blas
        Whether the implementation sees to BLAS's threads itself. If not, `fit` holds BLAS at one thread.
    needs_damping
        Whether `fit` keeps the returned `Metric` from magnifying the columns that are mostly one value, as an
        inverse covariance would. The default, None, does so if the map turns out to whiten the rows.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> @dataclass(frozen=True)
    ... class Standardise(rg.Method[rg.Metric]):
    ...     floor: float = 1e-12
    >>> @rg.fit.register
    ... def _(method: Standardise, X, y=None, *, seed=0, sample_weight=None, start=None) -> rg.Metric:
    ...     return rg.Metric(np.diag(1 / (X.std(axis=0) + method.floor)), X.mean(axis=0), method=method)
    >>> rg.fit(Standardise(), X).components.shape
    (13, 13)
    """

    needs_labels: ClassVar[bool] = False
    takes_weights: ClassVar[bool] = True
    regresses: ClassVar[bool] = False
    builds_on_start: ClassVar[bool] = False
    limits_blas: ClassVar[bool] = False
    needs_damping: ClassVar[bool | None] = None


def declared_by(method: object) -> Any:
    """The attributes of `Method`, also for a registered type that is not a subclass of it."""
    if isinstance(method, Method):
        return method
    return SimpleNamespace(
        **{name: getattr(method, name, vars(Method)[name]) for name in Method.__annotations__}
    )


class Supervised(Method[_Fitted_co]):
    """A method that cannot do without `y`."""

    needs_labels: ClassVar[bool] = True
    needs_damping: ClassVar[bool | None] = False


class Open(Protocol[_Function]):
    """A function with its own signature, to which `register` adds an implementation for a type."""

    __call__: _Function

    @overload
    def register(self, kind: type | UnionType, /) -> Callable[[_Implementation], _Implementation]: ...
    @overload
    def register(self, implementation: _Implementation, /) -> _Implementation: ...
    @overload
    def register(self, kind: type, implementation: _Implementation, /) -> _Implementation: ...


def entry_point_for(generic: Any) -> Callable[[_Function], Open[_Function]]:
    """Give the public function that leads to a `singledispatch` table that table's `register`."""

    def with_register(function: _Function) -> Open[_Function]:
        function.register = generic.register  # type: ignore[attr-defined]
        return cast(Open[_Function], function)

    return with_register


@singledispatch
def fit(method: object, X: Rows, y: Any = None, **options: Any) -> Any:
    """Fit on checked input, without warning. An implementation refuses an argument that it cannot use."""
    return implementation_of(method)(method, X, y, **options)


def implementation_of(method: object) -> Callable[..., Any]:
    """What is registered with `fit` for this method."""
    if (implementation := fit.dispatch(type(method))) is fit.registry[object]:
        raise ValueError(
            f"the first argument of fit must be a method, such as rg.RGML(), not {method!r:.100}; "
            "a method of your own needs @rg.fit.register"
        )
    return implementation


@singledispatch
def _transform(model: object, X: Rows) -> Floats:
    raise ValueError(
        f"the first argument of transform must be a fitted model, not {type(model).__name__}; "
        "a model of your own needs @rg.transform.register"
    )


@entry_point_for(_transform)
def transform(model: object, X: Rows) -> Floats:
    """Map checked rows to the space in which Euclidean distance is the learned distance."""
    if isinstance(model, Model) and model.first_stage:
        X = transform(getattr(model, model.first_stage), X)
    return _transform.dispatch(type(model))(model, X)


def warn_if_unconverged(model: Any) -> None:
    """Warn the caller of the calling function if the model's solver stopped short."""
    solution = getattr(model, "solution", None)
    if solution is not None and not solution.converged:
        warnings.warn(
            f"{type(getattr(model, 'method', None) or model).__name__} did not converge (status "
            f"{solution.status}): the gradient norm is {solution.gradient_norm:.3g} after "
            f"{solution.iterations} iterations{solution.message and '; '}{solution.message}",
            ConvergenceWarning,
            stacklevel=3,
        )

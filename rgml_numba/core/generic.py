"""The generic functions. Each method and each model registers its own implementation."""

import warnings
from functools import singledispatch
from typing import Any

from numpy.typing import ArrayLike

from rgml_numba.core.errors import ConvergenceWarning
from rgml_numba.core.values import Floats, Seed


@singledispatch
def fit(
    method: object,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Any:
    """Fit without warning: `rgml_numba.fit` adds that. An implementation refuses an argument it cannot use."""
    raise ValueError(f"the first argument of fit must be a method, such as rg.RGML(), not {method!r}")


@singledispatch
def transform(model: object, X: ArrayLike) -> Floats:
    """Map rows to the space in which Euclidean distance is the learned distance."""
    raise ValueError(f"the first argument of transform must be a fitted model, not {type(model).__name__}")


def warn_if_unconverged(model: Any) -> None:
    """Warn the caller of the calling function if the model's solver stopped short."""
    solution = getattr(model, "solution", None)
    if solution is not None and not solution.converged:
        warnings.warn(
            f"{type(model.method).__name__} did not converge (status {solution.status}): the gradient norm is "
            f"{solution.gradient_norm:.3g} after {solution.iterations} iterations",
            ConvergenceWarning,
            stacklevel=3,
        )

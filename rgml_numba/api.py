"""The front doors that choose between layers."""

from typing import Any

from numpy.typing import ArrayLike

from rgml_numba.base.values import Floats, Seed
from rgml_numba.methods import generic


def fit(
    method: object,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Any:
    """Learn a model from rows `X` and labels `y`. Warns with `ConvergenceWarning` if the solver stops short."""
    model = generic.fit(method, X, y, seed=seed, sample_weight=sample_weight, start=start)
    generic.warn_if_unconverged(model)
    return model


def transform(model: object, X: ArrayLike) -> Floats:
    """Map rows to the space in which Euclidean distance is the learned distance."""
    return generic.transform(model, X)

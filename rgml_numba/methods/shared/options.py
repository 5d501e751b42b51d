"""The methods' options. One that has the same name has the same range in every method."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

from rgml_numba.core.generic import Fitted, Supervised
from rgml_numba.core.validation import as_count, as_real
from rgml_numba.methods.shared.priors import as_prior
from rgml_numba.methods.shared.training import check_choice

_SMALLEST_BATCH = 64
"""Batches start on multiples of 16 rows, and none may be empty."""

_CHECKS: dict[str, Callable[[Any, str], object]] = {
    **dict.fromkeys(("max_iter", "mixtures", "regions"), as_count),
    **dict.fromkeys(("n_basis", "n_components", "n_impostors", "n_neighbors", "n_pairs"), as_count),
    **dict.fromkeys(("balance", "beta", "regularization", "sparsity", "stretch"), partial(as_real, at_least=0)),
    **dict.fromkeys(("shrinkage", "t"), partial(as_real, at_least=0, at_most=1)),
    **dict.fromkeys(("score", "standardised_score"), as_real),
    **dict.fromkeys(
        ("diagonal", "normalize", "refined", "standardize", "unseen_classes"),
        lambda value, name: check_choice(value, name, True, False),
    ),
    "embedding": lambda value, name: check_choice(value, name, "weighted", "plain", "orthonormalized"),
    "prior": as_prior,
    "batch_size": partial(as_count, at_least=_SMALLEST_BATCH),
    "tol": partial(as_real, above=0),
}


def check_options(options: Any) -> None:
    """Check a dataclass's fields, and give each its plain type. One may be None where that is its default."""
    for field in fields(options):
        value = getattr(options, field.name)
        if field.name in _CHECKS and not (value is None and field.default is None):
            vars(options)[field.name] = _CHECKS[field.name](value, field.name)


class Learner(Supervised[Fitted]):
    """A supervised method whose options are checked by their names."""

    def __post_init__(self) -> None:
        check_options(self)

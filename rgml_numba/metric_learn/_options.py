"""metric-learn's options in this library's terms."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from rgml_numba.core.validation import as_real

DEPRECATED: Any = "deprecated"
"""The default of an argument that is only an old name of another."""

_FINEST = 1e-13


def renamed(old_name: str, old: Any, name: str, value: Any) -> Any:
    """The value of an argument, unless one was given under its old name."""
    if isinstance(old, str) and old == DEPRECATED:
        return value
    warnings.warn(f"{old_name} is deprecated: it is now called {name}", FutureWarning, stacklevel=3)
    return old


def generator_from(random_state: Any) -> np.random.Generator:
    """A generator seeded from a seed, a `RandomState`, or NumPy's global one."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def tolerance(given: float | None, usual: float, own: float) -> float:
    """Our solver's `own` tolerance, times the ratio of the `given` one to metric-learn's `usual` one."""
    return own if given is None else max(own * as_real(given, "tol", at_least=0) / usual, _FINEST)

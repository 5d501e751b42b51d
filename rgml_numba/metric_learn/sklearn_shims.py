"""scikit-learn's helpers for testing estimators, which test suites import from metric-learn under this name.

Some are private to scikit-learn, so nothing else in this library imports them.
"""

from sklearn.metrics import get_scorer
from sklearn.utils._testing import _get_args, assert_allclose_dense_sparse, ignore_warnings, set_random_state
from sklearn.utils.estimator_checks import _is_public_parameter as is_public_parameter

SKLEARN_AT_LEAST_0_22 = True
"""The `sklearn` extra needs a later release than that."""

__all__ = [
    "_get_args",
    "assert_allclose_dense_sparse",
    "get_scorer",
    "ignore_warnings",
    "is_public_parameter",
    "set_random_state",
]

"""The helpers that subclasses of metric-learn's estimators import from a module of this name."""

from rgml_numba.metric_learn._inputs import (
    ArrayIndexer,
    check_collapsed_pairs,
    check_input,
    check_y_valid_values_for_pairs,
    make_context,
    make_name,
    preprocess_points,
    preprocess_tuples,
    validate_vector,
)
from rgml_numba.metric_learn._matrices import (
    _auto_select_init,
    _check_n_components,
    _check_sdp_from_eigen,
    _initialize_components,
    _initialize_metric_mahalanobis,
    _pseudo_inverse_from_eig,
    components_from_metric,
)

__all__ = [
    "ArrayIndexer",
    "_auto_select_init",
    "_check_n_components",
    "_check_sdp_from_eigen",
    "_initialize_components",
    "_initialize_metric_mahalanobis",
    "_pseudo_inverse_from_eig",
    "check_collapsed_pairs",
    "check_input",
    "check_y_valid_values_for_pairs",
    "components_from_metric",
    "make_context",
    "make_name",
    "preprocess_points",
    "preprocess_tuples",
    "validate_vector",
]

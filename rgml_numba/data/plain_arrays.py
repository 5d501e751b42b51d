"""Quick ways to know that scikit-learn's checks would pass. They take longer than a small fit or map."""

from typing import Any

import numpy as np

from rgml_numba.core.validation import row_blocks


def is_plain(X: Any, *y: Any, fewest_rows: int = 1, ndim: int = 2) -> bool:
    """Whether X is an array of finite numbers, and any y a vector of as many finite numbers or words."""
    return (
        type(X) is np.ndarray
        and X.dtype in (np.float64, np.float32, np.int64)
        and X.ndim == ndim
        and X.size > 0
        and len(X) >= fewest_rows
        and all(type(labels) is np.ndarray and labels.shape == X.shape[:1] for labels in y)
        and all(
            labels.dtype.kind in "iubU" or (labels.dtype.kind == "f" and np.isfinite(labels).all())
            for labels in y
        )
        and all(np.isfinite(X[block]).all() for block in row_blocks(X))
    )


def is_as_fitted(estimator: Any, X: Any) -> bool:
    """Whether the estimator was fitted on an array as wide as this one."""
    state = vars(estimator)
    return state.get("n_features_in_") == X.shape[-1] and "feature_names_in_" not in state

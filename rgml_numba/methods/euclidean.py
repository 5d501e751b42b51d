"""The plain Euclidean distance, as a baseline."""

from dataclasses import dataclass
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.generic import fit
from rgml_numba.core.limits import require_memory
from rgml_numba.core.validation import as_weights, require_finite
from rgml_numba.core.values import Seed, freeze
from rgml_numba.data.rows import as_rows, column_names
from rgml_numba.data.supervision import Pairs, Triplets
from rgml_numba.methods.shared.training import read_labels, refuse
from rgml_numba.metric.linear import Metric


@dataclass(frozen=True)
class Euclidean:
    """The plain distance between rows: M = I."""


@fit.register(Euclidean)
def _fit_euclidean(
    method: Euclidean,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Metric:
    refuse(method, start=start)
    rows = as_rows(X)
    require_finite(rows, "X")
    n, p = rows.shape
    require_memory(8.0 * p * p, f"A metric of {p:,} features", "use fewer features")
    if sample_weight is not None:
        as_weights(sample_weight, n)
    _, classes = read_labels(method, y, n, (NoneType, Pairs, Triplets))
    return Metric(
        freeze(np.eye(p)), freeze(np.zeros(p)), method=method, classes=classes, feature_names=column_names(X)
    )

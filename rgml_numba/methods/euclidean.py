"""The plain Euclidean distance, as a baseline."""

from dataclasses import dataclass
from types import NoneType
from typing import Any, ClassVar

import numpy as np

from rgml_numba.core.generic import Method, fit
from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.values import Rows, freeze
from rgml_numba.data.supervision.weak import Supervision
from rgml_numba.methods.shared.training import read_labels, refuse
from rgml_numba.metric.linear import Metric


@storable("rgml.Euclidean")
@dataclass(frozen=True)
class Euclidean(Method[Metric]):
    """The plain distance between rows, M = I, as a baseline. It ignores `y`.

    Examples
    --------
    >>> np.array_equal(rg.transform(rg.fit(rg.Euclidean(), X), X), X)
    True
    """

    needs_damping: ClassVar[bool | None] = False


@fit.register(Euclidean)
def _fit_euclidean(method: Euclidean, X: Rows, y: Any = None, start: Any = None, **unused: Any) -> Metric:
    refuse(method, start=start)
    n, p = X.shape
    require_memory(8.0 * p * p, f"A metric of {p:,} features", "use fewer features")
    _, classes = read_labels(method, y, n, (NoneType, Supervision))
    return Metric(freeze(np.eye(p)), freeze(np.zeros(p)), method=method, classes=classes)

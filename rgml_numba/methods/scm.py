"""Whitening by the sample covariance matrix."""

from dataclasses import dataclass
from types import NoneType
from typing import ClassVar

from rgml_numba.core.generic import Method
from rgml_numba.core.storable import storable
from rgml_numba.data.supervision.weak import Supervision
from rgml_numba.methods.shared.coordinates import whitening
from rgml_numba.methods.shared.training import Training, as_metric, learner
from rgml_numba.metric.linear import Metric


@storable("rgml.SCM")
@dataclass(frozen=True)
class SCM(Method[Metric]):
    """Whitening by the sample covariance Σ of all rows: M = Σ⁻¹, on the rows' span. It ignores `y`.

    Examples
    --------
    >>> Z = rg.transform(rg.fit(rg.SCM(), X), X)
    >>> np.allclose(np.cov(Z.T, bias=True), np.eye(13))
    True
    """

    needs_damping: ClassVar[bool | None] = True


@learner(SCM, NoneType, Supervision)
def _fit_scm(method: SCM, training: Training) -> Metric:
    return as_metric(training, whitening(training))

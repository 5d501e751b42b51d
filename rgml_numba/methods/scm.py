"""Whitening by the sample covariance matrix."""

from dataclasses import dataclass
from types import NoneType

from rgml_numba.data.supervision import Pairs, Triplets
from rgml_numba.methods.euclidean import Euclidean
from rgml_numba.methods.shared.coordinates import whitening
from rgml_numba.methods.shared.training import Training, as_metric, learner
from rgml_numba.metric.linear import Metric


@dataclass(frozen=True)
class SCM:
    """Whitening by the sample covariance Σ of all rows, whatever their labels: M = Σ⁻¹, on the rows' span."""


@learner(SCM, NoneType, Pairs, Triplets)
def _fit_scm(method: SCM, training: Training) -> Metric:
    return as_metric(training, whitening(training))


def needs_labels(method: object) -> bool:
    """Whether `fit` must be given labels, pairs or triplets for this method."""
    return not isinstance(method, Euclidean | SCM)

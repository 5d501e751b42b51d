"""The methods as scikit-learn estimators."""

from rgml_numba.core.errors import needs_extra
from rgml_numba.core.storable import tag_exports

with needs_extra("sklearn"):
    from rgml_numba.estimators.classifier import RGMLClassifier
    from rgml_numba.estimators.epochs import EpochCovariances
    from rgml_numba.estimators.matrices import NearestMean, TangentSpace
    from rgml_numba.estimators.transformers import MetricTransformer, RGMLTransformer

__all__ = [
    "EpochCovariances",
    "MetricTransformer",
    "NearestMean",
    "RGMLClassifier",
    "RGMLTransformer",
    "TangentSpace",
]
tag_exports(__name__)

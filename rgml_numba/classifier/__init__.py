"""A classifier for labels of which some are wrong. docs/classifier.md explains the model."""

from rgml_numba.classifier import fitting as fitting  # registers NoiseAware with fit
from rgml_numba.classifier.model import Classifier, NoiseAware, predict, predict_proba

__all__ = ["Classifier", "NoiseAware", "predict", "predict_proba"]

"""A classifier for labels of which some are wrong. docs/classifier.md explains the model."""

from rgml_numba.classifier.fitting import fit_classifier
from rgml_numba.classifier.model import Classifier, NoiseAware, predict, predict_proba

__all__ = ["Classifier", "NoiseAware", "fit_classifier", "predict", "predict_proba"]

"""A classifier for labels of which some are wrong. docs/wrong-labels.md explains the model."""

from rgml_numba.classifier.fitting import fit_classifier
from rgml_numba.classifier.model import Classifier, NoiseAware, doubtful_rows, predict, predict_proba

__all__ = ["Classifier", "NoiseAware", "doubtful_rows", "fit_classifier", "predict", "predict_proba"]

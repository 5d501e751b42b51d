"""A classifier for labels of which some are wrong. docs/wrong-labels.md explains the model."""

from rgml_numba.evaluation.classifier.fitting import fit_classifier
from rgml_numba.evaluation.classifier.model import Classifier, NoiseAware, predict, predict_proba

__all__ = ["Classifier", "NoiseAware", "fit_classifier", "predict", "predict_proba"]

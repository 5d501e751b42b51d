"""A classifier for labels of which some are wrong. docs/classifier.md explains the model."""

from rgml_numba.classifier.fitting import fit_and_judge, fit_classifier, judge_labels
from rgml_numba.classifier.model import Classifier, NoiseAware, predict, predict_proba

__all__ = [
    "Classifier",
    "NoiseAware",
    "fit_and_judge",
    "fit_classifier",
    "judge_labels",
    "predict",
    "predict_proba",
]

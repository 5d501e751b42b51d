"""A classifier for labels of which some are wrong. docs/classifier.md explains the model."""

from rgml_numba.classifier.cases import UNCHECKED, Cases
from rgml_numba.classifier.fitting import fit_and_judge, fit_classifier, judge_batch, judge_out_of_fold
from rgml_numba.classifier.judgement import Judgement
from rgml_numba.classifier.model import Classifier, NoiseAware, predict, predict_proba

__all__ = [
    "UNCHECKED",
    "Cases",
    "Classifier",
    "Judgement",
    "NoiseAware",
    "fit_and_judge",
    "fit_classifier",
    "judge_batch",
    "judge_out_of_fold",
    "predict",
    "predict_proba",
]

"""The experts that make up the classifier."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from rgml_numba.classifier.experts.boosting import fit_boosted
from rgml_numba.classifier.experts.centres import fit_centres
from rgml_numba.classifier.experts.forest import fit_forest
from rgml_numba.classifier.experts.interface import Expert, Points, TrainingSet
from rgml_numba.classifier.experts.ridge import fit_ridge, fit_scaled_ridge
from rgml_numba.classifier.experts.shapes import fit_shapes
from rgml_numba.classifier.experts.votes import fit_votes
from rgml_numba.core.values import Floats

EXPERTS: dict[str, Callable[[TrainingSet], Expert]] = {
    "centres": fit_centres,
    "shapes": fit_shapes,
    "votes": fit_votes,
    "forest": fit_forest,
    "ridge": fit_ridge,
    "scaled ridge": fit_scaled_ridge,
    "boosting": fit_boosted,
}
SMALL_TABLE_EXPERTS = tuple(kind for kind in EXPERTS if kind != "boosting")
"""A large table chooses among them all."""

INNER_EXPERTS = ("centres", "shapes", "ridge")
"""Those that find the trust with which each fold's experts are trained."""

Ensemble: TypeAlias = tuple[Expert, ...]


def train(training: TrainingSet, kinds: Iterable[str]) -> Ensemble:
    """One expert of each kind."""
    return tuple(EXPERTS[kind](training) for kind in kinds)


def evidence_of(experts: Iterable[Expert], points: Points) -> Floats:
    """Every expert's log odds (E, n, K)."""
    return np.array([expert.evidence(points) for expert in experts])

"""Which experts sit on the panel."""

from collections.abc import Callable, Sequence

import numpy as np

from rgml_numba.classifier.experts.centres import fit_centres
from rgml_numba.classifier.experts.forest import fit_forest
from rgml_numba.classifier.experts.interface import Expert, Lesson, Points
from rgml_numba.classifier.experts.ridge import fit_ridge, fit_scaled_ridge
from rgml_numba.classifier.experts.shapes import fit_shapes
from rgml_numba.classifier.experts.votes import fit_votes
from rgml_numba.core.values import Floats

EXPERTS: dict[str, Callable[[Lesson], Expert]] = {
    "centres": fit_centres,
    "shapes": fit_shapes,
    "votes": fit_votes,
    "forest": fit_forest,
    "ridge": fit_ridge,
    "scaled ridge": fit_scaled_ridge,
}


def train_panel(lesson: Lesson) -> tuple[Expert, ...]:
    """One expert of each kind."""
    return tuple(fit(lesson) for fit in EXPERTS.values())


def evidence_of(panel: Sequence[Expert], points: Points) -> Floats:
    """Every expert's log odds (E, n, K)."""
    return np.array([expert.evidence(points) for expert in panel])

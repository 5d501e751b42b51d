"""Which experts sit on the panel."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rgml_numba.classifier.experts.centres import fit_centres, fit_mixture
from rgml_numba.classifier.experts.forest import fit_forest
from rgml_numba.classifier.experts.interface import Expert, Lesson, Points
from rgml_numba.classifier.experts.ridge import fit_ridge
from rgml_numba.classifier.experts.shapes import fit_shapes
from rgml_numba.classifier.experts.votes import fit_votes
from rgml_numba.core.values import Floats

EXPERTS: dict[str, Callable[[Lesson], Expert]] = {
    "centres": partial(fit_centres, shrinkage=0.15, cautious=True),
    "mixture": partial(fit_mixture, shrinkage=0.01),
    "shapes": fit_shapes,
    "votes": partial(fit_votes, reach=0.25, learned=True),
    "forest": partial(fit_forest, breadth=3, least_rows=4, share=0.8),
    "ridge": fit_ridge,
}


def train_panel(lesson: Lesson) -> tuple[Expert, ...]:
    """One expert of each kind."""
    return tuple(fit(lesson) for fit in EXPERTS.values())


def evidence_of(panel: Sequence[Expert], points: Points) -> Floats:
    """Every expert's log odds (E, n, K)."""
    return np.array([expert.evidence(points) for expert in panel])

"""The first release's classifier as today's, with the constants that its files did not store."""

from typing import Any

import numpy as np

from rgml_numba.classifier.blend import Blend
from rgml_numba.classifier.experts.centres import Centres
from rgml_numba.classifier.experts.interface import Expert
from rgml_numba.classifier.experts.shapes import Shapes
from rgml_numba.classifier.experts.votes import Votes, ballots_of
from rgml_numba.classifier.model import Classifier
from rgml_numba.classifier.scaling import Scaling

_TAIL, _DEGREES = 4.0, 5.0
_VOTERS, _REACHES, _FLOOR = 32, (0.1, 0.4), 0.02


def upgraded(scaling: Any, panel: Any, blend: Any, **fields: Any) -> Classifier:
    """The first three arguments have the stored fields as attributes."""
    focus, inner, classes = panel.focus, panel.trusting, len(blend.offsets)
    experts: list[Expert] = [Centres(each.means, each.whitening, _DEGREES, 1.0) for each in panel.broad]
    experts.append(Centres(inner.centres.means @ focus.T, focus @ inner.centres.whitening, _DEGREES, 1.0))
    experts.append(
        Shapes(focus, inner.shapes.means, inner.shapes.whitenings, inner.shapes.log_dets, _DEGREES, 1.0)
    )
    for each in inner.voters:
        voters = focus @ each.mapping, each.points, each.codes, ballots_of(each.codes, each.trust, classes)
        experts += [Votes(*voters, classes, _VOTERS, reach, _FLOOR, 1.0) for reach in _REACHES]
    confusion = blend.strays + (1 - blend.strays.sum()) * np.eye(classes)
    return Classifier(
        scaling=Scaling(**vars(scaling), tail=_TAIL),
        panel=tuple(experts),
        blend=Blend(blend.weights, blend.offsets, confusion),
        **fields,
    )

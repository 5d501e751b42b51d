"""The panel of nine experts, and how it is trained on labels of which some are wrong."""

from dataclasses import dataclass

import numpy as np

from rgml_numba.classifier.blend import fit_blend, judge
from rgml_numba.classifier.experts.centres import (
    Centres,
    centre_evidence,
    fit_centres,
    memberships,
    mixture_members,
)
from rgml_numba.classifier.experts.shapes import Shapes, fit_shapes, shape_evidence
from rgml_numba.classifier.experts.votes import Voters, vote_evidence
from rgml_numba.classifier.noise import class_shares
from rgml_numba.core.storable import storable
from rgml_numba.core.values import ArrayValue, Floats, Ints, freeze

PRIOR_WEIGHTS = freeze(np.array([1, 3, 1, 3, 4, 1, 4, 0.5, 1]))
"""Each expert's weight before any label is seen, in the order of `panel_evidence`."""

LEAST_TRUST = 1e-4
"""So that a class whose labels are all doubted keeps its place."""

_ROUNDS = 2
_FOCUS = 64
_STRETCH = 2.0
_TRUSTED_SHRINKAGE = 1e-3


@storable("rgml.Trusting")
@dataclass(frozen=True, eq=False)
class Trusting(ArrayValue):
    """The experts that weigh each training row by the trust in its label."""

    centres: Centres
    shapes: Shapes
    voters: tuple[Voters, ...]


@storable("rgml.Panel")
@dataclass(frozen=True, eq=False)
class Panel(ArrayValue):
    """`broad` experts need no trust and see whole rows. The others see `rows @ focus`."""

    broad: tuple[Centres, ...]
    focus: Floats
    trusting: Trusting


def panel_evidence(panel: Panel, rows: Floats) -> Floats:
    """Every expert's log odds (E, n, K), up to a constant in each row."""
    broad = [centre_evidence(centres, rows) for centres in panel.broad]
    return np.array(broad + _trusting_evidence(panel.trusting, rows @ panel.focus))


def train_panel(
    rows: Floats, codes: Ints, class_count: int, trust: Floats | None = None
) -> tuple[Panel, Floats]:
    """The panel, and the classes' shares. Without `trust`, it judges each of its rows by the others."""
    labels, mixture = memberships(codes, 1.0, class_count), mixture_members(rows, codes, class_count)
    broad = (
        fit_centres(rows, labels, shrinkage=0.15, cautious=True),
        fit_centres(rows, mixture, shrinkage=0.01),
        fit_centres(rows, mixture, shrinkage=0.3, cautious=True),
    )
    focus = _focus(rows, broad[0].whitening)
    points, shares = rows @ focus, class_shares(labels)
    if trust is None:
        trust = np.ones(len(rows))
        sources = (labels, mixture, mixture)
        settled = [centre_evidence(centres, rows, own) for centres, own in zip(broad, sources, strict=True)]
        for _ in range(_ROUNDS):
            trusting, members = _fit_trusting(points, codes, trust, class_count)
            evidence = np.array(settled + _trusting_evidence(trusting, points, members))
            # No pull of ε toward zero yet: experts trained on wrong labels are vague, and it would stay there.
            posterior, trust, _ = judge(
                fit_blend(evidence, codes, shares, PRIOR_WEIGHTS, doubt=0), evidence, codes
            )
            shares = class_shares(posterior)
    return Panel(broad, focus, _fit_trusting(points, codes, trust, class_count)[0]), shares


def _focus(rows: Floats, whitening: Floats) -> Floats:
    """An orthonormal basis of the `_FOCUS` directions in which the whitened rows spread most."""
    if rows.shape[1] <= _FOCUS:
        return freeze(np.eye(rows.shape[1]))
    directions = np.linalg.eigh(np.cov(rows @ whitening, rowvar=False, ddof=0))[1][:, -_FOCUS:]
    return freeze(np.linalg.qr(whitening @ directions)[0])


def _fit_trusting(points: Floats, codes: Ints, trust: Floats, class_count: int) -> tuple[Trusting, Floats]:
    """The experts, and the `members` that they were fitted to."""
    trust = freeze(np.maximum(trust, LEAST_TRUST))
    members = memberships(codes, trust, class_count)
    centres = fit_centres(points, members, _TRUSTED_SHRINKAGE)
    shapes, whitening = fit_shapes(points, codes, trust, centres)
    # Stretch RGML's space by (I + sB)^½, with B the scatter of the class centres there.
    between = np.cov(centres.means @ whitening, rowvar=False, aweights=shapes.masses, ddof=0)
    learned = whitening @ np.linalg.cholesky(np.eye(len(whitening)) + _STRETCH * between)
    voters = tuple(
        Voters(freeze(mapping), freeze(points @ mapping), freeze(codes.copy()), trust)
        for mapping in (learned, np.eye(len(learned)))
    )
    return Trusting(centres, shapes, voters), members


def _trusting_evidence(trusting: Trusting, points: Floats, members: Floats | None = None) -> list[Floats]:
    evidence = [
        centre_evidence(trusting.centres, points, members),
        shape_evidence(trusting.shapes, points, members),
    ]
    for voters in trusting.voters:
        evidence += vote_evidence(voters, points, len(trusting.centres.means), own_rows=members is not None)
    return evidence

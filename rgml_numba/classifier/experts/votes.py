"""The expert that lets the nearest clusters of rows vote, each as far as its labels are trusted."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from rgml_numba.classifier.experts.interface import FLOOR, Expert, Points, TrainingSet, as_indices
from rgml_numba.classifier.experts.scatters import focus_of, pooled, whitened_gain
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.shares import FEWEST_ROWS
from rgml_numba.metric.neighbours import nearest

_VOTERS = 12
_MOST_DIRECTIONS = 64


@storable("rgml.Votes")
@dataclass(frozen=True, eq=False)
class Votes(Expert):
    """The `count` nearest of `voters`, which are clusters' means @ `mapping`, cast `ballots` for their `codes`.

    A vote falls by e over the share `reach` of the way from the nearest voter to the last. The evidence is
    gain · log(tally + floor).
    """

    mapping: Floats
    voters: Floats
    codes: Ints
    ballots: Floats
    class_count: int
    count: int
    reach: float
    floor: float
    gain: float
    axes: ClassVar = {"mapping": "pq", "voters": "nq", "ballots": "n"}

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["codes"] = as_indices(self.codes, "codes", len(self.voters), self.class_count)
        as_real(self.ballots.min(), "each ballot", at_least=0)

    def evidence(self, points: Points) -> Floats:
        rows, classes = points.spanned @ self.mapping, self.class_count
        neighbours, squares = nearest(rows, self.voters, min(self.count, len(self.voters)))
        gaps = np.sqrt(squares) - np.sqrt(squares[:, :1])
        # Voters that only rounding tells apart are equally near.
        gaps /= np.maximum(gaps[:, -1:], 1e-6)
        cells = self.codes[neighbours] + classes * np.arange(len(rows))[:, None]
        votes = self.ballots[neighbours] * np.exp(-gaps / self.reach)
        tallies = np.bincount(cells.ravel(), votes.ravel(), len(rows) * classes).reshape(-1, classes)
        return np.asarray(self.gain * np.log(tallies + self.floor))


def fit_votes(training: TrainingSet) -> Votes:
    """In the space in which the classes are round on average, stretched by the spread of their centres."""
    focus, members = focus_of(training, _MOST_DIRECTIONS), training.members(training.masses)
    means, whitening = pooled(training.points.spanned @ focus, members)
    between = np.cov(means @ whitening, rowvar=False, aweights=members.sum(axis=0) + 1, ddof=0)
    mapping = focus @ whitening @ np.linalg.cholesky(np.eye(len(whitening)) + between)
    (centres, clusters), classes = training.clusters, training.class_count
    # A cluster votes once for each label that it holds. Its voters tie exactly, lest rounding pick among them.
    pairs, places = np.unique(clusters * classes + training.codes, return_inverse=True)
    voters, codes = (centres.spanned @ mapping)[pairs // classes], pairs % classes
    # Each voter's mass is divided by that of its class, so that a small class is not outvoted.
    totals = np.bincount(codes, masses := np.bincount(places, training.masses) / FEWEST_ROWS, classes) + 0.5
    ballots, gain = masses * totals.mean() / totals[codes], whitened_gain(len(whitening))
    return Votes(mapping, voters, codes, ballots, classes, _VOTERS, _VOTERS**-0.5, FLOOR, gain)

"""The search among candidates: every first map in two shapes, then the best of them in all shapes."""

from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from rgml_numba.core.progress import Progress, counted, stage
from rgml_numba.core.values import Floats
from rgml_numba.methods.auto.candidates import Base, TrainingSet, as_base, first_map, reshaped
from rgml_numba.methods.auto.choice import Choice
from rgml_numba.methods.auto.retrieval import Fold, deal, query_scores

STANDARDISE, OWN_UNITS, PLAIN_RGML = Choice(), Choice("units"), Choice("rgml")


class _Grid(NamedTuple):
    shrinkages: tuple[float, ...]
    stretches: tuple[float, ...]
    """Each first map is probed with the first of these."""
    rounds: tuple[int, ...]


_FOR_SEEN = _Grid((0.01, 0.15, 0.6), (2.0, 0.0, 16.0), (1, 3))
_FOR_UNSEEN = _Grid((0.15, 0.5, 0.7, 0.85), (0.1, 0.0, 0.3, 2.0), (1,))
"""Strong whitening and stretching discard what would tell new classes apart."""
_FINALISTS = 2
_MOST_RGML_WORK = 2e8
"""Classes times features cubed. Past this, the pooled covariance stands in for RGML."""
_FEWEST_PROXIES, _MOST_PROXY_CELLS = 8, 1 << 24
_PROBING = 0.7
"""The first maps' share of the search's progress."""
_CAUTION = 0.5
"""How many standard errors are taken off a candidate's gain."""


class _Trials:
    """Each candidate's score on every query."""

    def __init__(self, folds: list[Fold]) -> None:
        self.folds = folds
        self.scores: dict[Choice, Floats] = {}
        self.shares = np.concatenate([fold.weights[: fold.query_count] for fold in folds])
        self.shares /= self.shares.sum()

    def run(self, choices: list[Choice], bases: list[Base]) -> float:
        """Score choices that share a first map, and return the best of their means."""
        for choice in choices:
            if choice not in self.scores:
                self.scores[choice] = np.concatenate(
                    [
                        query_scores(fold, reshaped(fold.training, base, choice)[0], choice.normalize)
                        for fold, base in zip(self.folds, bases, strict=True)
                    ]
                )
        return max(map(self.mean, choices))

    def mean(self, choice: Choice) -> float:
        return float(self.shares @ self.scores[choice])

    def best(self) -> Choice:
        """The surest gain over the best of the plain maps. The earliest wins a tie."""
        plain = self.scores[
            max((each for each in (STANDARDISE, OWN_UNITS, PLAIN_RGML) if each in self.scores), key=self.mean)
        ]

        def sure_gain(choice: Choice) -> float:
            gains = self.scores[choice] - plain
            gain = self.shares @ gains
            return float(gain - _CAUTION * np.linalg.norm(self.shares * (gains - gain)))

        return max(self.scores, key=sure_gain)


def choose(training: TrainingSet, unseen_classes: bool, progress: Progress = None) -> Choice:
    """The candidate under which held-out rows best find their own kind, with its score."""
    if not (folds := deal(training, unseen_classes)):
        return STANDARDISE
    grid, trials = _FOR_UNSEEN if unseen_classes else _FOR_SEEN, _Trials(folds)
    finalists: list[tuple[float, Choice, list[Base]]] = []
    for first in counted(_first_maps(training, grid), stage(progress, 0, _PROBING)):
        with suppress(ValueError):  # a fold may have no pair for RGML
            bases = [as_base(fold.training, first_map(fold.training, first)) for fold in folds]
            probe = replace(first, stretch=grid.stretches[0], normalize=training.rows.shape[1] > 1)
            finalists.append((trials.run([first, probe], bases), first, bases))
            finalists = sorted(finalists, key=lambda finalist: -finalist[0])[:_FINALISTS]
    for _, first, bases in counted(finalists, stage(progress, _PROBING, 1)):
        trials.run(_shapes(first, bases, grid), bases)
    if not unseen_classes and _suits_proxies(training):
        _, first, bases = finalists[0]
        trials.run([replace(first, n_components=_rank(bases), normalize=True, refined=True)], bases)
    best = trials.best()
    return replace(best, score=trials.mean(best), standardised_score=trials.mean(STANDARDISE))


def _first_maps(training: TrainingSet, grid: _Grid) -> list[Choice]:
    matrices = len(training.means) if training.targets is None else 1
    return [
        STANDARDISE,
        OWN_UNITS,
        *[PLAIN_RGML] * (matrices * training.rows.shape[1] ** 3 <= _MOST_RGML_WORK),
        *(Choice("pooled", shrinkage=shrinkage) for shrinkage in grid.shrinkages),
        *(Choice("relevance", rounds=rounds) for rounds in grid.rounds),
    ]


def _shapes(first: Choice, bases: list[Base], grid: _Grid) -> list[Choice]:
    width = len(bases[0].mapping)
    fewer = sorted({size for size in (_rank(bases), min(_rank(bases), width // 2)) if 1 < size < width})
    shapes = [*product(grid.stretches, [None]), *product([0.0], fewer)]
    return [
        replace(first, stretch=stretch, n_components=size, normalize=normalize)
        for (stretch, size), normalize in product(shapes, (False, True))
        if not normalize or width > 1
    ]


def _rank(bases: list[Base]) -> int:
    """The most directions in which the class centres of a fold differ."""
    return max(1, *(int(np.count_nonzero(base.between > 1e-10 * base.between[0])) for base in bases))


def _suits_proxies(training: TrainingSet) -> bool:
    """Classes need room on the sphere, and the loss holds a cosine for each row and class."""
    (n, p), class_count = training.rows.shape, len(training.means)
    return (
        training.points is None
        and min(p, class_count) >= _FEWEST_PROXIES
        and n * class_count <= _MOST_PROXY_CELLS
    )

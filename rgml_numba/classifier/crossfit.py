"""Cross-fitting: a label is judged by experts that it has not influenced, even through other rows' trust.

Two tiers do this. *Scouts* find the trust of the rows outside a fold, and *judges* learn from those rows with
that trust and give their evidence on the fold.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.blend import Blend, class_probabilities, fit_blend
from rgml_numba.classifier.cases import Labelling
from rgml_numba.classifier.experts.interface import Lesson, Points
from rgml_numba.classifier.noise import class_shares, given_labels
from rgml_numba.classifier.panel import EXPERTS, SCOUTS, Panel, evidence_of, train_panel
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.folds import is_common

LEAST_TRUST = 1e-4
"""So that a class whose labels are all doubted keeps its place."""

INNER_FOLDS = 4
_MOST_JUDGES, _FEWEST_PER_CLASS = 25_000, 64
"""Past this many rows the folds' experts train on a sample, so that the time grows only linearly."""

_MOST_CELLS = 1 << 18
"""A blend has few parameters, and is fitted to a sample of about this many rows × classes at most."""

_SCOUT_EFFORT, _JUDGE_EFFORT = 0.15, 0.4
_LEAST_SKILL = 0.2
"""Scouts whose agreement with the labels (Cohen's κ) is below this have no say, and at twice this all."""

_FEWEST_TO_SCOUT = 5
"""With fewer rows to a class than this, inner folds are too small to judge one another."""


@dataclass(frozen=True, eq=False)
class Trial:
    """Rows dealt into `parts`. Part i is in fold i mod `fold_count`, and `ranks` shuffles each class."""

    points: Points
    originals: Ints
    labels: Labelling
    class_count: int
    parts: Ints
    ranks: Ints
    fold_count: int
    seed: int

    @property
    def folds(self) -> Ints:
        """Each row's fold."""
        return self.parts % self.fold_count

    def sample(self, size: float, fewest_per_class: int) -> NDArray[np.bool_]:
        """About `size` of the rows of positive weight, or all of them."""
        codes, used = self.labels.best, self.labels.weights > 0
        quotas = np.bincount(codes, used) * size / used.sum()
        drawn: NDArray[np.bool_] = self.ranks < np.maximum(quotas, fewest_per_class)[codes]
        return used & drawn

    def train(
        self, rows: NDArray[np.bool_], trust: Floats, effort: float, kinds: Iterable[str] = EXPERTS
    ) -> Panel:
        """Experts that learn from these rows, with this trust in each row's best label."""
        labels, trust = self.labels.take(rows), np.maximum(trust[rows], LEAST_TRUST)
        points, originals = self.points.take(rows), self.originals[rows]
        lesson = Lesson(
            points, originals, labels.best, self.class_count, labels.weights, trust, self.seed, effort
        )
        return train_panel(lesson, kinds)


def judge_folds(trial: Trial, report: Callable[[int], None]) -> Floats:
    """Evidence (E, n, K) on each row from the other folds, whose rows first judge one another."""
    judges, parts = trial.sample(_MOST_JUDGES, _FEWEST_PER_CLASS), trial.parts
    evidence = np.zeros((len(EXPERTS), len(parts), trial.class_count))
    # Scouts are not stored. Unless they can tell common values apart, all labels of one may be doubted.
    own = np.where(is_common(trial.originals), np.arange(len(parts)), trial.originals)
    scouting = replace(trial, originals=own)

    # With five folds, the scouts that leave out folds a and b serve both a and b.
    @lru_cache(maxsize=INNER_FOLDS**2)
    def scouts_without(left_out: frozenset[int]) -> Panel:
        rows = judges & ~np.isin(parts, list(left_out))
        return scouting.train(rows, np.ones(len(parts)), _SCOUT_EFFORT, SCOUTS)

    for fold in range(trial.folds.max() + 1):
        held_out = trial.folds == fold
        rows, trust = judges & ~held_out, np.ones(len(parts))
        if len(np.unique(parts[rows])) > 1 and rows.sum() >= _FEWEST_TO_SCOUT * trial.class_count:
            trust[rows] = _scouted_trust(trial, rows, np.unique(parts[held_out]), scouts_without)
        panel = trial.train(rows, trust, _JUDGE_EFFORT)
        evidence[:, held_out] = evidence_of(panel, trial.points.take(held_out))
        report(fold + 1)
    return evidence


def _scouted_trust(
    trial: Trial, rows: NDArray[np.bool_], held_out: Ints, scouts_without: Callable[[frozenset[int]], Panel]
) -> Floats:
    """The trust in some rows' labels, from their own inner folds. No scout has seen the parts `held_out`."""
    parts, places = np.unique(trial.parts[rows], return_inverse=True)
    folds, points, labels = places % INNER_FOLDS, trial.points.take(rows), trial.labels.take(rows)
    evidence = np.empty((len(SCOUTS), len(folds), trial.class_count))
    for fold in range(folds.max() + 1):
        scouts = scouts_without(frozenset([*held_out, *parts[fold::INNER_FOLDS]]))
        evidence[:, folds == fold] = evidence_of(scouts, points.take(folds == fold))
    # No pull of the noise toward zero yet: scouts are vague, and it would stay there.
    blend, probabilities = weigh(trial, rows, evidence, folds, doubt=0.0)
    trust = given_labels(probabilities, labels, blend.confusion)[0][np.arange(len(folds)), labels.best]
    # Scouts that barely beat chance would only teach the judges their own mistakes.
    shares = class_shares(labels, trial.class_count)
    skill = 1 - np.mean(probabilities.argmax(axis=1) != labels.best) / (1 - shares @ shares)
    tempered: Floats = trust ** np.clip(skill / _LEAST_SKILL - 1, 0, 1)
    return tempered


def weigh(
    trial: Trial, rows: NDArray[np.bool_], evidence: Floats, folds: Ints, doubt: float
) -> tuple[Blend, Floats]:
    """The blend of the evidence on some rows, and P(class | row). A class that lies in one fold is believed."""
    labels = trial.labels.take(rows)
    counts = np.zeros((trial.class_count, folds.max() + 1))
    np.add.at(counts, (labels.best, folds), labels.weights > 0)
    judged = counts.sum(axis=1)[labels.best] > counts[labels.best, folds]
    fitted = judged & trial.sample(_MOST_CELLS / trial.class_count, 1)[rows]
    blend = fit_blend(evidence.compress(fitted, axis=1), labels.take(fitted), doubt)
    probabilities = class_probabilities(blend.weights, blend.offsets, evidence)
    probabilities[~judged] = np.eye(trial.class_count)[labels.best[~judged]]
    return blend, probabilities

"""Cross-fitting: a label is judged by experts that it has not influenced, even through other rows' trust.

The folds are nested. Inner folds find the trust of the rows outside a fold, and experts that learn from those
rows with that trust give their evidence on the fold.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from rgml_numba.classifier.blend import Blend, class_probabilities, fit_blend
from rgml_numba.classifier.ensemble import INNER_EXPERTS, SMALL_TABLE_EXPERTS, Ensemble, evidence_of, train
from rgml_numba.classifier.experts.centroids import two_valued
from rgml_numba.classifier.experts.interface import Points, TrainingSet
from rgml_numba.classifier.labels import Labelling
from rgml_numba.classifier.noise import LEAST_CHANCE, class_shares, given_labels
from rgml_numba.classifier.quality import believing
from rgml_numba.core.progress import Progress, counted
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.sampling.folds import is_common

INNER_FOLDS = 4
MOST_TRAINING_ROWS, FEWEST_PER_CLASS = 25_000, 64
"""Past this many rows the folds' experts train on a sample, so that the time grows only linearly."""

MOST_CELLS = 1 << 18
"""A blend has few parameters, and is fitted to a sample of about this many rows × classes at most."""

OUTER_EFFORT = 0.4
_INNER_EFFORT = OUTER_EFFORT**2
"""Each level of folds takes the same share of the effort of the level above."""

_LEAST_SKILL = 0.2
"""Inner experts that agree with the labels less than this (Cohen's κ) have no say, and at twice this all."""


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Rows dealt into `parts`. Part i is in fold i mod `fold_count`, and `ranks` shuffles each class."""

    points: Points
    originals: Ints
    labels: Labelling
    class_count: int
    parts: Ints
    ranks: Ints
    fold_count: int
    seed: int
    kinds: tuple[str, ...] = SMALL_TABLE_EXPERTS
    inner_kinds: tuple[str, ...] = INNER_EXPERTS
    """The experts that give the evidence, and those that find the trust with which each fold's are trained."""
    path: float = 1.0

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

    def training_set(self, rows: NDArray[np.bool_], trust: Floats, effort: float, is_kept: bool) -> TrainingSet:
        """These rows, with this trust in each row's best label."""
        labels, trust = self.labels.take(rows), np.maximum(trust[rows], LEAST_CHANCE)
        chosen = self.points.take(rows), self.originals[rows], labels.best
        return TrainingSet(
            *chosen, self.class_count, labels.weights, trust, self.seed, effort, is_kept, self.path
        )


def cross_validate(cv: CrossValidation, evidence: Floats, doubt: float) -> tuple[Blend, Floats]:
    """The blend, and P(class | row) out of fold. A row with a level that no other fold has may be believed."""
    used = cv.labels.weights > 0
    blend, probabilities = blend_evidence(cv, np.ones(len(used), bool), evidence, cv.folds, doubt)
    columns, folds = cv.points.columns[: used.sum()], cv.folds[used]  # rows of weight zero come last
    flags = (columns > columns.min(axis=0))[:, two_valued(columns)]
    in_one_fold = np.sum([flags[folds == fold].any(axis=0) for fold in range(cv.fold_count)], axis=0) == 1
    probabilities[used] = believing(
        probabilities[used], cv.labels.best[used], flags[:, in_one_fold].any(axis=1)
    )
    return blend, probabilities


def out_of_fold_evidence(cv: CrossValidation, progress: Progress = None) -> Floats:
    """Evidence (E, n, K) on each row from the other folds, whose rows first judge one another."""
    sampled, parts = cv.sample(MOST_TRAINING_ROWS, FEWEST_PER_CLASS), cv.parts
    evidence = np.zeros((len(cv.kinds), len(parts), cv.class_count))
    # Inner experts are not stored. Unless they can tell common values apart, all labels of one may be doubted.
    inner = replace(cv, originals=np.where(is_common(cv.originals), np.arange(len(parts)), cv.originals))

    # With five folds, the inner experts that leave out folds a and b serve both a and b.
    @lru_cache(maxsize=INNER_FOLDS**2)
    def trained_without(left_out: frozenset[int]) -> Ensemble:
        rows = cv.sample(OUTER_EFFORT * MOST_TRAINING_ROWS, FEWEST_PER_CLASS) & ~np.isin(parts, list(left_out))
        return train(inner.training_set(rows, np.ones(len(parts)), _INNER_EFFORT, False), cv.inner_kinds)

    for fold in counted(range(cv.folds.max() + 1), progress):
        held_out = cv.folds == fold
        rows, trust = sampled & ~held_out, np.ones(len(parts))
        if cv.inner_kinds and len(np.unique(parts[rows])) > 1 and rows.sum() > INNER_FOLDS * cv.class_count:
            trust[rows] = _inner_trust(cv, rows, np.unique(parts[held_out]), trained_without)
        experts = train(cv.training_set(rows, trust, OUTER_EFFORT, False), cv.kinds)
        evidence[:, held_out] = evidence_of(experts, cv.points.take(held_out))
    return evidence


def _inner_trust(
    cv: CrossValidation, rows: NDArray[np.bool_], held_out: Ints, trained_without: Callable[..., Ensemble]
) -> Floats:
    """The trust in some rows' labels, from their own inner folds. No expert has seen the parts `held_out`."""
    parts, places = np.unique(cv.parts[rows], return_inverse=True)
    folds, points, labels = places % INNER_FOLDS, cv.points.take(rows), cv.labels.take(rows)
    evidence = np.empty((len(cv.inner_kinds), len(folds), cv.class_count))
    for fold in range(folds.max() + 1):
        experts = trained_without(frozenset([*held_out, *parts[fold::INNER_FOLDS]]))
        evidence[:, folds == fold] = evidence_of(experts, points.take(folds == fold))
    # No pull of the noise toward zero yet: these experts are vague, and it would stay there.
    blend, probabilities = blend_evidence(cv, rows, evidence, folds, 0.0, _INNER_EFFORT * MOST_TRAINING_ROWS)
    trust = given_labels(probabilities, labels, blend.confusion)[0][np.arange(len(folds)), labels.best]
    # Inner experts that barely beat chance would only teach the outer ones their own mistakes.
    shares = class_shares(labels, cv.class_count)
    skill = 1 - np.mean(probabilities.argmax(axis=1) != labels.best) / (1 - shares @ shares)
    tempered: Floats = trust ** np.clip(skill / _LEAST_SKILL - 1, 0, 1)
    return tempered


def blend_evidence(
    cv: CrossValidation,
    rows: NDArray[np.bool_],
    evidence: Floats,
    folds: Ints,
    doubt: float,
    most: float = np.inf,
) -> tuple[Blend, Floats]:
    """The blend of the evidence on some rows, and P(class | row), from a `blend_sample` of `most` rows.

    A label can be judged if the other folds hold at least half of the rows of its class that an even deal would
    give them. If that fails for most of a fold, the experts have not met its kind, and none of it is judged.
    """
    labels, count = cv.labels.take(rows), folds.max() + 1
    counts = np.zeros((cv.class_count, count))
    np.add.at(counts, (labels.best, folds), labels.weights > 0)
    totals = counts.sum(axis=1, keepdims=True)
    known = 2 * (totals - counts) > totals * (1 - 1 / count)
    known &= 2 * (known * counts).sum(axis=0) >= counts.sum(axis=0)
    sampled = cv.sample(min(MOST_CELLS / cv.class_count, most), 1)[rows]
    return blend_sample(evidence, labels, known[labels.best, folds], sampled, doubt)


def blend_sample(
    evidence: Floats, labels: Labelling, judged: NDArray[np.bool_], sampled: NDArray[np.bool_], doubt: float
) -> tuple[Blend, Floats]:
    """The blend that fits the `sampled` rows, and P(class | row).

    A row that cannot be `judged` is believed: its other classes get exactly 0, as those of no other row do.
    """
    fitted = judged & sampled
    blend = fit_blend(evidence.compress(fitted, axis=1), labels.take(fitted), doubt)
    probabilities = class_probabilities(blend.weights, blend.offsets, evidence)
    probabilities[~judged] = np.eye(evidence.shape[2])[labels.best[~judged]]
    return blend, probabilities

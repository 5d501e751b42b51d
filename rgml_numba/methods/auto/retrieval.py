"""Folds, and how well the rows held out of one find their own kind under a map.

For targets other than classes, a neighbour scores one less the squared distance between the targets' points.
"""

from typing import NamedTuple

import numpy as np

from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.sampling.folds import assign_folds
from rgml_numba.methods.auto.candidates import SEED, TrainingSet
from rgml_numba.methods.shared.class_rows import class_sample
from rgml_numba.metric.linear import unit_rows
from rgml_numba.metric.neighbours import nearest

_FOLDS = 3
_MOST_SCORED, _MOST_SCORED_UNSEEN, _ENOUGH_QUERIES = 4000, 2000, 1200
_RETRIEVED, _MOST_RETRIEVED = 10, 64
_VOTERS, _VOTE_SHARE = 5, 0.3


class Fold(NamedTuple):
    """Rows to learn from, and the rows that judge what is learned: the queries, then the references."""

    training: TrainingSet
    rows: Floats
    answers: Ints | Floats
    """Their classes, or the points of their targets."""
    weights: Floats
    query_count: int
    """If this is all of the rows, they are each other's references."""
    depth: int
    """How many references each query retrieves."""


def deal(training: TrainingSet, unseen_classes: bool) -> list[Fold]:
    """Folds that hold out a third of each class, or else a third of the classes. A tiny table may have none."""
    rng, codes = np.random.default_rng(SEED), training.codes
    counts = np.bincount(codes)
    if unseen_classes:
        # Classes are dealt in order of size, so that those of a single row do not fill a fold.
        places = assign_folds(-counts, min(_FOLDS, int(np.count_nonzero(counts > 1)) // 2), rng)[codes]
    else:
        places = assign_folds(codes, _FOLDS, rng)
    # Shuffled, because ties between neighbours go to the earlier row.
    scored = rng.permutation(class_sample(codes, _MOST_SCORED_UNSEEN if unseen_classes else _MOST_SCORED, rng))
    # Among the few classes of a fold, any map finds ten rows of the right one: ask for a whole class.
    depth = int(np.median(np.bincount(codes[scored])[codes[scored]])) if unseen_classes else 0
    depth = min(max(depth, _RETRIEVED), _MOST_RETRIEVED)
    answers, folds = codes if training.points is None else training.points, []
    for place in range(places.max() + 1):
        learned, held_out = np.flatnonzero(places != place), places[scored] == place
        judges = scored[held_out] if unseen_classes else np.concatenate([scored[held_out], scored[~held_out]])
        if len(learned) > _RETRIEVED and np.count_nonzero(held_out) > 1:
            parts = training.rows[judges], answers[judges], training.weights[judges]
            folds.append(Fold(training.of(learned), *parts, int(np.count_nonzero(held_out)), depth))
        if not unseen_classes and sum(fold.query_count for fold in folds) >= _ENOUGH_QUERIES:
            break
    return folds


def query_scores(fold: Fold, mapping: Floats, normalize: bool) -> Floats:
    """For each query, a blend of its precision and of whether the 5 nearest vote for its class.

    For richer targets, one less a squared distance between targets stands in for each of the two.
    """
    Z = unit_rows(fold.rows @ mapping.T) if normalize else fold.rows @ mapping.T
    count = fold.query_count
    first = 0 if count == len(Z) else count
    found = first + nearest(Z[:count], Z[first:], min(fold.depth, len(Z) - max(first, 1)), not first)[0]
    own, theirs, weights = fold.answers[:count, None], fold.answers[found], fold.weights[found]
    voters, votes = theirs[:, :_VOTERS], weights[:, :_VOTERS]
    if fold.answers.ndim == 1:
        alike = theirs == own
        support = np.einsum("qab,qb->qa", voters[:, :, None] == voters[:, None], votes)
        leading = support >= (1 - 1e-9) * support.max(axis=1, keepdims=True)
        voted = (leading & alike[:, :_VOTERS]).sum(axis=1) / leading.sum(axis=1)
    else:
        alike = 1 - np.square(theirs - own).sum(axis=2) / 2
        miss = np.einsum("qa,qam->qm", votes / votes.sum(axis=1, keepdims=True), voters - own)
        voted = 1 - np.square(miss).sum(axis=1)
    precision = np.average(alike, axis=1, weights=weights)
    scores: Floats = _VOTE_SHARE * voted + (1 - _VOTE_SHARE) * precision
    return scores

"""Judging a table's labels out of fold, and fitting the classifier to the labels as far as they are trusted."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from rgml_numba.classifier.absorbed_noise import with_absorbed_noise
from rgml_numba.classifier.blend import Blend, fit_confusion
from rgml_numba.classifier.copies import DistinctRows, merge_copies
from rgml_numba.classifier.crossfit import (
    FEWEST_PER_CLASS,
    INNER_FOLDS,
    CrossValidation,
    cross_validate,
    out_of_fold_evidence,
)
from rgml_numba.classifier.ensemble import EXPERTS, train
from rgml_numba.classifier.experts.centroids import originals_of
from rgml_numba.classifier.labels import LabelledRows
from rgml_numba.classifier.model import Classifier, NoiseAware, probabilities_of
from rgml_numba.classifier.noise import LEAST_CHANCE, given_labels
from rgml_numba.classifier.quality import DOUBTFUL, LabelQuality, believing, judge, likeliest_other
from rgml_numba.classifier.scaling import Scaling, fit_scaling, scaled
from rgml_numba.classifier.selection import LARGE, with_chosen_experts, without_idle_experts
from rgml_numba.core.generic import fit
from rgml_numba.core.limits import require_features, require_memory
from rgml_numba.core.progress import Progress, stage
from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Floats, Rows, Seed
from rgml_numba.data.sampling.folds import assign_folds
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.data.supervision.labels import encode_labels
from rgml_numba.methods.auto import Auto
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.shared.class_rows import ranks_in_class
from rgml_numba.methods.shared.training import labelled_by_class, prepare, refuse
from rgml_numba.metric.linear import Metric, SetAside

_DOUBT = 0.4
"""That of `noise.NoiseModel`, in the last blend."""

_FOLDS_SHARE, _EXPERTS_SHARE = 0.65, 0.8
"""Of a fit's progress, by the end of the folds and of the final experts."""


@fit.register
def _fit(
    method: NoiseAware,
    X: Rows,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: Floats | None = None,
    start: Any = None,
    progress: Progress = None,
) -> Classifier:
    refuse(method, start=start)
    return _train(method, LabelledRows(X, *encode_labels(y, len(X)), weights=sample_weight), seed, progress)[0]


def fit_and_judge(
    method: NoiseAware | Classifier, data: LabelledRows, seed: Seed = 0, progress: Progress = None
) -> tuple[Classifier, LabelQuality]:
    """The classifier, which is fitted unless it is given, and `judge_labels`."""
    if isinstance(method, Classifier):
        return method, judge_labels(method, data)
    model, probabilities = _train(method, data, seed, progress)
    return model, judge(
        believing(probabilities, data.labels.best, data.pooled), data.labels, model.blend.confusion
    )


def judge_labels(
    method: NoiseAware | Classifier, data: LabelledRows, seed: Seed = 0, progress: Progress = None
) -> LabelQuality:
    """Out of fold, or by a model that has not seen the rows, whose noise is then estimated afresh."""
    if isinstance(method, Classifier):
        probabilities = probabilities_of(method, data.X)
        return judge(probabilities, data.labels, fit_confusion(probabilities, data.labels, _DOUBT), is_new=True)
    table, cv, *_ = _prepare(method, data, as_seed(seed))
    blend, probabilities = _cross_validate(cv, progress)[2:]
    return judge(
        believing(probabilities[table.places], data.labels.best, data.pooled), data.labels, blend.confusion
    )


def _train(method: NoiseAware, data: LabelledRows, seed: Seed, progress: Progress) -> tuple[Classifier, Floats]:
    """The classifier, and P(class | row) out of fold."""
    table, cv, scaling, set_aside = _prepare(method, data, as_seed(seed))
    cv, best_trust, blend, probabilities = _cross_validate(cv, stage(progress, 0, _FOLDS_SHARE))
    posterior = given_labels(probabilities, table.labels, blend.confusion)[0]
    rows, labels = np.arange(len(posterior)), table.labels
    training = cv.training_set(labels.weights > 0, best_trust, 1, is_kept=True)
    experts = train(replace(training, progress=stage(progress, _FOLDS_SHARE, _EXPERTS_SHARE)), cv.kinds)
    metric = _metric(data, table, scaling, best_trust, cv, stage(progress, _EXPERTS_SHARE, 1))
    trust = posterior[rows, labels.given]
    suggested = np.where(trust > DOUBTFUL, labels.given, likeliest_other(posterior, labels.given))
    by_row = trust[table.places], suggested[table.places]
    model = Classifier(method, data.classes, set_aside, *by_row, metric, scaling, experts, blend)
    return model, probabilities[table.places]


def _cross_validate(cv: CrossValidation, progress: Progress) -> tuple[CrossValidation, Floats, Blend, Floats]:
    """With the experts that a trial of about a fold's length chooses, and the trust with which to train them.

    That trust leaves out absorbed noise, as the folds' experts did, on whose evidence the blend rests.
    """
    share = 1 / (cv.fold_count + 1)
    cv = with_chosen_experts(cv, stage(progress, 0, share))
    cv, evidence = without_idle_experts(cv, out_of_fold_evidence(cv, stage(progress, share, 1)))
    blend, probabilities = cross_validate(cv, evidence, _DOUBT)
    trust = given_labels(probabilities, cv.labels, blend.confusion)[0][np.arange(len(cv.parts)), cv.labels.best]
    return cv, trust, *with_absorbed_noise(cv, evidence, blend, probabilities, _DOUBT)


def _prepare(
    method: NoiseAware, data: LabelledRows, seed: int
) -> tuple[DistinctRows, CrossValidation, Scaling, SetAside]:
    require_room(len(data.X), data.X.shape[1], len(data.classes))
    table = merge_copies(data)
    used = np.count_nonzero(table.labels.weights)
    X, codes = table.X[:used], table.labels.best[:used]
    training = prepare(method, X, codes, np.where(find_wild_rows(X, codes), 0.0, 1.0), ())
    labelled_by_class(training)  # refuses one class, and classes that all have one row
    scaling = fit_scaling(training)
    # The other folds of each fold must make up enough parts to judge one another.
    count, groups = method.folds * math.ceil(INNER_FOLDS / (method.folds - 1)), table.groups
    # Rows of weight zero, which come last, must change nothing: they only follow their groups.
    parts, ranks = np.zeros(groups.max() + 1, np.int64), np.zeros(len(groups), np.int64)
    parts[groups[:used]] = assign_folds(codes, count, np.random.default_rng(seed), groups[:used])
    parts, ranks[:used] = parts[groups], ranks_in_class(codes, np.random.default_rng(seed))
    if not parts.any():
        raise ValueError("all rows are in one group, so no row can be judged by rows outside its own")
    points = scaled(scaling, table.X)
    cv = CrossValidation(
        points, originals_of(points.columns), table.labels, len(data.classes), parts, ranks, method.folds, seed
    )
    return table, cv, scaling, _as_given(training.set_aside, data, table)


def _metric(
    data: LabelledRows,
    table: DistinctRows,
    scaling: Scaling,
    trust: Floats,
    cv: CrossValidation,
    progress: Progress,
) -> Metric:
    """`Auto`'s map with one output for each column, and RGML's solution, for the sake of `class_metrics`."""
    used = table.labels.weights > 0
    X, codes = table.X[used], table.labels.best[used]
    masses = (np.maximum(trust, LEAST_CHANCE) * table.labels.weights)[used]
    firsts, classes = np.unique(codes, return_index=True, return_inverse=True)[1:]
    has_spread = (X[firsts[classes]] != X).any()  # there is none where each class is one product
    # A linear map gains little from more rows than these.
    size = max(2 * LARGE, FEWEST_PER_CLASS * X.shape[1]) if has_spread else len(X)
    drawn = cv.sample(size, FEWEST_PER_CLASS)[used]
    tuned: Metric = fit(
        Auto(), X[drawn], codes[drawn], seed=cv.seed, sample_weight=masses[drawn], progress=progress
    )
    solved = fit(RGML(tol=1e-2), X, codes, seed=cv.seed, sample_weight=masses) if has_spread else tuned
    # The mean of the trusted rows, taken from that of all rows, would be a row that alone is doubted.
    offset = tuned.offset.copy()
    offset[scaling.columns] = scaling.means
    return replace(
        tuned,
        offset=offset,
        components=np.pad(tuned.components, ((0, X.shape[1] - len(tuned.components)), (0, 0))),
        solution=solved.solution,
        basis=solved.basis,
        classes=tuple(data.classes[code] for code in solved.classes),
        set_aside=_as_given(solved.set_aside, data, table),
    )


def require_room(n: int, p: int, class_count: int) -> None:
    """Raise if a fit of so many rows, features and classes is past a limit."""
    task, rank = "NoiseAware", min(n, p)
    advice = "use fewer rows (`rgml fit` takes a sample with --max-rows)"
    cells = (2 * len(EXPERTS) + 6) * n * class_count + 12 * class_count**2
    require_memory(8 * cells, f"{task} on {n:,} rows of {class_count:,} classes", advice)
    require_features(p, 8 * (8 * n * p + 40 * rank**2), task)


def _as_given(set_aside: SetAside, data: LabelledRows, table: DistinctRows) -> SetAside:
    """In terms of the user's rows and labels, and with the rows of weight zero."""
    rows = np.isin(table.places, set_aside.rows) | (data.labels.weights == 0)
    classes = tuple(data.classes[code] for code in set_aside.classes)
    return SetAside(tuple(np.flatnonzero(rows).tolist()), set_aside.columns, classes)

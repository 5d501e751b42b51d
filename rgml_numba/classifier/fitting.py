"""Judging a table's labels out of fold, and fitting the classifier to the labels as far as they are trusted."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.classifier.blend import Blend, fit_confusion
from rgml_numba.classifier.cases import Cases
from rgml_numba.classifier.copies import Distinct, merge_copies
from rgml_numba.classifier.crossfit import INNER_FOLDS, LEAST_TRUST, Trial, judge_folds, weigh
from rgml_numba.classifier.experts.centroids import originals_of
from rgml_numba.classifier.judgement import DOUBTFUL, Judgement, judge, likeliest_other
from rgml_numba.classifier.model import Classifier, NoiseAware, probabilities_of
from rgml_numba.classifier.noise import given_labels
from rgml_numba.classifier.panel import EXPERTS
from rgml_numba.classifier.scaling import Scaling, fit_scaling, scaled
from rgml_numba.core.generic import fit
from rgml_numba.core.limits import require_features, require_memory
from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Floats, Rows, Seed
from rgml_numba.data.folds import assign_folds
from rgml_numba.data.labels import Labels, encode_labels
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.methods.auto import Auto
from rgml_numba.methods.rgml.method import RGML
from rgml_numba.methods.shared.class_rows import ranks_in_class
from rgml_numba.methods.shared.training import labelled_by_class, prepare, refuse
from rgml_numba.metric.linear import Metric, SetAside
from rgml_numba.metric.neighbours import Progress

_DOUBT = 0.4
"""That of `noise.Mistakes`, in the last blend."""


@fit.register
def _fit(
    method: NoiseAware,
    X: Rows,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: Floats | None = None,
    start: Any = None,
) -> Classifier:
    refuse(method, start=start)
    return fit_and_judge(method, Cases(X, *encode_labels(y, len(X)), weights=sample_weight), seed)[0]


def fit_classifier(
    method: NoiseAware, X: Rows, y: Labels, seed: Seed = 0, progress: Progress = None
) -> Classifier:
    """`fit` for `NoiseAware`, calling `progress(done, total)` after each fold and each later step."""
    return fit_and_judge(method, Cases(X, *encode_labels(y, len(X))), seed, progress)[0]


def fit_and_judge(
    method: NoiseAware, cases: Cases, seed: Seed = 0, progress: Progress = None
) -> tuple[Classifier, Judgement]:
    """The classifier, and the verdict on each label by experts that have not seen it."""
    with single_threaded_blas():
        table, trial, scaling, set_aside = _prepare(method, cases, as_seed(seed))
        steps = int(trial.folds.max()) + 3
        report = _reporter(progress, steps)
        blend, probabilities = _hear(trial, report)
        posterior = given_labels(probabilities, table.labels, blend.confusion)[0]
        rows, labels = np.arange(len(posterior)), table.labels
        panel = trial.train(labels.weights > 0, posterior[rows, labels.best], effort=1)
        report(steps - 1)
        metric = _metric(cases, table, scaling, posterior[rows, labels.best], trial.seed)
        report(steps)
        trust = posterior[rows, labels.given]
        suggested = np.where(trust > DOUBTFUL, labels.given, likeliest_other(posterior, labels.given))
        verdicts = trust[table.places], suggested[table.places]
        model = Classifier(method, cases.classes, set_aside, *verdicts, metric, scaling, panel, blend)
        return model, judge(probabilities[table.places], cases.labels, blend.confusion)


def judge_out_of_fold(method: NoiseAware, cases: Cases, seed: Seed = 0, progress: Progress = None) -> Judgement:
    """The verdict of `fit_and_judge`, without the cost of the classifier."""
    with single_threaded_blas():
        table, trial, _, _ = _prepare(method, cases, as_seed(seed))
        blend, probabilities = _hear(trial, _reporter(progress, int(trial.folds.max()) + 1))
        return judge(probabilities[table.places], cases.labels, blend.confusion)


def judge_batch(model: Classifier, cases: Cases) -> Judgement:
    """The verdict on the labels of rows that the model has not seen, whose noise is estimated afresh."""
    with single_threaded_blas():
        probabilities = probabilities_of(model, cases.X)
        return judge(probabilities, cases.labels, fit_confusion(probabilities, cases.labels, _DOUBT))


class _Prepared(NamedTuple):
    table: Distinct
    trial: Trial
    scaling: Scaling
    set_aside: SetAside


def _prepare(method: NoiseAware, cases: Cases, seed: int) -> _Prepared:
    _require_room(len(cases.X), cases.X.shape[1], len(cases.classes))
    table = merge_copies(cases)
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
    trial = Trial(
        points, originals_of(points.columns), table.labels, len(cases.classes), parts, ranks, method.folds, seed
    )
    return _Prepared(table, trial, scaling, _as_given(training.set_aside, cases, table))


def _hear(trial: Trial, report: Callable[[int], None]) -> tuple[Blend, Floats]:
    """The blend, and P(class | row) out of fold."""
    report(0)
    return weigh(trial, np.ones(len(trial.parts), bool), judge_folds(trial, report), trial.folds, _DOUBT)


def _metric(cases: Cases, table: Distinct, scaling: Scaling, trust: Floats, seed: int) -> Metric:
    """`Auto`'s map with one output for each column, and RGML's solution, for the sake of `class_metrics`."""
    used = table.labels.weights > 0
    X, codes = table.X[used], table.labels.best[used]
    masses = (np.maximum(trust, LEAST_TRUST) * table.labels.weights)[used]
    tuned, solved = (fit(each, X, codes, seed=seed, sample_weight=masses) for each in (Auto(), RGML(tol=1e-2)))
    # The mean of the trusted rows, taken from that of all rows, would be a row that alone is doubted.
    offset = tuned.offset.copy()
    offset[scaling.columns] = scaling.means
    metric: Metric = replace(
        tuned,
        offset=offset,
        components=np.pad(tuned.components, ((0, X.shape[1] - len(tuned.components)), (0, 0))),
        solution=solved.solution,
        basis=solved.basis,
        classes=tuple(cases.classes[code] for code in solved.classes),
        set_aside=_as_given(solved.set_aside, cases, table),
    )
    return metric


def _reporter(progress: Progress, steps: int) -> Callable[[int], None]:
    return lambda done: None if progress is None else progress(done, steps)


def _require_room(n: int, p: int, class_count: int) -> None:
    task, rank = "NoiseAware", min(n, p)
    advice = "use fewer rows (`rgml fit` takes a sample with --max-rows)"
    cells = (2 * len(EXPERTS) + 6) * n * class_count + 12 * class_count**2
    require_memory(8 * cells, f"{task} on {n:,} rows of {class_count:,} classes", advice)
    require_features(rank, 8 * (8 * n * p + 40 * rank**2), task)


def _as_given(set_aside: SetAside, cases: Cases, table: Distinct) -> SetAside:
    """In terms of the user's rows and labels, and with the rows of weight zero."""
    rows = np.isin(table.places, set_aside.rows) | (cases.labels.weights == 0)
    classes = tuple(cases.classes[code] for code in set_aside.classes)
    return SetAside(tuple(np.flatnonzero(rows).tolist()), set_aside.columns, classes)

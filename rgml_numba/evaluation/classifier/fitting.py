"""Cross-fitting: every label is judged by a panel that has not seen it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.base.labels import Labels, encode_labels
from rgml_numba.base.limits import require_features, require_memory
from rgml_numba.base.validation import as_generator, as_seed, as_table, column_names
from rgml_numba.base.values import Floats, Ints, Seed, freeze
from rgml_numba.evaluation.classifier.blend import fit_blend, judge
from rgml_numba.evaluation.classifier.model import DOUBTFUL, Classifier, NoiseAware, standardised
from rgml_numba.evaluation.classifier.panel import LEAST_TRUST, SAY, panel_evidence, train_panel
from rgml_numba.evaluation.classifier.retrieval import tuned_metric
from rgml_numba.kernels.threads import single_threaded_blas
from rgml_numba.methods.bases import whitening
from rgml_numba.methods.generic import fit
from rgml_numba.methods.metric import Metric
from rgml_numba.methods.neighbours import Progress
from rgml_numba.methods.training import as_metric, labelled_by_class, prepare, refuse
from rgml_numba.optimisation.screening import find_wild_rows

_MOST_JUDGES, _FEWEST_PER_CLASS = 25_000, 64
"""Past this many rows the folds' panels train on a sample, so that the time grows only linearly."""

_TABLES_HELD = 3 * len(SAY)
_DOUBT = 0.7


@fit.register
def _fit(
    method: NoiseAware,
    X: ArrayLike,
    y: Any = None,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    start: Any = None,
) -> Classifier:
    refuse(method, sample_weight=sample_weight, start=start)
    return fit_classifier(method, X, y, seed)


def fit_classifier(
    method: NoiseAware, X: ArrayLike, y: Labels, seed: Seed = 0, progress: Progress = None
) -> Classifier:
    """`rg.fit` for `NoiseAware`, calling `progress(done, total)` after each fold and each later step."""
    table, seed, names = as_table(X), as_seed(seed), column_names(X)
    codes, classes = encode_labels(y, len(table))
    _require_room(*table.shape, len(classes))
    tame = ~find_wild_rows(table, codes)
    standardising = _standardising(method, table, codes, tame)
    rows, (ranks, folds) = standardised(standardising, table), _deal(codes, method.folds, seed)
    quotas = np.maximum(np.bincount(codes) * _MOST_JUDGES / len(rows), _FEWEST_PER_CLASS)
    steps = int(folds.max()) + 3

    def report(done: int) -> None:
        if progress is not None:
            progress(done, steps)

    report(0)
    with single_threaded_blas():
        evidence, shares = out_of_fold(rows, codes, folds, tame & (ranks < quotas[codes]), report)
        blend = fit_blend(evidence, codes, shares, SAY, _DOUBT)
    posterior, trust, _ = judge(blend, evidence, codes)
    posterior[np.arange(len(codes)), codes] = np.where(trust <= DOUBTFUL, 0, 1)
    panel, _ = train_panel(rows[tame], codes[tame], len(classes), trust[tame])
    report(steps - 1)
    metric = tuned_metric(table, codes, np.maximum(trust, LEAST_TRUST), ranks, seed)
    report(steps)
    return Classifier(
        method,
        classes,
        names,
        _labelled(standardising, classes, names).set_aside,
        freeze(trust),
        freeze(posterior.argmax(axis=1)),
        _labelled(metric, classes, names),
        standardising,
        panel,
        blend,
    )


def out_of_fold(
    rows: Floats, codes: Ints, folds: Ints, judges: NDArray[np.bool_], report: Callable[[int], None]
) -> tuple[Floats, Floats]:
    """Evidence (E, n, K) on each row from the `judges` of the other folds, and the class shares."""
    class_count, fold_count = int(codes.max()) + 1, int(folds.max()) + 1
    evidence, shares = np.empty((len(SAY), len(rows), class_count)), np.empty((fold_count, class_count))
    for fold in range(fold_count):
        held_out = folds == fold
        panel, shares[fold] = train_panel(rows[judges & ~held_out], codes[judges & ~held_out], class_count)
        evidence[:, held_out] = panel_evidence(panel, rows[held_out])
        report(fold + 1)
    return evidence, shares.mean(axis=0)


def _require_room(n: int, p: int, class_count: int) -> None:
    task, rank = "NoiseAware", min(n, p)
    require_memory(
        8 * _TABLES_HELD * n * class_count, f"{task} on {n:,} rows of {class_count:,} classes", "use fewer rows"
    )
    require_features(rank, 8 * (4 * n * p + 4 * class_count * rank**2), task)


def _standardising(method: NoiseAware, table: Floats, codes: Ints, tame: NDArray[np.bool_]) -> Metric:
    """To columns of variance 1 over the tame rows, and then to an orthonormal basis of their span."""
    training = prepare(method, table, codes, tame, ())
    labelled_by_class(training)
    axes = whitening(training)
    return as_metric(training, axes / np.linalg.norm(axes, axis=1, keepdims=True), n_components=len(axes))


def _deal(codes: Ints, fold_count: int, seed: int) -> tuple[Ints, Ints]:
    """Each row's rank in a shuffle of its class, and its fold when the classes are dealt out one by one."""
    places, counts = np.empty_like(codes), np.bincount(codes)
    places[np.lexsort((as_generator(seed).random(len(codes)), codes))] = np.arange(len(codes))
    return places - (np.cumsum(counts) - counts)[codes], places % fold_count


def _labelled(metric: Metric, classes: tuple[Any, ...], names: tuple[str, ...] | None) -> Metric:
    """A metric that was fitted on codes and a bare array, with the user's labels and column names."""
    set_aside = replace(metric.set_aside, classes=tuple(classes[code] for code in metric.set_aside.classes))
    return replace(metric, classes=classes, feature_names=names, set_aside=set_aside)

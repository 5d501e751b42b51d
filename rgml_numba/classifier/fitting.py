"""Cross-fitting: every label is judged by a panel that has not seen it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.classifier.blend import fit_blend, judge
from rgml_numba.classifier.model import DOUBTFUL, Classifier, NoiseAware
from rgml_numba.classifier.panel import LEAST_TRUST, PRIOR_WEIGHTS, panel_evidence, train_panel
from rgml_numba.classifier.retrieval import tuned_metric
from rgml_numba.classifier.scaling import fit_scaling, scaled
from rgml_numba.core.generic import fit
from rgml_numba.core.limits import require_features, require_memory
from rgml_numba.core.validation import as_generator, as_seed
from rgml_numba.core.values import Floats, Ints, Rows, Seed, freeze
from rgml_numba.data.labels import Labels, encode_labels
from rgml_numba.data.screening import find_wild_rows
from rgml_numba.methods.shared.training import labelled_by_class, prepare, refuse
from rgml_numba.metric.linear import SetAside
from rgml_numba.metric.neighbours import Progress

_MOST_JUDGES, _FEWEST_PER_CLASS = 25_000, 64
"""Past this many rows the folds' panels train on a sample, so that the time grows only linearly."""

_TABLES_HELD = 3 * len(PRIOR_WEIGHTS)
_DOUBT = 0.4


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
    refuse(method, sample_weight=sample_weight, start=start)
    return fit_classifier(method, X, y, seed)


def fit_classifier(
    method: NoiseAware, X: Rows, y: Labels, seed: Seed = 0, progress: Progress = None
) -> Classifier:
    """`fit` for `NoiseAware`, calling `progress(done, total)` after each fold and each later step."""
    table, seed = np.ascontiguousarray(X, np.float64), as_seed(seed)
    codes, classes = encode_labels(y, len(table))
    _require_room(len(table), table.shape[1], len(classes))
    training = prepare(method, table, codes, np.where(find_wild_rows(table, codes), 0.0, 1.0), ())
    labelled_by_class(training)  # refuses one class, and classes that all have one row
    scaling = fit_scaling(training)
    rows, (ranks, folds) = scaled(scaling, table), _deal(codes, method.folds, seed)
    quotas = np.maximum(np.bincount(codes) * _MOST_JUDGES / len(rows), _FEWEST_PER_CLASS)
    steps = int(folds.max()) + 3

    def report(done: int) -> None:
        if progress is not None:
            progress(done, steps)

    report(0)
    with single_threaded_blas():
        evidence, shares = out_of_fold(rows, codes, folds, ranks < quotas[codes], report)
        blend = fit_blend(evidence, codes, shares, PRIOR_WEIGHTS, _DOUBT)
    posterior, trust, _ = judge(blend, evidence, codes)
    posterior[np.arange(len(codes)), codes] = np.where(trust <= DOUBTFUL, 0, 1)
    panel, _ = train_panel(rows, codes, len(classes), trust)
    report(steps - 1)
    metric = tuned_metric(table, codes, np.maximum(trust, LEAST_TRUST), ranks, seed)
    report(steps)
    return Classifier(
        method,
        classes,
        _with_labels(training.set_aside, classes),
        freeze(trust),
        freeze(posterior.argmax(axis=1)),
        replace(metric, classes=classes, set_aside=_with_labels(metric.set_aside, classes)),
        scaling,
        panel,
        blend,
    )


def out_of_fold(
    rows: Floats, codes: Ints, folds: Ints, judges: NDArray[np.bool_], report: Callable[[int], None]
) -> tuple[Floats, Floats]:
    """Evidence (E, n, K) on each row from the `judges` of the other folds, and the class shares."""
    class_count, fold_count = int(codes.max()) + 1, int(folds.max()) + 1
    evidence, shares = (
        np.empty((len(PRIOR_WEIGHTS), len(rows), class_count)),
        np.empty((fold_count, class_count)),
    )
    for fold in range(fold_count):
        held_out = folds == fold
        panel, shares[fold] = train_panel(rows[judges & ~held_out], codes[judges & ~held_out], class_count)
        evidence[:, held_out] = panel_evidence(panel, rows[held_out])
        report(fold + 1)
    return evidence, shares.mean(axis=0)


def _require_room(n: int, p: int, class_count: int) -> None:
    task, rank = "NoiseAware", min(n, p)
    advice = "use fewer rows (`rgml fit` takes a sample with --max-rows)"
    require_memory(
        8 * _TABLES_HELD * n * class_count, f"{task} on {n:,} rows of {class_count:,} classes", advice
    )
    require_features(rank, 8 * (4 * n * p + 4 * class_count * rank**2), task)


def _deal(codes: Ints, fold_count: int, seed: int) -> tuple[Ints, Ints]:
    """Each row's rank in a shuffle of its class, and its fold when the classes are dealt out one by one."""
    places, counts = np.empty_like(codes), np.bincount(codes)
    places[np.lexsort((as_generator(seed).random(len(codes)), codes))] = np.arange(len(codes))
    return places - (np.cumsum(counts) - counts)[codes], places % fold_count


def _with_labels(set_aside: SetAside, classes: tuple[Any, ...]) -> SetAside:
    """With the user's labels in place of their codes."""
    return replace(set_aside, classes=tuple(classes[code] for code in set_aside.classes))

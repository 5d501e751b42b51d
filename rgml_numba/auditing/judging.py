"""`audit`: from a table and its labels to an `Audit`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.auditing.annotations import Annotations
from rgml_numba.auditing.crowd import judge_with_answers
from rgml_numba.auditing.duplicates import duplicates_and_outliers, sets_of
from rgml_numba.auditing.findings import Audit
from rgml_numba.auditing.interval import Checks, bounds_on_wrong, random_order
from rgml_numba.auditing.labels import NONE, CodedLabels, as_positions, coded_groups, coded_labels
from rgml_numba.auditing.predictions import Predictions, check_against_labels, judge_by_predictions
from rgml_numba.classifier import Classifier, NoiseAware
from rgml_numba.classifier.fitting import fit_and_judge, judge_labels, require_room
from rgml_numba.classifier.labels import LabelledRows
from rgml_numba.classifier.model import probabilities_of
from rgml_numba.classifier.quality import DOUBTFUL, LabelQuality, likeliest_other
from rgml_numba.core.progress import Progress, reported
from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Floats, Ints, Rows, Seed
from rgml_numba.data import boundary
from rgml_numba.data.columns.encodings import Category
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.records import as_later_table
from rgml_numba.data.columns.schema import Schema
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.sampling.folds import fold_groups
from rgml_numba.data.spelling import RARE
from rgml_numba.data.supervision.labels import label_array
from rgml_numba.data.tables import as_source, learn

_OFTEN = 0.1
"""An outcome looks uncertain if the model misses this share of the labels, and blames them in less of those."""


def audit(
    method: NoiseAware | Classifier | Predictions,
    X: Any,
    y: Any,
    *,
    seed: Seed = 0,
    verified: Mapping[Any, Any] | None = None,
    sample: Any = None,
    groups: Any = None,
    columns: Columns | None = None,
    progress: Progress = None,
) -> Audit:
    """Judge every label of a table, estimate how many are wrong, and find duplicates and outliers.

    Parameters
    ----------
    method
        `NoiseAware()`, which is fitted to the table and judges each row by models that have not seen it. Or a
        fitted `Classifier`, for rows that it was not fitted on, or your own model's `Predictions`. A label that
        these two do not know counts as wrong.
    X
        An array, or a frame with categories, text and gaps.
    y
        One label per row, with None or NaN where there is none, or `Annotations`.
    seed
        The same seed gives the same audit.
    verified
        The checked label for each of some rows, by position, whether it confirms or corrects the given one, or
        else an `Action`. Checked labels are fully trusted, and improve the judgement of the rest. Keep passing
        y as it was given.
    sample
        The positions of any rows that you drew yourself, uniformly at random from the whole table, and meant to
        check. They narrow `noise_interval` as the random rows of `next_review` do, which need not be named.
    groups
        One value per row, such as a patient's id. Rows that share it never judge one another.
    columns
        How to read a frame's columns, as in `fit`.
    progress
        A function `progress(done, total)`, as in `fit`.

    Examples
    --------
    >>> labels = rg.evaluation.mislabel(y, 0.1)
    >>> found = rg.audit(rg.NoiseAware(), X, labels)
    >>> bool((labels != y)[found.order[:10]].all())
    True
    >>> verified = {row: y[row] for row in rg.next_review(found, 80)}
    >>> low, high = rg.audit(rg.NoiseAware(), X, labels, verified=verified).noise_interval
    >>> low < 0.11 < high < 0.2
    True
    """
    if not isinstance(method, NoiseAware | Classifier | Predictions):
        raise ValueError(
            "audit takes rg.NoiseAware(), a classifier fitted with it, or rg.Predictions(...), "
            f"not a {type(method).__name__}"
        )
    notify_if_reordered(X, y=y, groups=groups, probabilities=method)
    if isinstance(X, list | tuple) and all(isinstance(text, str) for text in X):
        X = as_later_table(X, getattr(getattr(method, "schema", None), "names", ("text",)), True)
    source = as_source(X, method.schema if isinstance(method, Classifier) else columns)
    n, is_own = source.shape[0], isinstance(method, Predictions)
    coded = coded_labels(y, n, getattr(method, "classes", None), verified, is_own)
    codes, group_codes, used = coded.codes, coded_groups(groups, n), coded.codes != NONE
    declared = np.unique(as_positions(() if sample is None else sample, n, "sample"))
    if not used.any():
        raise ValueError("verified removes every row whose label can be judged")
    if isinstance(method, Predictions):
        if len(method.probabilities) != n:
            raise ValueError(f"X has {n} rows but the probabilities have {len(method.probabilities)}")
        check_against_labels(method.probabilities[used], codes[used], coded.classes)
    elif isinstance(method, NoiseAware):
        boundary.check_classes(method, label_array(coded.classes)[codes[used]])
    X, fields = (
        (boundary.read_for(method, source), {})
        if isinstance(method, Classifier)
        else learn(source, columns, codes)
    )
    if isinstance(method, NoiseAware):
        require_room(int(used.sum()), X.shape[1], len(coded.classes))

    judge = partial(
        _judge, method.probabilities[used] if isinstance(method, Predictions) else method, as_seed(seed)
    )
    run, kept = partial(reported, progress or (lambda *_: None)), np.flatnonzero(~coded.removed)
    with single_threaded_blas():
        copies = -1 - np.arange(n)
        copies[kept], outliers = duplicates_and_outliers(X[kept] if len(kept) < n else X)
        folds = fold_groups(copies[used], group_codes[used])
        rows = slice(None) if used.all() else used
        pooled = _pooled(fields.get("schema"), X)[rows]
        data = LabelledRows(X[rows], codes[rows], coded.classes, folds, coded.checks[rows], pooled=pooled)
        if isinstance(y, Annotations):
            answers = coded.renumbered[y.codes[rows]]
            model, quality, annotators = run(judge_with_answers, judge, data, answers, y.names)
        else:
            (model, quality), annotators = run(judge, data), ()
        others = (
            method.probabilities[~used]
            if isinstance(method, Predictions)
            else probabilities_of(model, X[~used])
        )
    if isinstance(method, NoiseAware):
        table = boundary.Input(data.X, None, None, fields, None if used.all() else used, X[~used])
        model = boundary.finish(model, table)
    return Audit(
        **_by_row(quality, coded, others),
        **_share_wrong(quality, coded, declared),
        **_duplicates([kept[each] for each in sets_of(copies[kept])], coded),
        outliers=kept[outliers],
        annotators=annotators,
        model=model,
    )


def _pooled(schema: object, X: Rows) -> NDArray[np.bool_]:
    """The rows with a level that the schema has pooled with other rare ones."""
    parts = zip(schema.encodings, schema.slices, strict=True) if isinstance(schema, Schema) else ()
    places = [
        part.stop - len(encoding.levels) + encoding.levels.index(RARE)
        for encoding, part in parts
        if isinstance(encoding, Category) and RARE in encoding.levels[part.start - part.stop :]
    ]
    return np.asarray((X[:, places] == 1).any(axis=1))


def _judge(
    method: NoiseAware | Classifier | Floats,
    seed: int,
    data: LabelledRows,
    progress: Progress,
    is_last: bool = True,
) -> tuple[Any, LabelQuality]:
    """The classifier, if there is one and this judgement `is_last`, and the quality of the labels."""
    if isinstance(method, np.ndarray):
        return None, judge_by_predictions(method, data)
    return (
        fit_and_judge(method, data, seed, progress)
        if is_last
        else (None, judge_labels(method, data, seed, progress))
    )


def _by_row(quality: LabelQuality, coded: CodedLabels, others: Floats) -> dict[str, Any]:
    """The fields on single rows, from the quality of those with a class and the chances of the `others`."""
    used, checked, unlabelled = coded.codes != NONE, coded.checks != NONE, coded.given == NONE
    rows, foreign = np.flatnonzero(used), coded.foreign & ~coded.removed
    chances, trust = np.empty((len(used), len(coded.classes))), np.full(len(used), np.nan)
    chances[used], chances[~used] = quality.probabilities, others
    alternative = likeliest_other(chances, coded.given)
    alternative[rows] = np.where(
        checked[rows], alternative[rows], likeliest_other(quality.posterior, coded.given[rows])
    )
    suggested = np.where(unlabelled | foreign, alternative, coded.given)
    trust[used], suggested[used] = (
        np.where(quality.judged | checked[used], quality.trust, np.nan),
        quality.suggested_codes,
    )
    unjudged = np.flatnonzero(used & np.isnan(trust))
    trust[foreign], trust[unlabelled] = 0, np.nan
    ranked = np.r_[
        np.flatnonzero(foreign), rows[quality.order][(~foreign & np.isfinite(trust))[rows[quality.order]]]
    ]
    doubtful = np.r_[np.flatnonzero(foreign & ~used), rows[quality.doubtful]]
    missed = quality.judged & (quality.probabilities.argmax(axis=1) != quality.labels.given)
    labels = label_array((*coded.labels, None) if unlabelled.any() else coded.labels)
    return {
        "given": labels[coded.given],
        "trust": trust,
        "suggested": label_array(coded.labels[: max(suggested.max() + 1, coded.class_count)])[suggested],
        "alternative": label_array(coded.classes)[alternative],
        "order": np.r_[ranked, unjudged, np.flatnonzero(unlabelled | coded.removed)],
        "doubtful": doubtful[~coded.unsure[doubtful]],
        "verified": np.flatnonzero(checked),
        "unsure": np.flatnonzero(coded.unsure),
        "removed": np.flatnonzero(coded.removed),
        "unjudged": unjudged,
        "classes": coded.classes,
        "confusion": quality.confusion,
        "uncertain_outcome": bool(missed.mean() > _OFTEN > np.mean(quality.trust[missed] <= DOUBTFUL)),
    }


def _duplicates(copies: list[Ints], coded: CodedLabels) -> dict[str, Any]:
    """The sets of copies, with those whose labels conflict first."""
    best = np.where(coded.checks == NONE, coded.given, coded.checks)
    agreeing = [len({*best[each].tolist()} - {NONE}) <= 1 for each in copies]
    duplicates = tuple(copies[place] for place in np.argsort(agreeing, kind="stable"))
    return {"duplicates": duplicates, "conflicts": duplicates[: agreeing.count(False)]}


def _share_wrong(quality: LabelQuality, coded: CodedLabels, declared: Ints) -> dict[str, Any]:
    """The fields on the share of wrong labels, of those that were given and are not removed."""
    rows, used, checked = np.flatnonzero(coded.given != NONE), coded.codes != NONE, coded.checks != NONE
    wrong = (checked & (coded.checks != coded.given)) | (coded.foreign & ~coded.removed)
    checks = Checks(wrong, checked & ~wrong, checked | wrong | coded.unsure | coded.removed).take(rows)
    doubt = np.zeros(len(used))
    doubt[used], doubt[coded.foreign] = quality.doubt, 1
    first = np.flatnonzero(np.isin(rows, declared))
    order = random_order(coded.given[rows], first)
    bounds = bounds_on_wrong(order, len(first), doubt[rows], checks)

    # All are counts until the end. A removed row is one that may be wrong, but is no longer in the table.
    removed, found, own = (
        int(coded.removed[rows].sum()),
        int(wrong.sum()),
        int(np.sum(used & (coded.codes == coded.given))),
    )
    n, foreign = max(len(rows) - removed, 1), int(np.sum(coded.foreign & wrong))
    (low, high), (lower, upper) = ((a, max(a, b - removed)) for a, b in (bounds.interval, bounds.middle))
    fewest, most, expected = (foreign + own * share for share in (*quality.noise_bounds, quality.noise_rate))
    estimate = float(np.clip(expected, lower, upper))
    fewest, most = max(int(min(fewest, estimate)), found), min(int(np.ceil(max(most, estimate))), high)
    return {
        "noise_rate": estimate / n,
        "noise_interval": ((low if len(bounds.sample) else fewest) / n, high / n),
        "model_interval": (fewest / n, most / n),
        "checks_to_halve": bounds.checks_to_halve,
        "sample": rows[bounds.sample],
        "undrawn": rows[order[~checks.answered[order]]],
    }

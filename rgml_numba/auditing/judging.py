"""`audit`: from a table and its labels to an `Audit`."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.auditing.annotations import Annotations
from rgml_numba.auditing.crowd import judge_with_answers
from rgml_numba.auditing.duplicates import duplicates_and_outliers, sets_of
from rgml_numba.auditing.findings import Audit
from rgml_numba.auditing.interval import Share, after_checks
from rgml_numba.auditing.labels import NONE, CodedLabels, coded_groups, coded_labels
from rgml_numba.classifier import Classifier, NoiseAware
from rgml_numba.classifier.fitting import fit_and_judge, require_room
from rgml_numba.classifier.labels import LabelledRows
from rgml_numba.classifier.model import probabilities_of
from rgml_numba.classifier.quality import LabelQuality
from rgml_numba.core.progress import Progress, reported
from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Ints, Seed
from rgml_numba.data import boundary
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.sampling.folds import fold_groups
from rgml_numba.data.supervision.labels import label_array
from rgml_numba.data.tables import as_source, learn


def audit(
    method: NoiseAware | Classifier,
    X: Any,
    y: Any,
    *,
    seed: Seed = 0,
    verified: Mapping[Any, Any] | None = None,
    groups: Any = None,
    columns: Columns | None = None,
    progress: Progress = None,
) -> Audit:
    """Judge every label of a table, estimate how many are wrong, and find duplicates and outliers.

    Parameters
    ----------
    method
        `NoiseAware()`, which is fitted to the table and judges each row by models that have not seen it. Or a
        fitted `Classifier`, for rows that it was not fitted on. A label that it does not know counts as wrong.
    X
        An array, or a frame with categories, text and gaps.
    y
        One label per row, with None or NaN where there is none, or `Annotations`.
    seed
        The same seed gives the same audit.
    verified
        The checked label for each of some rows, by position, whether it confirms or corrects the given one.
        These are fully trusted. They improve the judgement of the rest, and narrow `noise_interval`.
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
    >>> low, high = found.noise_interval
    >>> low < 0.1 < high
    True
    """
    if not isinstance(method, NoiseAware | Classifier):
        raise ValueError(
            f"audit takes rg.NoiseAware() or a classifier fitted with it, not a {type(method).__name__}"
        )
    fitted = method if isinstance(method, Classifier) else None
    notify_if_reordered(X, y=y, groups=groups)
    source = as_source(X, columns if fitted is None else fitted.schema)
    n = source.shape[0]
    coded = coded_labels(y, n, None if fitted is None else fitted.classes, verified)
    codes, group_codes, judged = coded.codes, coded_groups(groups, n), coded.codes != NONE
    if fitted is None:
        boundary.check_classes(method, label_array(coded.classes)[codes[judged]])
        X, fields = learn(source, columns, codes)
        require_room(int(judged.sum()), X.shape[1], len(coded.classes))
    else:
        X = boundary.read_for(fitted, source)

    run = partial(reported, progress or (lambda *_: None))
    with single_threaded_blas():
        copies, outliers = duplicates_and_outliers(X)
        folds = fold_groups(copies[judged], group_codes[judged])
        rows = slice(None) if judged.all() else judged
        data, seed = LabelledRows(X[rows], codes[rows], coded.classes, folds, coded.checks[rows]), as_seed(seed)
        if isinstance(y, Annotations):
            answers = coded.renumbered[y.codes[rows]]
            model, quality, annotators = run(judge_with_answers, method, data, answers, y.names, seed)
        else:
            (model, quality), annotators = run(fit_and_judge, method, data, seed), ()
        guesses = probabilities_of(model, X[~judged]).argmax(axis=1)
    if fitted is None:
        table = boundary.Input(data.X, None, None, fields, None if judged.all() else judged, X[~judged])
        model = boundary.finish(model, table)
    found = {"model": model, "annotators": annotators, "outliers": outliers}
    return _over_all_rows(quality, coded, guesses, sets_of(copies), **found)


def _over_all_rows(
    quality: LabelQuality, coded: CodedLabels, guesses: Ints, copies: list[Ints], **found: Any
) -> Audit:
    """From the quality of the rows that have a class, and `guesses` at the classes of the others."""
    judged = coded.codes != NONE
    rows, foreign, unlabelled = np.flatnonzero(judged), coded.foreign, coded.given == NONE
    trust, suggested = np.zeros(len(judged)), np.zeros(len(judged), np.int64)
    trust[judged], suggested[judged], suggested[~judged] = quality.trust, quality.suggested_codes, guesses
    trust[foreign], trust[unlabelled] = 0, np.nan
    order = rows[quality.order]
    share = _share_wrong(quality, coded)
    best = np.where(coded.checks == NONE, coded.given, coded.checks)
    agreeing = [len({*best[each].tolist()} - {NONE}) <= 1 for each in copies]
    duplicates = tuple(copies[place] for place in np.argsort(agreeing, kind="stable"))
    return Audit(
        given=label_array((*coded.labels, None) if unlabelled.any() else coded.labels)[coded.given],
        trust=trust,
        suggested=label_array(coded.classes)[suggested],
        order=np.r_[np.flatnonzero(foreign), order[~(foreign | unlabelled)[order]], np.flatnonzero(unlabelled)],
        doubtful=np.r_[np.flatnonzero(foreign & ~judged), rows[quality.doubtful]],
        verified=np.flatnonzero(coded.checks != NONE),
        noise_rate=share.estimate,
        noise_interval=(share.low, share.high),
        classes=coded.classes,
        confusion=quality.confusion,
        duplicates=duplicates,
        conflicts=duplicates[: agreeing.count(False)],
        **found,
    )


def _share_wrong(quality: LabelQuality, coded: CodedLabels) -> Share:
    """Of all the given labels, counting as wrong those that a fitted model does not know."""
    judged = coded.codes != NONE
    own = judged & (coded.codes == coded.given)
    n, foreign, (low, high) = int(own.sum()), int(coded.foreign.sum()), quality.noise_bounds
    share = Share(math.floor(low * n) / n, quality.noise_rate, math.ceil(high * n) / n)  # in whole rows
    if (checked := coded.checks[own] != NONE).any():
        wrong = checked & (coded.checks != coded.given)[own]
        share = after_checks(share, quality.doubt[own[judged]], checked, wrong)
    return Share(*(point + (1 - point) * foreign / (n + foreign) for point in share))

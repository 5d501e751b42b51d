"""`audit`: from a table and its labels to an `Audit`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rgml_numba._compiler.threads import single_threaded_blas
from rgml_numba.auditing.annotations import Annotations
from rgml_numba.auditing.findings import Audit
from rgml_numba.auditing.intake import NONE, Coded, coded_groups, coded_labels
from rgml_numba.auditing.interval import Share, after_checks
from rgml_numba.auditing.lookalikes import lookalikes, sets_of
from rgml_numba.auditing.verdicts import Verdict, on_answers, on_labels
from rgml_numba.classifier import Cases, Classifier, NoiseAware
from rgml_numba.classifier.model import probabilities_of
from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Ints, Seed
from rgml_numba.data import boundary
from rgml_numba.data.columns import Columns
from rgml_numba.data.folds import fold_groups
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.labels import label_array
from rgml_numba.data.tables import as_source, learn
from rgml_numba.metric.neighbours import Progress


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
        A function that is called with (steps done, steps in all).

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
    codes, kin, judged = coded.codes, coded_groups(groups, n), coded.codes != NONE
    if fitted is None:
        boundary.check_classes(method, label_array(coded.classes)[codes[judged]])
        X, fields = learn(source, columns, codes)
    else:
        X = boundary.read_for(fitted, source)

    with single_threaded_blas():
        copies, outliers = lookalikes(X)
        folds = fold_groups(copies[judged], kin[judged])
        rows = slice(None) if judged.all() else judged
        cases = Cases(X[rows], codes[rows], coded.classes, folds, coded.checks[rows])
        if isinstance(y, Annotations):
            verdict = on_answers(
                method, cases, coded.renumbered[y.codes[rows]], y.names, as_seed(seed), progress
            )
        else:
            verdict = on_labels(method, cases, as_seed(seed), progress)
        guesses = probabilities_of(verdict.model, X[~judged]).argmax(axis=1)
    if fitted is None:
        table = boundary.Input(cases.X, None, None, fields, None if judged.all() else judged, X[~judged])
        verdict = verdict._replace(model=boundary.finish(verdict.model, table))
    return _over_all_rows(verdict, coded, guesses, sets_of(copies), outliers)


def _over_all_rows(verdict: Verdict, coded: Coded, guesses: Ints, copies: list[Ints], outliers: Ints) -> Audit:
    """The verdict on the rows that have a class, with `guesses` at the classes of the others."""
    judgement, judged = verdict.judgement, coded.codes != NONE
    rows, foreign, unlabelled = np.flatnonzero(judged), coded.foreign, coded.given == NONE
    trust, suggested = np.zeros(len(judged)), np.zeros(len(judged), np.int64)
    trust[judged], suggested[judged], suggested[~judged] = judgement.trust, judgement.suggested_codes, guesses
    trust[foreign], trust[unlabelled] = 0, np.nan
    order = rows[judgement.order]
    share = _share_wrong(verdict, coded)
    conflicts, agreeing = _by_agreement(copies, np.where(coded.checks == NONE, coded.given, coded.checks))
    return Audit(
        given=label_array((*coded.labels, None) if unlabelled.any() else coded.labels)[coded.given],
        trust=trust,
        suggested=label_array(coded.classes)[suggested],
        order=np.r_[np.flatnonzero(foreign), order[~(foreign | unlabelled)[order]], np.flatnonzero(unlabelled)],
        doubtful=np.r_[np.flatnonzero(foreign & ~judged), rows[judgement.doubtful]],
        verified=np.flatnonzero(coded.checks != NONE),
        noise_rate=share.estimate,
        noise_interval=(share.low, share.high),
        classes=coded.classes,
        confusion=judgement.confusion,
        duplicates=(*conflicts, *agreeing),
        conflicts=(*conflicts,),
        outliers=outliers,
        annotators=verdict.annotators,
        model=verdict.model,
    )


def _share_wrong(verdict: Verdict, coded: Coded) -> Share:
    """Of all the given labels, counting as wrong those that a fitted model does not know."""
    judged, judgement = coded.codes != NONE, verdict.judgement
    own = judged & (coded.codes == coded.given)
    n, foreign, (low, high) = int(own.sum()), int(coded.foreign.sum()), judgement.noise_bounds
    share = Share(math.floor(low * n) / n, judgement.noise_rate, math.ceil(high * n) / n)  # in whole rows
    if (checked := coded.checks[own] != NONE).any():
        wrong = checked & (coded.checks != coded.given)[own]
        share = after_checks(share, verdict.doubt[own[judged]], checked, wrong)
    return Share(*(point + (1 - point) * foreign / (n + foreign) for point in share))


def _by_agreement(sets: list[Ints], codes: Ints) -> tuple[list[Ints], list[Ints]]:
    """The sets of rows that have more than one label, and the others."""
    conflicts: list[Ints] = []
    agreeing: list[Ints] = []
    for rows in sets:
        (conflicts if len({*codes[rows].tolist()} - {NONE}) > 1 else agreeing).append(rows)
    return conflicts, agreeing

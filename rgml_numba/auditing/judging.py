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
from rgml_numba.auditing.fields import on_duplicates, on_labels, on_the_share_wrong
from rgml_numba.auditing.findings import Audit
from rgml_numba.auditing.indexes import notify_if_keyed_by_index, require_positions
from rgml_numba.auditing.labels import NONE, as_positions, coded_groups, coded_labels
from rgml_numba.auditing.predictions import Predictions, check_against_labels, judge_by_predictions
from rgml_numba.classifier import Classifier, NoiseAware
from rgml_numba.classifier.fitting import fit_and_judge, judge_labels, require_room
from rgml_numba.classifier.labels import LabelledRows
from rgml_numba.classifier.model import probabilities_of
from rgml_numba.classifier.quality import LabelQuality
from rgml_numba.core.progress import Progress, reported
from rgml_numba.core.validation import as_seed
from rgml_numba.core.values import Rows, Seed
from rgml_numba.data import boundary
from rgml_numba.data.columns.encodings import Category
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.records import as_later_table
from rgml_numba.data.columns.schema import Schema
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.sampling.folds import fold_groups
from rgml_numba.data.spelling import RARE
from rgml_numba.data.supervision.labels import label_array
from rgml_numba.data.supervision.weak import index_of, keep_index
from rgml_numba.data.tables import as_source, learn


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
        y as it was given. A Series is refused if its keys could name other rows in the index of X.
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
    index = index_of(indexed := y if index_of(X) is None else X)
    require_positions(index, verified, "verified")
    require_positions(index, sample, "sample")
    if isinstance(X, list | tuple) and X and all(isinstance(text, str) for text in X):
        X = as_later_table(X, getattr(getattr(method, "schema", None), "names", ("text",)), True)
    source = as_source(X, method.schema if isinstance(method, Classifier) else columns)
    n, seed, fields = source.shape[0], as_seed(seed), dict[str, Any]()
    coded = coded_labels(y, n, getattr(method, "classes", None), verified, isinstance(method, Predictions))
    codes, group_codes, used = coded.codes, coded_groups(groups, n), coded.codes != NONE
    declared = as_positions(() if sample is None else sample, n, "sample")
    if not used.any():
        raise ValueError("verified removes every row whose label can be judged")
    if isinstance(method, Classifier):
        X = boundary.read_for(method, source)
    elif isinstance(method, Predictions):
        check_against_labels(method.probabilities, codes, coded.classes)
        X = learn(source, columns)[0]
    else:
        boundary.check_classes(method, label_array(coded.classes)[codes[used]])
        X, fields = learn(source, columns, codes)
        require_room(int(used.sum()), X.shape[1], len(coded.classes))

    def judge(data: LabelledRows, progress: Progress, is_last: bool = True) -> tuple[Any, LabelQuality]:
        """The classifier, if there is one and this judgement `is_last`, and the quality of the labels."""
        if isinstance(method, Predictions):
            return None, judge_by_predictions(method.probabilities[used], data)
        if is_last:
            return fit_and_judge(method, data, seed, progress)
        return None, judge_labels(method, data, seed, progress)

    run, kept = partial(reported, progress or (lambda *_: None)), np.flatnonzero(~coded.removed)
    with single_threaded_blas():
        copies, outliers = duplicates_and_outliers(X[kept] if len(kept) < n else X)
        folds, rows = fold_groups(copies[used[kept]], group_codes[used]), slice(None) if used.all() else used
        pooled = _pooled(fields.get("schema"), X)[rows]
        data = LabelledRows(X[rows], codes[rows], coded.classes, folds, coded.checks[rows], pooled=pooled)
        if isinstance(y, Annotations):
            answers = coded.renumbered[y.codes[rows]]
            model, quality, annotators = run(judge_with_answers, judge, data, answers, y.names)
        else:
            (model, quality), annotators = run(judge, data), ()
        if isinstance(method, Predictions):
            others = method.probabilities[~used]
        else:
            others = probabilities_of(model, X[~used])
    if isinstance(method, NoiseAware):
        table = boundary.Input(data.X, None, None, fields, None if used.all() else used, X[~used])
        model = boundary.finish(model, table)
    guesses = np.full(n, NONE)
    guesses[used] = quality.probabilities.argmax(axis=1)
    notify_if_keyed_by_index(index, coded.checks, guesses)
    share = on_the_share_wrong(quality, coded, declared)
    found = Audit(
        **share,
        **on_labels(quality, coded, others, share["noise_rate"]),
        **on_duplicates([kept[each] for each in sets_of(copies)], coded),
        outliers=kept[outliers],
        annotators=annotators,
        model=model,
    )
    keep_index(found, indexed)
    return found


def _pooled(schema: object, X: Rows) -> NDArray[np.bool_]:
    """The rows with a level that the schema has pooled with other rare ones."""
    parts = zip(schema.encodings, schema.slices, strict=True) if isinstance(schema, Schema) else ()
    places = [
        part.stop - len(encoding.levels) + encoding.levels.index(RARE)
        for encoding, part in parts
        if isinstance(encoding, Category) and RARE in encoding.levels[part.start - part.stop :]
    ]
    return np.asarray((X[:, places] == 1).any(axis=1))

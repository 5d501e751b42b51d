"""The fields of an `Audit`, over all the rows of the table, from the judgement of those that have a class."""

import math
from typing import Any

import numpy as np

from rgml_numba.auditing.interval import Checks, bounds_on_wrong, estimate_wrong, random_order
from rgml_numba.auditing.labels import NONE, CodedLabels
from rgml_numba.classifier.quality import DOUBTFUL, LabelQuality, likeliest_other
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.labels import label_array

_OFTEN = 0.1
"""An outcome looks uncertain if the model misses over this share of the labels, and blames fewer of those."""

_MUCH_LIKELIER = 3
"""Checks add a row to the list only if it is so many times as likely to be wrong as any row."""


def on_labels(quality: LabelQuality, coded: CodedLabels, others: Floats, rate: float) -> dict[str, Any]:
    """`others` are the probabilities of the rows that have no class, and `rate` is the share that is wrong."""
    used, checked, unlabelled = coded.codes != NONE, coded.checks != NONE, coded.given == NONE
    foreign, chances = coded.foreign & ~coded.removed, np.empty((len(used), len(coded.classes)))
    is_open = quality.judged & ~checked[used]
    chances[used], chances[~used] = np.where(is_open[:, None], quality.posterior, quality.probabilities), others
    alternative = likeliest_other(chances, coded.given)
    suggested, trust = np.where(unlabelled | foreign, alternative, coded.given), np.full(len(used), np.nan)
    suggested[used] = quality.suggested_codes
    rows, ranks = np.flatnonzero(used), np.zeros(len(used), np.int64)
    trust[used], ranks[rows[quality.order]] = quality.trust, 1 + np.arange(len(rows))
    # With no evidence, a label is as good as the average one, but neither doubted nor certain.
    unjudged = rows[~quality.judged & ~checked[used]]
    trust[unjudged] = np.clip(1 - rate, np.nextafter(DOUBTFUL, 1), 1 - 1 / (len(used) + 2))
    trust[foreign], trust[unlabelled], ranks[foreign | unlabelled] = 0, np.nan, 0

    # A random check that finds a mistake raises the doubt of all the rows above it, however blind the ranking.
    trusts, doubts = quality.trust[quality.doubtful], quality.doubt[quality.doubtful]
    was_listed = 1 - doubts <= trusts.max(initial=0) + 1e-12
    is_worth = was_listed | (trusts <= max(1 - _MUCH_LIKELIER * rate, DOUBTFUL))
    listed = np.r_[np.flatnonzero(foreign & ~used), rows[quality.doubtful[is_worth]]]
    missed = quality.judged & (quality.probabilities.argmax(axis=1) != quality.labels.given)
    return {
        "given": label_array((*coded.labels, None) if unlabelled.any() else coded.labels)[coded.given],
        "trust": trust,
        "suggested": label_array(coded.labels[: max(suggested.max() + 1, coded.class_count)])[suggested],
        "alternative": label_array(coded.classes)[alternative],
        "order": np.lexsort((ranks, trust)),
        "doubtful": listed[~coded.unsure[listed]],
        "verified": np.flatnonzero(checked),
        "unsure": np.flatnonzero(coded.unsure),
        "removed": np.flatnonzero(coded.removed),
        "unjudged": unjudged,
        "classes": coded.classes,
        "confusion": quality.confusion,
        "uncertain_outcome": bool(missed.mean() > _OFTEN > np.mean(quality.trust[missed] <= DOUBTFUL)),
    }


def on_duplicates(copies: list[Ints], coded: CodedLabels) -> dict[str, Any]:
    """The sets of copies, with those whose labels conflict first."""
    best = np.where(coded.checks == NONE, coded.given, coded.checks)
    agreeing = [len({*best[each].tolist()} - {NONE}) <= 1 for each in copies]
    duplicates = tuple(copies[place] for place in np.argsort(agreeing, kind="stable"))
    return {"duplicates": duplicates, "conflicts": duplicates[: agreeing.count(False)]}


def on_the_share_wrong(quality: LabelQuality, coded: CodedLabels, declared: Ints) -> dict[str, Any]:
    """Of the labels that were given and are not removed. The user drew the `declared` rows at random."""
    rows, used, checked = np.flatnonzero(coded.given != NONE), coded.codes != NONE, coded.checks != NONE
    wrong = (checked & (coded.checks != coded.given)) | (coded.foreign & ~coded.removed)
    answered = checked | wrong | coded.unsure | coded.removed
    checks = Checks(wrong, checked & ~wrong, coded.removed, answered).take(rows)
    doubt, first = np.zeros(len(used)), np.flatnonzero(np.isin(rows, declared))
    doubt[used], doubt[coded.foreign] = quality.doubt, 1
    order = random_order(coded.given[rows], first)
    bounds = bounds_on_wrong(order, len(first), doubt[rows], checks)

    # All are counts until the end.
    (low, high), own = bounds.interval, int(np.sum(used & (coded.codes == coded.given)))
    foreign, n = int(np.sum(coded.foreign & wrong)), max(int(np.sum(~checks.removed)), 1)
    fewest, most, expected = (foreign + own * share for share in (*quality.noise_bounds, quality.noise_rate))
    estimate = min(max(estimate_wrong(expected, doubt[rows], checks, bounds.sample), low), high)
    fewest = max(math.floor(min(fewest, expected, estimate)), int(checks.wrong.sum()))
    return {
        "noise_rate": estimate / n,
        "noise_interval": ((low if len(bounds.sample) else fewest) / n, high / n),
        "model_interval": (fewest / n, min(math.ceil(max(most, estimate)), high) / n),
        "checks_to_halve": bounds.checks_to_halve,
        "sample": rows[bounds.sample],
        "undrawn": rows[order[~checks.answered[order]]],
    }

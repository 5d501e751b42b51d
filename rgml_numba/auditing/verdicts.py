"""The classifier's judgement of one label per row, or of several annotators' answers."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rgml_numba.auditing.annotations import Annotator, consensus, describe
from rgml_numba.classifier import (
    UNCHECKED,
    Cases,
    Classifier,
    Judgement,
    NoiseAware,
    fit_and_judge,
    judge_batch,
    judge_out_of_fold,
)
from rgml_numba.core.values import Floats, Ints
from rgml_numba.metric.neighbours import Progress


class Verdict(NamedTuple):
    """A judgement, with the chance of each label's being wrong if its own check is left out."""

    model: Classifier
    judgement: Judgement
    doubt: Floats
    annotators: tuple[Annotator, ...] = ()


def on_labels(method: NoiseAware | Classifier, cases: Cases, seed: int, progress: Progress) -> Verdict:
    """Out of fold, or by a fitted model."""
    if isinstance(method, Classifier):
        model, judgement = method, judge_batch(method, cases)
    else:
        model, judgement = fit_and_judge(method, cases, seed, progress)
    joint = judgement.probabilities * judgement.confusion.T[cases.codes]
    return Verdict(model, judgement, _chance_of_others(joint, cases.codes))


def on_answers(
    method: NoiseAware | Classifier,
    cases: Cases,
    answers: Ints,
    names: Sequence[Hashable],
    seed: int,
    progress: Progress,
) -> Verdict:
    """The verdict on `cases.codes` in the light of the answers, and on the annotators with these `names`.

    The features are learned from the given labels, and then again from the consensus that this leads to.
    """
    checks, rows = cases.labels.verified, np.arange(len(answers))
    first = (
        judge_batch(method, cases) if isinstance(method, Classifier) else judge_out_of_fold(method, cases, seed)
    )
    silent = answers.max(axis=1, keepdims=True) < 0

    def weighed(judgement: Judgement) -> tuple[Floats, Floats]:
        posterior, confusions = consensus(answers, judgement.probabilities, checks)
        return np.where(silent, first.posterior, posterior), confusions

    posterior = weighed(first)[0]
    agreed = replace(cases, codes=posterior.argmax(axis=1))
    model, second, *_ = on_labels(method, agreed, seed, progress)
    posterior, confusions = weighed(second)

    doubt, checked = _chance_of_others(posterior, cases.codes), checks != UNCHECKED
    posterior[checked] = np.eye(len(cases.classes))[checks[checked]]
    trust, suggested = posterior[rows, cases.codes], posterior.argmax(axis=1)
    order = np.lexsort((-doubt, trust))
    # Nobody has seconded a lone answer, so the list is no shorter than the features alone would have it.
    lone = np.count_nonzero(answers == cases.codes[:, None], axis=1) < 2
    listed = ~checked & (suggested != cases.codes)
    listed[order[~checked[order]][: np.count_nonzero(lone[first.doubtful])]] = True
    counts = 1e-9 * np.eye(len(cases.classes))
    np.add.at(counts.T, cases.codes, posterior)
    rate, margin = 1 - float(trust.mean()), 2 * float(np.sqrt(trust @ (1 - trust))) / len(trust)
    # Annotators may all err together, so their agreement does not lower the top that the features give.
    low, high = min(first.noise_bounds[0], rate - margin), max(first.noise_bounds[1], rate + margin)
    judgement = replace(
        second,
        posterior=posterior,
        trust=trust,
        suggested_codes=suggested,
        confusion=counts / counts.sum(axis=1, keepdims=True),
        order=order,
        doubtful=order[listed[order]],
        noise_rate=rate,
        noise_bounds=(max(low, 0), min(high, 1)),
    )
    return Verdict(model, judgement, doubt, describe(names, answers, posterior, confusions))


def _chance_of_others(odds: Floats, codes: Ints) -> Floats:
    """Summed, since 1 less the chance of the label itself would round to 0."""
    others = odds.copy()
    others[np.arange(len(codes)), codes] = 0
    return np.asarray(others.sum(axis=1) / odds.sum(axis=1))

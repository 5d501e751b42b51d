"""Judging labels in the light of several annotators' answers."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from rgml_numba.auditing.annotations import Annotator, consensus, describe
from rgml_numba.classifier import Classifier, NoiseAware
from rgml_numba.classifier.fitting import fit_and_judge, judge_labels
from rgml_numba.classifier.labels import UNCHECKED, LabelledRows
from rgml_numba.classifier.quality import LabelQuality, chance_of_others
from rgml_numba.core.progress import Progress, stage
from rgml_numba.core.values import Floats, Ints

_FIRST_SHARE = 0.4
"""Of the progress."""


def judge_with_answers(
    method: NoiseAware | Classifier,
    data: LabelledRows,
    answers: Ints,
    names: Sequence[Hashable],
    seed: int,
    progress: Progress,
) -> tuple[Classifier, LabelQuality, tuple[Annotator, ...]]:
    """`fit_and_judge` for `data.codes`, and a description of the annotators with these `names`.

    The features are learned from the given labels, and then again from the consensus that this leads to.
    """
    checks, rows = data.labels.verified, np.arange(len(answers))
    first = judge_labels(method, data, seed, stage(progress, 0, _FIRST_SHARE))
    silent = answers.max(axis=1, keepdims=True) < 0

    def weighed(quality: LabelQuality) -> tuple[Floats, Floats]:
        posterior, confusions = consensus(answers, quality.probabilities, checks)
        return np.where(silent, first.posterior, posterior), confusions

    posterior = weighed(first)[0]
    agreed = replace(data, codes=posterior.argmax(axis=1))
    model, second = fit_and_judge(method, agreed, seed, stage(progress, _FIRST_SHARE, 1))
    posterior, confusions = weighed(second)

    doubt, checked = chance_of_others(posterior, data.codes), checks != UNCHECKED
    posterior[checked] = np.eye(len(data.classes))[checks[checked]]
    trust, suggested = posterior[rows, data.codes], posterior.argmax(axis=1)
    order = np.lexsort((-doubt, trust))
    # Nobody has seconded a lone answer, so the list is no shorter than the features alone would have it.
    lone = np.count_nonzero(answers == data.codes[:, None], axis=1) < 2
    listed = ~checked & (suggested != data.codes)
    listed[order[~checked[order]][: np.count_nonzero(lone[first.doubtful])]] = True
    counts = 1e-9 * np.eye(len(data.classes))
    np.add.at(counts.T, data.codes, posterior)
    rate, margin = 1 - float(trust.mean()), 2 * float(np.sqrt(trust @ (1 - trust))) / len(trust)
    # Annotators may all err together, so their agreement does not lower the top that the features give.
    low, high = min(first.noise_bounds[0], rate - margin), max(first.noise_bounds[1], rate + margin)
    quality = replace(
        second,
        posterior=posterior,
        trust=trust,
        doubt=doubt,
        suggested_codes=suggested,
        confusion=counts / counts.sum(axis=1, keepdims=True),
        order=order,
        doubtful=order[listed[order]],
        noise_rate=rate,
        noise_bounds=(max(low, 0), min(high, 1)),
    )
    return model, quality, describe(names, answers, posterior, confusions)

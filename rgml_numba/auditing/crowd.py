"""Judging labels in the light of several annotators' answers.

The model is Dawid and Skene's. Each annotator has a confusion matrix, which is shrunk toward the crowd's, and a
row's prior is its out-of-fold class probabilities.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rgml_numba.auditing.annotations import Annotator, consensus, describe
from rgml_numba.classifier.labels import UNCHECKED, LabelledRows
from rgml_numba.classifier.quality import DOUBTFUL, LabelQuality, chance_of_others
from rgml_numba.core.progress import Progress, stage
from rgml_numba.core.values import Floats, Ints


def judge_with_answers(
    judge: Callable[..., tuple[Any, LabelQuality]],
    data: LabelledRows,
    answers: Ints,
    names: Sequence[Hashable],
    progress: Progress,
) -> tuple[Any, LabelQuality, tuple[Annotator, ...]]:
    """The model and the quality of `data.codes`, and a description of the annotators with these `names`.

    The features are learned from the given labels, and then again from the consensus that this leads to.
    """
    checks = data.labels.verified
    first = judge(data, stage(progress, 0, 1 / 2), is_last=False)[1]
    silent = answers.max(axis=1, keepdims=True) < 0

    def weighed(quality: LabelQuality) -> tuple[Floats, Floats]:
        prior = np.where(quality.judged[:, None], quality.probabilities, 1 / len(data.classes))
        posterior, confusions = consensus(answers, prior, checks)
        return np.where(silent, first.posterior, posterior), confusions

    posterior = weighed(first)[0]
    agreed = replace(data, codes=posterior.argmax(axis=1))
    model, second = judge(agreed, stage(progress, 1 / 2, 1))
    posterior, confusions = weighed(second)

    doubt, checked = chance_of_others(posterior, data.codes), checks != UNCHECKED
    posterior[checked] = np.eye(len(data.classes))[checks[checked]]
    judged = second.judged | (np.count_nonzero(answers >= 0, axis=1) > 1)
    quality = replace(second, posterior=posterior, doubt=doubt, judged=judged, labels=data.labels)
    trust, order = quality.trust, quality.order
    # Nobody has seconded a lone answer, so the list is no shorter than the features alone would have it.
    lone = np.count_nonzero(answers == data.codes[:, None], axis=1) < 2
    listed = ~checked & (trust <= DOUBTFUL)
    listed[order[~checked[order]][: np.count_nonzero(lone[first.doubtful])]] = True
    rate, margin = 1 - float(trust.mean()), 2 * float(np.sqrt(trust @ (1 - trust))) / len(trust)
    # Annotators may all err together, so their agreement does not lower the top that the features give.
    low, high = min(first.noise_bounds[0], rate - margin), max(first.noise_bounds[1], rate + margin)
    quality = replace(quality, listed=listed & judged, noise_bounds=(max(low, 0), min(high, 1)))
    return model, quality, describe(names, answers, posterior, confusions)

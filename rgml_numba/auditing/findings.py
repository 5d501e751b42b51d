"""What an audit found, in figures and in words, and what to check next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.auditing.annotations import Annotator
from rgml_numba.classifier import Classifier
from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import as_count, as_generator
from rgml_numba.core.values import ArrayValue, Floats, Ints, Seed, freeze_fields

_RANDOM_SHARE = 0.1


@tagged("rgml.Audit")
@dataclass(frozen=True, eq=False)
class Audit(ArrayValue):
    """What `audit` found. Rows are positions in X, from 0, and `print` gives a summary in words.

    Parameters
    ----------
    given
        Each row's label as it came, or None if it had none. With `Annotations` it is the commonest answer.
    trust
        The probability that each given label is right. It is 1 or 0 for a verified row, and NaN for a row with
        no label.
    suggested
        The checked label of a verified row, the likeliest other class of a doubtful one, and else the given
        label. With `Annotations` it is the consensus.
    order
        Every row, the most doubtful first. Rows with no label come last.
    doubtful
        The rows that we advise checking, worst first. None of them is verified.
    verified
        The rows that were checked.
    noise_rate
        The estimated share of the given labels that is wrong, counting those that checks have corrected.
    noise_interval
        A 95% interval (low, high) for that share. Its top is what an overlap of the classes could hide.
    classes
        The classes, in the order of `confusion`.
    confusion
        (K, K): P(label | true class), with a row for each true class.
    duplicates
        The sets of rows that are copies or near copies of one another. Those whose labels conflict come first.
    conflicts
        Those sets of duplicates whose labels conflict, after the corrections in `verified`.
    outliers
        The rows that lie far from all others, farthest first.
    annotators
        With `Annotations`, an `Annotator` for each column of the answers.
    model
        The classifier that was fitted, or that was passed in.

    Examples
    --------
    >>> labels = y.copy()
    >>> labels[[5, 150]] = 1
    >>> found = rg.audit(rg.NoiseAware(), X, labels)
    >>> sorted(found.order[:2].tolist()), found.suggested[[5, 150]].tolist()
    ([5, 150], [0, 2])
    """

    given: NDArray[Any]
    trust: Floats
    suggested: NDArray[Any]
    order: Ints
    doubtful: Ints
    verified: Ints
    noise_rate: float
    noise_interval: tuple[float, float]
    classes: tuple[Any, ...]
    confusion: Floats
    duplicates: tuple[Ints, ...]
    conflicts: tuple[Ints, ...]
    outliers: Ints
    annotators: tuple[Annotator, ...]
    model: Classifier = field(repr=False)

    _shown = (
        "noise_rate",
        "noise_interval",
        "doubtful",
        "given",
        "classes",
        "verified",
        "conflicts",
        "outliers",
    )

    def __post_init__(self) -> None:
        freeze_fields(vars(self))

    def __str__(self) -> str:
        headline = f"Doubtful labels: {len(self.doubtful):,} of {np.isfinite(self.trust).sum():,}."
        return "\n".join([f"{headline} Estimated share wrong: {percent(self.noise_rate)}.", *remarks(self)])


def remarks(audit: Audit) -> list[str]:
    """What the figures mean, and what else was found."""
    labelled, (low, high) = np.isfinite(audit.trust), audit.noise_interval
    n, checked = int(labelled.sum()), audit.trust[audit.verified][labelled[audit.verified]]
    corrected = int((checked == 0).sum())
    lines = []
    if len(checked):
        lines.append(f"Checked: {_count(len(checked), 'label')}, of which {corrected:,} had to be corrected.")
    if len(checked) < n:
        fewest, most = (max(round(share * n) - corrected, 0) for share in (low, high))
        lines += [
            f"The share lies between {percent(low)} and {percent(high)} (a 95% interval): "
            f"{fewest:,} to {most:,} wrong labels{' are still to be found' if len(checked) else ''}.",
            "Where classes overlap, a wrong label looks like a right one, so the estimate may be too low: "
            "the top of the range is what overlap could hide. Checking rows, some at random, narrows it.",
        ]
    if audit.duplicates:
        lines.append(
            f"Duplicates: {_count(len(audit.duplicates), 'set')} of copies or near copies, "
            f"{len(audit.conflicts):,} with labels that conflict."
        )
    if len(audit.outliers):
        lines.append(f"Outliers: {_count(len(audit.outliers), 'row')} far from all others.")
    if n < len(labelled):
        lines.append(f"Not judged: {_count(len(labelled) - n, 'row')} with no label.")
    return lines


def next_review(audit: Audit, count: int, seed: Seed = 0) -> Ints:
    """The rows to check next, worst first: the most doubtful, and then some drawn at random.

    Only the random rows can show how many wrong labels the ranking misses, so they narrow `noise_interval`.
    They are a tenth of the rows, and half of any that are wanted beyond the doubtful ones. No row is verified
    or lacks a label, so fewer than `count` come back when fewer are left.

    Parameters
    ----------
    audit
        What `audit` returned.
    count
        How many rows to check.
    seed
        Decides the random rows.

    Examples
    --------
    >>> labels = rg.evaluation.mislabel(y, 0.1)
    >>> first = rg.audit(rg.NoiseAware(), X, labels)
    >>> verified = {row: y[row] for row in rg.next_review(first, 30)}
    >>> second = rg.audit(rg.NoiseAware(), X, labels, verified=verified)
    >>> verified.keys().isdisjoint(rg.next_review(second, 30))
    True
    """
    return np.concatenate(review_parts(audit, count, seed))


def review_parts(audit: Audit, count: int, seed: Seed) -> tuple[Ints, Ints]:
    """The rows of `next_review` that are chosen for their rank, and those that are drawn."""
    if not isinstance(audit, Audit):
        raise ValueError(f"next_review takes what rg.audit returned, not a {type(audit).__name__}")
    left = audit.order[np.isfinite(audit.trust[audit.order]) & ~np.isin(audit.order, audit.verified)]
    count = min(as_count(count, "count", at_least=0), len(left))
    random = max(round(_RANDOM_SHARE * count), (count - len(audit.doubtful)) // 2)
    ranked, rest = left[: count - random], left[count - random :]
    if not random:
        return ranked, rest[:0]
    # Draws go where wrong labels are likely, by the model or by the rank alone, so that few checks are wasted.
    trust = audit.trust[rest].clip(1e-4)
    odds = (1 - trust) / trust + 0.1 / np.sqrt(1 + np.arange(len(rest)) / count)
    return ranked, rest[np.sort(as_generator(seed).choice(len(rest), random, False, odds / odds.sum()))]


def percent(share: float) -> str:
    """With enough digits that a few rows of a large table do not read as none."""
    return f"{share:.{1 if share == 0 or share >= 0.001 else 2 if share >= 0.0001 else 4}%}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

"""What an audit found, in figures and in words, and what to check next."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rgml_numba.auditing.annotations import Annotator
from rgml_numba.classifier import Classifier
from rgml_numba.classifier.quality import DOUBTFUL
from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import as_count, as_generator, as_real
from rgml_numba.core.values import ArrayValue, Floats, Ints, Seed, freeze, freeze_fields
from rgml_numba.data.notices import counted
from rgml_numba.data.supervision.weak import index_of

_RANDOM_SHARE = 1 / 3
_NO_EVIDENCE = (
    " on which the model has no evidence, as when a class has one row or lies in one group, or the features "
    "say too little of the label. Such a label is trusted like the average one"
)


def _no_rows() -> Ints:
    return freeze(np.empty(0, np.int64))


@tagged("rgml.Audit")
@dataclass(frozen=True, eq=False)
class Audit(ArrayValue):
    """What `audit` found. Rows are positions in X, from 0, and `print` gives a summary in words.

    Parameters
    ----------
    given
        Each row's label as it came, or None if it had none. With `Annotations` it is the commonest answer.
    trust
        The probability that each given label is right. It is 1 or 0 for a verified row, that of the average
        label for an `unjudged` one, and NaN for a row that has no label or is removed.
    suggested
        The checked label of a verified row, the likeliest other class if the trust is ½ or less, and else the
        given label. With `Annotations` it is the consensus.
    order
        Every row, the most doubtful first. Rows with no trust come last.
    doubtful
        The rows that we advise checking, worst first. None of them is verified, unsure or removed.
    verified
        The rows whose labels were checked.
    noise_rate
        The estimated share of the given labels that is wrong, counting those that checks have corrected. If
        no row can be judged, it is a guess of 20% until random checks say otherwise.
    noise_interval
        A 95% interval (low, high) for that share, whatever the pattern of the mistakes. It rests on the
        `sample`. Without one, its top is every label that was not confirmed, and its bottom is the model's.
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
        The classifier that was fitted, or that was passed in. With `Predictions` it is None.
    model_interval
        The least share that the model sees, and the most that an overlap of the classes could hide. It is no
        confidence interval, since it misses any mistake that the model has learned.
    checks_to_halve
        About how many more rows drawn at random would halve `noise_interval`, or None if no number would.
    sample
        The rows that count as drawn at random.
    undrawn
        The rows that are left, in the order in which `next_review` draws them.
    unsure, removed
        The rows for which `verified` held each `Action`.
    unjudged
        The rows on which the model has no evidence, such as those of a class that lies in one group.
    alternative
        Each row's likeliest class apart from its given label, however unlikely it is.
    uncertain_outcome
        Whether the features leave many labels open, as they do for an outcome that is partly chance.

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
    model: Classifier | Any = field(repr=False)
    model_interval: tuple[float, float] = (0.0, 1.0)
    checks_to_halve: int | None = None
    sample: Ints = field(default_factory=_no_rows)
    undrawn: Ints = field(default_factory=_no_rows)
    unsure: Ints = field(default_factory=_no_rows)
    removed: Ints = field(default_factory=_no_rows)
    unjudged: Ints = field(default_factory=_no_rows)
    alternative: NDArray[Any] = field(default_factory=_no_rows)
    uncertain_outcome: bool = False

    _shown = (
        "noise_rate",
        "noise_interval",
        "model_interval",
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
        judged = int(np.isfinite(self.trust).sum()) - len(self.unjudged)
        headline = f"Doubtful labels: {len(self.doubtful):,} of {judged:,}."
        headline = "No label could be judged by the model." if _is_blind(self) else headline
        figures = [f"{title}: {figure}{f' ({note})' * bool(note)}." for title, figure, note in shares(self)]
        return "\n".join([headline, *figures, *remarks(self)])

    def to_frame(self) -> Any:
        """A pandas frame with a line for each row of X, in X's order and with the index of X, or else of y.

        Its columns are `position` (the row's key in `verified`), `given`, `suggested`, `trust`, `rank` (the
        place in `order`), `duplicate_set` (the place in `duplicates`, or NA), and a flag for each of
        `doubtful`, `verified`, `unsure`, `removed`, `unjudged`, `sample`, `conflict` and `outlier`.

        Examples
        --------
        >>> frame = rg.audit(rg.NoiseAware(), X, rg.evaluation.mislabel(y, 0.1)).to_frame()
        >>> worst = frame[frame.doubtful].sort_values("rank")
        >>> bool(worst.trust.is_monotonic_increasing)
        True
        """
        import pandas as pd

        rows = pd.RangeIndex(len(self.trust), name="row")
        sets = {row: place for place, copies in enumerate(self.duplicates) for row in copies.tolist()}
        flags = {
            name: getattr(self, name)
            for name in ("doubtful", "verified", "unsure", "removed", "unjudged", "sample")
        }
        flags |= {"conflict": np.concatenate([_no_rows(), *self.conflicts]), "outlier": self.outliers}
        columns = {
            "position": rows,
            "given": self.given,
            "suggested": self.suggested,
            "trust": self.trust,
            "rank": self.order.argsort(),
        }
        columns |= {name: rows.isin(some) for name, some in flags.items()}
        frame = pd.DataFrame(columns | {"duplicate_set": pd.Series(sets, dtype="Int64")}, rows)
        return frame if (index := index_of(self)) is None else frame.set_axis(index.copy())


def _is_blind(audit: Audit) -> bool:
    return 0 < len(audit.unjudged) >= np.isfinite(audit.trust).sum() - len(audit.verified)


def shares(audit: Audit) -> list[tuple[str, str, str]]:
    """The share wrong and, after corrections, that which is left: a title, the figure to quote, and a note."""
    if _is_blind(audit) and not len(audit.sample):
        return []  # noise_rate is only a guess
    n, corrected = max(np.isfinite(audit.trust).sum(), 1), int(np.sum(audit.trust[audit.verified] == 0))
    titles = {" as given": 0, " after the corrections": corrected} if corrected else {"": 0}
    found = []
    for title, mended in titles.items():
        rate, low, high = (percent(max(s - mended / n, 0)) for s in (audit.noise_rate, *audit.noise_interval))
        found.append(
            (f"Share wrong{title}", f"{low} to {high}", f"a 95% interval; the estimate is {rate}")
            if len(audit.sample)
            else (f"Estimated share wrong{title}", rate, "")
        )
    return found


def remarks(audit: Audit) -> list[str]:
    """What the figures mean, and what else was found."""
    judged = np.isfinite(audit.trust)
    n, checked = int(judged.sum()), audit.trust[audit.verified][judged[audit.verified]]
    corrected, likely = int((checked == 0).sum()), int(np.sum(audit.trust[audit.doubtful] <= DOUBTFUL))
    lines = []
    if likely < len(audit.doubtful):
        lines.append(
            f"Likelier wrong than right: {likely:,}. The other doubtful labels are only worth a check, "
            "and no correction is suggested for them."
        )
    if audit.uncertain_outcome:
        lines.append(
            "This label looks like an uncertain outcome: rows that are alike often have different labels. "
            "Only checks can tell chance from mistakes here, so change no label without checking it."
        )
    if len(checked):
        lines.append(f"Checked: {counted(len(checked), 'label')}, of which {corrected:,} had to be corrected.")
    if len(checked) < n:
        lines += _on_the_interval(audit, n, len(checked), corrected)
    if audit.duplicates:
        lines.append(
            f"Duplicates: {counted(len(audit.duplicates), 'set')} of copies or near copies, "
            f"{len(audit.conflicts):,} with labels that conflict."
        )
    for title, count, more in (
        ("Outliers", len(audit.outliers), " far from all others"),
        ("Unsure", len(audit.unsure), ", not to be asked about again"),
        ("Removed", len(audit.removed), ", left out of the audit"),
        ("Not judged", len(audit.unjudged), _NO_EVIDENCE),
        ("Not judged", len(judged) - n - len(audit.removed), " with no label"),
    ):
        lines += [f"{title}: {counted(count, 'row')}{more}."] * (count > 0)
    return lines


def _on_the_interval(audit: Audit, n: int, checked: int, corrected: int) -> list[str]:
    if not len(audit.sample):
        low, high = audit.model_interval
        lost = (
            "No check counts as random. If some were drawn by next_review, pass the rows and labels as they "
            "were then, in the same order and uncorrected, or with the reviews that corrected and removed "
            "them. Name a sample of your own with sample=, or --sample."
        )
        return [
            *[f"By the model alone, {percent(low)} to {percent(high)} may be wrong."] * (high < 1),
            "Until enough rows are checked at random, there is no upper limit but the "
            f"{counted(n - checked, 'unchecked label')}: a mistake that is made consistently looks right to "
            "any model. next_review, or --next, draws such rows.",
            *[lost] * (checked > 0),
        ]
    fewest, most = (max(round(share * n) - corrected, 0) for share in audit.noise_interval)
    lines = [
        f"Wrong labels still to be found: {fewest:,} to {most:,}. The interval rests on a random sample of "
        f"{counted(len(audit.sample), 'row')}, including any that were checked before the draw reached them."
    ]
    if undecided := int(np.sum(~np.isin(audit.sample, audit.verified) & (audit.trust[audit.sample] != 0))):
        lines.append(
            f"Unsure, removed or skipped among those: {undecided:,}. The top allows that other rows like "
            "them are wrong."
        )
    if audit.checks_to_halve is not None:
        lines.append(f"About {audit.checks_to_halve:,} more random checks would halve the interval.")
    return lines


def next_review(audit: Audit, count: int, seed: Seed = 0, *, random: float | None = None) -> Ints:
    """The rows to check next: the most doubtful, worst first, and then some drawn at random.

    Only the random rows can show the wrong labels that the model misses, so they narrow `noise_interval`. Check
    them in their order: one that you skip is drawn again. No row is verified, unsure or removed, or lacks a
    label, so fewer than `count` come back when fewer are left.

    Parameters
    ----------
    audit
        What `audit` returned.
    count
        How many rows to check.
    seed
        Picks the last tenth of the ranked rows from further down, by their odds of being wrong, to put the rest
        of the ranking to the test. The labels fix the random rows, so that a later audit knows which they were.
    random
        The share of the rows to draw at random. All the others are then the most doubtful. The default is a
        third, or two thirds for an uncertain outcome, and more if the doubtful rows run out.

    Examples
    --------
    >>> labels = rg.evaluation.mislabel(y, 0.1)
    >>> first = rg.audit(rg.NoiseAware(), X, labels)
    >>> verified = {row: y[row] for row in rg.next_review(first, 30)}
    >>> second = rg.audit(rg.NoiseAware(), X, labels, verified=verified)
    >>> rows = rg.next_review(second, second.checks_to_halve, random=1)
    >>> verified.keys().isdisjoint(rows)
    True
    """
    return np.concatenate(review_parts(audit, count, random, seed))


def review_parts(audit: Audit, count: int, random: float | None = None, seed: Seed = 0) -> tuple[Ints, Ints]:
    """The rows of `next_review` that are chosen for their rank, and those that are drawn."""
    if not isinstance(audit, Audit):
        raise ValueError(f"next_review takes what rg.audit returned, not a {type(audit).__name__}")
    count = as_count(count, "count", at_least=0)
    usual = 1 - _RANDOM_SHARE if audit.uncertain_outcome else _RANDOM_SHARE
    share = usual if random is None else as_real(random, "random", at_least=0, at_most=1)
    wanted = count - round(share * count)
    further = round(wanted / 10) if random is None else 0
    first = min(wanted - further, len(audit.doubtful)) if random is None else wanted
    left = audit.order[
        np.isfinite(audit.trust[audit.order]) & ~np.isin(audit.order, [*audit.verified, *audit.unsure])
    ]
    trust = audit.trust[left[first:]]
    waits = as_generator(seed).exponential(trust / (1 - trust).clip(1e-12))
    ranked = np.r_[left[:first], left[first:][np.sort(waits.argsort()[:further])]]
    drawn = audit.undrawn[~np.isin(audit.undrawn, ranked)][: count - len(ranked)]
    # An audit of release 0.2.0 has no rows to draw.
    return np.r_[ranked, left[~np.isin(left, np.r_[ranked, drawn])]][: count - len(drawn)], drawn


def percent(share: float) -> str:
    """With enough digits that a few rows of a large table do not read as none."""
    return f"{share:.{1 if share == 0 or share >= 0.001 else 2 if share >= 0.0001 else 4}%}"

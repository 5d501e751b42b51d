"""A 95% interval for the share of wrong labels, which rests on checks alone.

The labelled rows stand in one random order, and `next_review` always draws the first that are left. So the
start of that order is a simple random sample, whatever else was checked and however the model has changed.
The most doubtful rows are counted one by one, and the sample speaks for the rest, by the hypergeometric law.
"""

from bisect import bisect_left
from hashlib import sha256
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, ndtri, softmax

from rgml_numba.classifier.quality import TAIL
from rgml_numba.core.values import Floats, Ints


class Checks(NamedTuple):
    """What is known of each labelled row. One that is `answered` and nothing else may be wrong or right."""

    wrong: NDArray[np.bool_]
    right: NDArray[np.bool_]
    removed: NDArray[np.bool_]
    answered: NDArray[np.bool_]

    def take(self, rows: Ints) -> "Checks":
        """Some of the rows."""
        return Checks(*(mask[rows] for mask in self))


class Bounds(NamedTuple):
    """On the number of wrong labels that are not removed."""

    interval: tuple[int, int]
    sample: Ints
    checks_to_halve: int | None


def random_order(given: Ints, first: Ints) -> Ints:
    """The rows `first`, and then the others, shuffled by a digest of which rows share a label.

    Every round must find the same order, so no seed or feature has a part in it, and it must never change.
    Labels that were corrected in place get another order, for their old sample would give a false all-clear.
    """
    firsts, numbers = np.unique(given, return_index=True, return_inverse=True)[1:]
    digest = sha256(firsts[numbers].astype("<i8").tobytes()).digest()
    # NumPy keeps the raw stream of a bit generator the same in every version.
    order = np.argsort(np.random.PCG64(int.from_bytes(digest)).random_raw(len(given)), kind="stable")
    return np.concatenate([first, order[~np.isin(order, first)]])


def bounds_on_wrong(order: Ints, declared: int, doubt: Floats, checks: Checks) -> Bounds:
    """From the `checks`, of which those at the start of `order` were drawn at random: at least `declared`.

    A row's `doubt` must not depend on its own check. It only makes the interval narrower.
    """
    sample = order[: max(_sample_size(checks.answered[order]), declared)]
    drawn, ranking = np.isin(np.arange(len(order)), sample), np.argsort(-doubt, kind="stable")
    # A wrong label that is counted no longer adds to the sample's error, but an unchecked one might be wrong.
    gains = np.where(drawn, 0, checks.wrong.astype(np.int64) - ~checks.answered)
    head, rest = np.split(ranking, [np.r_[0, gains[ranking].cumsum()].argmax()])
    counted, beyond, seen = (_Tally.of(checks.take(rows)) for rows in (head, rest, rest[drawn[rest]]))
    # By Laplace's rule of succession, since a small sample with no mistake is no promise of none.
    decided = seen.rows - seen.skipped - seen.unsure - seen.removed
    foretold = seen._replace(wrong=decided * (seen.wrong + 1) / (decided + 2)).scaled(beyond.rows)

    def limits(further: float = 0.0) -> tuple[int, int]:
        """If this share of the rows that are left were drawn too, and proved as the sample foretells."""
        sampled = seen.scaled(seen.rows) if further else seen
        low, high = _limits(beyond.toward(foretold, further), sampled.toward(foretold, further))
        return int(counted.wrong + low), int(counted.possible - further * counted.skipped + high)

    (low, high), left = limits(), int(np.count_nonzero(~checks.answered))
    more = 1 + bisect_left(range(1, left + 1), True, key=lambda j: 2 * np.ptp(limits(j / left)) <= high - low)
    return Bounds((low, high), sample, more if more <= left else None)


def estimate_wrong(expected: float, doubt: Floats, checks: Checks, sample: Ints) -> float:
    """The model's `expected` number, moved until it is within the probable error of the sample's.

    That is the difference estimator: the sum of the doubts, corrected by how far they were off in the sample.
    """
    errors = (checks.wrong - doubt)[sample[(checks.wrong | checks.right)[sample]]]
    if len(errors) < 2:
        return expected
    centre = doubt.sum() + len(doubt) * errors.mean()
    margin = ndtri(3 / 4) * len(doubt) * errors.std(ddof=1) / np.sqrt(len(errors))
    return float(np.clip(expected, centre - margin, centre + margin))


def _sample_size(answered: NDArray[np.bool_]) -> int:
    """How far the sample reaches along the order: past a skipped row, if the rows after it make up for it.

    The cost is the interval's width at worst, so what the checks found has no say. The whole table stands for
    no sample at all, unless the order starts with more answered rows than chance explains.
    """
    sizes, n = np.arange(1, len(answered) + 1), len(answered)
    widths = np.cumsum(~answered) / sizes - ndtri(TAIL) * np.sqrt(1 / sizes - 1 / n)
    size, run = int(widths.argmin()) + 1, int(np.cumprod(answered).sum())
    return size if size < n else run * bool(run == n or answered.mean() ** run < TAIL**2)


class _Tally(NamedTuple):
    rows: float
    wrong: float
    unsure: float
    removed: float
    skipped: float

    @classmethod
    def of(cls, checks: Checks) -> "_Tally":
        rows, (wrong, right, removed, answered) = len(checks.wrong), (int(mask.sum()) for mask in checks)
        return cls(rows, wrong, answered - wrong - right - removed, removed, rows - answered)

    @property
    def possible(self) -> float:
        """The rows that may be wrong."""
        return self.wrong + self.unsure + self.skipped

    def scaled(self, rows: float) -> "_Tally":
        """So many rows, all answered as these were."""
        factor = rows / max(self.rows - self.skipped, 1)
        return _Tally(rows, factor * self.wrong, factor * self.unsure, factor * self.removed, 0)

    def toward(self, other: "_Tally", share: float) -> "_Tally":
        """This share of the way to another tally."""
        return _Tally(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))


def _limits(known: _Tally, seen: _Tally) -> tuple[float, float]:
    """On the wrong labels among some rows, from what is `known` of them all and was `seen` in their sample."""
    n, drawn = round(known.rows), round(seen.rows)
    # The sample's removed rows speak for some of those that are gone. The others were removed after the draw,
    # and may have been the very mistakes that the sample shows, or none of them.
    spoken_for = min(known.removed, seen.removed * n // max(drawn, 1))
    low = n - most_marked(n, drawn, drawn - round(seen.wrong)) - (known.removed - spoken_for)
    high = most_marked(n, drawn, min(round(seen.possible + seen.removed), drawn)) - spoken_for
    # Other checks may find as many as an unlucky sample allows, which is no proof that none is left.
    unseen = most_marked(round(known.skipped) + drawn, drawn, 0)
    high = min(max(high, known.wrong + known.unsure + unseen), known.possible)
    return min(max(low, known.wrong), high), high


def most_marked(n: int, drawn: int, seen: int) -> int:
    """The most marked rows among n with which a sample is not unlikely to show as few as were `seen`."""

    def is_too_many(marked: int) -> bool:
        counts = np.arange(max(0, drawn + marked - n), min(drawn, marked) + 1)
        cells = np.array([counts, marked - counts, drawn - counts, n - marked - drawn + counts])
        return bool(softmax(-gammaln(cells + 1).sum(axis=0))[counts <= seen].sum() <= TAIL)

    return bisect_left(range(n + 1), True, lo=seen, key=is_too_many) - 1

"""How good a space is for classification, retrieval and verification. Scores are fractions, not percentages."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.errors import needs_extra
from rgml_numba.core.progress import Progress, reported
from rgml_numba.core.validation import as_count, as_floats, as_generator
from rgml_numba.core.values import ArrayValue, Floats, Ints, Seed, freeze
from rgml_numba.data.rows import as_rows, as_table
from rgml_numba.data.supervision.labels import Labels, read_classes, spelled_as
from rgml_numba.metric.neighbours import nearest, scan_distances

_PAIR_BLOCK = 4096


def knn_error(
    Z: ArrayLike,
    y: Labels,
    references: ArrayLike | None = None,
    reference_labels: "Labels | None" = None,
    k: int = 5,
) -> float:
    """The share of rows whose k nearest references vote for another label than theirs.

    A tied vote goes to the label that sorts first.

    Parameters
    ----------
    Z
        The rows to score, as `rg.transform` gives them.
    y
        Their labels.
    references
        The rows to search. Without them, each row of Z is compared with the others.
    reference_labels
        Their labels.
    k
        How many neighbours vote.

    Examples
    --------
    >>> rg.evaluation.knn_error([[0], [1], [9], [4]], ["a", "a", "b", "b"], k=1)
    0.25
    """
    codes, others, other_codes = _queries_and_references(Z, y, references, reference_labels)
    votes = np.sort(other_codes[nearest(Z, others, k, exclude_self=references is None)[0]], axis=1)
    support = np.zeros_like(votes)
    for column in votes.T:
        support += votes == column[:, None]
    return float(np.mean(votes[np.arange(len(votes)), support.argmax(axis=1)] != codes))


def unexplained(Z: Floats, values: Floats, references: Floats, reference_values: Floats, k: int) -> float:
    """1 − R² of predicting each row's values by the mean of its k nearest references, averaged over targets."""
    predicted = sum(reference_values[rows] for rows in nearest(Z, references, k)[0].T) / k
    varies = np.ptp(values, axis=0) > 0
    errors = np.square(values - predicted).mean(axis=0)[varies] / values.var(axis=0)[varies]
    return float(errors.mean()) if varies.any() else math.nan


@dataclass(frozen=True)
class Retrieval:
    """Means over the queries. A reference is relevant if it has the query's label, and R of them are.

    Parameters
    ----------
    precision_at_k
        The share of the first k that are relevant.
    recall_at_k
        The share of the R that are among the first k.
    hit_rate_at_k
        Whether any of the first k is relevant, which papers on deep metric learning call Recall@k.
    mean_average_precision
        The precision at the rank of each relevant reference, summed and divided by R.
    map_at_r
        The same, with the sum over the first R ranks only.

    Examples
    --------
    >>> rg.evaluation.retrieval([[0], [1], [9], [4]], ["a", "a", "b", "b"], k=1).precision_at_k
    0.75
    """

    precision_at_k: float
    recall_at_k: float
    hit_rate_at_k: float
    mean_average_precision: float
    map_at_r: float


def retrieval(
    Z: ArrayLike,
    y: Labels,
    references: ArrayLike | None = None,
    reference_labels: "Labels | None" = None,
    k: int = 5,
    progress: Progress = None,
) -> Retrieval:
    """Rank the references, or else the other rows, by their distance from each row, a few rows at a time.

    Rows with no relevant reference are left out. At equal distance an irrelevant reference comes first, so the
    order of the rows does not matter and a collapsed space earns nothing.

    Parameters
    ----------
    Z
        The rows to score, as `rg.transform` gives them.
    y
        Their labels.
    references
        The rows to search. Without them, each row of Z is compared with the others.
    reference_labels
        Their labels.
    k
        How many rows the scores "at k" look at.
    progress
        A function that is called with the rows done so far and their total.

    Examples
    --------
    >>> Z = rg.transform(rg.fit(rg.RGML(), X, y), X)
    >>> rg.evaluation.retrieval(Z, y).map_at_r > 0.7 > rg.evaluation.retrieval(X, y).map_at_r
    True
    """
    codes, others, other_codes = _queries_and_references(Z, y, references, reference_labels)
    own = int(references is None)
    if as_count(k, "k") > len(other_codes) - own:
        raise ValueError(f"cannot retrieve {k} of {len(other_codes) - own} rows")
    order = np.argsort(other_codes, kind="stable")
    starts, stops = (np.searchsorted(other_codes[order], codes, side) for side in ("left", "right"))
    answerable = stops - starts > own
    if not answerable.any():
        raise ValueError("no row shares its label with a reference, so there is nothing to retrieve")
    scores = np.zeros((len(codes), 5))

    def score(query: int, distances: Floats) -> None:
        if answerable[query]:
            same = slice(starts[query], stops[query])
            relevant = np.sort(distances[same])[own:]
            distances[same] = np.inf
            distances.sort()
            scores[query] = _ranking_scores(distances.searchsorted(relevant, "right"), k)

    reported(progress or (lambda *_: None), scan_distances, score, Z, as_rows(others)[order])
    return Retrieval(*scores[answerable].mean(axis=0).tolist())


def _ranking_scores(irrelevant_ahead: Ints, k: int) -> tuple[float, ...]:
    r = len(irrelevant_ahead)
    found = np.arange(1, r + 1)
    ranks = found + irrelevant_ahead
    precisions = found / ranks
    within_k, within_r = ranks.searchsorted((k, r), "right")
    return within_k / k, within_k / r, within_k > 0, precisions.sum() / r, precisions[:within_r].sum() / r


def _queries_and_references(
    Z: ArrayLike, y: Labels, references: ArrayLike | None, reference_labels: "Labels | None"
) -> tuple[Ints, ArrayLike, Ints]:
    """The queries' codes (−1 for a label that no reference has), the references, and their codes."""
    codes, classes = read_classes(y, len(as_rows(Z, "Z")))
    if references is None and reference_labels is None:
        return codes, Z, codes
    if references is None or reference_labels is None:
        raise ValueError("give references and reference_labels together, or neither")
    other_codes, known = read_classes(reference_labels, len(as_rows(references, "references")))
    code_of = {label: code for code, label in enumerate(known)}
    own_codes = np.array([code_of.get(label, -1) for label in spelled_as(known, classes)])
    return own_codes[codes], references, other_codes


@dataclass(frozen=True, eq=False)
class Verification(ArrayValue):
    """The ROC curve of accepting a pair as alike when its distance is at most a threshold.

    Parameters
    ----------
    thresholds
        The distances at which the curve bends.
    false_accept_rate
        At each threshold, the share of the unlike pairs that are accepted.
    true_accept_rate
        The same share of the alike pairs.
    auc
        The area under the curve.
    equal_error_rate
        The rate at which false accepts and false rejects are equal, interpolated along the curve.

    Examples
    --------
    >>> rg.evaluation.verify_pairs([1, 2, 3, 4], [True, False, True, False]).equal_error_rate
    0.5
    """

    thresholds: Floats
    false_accept_rate: Floats
    true_accept_rate: Floats
    auc: float
    equal_error_rate: float

    _shown = ("auc", "equal_error_rate", "thresholds")


def verification(Z: ArrayLike, y: Labels, max_pairs: int = 200_000, seed: Seed = 0) -> Verification:
    """How well distance tells pairs of one class from pairs of two.

    Parameters
    ----------
    Z
        The rows to score, as `rg.transform` gives them.
    y
        Their labels.
    max_pairs
        If there are more pairs than this, so many are drawn, half of each kind.
    seed
        The seed of that draw.

    Examples
    --------
    >>> rg.evaluation.verification([[0], [1], [8], [9]], ["a", "a", "b", "b"]).auc
    1.0
    """
    rows = as_table(Z, "Z")
    codes, classes = read_classes(y, len(rows))
    if not 1 < len(classes) < len(rows):
        raise ValueError("verification needs at least two classes, and a class with at least two rows")
    if len(rows) * (len(rows) - 1) // 2 <= as_count(max_pairs, "max_pairs", at_least=2):
        left, right = np.triu_indices(len(rows), 1)
    else:
        left, right = _sample_pairs(codes, max_pairs // 2, as_generator(seed))
    blocks = (slice(start, start + _PAIR_BLOCK) for start in range(0, len(left), _PAIR_BLOCK))
    distances = [np.linalg.norm(rows[left[block]] - rows[right[block]], axis=1) for block in blocks]
    return verify_pairs(np.concatenate(distances), codes[left] == codes[right])


def verify_pairs(distances: ArrayLike, alike: ArrayLike) -> Verification:
    """`verification` for pairs of your own.

    Parameters
    ----------
    distances
        The distance within each pair, as `rg.pair_distance` gives it.
    alike
        Whether each pair is truly alike.

    Examples
    --------
    >>> rg.evaluation.verify_pairs([1, 2, 3, 4], [True, False, True, False]).auc
    0.75
    """
    with needs_extra("sklearn"):
        from sklearn.metrics import auc, roc_curve
    lengths, truth = as_floats(distances, "distances"), as_floats(alike, "alike")
    if lengths.ndim != 1 or lengths.shape != truth.shape:
        raise ValueError(
            f"distances and alike need one value per pair, not shapes {lengths.shape}, {truth.shape}"
        )
    if np.unique(truth).tolist() != [0, 1]:
        raise ValueError("alike must hold both true and false, and nothing else")
    false_accepts, true_accepts, thresholds = roc_curve(truth == 1, -lengths)
    equal_error = np.interp(0.0, false_accepts - (1 - true_accepts), false_accepts)
    curve = freeze(-thresholds), freeze(false_accepts), freeze(true_accepts)
    return Verification(*curve, float(auc(false_accepts, true_accepts)), float(equal_error))


def _sample_pairs(codes: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """`count` pairs drawn uniformly from those within a class, then as many from those across classes."""
    n, order, sizes = len(codes), np.argsort(codes, kind="stable"), np.bincount(codes)
    size, start = np.repeat(sizes, sizes), np.repeat(np.cumsum(sizes) - sizes, sizes)
    within, across = (rng.choice(n, count, p=partners / partners.sum()) for partners in (size - 1, n - size))
    mates = start[within] + (within - start[within] + rng.integers(1, size[within])) % size[within]
    strangers = (start[across] + rng.integers(size[across], n)) % n
    return order[np.concatenate([within, across])], order[np.concatenate([mates, strangers])]

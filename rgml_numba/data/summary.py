"""A bounded sample of each class, which chunks of any amount of data can be merged into.

Each row gets a random key, uniform on (0, 1] and divided by its weight, and each class keeps its rows of
smallest key (priority sampling). The smallest keys of a union are among the smallest keys of its parts, so
the order of merging does not matter, and neither does the order of the classes in the data.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_numbers, as_seed, as_weights, require_finite, row_blocks
from rgml_numba.core.values import ArrayValue, Floats, Ints, Seed, freeze
from rgml_numba.data.labels import Labels, encode_labels
from rgml_numba.data.rows import as_rows, column_names

_DEFAULT_CELLS = 1 << 24  # 128 MB
_FEWEST_PER_CLASS = 20


@storable("rgml.Summary")
@dataclass(frozen=True, eq=False, repr=False)
class Summary(ArrayValue):
    """What `summarize` and `merge` keep of `n_rows` rows, and `rg.fit(method, summary)` learns from.

    Per kept row, in the data's order: `rows`, `codes` (into `classes`), `weights`, `positions` and `keys`.
    Per class, over all the data: `counts` of rows of positive weight, and `totals` of weight, which are
    fractions so that their sums do not round differently in another order.
    """

    rows: Floats
    codes: Ints
    weights: Floats
    positions: Ints
    keys: Floats
    classes: tuple[Any, ...]
    counts: Ints
    totals: tuple[Fraction, ...]
    n_rows: int
    feature_names: tuple[str, ...] | None
    rows_per_class: int
    max_rows: int

    def __post_init__(self) -> None:
        for array in (self.rows, self.codes, self.weights, self.positions, self.keys, self.counts):
            freeze(array)

    def __repr__(self) -> str:
        kept, n_features = self.rows.shape
        return f"Summary({kept:,} of {self.n_rows:,} rows, {n_features} features, {len(self.classes)} classes)"


def summarize(
    X: ArrayLike,
    y: Labels,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    first_row: int = 0,
    rows_per_class: int | None = None,
    max_rows: int | None = None,
) -> Summary:
    """Sample at most `rows_per_class` rows of each class, and `max_rows` in all.

    The defaults are max(4096, 256p), four times the pairs that RGML draws, and as many rows as fill 128 MB.
    For a chunk, `first_row` is its place in the whole data. Errors then name the row in the whole, and with
    one integer `seed` the merged sample is the same however the data was cut.
    """
    first_row = as_count(first_row, "first_row", at_least=0)
    with rows_counted_from(first_row):
        rows = as_rows(X)
        require_finite(rows, "X")
        codes, classes = encode_labels(y, len(rows))
        weights = _chunk_weights(sample_weight, len(rows))
    n_features = rows.shape[1]
    if rows_per_class is None:
        rows_per_class = max(4096, 256 * n_features)
    if max_rows is None:
        max_rows = max(2, _DEFAULT_CELLS // (n_features + 4))
    rows_per_class = as_count(rows_per_class, "rows_per_class", at_least=2)
    max_rows = min(as_count(max_rows, "max_rows", at_least=2), 1 << 62)

    counts = np.bincount(codes[weights > 0], minlength=len(classes))
    with np.errstate(divide="ignore", over="ignore"):
        keys = _uniform_keys(rows, as_seed(seed), first_row) / weights
    present = np.flatnonzero(weights)
    kept = present[_smallest(keys[present], codes[present], _quota(counts, rows_per_class, max_rows))]
    return Summary(
        rows=rows[kept].astype(np.float64, order="C", copy=False),
        codes=codes[kept],
        weights=weights[kept],
        positions=kept + first_row,
        keys=keys[kept],
        classes=classes,
        counts=counts,
        totals=tuple(map(Fraction, np.bincount(codes, weights))),
        n_rows=len(rows),
        feature_names=column_names(X),
        rows_per_class=rows_per_class,
        max_rows=max_rows,
    )


def merge(*summaries: Summary) -> Summary:
    """The summary of all the rows behind `summaries`, within the tightest of their bounds."""
    if not summaries or not all(isinstance(summary, Summary) for summary in summaries):
        raise ValueError("merge takes one or more results of summarize, as separate arguments")
    feature_names = _common_columns(summaries)
    classes = _in_order({label for summary in summaries for label in summary.classes})
    code_of = {label: code for code, label in enumerate(classes)}
    counts, totals, recoded = np.zeros(len(classes), np.int64), np.full(len(classes), Fraction()), []
    for summary in summaries:
        places = np.array([code_of[label] for label in summary.classes])
        counts[places] += summary.counts
        totals[places] += summary.totals
        recoded.append(places[summary.codes])
    rows_per_class = min(summary.rows_per_class for summary in summaries)
    max_rows = min(summary.max_rows for summary in summaries)

    def joined(field: str) -> NDArray[Any]:
        return np.concatenate([getattr(summary, field) for summary in summaries])

    codes, keys, positions = np.concatenate(recoded), joined("keys"), joined("positions")
    kept = _smallest(keys, codes, _quota(counts, rows_per_class, max_rows))
    kept = kept[np.lexsort((codes[kept], keys[kept], positions[kept]))]
    return Summary(
        rows=joined("rows")[kept],
        codes=codes[kept],
        weights=joined("weights")[kept],
        positions=positions[kept],
        keys=keys[kept],
        classes=classes,
        counts=counts,
        totals=tuple(totals),
        n_rows=sum(summary.n_rows for summary in summaries),
        feature_names=feature_names,
        rows_per_class=rows_per_class,
        max_rows=max_rows,
    )


def weighted_rows(summary: Summary) -> tuple[Floats, list[Any], Floats | None]:
    """Rows, labels and weights that stand for all the data: each class's weights add up to its true total.

    The weights are None where the sample is the unweighted data itself.
    """
    if not len(summary.rows):
        raise ValueError("sample_weight is all zero: at least one weight must be positive")
    codes, n_classes = summary.codes, len(summary.classes)
    labels = [summary.classes[code] for code in codes.tolist()]
    is_whole = np.bincount(codes, minlength=n_classes) == summary.counts
    if is_whole.all():
        return summary.rows, labels, None if is_unweighted(summary) else summary.weights
    # A row was kept with probability min(1, weight × threshold), and stands for its weight over that.
    thresholds = np.where(is_whole, np.inf, 0.0)
    np.maximum.at(thresholds, codes, summary.keys)
    weights = np.maximum(summary.weights, 1 / thresholds[codes])
    shares = weights / np.bincount(codes, weights)[codes]
    return summary.rows, labels, shares * np.array(summary.totals, dtype=np.float64)[codes]


def in_proportion(summary: Summary) -> Ints:
    """Indices of a smaller sample that needs no weights: each class has its share, or at least a few rows."""
    share = np.min(np.bincount(summary.codes) / summary.counts)
    return _smallest(
        summary.keys, summary.codes, np.maximum(np.round(share * summary.counts), _FEWEST_PER_CLASS)
    )


@contextmanager
def rows_counted_from(first_row: int) -> Iterator[None]:
    """Make an error about a row of a chunk name that row's place in the whole data."""
    try:
        yield
    except ValueError as error:
        place = re.compile(r"(?<= at row )\d+(?=(, column \d+)?$)")
        error.args = (place.sub(lambda row: str(int(row[0]) + first_row), str(error)),)
        raise


def is_unweighted(summary: Summary) -> bool:
    """Whether every row of the data had weight 1."""
    return bool(summary.counts.sum() == summary.n_rows and (summary.weights == 1).all())


def _chunk_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.shape == (n_rows,) and not weights.any():  # one chunk may weigh nothing
        return np.zeros(n_rows)
    return as_weights(weights, n_rows)


def _uniform_keys(rows: NDArray[Any], seed: int, first_row: int) -> Floats:
    """Each row's draw from the seed's stream, shifted around the unit circle by a hash of the row.

    The shift keeps the draws uniform, and sets apart chunks that were given the same seed and `first_row`.
    """
    hashing, stream = np.random.PCG64(seed).spawn(2)
    multipliers = hashing.random_raw(2 * rows.shape[1])
    bits = stream.advance(first_row).random_raw(len(rows))
    for block in row_blocks(rows):
        words = np.ascontiguousarray(rows[block], dtype=np.float64).view(np.uint32)
        bits[block] += np.einsum("ij,j->i", words, multipliers)
    return np.asarray((bits + 1.0) / 2.0**64)


def _quota(counts: Ints, rows_per_class: int, max_rows: int) -> int:
    """The most rows that a class may keep. More data can only lower it, so no dropped row is missed later."""
    sizes = np.sort(counts)
    # Keep the i smallest classes whole and share the rest equally: the best i gives the quota.
    quota = int(((max_rows - np.cumsum(sizes) + sizes) // np.arange(len(sizes), 0, -1)).max())
    if np.minimum(sizes, 2).sum() > max_rows:
        raise ValueError(
            f"y has {len(counts):,} classes or more, too many to keep a pair of each in {max_rows:,} rows: "
            "check that it holds labels, or raise max_rows"
        )
    return min(rows_per_class, quota if sizes.sum() > max_rows else max_rows)


def _smallest(keys: Floats, codes: Ints, quota: int | NDArray[Any]) -> Ints:
    """Ascending indices of each class's `quota` smallest keys. `quota` is one number, or one per class."""
    sizes = np.bincount(codes)
    if (sizes <= quota).all():
        return np.arange(len(keys))
    ends = np.repeat(np.cumsum(sizes) - sizes + quota, sizes)
    return np.sort(np.lexsort((keys, codes))[np.arange(len(keys)) < ends])


def _in_order(labels: Iterable[Any]) -> tuple[Any, ...]:
    by_text = sorted(labels, key=repr)
    try:
        return tuple(sorted(by_text))
    except TypeError:
        return tuple(by_text)


def _common_columns(summaries: tuple[Summary, ...]) -> tuple[str, ...] | None:
    names = next((summary.feature_names for summary in summaries if summary.feature_names), None)
    n_features = summaries[0].rows.shape[1]
    for summary in summaries:
        if summary.rows.shape[1] != n_features:
            raise ValueError(
                f"a chunk has {summary.rows.shape[1]} columns (features), but another has {n_features}"
            )
        for column, (name, other) in enumerate(zip(summary.feature_names or (), names or (), strict=False)):
            if name != other:
                raise ValueError(f"column {column} is {name!r} in one chunk, but {other!r} in another")
    return names

"""A bounded sample of each class, which chunks of any amount of data can be merged into."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_numbers, as_seed, as_weights
from rgml_numba.core.values import ArrayValue, Floats, Ints, Seed, freeze
from rgml_numba.data.columns.cells import Cells, Header, stack
from rgml_numba.data.columns.options import Columns
from rgml_numba.data.columns.reduction import Reduction, is_sparse
from rgml_numba.data.columns.schema import Schema
from rgml_numba.data.guards import notify_if_reordered
from rgml_numba.data.rows import as_finite_rows, rows_among, rows_counted_from
from rgml_numba.data.sampling.priorities import class_quota, smallest_by_class, uniform_keys
from rgml_numba.data.supervision.labels import Labels, encode_labels, label_array, read_labels
from rgml_numba.data.supervision.weak import PartlyLabelled
from rgml_numba.data.tables import as_source, ignored_by, learn, require_values

SUMMARY_BYTES = 1 << 27
_FEWEST_PER_CLASS = 20


@storable("rgml.Summary")
@dataclass(frozen=True, eq=False, repr=False)
class Summary(ArrayValue):
    """What `summarize` and `merge` keep of a table, and `rg.fit(method, summary)` learns from.

    Parameters
    ----------
    rows, codes, weights, positions, keys
        For each kept row, in the data's order: its cells, its class as a position in `classes`, its weight, its
        place in the data, and the random key by which it was chosen.
    classes, counts, totals
        For each class, over all the data: its label, its rows of positive weight, and its total weight. The
        totals are fractions, so that their sums do not round differently in another order.
    n_rows, n_unlabelled
        How many rows the data had, and how many of them were set aside for want of a label.
    feature_names
        The names of a frame's columns, or None.
    rows_per_class, max_rows, columns
        As given to `summarize`.
    header
        For a frame, the kind of each column, and the levels whose positions `rows` holds in place of text.

    Examples
    --------
    >>> summary = rg.summarize(X, y, rows_per_class=50)
    >>> summary, summary.counts.tolist()
    (Summary(148 of 178 rows, 13 features, 3 classes), [59, 71, 48])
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
    header: Header | None = None
    columns: Any = None
    n_unlabelled: int = 0

    _shown = ("n_rows", "rows", "classes", "counts", "feature_names")

    def __post_init__(self) -> None:
        for array in (self.rows, self.codes, self.weights, self.positions, self.keys, self.counts):
            freeze(array)

    @property
    def _table(self) -> Any:
        """The kept rows as `as_source` gives them. A summary of the first release has names but no header."""
        header = self.header or (self.feature_names and Header.of_numbers(self.feature_names, True))
        return Cells(header, self.rows) if header else self.rows

    def __repr__(self) -> str:
        kept, n_features = self.rows.shape
        return f"Summary({kept:,} of {self.n_rows:,} rows, {n_features} features, {len(self.classes)} classes)"


def summarize(
    X: Any,
    y: Labels,
    *,
    seed: Seed = 0,
    sample_weight: ArrayLike | None = None,
    first_row: int = 0,
    rows_per_class: int | None = None,
    max_rows: int | None = None,
    columns: Any = None,
    may_lack: bool = False,
) -> Summary:
    """`rg.summarize` for a table in memory. Rows `may_lack` a label, as those of a frame always may."""
    notify_if_reordered(X, y=y, sample_weight=sample_weight)
    if isinstance(y, PartlyLabelled):
        y, may_lack = y.y, True
    first_row = as_count(first_row, "first_row", at_least=0)
    with rows_counted_from(first_row):
        table = _checked(as_source(X, columns), columns)
        codes, classes, labelled = _classes_of(y, len(table), may_lack or isinstance(table, Cells))
        weights = chunk_weights(sample_weight, len(table)) * labelled
    if max_rows is None:
        max_rows = rows_that_fill(SUMMARY_BYTES, table.shape[1])
    max_rows = min(as_count(max_rows, "max_rows", at_least=2), 1 << 62)
    rows_per_class = (
        max_rows if rows_per_class is None else as_count(rows_per_class, "rows_per_class", at_least=2)
    )

    counts = np.bincount(codes[weights > 0], minlength=len(classes))
    with np.errstate(divide="ignore", over="ignore"):
        keys = uniform_keys(table, as_seed(seed), first_row) / weights
    present = np.flatnonzero(weights)
    kept = present[
        smallest_by_class(keys[present], codes[present], class_quota(counts, rows_per_class, max_rows))
    ]
    return Summary(
        **_fields_of(table[kept]),
        codes=codes[kept],
        weights=weights[kept],
        positions=kept + first_row,
        keys=keys[kept],
        classes=classes,
        counts=counts,
        totals=tuple(map(Fraction, np.bincount(codes, weights)[: len(classes)])),
        n_rows=len(table),
        columns=columns,
        n_unlabelled=len(table) - int(labelled.sum()),
        rows_per_class=rows_per_class,
        max_rows=max_rows,
    )


def rows_that_fill(n_bytes: int, n_features: int) -> int:
    """Each kept row has a code, a weight, a position and a key beside its cells."""
    return max(2, n_bytes // (8 * (n_features + 4)))


def merge(*summaries: Summary) -> Summary:
    """The summary of all the rows behind some summaries, within the tightest of their bounds.

    The order of the arguments, and of repeated merges, makes no difference.

    Parameters
    ----------
    *summaries
        Results of `summarize` or `merge`, for chunks with the same columns.

    Examples
    --------
    >>> first, rest = rg.summarize(X[:70], y[:70]), rg.summarize(X[70:], y[70:], first_row=70)
    >>> rg.merge(first, rest) == rg.summarize(X, y)
    True
    """
    if not summaries or not all(isinstance(summary, Summary) for summary in summaries):
        raise ValueError("merge takes one or more results of summarize, as separate arguments")
    tables = _alike(summaries)
    labels = sorted({label for summary in summaries for label in summary.classes}, key=repr)
    merged, classes = encode_labels(labels, len(labels))
    code_of = dict(zip(labels, merged.tolist(), strict=True))
    counts, totals, recoded = np.zeros(len(classes), np.int64), np.full(len(classes), Fraction()), []
    for summary in summaries:
        places = np.array([code_of[label] for label in summary.classes], np.int64)
        np.add.at(counts, places, summary.counts)
        np.add.at(totals, places, np.array(summary.totals, object))
        recoded.append(places[summary.codes])
    rows_per_class = min(summary.rows_per_class for summary in summaries)
    max_rows = min(summary.max_rows for summary in summaries)

    def joined(field: str) -> NDArray[Any]:
        return np.concatenate([getattr(summary, field) for summary in summaries])

    codes, keys, positions = np.concatenate(recoded), joined("keys"), joined("positions")
    kept = smallest_by_class(keys, codes, class_quota(counts, rows_per_class, max_rows))
    if not (in_order := bool((positions[1:] > positions[:-1]).all())):
        kept = kept[np.argsort(positions[kept], kind="stable")]
        if not np.diff(positions[kept]).all():  # chunks that were not told their first rows
            kept = kept[np.lexsort((codes[kept], keys[kept], positions[kept]))]
    rows = slice(None) if in_order and len(kept) == len(keys) else kept
    if isinstance(tables[0], Cells):
        table: Any = stack(tables)[rows]
    else:
        table = _rows_of(tables, kept) if in_order else np.concatenate(tables).take(kept, axis=0)
    return Summary(
        **_fields_of(table),
        codes=codes[rows],
        weights=joined("weights")[rows],
        positions=positions[rows],
        keys=keys[rows],
        classes=classes,
        counts=counts,
        totals=tuple(totals),
        n_rows=sum(summary.n_rows for summary in summaries),
        columns=summaries[0].columns,
        n_unlabelled=sum(summary.n_unlabelled for summary in summaries),
        rows_per_class=rows_per_class,
        max_rows=max_rows,
    )


def ignoring(summary: Summary, names: Iterable[str]) -> Summary:
    """The summary, with nothing of these columns, nor of those that it ignores, now or in later chunks."""
    if not isinstance(table := summary._table, Cells):
        return summary
    columns = summary.columns
    if (names := set(names) - ignored_by(columns, table)) and not isinstance(columns, Schema):
        columns = (columns or Columns())._ignoring(sorted(names))
    return replace(summary, **_fields_of(table.blanked(ignored_by(columns, table))), columns=columns)


def weighted_rows(summary: Summary) -> tuple[Floats, NDArray[Any], Floats | None]:
    """Rows, labels and weights that stand for all the data: each class's weights add up to its true total.

    The weights are None where the sample is the unweighted data itself.
    """
    if not len(summary.rows):
        raise ValueError("sample_weight is all zero: at least one weight must be positive")
    codes, n_classes = summary.codes, len(summary.classes)
    labels = label_array(summary.classes)[codes]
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
    return smallest_by_class(
        summary.keys, summary.codes, np.maximum(np.round(share * summary.counts), _FEWEST_PER_CLASS)
    )


def is_unweighted(summary: Summary) -> bool:
    """Whether every row of the data had weight 1."""
    return bool(summary.counts.sum() + summary.n_unlabelled == summary.n_rows and (summary.weights == 1).all())


def _checked(source: Any, columns: Any) -> Any:
    if isinstance(source, Cells):
        require_values(source, columns, gaps=True)  # the sample might miss an infinity
        return source.blanked(ignored_by(columns, source))
    if is_sparse(source) and not isinstance(columns, Reduction):
        raise ValueError(
            "a wide sparse matrix must be reduced alike in every chunk: fit a model on some of its rows, and "
            "pass columns=model.schema"
        )
    return learn(source, columns)[0] if isinstance(columns, Reduction) else as_finite_rows(source)


def _classes_of(y: Any, n_rows: int, may_lack: bool) -> tuple[Ints, tuple[Any, ...], NDArray[np.bool_]]:
    """Codes, classes, and which rows have a label. The others get the code 0."""
    labels, labelled = read_labels(y, n_rows, may_lack)
    if labelled is None:
        return *encode_labels(labels, n_rows), np.ones(n_rows, bool)
    codes, rows = np.zeros(n_rows, np.int64), np.flatnonzero(labelled)
    with rows_among(rows):
        codes[rows], classes = encode_labels(labels[rows], len(rows))
    return codes, classes, labelled


def _fields_of(table: Any) -> dict[str, Any]:
    """The fields that hold some kept rows. Levels that they do not use are dropped, to bound the memory."""
    header = (table := stack([table])).header if isinstance(table, Cells) else None
    rows = np.ascontiguousarray(table.values if header else table, np.float64)
    return {"rows": rows, "header": header, "feature_names": header.names if header and header.named else None}


def chunk_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """A chunk's checked weights."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_numbers(sample_weight, "sample_weight")
    if weights.shape == (n_rows,) and not weights.any():  # one chunk may weigh nothing
        return np.zeros(n_rows)
    return as_weights(weights, n_rows)


def _rows_of(tables: list[Floats], kept: Ints) -> Floats:
    """Ascending rows of the tables joined, copied only once."""
    rows, first = np.empty((len(kept), tables[0].shape[1])), 0
    for table in tables:
        own = slice(*kept.searchsorted([first, first + len(table)]))
        table.take(kept[own] - first, axis=0, out=rows[own], mode="clip")  # the default mode buffers `out`
        first += len(table)
    return rows


def _alike(summaries: tuple[Summary, ...]) -> list[Any]:
    """Their tables. A chunk that came as an array takes the column names of the others."""
    tables = [summary._table for summary in summaries]
    header = next((table.header for table in tables if isinstance(table, Cells)), None)
    if len(widths := [*{table.shape[1]: None for table in tables}]) > 1:
        raise ValueError(f"a chunk has {widths[1]} columns (features), but another has {widths[0]}")
    if any(summary.columns != summaries[0].columns for summary in summaries):
        raise ValueError("the chunks were summarised with different values of columns=")
    if header is None:
        return tables
    plain = Header.of_numbers(header.names, header.named)
    tables = [table if isinstance(table, Cells) else Cells(plain, table) for table in tables]
    for table in tables:
        for column, (name, other) in enumerate(zip(table.header.names, header.names, strict=True)):
            if name != other:
                raise ValueError(f"column {column} is {name!r} in one chunk, but {other!r} in another")
    return tables

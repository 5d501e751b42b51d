"""Differences of similar and of dissimilar rows, from labels or from `Pairs`."""

from typing import Any

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.values import Floats, Ints
from rgml_numba.data.supervision.subsets import dense, means_by_code
from rgml_numba.methods.rgml.pairs.differences import sample_differences
from rgml_numba.methods.shared.training import NothingToLearn, Training, labelled_by_class

FALLBACK_RIDGE = 0.1
"""The share of each column's variance that is added to a singular scatter of pairs."""
SINGULAR = 1e-12
"""The share of the largest variance below which one counts as none."""

_DEFAULT_PAIRS = (1000, 20_000)
_BYTES_PER_CELL = 8 * 16


def pair_differences(
    training: Training, n_pairs: int | None, needs_both: bool = True
) -> tuple[Floats, Floats, Floats]:
    """The non-zero differences of similar rows, their weights, and those of dissimilar rows.

    They are all of the given `Pairs`, or `n_pairs` of each kind drawn by the labels and weights. The weights
    have a mean of 1: classes get equally many pairs, but count by their rows.
    """
    y = training.y
    count = max(len(y.similar), len(y.dissimilar)) if y else n_pairs or _default_count(training)
    task = f"{type(training.method).__name__} on {count:,} pairs"
    require_memory(_BYTES_PER_CELL * count * (len(training.columns) + 1), task, "use fewer pairs")
    if y:
        similar = _differences(training, y.similar, "similar", needs_both)
        weights, dissimilar = np.ones(len(similar)), y.dissimilar
    else:
        order, row_weights = labelled_by_class(training)
        codes = training.codes[order]
        data = sample_differences(training.rows[order], codes, count, training.generator, row_weights)
        similar, sizes = np.vstack(data.groups), [len(group) for group in data.groups]
        weights = np.repeat(len(similar) * data.weights / sizes, sizes)
        dissimilar = order[_draw_dissimilar(codes, row_weights, count, training.generator)]
    return similar, weights, _differences(training, dissimilar, "dissimilar", needs_both)


def row_differences(rows: Floats, pairs: Ints) -> Floats:
    """The first row of each pair less the second."""
    differences = rows.take(pairs[:, 0], axis=0)
    differences -= rows.take(pairs[:, 1], axis=0)
    return differences


def scatter(rows: Floats, weights: Floats | float) -> Floats:
    """Σ w·vvᵀ over the rows v."""
    return (rows.T * weights) @ rows


def is_singular(S: Floats) -> bool:
    """Whether a scatter of standardised rows is singular to working precision."""
    spectrum = np.linalg.eigvalsh(S)
    return not spectrum[0] > SINGULAR * spectrum[-1]


def class_moments(rows: Floats, codes: Ints, weights: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """The codes with no gap, each class's weight, its mean less that of all, and each row less its class's."""
    totals: Any = np.bincount(codes := dense(codes), weights)
    means = means_by_code(rows, codes, weights)
    centred = means.take(codes, axis=0)
    return codes, totals, means - totals @ means / totals.sum(), np.subtract(rows, centred, out=centred)


def _default_count(training: Training) -> int:
    """The paper's 75K(K − 1), within bounds, and never few for the rank of the rows or for the classes."""
    (fewest, most), classes = _DEFAULT_PAIRS, len(training.classes)
    return max(min(75 * classes * (classes - 1), most), fewest, 20 * min(training.rows.shape), 20 * classes)


def _draw_dissimilar(codes: Ints, weights: Floats, count: int, generator: "np.random.Generator") -> Ints:
    """Pairs from two classes, in proportion to w_i·w_j, of rows that are in order of class."""
    edges = np.concatenate([[0.0], np.cumsum(weights)])
    class_start, class_end = (edges[np.searchsorted(codes, codes, side)] for side in ("left", "right"))
    outside = np.maximum(edges[-1] - (class_end - class_start), np.finfo(np.float64).eps)
    first = generator.choice(len(codes), count, p=weights * outside / (weights @ outside))
    # A point along all the weights but those of the first row's class.
    level = generator.random(count) * outside[first]
    level += (class_end - class_start)[first] * (level >= class_start[first])
    second = np.searchsorted(edges[1:-1], level, side="right")
    # Rounding can land in that class when the others weigh next to nothing.
    pairs: Ints = np.column_stack([first, second])[codes[first] != codes[second]]
    return pairs


def _differences(training: Training, pairs: Ints, kind: str, needed: bool) -> Floats:
    differences = row_differences(training.rows, pairs)
    distinct = differences.any(axis=1)
    usable: Floats = differences if distinct.all() else differences[distinct]
    if len(usable) == 0 and (needed or len(pairs)):
        cause = "each one joins identical rows" if len(pairs) else "there is none"
        raise NothingToLearn(f"{type(training.method).__name__} has no usable {kind} pair: {cause}")
    return usable

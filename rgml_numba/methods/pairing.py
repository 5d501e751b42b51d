"""Differences of similar and of dissimilar rows, from labels or from `Pairs`."""

from typing import Any

import numpy as np

from rgml_numba.base.validation import as_generator
from rgml_numba.base.values import Floats, Ints, Seed
from rgml_numba.methods.supervision import Pairs
from rgml_numba.methods.training import Training, labelled_by_class

FALLBACK_RIDGE = 0.1
"""The share of each column's variance that is added to a singular scatter of pairs."""

_SINGULAR = 1e-12
_DEFAULT_PAIRS = (1000, 20_000)


def pair_differences(training: Training, y: Any, n_pairs: int | None, seed: Seed) -> tuple[Floats, Floats]:
    """Differences of `training.rows` over similar and over dissimilar pairs, less those that are zero.

    Given `Pairs` are all used. From labels, `n_pairs` of each kind are drawn.
    """
    if isinstance(y, Pairs):
        similar, dissimilar = y.similar, y.dissimilar
    else:
        order, weights = labelled_by_class(training)
        count, generator = n_pairs or _default_count(training), as_generator(seed)
        similar, dissimilar = (
            order[_draw(training.codes[order], weights, count, generator, alike)] for alike in (True, False)
        )
    return _differences(training, similar, "similar"), _differences(training, dissimilar, "dissimilar")


def is_singular(scatter: Floats) -> bool:
    """Whether a scatter of standardised rows is singular to working precision."""
    spectrum = np.linalg.eigvalsh(scatter)
    return not spectrum[0] > _SINGULAR * spectrum[-1]


def _default_count(training: Training) -> int:
    """The paper's 75K(K − 1), within bounds, and never few for the number of features."""
    fewest, most = _DEFAULT_PAIRS
    classes = len(training.classes)
    return max(min(75 * classes * (classes - 1), most), fewest, 20 * len(training.columns))


def _draw(codes: Ints, weights: Floats, count: int, generator: "np.random.Generator", alike: bool) -> Ints:
    """Pairs of rows, given in order of class, drawn by weight from one class or from two."""
    edges = np.concatenate([[0.0], np.cumsum(weights)])
    low, high = edges[np.searchsorted(codes, codes)], edges[np.searchsorted(codes, codes, side="right")]
    start, gap_start, gap = (low, edges[:-1], np.diff(edges)) if alike else (0 * low, low, high - low)
    room = np.maximum((high - low if alike else edges[-1]) - gap, 0)
    chances = weights * (room > 0 if alike else room)
    first = generator.choice(len(codes), count, p=chances / chances.sum())
    level = start[first] + generator.random(count) * room[first]
    level += gap[first] * (level >= gap_start[first])
    return np.column_stack([first, np.searchsorted(edges[1:-1], level, side="right")])


def _differences(training: Training, pairs: Ints, kind: str) -> Floats:
    differences = training.rows[pairs[:, 0]] - training.rows[pairs[:, 1]]
    usable: Floats = differences[differences.any(axis=1)]
    if len(usable) == 0:
        cause = "each one joins identical rows" if len(pairs) else "none was given"
        raise ValueError(f"{type(training.method).__name__} has no usable {kind} pair: {cause}")
    return usable

"""Training and test rows, and wrong labels."""

import math
from typing import Any, NamedTuple

import numpy as np

from rgml_numba.core.errors import needs_extra
from rgml_numba.core.validation import as_generator, as_real, as_seed
from rgml_numba.core.values import Ints, Seed
from rgml_numba.data.supervision.labels import Labels, as_labels, read_classes


class Split(NamedTuple):
    """The rows of a table, cut in two.

    Parameters
    ----------
    train
        The positions of the rows to learn from.
    test
        The positions of the rows that are held out.

    Examples
    --------
    >>> train, test = rg.evaluation.split_rows(y)
    >>> X[train].shape
    (89, 13)
    """

    train: Ints
    test: Ints


def split_rows(y: Labels, test_size: float = 0.5, seed: Seed = 0) -> Split:
    """scikit-learn's stratified `train_test_split`, but a class of one row goes to the training rows.

    Parameters
    ----------
    y
        A label for each row.
    test_size
        The share of the rows to hold out.
    seed
        The same seed gives the same split.

    Examples
    --------
    >>> [len(rows) for rows in rg.evaluation.split_rows(y, test_size=0.25)]
    [133, 45]
    """
    with needs_extra("sklearn"):
        from sklearn.model_selection import train_test_split
    codes = _encoded(y)[1]
    alone = np.bincount(codes)[codes] == 1
    if alone.all():
        raise ValueError("cannot split by class: every row has a label of its own")
    rows, state = np.flatnonzero(~alone), as_seed(seed) % 2**32
    train, test = train_test_split(
        rows, test_size=as_test_size(test_size), stratify=codes[rows], random_state=state
    )
    return Split(np.concatenate([train, np.flatnonzero(alone)]), test)


def split_classes(y: Labels, test_size: float = 0.5, seed: Seed = 0) -> Split:
    """Hold out some classes whole, with at least two classes on each side.

    Parameters
    ----------
    y
        A label for each row.
    test_size
        The share of the classes to hold out.
    seed
        The same seed gives the same split.

    Examples
    --------
    >>> labels = np.repeat(["a", "b", "c", "d"], 3)
    >>> train, test = rg.evaluation.split_classes(labels)
    >>> set(labels[train]) & set(labels[test]), len(test)
    (set(), 6)
    """
    codes = _encoded(y)[1]
    count = len(np.bincount(codes))
    if count < 4:
        raise ValueError(f"holding out classes needs at least 4 (two on each side), but there are {count}")
    held_out = min(max(round(as_test_size(test_size) * count), 2), count - 2)
    tested = as_generator(seed).permutation(count)[codes] < held_out
    return Split(np.flatnonzero(~tested), np.flatnonzero(tested))


def mislabel(y: Labels, rate: float, seed: Seed = 0) -> Any:
    """A copy of `y` with exactly ⌈rate·n⌉ labels changed, each to one of the other classes at random.

    Parameters
    ----------
    y
        The right labels. An array gives an array, and a list a list.
    rate
        The share to make wrong, from 0 to 1.
    seed
        The same seed makes the same changes.

    Examples
    --------
    >>> int((rg.evaluation.mislabel(y, 0.1) != y).sum())
    18
    """
    labels, codes = _encoded(y)
    sources = wrong_sources(codes, rate, seed)
    return labels[sources] if isinstance(labels, np.ndarray) else [labels[row] for row in sources]


def wrong_sources(codes: Ints, rate: float, seed: Seed) -> Ints:
    """For each row, the row whose label it gets: itself or, for ⌈rate·n⌉ of them, one of another class."""
    # Rounded first, because 0.07 · 100 is just above 7 in floating point.
    count = math.ceil(round(as_real(rate, "the noise rate", at_least=0, at_most=1) * len(codes), 9))
    sources = np.arange(len(codes))
    if count:
        rng, (_, examples, codes) = as_generator(seed), np.unique(codes, return_index=True, return_inverse=True)
        if len(examples) < 2:
            raise ValueError("cannot make labels wrong: there is only one class")
        rows = rng.choice(len(codes), count, replace=False)
        sources[rows] = examples[(codes[rows] + rng.integers(1, len(examples), count)) % len(examples)]
    return sources


def _encoded(y: Any) -> tuple[Any, Ints]:
    if not hasattr(y, "__len__"):
        raise ValueError(f"y must be an array or a list of labels, not {type(y).__name__}")
    return as_labels(y, len(y)), read_classes(y, len(y))[0]


def as_test_size(test_size: float) -> float:
    """A share strictly between 0 and 1."""
    share = as_real(test_size, "test_size", above=0)
    if share >= 1:
        raise ValueError(f"test_size must be below 1, not {share:g}")
    return share

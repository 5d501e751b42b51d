"""The data of the problem: each class's differences s = x − x′, and the classes' weights π."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_seed, as_weights
from rgml_numba.core.values import ArrayValue, Floats, Seed, freeze
from rgml_numba.data.rows import as_finite_rows, as_table
from rgml_numba.data.supervision.labels import Labels
from rgml_numba.methods.rgml.pairs.sampling import draw, encode, pair_positions
from rgml_numba.methods.rgml.pairs.whitening import random_pairs_per_class


@storable("rgml.Differences")
@dataclass(frozen=True, eq=False, init=False)
class Differences(ArrayValue):
    """One read-only (n_k, p) array of non-zero differences per class, and weights π that sum to 1.

    Parameters
    ----------
    groups
        For each class, its differences s = x − x′ as rows. Rows of zeros are left out.
    weights
        A non-negative weight for each class. By default it is the class's number of differences.

    Examples
    --------
    >>> rg.Differences([[[1.0, 2.0]], [[0.0, 1.0]]], weights=[3, 1]).weights.tolist()
    [0.75, 0.25]
    """

    groups: tuple[Floats, ...]
    weights: Floats

    def __init__(self, groups: Iterable[ArrayLike], weights: ArrayLike | None = None) -> None:
        if not isinstance(groups, Iterable):
            raise ValueError(f"differences takes one (n, p) array per class, not {groups!r}")
        tables = [as_table(group, f"the differences of class {k}") for k, group in enumerate(groups)]
        tables = [freeze(table[table.any(axis=1)]) for table in tables]
        if not tables:
            raise ValueError("no usable pair: there are no classes")
        for k, table in enumerate(tables):
            if table.shape[1] != tables[0].shape[1]:
                raise ValueError(
                    f"class {k} has {table.shape[1]} columns, but class 0 has {tables[0].shape[1]}"
                )
            if len(table) == 0:
                raise ValueError(f"no usable pair in class {k}: all its differences are zero")
        shares = as_weights(
            [len(table) for table in tables] if weights is None else weights, len(tables), "weights"
        )
        if shares.max() > 1e300:
            shares = shares / shares.max()
        object.__setattr__(self, "groups", tuple(tables))
        object.__setattr__(self, "weights", freeze(shares / shares.sum()))


def differences(groups: Iterable[ArrayLike], weights: ArrayLike | None = None) -> Differences:
    """The data of a `Problem`, from differences of your own.

    Parameters
    ----------
    groups
        One (n_k, p) array for each class. Rows of zeros are left out.
    weights
        The classes' weights π, which are scaled to sum to 1. By default π_k is n_k / Σ n_k.

    Examples
    --------
    >>> data = rg.differences([np.diff(X[y == label], axis=0) for label in range(3)])
    >>> [len(group) for group in data.groups]
    [58, 70, 47]
    """
    return Differences(groups, weights)


def sample_differences(
    X: ArrayLike, y: Labels, n_pairs: int | None = None, seed: Seed = 0, sample_weight: ArrayLike | None = None
) -> Differences:
    """The data of a `Problem`: the differences of the pairs that `fit` draws with `n_pairs` and `ridge=0`.

    π_k is a class's share of the rows. Classes come in sorted order, less those without two distinct rows.

    Parameters
    ----------
    X, y
        The rows (n, p), and a label for each.
    n_pairs
        The number of random pairs, shared equally among the classes. The default grows with p, and gives
        every class the same number, so that the groups can be stacked.
    seed
        An integer or a NumPy `Generator`.
    sample_weight
        A non-negative weight for each row, in proportion to which it is drawn.

    Examples
    --------
    >>> data = rg.sample_differences(X, y, n_pairs=450)
    >>> data.groups[0].shape, data.weights.round(2).tolist()
    ((150, 13), [0.33, 0.4, 0.27])
    """
    rows = as_finite_rows(X)
    codes, classes = encode(y, len(rows))
    weights = None if sample_weight is None else as_weights(sample_weight, len(rows))
    sizes = np.bincount(codes, None if weights is None else weights > 0)
    paired = max(1, np.count_nonzero(sizes > 1))
    each = random_pairs_per_class(rows.shape[1], int(sizes.max()), paired)
    count = int(paired * each) if n_pairs is None else as_count(n_pairs, "n_pairs")
    sample = draw(rows, codes, len(classes), weights, count, as_seed(seed), drop_wild=False)
    groups = [np.subtract(*rows[pairs.T], dtype=np.float64) for pairs in pair_positions(sample)]
    if n_pairs is None:  # a class of copies leaves its pairs to the others
        groups = [group[:each] for group in groups]
    return Differences(groups, sample.blocks.priors[: len(groups)])

"""Pairs, triplets and chunks from class labels."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rgml_numba.core.validation import as_count, as_frozen, in_memory
from rgml_numba.core.values import Ints
from rgml_numba.methods.shared.side_information import all_chunks, distinct_pairs, neighbour_triplets
from rgml_numba.metric_learn._options import DEPRECATED, generator_from, renamed

__all__ = ["Constraints", "wrap_pairs"]


class Constraints:
    """Makes weak supervision from labels, as positions of rows.

    Parameters
    ----------
    partial_labels
        An integer label for each row. A row with any negative label has none, and is never used.

    Examples
    --------
    >>> a, b, c, d = rg.metric_learn.Constraints(y).positive_negative_pairs(50, random_state=0)
    >>> bool(all(y[a] == y[b]) and all(y[c] != y[d]))
    True
    """

    def __init__(self, partial_labels: ArrayLike) -> None:
        self.partial_labels = np.asarray(in_memory(partial_labels, "partial_labels"), dtype=np.int64)
        if self.partial_labels.ndim != 1:
            raise ValueError(f"partial_labels must be 1-dimensional, not of shape {self.partial_labels.shape}")

    def positive_negative_pairs(
        self,
        n_constraints: int,
        same_length: bool = False,
        random_state: Any = None,
        num_constraints: Any = DEPRECATED,
    ) -> tuple[Ints, ...]:
        """Rows a, b, c and d, such that a[i] and b[i] share a class, and c[i] and d[i] do not.

        Parameters
        ----------
        n_constraints
            How many different pairs of each kind to draw. If there are fewer, it takes them all and warns.
        same_length
            Whether to cut the more numerous kind down to the other.
        random_state
            A seed or a `RandomState`, or None for NumPy's global one.
        num_constraints
            The old name of `n_constraints`.
        """
        count = as_count(
            renamed("num_constraints", num_constraints, "n_constraints", n_constraints), "n_constraints"
        )
        (rows, labels), generator = self._known(), generator_from(random_state)
        alike, unlike = (rows[distinct_pairs(labels, count, kind, generator)] for kind in (True, False))
        if (fewer := min(len(alike), len(unlike))) < count:
            found = f"{len(alike)} similar and {len(unlike)} dissimilar"
            warnings.warn(f"the labels give {found} pairs, not {count} of each", stacklevel=2)
        kept = slice(fewer if same_length else None)
        return (*alike[kept].T, *unlike[kept].T)

    def generate_knntriplets(self, X: ArrayLike, k_genuine: int, k_impostor: int) -> Ints:
        """An (m, 3) array of each row with each of its nearest classmates and nearest rows of other classes.

        If a row has too few of either, it takes them all and warns.

        Parameters
        ----------
        X
            The rows, among which distance is Euclidean.
        k_genuine
            How many nearest rows of its own class a row is compared with.
        k_impostor
            How many nearest rows of other classes a row is compared with.
        """
        counts = as_count(k_genuine, "k_genuine"), as_count(k_impostor, "k_impostor")
        table, (rows, labels) = as_frozen(X, "X", len(self.partial_labels), None), self._known()
        for label, size in zip(*np.unique(labels, return_counts=True), strict=True):
            if size <= k_genuine or len(rows) - size < k_impostor:
                warnings.warn(
                    f"a row of class {label} has {size - 1} classmates and {len(rows) - size} rows of other "
                    f"classes, too few for k_genuine={k_genuine} and k_impostor={k_impostor}",
                    stacklevel=2,
                )
        return rows[neighbour_triplets(table[rows], labels, np.arange(len(rows)), *counts)]

    def chunks(
        self, n_chunks: int = 100, chunk_size: int = 2, random_state: Any = None, num_chunks: Any = DEPRECATED
    ) -> Ints:
        """For each row the number of its chunk, a random set of classmates, or −1 if it is in none.

        Parameters
        ----------
        n_chunks
            How many chunks to draw. Asking for more than there can be is a ValueError.
        chunk_size
            How many rows each chunk has.
        random_state
            A seed or a `RandomState`, or None for NumPy's global one.
        num_chunks
            The old name of `n_chunks`.
        """
        count = as_count(renamed("num_chunks", num_chunks, "n_chunks", n_chunks), "n_chunks")
        rows, labels = self._known()
        members = all_chunks(labels, as_count(chunk_size, "chunk_size"), generator_from(random_state))
        if len(members) < count:
            raise ValueError(
                f"the classes hold {len(members)} chunks of {chunk_size} rows, not n_chunks={count}"
            )
        chunks = np.full(len(self.partial_labels), -1)
        chunks[rows[members[:count]]] = np.arange(count)[:, None]
        return chunks

    def _known(self) -> tuple[Ints, Ints]:
        rows = np.flatnonzero(self.partial_labels >= 0)
        return rows, self.partial_labels[rows]


def wrap_pairs(X: ArrayLike, constraints: Any) -> tuple[NDArray[Any], Ints]:
    """The rows that `positive_negative_pairs` named, as an array (m, 2, p), and 1 or −1 for each pair."""
    alike, unlike = np.column_stack(constraints[:2]), np.column_stack(constraints[2:])
    return np.asarray(in_memory(X))[np.vstack([alike, unlike])], np.repeat([1, -1], [len(alike), len(unlike)])

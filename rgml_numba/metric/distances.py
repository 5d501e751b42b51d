"""Distances and neighbours under any model, for tables of the kind that it was fitted on."""

from typing import Any

import numpy as np

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.generic import Model, transform
from rgml_numba.core.limits import require_memory
from rgml_numba.core.validation import as_count, require_finite, require_fixed_order
from rgml_numba.core.values import Floats, Ints, Rows
from rgml_numba.data.boundary import read_for, require_model
from rgml_numba.data.notices import once_each
from rgml_numba.data.rounding import OF_SINGLE
from rgml_numba.data.rows import first_copies

_SPARE_NEIGHBOURS, _SHORTLIST_SHARE = 32, 1 / 16


def neighbors(model: Model, queries: Any, reference: Any = None, k: int = 10) -> tuple[Ints, Floats]:
    """The nearest reference rows of each query, in the learned distance.

    The search is exact, and never holds the distances between all queries and all references.

    Parameters
    ----------
    model
        What `fit` or `load` returned.
    queries
        A table of m rows, of the kind that the model was fitted on.
    reference
        The table to search. Without it, each query is compared with the other queries.
    k
        How many neighbours to find for each query.

    Returns
    -------
    rows, distances
        Two arrays (m, k), nearest first: positions in `reference`, and distances. A tie goes to the earlier
        row.

    Examples
    --------
    >>> rows, distances = rg.neighbors(rg.fit(rg.RGML(), X, y), X[:2], X, k=3)
    >>> rows[:, 0].tolist(), distances.shape
    ([0, 1], (2, 3))
    """
    k = as_count(k, "k")
    queries, reference = _read(model, queries, reference)
    if k > (count := len(queries) - 1 if reference is None else len(reference)):
        raise ValueError(f"cannot find k={k} neighbours among {count} rows")
    require_memory(16.0 * len(queries) * k, f"{k:,} neighbours of {len(queries):,} rows", "use fewer at a time")
    with blas_guard(True):
        return nearest_rows(model, queries, reference, k)


def pair_distance(model: Model, A: Any, B: Any) -> Floats:
    """The learned distance between `A[i]` and `B[i]`, for each i. For a `Metric`, it is ‖L(a − b)‖.

    Parameters
    ----------
    model
        What `fit` or `load` returned.
    A, B
        Tables with as many rows as each other, of the kind that the model was fitted on.

    Examples
    --------
    >>> metric = rg.Metric(components=[[3.0, 0.0], [0.0, 4.0]], offset=[0.0, 0.0])
    >>> rg.pair_distance(metric, [[0, 0], [2, 2]], [[1, 1], [2, 2]]).tolist()
    [5.0, 0.0]
    """
    require_fixed_order(A, "A")
    require_fixed_order(B, "B")
    A, B = _read(model, A, B)
    if B is None or len(A) != len(B):
        raise ValueError(
            f"A has {len(A)} rows but B has {0 if B is None else len(B)}: their lengths must match"
        )
    with blas_guard(True), np.errstate(over="ignore"):
        distances: Floats = np.linalg.norm(transform(model, A) - transform(model, B), axis=1)
    require_finite(distances, "the rows are too far apart: their distance")
    return distances


def nearest_rows(model: Model, queries: Rows, reference: Rows | None, k: int) -> tuple[Ints, Floats]:
    """`neighbors` on checked rows."""
    from rgml_numba.metric.neighbours import nearest

    Z = transform(model, known := queries if reference is None else reference)
    images, kept = Z if reference is None else transform(model, queries), None
    if (depth := k + _SPARE_NEIGHBOURS) * len(images) < _SHORTLIST_SHARE * len(Z):
        # For few queries, copies are sought only among the nearest rows, if the rest are clearly farther.
        rows, squares = nearest(images, Z, depth)
        needed, last = np.sqrt(squares[:, [k - 1, -1]]).T
        if (last - needed > OF_SINGLE * (last + np.abs(images).sum(axis=1))).all():
            known, Z = known[kept := np.unique(rows)], Z[kept]
    # BLAS rounds a row's image by its place in the table, which would break the ties between copies.
    if ((firsts := first_copies(known)) != np.arange(len(Z))).any():
        Z = Z[firsts]
    rows, squares = nearest(Z if reference is None else images, Z, k, reference is None)
    return rows if kept is None else kept[rows], np.sqrt(squares, out=squares)


def _read(model: object, first: Any, second: Any) -> tuple[Rows, Rows | None]:
    require_model(model)
    with once_each():
        return read_for(model, first), None if second is None else read_for(model, second)

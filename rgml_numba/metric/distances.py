"""Distances and neighbours under any model, for tables of the kind that it was fitted on."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.generic import Model, transform
from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import tagged
from rgml_numba.core.validation import as_count, as_frozen, require_finite, require_fixed_order, row_blocks
from rgml_numba.core.values import ArrayValue, Floats, Ints, Rows, freeze
from rgml_numba.data import boundary
from rgml_numba.data.boundary import read_for, require_model
from rgml_numba.data.notices import once_each
from rgml_numba.data.rounding import OF_SINGLE
from rgml_numba.data.rows import as_finite_rows, as_rows, first_copies
from rgml_numba.metric.linear import Metric

if TYPE_CHECKING:
    from rgml_numba.metric.neighbours import Layout

_SPARE_NEIGHBOURS, _SHORTLIST_SHARE = 32, 1 / 16


@tagged("rgml.Index")
@dataclass(frozen=True, eq=False)
class Index(ArrayValue):
    """A reference table that is ready for `neighbors`. `index` makes it, and threads may share it.

    Parameters
    ----------
    model
        The model that reads and maps the queries.
    images
        The reference rows as `transform` maps them.

    Examples
    --------
    >>> rg.index(rg.fit(rg.RGML(n_components=2), X, y), X).images.shape
    (178, 2)
    """

    model: Model
    images: Floats

    def __post_init__(self) -> None:
        require_model(self.model)
        vars(self)["images"] = as_frozen(as_rows(self.images, "images"), "images", None, None)

    @cached_property
    def _layout(self) -> "Layout":
        """It depends on the processor, so a pickle leaves it behind."""
        from rgml_numba.metric.neighbours import lasting_layout

        return lasting_layout(self.images)


def index(model: Model, reference: Any) -> Index:
    """Map and arrange a table once, so that `neighbors` can search it many times.

    Parameters
    ----------
    model
        What `fit` or `load` returned.
    reference
        The table to search, of the kind that the model was fitted on. Later changes to it have no effect.

    Examples
    --------
    >>> index = rg.index(rg.fit(rg.RGML(), X, y), X)
    >>> rg.neighbors(index, X[:2], k=1)[0].tolist()
    [[0], [1]]
    """
    known, _ = _read(model, reference, None)
    with blas_guard(True):
        # Indexing copies, as it must: a model may return its input.
        made = Index(model, freeze(transform(model, known)[first_copies(known)]))
    _ = made._layout
    return made


def neighbors(model: Model | Index, queries: Any, reference: Any = None, k: int = 10) -> tuple[Ints, Floats]:
    """The nearest reference rows of each query, in the learned distance.

    The search is exact, and never holds the distances between all queries and all references.

    Parameters
    ----------
    model
        What `fit` or `load` returned, or an `Index`, which holds a model and its reference.
    queries
        A table of m rows, of the kind that the model was fitted on.
    reference
        The table to search. With neither it nor an index, each query is compared with the other queries.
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
    if isinstance(model, Index):
        if reference is not None:
            raise ValueError("an Index holds its own reference: pass none, and give k by name, as in k=5")
        return _nearest_indexed(model, queries, k)
    queries, reference = _read(model, queries, reference)
    _require_room(len(queries), len(queries) - 1 if reference is None else len(reference), k)
    with blas_guard(True):
        return nearest_rows(model, queries, reference, k)


def _nearest_indexed(known: Index, queries: Any, k: int) -> tuple[Ints, Floats]:
    from rgml_numba.metric.neighbours import nearest_in

    images = as_finite_rows(boundary.transform(known.model, queries), "queries")
    if images.shape[1] != (width := known.images.shape[1]):
        raise ValueError(f"queries have {images.shape[1]} columns, but references have {width}")
    _require_room(len(images), len(known.images), k)
    rows, squares = nearest_in(known._layout, images, k)
    return rows, np.sqrt(squares, out=squares)


def _require_room(n_queries: int, n_references: int, k: int) -> None:
    if k > n_references:
        raise ValueError(f"cannot find k={k} neighbours among {n_references} rows")
    require_memory(16.0 * n_queries * k, f"{k:,} neighbours of {n_queries:,} rows", "use fewer at a time")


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
    distances: Floats = np.empty(len(A))
    with blas_guard(True), np.errstate(all="ignore"):
        if type(model) is Metric and not model.normalize:  # one product serves, and near rows lose no digits
            for block in row_blocks(A):
                gaps = np.subtract(A[block], B[block], dtype=np.float64) @ model.components.T
                np.sqrt(np.einsum("ij,ij->i", gaps, gaps), out=distances[block])
            if np.isfinite(distances).all():
                return distances
        distances[:] = np.linalg.norm(transform(model, A) - transform(model, B), axis=1)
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

"""The learned metric, and what can be computed from it."""

from dataclasses import dataclass
from math import isfinite
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import blas_guard, map_in_threads
from rgml_numba.core.generic import Model, transform
from rgml_numba.core.limits import require_memory
from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_frozen, require_finite, row_blocks
from rgml_numba.core.values import Floats, Rows
from rgml_numba.solvers.solution import Solution

_WORTH_COMPILING, _NARROW, _COMPILED = 1 << 21, 64, (np.float64, np.float32)


@storable("rgml.SetAside")
@dataclass(frozen=True)
class SetAside:
    """What a fit did not use.

    Parameters
    ----------
    rows
        The positions of rows that were wild, or that a method had no use for.
    columns
        The positions of columns that were constant, or followed from others.
    classes
        The labels of classes that had no pair of distinct rows.

    Examples
    --------
    >>> rg.fit(rg.RGML(), np.column_stack([X, np.ones(len(X))]), y).set_aside.columns
    (13,)
    """

    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()
    classes: tuple[Any, ...] = ()


_NOTHING = SetAside()


@storable("rgml.Metric")
@dataclass(frozen=True, eq=False, init=False)
class Metric(Model):
    """A learned linear map, Z = (X − offset) Lᵀ. Euclidean distance in Z is the learned distance.

    Parameters
    ----------
    components
        L, of shape (d, p). The metric keeps read-only float64 copies of its arrays.
    offset
        The point of shape (p,) that is mapped to the origin.
    normalize
        Whether each row of Z is then scaled to unit length.
    method
        The method that was fitted, with its options.
    solution
        How the solver ended, or None for a closed form.
    classes
        Every label seen. RGML's class matrices follow this order, less `set_aside.classes`.
    feature_names, schema, profile
        How the training table was read, as for any `Model`.
    set_aside
        The rows, columns and classes that the fit did not use.
    basis
        None, or the map (r, p) to the coordinates of `solution.point`.

    Examples
    --------
    >>> metric = rg.Metric(components=[[2.0, 0.0]], offset=[1.0, 1.0])
    >>> rg.transform(metric, [[4.0, 9.0]]).tolist()
    [[6.0]]
    """

    components: Floats
    offset: Floats
    normalize: bool = False
    method: Any = None
    solution: Solution | None = None
    classes: tuple[Any, ...] = ()
    set_aside: SetAside = _NOTHING
    basis: Floats | None = None
    _refuses_nan: ClassVar[bool] = True

    _shown = (
        "method",
        "components",
        "solution",
        "normalize",
        "classes",
        "set_aside",
        "feature_names",
        "schema",
    )

    def __init__(
        self,
        components: ArrayLike,
        offset: ArrayLike,
        normalize: bool = False,
        method: Any = None,
        solution: Solution | None = None,
        classes: tuple[Any, ...] = (),
        feature_names: tuple[str, ...] | None = None,
        set_aside: SetAside = _NOTHING,
        basis: ArrayLike | None = None,
        *,
        schema: Any = None,
        profile: Any = None,
    ) -> None:
        matrix = as_frozen(components, "components", None, None)
        if not isinstance(solution, Solution | None) or not isinstance(set_aside, SetAside):
            raise ValueError("solution must be a Solution or None, and set_aside a SetAside")
        vars(self).update(
            components=matrix,
            offset=as_frozen(offset, "offset", matrix.shape[1]),
            normalize=bool(normalize),
            method=method,
            solution=solution,
            classes=tuple(classes),
            feature_names=None if feature_names is None else tuple(feature_names),
            set_aside=set_aside,
            basis=None if basis is None else as_frozen(basis, "basis", None, None),
            schema=schema,
            profile=profile,
        )

    @property
    def input_width(self) -> int:
        return len(self.offset)


@transform.register
def _transform_linear(metric: Metric, X: Rows) -> Floats:
    Z, map_most = np.empty((len(X), len(metric.components))), None
    is_long = X.size >= _WORTH_COMPILING and Z.size > 0
    if is_long and X.shape[1] <= _NARROW and X.dtype in _COMPILED and X.flags.aligned:
        from rgml_numba.metric.narrow_map import narrow_mapper

        map_most = narrow_mapper(metric.components, metric.offset)

    @np.errstate(all="ignore")
    def map_block(block: slice) -> bool:
        """Whether X and Z are surely finite there. A sum of squares is the quickest test."""
        rows, images = X[block], Z[block]
        done = map_most(rows, images) if map_most else 0
        centred = np.subtract(rows[done:], metric.offset, order="C")
        rest = np.matmul(centred, metric.components.T, out=images[done:])
        is_finite = isfinite(np.vdot(centred, centred) + np.vdot(rest, rest))
        if metric.normalize:
            images[:] = unit_rows(images)
        return is_finite

    if not all(map_in_threads(map_block, row_blocks(X))):
        require_finite(X, "X")
        require_finite(Z, "X is too large for this metric: the result")
    return Z


def unit_rows(Z: Floats) -> Floats:
    """Each row scaled to length 1, or left at 0."""
    lengths = np.sqrt(np.einsum("ij,ij->i", Z, Z))
    if (extreme := ~((lengths > 1e-140) & (lengths < np.inf))).any():
        lengths[extreme] = np.hypot.reduce(Z[extreme], axis=1, initial=0.0)  # their squares overflow or vanish
    scaled: Floats = Z / np.where(lengths > 0, lengths, 1.0)[:, None]
    return scaled


def with_fixed_signs(components: Floats) -> Floats:
    """The same map, with the largest entry of each row positive."""
    largest = np.take_along_axis(components, np.abs(components).argmax(axis=1, keepdims=True), axis=1)
    return np.where(largest < 0, -components, components)


def mahalanobis_matrix(metric: Metric) -> Floats:
    """M = LᵀL, so that d(x, y)² = (x − y)ᵀ M (x − y) before any normalising.

    Parameters
    ----------
    metric
        A fitted `Metric`, whose `components` are L.

    Examples
    --------
    >>> rg.mahalanobis_matrix(rg.fit(rg.RGML(), X, y)).shape
    (13, 13)
    """
    if not isinstance(metric, Metric):
        raise ValueError(f"only a Metric is a linear map with a matrix, not a {type(metric).__name__}")
    require_memory(8.0 * len(metric.offset) ** 2, "The Mahalanobis matrix", "use metric.components instead")
    with blas_guard(metric.components.size > 1024):
        return metric.components.T @ metric.components

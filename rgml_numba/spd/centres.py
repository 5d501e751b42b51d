"""Means and medians, and what is done with a mean."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba._compiler.threads import blas_guard
from rgml_numba.core.generic import entry_point_for
from rgml_numba.core.validation import as_count, as_real
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import Batch, require_alike, require_all_definite
from rgml_numba.linalg.definite import symmetric_part
from rgml_numba.linalg.eigensolvers import LANES_UP_TO
from rgml_numba.manifolds.geometries import centres, formulas
from rgml_numba.manifolds.geometries.error_bounds import error_bound
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.geometries.groups import Block
from rgml_numba.manifolds.geometries.operands import Operand, operands
from rgml_numba.manifolds.newton import TOL
from rgml_numba.spd.arguments import DEFAULT, broadcast, require_geometry
from rgml_numba.spd.grouping import Grouping, group

if TYPE_CHECKING:
    from rgml_numba.methods.rgml.certificates.certify import Certificate

MAX_ITER = 1000
"""Newton's method needs a few steps, but fixed-point steps among nearly singular matrices can need hundreds."""


@entry_point_for(formulas.mean)
def mean(
    As: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    start: ArrayLike | None = None,
    geometry: Geometry = DEFAULT,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    strict: bool = True,
) -> Floats:
    """The matrix A that minimises Σ w_k d²(A, A_k).

    Parameters
    ----------
    As
        The positive definite matrices A_k, of shape (..., count, p, p). Each stack of `count` is taken alone.
    weights
        One non-negative weight for each, of shape (count,) or (..., count). They are equal by default, and need
        not sum to 1.
    groups
        A label for each of the `count` matrices, to take each of `np.unique(groups)` alone.
    start
        Where a search begins, such as an earlier result: one matrix, or an array of the result's shape.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    tol
        The result is about this near to the mean, or as near as rounding allows. If distances have units, as
        for `BuresWasserstein`, it is a share of the mean's size.
    max_iter
        The most steps to take. If they are too few, a `ConvergenceWarning` says so.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its group's result is NaN.

    Returns
    -------
    ndarray
        A, of shape (..., p, p), or with `groups` (..., labels, p, p).

    Examples
    --------
    >>> rg.spd.mean([[[1.0]], [[2.0]], [[4000.0]]]).round(6).tolist()
    [[20.0]]
    >>> rg.spd.mean([[[1.0]], [[2.0]], [[9.0]]], groups=["rest", "move", "rest"]).round(6).tolist()
    [[[2.0]], [[3.0]]]
    """
    grouping = group(As, weights, groups, strict)
    return grouping.arrange(_find("mean", geometry, grouping, start, tol, max_iter))


def median(
    As: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    start: ArrayLike | None = None,
    geometry: Geometry = DEFAULT,
    tol: float = 1e-9,
    max_iter: int = MAX_ITER,
    strict: bool = True,
) -> Floats:
    """The matrix A that minimises Σ w_k d(A, A_k). Less than half of the weight cannot drag it far.

    Parameters
    ----------
    As
        The positive definite matrices A_k, of shape (..., count, p, p). Each stack of `count` is taken alone.
    weights
        One non-negative weight for each, of shape (count,) or (..., count). They are equal by default, and need
        not sum to 1.
    groups
        A label for each of the `count` matrices, to take each of `np.unique(groups)` alone.
    start
        Where a search begins, such as an earlier result: one matrix, or an array of the result's shape.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    tol
        The search ends when the weighted mean of the unit directions to the A_k is this short.
    max_iter
        The most steps to take. If they are too few, a `ConvergenceWarning` says so.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its group's result is NaN.

    Returns
    -------
    ndarray
        A, of shape (..., p, p), or with `groups` (..., labels, p, p). It may be one of the A_k.

    Examples
    --------
    >>> rg.spd.median([[[1.0]], [[2.0]], [[4000.0]]]).tolist()
    [[2.0]]
    """
    grouping = group(As, weights, groups, strict)
    return grouping.arrange(_find("median", geometry, grouping, start, tol, max_iter))


def recenter(
    As: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    weights: ArrayLike | None = None,
    geometry: Geometry = DEFAULT,
    tol: float = TOL,
    max_iter: int = MAX_ITER,
    strict: bool = True,
) -> Floats:
    """Move each group so that its mean is the identity, as is done to pool subjects or sessions.

    By default A becomes M^−½ A M^−½, where M is its group's mean, and for `LogEuclidean` it becomes
    expm(logm A − logm M). Both keep the distances within a group. `BuresWasserstein` has no such map, and
    whitens by the one matrix that leaves a mean of I. Any other geometry keeps the `tangent_vectors`.

    Parameters
    ----------
    As
        The positive definite matrices A_k, of shape (..., count, p, p). Each stack of `count` is taken alone.
    weights
        One non-negative weight for each, of shape (count,) or (..., count). They are equal by default, and need
        not sum to 1.
    groups
        A label for each of the `count` matrices, to take each of `np.unique(groups)` alone.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    tol
        As for `mean`.
    max_iter
        The most steps to take. If they are too few, a `ConvergenceWarning` says so.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its group's result is NaN.

    Returns
    -------
    ndarray
        The moved matrices, in the shape and order of `As`.

    Examples
    --------
    >>> rg.spd.recenter([[[1.0]], [[4.0]], [[7.0]]], groups=[0, 0, 1]).round(6).ravel().tolist()
    [0.5, 2.0, 1.0]
    """
    grouping = group(As, weights, groups, strict)
    a, members, bounds, _ = grouping.groups
    dtype = require_geometry(geometry, formulas.recenter, a)
    kind = "reference" if centres.references.is_given(geometry) else "mean"
    found = _find(kind, geometry, grouping, None, tol, max_iter)
    # The identity comes last, and also stands in for the mean of a group that is not usable.
    targets = operands(Batch(np.concatenate([found, np.eye(a.p)[None]]), "the means"), a.count)
    owners = np.full(a.count, last := len(found))
    owners[members] = np.arange(last).repeat(bounds[1:] - bounds[:-1])

    def move(each: Operand, chosen: Ints) -> Floats:
        ends = targets(owners[chosen]), targets(0 * chosen + last)
        return formulas.reached(formulas.recenter(geometry, each, *ends))

    moved = broadcast(move, (a.p, a.p), dtype, a, a, points=1)
    if not strict:
        moved[(owners == last).reshape(a.shape)] = math.nan
    return moved


@entry_point_for(formulas.certify_mean)
def certify_mean(
    As: ArrayLike, M: ArrayLike, weights: ArrayLike | None = None, *, geometry: Geometry = DEFAULT
) -> "Certificate":
    """Prove how near a matrix is to the exact mean, whatever found it. The bound allows for rounding.

    For `BuresWasserstein` only a matrix near the mean gets a finite bound. A geometry of your own gets none
    unless you register one, since it depends on the curvature.

    Parameters
    ----------
    As
        The positive definite matrices A_k, of shape (count, p, p).
    M
        A positive definite matrix, of shape (p, p).
    weights
        One non-negative weight for each, equal by default. They need not sum to 1.
    geometry
        A `Geometry`, such as `LogEuclidean()`.

    Returns
    -------
    Certificate
        In the geometry's distance, M is within its `bound` of the mean. That is infinite if nothing was proved.

    Examples
    --------
    >>> As = [np.cov(X[y == label].T) for label in range(3)]
    >>> rg.spd.certify_mean(As, rg.spd.mean(As)).bound < 1e-9
    True
    >>> round(rg.spd.certify_mean([[[1.0]], [[4.0]]], [[2 * np.e]]).bound, 6)
    1.0
    """
    from rgml_numba.methods.rgml.certificates.certify import Certificate

    groups, centre = group(As, weights, None, True, leading=1).groups, Batch.of(M, "M")
    if centre.shape:
        raise ValueError(f"M must be one matrix, of shape (p, p), but has shape {centre.array.shape}")
    require_alike(groups.batch, centre)
    require_geometry(geometry, error_bound, groups.batch, centre)
    with blas_guard(centre.p > LANES_UP_TO), np.errstate(all="ignore"):
        found = error_bound(geometry, Block(groups, 0, 1), operands(centre)(np.zeros(1, np.int64)))
    if (bound := float(np.ravel(found)[0]) * (1 + 1e-14)) < math.inf:
        return Certificate(bound, f"within {bound:.2g} of the exact mean")
    return Certificate(
        math.inf, "nothing is proved: M is too far from the mean, or a matrix is too near to singular"
    )


def _find(
    kind: str, geometry: Geometry, grouping: Grouping, start: ArrayLike | None, tol: float, max_iter: int
) -> Any:
    """The centres of the usable groups."""
    groups, limits = grouping.groups, (as_real(tol, "tol", above=0), as_count(max_iter, "max_iter"))
    require_geometry(geometry, centres.centres, groups.batch)
    if kind == "reference":
        return centres.references(geometry, groups, *limits)
    return centres.centres(geometry, kind, groups, None if start is None else _starts(start, grouping), *limits)


def _starts(start: ArrayLike, grouping: Grouping) -> Batch:
    """One checked matrix, or one for each usable group. A real mean gains nothing from an imaginary part."""
    given, batch = Batch.of(start, "start"), grouping.groups.batch
    require_alike(batch, given)
    if given.shape and given.shape != grouping.shape[-len(given.shape) :]:
        wanted = (*grouping.shape, batch.p, batch.p)
        raise ValueError(f"start must be one matrix or have shape {wanted}, but has shape {given.array.shape}")
    chosen = (
        np.arange(math.prod(grouping.shape))[grouping.usable] % given.count
        if given.shape
        else np.zeros(1, np.int64)
    )
    require_all_definite(given, chosen)
    stack = symmetric_part(given.take(chosen))
    return Batch(stack.real if batch.dtype is np.float64 else stack, "start")

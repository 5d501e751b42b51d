"""Matrices as plain vectors, for any model that takes rows of numbers."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.generic import entry_point_for
from rgml_numba.core.validation import as_numbers
from rgml_numba.core.values import Floats, Ints
from rgml_numba.linalg.broadcasting import Batch
from rgml_numba.linalg.eigen import require_in_range
from rgml_numba.linalg.packing import packed_length
from rgml_numba.manifolds.geometries import formulas
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.geometries.operands import Operand
from rgml_numba.spd.arguments import DEFAULT, broadcast, require_geometry, tangents_in


@entry_point_for(formulas.tangent_vectors)
def tangent_vectors(
    As: ArrayLike, base: ArrayLike, *, geometry: Geometry = DEFAULT, strict: bool = True
) -> Floats:
    """The `coordinates` of the tangent from a base to each matrix. A vector's length is the distance.

    Each is the upper triangle of a symmetric matrix, by rows, times √2 off the diagonal. That matrix is
    logm(base^−½ A base^−½) by default, and logm A − logm base for `LogEuclidean`. If it is complex, its real
    parts come first, and then √2 times the imaginary parts above the diagonal, also by rows.

    Parameters
    ----------
    As
        Positive definite matrices, of shape (..., p, p).
    base
        A positive definite matrix, such as their `mean`, or several that broadcast with `As`.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        Real vectors, of shape (..., p(p + 1)/2), or (..., p²) if either argument is complex.

    Examples
    --------
    >>> rg.spd.tangent_vectors([np.diag([np.e, np.e**3])], np.eye(2)).round(9).tolist()
    [[1.0, 0.0, 3.0]]
    """
    a, at = Batch.of(As, "As", strict=strict), Batch.of(base, "base")
    length = packed_length(a.p, require_geometry(geometry, formulas.tangent_vectors, a, at) is np.complex128)
    return broadcast(partial(formulas.tangent_vectors, geometry), (length,), np.float64, a, at)


@entry_point_for(formulas.from_tangent_vectors)
def from_tangent_vectors(
    vectors: ArrayLike, base: ArrayLike, *, geometry: Geometry = DEFAULT, strict: bool = True
) -> Floats:
    """The matrices that have these `tangent_vectors`.

    Parameters
    ----------
    vectors
        Real vectors, of shape (..., p(p + 1)/2), or (..., p²) for complex matrices.
    base
        A positive definite matrix, or several that broadcast with the leading axes of `vectors`.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        One positive definite matrix for each vector. A step too long to reach one raises a ValueError.

    Examples
    --------
    >>> rg.spd.from_tangent_vectors([0.0, 0.0, np.log(3)], 2 * np.eye(2)).round(9).tolist()
    [[2.0, 0.0], [0.0, 6.0]]
    """
    at, array = Batch.of(base, "base", strict=strict), as_numbers(vectors, "vectors")
    p, real = at.p, packed_length(at.p, False)
    if array.shape[-1:] not in ((p * p,), (real if at.dtype is np.float64 else p * p,)):
        raise ValueError(
            f"vectors has shape {array.shape}, but a vector for {p}×{p} matrices has {real} numbers if they "
            f"and base are real, and {p * p} if either is complex"
        )
    if array.shape[-1] > real and at.dtype is np.float64:
        at = replace(at, array=at.array.astype(np.result_type(at.array, 1j)))
    rows = _Vectors(array[..., None, :], "vectors", size=p)

    def step(first: Operand, chosen: Ints) -> Floats:
        return formulas.reached(formulas.from_tangent_vectors(geometry, rows.finite(chosen)[0][:, 0], first))

    return broadcast(
        step, (p, p), require_geometry(geometry, formulas.from_tangent_vectors, at), at, rows, points=1
    )


@entry_point_for(formulas.coordinates)
def coordinates(A: ArrayLike, U: ArrayLike, *, geometry: Geometry = DEFAULT, strict: bool = True) -> Floats:
    """A tangent's coordinates in an orthonormal basis at A, so that their dot product is the geometry's metric.

    Parameters
    ----------
    A
        Positive definite matrices, of shape (..., p, p).
    U
        Symmetric matrices, of a shape that broadcasts with A's.
    geometry
        A `Geometry`, such as `LogEuclidean()`.
    strict
        Whether a bad matrix raises a ValueError that gives its index. Otherwise its own results are NaN.

    Returns
    -------
    ndarray
        Real vectors, laid out as by `tangent_vectors`. By default they are those of A^−½ U A^−½.

    Examples
    --------
    >>> rg.spd.coordinates(np.diag([2.0, 4.0]), np.eye(2)).round(9).tolist()
    [0.5, 0.0, 0.25]
    """
    a, u = Batch.of(A, "A", strict=strict), Batch.of(U, "U")
    length = packed_length(a.p, require_geometry(geometry, formulas.coordinates, a, u) is np.complex128)

    def measure(at: Operand, chosen: Ints) -> Floats:
        vectors: Floats = formulas.coordinates(geometry, at, tangents_in(u, chosen, at))
        return require_in_range(vectors)

    return broadcast(measure, (length,), np.float64, a, u, points=1)


@dataclass(slots=True)
class _Vectors(Batch):
    """Each is held as a matrix of one row, and stands for a square one of this size."""

    size: int = 0

    @property
    def p(self) -> int:
        return self.size

    def label(self, position: int) -> str:
        return Batch.label(self, position).replace("matrix", "vector")

"""The abstract geometry, and the manifold that its formulas make of it."""

from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from rgml_numba.core.validation import as_count
from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import require_symmetric, symmetric_part
from rgml_numba.linalg.packing import lengths
from rgml_numba.manifolds import membership, operations
from rgml_numba.manifolds.geometries import formulas
from rgml_numba.manifolds.geometries.operands import Operand
from rgml_numba.manifolds.manifold import Manifold
from rgml_numba.manifolds.products import SPDProduct, matrices_of, new_point, new_tangent, require_point
from rgml_numba.manifolds.values import Point, Tangent, precision_in


@dataclass(frozen=True)
class Geometry(Manifold):
    """A Riemannian metric on positive definite matrices, for the `geometry` of each `spd` function.

    Subclass it, and register the subclass with `spd.log`, `spd.exp` and `spd.coordinates`. Each implementation
    gets the geometry and checked stacks of one shape (count, p, p). All else follows from those three, also the
    operations of a `Manifold`. To give a faster formula, register it with `distance`, `geodesic`,
    `tangent_vectors`, `from_tangent_vectors` or `mean`. A formula is never inherited.

    Parameters
    ----------
    p
        The size of the matrices, or None for any. Only `rg.solve` and what draws or counts need a size.
    K
        The number of matrices after the first in a `Point`. The `spd` functions do not use it.

    Attributes
    ----------
    takes_complex
        Whether the formulas hold for complex Hermitian matrices. By default those are refused.

    Examples
    --------
    >>> class Flat(rg.spd.Geometry):
    ...     pass
    >>> @rg.spd.distance.register
    ... def _(geometry: Flat, A, B):
    ...     return np.linalg.norm(A - B, axis=(1, 2))
    >>> rg.spd.pairwise([[[1.0]], [[4.0]]], geometry=Flat()).tolist()
    [[0.0, 3.0], [3.0, 0.0]]
    """

    p: int | None = field(default=None, kw_only=True)  # type: ignore[assignment]
    K: int = field(default=0, kw_only=True)
    takes_complex: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", None if self.p is None else as_count(self.p, "p"))
        object.__setattr__(self, "K", as_count(self.K, "K", at_least=0))

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # `dataclass` writes no repr for a class that has one in its own dict.
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]
        for operation, function in _OPERATIONS.items():
            operation.register(cls, np.errstate(all="ignore")(function))

    def __repr__(self) -> str:
        given = ((each.name, getattr(self, each.name)) for each in fields(self) if each.repr)
        shown = (f"{name}={value!r}" for name, value in given if name not in ("p", "K") or value)
        return f"{type(self).__name__}({', '.join(shown)})"

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the matrices of a point or a tangent: (K + 1, p, p)."""
        if self.p is None:
            raise ValueError(f"{self} needs a size here, as in {type(self).__name__}(p=4)")
        return self.K + 1, self.p, self.p


def point_of(M: Geometry, x: Point, name: str = "x", like: Operand | None = None) -> Operand:
    """A checked point of M. If M has no size it may have any, unless it must be `like` another."""
    return Operand(require_point(M, x, name)) if like is None else _alike(point_of(M, x, name), name, like)


def tangent_of(M: Geometry, at: Operand, u: Any, name: str = "u") -> Floats:
    """The checked matrices of a tangent."""
    return require_symmetric(
        _alike(matrices_of(M, u, Tangent, name), name, at), name, precision_in(u), at.parts
    )


def _alike(value: Any, name: str, at: Operand) -> Any:
    if (shape := getattr(value, "matrices", value).shape) != at.matrices.shape:
        raise ValueError(f"{name} has shape {shape}, but x has shape {at.matrices.shape}")
    return value


def _inner(M: Geometry, x: Point, u: Tangent, v: Tangent) -> float:
    at = point_of(M, x)
    first, second = (formulas.coordinates(M, at, tangent_of(M, at, *named)) for named in ((u, "u"), (v, "v")))
    return float(np.vdot(first, second))


def _norm(M: Geometry, x: Point, u: Tangent) -> float:
    at = point_of(M, x)
    return float(lengths(formulas.coordinates(M, at, tangent_of(M, at, u)).reshape(1, -1))[0])


def _distance(M: Geometry, x: Point, y: Point) -> float:
    return float(lengths(formulas.distance(M, at := point_of(M, x), point_of(M, y, "y", at))[None])[0])


def _geodesic(M: Geometry, x: Point, y: Point, t: float) -> Point:
    at = point_of(M, x)
    return new_point(M, formulas.geodesic(M, at, point_of(M, y, "y", at), np.full(len(at.matrices), t)))


def _exp(M: Geometry, x: Point, u: Tangent) -> Point:
    return new_point(M, formulas.exp(M, at := point_of(M, x), tangent_of(M, at, u)))


def _log(M: Geometry, x: Point, y: Point) -> Tangent:
    return new_tangent(formulas.log(M, at := point_of(M, x), point_of(M, y, "y", at)))


def _project(M: Geometry, x: Point, array: Floats) -> Tangent:
    return new_tangent(symmetric_part(_alike(array, "array", point_of(M, x))))


def _riemannian_gradient(M: Geometry, x: Point, euclidean_gradient: Floats) -> Tangent:
    at = point_of(M, x)
    return new_tangent(
        formulas.gradient(M, at, symmetric_part(_alike(euclidean_gradient, "euclidean_gradient", at)))
    )


def _is_point(M: Geometry, x: Point) -> bool:
    with suppress(ValueError):
        point_of(M, x)
        return True
    return False


def _is_tangent(M: Geometry, x: Point, u: Tangent) -> bool:
    at = point_of(M, x)
    with suppress(ValueError):
        tangent_of(M, at, u)
        return True
    return False


def _random_tangent(M: Geometry, x: Point, seed: int) -> Tangent:
    count, p, _ = point_of(M, x).matrices.shape
    u = membership.random_tangent(SPDProduct(p, count - 1), x, seed)
    return u / _norm(M, x, u)


_OPERATIONS: dict[Any, Any] = {
    operations.inner: _inner,
    operations.norm: _norm,
    operations.distance: _distance,
    operations.geodesic: _geodesic,
    operations.exp: _exp,
    operations.log: _log,
    operations.riemannian_gradient: _riemannian_gradient,
    membership.project: _project,
    membership.is_point: _is_point,
    membership.is_tangent: _is_tangent,
    membership.random_tangent: _random_tangent,
    membership.random_point: lambda M, seed: membership.random_point(SPDProduct(M.shape[1], M.K), seed),
    membership.dimension: lambda M: membership.dimension(SPDProduct(M.shape[1], M.K)),
}

"""A point of a manifold, with a way to hold its tangent vectors as plain arrays: all that a solver sees."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import symmetric_part
from rgml_numba.linalg.eigen import compose, spectrum
from rgml_numba.manifolds.manifold import Manifold, has
from rgml_numba.manifolds.membership import project, random_tangent, require_member
from rgml_numba.manifolds.operations import exp, inner, retract, transport
from rgml_numba.manifolds.products import PRODUCTS, new_point, require_point
from rgml_numba.manifolds.values import Point, Tangent


class Frame(Protocol):
    """Vectors are arrays of the point's shape, which add and scale as tangents do."""

    @property
    def point(self) -> Point: ...

    def vector(self, matrices: Floats) -> Floats:
        """The nearest tangent. Near a minimiser much of a gradient is rounding error, which is not tangent."""

    def inner(self, u: Floats, v: Floats) -> float:
        """⟨u, v⟩."""

    def random_vector(self, generator: "np.random.Generator") -> Floats | None:
        """Of any length, or None if the manifold does not say which matrices are tangent."""

    def ray(self, direction: Floats) -> Callable[[float], Self]:
        """From t to where a step of t·direction leads."""

    def carried(self, origin: Any, vector: Floats) -> Floats:
        """A vector of the frame one step before this one, moved here."""


def frame_at(M: Manifold, x: Point, name: str, retracting: bool) -> Frame:
    """Steps follow `retract` if `retracting`, and otherwise `exp`, or whichever of them M has."""
    if type(M) in PRODUCTS:
        at = require_point(M, x, name)
        return _Whitened(M, Point(at.matrices), at.factor, at.inverse_factor, retracting)
    require_member(M, x, name)
    return _Registered(M, x, retract if has(M, retract) and (retracting or not has(M, exp)) else exp)


class _Registered(NamedTuple):
    """On any manifold, through its registered operations."""

    M: Manifold
    point: Point
    step: Callable[[Manifold, Point, Tangent], Point]

    def vector(self, matrices: Floats) -> Floats:
        return project(self.M, self.point, matrices).matrices if has(self.M, project) else matrices

    def inner(self, u: Floats, v: Floats) -> float:
        return float(inner(self.M, self.point, Tangent(u), Tangent(v)))

    def random_vector(self, generator: "np.random.Generator") -> Floats | None:
        if has(self.M, random_tangent):
            return random_tangent(self.M, self.point, int(generator.integers(2**32))).matrices
        return self.vector(generator.standard_normal(self.M.shape)) if has(self.M, project) else None

    def ray(self, direction: Floats) -> Callable[[float], Self]:
        return lambda t: self._replace(point=self.step(self.M, self.point, Tangent(t * direction)))

    def carried(self, origin: Self, vector: Floats) -> Floats:
        if has(self.M, project) and not has(self.M, transport):
            return self.vector(vector)
        return transport(self.M, origin.point, self.point, Tangent(vector)).matrices


class _Whitened(NamedTuple):
    """Under the affine-invariant metric: A = FᵀF, and V stands for the tangent FᵀVF.

    A step of V takes F to expm(V/2)·F. The frame then moves in parallel, so carrying a vector costs nothing.
    """

    M: Manifold
    point: Point
    factor: Floats
    inverse: Floats
    retracting: bool

    def vector(self, matrices: Floats) -> Floats:
        return self._tangent(self.inverse.mT @ matrices @ self.inverse)

    def inner(self, u: Floats, v: Floats) -> float:
        return float(np.vdot(u, v))

    def random_vector(self, generator: "np.random.Generator") -> Floats:
        return self._tangent(generator.standard_normal(self.M.shape))

    def ray(self, direction: Floats) -> "Callable[[float], _Whitened]":
        rates, axes = spectrum(direction)

        def reach(t: float) -> _Whitened:
            logs = t * rates
            if self.retracting:
                logs = np.log1p(logs + 0.5 * logs**2)
            if self.M.unit_determinant:
                logs -= logs.sum(axis=1, keepdims=True) / self.M.p
            stretch = np.exp(0.5 * logs)
            factor, inverse = compose(axes, stretch) @ self.factor, self.inverse @ compose(axes, 1 / stretch)
            point = new_point(self.M, compose(factor, np.ones_like(logs)))
            return self._replace(point=point, factor=factor, inverse=inverse)

        return reach

    def carried(self, origin: Self, vector: Floats) -> Floats:
        return vector

    def _tangent(self, matrices: Floats) -> Floats:
        vector = symmetric_part(matrices)
        if self.M.unit_determinant:
            diagonals = np.einsum("kii->ki", vector)
            diagonals -= diagonals.sum(axis=1, keepdims=True) / self.M.p
        return vector

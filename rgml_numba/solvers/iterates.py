"""The iterates of an `Objective`: on the paper's manifolds, and on any other."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np

from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import symmetric_part
from rgml_numba.linalg.eigen import compose, spectrum
from rgml_numba.linalg.retraction import second_order
from rgml_numba.manifolds.dispatch import has
from rgml_numba.manifolds.manifold import Manifold, UnregisteredError
from rgml_numba.manifolds.membership import project, random_tangent, require_member
from rgml_numba.manifolds.operations import exp, inner, retract, transport
from rgml_numba.manifolds.products import PRODUCTS, matrices_of, new_point, require_point
from rgml_numba.manifolds.values import NotFiniteError, Point, Tangent
from rgml_numba.solvers.line_search import Iterate
from rgml_numba.solvers.objective import Objective


@dataclass
class OnManifold(Iterate):
    """Steps follow `retract` if it `retracts`, and otherwise `exp`."""

    M: Manifold
    objective: Objective
    point: Point
    retracts: bool

    @abstractmethod
    def vector(self, matrices: Floats) -> Floats:
        """The nearest tangent. Near a minimiser much of a gradient is rounding error, which is not tangent."""

    @abstractmethod
    def random_vector(self, generator: "np.random.Generator") -> Floats | None:
        """Of any length, or None if the manifold does not say which matrices are tangent."""

    @abstractmethod
    def path(self, direction: Floats) -> "Callable[[float], OnManifold]":
        """`ray`, without the cost."""

    def ray(self, direction: Floats) -> "Callable[[float], OnManifold | None]":
        path = self.path(direction.reshape(self.M.shape))

        def reach(t: float) -> OnManifold | None:
            with _refused():
                there = path(t)
                there.cost = float(self.objective.cost(there.point))
                return there if math.isfinite(there.cost) else None
            return None

        return reach

    def measure(self) -> bool:
        with _refused():
            self.find_gradient()
        return super().measure()

    def find_gradient(self) -> None:
        """`measure`, but raising what the objective raises."""
        given = self.objective.gradient(self.point)
        self.gradient = self.vector(matrices_of(self.M, given, Tangent, "gradient(x)"))
        self.gradient_norm = math.sqrt(self.inner(self.gradient, self.gradient))


def first_iterate(objective: Objective, start: Point, retracts: bool) -> OnManifold:
    """Its gradient norm is NaN if its cost or its gradient is not finite."""
    here: OnManifold
    if type(M := objective.M) in PRODUCTS:
        at = require_point(M, start, "start")
        here = _Whitened(M, objective, Point(at.matrices), retracts, at.factor, at.inverse_factor)
    else:
        require_member(M, start, "start")
        here = _Registered(M, objective, start, has(M, retract) and (retracts or not has(M, exp)))
    if not isinstance(cost := np.asarray(objective.cost(here.point))[()], Real):
        raise ValueError(f"cost(x) must be one real number, not {cost!r:.100}")
    here.cost = float(cost)
    if math.isfinite(here.cost):
        with suppress(NotFiniteError):
            here.find_gradient()
    return here


class _Registered(OnManifold):
    """On any manifold, through its registered operations. A vector is the entries of a `Tangent`."""

    transports = True

    def vector(self, matrices: Floats) -> Floats:
        return (project(self.M, self.point, matrices).matrices if has(self.M, project) else matrices).ravel()

    def random_vector(self, generator: "np.random.Generator") -> Floats | None:
        if has(self.M, random_tangent):
            return random_tangent(self.M, self.point, generator).matrices.ravel()
        return self.vector(generator.standard_normal(self.M.shape)) if has(self.M, project) else None

    def path(self, direction: Floats) -> "Callable[[float], OnManifold]":
        step = retract if self.retracts else exp
        return lambda t: _Registered(
            self.M, self.objective, step(self.M, self.point, self._tangent(t * direction)), self.retracts
        )

    def inner(self, u: Floats, v: Floats) -> float:
        tangent = self._tangent(u)
        return float(inner(self.M, self.point, tangent, tangent if v is u else self._tangent(v)))

    def carried(self, origin: OnManifold, vector: Floats) -> Floats:
        if has(self.M, project) and not has(self.M, transport):
            return self.vector(vector.reshape(self.M.shape))
        return transport(self.M, origin.point, self.point, self._tangent(vector)).matrices.ravel()

    def _tangent(self, vector: Floats) -> Tangent:
        return Tangent(vector.reshape(self.M.shape))


@dataclass
class _Whitened(OnManifold):
    """Under the affine-invariant metric: A = FᵀF, and V stands for the tangent FᵀVF.

    A step of V takes F to expm(V/2)·F, which moves the basis in parallel.
    """

    factor: Floats
    inverse: Floats

    def vector(self, matrices: Floats) -> Floats:
        return self._tangent(self.inverse.mT @ matrices @ self.inverse)

    def random_vector(self, generator: "np.random.Generator") -> Floats:
        return self._tangent(generator.standard_normal(self.M.shape))

    def path(self, direction: Floats) -> "Callable[[float], OnManifold]":
        rates, axes = spectrum(direction)

        def reach(t: float) -> OnManifold:
            logs = t * rates
            if self.retracts:
                logs = np.log1p(second_order(0.0, logs, logs**2))
            if self.M.unit_determinant:
                logs -= logs.sum(axis=1, keepdims=True) / self.M.p
            stretch = np.exp(0.5 * logs)
            factor, inverse = compose(axes, stretch) @ self.factor, self.inverse @ compose(axes, 1 / stretch)
            point = new_point(self.M, compose(factor, np.ones_like(logs)))
            return replace(self, point=point, factor=factor, inverse=inverse)

        return reach

    def _tangent(self, matrices: Floats) -> Floats:
        vector = symmetric_part(matrices)
        if self.M.unit_determinant:
            diagonals = np.einsum("kii->ki", vector)
            diagonals -= diagonals.sum(axis=1, keepdims=True) / self.M.p
        return vector.ravel()


@contextmanager
def _refused() -> Iterator[None]:
    """A step may leave the manifold or the cost's domain. A missing operation is another matter."""
    try:
        yield
    except UnregisteredError:
        raise
    except (ValueError, ArithmeticError):
        pass

"""The generic functions of a geometry. Three are its definition, and the others follow from those.

Each takes stacks of equal length. The library's own formulas get an `Operand` for each stack of positive
definite matrices, and a user's get plain arrays.
"""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np

from rgml_numba.core.limits import require_memory
from rgml_numba.core.values import Floats
from rgml_numba.linalg.definite import require_definite, symmetric_part
from rgml_numba.linalg.eigen import require_in_range
from rgml_numba.linalg.geodesics import require_reached
from rgml_numba.linalg.hermitian import double_of
from rgml_numba.linalg.packing import flatten, lengths, pack, packed_length, unpack
from rgml_numba.manifolds.geometries.operands import Operand
from rgml_numba.manifolds.manifold import Manifold, UnregisteredError

_Function = TypeVar("_Function", bound=Callable[..., Any])

NEARBY = 2e-5
"""Within this relative gap the metric at the midpoint gives the distance, to the gap's square over 12."""


class Formula:
    """One operation. As on any manifold, a class never inherits another's formula."""

    def __init__(self, fallback: Callable[..., Any], result: str, needs: tuple["Formula", ...]) -> None:
        self._fallback, self._result, self._needs, self._name = fallback, result, needs, fallback.__name__
        self._ours: dict[type, Callable[..., Any]] = {}
        table = singledispatch(fallback)
        self.register, self._theirs = table.register, table.registry

    def define(self, *kinds: type) -> Callable[[_Function], _Function]:
        """`register` a formula that takes operands."""

        def add(function: _Function) -> _Function:
            self._ours.update(dict.fromkeys(kinds, function))
            return function

        return add

    def is_given(self, geometry: Manifold) -> bool:
        """Whether this geometry has a formula of its own."""
        return type(geometry) in self._ours or type(geometry) in self._theirs

    def require(self, geometry: Manifold) -> None:
        """Raise unless the geometry has this formula, or those that it follows from."""
        if self.is_given(geometry):
            return
        if self._result and not self._needs:
            name = self._name
            raise UnregisteredError(
                f"{type(geometry).__name__} has no {name}: add one with @spd.{name}.register"
            )
        for need in self._needs:
            need.require(geometry)

    def __call__(self, geometry: Manifold, *arguments: Any) -> Any:
        if (theirs := self._theirs.get(type(geometry))) is not None:
            return self._call_on_arrays(theirs, geometry, arguments)
        if (ours := self._ours.get(type(geometry))) is None:
            self.require(geometry)
        return (ours or self._fallback)(geometry, *arguments)

    def _call_on_arrays(
        self, function: Callable[..., Any], geometry: Manifold, arguments: tuple[Any, ...]
    ) -> Any:
        """A user's formula gets copies, with all its matrices of one dtype, and its result is checked."""
        arrays = [getattr(argument, "matrices", argument) for argument in arguments]
        stacks = [array for array in arrays if array.ndim == 3]
        dtype, (count, p, _) = np.dtype(double_of(*stacks)), stacks[0].shape
        found = np.asarray(
            function(geometry, *(a.astype(dtype if a.ndim == 3 else float, "C") for a in arrays))
        )
        vectors = count, packed_length(p, dtype.kind == "c")
        shapes = {
            "matrices": (count, p, p),
            "vectors": vectors,
            "numbers": (count,),
            "matrix": (p, p),
            "number": (),
        }
        shape, wanted = shapes[self._result], dtype if "matri" in self._result else np.dtype(float)
        if found.shape != shape or not np.can_cast(found.dtype, wanted):
            # A ValueError would be laid to a bad matrix.
            raise TypeError(
                f"the {self._name} of {type(geometry).__name__} must give {wanted} of shape {shape}, but gave "
                f"{found.dtype} of shape {found.shape}"
            )
        found = np.array(found, wanted, order="C")
        if np.isnan(found).any():
            raise ValueError(f"the {self._name} of {type(geometry).__name__} gives NaN")
        if "matri" in self._result:
            return symmetric_part(require_in_range(found).reshape(-1, p, p)).reshape(shape)
        return require_in_range(found) if shape else float(found)


def formula(result: str, *needs: Formula) -> Callable[[Callable[..., Any]], Formula]:
    """Open a function to geometries. Its body serves those that have only the formulas that it `needs`.

    `result` names the shape that a user's formula must give. It is empty for a formula that users do not give.
    """
    return lambda fallback: Formula(fallback, result, needs)


@formula("matrices")
def log(geometry: Manifold, a: Operand, b: Operand) -> None:
    """The tangent at A that leads to B."""


@formula("matrices")
def exp(geometry: Manifold, a: Operand, tangents: Floats) -> None:
    """Where the geodesic from A with this velocity is at time 1."""


@formula("vectors")
def coordinates(geometry: Manifold, a: Operand, tangents: Floats) -> None:
    """A tangent's coordinates in an orthonormal basis at A. This is the metric."""


@formula("vectors", log, coordinates)
def tangent_vectors(geometry: Manifold, b: Operand, base: Operand) -> Any:
    return coordinates(geometry, base, log(geometry, base, b))


@formula("matrices", exp, coordinates)
def from_tangent_vectors(geometry: Manifold, vectors: Floats, base: Operand) -> Any:
    """`coordinates` is linear, so its values on a basis give its inverse."""
    inverses = base.derive_each(_inverse_basis, geometry, vectors.shape[1])
    packed = np.concatenate([vector[None] @ inverse for vector, inverse in zip(vectors, inverses, strict=True)])
    return exp(geometry, base, unpack(packed, base.matrices.shape[1]))


@formula("numbers", tangent_vectors)
def distance(geometry: Manifold, a: Operand, b: Operand) -> Floats:
    return lengths(tangent_vectors(geometry, b, a))


@formula("matrices", log, exp)
def geodesic(geometry: Manifold, a: Operand, b: Operand, t: Floats) -> Any:
    return exp(geometry, a, t[:, None, None] * log(geometry, a, b))


@formula("matrices", tangent_vectors, from_tangent_vectors)
def recenter(geometry: Manifold, a: Operand, centre: Operand, identity: Operand) -> Any:
    """A, moved by a map that takes the centre to the identity."""
    vectors = tangent_vectors(geometry, a, centre)
    return from_tangent_vectors(geometry, vectors, identity)


@formula("matrices", coordinates)
def gradient(geometry: Manifold, a: Operand, euclidean: Floats) -> Floats:
    """The tangent whose inner product with any other is the Frobenius product of this matrix with it."""
    slopes = pack(euclidean)
    inverses = a.derive_each(_inverse_basis, geometry, slopes.shape[1])
    packed = [inverse @ slope @ inverse for slope, inverse in zip(slopes, inverses, strict=True)]
    return unpack(np.array(packed), euclidean.shape[1])


@formula("matrix")
def mean(geometry: Manifold, a: Operand, weights: Floats) -> None:
    """A user's closed form for one stack. `centres` finds the mean without it."""


@formula("number")
def certify_mean(geometry: Manifold, a: Operand, centre: Operand, weights: Floats) -> None:
    """A user's bound on the distance from one matrix to the exact mean of a stack."""


def _inverse_basis(a: Operand, geometry: Manifold, length: int) -> Floats:
    """Row i is the packed tangent, at one matrix, whose coordinates are the ith unit vector."""
    require_memory(32 * length**2, "inverting the geometry's coordinates", "use smaller matrices")
    p = a.matrices.shape[1]
    runs = np.array_split(np.eye(length), min(length, 1 + (length * p * p >> 18)))
    images = [coordinates(geometry, a.take(np.zeros(len(run), np.int64)), unpack(run, p)) for run in runs]
    return np.linalg.inv(np.concatenate(images))


def reached(symmetric: Floats) -> Floats:
    """The end of a step, if it is positive definite in float64."""
    try:
        require_definite(symmetric, "the result", only=())
    except ValueError:
        require_reached(symmetric)
    return symmetric


def refine_nearby(geometry: Manifold, a: Operand, b: Operand, distances: Floats, scale: Any = 1.0) -> Floats:
    """The distances, with those of nearly equal matrices found again from B − A, which does not cancel."""
    if not len(near := (distances < NEARBY * scale).nonzero()[0]):
        return distances
    first = a.matrices[near]
    gaps = b.matrices[near] - first
    middle = require_definite(first + gaps / 2, "the midpoint")
    close = lengths(flatten(middle.whiten(gaps))) < NEARBY
    distances[near[close]] = lengths(coordinates(geometry, Operand(middle), gaps))[close]
    return distances

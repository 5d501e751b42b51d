"""The paper's two manifolds, and what belongs to them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.storable import storable
from rgml_numba.core.validation import as_count, as_generator
from rgml_numba.core.values import Floats, Seed, assemble, freeze
from rgml_numba.linalg.definite import (
    NOISE,
    TOLERANCE,
    Definite,
    congruence,
    require_definite,
    require_symmetric,
    symmetric_part,
    which,
)
from rgml_numba.linalg.eigen import compose, require_in_range
from rgml_numba.manifolds.values import Point, Tangent, as_stack


@dataclass(frozen=True)
class Manifold:
    """K + 1 symmetric positive definite p×p matrices, under the affine-invariant metric."""

    p: int
    K: int = 0
    unit_determinant: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "p", as_count(self.p, "p"))
        object.__setattr__(self, "K", as_count(self.K, "K", at_least=0))

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of the matrices of a point or a tangent: (K + 1, p, p)."""
        return self.K + 1, self.p, self.p


@storable("rgml.SPDProduct")
@dataclass(frozen=True)
class SPDProduct(Manifold):
    """M_{p,K} = (S_p⁺)^(K+1). With K = 0 it is a single matrix."""


@storable("rgml.UnitDetProduct")
@dataclass(frozen=True)
class UnitDetProduct(Manifold):
    """SM_{p,K} = {θ ∈ M_{p,K} : |A| = |A_k| = 1} (eq. 17)."""

    unit_determinant: ClassVar[bool] = True


def dimension(M: Manifold) -> int:
    """(K + 1)·p(p + 1)/2, less K + 1 under unit determinants."""
    count, p, _ = _shape_of(M)
    return count * (p * (p + 1) // 2 - M.unit_determinant)


def is_point(M: Manifold, x: Point | ArrayLike) -> bool:
    """Whether x has M's shape, A = Aᵀ ≻ 0 for each matrix, and |A| = 1 if M asks it, all up to rounding."""
    _shape_of(M)
    try:
        require_point(M, x)
    except ValueError:
        return False
    return True


def is_tangent(M: Manifold, x: Point, u: Tangent | ArrayLike) -> bool:
    """Whether u has M's shape, ξ = ξᵀ for each matrix, and Tr(A⁻¹ξ) = 0 under unit determinants (eq. 26)."""
    at = require_point(M, x)
    try:
        require_tangent(M, at, u)
    except ValueError:
        return False
    return True


def random_point(M: Manifold, seed: Seed = 0) -> Point:
    """Matrices Q diag(eᵗ) Qᵀ, with Q uniformly orthogonal and t uniform on [−1, 1], rescaled if M asks it."""
    shape, generator = _shape_of(M), as_generator(seed)
    rotations = np.linalg.qr(generator.standard_normal(shape)).Q
    return new_point(M, compose(rotations.mT, np.exp(generator.uniform(-1, 1, shape[:2]))))


def random_tangent(M: Manifold, x: Point, seed: Seed = 0) -> Tangent:
    """A direction uniform on the sphere ‖u‖_x = 1; zero if M has dimension 0."""
    at = require_point(M, x)
    white = symmetric_part(as_generator(seed).standard_normal(M.shape))
    if M.unit_determinant:
        white -= np.trace(white, axis1=1, axis2=2)[:, None, None] / M.p * np.eye(M.p)
    return new_tangent(congruence(at.factor, white / (np.linalg.norm(white) or 1.0)))


def require_point(M: Manifold, x: Point | ArrayLike, name: str = "x") -> Definite:
    """The factors of x, or a ValueError that says why it is not a point of M."""
    at = require_definite(matrices_of(M, x, Point, name), name)
    if M.unit_determinant and (error := np.abs(at.log_determinant)).max() > TOLERANCE:
        k = np.argmax(excess := error - at.rounding())
        if excess[k] > TOLERANCE:
            raise ValueError(
                f"{name} is not a point of {M}: {which(name, k, at.matrices)} must have determinant 1, "
                f"but its log-determinant is {at.log_determinant[k]:.3g}"
            )
    return at


def require_tangent(M: Manifold, at: Definite, u: Tangent | ArrayLike, name: str = "u") -> Floats:
    """The matrices of u, or a ValueError that says why it is not tangent to M `at` a point."""
    matrices = require_symmetric(matrices_of(M, u, Tangent, name), name, at)
    if M.unit_determinant:
        with np.errstate(all="ignore"):
            white, rounding = at.whiten(matrices), at.rounding()
            traces, sizes = white.trace(0, 1, 2), M.p * np.abs(white).max(axis=(1, 2))
            excess = np.abs(traces) - (TOLERANCE + rounding) * sizes - rounding
        if not excess[k := excess.argmax()] <= NOISE:
            raise ValueError(
                f"{name} is not tangent to {M} at x: {which(name, k, matrices)} must have Tr(A⁻¹ξ) = 0, "
                f"not {traces[k]:.3g}; `project` makes it so"
            )
    return matrices


def matrices_of(M: Manifold, value: object, kind: type[Point] | type[Tangent], name: str) -> Floats:
    """The matrices of a value of this kind, or of a plain array, if they have M's shape."""
    if isinstance(value, kind):
        matrices = value.matrices
    elif isinstance(value, Point | Tangent):
        raise ValueError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}")
    else:
        matrices = as_stack(value, name)  # type: ignore[arg-type]
    if matrices.shape != _shape_of(M):
        raise ValueError(f"{name} does not belong to {M}: it has shape {matrices.shape}, not {M.shape}")
    return matrices


def new_point(M: Manifold, matrices: Floats) -> Point:
    """The point of M with these freshly computed matrices, as A / |A|^(1/p) under unit determinants."""
    try:
        at = require_definite(matrices, "the result")
    except ValueError:
        require_in_range(matrices)
        raise ValueError("the result is singular in float64: the step is too long") from None
    if M.unit_determinant:
        at.matrices[:] *= np.exp(at.log_determinant / -M.p)[:, None, None]
    return assemble(Point, matrices=freeze(at.matrices))


def new_tangent(matrices: Floats) -> Tangent:
    """The tangent with these freshly computed matrices."""
    return assemble(Tangent, matrices=freeze(require_in_range(matrices)))


def _shape_of(M: Manifold) -> tuple[int, int, int]:
    if not isinstance(M, Manifold):
        raise ValueError(f"M must be an SPDProduct or a UnitDetProduct, not a {type(M).__name__}")
    return M.shape

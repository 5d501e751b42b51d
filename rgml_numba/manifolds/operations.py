"""The affine-invariant geometry. Formulas are for one matrix, A of x and B of y, and apply to each of K + 1.

They are written with A^½, and computed with the Cholesky factor, which gives the same result.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from rgml_numba.core.validation import as_real
from rgml_numba.core.values import Floats, assemble, freeze
from rgml_numba.linalg.definite import Definite, congruence, is_regular, require_symmetric, symmetric_part
from rgml_numba.linalg.eigen import compose, relative_spectrum, require_in_range, spectrum
from rgml_numba.linalg.stacks import retract_stack
from rgml_numba.manifolds.products import (
    Manifold,
    matrices_of,
    new_point,
    new_tangent,
    require_point,
    require_tangent,
)
from rgml_numba.manifolds.values import Point, Tangent

# Overflow is reported by a ValueError once the result is known, not by a warning on the way.
_quietly = np.errstate(all="ignore")


@_quietly
def inner(M: Manifold, x: Point, u: Tangent, v: Tangent) -> float:
    """⟨u, v⟩_x = Σ Tr(A⁻¹ ξ A⁻¹ η) (eq. 19)."""
    at = require_point(M, x)
    return float(require_in_range(np.vdot(_whiten(M, at, u, "u"), _whiten(M, at, v, "v"))))


@_quietly
def norm(M: Manifold, x: Point, u: Tangent) -> float:
    """‖u‖_x = √⟨u, u⟩_x."""
    white = _whiten(M, require_point(M, x), u, "u")
    largest = float(require_in_range(np.abs(white).max()))
    return largest and largest * float(np.linalg.norm(white / largest))


@_quietly
def distance(M: Manifold, x: Point, y: Point) -> float:
    """d(x, y) = √Σ ‖logm(A^−½ B A^−½)‖² (eq. 12)."""
    logs = np.log(_compare(M, x, y)[1])
    return math.sqrt(np.vdot(logs, logs))


@_quietly
def geodesic(M: Manifold, x: Point, y: Point, t: float) -> Point:
    """x #_t y = A^½ (A^−½ B A^−½)ᵗ A^½ (eqs. 6 and 24): x at t = 0, y at t = 1, and beyond them outside."""
    at, values, vectors = _compare(M, x, y)
    return new_point(M, compose(vectors @ at.factor, values ** as_real(t, "t")))


@_quietly
def exp(M: Manifold, x: Point, u: Tangent) -> Point:
    """Exp_x(u) = A^½ expm(A^−½ ξ A^−½) A^½ (eq. 21)."""
    at = require_point(M, x)
    values, vectors = spectrum(require_in_range(at.whiten(require_tangent(M, at, u))))
    return new_point(M, compose(vectors @ at.factor, np.exp(values)))


@_quietly
def log(M: Manifold, x: Point, y: Point) -> Tangent:
    """Log_x(y) = A^½ logm(A^−½ B A^−½) A^½, the inverse of `exp`."""
    at, values, vectors = _compare(M, x, y)
    logs = np.log(values)
    if M.unit_determinant:
        logs -= logs.sum(axis=1, keepdims=True) / M.p
    return new_tangent(compose(vectors @ at.factor, logs))


@_quietly
def retract(M: Manifold, x: Point, u: Tangent) -> Point:
    """R_x(u) = A + ξ + ½ ξ A⁻¹ ξ (eq. 23), then scaled to determinant 1 if M asks it (eq. 29)."""
    at, reached = require_point(M, x), np.empty(M.shape)
    growth = retract_stack(at.matrices, at.inverse_factor, require_tangent(M, at, u), reached)
    # R_x(u) ⪰ A/2, which bounds its condition without a second factorisation.
    if not M.unit_determinant and is_regular(2 * growth * at.condition.max(), M.p):
        return assemble(Point, matrices=freeze(reached))
    return new_point(M, reached)


@_quietly
def transport(M: Manifold, x: Point, y: Point, u: Tangent) -> Tangent:
    """Parallel transport of u along the geodesic from x to y: E ξ Eᵀ, with E = (B A⁻¹)^½."""
    at, values, vectors = _compare(M, x, y)
    in_eigenbasis = vectors @ at.whiten(require_tangent(M, at, u)) @ vectors.mT
    moved = congruence(np.sqrt(values)[:, :, None] * (vectors @ at.factor), in_eigenbasis)
    # What rounding left of the trace at x may be more than y allows.
    return _project(M, require_point(M, y), moved) if M.unit_determinant else new_tangent(moved)


@_quietly
def project(M: Manifold, x: Point, array: ArrayLike | Tangent) -> Tangent:
    """P_x(ξ) = sym(ξ) (eq. 20), less Tr(A⁻¹ sym(ξ))·A/p under unit determinants (eq. 27)."""
    return _project(M, require_point(M, x), symmetric_part(matrices_of(M, array, Tangent, "array")))


@_quietly
def riemannian_gradient(M: Manifold, x: Point, euclidean_gradient: ArrayLike | Tangent) -> Tangent:
    """P_x(A G A), from the Euclidean gradient G (eqs. 22 and 28)."""
    at = require_point(M, x)
    gradient = matrices_of(M, euclidean_gradient, Tangent, "euclidean_gradient")
    return _project(M, at, congruence(at.matrices, gradient))


def _whiten(M: Manifold, at: Definite, u: Tangent, name: str) -> Floats:
    """Any symmetric u will do: both manifolds have the metric of M_{p,K}."""
    return at.whiten(require_symmetric(matrices_of(M, u, Tangent, name), name, at))


def _compare(M: Manifold, x: Point, y: Point) -> tuple[Definite, Floats, Floats]:
    return relative_spectrum(require_point(M, x), require_point(M, y, "y"))


def _project(M: Manifold, at: Definite, symmetric: Floats) -> Tangent:
    if M.unit_determinant:
        # The second pass removes the rounding error of the first, which matters when ξ is nearly along A.
        for _ in range(2):
            symmetric = symmetric - at.whiten(symmetric).trace(0, 1, 2)[:, None, None] / M.p * at.matrices
    return new_tangent(symmetric)

"""The affine-invariant geometry of `SPDProduct` and `UnitDetProduct`.

`operations` and `membership` state each formula with A^½. The Cholesky factor gives the same result.
"""

import math
from itertools import product
from typing import Any

import numpy as np

from rgml_numba.core.validation import as_generator
from rgml_numba.core.values import Floats, Seed, assemble, freeze
from rgml_numba.linalg import geodesics
from rgml_numba.linalg.definite import Definite, congruence, is_regular, require_symmetric, symmetric_part
from rgml_numba.linalg.eigen import compose, relative_spectrum, require_in_range
from rgml_numba.linalg.retraction import retract_stack
from rgml_numba.manifolds.manifold import Manifold
from rgml_numba.manifolds.products import (
    PRODUCTS,
    matrices_of,
    new_point,
    new_tangent,
    require_point,
    require_tangent,
)
from rgml_numba.manifolds.values import Point, Tangent, precision_in


def register(*operations: Any) -> None:
    """Give both manifolds the formula here that has each operation's name."""
    for operation, kind in product(operations, PRODUCTS):
        # Overflow is reported by a ValueError once the result is known, not by a warning on the way.
        operation.register(kind, np.errstate(all="ignore")(globals()[operation.__name__]))


def inner(M: Manifold, x: Point, u: Tangent, v: Tangent) -> float:
    at = require_point(M, x)
    return float(require_in_range(np.vdot(_whiten(M, at, u, "u"), _whiten(M, at, v, "v"))))


def norm(M: Manifold, x: Point, u: Tangent) -> float:
    white = _whiten(M, require_point(M, x), u, "u")
    largest = float(require_in_range(np.abs(white).max()))
    return largest and largest * float(np.linalg.norm(white / largest))


def distance(M: Manifold, x: Point, y: Point) -> float:
    return math.hypot(*geodesics.distances(require_point(M, x), require_point(M, y, "y")))


def geodesic(M: Manifold, x: Point, y: Point, t: float) -> Point:
    return new_point(M, geodesics.interpolate(require_point(M, x), require_point(M, y, "y"), t))


def exp(M: Manifold, x: Point, u: Tangent) -> Point:
    at = require_point(M, x)
    return new_point(M, geodesics.exponentials(at, require_tangent(M, at, u)))


def log(M: Manifold, x: Point, y: Point) -> Tangent:
    return new_tangent(geodesics.logarithms(require_point(M, x), require_point(M, y, "y"), M.unit_determinant))


def retract(M: Manifold, x: Point, u: Tangent) -> Point:
    at, reached = require_point(M, x), np.empty(M.shape)
    growth = retract_stack(at.matrices, at.inverse_factor, require_tangent(M, at, u), reached)
    # R_x(u) ⪰ A/2, which bounds its condition without a second factorisation.
    if not M.unit_determinant and is_regular(2 * growth * at.condition.max(), M.p):
        return assemble(Point, matrices=freeze(reached))
    return new_point(M, reached)


def transport(M: Manifold, x: Point, y: Point, u: Tangent) -> Tangent:
    start, end = require_point(M, x), require_point(M, y, "y")
    at, values, vectors = relative_spectrum(start, end)
    in_eigenbasis = vectors @ at.whiten(require_tangent(M, at, u)) @ vectors.mT
    moved = congruence(np.sqrt(values)[:, :, None] * (vectors @ at.factor), in_eigenbasis)
    # What rounding left of the trace at x may be more than y allows.
    return _project(M, end, moved) if M.unit_determinant else new_tangent(moved)


def project(M: Manifold, x: Point, array: Floats) -> Tangent:
    return _project(M, require_point(M, x), symmetric_part(array))


def riemannian_gradient(M: Manifold, x: Point, gradient: Floats) -> Tangent:
    at = require_point(M, x)
    return _project(M, at, congruence(at.matrices, gradient))


def dimension(M: Manifold) -> int:
    count, p, _ = M.shape
    return count * (p * (p + 1) // 2 - M.unit_determinant)


def is_point(M: Manifold, x: Point) -> bool:
    try:
        require_point(M, x)
    except ValueError:
        return False
    return True


def is_tangent(M: Manifold, x: Point, u: Tangent) -> bool:
    at = require_point(M, x)
    try:
        require_tangent(M, at, u)
    except ValueError:
        return False
    return True


def random_point(M: Manifold, seed: Seed) -> Point:
    shape, generator = M.shape, as_generator(seed)
    rotations = np.linalg.qr(generator.standard_normal(shape)).Q
    return new_point(M, compose(rotations.mT, np.exp(generator.uniform(-1, 1, shape[:2]))))


def random_tangent(M: Manifold, x: Point, seed: Seed) -> Tangent:
    at = require_point(M, x)
    white = symmetric_part(as_generator(seed).standard_normal(M.shape))
    if M.unit_determinant:
        white -= np.trace(white, axis1=1, axis2=2)[:, None, None] / M.p * np.eye(M.p)
    return new_tangent(congruence(at.factor, white / (np.linalg.norm(white) or 1.0)))


def _whiten(M: Manifold, at: Definite, u: Tangent, name: str) -> Floats:
    """Any symmetric u will do: both manifolds have the metric of M_{p,K}."""
    return at.whiten(require_symmetric(matrices_of(M, u, Tangent, name), name, precision_in(u), at))


def _project(M: Manifold, at: Definite, symmetric: Floats) -> Tangent:
    if M.unit_determinant:
        # The second pass removes the rounding error of the first, which matters when ξ is nearly along A.
        for _ in range(2):
            symmetric = symmetric - at.whiten(symmetric).trace(0, 1, 2)[:, None, None] / M.p * at.matrices
    return new_tangent(symmetric)

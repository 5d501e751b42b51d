"""Seeded draws of points, tangents and problems: p = 1, special structure, and bad conditioning."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from rgml_numba.core.precision import DOUBLE
from rgml_numba.core.values import Floats
from rgml_numba.covariance.losses import Loss
from rgml_numba.manifolds.dispatch import has
from rgml_numba.manifolds.geometries.geometry import Geometry
from rgml_numba.manifolds.manifold import Manifold
from rgml_numba.manifolds.membership import project, random_point, random_tangent
from rgml_numba.manifolds.products import PRODUCTS, SPDProduct
from rgml_numba.manifolds.values import Point, Tangent
from rgml_numba.methods.rgml.divergences import Divergence
from rgml_numba.methods.rgml.pairs.differences import differences
from rgml_numba.methods.rgml.problem import Problem

_Value = TypeVar("_Value", Point, Tangent)

STRUCTURES = GENERIC, REPEATED, CLUSTERED, EXACT = range(4)
"""Eigenvalues that are apart, equal or nearly so, in a random basis; or entries that repeat exactly."""


def sym(matrices: Floats) -> Floats:
    return (matrices + matrices.mT) / 2


def rotation(rng: np.random.Generator, p: int) -> Floats:
    return np.asarray(np.linalg.qr(rng.standard_normal((p, p))).Q)


def exact(rng: np.random.Generator, p: int) -> Floats:
    """A symmetric matrix of small integers: a pattern ⊗ a pattern, plus a multiple of I, perhaps permuted."""

    def pattern(n: int) -> Floats:
        i, j = np.indices((n, n))
        band, groups = abs(i - j) == 1, rng.integers(3, size=n)
        wilkinson = np.diag(abs(np.arange(n) - n // 2)) + band
        options = i == j, i == j, i >= 0, i >= 0, band, groups[i] == groups[j], i * j == 0, wilkinson, i < 0
        return np.asarray(options[rng.integers(len(options))], np.float64)

    outer = rng.choice([n for n in range(1, p + 1) if p % n == 0])
    S = np.kron(pattern(outer), pattern(p // outer)) + rng.integers(-1, 4) * np.eye(p)
    order = rng.permutation(p) if rng.random() < 0.3 else np.arange(p)
    return np.ascontiguousarray(S[np.ix_(order, order)])


def definite(rng: np.random.Generator, p: int, condition: float, structure: int = GENERIC) -> Floats:
    """A matrix of determinant 1, and of this condition number unless it is a multiple of I."""
    if structure == EXACT:
        S = exact(rng, p)
        low, high = np.linalg.eigvalsh(S)[[0, -1]]
        A = np.eye(p) + (condition - 1) / ((high - low) or 1.0) * (S - low * np.eye(p))
        return np.asarray(A / np.exp(np.linalg.slogdet(A).logabsdet / p))
    places = rng.random(p) if structure == GENERIC else rng.integers(0, 2, p)
    if structure == CLUSTERED:
        places = abs(places - rng.random(p) * 10 ** rng.uniform(-17, -6))
    logs = np.log(condition) * np.r_[0.0, 1.0, places][:p]
    Q = rotation(rng, p)
    return sym(Q * np.exp(logs - logs.mean()) @ Q.T)


def act(C: Floats, value: _Value) -> _Value:
    """The point or tangent with matrices C A Cᵀ."""
    return type(value)(sym(C @ value.matrices @ C.T))


@dataclass(frozen=True)
class ManifoldSample:
    """A manifold and how to draw on it. Each method's `draw` tells its results apart."""

    M: Manifold
    condition: float
    structure: int
    log_units: float
    seed: int
    tol: float = 0.0

    @property
    def rounding(self) -> float:
        """What storing these points in float64 may cost, in Riemannian distance, with room to spare."""
        return self.tol + 100 * self.M.p * (self.M.K + 1) * DOUBLE * self.condition

    def rng(self, draw: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, draw])

    def fraction(self) -> float:
        """In [0, 1], and now and then at an end."""
        return float(np.clip(self.rng(102).uniform(-0.1, 1.1), 0, 1))

    def units(self) -> Floats:
        logs = self.rng(100).uniform(-self.log_units, self.log_units, self.M.p)
        return np.exp(logs - logs.mean() if self.M.unit_determinant else logs)

    def point(self, draw: int = 0) -> Point:
        """A user's manifold draws its own if it can. If not, it is tried on positive definite matrices."""
        rng, (count, p, _) = self.rng(draw), self.M.shape
        if type(self.M) not in PRODUCTS and not isinstance(self.M, Geometry) and has(self.M, random_point):
            return random_point(self.M, int(rng.integers(2**32)))
        matrices = np.array([definite(rng, p, self.condition, self.structure) for _ in range(count)])
        if not self.M.unit_determinant:
            matrices *= np.exp(rng.uniform(-2, 2, (count, 1, 1)))
        return act(np.diag(self.units()), Point(matrices))

    def tangent(self, x: Point, draw: int = 1) -> Tangent:
        """Of length at most 3 on our manifolds, and short on a user's, whose geodesics may meet again."""
        rng = self.rng(draw)
        share = rng.random()
        if isinstance(self.M, Geometry):
            # Its own unit of length may reach past the singular matrices.
            return 0.5 * share * random_tangent(SPDProduct(self.M.shape[1], self.M.K), x, rng)
        if has(self.M, random_tangent):
            reach = 3.0 if type(self.M) in PRODUCTS else 1.0
            return reach * share * random_tangent(self.M, x, int(rng.integers(2**32)))
        noise = rng.standard_normal(x.matrices.shape)
        u = project(self.M, x, noise) if has(self.M, project) else Tangent(sym(noise))
        size = np.linalg.svd(x.matrices, compute_uv=False).min() or 1.0
        return u * float(0.5 * share * size / (np.linalg.norm(u.matrices) or 1.0))

    def transformation(self) -> Floats:
        """An invertible C that maps M onto itself: it undoes the units, then mixes the axes."""
        rng, p = self.rng(101), self.M.p
        C = definite(rng, p, 3.0) @ rotation(rng, p) * 2 / self.units()
        return C / abs(np.linalg.det(C)) ** (1 / p) if self.M.unit_determinant else C


@dataclass(frozen=True)
class ProblemSample:
    """Heavy-tailed classes of unequal size, whose common shape is the sample's centre."""

    sample: ManifoldSample
    lam: float
    ridge: float

    @property
    def factor(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self.sample.point().center))

    @property
    def rounding(self) -> float:
        return 100 * self.sample.rounding

    def groups(self) -> list[Floats]:
        rng, (count, p, _), factor = self.sample.rng(200), self.sample.M.shape, self.factor
        sizes = rng.integers(3 * p + 5, 6 * p + 20, count)
        return [rng.standard_t(5, (n, p)) @ definite(rng, p, 3.0) @ factor.T for n in sizes]

    def problem(self, loss: Loss, divergence: Divergence) -> Problem:
        data = differences(self.groups(), self.sample.rng(201).uniform(0.2, 1, self.sample.M.K + 1))
        return Problem(data, loss, self.lam, self.ridge, self.factor @ self.factor.T, divergence)

    def point(self, M: Manifold, draw: int = 0) -> Point:
        """Within a few units of the minimiser."""
        factor = self.factor
        if M.unit_determinant:
            factor /= np.exp(np.log(factor.diagonal()).mean())
        return act(factor, random_point(M, self.sample.rng(300 + draw)))

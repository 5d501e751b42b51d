"""Random manifolds with awkward points on them: p = 1, repeated eigenvalues, condition numbers up to 1e8."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import rgml_numba as rg

EPSILON = np.finfo(float).eps
MANIFOLDS = (rg.SPDProduct, rg.UnitDetProduct)
seeds = st.integers(0, 2**32)


def sym(matrices):
    return (matrices + matrices.mT) / 2


def rotation(rng, p):
    return np.linalg.qr(rng.standard_normal((p, p))).Q


def definite(rng, p, condition, repeated=False):
    """A matrix of determinant 1, and of this condition number if p > 1."""
    places = rng.integers(0, 2, p) if repeated else rng.random(p)
    logs = np.log(condition) * np.r_[0.0, 1.0, places][:p]
    Q = rotation(rng, p)
    return sym(Q * np.exp(logs - logs.mean()) @ Q.T)


def act(C, value):
    """The point or tangent with matrices C A Cᵀ."""
    return type(value)(sym(C @ value.matrices @ C.T))


@dataclass(frozen=True)
class Scene:
    """A manifold and how to draw on it. Each method's `draw` tells its results apart."""

    M: object
    condition: float
    repeated: bool
    log_units: float
    seed: int

    @property
    def rounding(self):
        """What storing these points in float64 may cost, in Riemannian distance, with room to spare."""
        return 100 * self.M.p * (self.M.K + 1) * EPSILON * self.condition

    def rng(self, draw):
        return np.random.default_rng([self.seed, draw])

    def units(self):
        logs = self.rng(100).uniform(-self.log_units, self.log_units, self.M.p)
        return np.exp(logs - logs.mean() if self.M.unit_determinant else logs)

    def point(self, draw=0):
        rng, (count, p, _) = self.rng(draw), self.M.shape
        matrices = np.array([definite(rng, p, self.condition, self.repeated) for _ in range(count)])
        if not self.M.unit_determinant:
            matrices *= np.exp(rng.uniform(-2, 2, (count, 1, 1)))
        return act(np.diag(self.units()), rg.Point(matrices))

    def tangent(self, x, draw=1):
        """Of length at most 3."""
        rng = self.rng(draw)
        return rng.uniform(0, 3) * rg.random_tangent(self.M, x, rng)

    def transformation(self):
        """An invertible C that maps M onto itself: it undoes the units, then mixes the axes."""
        rng, p = self.rng(101), self.M.p
        C = definite(rng, p, 3.0) @ rotation(rng, p) * 2 / self.units()
        return C / abs(np.linalg.det(C)) ** (1 / p) if self.M.unit_determinant else C


def scenes(kinds=MANIFOLDS, conditions=(1.0, 10.0, 1e4, 1e8), log_units=(0.0, 8.0)):
    manifolds = st.builds(
        lambda kind, p, K: kind(p, K),
        st.sampled_from(kinds),
        st.sampled_from((1, 2, 3, 5, 9)),
        st.integers(0, 4),
    )
    return st.builds(
        Scene, manifolds, st.sampled_from(conditions), st.booleans(), st.sampled_from(log_units), seeds
    )


def assert_on_manifold(M, x, rounding):
    """By NumPy's account as well as our own."""
    assert np.array_equal(x.matrices, x.matrices.mT)
    log_determinants = 2 * np.log(np.linalg.cholesky(x.matrices).diagonal(0, 1, 2)).sum(axis=1)
    if M.unit_determinant:
        assert np.abs(log_determinants).max() <= rounding
    assert rg.is_point(M, x)


def assert_tangent(M, x, u, rounding):
    assert np.array_equal(u.matrices, u.matrices.mT)
    if M.unit_determinant:
        scales = np.sqrt(x.matrices.diagonal(0, 1, 2))
        units = scales[:, :, None] * scales[:, None, :]
        traces = np.linalg.solve(x.matrices / units, u.matrices / units).trace(0, 1, 2)
        assert np.abs(traces).max() <= rounding * (1 + rg.norm(M, x, u))
    assert rg.is_tangent(M, x, u)

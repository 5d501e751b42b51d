"""The library's own draws, and NumPy's account of what lies on its manifolds."""

import numpy as np

import rgml_numba as rg
from rgml_numba.testing.scenes import Scene, act, definite, rotation, sym
from rgml_numba.testing.strategies import scenes, seeds

__all__ = ["Scene", "act", "definite", "rotation", "scenes", "seeds", "sym"]

EPSILON = np.finfo(float).eps
MANIFOLDS = (rg.SPDProduct, rg.UnitDetProduct)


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

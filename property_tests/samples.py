"""The library's own draws, and NumPy's account of what lies on its manifolds."""

import numpy as np
from hypothesis import strategies as st

import rgml_numba as rg
from rgml_numba.testing.samples import EXACT, STRUCTURES, ManifoldSample, act, definite, exact, rotation, sym
from rgml_numba.testing.strategies import manifold_samples, seeds

__all__ = ["ManifoldSample", "act", "definite", "manifold_samples", "rotation", "seeds", "sym"]

EPSILON = np.finfo(float).eps
MANIFOLDS = (rg.SPDProduct, rg.UnitDetProduct)


def adjoint(stack):
    return stack.mT.conj()


def hermitian_part(stack):
    return (stack + adjoint(stack)) / 2


def unitary(rng, p):
    return np.linalg.qr(rng.standard_normal((p, p)) + 1j * rng.standard_normal((p, p))).Q


def made_complex(rng, S):
    """A complex matrix with S's eigenvalues: S itself, S with phases that keep its structure, or any."""
    p = S.shape[-1]
    turns = np.eye(p), np.diag(1j ** rng.integers(4, size=p)), np.diag(np.exp(7j * rng.random(p)))
    Q = (*turns, unitary(rng, p), unitary(rng, p))[rng.integers(5)] + 0j
    return hermitian_part(Q @ S @ adjoint(Q))


def symmetric_stacks(sizes, count):
    """Stacks of `count` symmetric matrices, definite or not, in which the structures take turns."""

    def symmetric(rng, p, structure):
        if structure == EXACT:
            return exact(rng, p)
        return definite(rng, p, 4.0, structure) - rng.integers(3) * np.eye(p)

    def stack(p, seed):
        rng = np.random.default_rng(seed)
        return np.array([symmetric(rng, p, STRUCTURES[k % len(STRUCTURES)]) for k in rng.permutation(count)])

    return st.builds(stack, st.sampled_from(sizes), seeds)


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

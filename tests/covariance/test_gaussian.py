"""The single pass of the Gaussian loss against the general kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rgml_numba as rg
from rgml_numba.covariance import windows as module


def awkward_windows(n, p, precision):
    """Each kind of trouble in the first column, from harmless to hopeless."""
    rng, found = np.random.default_rng(n), []
    for size in 10.0 ** np.arange(0, 18, 0.5):
        X = rng.standard_normal((9, n, p))
        X[0, :, 0] += size
        X[1, :, 0] /= size
        X[2, :, 0] = X[2, :, -1] + X[2, :, 0] / size
        X[3, 0] *= size
        X[4, :, 0] = size * (1 + precision * rng.integers(0, 3, n))
        X[5, :, 0] = rng.random(n) < 1 / size
        X[6] *= size ** rng.choice([-10, 10]) if precision < 1e-10 else size
        X[7, rng.integers(n), 0] = rng.choice([np.nan, np.inf, size])
        X[8] = X[8] - X[8].mean(axis=1, keepdims=True) + size
        found.append(X)
    return np.concatenate(found)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("centered", [False, True])
@pytest.mark.parametrize(("n", "p"), [(2, 1), (4, 3), (40, 5), (300, 8), (100, 22)])
def test_answers_and_failures_are_those_of_the_general_kernel(n, p, centered, dtype, monkeypatch):
    X = awkward_windows(n, p, np.finfo(dtype).eps).astype(dtype)
    quick = rg.covariances(X, rg.Gaussian(), centered)
    monkeypatch.setattr(module, "estimate_directly", lambda *arguments: arguments[-1].fill(-1))
    general = rg.covariances(X, rg.Gaussian(), centered)
    assert quick.failures == general.failures
    assert 0 < len(quick.failures) < len(X)
    found = general.converged
    roots = np.sqrt(general.matrices[found].diagonal(0, 1, 2))
    scaled = (result.matrices[found] / roots[:, None] / roots[:, :, None] for result in (quick, general))
    assert_allclose(*scaled, atol=2e-6)
    assert_allclose(quick.locations[found] / roots, general.locations[found] / roots, rtol=1e-14, atol=2e-6)


@pytest.mark.parametrize("p", [1, 3, 4, 7, 8, 13, 22, 64])
def test_ordinary_windows_need_no_other_kernel_in_any_layout(p, monkeypatch):
    monkeypatch.setattr(module, "estimate", None)
    X = np.random.default_rng(p).standard_normal((5, 301, p)) * np.logspace(-3, 3, p) + 1e5
    result = rg.covariances(X, rg.Gaussian())
    exact = X.astype(np.longdouble) - 1e5
    exact -= exact.mean(axis=1, keepdims=True)
    units = np.outer(*[np.logspace(-3, 3, p)] * 2)
    assert_allclose(result.matrices / units, (exact.mT @ exact / 301 / units).astype(float), atol=1e-14)
    assert_array_equal(result.matrices, result.matrices.mT)
    assert rg.covariances(np.ascontiguousarray(X.mT).mT, rg.Gaussian()) == result
    assert_array_equal(rg.covariances(X[::-2], rg.Gaussian()).matrices, result.matrices[::-2])

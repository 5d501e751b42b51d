"""The ridge that chooses itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.signal import lfilter

import rgml_numba as rg

LOSSES = pytest.mark.parametrize("loss", [rg.Tyler(), rg.Gaussian(), rg.Huber(), rg.StudentT()], ids=repr)


def simulate(n, p, condition, memory=0.0, dtype=float, count=16):
    """Windows, and their covariance. Each row is `memory` times the last, plus noise."""
    rng, parts = np.random.default_rng(p), np.dtype(dtype).itemsize // 8
    frame = (
        np.linalg.qr(rng.standard_normal((p, parts * p)).view(dtype)).Q * np.geomspace(1, condition, p) ** 0.5
    )
    noise = rng.standard_normal((count, n + 50, parts * p)).view(dtype)
    return lfilter([1], [1, -memory], noise, axis=1)[:, 50:] @ frame.T, frame @ frame.conj().T


def shape_error(matrices, truth):
    logs = np.log(np.linalg.eigvals(np.linalg.solve(truth, matrices)).real)
    return logs.std(axis=1).mean()


def plain_choice(X):
    """The documented score for the Gaussian loss, minimised by SciPy."""
    (n, p), half = X.shape, len(X) // 2
    deviations = abs(X - np.quantile(X, 0.5, axis=0, method="lower"))
    Z = (X - X.mean(axis=0)) / [np.quantile(sizes[sizes > 0], 0.5, method="lower") for sizes in deviations.T]
    Z /= np.sqrt(np.square(Z).sum() / p)
    S, early = Z.T @ Z, Z[:half].T @ Z[:half]
    H, E = np.linalg.solve(S + 0.1 * np.eye(p), [S, (n * early - half * S) / np.sqrt(half * (n - half))])
    m = min((np.trace(H) ** 2 + np.trace(H @ H)) / np.trace(E @ E), n - 1)

    def score(log_ridge):
        alpha = 1 / (1 + np.exp(-log_ridge))
        C = (1 - alpha) * S + alpha * np.eye(p)
        t = np.trace(np.linalg.solve(C, S))
        return t / max(1 - (1 - alpha + 2 * alpha / p) * t / m, 1e-9) + np.linalg.slogdet(C)[1]

    best = min(np.linspace(-12, np.log(10), 60), key=score)
    return np.exp(minimize_scalar(score, bounds=(best - 0.3, min(best + 0.3, np.log(10)))).x)


@pytest.mark.parametrize(("n", "p", "memory"), [(9, 14, 0), (31, 5, 0), (70, 8, 0.8), (1403, 7, 0.9)])
def test_the_choice_minimises_the_documented_score(n, p, memory):
    windows = simulate(n, p, 100, memory, count=3)[0] + 5
    chosen = rg.covariances(windows, rg.Gaussian(), ridge="auto").ridge
    assert_allclose(chosen, list(map(plain_choice, windows)), rtol=0.01)


@LOSSES
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("condition", [3, 100, 1e4])
@pytest.mark.parametrize(("n", "p", "memory"), [(8, 12, 0), (40, 8, 0), (200, 8, 0.9)])
def test_the_error_is_near_that_of_the_best_ridge_in_hindsight(loss, dtype, condition, n, p, memory):
    windows, truth = simulate(n, p, condition, memory, dtype)
    auto, *fixed = (
        shape_error(rg.covariances(windows, loss, ridge=ridge, tol=1e-3).matrices, truth)
        for ridge in ("auto", *np.geomspace(1e-4, 10, 11))
    )
    assert auto < 1.25 * min(fixed)


def test_more_rows_need_less_and_autocorrelated_ones_more():
    short, long, slow = (
        np.median(rg.covariances(simulate(n, 8, 30, memory)[0], ridge="auto").ridge)
        for n, memory in [(40, 0), (400, 0), (400, 0.9)]
    )
    assert min(short, slow) > 4 * long


@LOSSES
@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("n", [6, 30, 250])
def test_an_average_reference_or_a_dead_channel_does_not_drive_the_ridge_to_zero(loss, dtype, n):
    windows = simulate(n, 10, 30)[0].astype(dtype)
    full = np.median(rg.covariances(windows, loss, ridge="auto").ridge)
    for deficient in windows - windows.mean(axis=2, keepdims=True), windows * (np.arange(10) > 0):
        result = rg.covariances(deficient, loss, ridge="auto")
        assert result.converged.all()
        assert result.ridge.min() > full / 20


@LOSSES
@pytest.mark.parametrize(("rank", "p"), [(1, 5), (3, 4), (3, 20)])
def test_windows_of_one_low_rank_source_get_like_ridges_that_keep_their_correlations(loss, rank, p):
    rng = np.random.default_rng(0)
    ridges = rg.covariances(
        rng.standard_normal((50, 400, rank)) @ rng.standard_normal((rank, p)), loss, ridge="auto"
    ).ridge
    assert ridges.max() < min(50 * ridges.min(), 0.1)


@LOSSES
def test_the_choice_ignores_units_and_can_be_given_back(loss):
    windows = simulate(20, 4, 30)[0].reshape(2, 8, 20, 4)
    windows[1, 2, 0, 0] = np.nan
    result = rg.covariances(windows, loss, ridge="auto")
    assert list(result.failures) == [(1, 2)]
    assert not result.ridge.flags.writeable
    assert rg.covariances(windows, loss, ridge=result.ridge) == result
    assert_array_equal(
        rg.covariances(windows[0, 3], loss, ridge=float(result.ridge[0, 3])).matrices, result.matrices[0, 3]
    )
    assert_allclose(rg.covariances((windows + 9) * [1e-6, 1, 1, 1e4], loss, ridge="auto").ridge, result.ridge)


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.Huber(), rg.StudentT()], ids=repr)
def test_a_burst_hardly_changes_a_robust_choice(loss):
    windows = simulate(200, 6, 100)[0]
    clean = np.median(rg.covariances(windows, loss, ridge="auto").ridge)
    windows[:, 20:30] *= 1000
    assert 0.5 < np.median(rg.covariances(windows, loss, ridge="auto").ridge) / clean < 4

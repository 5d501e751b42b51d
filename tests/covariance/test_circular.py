"""Complex windows, against the complex equations."""

import tracemalloc

import numba
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chi2

import rgml_numba as rg

LOSSES = pytest.mark.parametrize("loss", [rg.Tyler(), rg.Gaussian(), rg.Huber(), rg.StudentT()], ids=repr)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2)


def clutter(count, n, p):
    """Heavy tails, and parts that are not circular, so that taking x alone as a real row would be wrong."""
    rows = normal(count, n, p) / np.sqrt(np.random.default_rng(1).chisquare(3, (count, n, 1)))
    return (rows + rows.real) @ (np.eye(p) + np.triu(normal(p, p), 1) / 2)


def weights(loss, q, p):
    """The textbook's, for q = xᴴA⁻¹x."""
    knee = chi2.ppf(0.9, 2 * p) / 2
    return {
        rg.Tyler(): p / q,
        rg.Gaussian(): q**0,
        rg.StudentT(): (2 * p + 4) / (4 + 2 * q),
        rg.Huber(): np.minimum(1, knee / q) / (chi2.cdf(2 * knee, 2 * p + 2) + knee * 0.1 / p),
    }[loss]


@LOSSES
@pytest.mark.parametrize("centered", [True, False])
@pytest.mark.parametrize(("n", "p"), [(9, 1), (40, 3), (12, 7), (900, 5)])
def test_each_estimate_solves_the_complex_equations(loss, centered, n, p):
    windows = clutter(3, n, p) + (0 if centered else 2 - 3j)
    result = rg.covariances(windows, loss, centered, tol=1e-12)
    assert result.converged.all()
    assert_array_equal(result.matrices, result.matrices.mT.conj())
    for X, A, location in zip(windows, result.matrices, result.locations, strict=True):
        z = np.linalg.solve(np.linalg.cholesky(A), (X - location).T)
        w = weights(loss, np.square(abs(z)).sum(axis=0), p)
        assert_allclose((z * w) @ z.conj().T / n, np.eye(p), atol=1e-10)
        assert centered or loss == rg.Tyler() or abs(z @ w).max() < 1e-9


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.Gaussian(), rg.Huber()], ids=repr)
def test_normal_rows_give_their_covariance_and_mean(loss):
    frame = np.eye(3) + np.triu(normal(3, 3))
    result = rg.covariances(normal(40_000, 3) @ frame.T + 1j, loss)
    assert rg.spd.distance(result.matrices, frame @ frame.conj().T) < 0.03
    assert abs(result.locations - 1j).max() < 0.03


@pytest.mark.parametrize("p", [3, 8, 22])
def test_pyriemann_agrees(p):
    theirs = pytest.importorskip("pyriemann.geometry.covariance").covariance_mest
    X, options = clutter(1, 5 * p, p)[0], {"tol": 1e-13, "n_iter_max": 5000, "assume_centered": True}
    student = rg.covariances(X, rg.StudentT(5), centered=True, tol=1e-12).matrices
    assert rg.spd.distance(student, theirs(X.T, "stu", **options)) < 1e-10
    shape = theirs(X.T, "tyl", norm="determinant", **options)
    assert rg.spd.distance(rg.jit.tyler(X, 1e-12)[0], shape) < 1e-10
    ours = rg.covariances(X, centered=True, tol=1e-12).matrices
    assert rg.spd.distance(ours / np.linalg.det(ours).real ** (1 / p), shape) < 1e-10


@LOSSES
@pytest.mark.parametrize("ridge", [0, 0.2, "auto"])
def test_centred_estimates_ignore_the_phase_of_a_row_and_follow_the_gain_of_a_channel(loss, ridge):
    windows, gains = clutter(4, 30, 4), normal(4) * [1e-9, 1, 1, 1e3]
    turned = windows * np.exp(1j * np.arange(30))[:, None] * gains
    one, other = (rg.covariances(given, loss, True, ridge, 1e-10).matrices for given in (windows, turned))
    assert rg.spd.distance(one * np.outer(gains, gains.conj()), other).max() < 1e-8


@LOSSES
def test_an_ill_conditioned_frame_costs_no_more_than_its_rounding(loss):
    windows, frame = clutter(4, 40, 4), np.logspace(0, 4, 4)[:, None] * np.linalg.qr(normal(4, 4)).Q
    plain, moved = (rg.covariances(given, loss, tol=1e-10).matrices for given in (windows, windows @ frame))
    assert rg.spd.distance(moved, frame.T @ plain @ frame.conj()).max() < 1e-7


@LOSSES
def test_failures_count_complex_dimensions_in_the_precision_given(loss):
    windows = clutter(4, 30, 5).astype(np.complex64)
    windows[1, 3, 2] = complex(1, np.nan)
    windows[2, :, 4] = (0.3 + 1j) * windows[2, :, 0]
    windows[3, :, 1] = windows[3, :, 1].real
    assert list(rg.covariances(windows, loss).failures) == [1, 2]
    assert rg.covariances(windows, loss) == rg.covariances(windows.mT, loss, channels_first=True)
    assert list(rg.covariances(windows[:, :4], loss, ridge="auto").failures) == [1]
    assert rg.covariances(windows[0, :6], loss, centered=True).converged
    assert "too few" in rg.covariances(windows[0, :4], loss, centered=True).failures[()]


def test_a_start_saves_the_steps():
    earlier = rg.covariances(windows := clutter(5, 30, 3) + 1j, tol=1e-9)
    assert not rg.covariances(windows, start=earlier).iterations.any()


def test_complex64_is_not_copied_whole():
    view = sliding_window_view(normal(6000, 2).astype(np.complex64), 400, axis=0)
    expected = rg.covariances(view[::50].mT.astype(complex), rg.Gaussian())
    tracemalloc.start()
    result = rg.covariances(view, rg.Gaussian(), channels_first=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < view.nbytes / 4
    assert_array_equal(result.matrices[::50], expected.matrices)


@pytest.mark.parametrize("part", [np.real, np.asarray], ids=["real", "complex"])
@pytest.mark.parametrize(("n", "ridge"), [(40, 0), (40, 0.1), (3, 0.1)])
def test_jit_tyler_is_the_shape_of_covariances_from_any_start(part, n, ridge):
    X = part(clutter(1, n, 4)[0])
    expected = rg.covariances(X, centered=True, ridge=ridge, tol=1e-11).matrices
    expected = expected / np.linalg.det(expected).real ** 0.25
    for start in None, expected, 1e9 * np.eye(4), -expected, np.nan * expected:
        A, converged = rg.jit.tyler(X, 1e-10, start=start, ridge=ridge)
        assert (converged, A.dtype) == (True, X.dtype)
        assert_array_equal(A, A.T.conj())
        assert rg.spd.distance(A, expected) < 1e-8
    assert rg.jit.tyler(X, max_iter=0, start=7 * expected, ridge=ridge)[1]
    for options in {"start": np.eye(3)}, {"ridge": -1.0}, {"ridge": np.inf}:
        with pytest.raises(ValueError, match="must"):
            rg.jit.tyler(X, **options)


def test_a_users_loop_carries_its_start_along():
    tyler = rg.jit.tyler

    @numba.njit
    def slide(X, n):
        A = None
        for first in range(len(X) - n + 1):
            A, _ = tyler(X[first : first + n], start=A)
        return A

    X = clutter(1, 50, 3)[0]
    assert rg.spd.distance(slide(X, 30), rg.jit.tyler(X[20:])[0]) < 1e-5


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: rg.fit(rg.RGML(), X, y),
        lambda X, y: rg.fit(rg.RGML(), X.tolist(), y),
        lambda X, y: rg.fit(rg.RGML(), pytest.importorskip("pandas").DataFrame({"a": y, "z": X[:, 0]}), y),
        lambda X, y: rg.pooled_covariance(X, y),
        lambda X, y: rg.transform(rg.fit(rg.Euclidean(), X.real, y), X),
    ],
)
def test_metrics_refuse_complex_rows_and_say_what_takes_them(call):
    with pytest.raises(ValueError, match=r"rg\.covariances"):
        call(normal(20, 3), np.arange(20) % 2)

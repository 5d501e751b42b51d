"""Contamination and consistency, at sizes past the vector width and past the switches to LAPACK and BLAS."""

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg

seeds = st.integers(0, 2**32 - 1)
few_examples = hypothesis.settings(
    max_examples=max(2, hypothesis.settings().max_examples // 10), phases=["generate"]
)


def conditions(method, X, y, frame):
    """Of the metric with the default ridge and with none, in the coordinates where the clean rows are round."""
    fits = (rg.fit(rg.RGML(method.loss, ridge=ridge, tol=1e-4), X @ frame, y) for ridge in (method.ridge, 0))
    return [np.linalg.cond(fit.components @ frame.T) ** 2 for fit in fits]


@pytest.mark.parametrize("share", [0.01, 0.02, 0.03, 0.045])
def test_the_ridge_keeps_tylers_resistance_to_rows_far_out_in_one_column(share):
    X = np.random.default_rng(0).standard_normal((1000, 10))
    X[: round(1000 * share), 0] += 90
    ridged, plain = conditions(rg.RGML(), X, np.arange(1000) % 2, np.eye(10))
    assert ridged < 1.3 * plain


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.StudentT(2)], ids=repr)
@pytest.mark.parametrize("p", [3, 10, 21, 60, 130])
@few_examples
@given(seed=seeds, load=st.floats(0.1, 0.35), distance=st.floats(20, 3000), spokes=st.integers(1, 2))
@hypothesis.example(seed=687, load=0.188, distance=1060.0, spokes=2)
def test_the_ridge_keeps_the_resistance_to_far_rows_in_any_direction(loss, p, seed, load, distance, spokes):
    rng, n = np.random.default_rng(seed), max(1000, 12 * p)
    X, count = rng.standard_normal((n, p)), max(1, int(n * min(load / p, 0.045)))
    for spoke, rows in enumerate(rng.permutation(n)[: spokes * count].reshape(spokes, count)):
        X[rows, spoke] += distance
    # Mixing in a wide column hides the far rows from the screening of single columns.
    frame = np.linalg.qr(rng.standard_normal((p, p))).Q
    frame[-1] = 100
    ridged, plain = conditions(rg.RGML(loss), X, np.arange(n) % 2, frame)
    assert ridged < 1.3 * plain


@few_examples
@given(seed=seeds)
def test_given_pairs_and_a_problem_resist_far_rows_too(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((2000, 10))
    X[:60, 0] += 90
    pairs = rng.permutation(2000).reshape(-1, 2)
    ridged, plain = conditions(rg.RGML(), X, rg.Pairs(pairs), np.eye(10))
    assert ridged < 1.3 * plain
    ridged, plain = (np.linalg.cond(rg.pooled_covariance(X, None, rg.RGML(ridge=ridge))) for ridge in (0.02, 0))
    assert ridged < 1.3 * plain


@few_examples
@given(seed=seeds)
def test_the_robust_target_is_affine_equivariant(seed):
    rng, y = np.random.default_rng(seed), np.arange(600) % 3
    X = np.column_stack([rng.standard_normal((600, 6)), np.arange(600) < 6])
    X[-15:, 0] += 60
    frame = np.linalg.qr(rng.standard_normal((7, 7))).Q

    def whitened(rows):  # by the solved centre, since the map also damps the rare column
        metric = rg.fit(rg.RGML(tol=1e-9), rows, y)
        return (rows - metric.offset) @ rg.linalg.invsqrtm(metric.solution.point.center)

    plain, moved = whitened(X), whitened(X @ frame)
    np.testing.assert_allclose(moved @ moved.T, plain @ plain.T, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Huber(), rg.Tyler()], ids=repr)
@pytest.mark.parametrize("p", [1, 3, 18, 60])
@few_examples
@given(seed=seeds, ridge=st.sampled_from([0, 0.02, 0.5]), zeros=st.sampled_from([0, 0.5]))
def test_the_pooled_covariance_is_consistent_at_the_normal(loss, p, seed, ridge, zeros):
    rng, n = np.random.default_rng(seed), 12_000
    frame = np.linalg.qr(rng.standard_normal((p, p))).Q * rng.lognormal(size=p)
    white = rng.standard_normal((n, p)) * (np.arange(n) >= zeros * n)[:, None]
    estimate = rg.pooled_covariance(white @ frame, np.arange(n) % 2, rg.RGML(loss, ridge=ridge, tol=1e-4))
    ratios = np.linalg.eigvalsh(np.linalg.solve(frame.T, np.linalg.solve(frame.T, estimate).T)) / (1 - zeros)
    error = (p * n * (1 - zeros)) ** -0.5
    # Five standard errors of a median, and the bias of a geometric mean of two samples.
    assert ratios.mean() == pytest.approx(1, abs=12 * error + p / n)
    assert np.abs(ratios - 1).max() < (12 + 3 * p) * error


def test_the_gaussian_pooled_covariance_of_one_class_is_the_second_moment():
    X = np.random.default_rng(0).standard_normal((500, 4)) * [1, 2, 3, 4]
    X[::2] = 0
    moment = X.T @ X / 500
    np.testing.assert_allclose(
        rg.pooled_covariance(X, method=rg.RGML(rg.Gaussian(), tol=1e-10)), moment, atol=1e-8
    )
    shrunk = rg.pooled_covariance(X, method=rg.RGML(rg.Gaussian(), tol=1e-10, shrinkage=0.25))
    np.testing.assert_allclose(shrunk, moment * (0.75 + 0.25 * np.eye(4)), atol=1e-6)
    with pytest.warns(UserWarning, match="no use for the method's stretch"):
        rg.pooled_covariance(X, method=rg.RGML(stretch=1))

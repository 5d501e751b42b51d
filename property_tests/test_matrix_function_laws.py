"""Matrix functions against NumPy and SciPy, on both sides of each change of engine."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
from hypothesis import example, given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.samples import EPSILON, definite, rotation, seeds, sym

sizes = st.sampled_from((1, 2, 3, 4, 7, 13, 18, 33, 70))
conditions = st.sampled_from((1.0, 10.0, 1e4, 1e8))


def symmetric(kind, rng, p):
    noise, Q = sym(rng.standard_normal((p, p))), rotation(rng, p)
    return {
        "indefinite": noise,
        "repeated": sym(Q * rng.integers(-1, 2, p) @ Q.T),
        "hollow": noise - np.diag(np.diag(noise)),
        "integer": np.round(noise),
        "ones": np.ones((p, p)),
        "zero": np.zeros((p, p)),
    }[kind]


@given(
    st.sampled_from(("indefinite", "repeated", "hollow", "integer", "ones", "zero")),
    sizes,
    st.sampled_from((1e-300, 1.0, 1e300)),
    seeds,
)
def test_eigh_decomposes_any_symmetric_matrix(kind, p, scale, seed):
    S = symmetric(kind, np.random.default_rng(seed), p)
    values, vectors = rg.linalg.eigh(scale * S)
    allowed = 50 * p * EPSILON * np.linalg.norm(S, 2)
    assert np.abs(values / scale - np.linalg.eigvalsh(S)).max() <= allowed
    assert np.abs(S @ vectors - vectors * (values / scale)).max() <= allowed
    assert np.abs(vectors.T @ vectors - np.eye(p)).max() <= 50 * p * EPSILON


@given(st.integers(2, 10), st.booleans(), st.booleans(), seeds)
@example(33, False, False, 0)
def test_eigh_has_high_relative_accuracy_on_badly_scaled_matrices(p, repeated, extremes, seed):
    rng = np.random.default_rng(seed)
    units = 10 ** (rng.choice([-7.0, 7.0], p) if extremes else rng.uniform(-7, 7, p))
    S = sym(units[:, None] * definite(rng, p, 1e3, repeated) * units)
    with mpmath.workdps(60):
        exact = sorted(map(float, mpmath.eigsy(mpmath.matrix(S.tolist()), eigvals_only=True)))
    np.testing.assert_allclose(rg.linalg.eigh(S).eigenvalues, exact, rtol=1e-11)


@given(sizes, seeds)
def test_eigh_gives_the_same_from_earlier_eigenvectors(p, seed):
    rng = np.random.default_rng(seed)
    S = symmetric("indefinite", rng, p)
    values, vectors = rg.linalg.eigh(S, start=rg.linalg.eigh(S + 1e-3 * symmetric("hollow", rng, p))[1])
    np.testing.assert_allclose(values, np.linalg.eigvalsh(S), atol=1e-12)
    np.testing.assert_allclose(vectors * values @ vectors.T, S, atol=1e-12)


@given(sizes, st.integers(1, 5), conditions, st.booleans(), st.floats(-2, 2), seeds)
def test_functions_of_definite_matrices_equal_their_numpy_twins(p, count, condition, repeated, t, seed):
    rng = np.random.default_rng(seed)
    S = np.array([3 * definite(rng, p, condition, repeated) for _ in range(count)])
    values, vectors = np.linalg.eigh(S)
    allowed = 100 * p * EPSILON * min(condition * 10, 1e8)
    for result, of_values in (
        (rg.linalg.sqrtm(S), np.sqrt(values)),
        (rg.linalg.invsqrtm(S), values**-0.5),
        (rg.linalg.logm(S), np.log(values)),
        (rg.linalg.powm(S, t), values**t),
    ):
        assert np.array_equal(result, result.mT)
        assert (
            np.abs(result - vectors * of_values[:, None] @ vectors.mT).max() <= allowed * abs(of_values).max()
        )
    np.testing.assert_allclose(rg.linalg.logdet(S), np.log(values).sum(axis=1), atol=allowed)
    np.testing.assert_allclose(rg.linalg.cholesky(S), np.linalg.cholesky(S), atol=allowed * S.max() ** 0.5)


@given(sizes, seeds)
def test_expm_equals_scipys_and_logm_undoes_it(p, seed):
    S = symmetric("indefinite", np.random.default_rng(seed), p) / p**0.5
    np.testing.assert_allclose(rg.linalg.expm(S), scipy.linalg.expm(S), atol=1e-11)
    np.testing.assert_allclose(rg.linalg.logm(rg.linalg.expm(S)), S, atol=1e-11)


@given(sizes, seeds)
def test_functions_keep_the_small_eigenvalues_of_badly_scaled_matrices(p, seed):
    rng = np.random.default_rng(seed)
    units, A = 10 ** rng.uniform(-7, 7, p), definite(rng, p, 1e3)
    S, log_determinant = sym(units[:, None] * A * units), 2 * np.log(units).sum()
    assert rg.linalg.logdet(S) == pytest.approx(log_determinant, abs=1e-9)
    assert np.trace(rg.linalg.logm(S)) == pytest.approx(log_determinant, abs=1e-9)
    inverse = units[:, None] * rg.linalg.powm(S, -1) * units
    np.testing.assert_allclose(inverse @ A, np.eye(p), atol=1e-8)


@given(sizes.filter(lambda p: p > 1), st.sampled_from((0.0, 7.0)), seeds)
def test_singular_and_asymmetric_matrices_are_refused_in_any_units(p, log_units, seed):
    rng = np.random.default_rng(seed)
    units, rows = 10 ** rng.uniform(-log_units, log_units, p), rng.standard_normal((p - 1, p))
    with pytest.raises(ValueError, match="not positive definite"):
        rg.linalg.logdet((rows * units).T @ (rows * units))
    A = definite(rng, p, 1e8)
    assert np.isfinite(rg.linalg.logdet(units[:, None] * A * units))
    A[0, 1] += 1e-6 * np.sqrt(A[0, 0] * A[1, 1])
    with pytest.raises(ValueError, match="not symmetric"):
        rg.linalg.eigh(units[:, None] * A * units)

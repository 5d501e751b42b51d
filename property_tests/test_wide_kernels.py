"""The eigensolver and the triangular products of a wide fit, and its solution, agree with NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.samples import EPSILON, seeds, symmetric_stacks
from property_tests.test_bisection_laws import decomposed
from rgml_numba._compiler.foreign import kernel_address
from rgml_numba._compiler.kernels import OutMatrix, kernel
from rgml_numba._compiler.simd import at
from rgml_numba.linalg import packed
from rgml_numba.linalg.routines import factor_and_invert, product_of
from rgml_numba.methods.rgml.descent.triangles import times_upper, upper_times


def assert_decomposes(a, skew):
    values, vectors = decomposed(a, skew)
    allowed = 20 * len(a) * EPSILON * np.abs(a).sum(axis=1).max() + 1e-300
    assert np.abs(np.sort(values) - np.linalg.eigvalsh(a)).max() <= allowed
    assert np.abs(vectors @ a - values[:, None] * vectors).max() <= allowed
    assert np.abs(vectors @ vectors.T - np.eye(len(a))).max() <= 20 * max(skew, 1000 * EPSILON)


@given(symmetric_stacks((56, 57, 64, 75), 6), st.sampled_from((0, -330, 330)))
def test_bisection_decomposes_any_structure_at_any_scale(stack, exponent):
    for a in stack:
        assert_decomposes(np.ldexp(a, exponent), EPSILON)


@given(st.integers(56, 90), st.integers(2, 40), st.floats(2, 17), st.sampled_from((EPSILON, 1e-10)), seeds)
def test_bisection_parts_eigenvalues_however_close(p, close, digits, skew, seed):
    rng = np.random.default_rng(seed)
    axes, values = np.linalg.qr(rng.standard_normal((p, p)))[0], rng.uniform(size=p)
    values[:close] = values[0] + 10.0**-digits * np.arange(close)
    a = axes * values @ axes.T
    assert_decomposes(a + a.T, skew)


@pytest.mark.parametrize("diagonal", [np.zeros(60), np.arange(60.0), np.abs(np.arange(-30.0, 31.0))])
@pytest.mark.parametrize("off", [0.0, 1e-200, 1e-9, 1.0])
def test_bisection_takes_pivots_that_vanish(diagonal, off):
    p = len(diagonal)
    assert_decomposes(np.diag(diagonal) + off * (np.eye(p, k=1) + np.eye(p, k=-1)), EPSILON)


@pytest.mark.parametrize("entry", [np.nan, np.inf])
@pytest.mark.parametrize("place", [(0, 0), (3, 40), (59, 59)])
def test_bisection_fails_on_what_is_not_finite(entry, place):
    a = np.eye(60)
    a[place] = a[place[::-1]] = entry
    assert np.isnan(decomposed(a)[0][0])


@kernel
def both_products(a: OutMatrix, upper: OutMatrix, right: OutMatrix, left: OutMatrix) -> None:
    times_upper(0, at(a, 0), at(upper, 0), at(right, 0), len(a), len(upper))
    upper_times(0, at(upper, 0), at(a, 0), at(left, 0), len(upper))


def test_triangular_products_are_plain_ones_at_every_width():
    rng = np.random.default_rng(0)
    for size in range(4, 84, 4):
        a, upper = rng.standard_normal((size + 8, size)), np.triu(rng.standard_normal((size, size)))
        right, left = np.empty_like(a), np.empty_like(upper)
        both_products(a, upper, right, left)
        np.testing.assert_allclose(right, a @ upper, atol=1e-12)
        np.testing.assert_allclose(left, upper @ a[:size], atol=1e-12)


@pytest.mark.parametrize(("p", "pairs"), [(57, 40), (76, 4000), (113, 60), (124, 1200)])
@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler()], ids=repr)
def test_a_wide_solution_is_stationary_by_the_plain_gradient(p, pairs, loss):
    """Few pairs leave clusters of eigenvalues, and many take a product several runs of rows."""
    rng = np.random.default_rng(p)
    groups = rng.standard_t(5, (3, pairs, p)) * rng.uniform(0.5, 2, (3, 1, p))
    problem = rg.Problem(rg.differences(list(groups)), loss, ridge=0.02)
    solution = rg.solve(rg.BlockDescent(), problem, tol=1e-10)
    M, x = rg.manifold(problem), solution.point
    assert solution.converged
    assert rg.norm(M, x, rg.gradient(problem, x)) < 1.1e-10
    assert solution.cost == pytest.approx(rg.cost(problem, x), rel=1e-12)


@kernel
def any_product(gemm: int, form: int, a: OutMatrix, b: OutMatrix, out: OutMatrix) -> None:
    product_of(gemm, form, at(a, 0), at(b, 0), at(out, 0), len(a), a.shape[1])


@kernel
def both_factors(gemm: int, a: OutMatrix, inverse: OutMatrix, p: int) -> float:
    return factor_and_invert(gemm, at(a, 0), at(inverse, 0), p)


@pytest.mark.parametrize("size", [16, 20, 56, 60, 68, 300])
@pytest.mark.parametrize("rows", [0, 4, 12, 1204])
def test_packed_products_are_plain_ones(size, rows):
    rng = np.random.default_rng(size)
    a, b, weights = (rng.standard_normal(shape) for shape in ((rows, size), (size, size), (rows, 1)))
    for form, left, right in (
        (packed.GENERAL, a, b),
        (packed.TRIANGULAR, a, np.triu(b)),
        (packed.UPPER_FIRST, np.triu(b), b),
        (packed.SYMMETRIC, a, weights * a),
    ):
        expected = (left.T if form == packed.SYMMETRIC else left) @ right
        out = np.full_like(expected, np.nan)
        any_product(-kernel_address(packed.packed), form, left, right, out)
        np.testing.assert_allclose(out, expected, atol=1e-11)


@pytest.mark.parametrize("p", [56, 57, 58, 59, 60, 131])
def test_packed_factors_are_plain_ones_and_refuse_what_is_not_definite(p):
    gemm, S = -kernel_address(packed.packed), np.cov(np.random.default_rng(p).standard_normal((p, 3 * p)))
    R, padding = np.linalg.cholesky(S).T, (0, -p % 4)
    a = np.pad(S, padding)
    inverse = np.full_like(a, np.nan)
    assert both_factors(gemm, a, inverse, p) == pytest.approx(np.linalg.slogdet(S).logabsdet)
    np.testing.assert_allclose(a, np.pad(R, padding), atol=1e-12)
    np.testing.assert_allclose(inverse, np.pad(np.linalg.inv(R), padding), atol=1e-12)
    for bad in 0.0, -1.0, np.inf, np.nan:
        a = np.pad(np.eye(p), padding)
        a[p - 2, p - 2] = bad
        assert np.isnan(both_factors(gemm, a, inverse, p))
        assert np.flatnonzero(~(a.diagonal() > 0))[0] == p - 2

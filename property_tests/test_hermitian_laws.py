"""The laws of the eigensolvers, the matrix functions and the affine-invariant metric, on complex matrices."""

from functools import partial

import mpmath
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import rgml_numba as rg
from property_tests.samples import (
    EPSILON,
    adjoint,
    definite,
    hermitian_part,
    made_complex,
    seeds,
    symmetric_stacks,
    unitary,
)
from rgml_numba import jit, linalg, spd
from rgml_numba.linalg import eigen
from rgml_numba.linalg.eigen import gram_spectrum, spectrum
from rgml_numba.linalg.hermitian import complex_form, real_form
from rgml_numba.testing.strategies import structures

SIZES = (1, 2, 3, 6, 12, 13, 24, 25, 32, 33, 48, 49)
"""On both sides of each change of engine."""

sizes, conditions = st.sampled_from(SIZES), st.sampled_from((1.0, 10.0, 1e4, 1e8))
halfway = partial(spd.geodesic, t=0.5)


def points(rng, count, p, condition=10.0, structure=False):
    return np.array([made_complex(rng, definite(rng, p, condition, structure)) for _ in range(count)])


def in_units(rng, S, digits):
    units = 10 ** rng.uniform(-digits, digits, S.shape[-1])
    return S * np.outer(units, units)


def scaled(stack, exponent):
    return np.ldexp(stack.view(float), exponent).view(stack.dtype)


def by_ql(stack):
    values, rows = spectrum(stack)
    return values, adjoint(rows)


def by_jit(stack):
    return map(np.array, zip(*map(jit.eigh, stack), strict=True))


@pytest.mark.parametrize("solver", [by_ql, by_jit, linalg.eigh])
@given(symmetric_stacks(SIZES, 6), st.sampled_from((0, 4, 60)), st.sampled_from((0, -1000, 1000)), seeds)
def test_any_hermitian_matrix_has_a_unitary_basis(solver, stack, digits, exponent, seed):
    rng, p = np.random.default_rng(seed), stack.shape[1]
    units = np.logspace(0, -digits, p)
    stack = np.array([made_complex(rng, S) * np.outer(units, units) for S in stack])
    stack /= np.abs(stack).max(axis=(1, 2), keepdims=True).clip(1e-300)
    values, V = solver(scaled(stack, exponent))
    errors = np.abs(V * scaled(values, -exponent)[:, None] @ adjoint(V) - stack).max(axis=(1, 2))
    assert (errors <= 20 * p * EPSILON * np.abs(stack).sum(axis=2).max(axis=1)).all()
    assert np.abs(adjoint(V) @ V - np.eye(p)).max() <= 20 * p * EPSILON


@given(st.integers(2, 6), st.booleans(), seeds)
def test_eigh_has_high_relative_accuracy_on_badly_scaled_matrices(p, repeated, seed):
    S = in_units(rng := np.random.default_rng(seed), points(rng, 1, p, 1e3, repeated)[0], 7)
    with mpmath.workdps(60):
        exact = sorted(map(float, mpmath.eighe(mpmath.matrix(S.tolist()), eigvals_only=True)))
    assert_allclose([linalg.eigh(S)[0], jit.eigh(S)[0]], [exact, exact], rtol=1e-11)


@given(sizes, st.sampled_from((1, 3, 7, 40)), st.booleans(), seeds)
def test_small_eigenvalues_and_their_vectors_survive_any_units(p, digits, repeated, seed):
    S = in_units(rng := np.random.default_rng(seed), points(rng, 1, p, 1e3, repeated)[0], digits)
    expected, units = linalg.eigh(real_form(S)).eigenvalues[::2], np.sqrt(S.diagonal())
    (by_factor,), (rows,) = gram_spectrum(adjoint(np.linalg.cholesky(S))[None])
    for values, V in linalg.eigh(S), (by_factor, adjoint(rows)):
        assert_allclose(np.sort(values), expected, rtol=1e-10)
        white = units[:, None] * V / np.sqrt(values)
        assert_allclose(adjoint(white) @ (S / units / units[:, None]) @ white, np.eye(p), atol=1e-9)


@pytest.mark.parametrize(("p", "part"), [(33, np.real), (40, np.asarray), (130, np.real)])
@pytest.mark.parametrize(("levels", "digits", "rounds"), [(2, 6, 3), (3, 15, 4), (33, 60, 16), (2, 6, 0)])
def test_groups_of_channels_in_different_units_need_a_round_each(p, part, levels, digits, rounds, monkeypatch):
    """With no round allowed, Jacobi's method must give the same."""
    monkeypatch.setattr(eigen, "_MOST_ROUNDS", rounds)
    if rounds:
        monkeypatch.delattr(eigen, "_sweep_to_the_end")
    A, units = part(points(np.random.default_rng(p), 1, p, 1e3)[0]), np.logspace(-digits, digits, levels)
    S = A * np.outer(units := np.resize(units, p), units)
    values, V = linalg.eigh(S)
    assert_allclose(values, np.sort(gram_spectrum(adjoint(np.linalg.cholesky(S))[None])[0][0]), rtol=1e-11)
    assert_allclose(adjoint(V) @ V, np.eye(p), atol=20 * p * EPSILON)
    for whitener in V / np.sqrt(values), linalg.invsqrtm(S):
        white = units[:, None] * whitener
        assert_allclose(adjoint(white) @ A @ white, np.eye(p), atol=1e-10)
    for root in np.sqrt(values)[:, None] * adjoint(V) / units, linalg.sqrtm(S) / units:
        assert_allclose(adjoint(root) @ root, A, atol=1e-12 * np.abs(A).max())


def test_a_graded_matrix_of_rank_one_has_a_unitary_basis():
    V = linalg.eigh(np.outer(units := np.resize([1e50, 1, 1e-50], 33), units)).eigenvectors
    assert_allclose(V.T @ V, np.eye(33), atol=1e-13)


def test_a_large_factor_with_graded_columns_keeps_its_small_eigenvalues():
    G = adjoint(np.linalg.cholesky(points(np.random.default_rng(0), 1, 129))) * np.logspace(40, 0, 129)
    assert np.log(gram_spectrum(G)[0]).sum() == pytest.approx(2 * np.log(G[0].diagonal().real).sum(), abs=1e-9)


@given(sizes, seeds)
def test_eigh_gives_the_same_from_earlier_eigenvectors(p, seed):
    S, nearby = points(np.random.default_rng(seed), 2, p)
    for start in linalg.eigh(S + 1e-3 * nearby).eigenvectors, np.eye(p):
        values, V = linalg.eigh(S, start=start)
        assert_allclose(values, np.linalg.eigvalsh(S), atol=1e-12)
        assert_allclose(V * values @ adjoint(V), S, atol=1e-12)


@given(sizes, conditions, structures, st.sampled_from((1.0, 1e-300, 1e300)), seeds)
@example(385, 1e7, False, 1.0, 0)
@example(513, 10.0, False, 1.0, 0)
def test_functions_of_definite_matrices_equal_their_numpy_twins(p, condition, structure, scale, seed):
    S = points(np.random.default_rng(seed), 1 + 2 * (p < 100), p, condition, structure)
    (values, V), allowed = np.linalg.eigh(S), 100 * p * EPSILON * max(condition, 100)
    for name, function in ("sqrtm", np.sqrt), ("logm", np.log), ("invsqrtm", lambda w: w**-0.5):
        expected = V * function(scale * values)[:, None] @ adjoint(V)
        results = [getattr(linalg, name)(scale * S)]
        results += [np.array([getattr(jit, name)(scale * one) for one in S])] if p < 100 else []
        for result in results:
            assert_array_equal(result, adjoint(result))
            assert np.abs(result - expected).max() <= allowed * max(np.abs(expected).max(), name == "logm")
    assert_allclose(linalg.expm(linalg.logm(S)), S, atol=allowed * np.abs(S).max())
    assert_allclose(linalg.logdet(S), np.log(values).sum(axis=1), atol=allowed)
    L = linalg.cholesky(S)
    assert_allclose(L @ adjoint(L), S, atol=4 * p * EPSILON * np.abs(S).max())
    assert not np.triu(L, 1).any()
    assert not L.diagonal(0, 1, 2).imag.any()


@given(sizes, conditions, structures, st.sampled_from((0, 7)), seeds)
def test_the_geometry_is_that_of_the_real_forms(p, condition, structure, digits, seed):
    rng = np.random.default_rng(seed)
    A, B = in_units(rng, np.array([points(rng, 1, p)[0], points(rng, 1, p, condition, structure)[0]]), digits)
    a, b, allowed = real_form(A), real_form(B), 1e-12 * max(condition, 100)
    U, middle = complex_form(spd.log(a, b)), complex_form(halfway(a, b))
    units = np.sqrt(np.outer(A.diagonal(), A.diagonal()))
    for module in spd, jit:
        assert module.distance(A, B) == pytest.approx(spd.distance(a, b) / 2**0.5, abs=allowed)
        assert_allclose(module.log(A, B) / units, U / units, atol=allowed)
        assert spd.distance(module.geodesic(A, B, 0.5), middle) < allowed
        assert spd.distance(module.exp(A, U / 2), middle) < allowed
        assert spd.distance(module.mean(np.array([A, B])), middle) < allowed


@given(st.sampled_from(SIZES[:6]), seeds)
def test_congruence_and_inversion_are_isometries_that_carry_the_centres(p, seed):
    rng = np.random.default_rng(seed)
    As, F = points(rng, 5, p), unitary(rng, p) * rng.uniform(1, 3, p)
    for move in lambda S: hermitian_part(F @ S @ adjoint(F)), np.linalg.inv, np.conj:
        assert_allclose(spd.pairwise(move(As)), spd.pairwise(As), atol=1e-11)
        for centre in spd.mean, spd.median:
            assert spd.distance(centre(move(As)), move(centre(As))) < 1e-7


@given(st.sampled_from((*SIZES[:8], 30)), st.integers(1, 12), st.sampled_from((10.0, 1e6)), seeds)
def test_the_mean_has_no_gradient(p, count, condition, seed):
    rng = np.random.default_rng(seed)
    As, weights = points(rng, count, p, condition), rng.random(count)
    M = spd.mean(As, weights)
    assert_array_equal(M, adjoint(M))
    root = linalg.invsqrtm(M)
    assert np.linalg.norm(np.average(linalg.logm(hermitian_part(root @ As @ root)), 0, weights)) < 1e-8


@given(st.sampled_from((2, 5, 12, 25)), st.sampled_from((6, 30)), seeds)
def test_matrices_in_wildly_different_units_are_as_far_apart_as_their_real_forms(p, digits, seed):
    A, B = (in_units(rng := np.random.default_rng([seed, k]), points(rng, 1, p)[0], digits) for k in range(2))
    found = [spd.distance(A, B), spd.distance(B, A), jit.distance(A, B)]
    assert_allclose(found, spd.distance(real_form(A), real_form(B)) / 2**0.5, rtol=1e-10)


@given(st.sampled_from((1, 3, 12, 25, 49)), st.integers(2, 11), seeds)
def test_a_result_depends_neither_on_the_batch_nor_on_the_place_in_it(p, count, seed):
    rng = np.random.default_rng(seed)
    A = np.array([points(rng, 1, p, rng.choice([2.0, 1e3, 1e9]))[0] for _ in range(count)])
    B = points(rng, count, p)
    of_one = linalg.logm, linalg.cholesky, lambda S: rg.linalg.eigh(S).eigenvectors
    for function, stacks in [*((f, [A]) for f in of_one), *((f, [A, B]) for f in (spd.distance, spd.log))]:
        assert_array_equal(function(*stacks), list(map(function, *stacks)))

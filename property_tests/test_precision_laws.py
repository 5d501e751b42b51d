"""Every entry point judges symmetry, rank and determinants to the precision that the matrices come in."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from property_tests.samples import definite, manifold_samples, rotation, seeds, sym
from rgml_numba import linalg, spd, testing
from rgml_numba.testing.strategies import structures

sizes = st.sampled_from((2, 3, 8, 22, 65, 129))
log_units = st.sampled_from((0.0, 5.0))
every_precision = pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])


def identity(A):
    return np.eye(len(A))


OF_DEFINITE = [
    linalg.logm,
    linalg.cholesky,
    linalg.logdet,
    lambda A: spd.distance(A, identity(A)),
    lambda A: spd.distance(identity(A), [A, A]),
    lambda A: spd.pairwise([A, A]),
    lambda A: spd.log(A, identity(A)),
    lambda A: spd.geodesic(identity(A), A, 0.5),
    lambda A: spd.mean([A, identity(A)]),
    lambda A: spd.median([A]),
    lambda A: rg.distance(rg.SPDProduct(len(A)), rg.Point([A]), rg.Point([identity(A)])),
    lambda A: rg.ITML(prior=A).prior.components,
]
OF_SYMMETRIC = [
    linalg.expm,
    lambda S: linalg.eigh(S).eigenvalues,
    lambda S: spd.exp(identity(S), S),
    lambda S: rg.norm(rg.SPDProduct(len(S)), rg.Point([identity(S)]), -(2 * rg.Tangent([S]) - rg.Tangent([S]))),
]


def product(rng, p, dtype, structure=0):
    """V·C·V, which is near the identity, with the asymmetry that this precision leaves."""
    condition = np.finfo(dtype).eps ** (-1 / 3)
    root = definite(rng, p, condition**0.5, structure)
    V, C = np.linalg.inv(root).astype(dtype), (root @ definite(rng, p, 2.0) @ root).astype(dtype)
    return V @ C @ V


@every_precision
@given(p=sizes, structure=structures, seed=seeds)
def test_a_product_stands_for_its_symmetric_part(dtype, p, structure, seed):
    A = product(np.random.default_rng(seed), p, dtype, structure)
    for function in OF_DEFINITE + OF_SYMMETRIC[: None if p < 100 else 1]:
        np.testing.assert_allclose(function(A), function(sym(A.astype(np.float64))), atol=1e-12)


@every_precision
@given(p=sizes, seed=seeds)
def test_asymmetry_that_rounding_cannot_explain_is_refused(dtype, p, seed):
    A = np.eye(p, dtype=dtype)
    A[tuple(np.random.default_rng(seed).permutation(p)[:2])] = 6 * np.sqrt(p * np.finfo(dtype).eps)
    for function in OF_DEFINITE + OF_SYMMETRIC:
        with pytest.raises(ValueError, match="symmetric"):
            function(A)


@every_precision
@given(p=sizes, log_units=log_units, seed=seeds)
def test_a_scatter_of_too_low_a_rank_is_refused(dtype, p, log_units, seed):
    rng = np.random.default_rng(seed)
    rows = rng.standard_normal((4 * p + 20, p - 1)) @ rotation(rng, p)[1:] / np.sqrt(p)
    rows /= np.linalg.norm(rows, axis=0)
    rows = (rows * 10 ** (rng.uniform(-1, 1, p) * (1 if dtype is np.float16 else log_units))).astype(dtype)
    for function in OF_DEFINITE:
        with pytest.raises(ValueError, match="positive definite"):
            function(rows.T @ rows)


@given(st.data(), sizes, log_units, seeds)
def test_an_ill_conditioned_or_badly_scaled_float32_matrix_is_as_good_as_its_upcast(data, p, log_units, seed):
    units = np.exp2(np.random.default_rng(seed).integers(-8 * log_units, 8 * log_units + 1, (p, 1)), dtype="f4")
    A = data.draw(testing.spd_matrices(p, 1e6, np.float32)) * units * units.T
    for function in OF_DEFINITE[:7]:
        np.testing.assert_array_equal(function(A), function(A.astype(np.float64)))


@given(st.sampled_from((2, 3, 8, 22)), seeds)
def test_what_is_refused_depends_neither_on_the_batch_nor_on_the_route(p, seed):
    rng = np.random.default_rng(seed)
    axes = np.array([rotation(rng, p) for _ in range(20)])
    values = np.c_[np.logspace(-9, -4, 20), np.ones((20, p - 1))][rng.permutation(20), None]
    A, B = (axes * values @ axes.mT).astype(np.float32), definite(rng, p, 100.0)
    refused = np.array([not rg.is_point(rg.SPDProduct(p), [a]) for a in A])
    assert 0 < refused.sum() < len(A)
    for function in partial(spd.distance, B=B, strict=False), partial(spd.distance, B, strict=False):
        np.testing.assert_array_equal(np.isnan(function(A)), refused)
        np.testing.assert_array_equal(function(A), list(map(function, A)))


@given(manifold_samples(conditions=(1.0, 10.0, 1e4)))
def test_points_and_tangents_stay_on_their_manifold_in_float32(sample):
    M, x = sample.M, sample.point()
    u = sample.tangent(x)
    rounded_x, rounded_u = x.matrices.astype(np.float32), u.matrices.astype(np.float32)
    assert rg.is_point(M, rounded_x)
    assert rg.is_tangent(M, x, rounded_u)
    assert rg.is_tangent(M, rg.Point(rounded_x), u)
    reached = rg.exp(M, rg.Point(rounded_x), rg.Tangent(rounded_u) / 2)
    assert rg.is_point(M, reached.matrices)
    assert rg.distance(M, reached, rg.exp(M, x, u / 2)) < 1e-5 * sample.condition
    assert rg.is_point(M, 1.1 * rounded_x) != M.unit_determinant


@every_precision
@given(p=st.integers(2, 12), seed=seeds)
def test_eigh_starts_from_rounded_eigenvectors(dtype, p, seed):
    S = definite(np.random.default_rng(seed), p, 10.0)
    values, vectors = linalg.eigh(S, start=linalg.eigh(S).eigenvectors.astype(dtype))
    np.testing.assert_allclose(vectors * values @ vectors.T, S, atol=1e-12)


def test_the_precision_is_seen_through_any_container(torch):
    A = product(np.random.default_rng(0), 8, np.float32)
    with pytest.raises(ValueError, match="not symmetric"):
        spd.distance(A.tolist(), np.eye(8))
    tensor, expected = torch.tensor(A, requires_grad=True), spd.distance(A, np.eye(8))
    for given_as in tensor, [tensor, tensor], [[A], [A]], (A, A.astype(np.float64)), pd.DataFrame(A):
        np.testing.assert_array_equal(spd.distance(given_as, np.eye(8)), expected)
    for dtype in torch.float16, torch.bfloat16:
        half = torch.tensor([[1.0, 0.5], [0.5 + torch.finfo(dtype).eps, 1.0]], dtype=dtype)
        assert linalg.logdet(half) == linalg.logdet([half])[0] == pytest.approx(np.log(0.75), abs=0.01)


@pytest.mark.parametrize("solver", [rg.BlockDescent(), rg.LBFGS()], ids=repr)
def test_a_problem_takes_a_float32_target_and_start(solver):
    rng = np.random.default_rng(0)
    data, target = rg.differences(rng.standard_normal((2, 50, 8))), product(rng, 8, np.float32)
    problem = rg.Problem(data, rg.Tyler(), 0.05, 0.1, target)
    first = rg.solve(solver, problem)
    rounded = first.point.matrices.astype(np.float32) * np.float32(1 + 1e-6)
    for start in rounded, rg.Point(rounded):
        assert rg.solve(solver, problem, start=start).cost == pytest.approx(first.cost, abs=1e-9)


def test_metric_learns_prior_may_be_a_float32_product():
    from rgml_numba.metric_learn import ITML_Supervised

    rng = np.random.default_rng(0)
    X, y, A = rng.standard_normal((60, 8)), np.arange(60) % 2, product(rng, 8, np.float32)
    fits = (ITML_Supervised(prior=prior, random_state=0).fit(X, y) for prior in (A, sym(A.astype(np.float64))))
    np.testing.assert_allclose(*(fit.components_ for fit in fits), atol=1e-9)

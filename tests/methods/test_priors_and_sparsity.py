"""SDML, LSML and SCML, ITML's priors and MMC's diagonal reach the minimisers of their own costs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn.covariance import graphical_lasso
from sklearn.datasets import make_spd_matrix
from sklearn.preprocessing import scale

import rgml_numba as rg
from benchmarks import methods_costs as costs
from rgml_numba.methods.shared.separating_directions import _fisher
from tests.data.test_damping import farthest, with_rare_column

PRIOR = make_spd_matrix(13, random_state=0)


@pytest.fixture
def wine(halves):
    (X, y), _ = halves("wine")
    return scale(X) * np.linspace(0.5, 2, 13), y, rg.Pairs(*costs.draw_pairs(y, 300))


def signed_scatter(X, pairs):
    return costs.scatter(X, pairs.similar) - costs.scatter(X, pairs.dissimilar)


def assert_sparse_minimiser(M, S, sparsity):
    """M⁻¹ − S is λ·sign(M) where M is not 0, at most λ where it is, and 0 on the diagonal."""
    penalties, residual, zero = sparsity * (1 - np.eye(len(M))), np.linalg.inv(M) - S, abs(M) < 1e-11
    assert_allclose(residual[~zero], (penalties * np.sign(M))[~zero], atol=1e-4)
    assert np.all(abs(residual[zero]) <= sparsity + 1e-4)


@pytest.mark.parametrize("sparsity", [0, 0.01, 0.1, 100])
@pytest.mark.parametrize("prior", ["identity", PRIOR], ids=["identity", "matrix"])
def test_sdml_meets_the_conditions_of_a_minimum(wine, sparsity, prior):
    X, _, pairs = wine
    metric = rg.fit(rg.SDML(sparsity, 5e-6, prior, tol=1e-12), X, pairs)
    inverse_prior = np.linalg.inv(prior) if prior is PRIOR else np.eye(13)
    assert_sparse_minimiser(
        rg.mahalanobis_matrix(metric), inverse_prior + 5e-6 * signed_scatter(X, pairs), sparsity
    )
    assert metric.solution.gradient_norm < 1e-4


def test_sdml_agrees_with_scikit_learns_graphical_lasso(wine):
    X, _, pairs = wine
    _, expected = graphical_lasso(np.eye(13) + 5e-5 * signed_scatter(X, pairs), 0.01, tol=1e-8, enet_tol=1e-10)
    found = rg.mahalanobis_matrix(rg.fit(rg.SDML(balance=5e-5), X, pairs))
    assert_allclose(found, expected, atol=1e-4)
    assert np.array_equal(abs(found) < 1e-12, expected == 0)


def test_sdml_finds_a_minimiser_that_only_the_penalty_provides():
    X, pairs = [[0.0, 0.0], [1.0, 1.0], [1.0, -1.0]], rg.Pairs([(0, 1)], [(0, 2)])
    # M₀⁻¹ + B is [[1, 2], [2, 1]], so λ has to exceed 1.
    M = rg.mahalanobis_matrix(rg.fit(rg.SDML(1.5, 1.0), X, pairs))
    assert_allclose(np.linalg.inv(M), [[1, 0.5], [0.5, 1]], atol=1e-6)
    with pytest.raises(ValueError, match=r"no minimiser.* lower balance to under 0\.5"):
        rg.fit(rg.SDML(0.9, 1.0), X, pairs)


@pytest.mark.parametrize("gamma", [1, 100])
def test_lsml_ends_where_a_general_minimiser_does(wine, gamma):
    X, _, pairs = wine
    X, fours, weights = X[:, :4], np.hstack([pairs.similar, pairs.dissimilar]), np.arange(300.0) % 4
    metric = rg.fit(rg.LSML(gamma=gamma), X, rg.Quadruplets(fours, weights))
    best = optimize.minimize(lambda L: costs.lsml(L.reshape(4, 4), X, fours, weights, gamma), np.eye(4).ravel())
    assert metric.solution.cost == pytest.approx(costs.lsml(metric.components, X, fours, weights, gamma))
    assert metric.solution.cost == pytest.approx(best.fun, rel=1e-6)


def test_lsml_reads_a_triplet_as_two_pairs_from_its_anchor(wine):
    X, y, _ = wine
    threes = costs.lmnn_triplets(X, y, 1)[1][::9]
    as_fours = rg.fit(rg.LSML(), X, rg.Quadruplets(threes[:, [0, 1, 0, 2]]))
    assert np.array_equal(rg.fit(rg.LSML(), X, rg.Triplets(threes)).components, as_fours.components)


@pytest.mark.parametrize("kind", [rg.ITML, rg.LSML])
def test_a_prior_is_a_change_of_coordinates(wine, kind):
    X, _, pairs = wine
    y = pairs if kind is rg.ITML else rg.Quadruplets(np.hstack([pairs.similar, pairs.dissimilar]))
    options, root = {"bounds": (5, 60)} if kind is rg.ITML else {}, np.linalg.cholesky(PRIOR)
    expected = root @ rg.mahalanobis_matrix(rg.fit(kind(tol=1e-11, **options), X @ root, y)) @ root.T
    for prior in (PRIOR, rg.Metric(root.T, np.zeros(13))):
        assert_allclose(
            rg.mahalanobis_matrix(rg.fit(kind(prior, tol=1e-11, **options), X, y)), expected, atol=1e-4
        )


@pytest.mark.parametrize("kind", [rg.ITML, rg.LSML, rg.SDML])
@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (np.eye(4), "same 13 features"),
        (np.triu(PRIOR), "symmetric"),
        (-PRIOR, "positive definite"),
        (rg.Metric(np.eye(2, 13), np.zeros(13)), "positive definite"),
        (3, "prior must be"),
    ],
)
def test_a_bad_prior_is_named(wine, kind, prior, cause):
    with pytest.raises(ValueError, match=cause):
        rg.fit(kind(prior=prior), *wine[:2])


def test_itml_keeps_hard_bounds_or_says_that_it_cannot(wine):
    X, _, pairs = wine
    few, method = rg.Pairs(pairs.similar[:8], pairs.dissimilar[:8]), rg.ITML(gamma=np.inf, bounds=(5, 60))
    L = rg.fit(method, X, few).components
    assert costs.squared(L, X, few.similar).max() == pytest.approx(5, rel=1e-3)
    assert costs.squared(L, X, few.dissimilar).min() == pytest.approx(60, rel=1e-3)
    with pytest.warns(rg.ConvergenceWarning, match="stalled"):
        rg.fit(method, X, rg.Pairs(few.similar, few.similar))


def test_diagonal_mmc_has_no_duality_gap(wine):
    X, _, pairs = wine
    L = rg.fit(rg.MMC(diagonal=True), X, pairs).components
    assert np.array_equal(L, np.diag(L.diagonal()))
    pulls = costs.scatter(X, pairs.dissimilar, 1 / np.sqrt(costs.squared(L, X, pairs.dissimilar)))
    largest = np.max(pulls.diagonal() / costs.scatter(X, pairs.similar).diagonal())
    assert costs.mmc(L, X, pairs.similar, pairs.dissimilar) == pytest.approx(1 / largest, rel=1e-4)


@pytest.mark.parametrize("beta", [1e-5, 0.03])
def test_scml_nears_the_minimum_of_its_linear_programme(wine, beta):
    X, y, _ = wine
    threes, basis = costs.lmnn_triplets(X, y, 9)[1][::91], np.random.default_rng(0).normal(size=(8, 13))
    basis /= np.linalg.norm(basis, axis=1, keepdims=True)
    near, far = (((X[threes[:, 0]] - X[threes[:, end]]) @ basis.T) ** 2 for end in (1, 2))
    prices = np.concatenate([np.full(8, beta), np.full(len(threes), 1 / len(threes))])
    best = optimize.linprog(
        prices, sparse.hstack([near - far, -sparse.eye(len(threes))]), -np.ones(len(threes))
    )
    metric = rg.fit(rg.SCML(beta, basis), X, rg.Triplets(threes))
    assert metric.solution.cost == pytest.approx(costs.scml(metric.components, X, threes, beta))
    assert metric.solution.cost == pytest.approx(best.fun, rel=0.01)


@pytest.mark.parametrize("basis", ["lda", "triplets"])
def test_scml_drops_directions_as_beta_grows(wine, basis):
    X, y, _ = wine
    ranks = [np.linalg.matrix_rank(rg.fit(rg.SCML(beta, basis), X, y).components, 0.01) for beta in (1e-5, 0.3)]
    assert ranks[1] < ranks[0]
    with pytest.raises(ValueError, match="worth beta"):
        rg.fit(rg.SCML(1e6, basis), X, y)


@pytest.mark.parametrize("p", [5, 30])
def test_a_region_gives_fishers_direction_whether_or_not_it_has_more_rows_than_columns(p):
    first, second = region = np.random.default_rng(0).normal(size=(2, 10, p))
    within = (np.cov(first.T, bias=True) + np.cov(second.T, bias=True)) / 2 + 0.01 * np.eye(p)
    ratios = _fisher(region)[0] / np.linalg.solve(within, first.mean(axis=0) - second.mean(axis=0))
    assert_allclose(ratios, ratios[0])


@pytest.mark.parametrize("method", [rg.ITML, rg.LSML, rg.SDML])
def test_the_scm_prior_throws_no_row_far_for_a_rare_value(method):
    X, y = with_rare_column()
    assert farthest(rg.fit(method(prior="scm"), X, y), X, k=5) < 2.5

"""Each classical method reaches the solution of its own problem, checked in the features' coordinates."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.preprocessing import scale

import rgml_numba as rg
from benchmarks import methods_costs as costs
from benchmarks.methods_costs import scatter
from rgml_numba.solvers.semidefinite import minimise


@pytest.fixture
def wine(halves):
    (X, y), _ = halves("wine")
    return X, y, rg.Pairs(*costs.draw_pairs(y, 300))


def assert_same_metric(L, M, tolerance):
    assert_allclose(linalg.eigvalsh(L.T @ L, M), 1, atol=tolerance)


def towards(target):
    """A stage whose cost is the squared distance from M to a matrix."""
    return lambda L: (np.sum((L.T @ L - target) ** 2), 2 * (L.T @ L - target)), 1e-12


def test_euclidean_changes_nothing(wine):
    X, y, _ = wine
    assert np.array_equal(rg.transform(rg.fit(rg.Euclidean(), X, y), X), X)


def test_scm_whitens_all_rows_with_or_without_labels(wine):
    X, y, _ = wine
    metric = rg.fit(rg.SCM(), X)
    assert_allclose(np.cov(rg.transform(metric, X).T, bias=True), np.eye(13), atol=1e-12)
    assert np.array_equal(metric.components, rg.fit(rg.SCM(), X, y).components)


def test_scm_weights_count_as_repeats(wine):
    X, _, _ = wine
    counts = np.arange(len(X)) % 4
    repeated = rg.mahalanobis_matrix(rg.fit(rg.SCM(), np.repeat(X, counts, axis=0)))
    assert_same_metric(rg.fit(rg.SCM(), X, sample_weight=counts).components, repeated, 1e-9)


def test_gmml_midpoint_zeroes_its_gradient(wine):
    X, _, pairs = wine
    M = rg.mahalanobis_matrix(rg.fit(rg.GMML(t=0.5), X, pairs))
    assert_allclose(linalg.eigvalsh(M @ scatter(X, pairs.similar) @ M, scatter(X, pairs.dissimilar)), 1, 1e-7)


@pytest.mark.parametrize("t", [0, 0.3, 1])
@pytest.mark.parametrize("regularization", [0, 0.5])
def test_gmml_follows_the_geodesic_on_columns_of_any_scale(wine, t, regularization):
    X, _, pairs = wine
    X = X[:, :5] * [1, 1e-7, 1e7, 1e-3, 1e4]
    L = rg.fit(rg.GMML(t, regularization), X, pairs).components
    ridge = regularization * np.diag(X.var(axis=0))
    with mpmath.workdps(150):
        S, D = (mpmath.matrix(scatter(X, part) / 300 + ridge) for part in (pairs.similar, pairs.dissimilar))
        R = mpmath.cholesky(S).T
        values, vectors = mpmath.eigsy(R * (D + D.T) / 2 * R.T)
        root = R**-1 * vectors * mpmath.diag([value ** (t / 2) for value in values])
        relative = np.array((root**-1 * mpmath.matrix(L.T)).tolist(), dtype=float)
    assert_allclose(relative @ relative.T, np.eye(5), atol=1e-5)


def test_gmml_from_labels_uses_every_pair(wine):
    X, y, _ = wine
    rows = np.concatenate([np.flatnonzero(y == k)[:20] for k in range(3)])
    X, y, pairs = X[rows], y[rows], np.column_stack(np.triu_indices(60, 1))
    same = y[pairs[:, 0]] == y[pairs[:, 1]]
    expected = rg.mahalanobis_matrix(rg.fit(rg.GMML(t=0.4), X, rg.Pairs(pairs[same], pairs[~same])))
    assert_same_metric(rg.fit(rg.GMML(t=0.4), X, y).components, expected, 1e-8)


@pytest.mark.parametrize("t", [0, 1])
def test_sampled_pairs_follow_the_classes_and_weights(wine, t):
    X, y, _ = wine
    X, weights = X[:, [0, 6, 9]], np.where(y == 0, 4.0, 1.0) * (1 + np.arange(len(y)) % 3)
    exact = rg.mahalanobis_matrix(rg.fit(rg.GMML(t), X, y, sample_weight=weights))
    assert_same_metric(rg.fit(rg.GMML(t, n_pairs=100_000), X, y, sample_weight=weights).components, exact, 0.03)


@pytest.mark.parametrize("prior", ["identity", "scm"])
def test_itml_is_stationary(wine, prior):
    X, _, pairs = wine
    assert_itml_is_stationary(X, pairs, prior)


def test_itml_is_stationary_with_more_columns_than_rows(wine):
    X, y, _ = wine
    assert_itml_is_stationary(X[:9], rg.Pairs(*costs.draw_pairs(y[:9], 8)), "identity")


def assert_itml_is_stationary(X, pairs, prior):
    L = rg.fit(rg.ITML(prior, gamma=2, bounds=(5, 60), tol=1e-11), X, pairs).components
    gradient = np.eye(13) if prior == "identity" else np.cov(X.T, bias=True)
    for part, bound, keep in ((pairs.similar, 5, np.maximum), (pairs.dissimilar, 60, np.minimum)):
        gradient += 2 * scatter(X, part, keep(1 / bound - 1 / costs.squared(L, X, part), 0))
    assert_allclose(L @ gradient @ L.T, np.eye(13), atol=1e-3)


def test_itml_keeps_a_prior_that_meets_every_bound(wine):
    X, _, pairs = wine
    metric = rg.fit(rg.ITML(bounds=(1e8, 1e-3)), X / X.std(axis=0), pairs)
    assert_same_metric(metric.components, np.eye(13), 1e-4)


def test_itml_reports_its_cost(wine):
    X, _, pairs = wine
    metric = rg.fit(rg.ITML(bounds=(5, 60)), X, pairs)
    expected = costs.itml(metric.components, X, pairs.similar, pairs.dissimilar, (5, 60))
    assert metric.solution.cost == pytest.approx(expected)


def test_mmc_has_no_duality_gap(wine):
    X, _, pairs = wine
    metric = rg.fit(rg.MMC(), X, pairs)
    distances = np.sqrt(costs.squared(metric.components, X, pairs.dissimilar))
    assert distances.mean() == pytest.approx(1)
    # By Cauchy and Schwarz, no metric costs less than 1 over this eigenvalue.
    largest = linalg.eigvalsh(scatter(X, pairs.dissimilar, 1 / distances), scatter(X, pairs.similar))[-1]
    cost = costs.mmc(metric.components, X, pairs.similar, pairs.dissimilar)
    assert cost == pytest.approx(1 / largest, rel=1e-4)
    assert metric.solution.cost == pytest.approx(-1 / cost)


def relaxed_minimum(X, triplets, pull_terms):
    """A lower bound on the large-margin cost in the plane: a linear programme, with vᵀMv ≥ 0 for 2,000 v."""
    angles = np.linspace(0, np.pi, 2000)
    near, far = (terms(X[triplets[:, 0]] - X[triplets[:, end]]) for end in (1, 2))
    cone = terms(np.column_stack([np.cos(angles), np.sin(angles)]))
    return optimize.linprog(
        0.5 * np.concatenate([pull_terms, np.ones(len(triplets))]),
        sparse.bmat(
            [[sparse.csr_array(near - far), -sparse.eye(len(triplets))], [sparse.csr_array(-cone), None]]
        ),
        np.concatenate([-np.ones(len(triplets)), np.zeros(len(cone))]),
        bounds=[(None, None)] * 3 + [(0, None)] * len(triplets),
    ).fun


def terms(V):
    return np.column_stack([V[:, 0] ** 2, 2 * V[:, 0] * V[:, 1], V[:, 1] ** 2])


@pytest.mark.parametrize("columns", [[0, 6], [1, 12]])
@pytest.mark.parametrize("given", ["labels", "triplets"])
def test_large_margin_cost_meets_a_lower_bound(wine, columns, given):
    X, y, _ = wine
    X, y = scale(X[:40, columns]) + np.random.default_rng(0).normal(0, 1e-3, (40, 2)), y[:40]
    targets, triplets = costs.lmnn_triplets(X, y, 2)
    if given == "labels":
        metric, pull = rg.fit(rg.LMNN(2), X, y), terms(X[targets[:, 0]] - X[targets[:, 1]]).sum(axis=0)
        assert metric.solution.cost == pytest.approx(costs.lmnn(metric.components, X, y, 2))
    else:
        metric = rg.fit(rg.LMNN(), X, rg.Triplets(triplets))
        pull = terms(X[triplets[:, 0]] - X[triplets[:, 1]]).sum(axis=0) / len(X)
    assert metric.solution.cost == pytest.approx(relaxed_minimum(X, triplets, pull), rel=1e-4)


def test_large_margin_fit_does_not_jump_to_the_zero_map():
    # The hinge is off at the start, so the cost is linear in M there. It is least where 9M − M = 1.
    metric = rg.fit(rg.LMNN(), [[0.0], [1.0], [3.0]], rg.Triplets([[0, 1, 2]]))
    assert rg.mahalanobis_matrix(metric)[0, 0] == pytest.approx(1 / 8, rel=0.01)


def test_a_later_stage_revives_a_direction_that_died():
    L, _ = minimise([towards(np.diag([2.0, -1.0])), towards(np.eye(2))], np.diag([1.0, 0.0]), 200)
    assert_allclose(L.T @ L, np.eye(2), atol=1e-5)


def test_lmnn_reaches_one_cost_from_any_start(wine):
    X, y, _ = wine
    starts = [None, rg.fit(rg.SCM(), X), rg.fit(rg.LMNN(n_components=1), X, y)]
    found = [rg.fit(rg.LMNN(), X, y, start=start).solution.cost for start in starts]
    assert_allclose(found, found[0], rtol=1e-3)


@pytest.mark.parametrize("n_components", [None, 2])
def test_nca_ends_below_scikit_learn(halves, n_components):
    (X, y), _ = halves("vehicle")
    X = scale(X)
    metric = rg.fit(rg.NCA(n_components), X, y)
    theirs = NeighborhoodComponentsAnalysis(n_components).fit(X, y).components_
    assert metric.solution.cost == pytest.approx(costs.nca(metric.components, X, y))
    assert metric.solution.cost < costs.nca(theirs, X, y)


def test_solver_finds_the_nearest_semidefinite_matrix():
    start = np.random.default_rng(0).normal(size=(3, 3))
    L, solution = minimise([towards(np.diag([3.0, 1.0, -2.0]))], start, 200)
    assert solution.converged
    assert_allclose(L.T @ L, np.diag([3.0, 1.0, 0.0]), atol=1e-5)


def test_solver_says_when_no_step_helps():
    _, solution = minimise([(lambda L: (np.sum(L**2), -np.eye(2)), 1e-9)], np.eye(2), 200)
    assert solution.status is rg.Status.STALLED

import pickle
import tracemalloc

import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.core.limits import MAX_MEMORY
from rgml_numba.evaluation import knn_error

LOSSES = [rg.Gaussian(), rg.Tyler()]


@pytest.fixture
def wine(halves):
    return halves("wine")[0]


def gap(first, second):
    """The Riemannian distance between two Mahalanobis matrices."""
    ratios = np.linalg.svd(first.components @ np.linalg.inv(second.components), compute_uv=False)
    return 2 * np.linalg.norm(np.log(ratios))


@pytest.mark.parametrize("solver", [rg.BlockDescent(), rg.GradientDescent()], ids=repr)
@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_without_a_ridge_fit_solves_the_papers_problem(wine, loss, solver):
    metric = rg.fit(rg.RGML(loss, ridge=0, n_pairs=450, solver=solver), *wine, seed=5)
    problem, point = rg.Problem(rg.sample_differences(*wine, 450, seed=5), loss), metric.solution.point
    assert rg.norm(rg.manifold(problem), point, rg.gradient(problem, point)) <= 1e-6
    assert metric.solution.cost == pytest.approx(rg.cost(problem, point), abs=1e-9)
    np.testing.assert_allclose(metric.components @ point.center @ metric.components.T, np.eye(13), atol=1e-9)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_the_ridges_target_is_the_within_scatter_plus_a_little_of_the_total(wine, loss):
    X, y = wine
    within = sum(np.mean(y == k) * np.cov(X[y == k].T, bias=True) for k in range(3))
    target = within + 1e-3 * np.cov(X.T, bias=True)
    problem, metric = (
        rg.Problem(rg.sample_differences(X, y, 3000), loss, 0.05, 0.02, target),
        rg.fit(rg.RGML(loss, n_pairs=3000), X, y),
    )
    assert metric.solution.cost == pytest.approx(rg.solve(rg.BlockDescent(), problem).cost, abs=1e-9)


def test_transform_gives_the_learned_distance(wine):
    X, metric = wine[0], rg.fit(rg.RGML(), *wine)
    Z, s = rg.transform(metric, X), X[0] - X[1]
    np.testing.assert_allclose(Z, (X - metric.offset) @ metric.components.T)
    assert np.sum((Z[0] - Z[1]) ** 2) == pytest.approx(s @ rg.mahalanobis_matrix(metric) @ s)


def test_a_metric_is_a_value(wine):
    metric = rg.fit(rg.RGML(), *wine)
    copy = pickle.loads(pickle.dumps(metric))
    assert copy == metric != rg.fit(rg.RGML(), *wine, seed=1)
    assert not any(a.flags.writeable for m in (metric, copy) for a in (m.components, m.offset))


def test_stopping_short_warns(wine):
    with pytest.warns(rg.ConvergenceWarning, match="RGML did not converge") as caught:
        assert rg.fit(rg.RGML(max_iter=1), *wine).solution.status == "max_iter"
    assert caught[0].filename == __file__


def test_a_warm_start_saves_iterations_and_changes_nothing(wine):
    earlier, method = rg.fit(rg.RGML(), *wine), rg.RGML(lam=0.051)
    cold, warm = rg.fit(method, *wine), rg.fit(method, *wine, start=earlier)
    assert warm.solution.iterations <= 0.6 * cold.solution.iterations
    assert gap(cold, warm) < 1e-4


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
@pytest.mark.parametrize("other", [rg.Euclidean(), rg.RGML(rg.Huber()), rg.LMNN(n_components=2)], ids=repr)
def test_any_metric_can_be_the_start(wine, loss, other):
    X, y = wine
    start = rg.fit(other, X[y < 2], y[y < 2])
    assert gap(rg.fit(rg.RGML(loss), 1e9 * X, y, start=start), rg.fit(rg.RGML(loss), 1e9 * X, y)) < 1e-4


def test_weights_of_zero_remove_rows_and_their_scale_is_irrelevant(wine):
    X, y = wine
    weights = np.arange(len(y)) % 3 * 1.0
    kept, metric = weights > 0, rg.fit(rg.RGML(), X, y, sample_weight=weights)
    assert gap(metric, rg.fit(rg.RGML(), X[kept], y[kept], sample_weight=1e200 * weights[kept])) < 1e-9
    assert rg.fit(rg.RGML(), X, y, sample_weight=np.full(len(y), 3)) == rg.fit(rg.RGML(), X, y)


@pytest.mark.parametrize("alpha", [0.3, 1.0])
def test_shrinkage_moves_toward_the_variances(wine, alpha):
    metric, D = rg.fit(rg.RGML(shrinkage=alpha), *wine), wine[0].var(axis=0)
    A = metric.solution.point.center
    shrunk = (1 - alpha) * A + alpha * np.mean(A.diagonal() / D) * np.diag(D)
    np.testing.assert_allclose(metric.components @ shrunk @ metric.components.T, np.eye(13), atol=1e-9)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_stretch_lengthens_by_the_scatter_of_the_centres_at_the_datas_scale(loss):
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    X = 50 * (rng.normal(size=(4000, 3)) + np.outer(y, [4, 0, 0]))
    plain, stretched = (rg.fit(rg.RGML(loss, stretch=s), X, y).components for s in (0, 2))
    np.testing.assert_allclose(
        np.linalg.svd(stretched @ np.linalg.inv(plain))[1] ** 2, [1 + 2 * 4, 1, 1], rtol=0.1
    )


def test_components_follow_the_centres_and_then_the_differences_in_shape():
    rng, y = np.random.default_rng(0), np.arange(3000) % 2
    X = rng.normal(size=(3000, 5))
    X[:, 3] += 5 * y
    X[:, 1] *= 1 + 3 * y
    L = rg.fit(rg.RGML(n_components=2), X, y).components
    assert L.shape == (2, 5)
    assert L.argmax(axis=1).tolist() == np.abs(L).argmax(axis=1).tolist() == [3, 1]
    assert gap(rg.fit(rg.RGML(n_components=5), X, y), rg.fit(rg.RGML(), X, y)) < 1e-9


def test_normalize_gives_unit_rows(wine):
    Z = rg.transform(rg.fit(rg.RGML(normalize=True), *wine), wine[0])
    np.testing.assert_allclose(np.linalg.norm(Z, axis=1), 1)


def test_class_metrics_whiten_their_own_class(wine):
    metric = rg.fit(rg.RGML(), wine[0], np.array(["x", "y", "z"])[wine[1]])
    local = rg.class_metrics(metric)
    assert list(local) == ["x", "y", "z"]
    L = local["y"].components
    np.testing.assert_allclose(L @ metric.solution.point.classes[1] @ L.T, np.eye(13), atol=1e-9)
    with pytest.raises(ValueError, match="no class matrices"):
        rg.class_metrics(rg.fit(rg.SCM(), *wine))


def test_the_pooled_covariance_refuses_too_many_features():
    with pytest.raises(ValueError, match="4,097 features are past the limit"):
        rg.pooled_covariance(np.eye(3, 4097))


def test_the_pooled_covariance_shrugs_off_outliers():
    rng, truth = np.random.default_rng(0), np.array([[4.0, 1, 0], [1, 2, 0], [0, 0, 1]])
    X = rng.multivariate_normal(np.zeros(3), truth, 6000)
    X[:60] = 1e4 * rng.normal(size=(60, 3))
    np.testing.assert_allclose(rg.pooled_covariance(X, np.arange(6000) % 3), truth, atol=0.3)


def test_pairs_and_partly_labelled_rows_teach_a_useful_metric(halves):
    (X, y), (X_test, y_test) = halves("wine")
    pairs = np.random.default_rng(0).integers(len(y), size=(900, 2))
    similar, some = pairs[y[pairs[:, 0]] == y[pairs[:, 1]]], np.where(np.arange(len(y)) % 4, y, -1)
    for supervision in rg.Pairs(similar, []), rg.PartlyLabelled(some, unlabelled=-1):
        metric = rg.fit(rg.RGML(), X, supervision)
        assert knn_error(rg.transform(metric, X_test), y_test, rg.transform(metric, X), y) < 0.06


def test_given_pairs_are_one_class_of_their_differences():
    rng = np.random.default_rng(0)
    X, pairs = rng.normal(size=(40, 3)), rng.integers(40, size=(200, 2))
    expected = rg.solve(rg.BlockDescent(), rg.Problem(rg.differences([np.subtract(*X[pairs.T])]), rg.Tyler()))
    metric = rg.fit(rg.RGML(ridge=0), X, rg.Pairs(pairs, []))
    np.testing.assert_allclose(metric.solution.point.center, expected.point.center, atol=1e-5)


def test_pairs_and_lone_rows_need_no_room_for_a_matrix_each():
    rng, count = np.random.default_rng(0), 15_000
    X, method = rng.normal(size=(count, 200)), rg.RGML(rg.Gaussian())
    assert 32 * count * 200**2 > MAX_MEMORY
    assert rg.fit(method, X, rg.Pairs(rng.integers(count, size=(count, 2)), [])).solution.converged
    assert len(rg.fit(method, X, np.maximum(0, np.arange(count) - 999)).set_aside.classes) == count - 1000


@pytest.mark.parametrize(("n", "count", "share"), [(200_000, 2, 0.5), (1_000_000, 100, 1)])
def test_a_large_memory_mapped_table_is_not_copied(tmp_path, n, count, share):
    X = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", np.float32, (n, 64))
    X[:] = np.random.default_rng(0).random(X.shape, np.float32)
    y = np.arange(n) % count
    # A smaller table would take other kernels, and leave these to be compiled while memory is traced.
    rg.fit(rg.RGML(), X, y)
    tracemalloc.start()
    rg.fit(rg.RGML(), X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < share * X.nbytes


def with_cell(X, value):
    X = X.astype(object if isinstance(value, str) else float)
    X[7, 2] = value
    return X


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: rg.fit(rg.RGML(), with_cell(X, np.nan), y), "NaN at row 7, column 2"),
        (lambda X, y: rg.fit(rg.RGML(), with_cell(X, -np.inf), y), "infinity at row 7, column 2"),
        (lambda X, y: rg.fit(rg.RGML(), with_cell(X, "n/a"), y), "'n/a'.*row 7, column 2"),
        (lambda X, y: rg.fit(rg.RGML(), X + 0j, y), "real numbers"),
        (lambda X, y: rg.fit(rg.RGML(), X * 1e200, y), "overflow"),
        (lambda X, y: rg.fit(rg.RGML(), X * 1e-200, y), "underflow"),
        (lambda X, y: rg.fit(rg.RGML(), X[:, 0], y), "2-dimensional"),
        (lambda X, y: rg.fit(rg.RGML(), X[:0], y[:0]), "empty"),
        (lambda X, y: rg.fit(rg.RGML(), X, y[1:]), "89 rows but y has 88"),
        (lambda X, y: rg.fit(rg.RGML(), X), "one label per row"),
        (lambda X, y: rg.fit(rg.RGML(), X, np.where(np.arange(89) == 4, np.nan, y)), "missing label.*row 4"),
        (lambda X, y: rg.fit(rg.RGML(), X, np.arange(89)), "no usable pair"),
        (lambda X, y: rg.fit(rg.RGML(), 0 * X, y), "no usable pair"),
        (lambda X, y: rg.fit(rg.RGML(), X[:1], y[:1]), "no usable pair"),
        (lambda X, y: rg.fit(rg.RGML(n_pairs=2), X, y), "each of the 3 classes needs a pair"),
        (lambda X, y: rg.fit(rg.RGML(n_components=14), X, y), "only 13 columns"),
        (lambda X, y: rg.fit(rg.RGML(), X, y, sample_weight=-y), "negative at row"),
        (lambda X, y: rg.fit(rg.RGML(), X, y, seed=-1), "seed"),
        (lambda X, y: rg.fit(rg.RGML(), X, y, start=rg.fit(rg.RGML(), X[:, :3], y)), "3 columns, but X has 13"),
        (lambda X, y: rg.fit(rg.RGML, X, y), "must be a method"),
        (lambda X, y: rg.transform(rg.fit(rg.RGML(), X, y), X[:, :3]), "3 columns"),
        (lambda X, y: rg.RGML(lam=-1), "lam"),
        (lambda X, y: rg.RGML(shrinkage=1.5), "shrinkage must be at most 1"),
        (lambda X, y: rg.fit(rg.RGML(n_pairs=10**12), X, y), "would need .* GiB"),
        (lambda X, y: rg.fit(rg.RGML(), np.broadcast_to(0.0, (9000, 9000)), np.arange(9000) % 9), "GiB.*4,096"),
    ],
)
def test_bad_input_names_its_cause(wine, call, message):
    with pytest.raises(ValueError, match=message):
        call(*wine)


@pytest.mark.parametrize("decades", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("loss", [rg.Gaussian(), rg.Tyler()], ids=repr)
def test_a_start_in_other_units_does_not_change_the_result(halves, loss, decades):
    (X, y), _ = halves("wine")
    scaled = X * np.logspace(-decades, decades, 13)
    expected = rg.transform(rg.fit(rg.RGML(loss), scaled, y), scaled)
    for start in rg.fit(rg.Euclidean(), X, y), rg.fit(rg.RGML(loss), X, y):
        found = rg.transform(rg.fit(rg.RGML(loss), scaled, y, start=start), scaled)
        np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


def test_the_papers_problem_on_flat_classes_points_to_the_ridge(halves):
    (X, y), _ = halves("digits")
    # Rounding decides whether the solver has a last point to give. These tests raise that warning.
    with pytest.raises((ValueError, rg.ConvergenceWarning), match=r"in a subspace.*use a positive ridge"):
        rg.fit(rg.RGML(ridge=0), X, y)


def test_a_value_of_the_wrong_kind_is_refused_by_its_name(halves):
    (X, y), _ = halves("iris")
    with pytest.raises(ValueError, match=r"not a Classifier: pass its \.metric$"):
        rg.class_metrics(rg.fit(rg.NoiseAware(), X, y))
    with pytest.raises(ValueError, match=r"not a GMML$"):
        rg.pooled_covariance(X, y, rg.GMML())
    with pytest.raises(ValueError, match=r"not a PartlyLabelled, which is not supported here$"):
        rg.fit(rg.NoiseAware(), X, rg.PartlyLabelled(y))
    with pytest.raises(ValueError, match="subsets must hold"):
        rg.fit_many(rg.RGML(), X, y, 5)

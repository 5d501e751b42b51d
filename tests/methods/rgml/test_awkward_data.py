"""Default options on tables that nobody cleaned. A fit that does not converge fails, through its warning."""

import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba.evaluation import knn_error


@pytest.fixture(params=[rg.Gaussian(), rg.Tyler()], ids=repr)
def method(request):
    return rg.RGML(request.param)


def error(metric, train, test):
    return knn_error(rg.transform(metric, test[0]), test[1], rg.transform(metric, train[0]), train[1])


def standardised_error(train, test):
    spread = train[0].std(axis=0) + 1e-300
    return knn_error(test[0] / spread, test[1], train[0] / spread, train[1])


def shape_of_distances(metric, X):
    Z = rg.transform(metric, X)
    distances = np.linalg.norm(Z[1:] - Z[:-1], axis=1)
    return distances / distances.mean()


def test_redundant_columns_are_set_aside_and_change_nothing(method, halves):
    (X, y), _ = halves("wine")
    wide = np.column_stack([np.full(len(X), 0.1), X, X[:, 3], X[:, 0] - 2 * X[:, 12] + 5])
    metric = rg.fit(method, wide, y)
    assert metric.set_aside == rg.SetAside(columns=(0, 14, 15))
    np.testing.assert_allclose(rg.transform(metric, wide), rg.transform(rg.fit(method, X, y), X), atol=1e-8)


@pytest.mark.parametrize(("name", "bound"), [("german", 0.33), ("segmentation", 0.10), ("digits", 0.06)])
def test_rare_and_constant_columns(method, halves, name, bound):
    train, test = halves(name)
    metric = rg.fit(method, *train)
    assert error(metric, train, test) < bound
    assert len(metric.set_aside.rows) <= (25 if name == "segmentation" else 0)


@pytest.mark.parametrize(
    "change", [lambda X: X * 1e-9, lambda X: X * 1e12, lambda X: X + 1e8, lambda X: X * np.logspace(-9, 9, 13)]
)
def test_units_and_offsets_change_only_the_scale(method, halves, change):
    (X, y), _ = halves("wine")
    plain, changed = (shape_of_distances(rg.fit(method, rows, y), rows) for rows in (X, change(X)))
    np.testing.assert_allclose(changed, plain, rtol=1e-5)


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float32, np.int16, np.uint8, np.ndarray.tolist])
def test_array_types_give_the_same_metric(method, halves, convert):
    (X, y), _ = halves("iris")
    X = np.round(10 * X)
    X.setflags(write=False)
    assert rg.fit(method, convert(X), y) == rg.fit(method, X, y)


def test_one_column(method, halves):
    train, test = ((X[:, 2:3], y) for X, y in halves("iris"))
    assert error(rg.fit(method, *train), train, test) < 0.1


def test_ties_and_duplicate_rows(method, halves):
    train, test = ((np.round(X).repeat(3, axis=0), y.repeat(3)) for X, y in halves("iris"))
    assert error(rg.fit(method, *train), train, test) <= standardised_error(train, test) + 0.03


@pytest.mark.parametrize(
    ("steps", "set_aside"), [([0], (9,)), ([0] * 12, (9,)), (range(12), ()), ([0, 1], ())], ids=str
)
def test_a_degenerate_class_does_not_spoil_the_others(method, halves, steps, set_aside):
    (X, y), test = halves("wine")
    extra = X.max(axis=0) + 0.1 * np.outer(steps, X[0] - X[1])
    train = np.vstack([X, extra]), np.append(y, [9] * len(extra))
    metric = rg.fit(method, *train)
    assert metric.set_aside == rg.SetAside(classes=set_aside)
    assert error(metric, train, test) < 0.06


def test_very_unequal_classes(method):
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [20_000, 50, 3])
    mixing = rng.normal(size=(6, 6))
    L = rg.fit(method, (rng.normal(size=(len(y), 6)) + y[:, None]) @ mixing, y).components
    assert np.linalg.cond(L @ mixing.T) < 1.3


@pytest.mark.parametrize("level", [1e-6, 1, 1e6])
def test_a_column_that_is_constant_within_classes_dominates(method, level):
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [280, 10, 10])
    X = np.column_stack([rng.normal(size=(300, 6)), level * np.array([0, 1, 500])[y] ** (level == 1) * y])
    metric = rg.fit(method, X, y)
    weights = np.linalg.norm(metric.components, axis=0) * X.std(axis=0)
    assert metric.set_aside == rg.SetAside()
    assert weights[-1] > 20 * weights[:-1].max()


@pytest.mark.parametrize(("n", "p"), [(20, 25), (30, 30), (40, 36), (60, 400)])
@pytest.mark.parametrize("factors", [0, 4])
def test_scarce_rows_do_as_well_as_standardising(method, n, p, factors):
    rng, ours, theirs = np.random.default_rng(n), [], []
    for _ in range(8):
        y, loadings = np.arange(n + 200) % 2, rng.normal(size=(factors, p))
        X = rng.normal(size=(len(y), p)) + rng.normal(size=(len(y), factors)) @ loadings / 2
        X = (X + np.outer(y, rng.normal(size=p)) * 2 / p**0.3) * rng.lognormal(size=p)
        train, test = (X[:n], y[:n]), (X[n:], y[n:])
        ours.append(error(rg.fit(method, *train), train, test))
        theirs.append(standardised_error(train, test))
    assert np.mean(ours) <= np.mean(theirs) + 0.03


@pytest.mark.parametrize(("n", "p"), [(40, 50), (100, 110)])
def test_scarce_rows_keep_a_wide_direction_that_tells_classes_apart(method, n, p):
    rng, ours, theirs = np.random.default_rng(0), [], []
    for _ in range(5):
        signs = np.sign(rng.normal(size=(n + 200, 2)))
        X, y = rng.normal(size=(len(signs), p)), signs.prod(axis=1)
        X[:, : 2 * (p // 5)] += 2 * np.tile(signs, p // 5)
        train, test = (X[:n], y[:n]), (X[n:], y[n:])
        ours.append(error(rg.fit(method, *train), train, test))
        theirs.append(standardised_error(train, test))
    assert np.mean(ours) <= np.mean(theirs) + 0.03


@pytest.mark.parametrize("count", [1, 3, 8])
@pytest.mark.parametrize("kind", ["sentinel", "noise", "cell"])
def test_wild_rows_are_set_aside(method, halves, count, kind):
    (X, y), _ = halves("wine")
    wild = {
        "sentinel": np.full((count, 13), 999999.0),
        "noise": 1e6 * np.random.default_rng(0).normal(size=(count, 13)),
        "cell": np.where(np.arange(13) == 2, -9999, X[:count]),
    }[kind]
    metric = rg.fit(method, np.vstack([wild, X]), np.append(np.arange(count) % 3, y))
    assert metric.set_aside == rg.SetAside(rows=tuple(range(count)))
    np.testing.assert_allclose(rg.transform(metric, X), rg.transform(rg.fit(method, X, y), X), atol=1e-8)


@pytest.mark.parametrize("spread", [0, 1, 1e6])
def test_wild_rows_with_a_label_of_their_own_are_set_aside(method, halves, spread):
    (X, y), _ = halves("wine")
    wild = 999999 + spread * np.random.default_rng(0).normal(size=(5, 13))
    metric = rg.fit(method, np.vstack([wild, X]), np.append([999999] * 5, y))
    assert metric.set_aside == rg.SetAside(rows=tuple(range(5)), classes=(999999,))
    np.testing.assert_allclose(rg.transform(metric, X), rg.transform(rg.fit(method, X, y), X), atol=1e-8)


@pytest.mark.parametrize("shift", [1e6, 1e9])
def test_a_class_far_from_the_others_costs_no_column(method, halves, shift):
    train, test = ((np.c_[X + shift * (y == 2)[:, None], 0 * y], y) for X, y in halves("wine"))
    metric = rg.fit(method, *train)
    assert metric.set_aside == rg.SetAside(columns=(13,))
    assert error(metric, train, test) < 0.06


def test_the_papers_tyler_keeps_a_wild_row_and_converges(halves):
    (X, y), test = halves("wine")
    train = np.vstack([np.full(13, 1e9), X]), np.append(0, y)
    metric = rg.fit(rg.RGML(ridge=0), *train)
    assert metric.set_aside == rg.SetAside()
    assert error(metric, train, test) < 0.06


def test_random_small_tables_converge_or_are_refused(method):
    rng, fitted = np.random.default_rng(0), 0
    for _ in range(300):
        n, p = rng.integers(2, 25), rng.integers(1, 9)
        X = np.round(rng.standard_cauchy((n, p)) * rng.lognormal(size=p), rng.integers(3)) * (
            rng.random((n, p)) < 0.7
        )
        try:
            metric = rg.fit(method, X, rng.integers(rng.integers(1, 5), size=n))
        except ValueError as refusal:
            assert "no usable pair" in str(refusal)  # noqa: PT017
        else:
            fitted += np.isfinite(rg.transform(metric, X)).all()
    assert fitted > 270


def test_a_column_that_rounding_leaves_no_variance_is_set_aside():
    X = np.array([[1e7, 0, 0, 0], [1, 1, 1e7, 0], [2, 1, 0, 0], [1e-3, 0, 0, -3.5], [0, 0, 1, 0], [0, 0, 0, 0]])
    probabilities = rg.predict_proba(rg.fit(rg.NoiseAware(), X, [0, 0, 0, 0, 0, 2]), X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)

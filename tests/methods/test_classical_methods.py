"""The classical methods as users meet them: results, awkward data, bad input, memory and interruption."""

import _thread
import signal
import threading
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

import rgml_numba as rg
from benchmarks import methods_costs as costs
from rgml_numba import testing
from rgml_numba._compiler import threads
from rgml_numba.evaluation import knn_error, mislabel

ITERATIVE = [
    rg.ITML(),
    rg.ITML("scm"),
    rg.MMC(),
    rg.LMNN(),
    rg.NCA(),
    rg.LSML(),
    rg.MLKR(),
    rg.SCML(),
    rg.SDML(),
]
SUPERVISED = [rg.LFDA(), rg.RCA(), rg.GMML(), rg.GMML(n_pairs=500), *ITERATIVE]
ALL = [rg.Euclidean(), rg.SCM(), rg.GMML(t=0.5), *SUPERVISED]


def each(methods):
    return pytest.mark.parametrize("method", methods, ids=lambda method: type(method).__name__)


def error(metric, X, y, X_test, y_test):
    return knn_error(rg.transform(metric, X_test), y_test, rg.transform(metric, X), y)


def blobs(n, p, classes=3):
    generator, y = np.random.default_rng(0), np.arange(n) % classes
    return generator.normal(size=(n, p)) + generator.normal(size=(classes, p))[y], y


@pytest.fixture
def wine(halves):
    train, test = halves("wine")
    return *train, *test


@each(ALL)
def test_result_is_a_frozen_metric_that_survives_a_file(method, wine, tmp_path):
    X, y, _, _ = wine
    names = tuple("abcdefghijklm")
    metric = rg.fit(method, pd.DataFrame(X, columns=names), np.array(["x", "y", "z"])[y])
    assert (metric.method, metric.classes, metric.feature_names) == (method, ("x", "y", "z"), names)
    assert metric.components.shape == (13, 13)
    assert not metric.components.flags.writeable
    assert not metric.offset.flags.writeable
    assert np.array_equal(metric.components, rg.fit(method, X, y).components)
    rg.save(metric, tmp_path / "model.npz")
    assert rg.load(tmp_path / "model.npz") == metric


def triplets(X, y):
    return rg.Triplets(costs.lmnn_triplets(X, y, 1)[1][::7])


def pairs(X, y):
    return rg.Pairs(*costs.draw_pairs(y, 100))


@pytest.mark.parametrize(
    ("method", "supervision"),
    [
        *((method, None) for method in ALL),
        (rg.RCA(2), pairs),
        (rg.SDML(prior="scm"), pairs),
        (rg.MMC(diagonal=True), pairs),
        (rg.SCML(), triplets),
        (rg.LSML(), lambda X, y: rg.Quadruplets(np.hstack(costs.draw_pairs(y, 100)))),
        (rg.MLKR(), lambda X, y: X[:, 0] + y),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_laws_of_a_method_hold(method, supervision):
    assert "a saved model transforms as before" in testing.check_method(method, supervision, examples=2)


@each([rg.ITML(np.eye(13), np.inf, (1e6, 10)), rg.SDML(prior=2 * np.eye(13)), rg.SCML(basis=np.eye(13))])
def test_options_that_are_matrices_survive_a_file(method, wine, tmp_path):
    rg.save(metric := rg.fit(method, *wine[:2]), tmp_path / "model.rgml")
    assert rg.load(tmp_path / "model.rgml") == metric


@each(ITERATIVE)
@pytest.mark.parametrize("name", ["iris", "vehicle", "breast_cancer", "german"])
@pytest.mark.parametrize("rate", [0, 0.3])
def test_defaults_converge(method, name, rate, halves):
    (X, y), _ = halves(name)
    solution = rg.fit(method, X, mislabel(y, rate, 0)).solution
    assert solution.converged
    assert solution.point is None
    assert len(solution.trace) == solution.iterations + 1
    assert np.all(np.diff(solution.trace.cost) <= 0)


@each(ITERATIVE)
def test_stopping_short_warns(method, wine):
    with pytest.warns(rg.ConvergenceWarning, match="max_iter"):
        assert rg.fit(replace(method, max_iter=2), *wine[:2]).solution.iterations == 2


AWKWARD_COLUMNS = {
    "as they are": lambda X: X,
    "tiny": lambda X: X * 1e-100,
    "huge": lambda X: X * 1e100,
    "far from the origin": lambda X: X + 1e9,
    "graded": lambda X: X * np.logspace(-3, 3, 13),
    "constant and dependent": lambda X: np.column_stack([X, X[:, 0], X[:, 1] + X[:, 2], np.full(len(X), 0.1)]),
    "float32 in Fortran order": lambda X: np.asfortranarray(X, np.float32),
}


@each(SUPERVISED)
@pytest.mark.parametrize("change", AWKWARD_COLUMNS.values(), ids=AWKWARD_COLUMNS)
def test_awkward_columns_give_a_useful_metric(method, change, wine):
    X, y, X_test, y_test = wine
    assert error(rg.fit(method, change(X), y), change(X), y, change(X_test), y_test) < 0.13


@each(ALL[1:])
def test_scaling_the_data_changes_only_the_scale(method, wine):
    X, y, _, _ = wine
    plain, scaled = (pdist(rg.transform(rg.fit(method, A, y), A)) for A in (X, X * 2.0**-40))
    assert_allclose(scaled / scaled.mean(), plain / plain.mean(), atol=1e-6)


@each(SUPERVISED)
def test_more_columns_than_rows(method):
    X, y = blobs(90, 60)
    assert error(rg.fit(method, X[:45], y[:45]), X[:45], y[:45], X[45:], y[45:]) < 0.1


@each(SUPERVISED)
def test_a_column_that_gives_away_the_class_is_used(method):
    y = np.arange(200) % 2
    X = np.column_stack([np.random.default_rng(0).normal(size=(200, 4)), y])
    assert error(rg.fit(method, X[:100], y[:100]), X[:100], y[:100], X[100:], y[100:]) == 0


@each(SUPERVISED)
def test_small_classes_and_identical_rows(method, wine):
    X, y, X_test, y_test = wine
    X, y = np.vstack([X, X[:30], X[40:43]]), np.concatenate([y, y[:30], [3, 4, 4]])
    assert error(rg.fit(method, X, y), X, y, X_test, y_test) < 0.15


@pytest.mark.parametrize("regularization", [0, 0.5])
def test_lmnn_with_no_impostor(regularization):
    X, y = blobs(60, 3)
    X += 1e3 * y[:, None]
    assert error(rg.fit(rg.LMNN(50, regularization), X, y), X, y, X + 0.1, y) == 0


def test_lmnn_refuses_to_collapse():
    with pytest.raises(ValueError, match="every row to one point"):
        rg.fit(rg.LMNN(1), [[0.0], [10.0], [0.1], [9.9]], [0, 0, 1, 1])


@each([kind(n_components=2) for kind in (rg.LMNN, rg.NCA, rg.MLKR, rg.LFDA, rg.RCA)])
def test_n_components(method, wine):
    metric = rg.fit(method, *wine[:2])
    assert metric.components.shape == (2, 13)
    assert error(metric, *wine) < error(rg.fit(rg.Euclidean(), *wine[:2]), *wine) / 2
    with pytest.raises(ValueError, match="exceeds the 1 features"):
        rg.fit(method, wine[0][:, :1], wine[1])


@each(ALL[1:])
def test_rows_of_weight_zero_and_constant_columns_are_set_aside(method, wine):
    X, y, _, _ = wine
    X = np.column_stack([X, np.ones(len(X))])
    weights = np.concatenate([np.ones(len(X)), [0, 0]])
    metric = rg.fit(method, np.vstack([X, 1e6 * X[:2]]), [*y, 0, 7], sample_weight=weights)
    assert metric.set_aside == rg.SetAside(rows=(89, 90), columns=(13,), classes=(7,))
    assert np.array_equal(metric.components, rg.fit(method, X, y).components)


@each([rg.GMML(n_pairs=200), rg.ITML(), rg.MMC()])
def test_seed_chooses_the_pairs(method, wine):
    first, again, other = (rg.fit(method, *wine[:2], seed=seed) for seed in (1, 1, np.random.default_rng(5)))
    assert first == again != other


@each(SUPERVISED)
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[0, 1], [1, np.nan], [2, 0], [3, 1]], [0, 0, 1, 1], "NaN at row 1, column 1"),
        ([[0], [1], [2]], [0, 1], "lengths must match"),
        ([[0], [1], [2]], [0, 1, 2], "no usable pair"),
        ([[1], [1], [1], [1]], [0, 0, 1, 1], "every column of X is constant"),
        ([[0], [1], [2]], None, "needs labels"),
    ],
)
def test_bad_input_names_its_cause(method, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        rg.fit(method, X, y)


@each([method for method in SUPERVISED if method != rg.RCA()])
def test_one_class_is_refused(method):
    with pytest.raises(ValueError, match="at least two classes"):
        rg.fit(method, [[0], [1], [2]], [0, 0, 0])


@each([rg.GMML(), rg.GMML(n_pairs=50), rg.ITML(), rg.MMC(), rg.RCA(), rg.LSML(), rg.SDML()])
def test_classes_of_identical_rows_give_no_pair(method):
    with pytest.raises(ValueError, match=r"no usable.* pair"):
        rg.fit(method, [[0.1], [0.1], [0.1], [0.7], [0.7]], [0, 0, 0, 1, 1])


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (rg.GMML, "t", 1.5),
        (rg.GMML, "regularization", -1),
        (rg.GMML, "n_pairs", 0),
        (rg.ITML, "prior", "covariance"),
        (rg.ITML, "gamma", 0),
        (rg.ITML, "bounds", (0, 1)),
        (rg.MMC, "n_pairs", 2.5),
        (rg.MMC, "tol", np.nan),
        (rg.LMNN, "n_neighbors", 0),
        (rg.LMNN, "regularization", 1),
        (rg.NCA, "n_components", 0),
        (rg.NCA, "max_iter", -1),
        (rg.NCA, "batch_size", 10),
        (rg.MMC, "diagonal", "yes"),
        (rg.LFDA, "embedding", "flat"),
        (rg.RCA, "n_components", 1.5),
        (rg.SDML, "balance", -1),
        (rg.LSML, "gamma", 0),
        (rg.SCML, "basis", [1, 2]),
        (rg.MLKR, "tol", 0),
    ],
)
def test_bad_option_is_named(kind, option, value):
    with pytest.raises(ValueError, match=option):
        kind(**{option: value})


def test_gmml_without_regularization_refuses_singular_pairs():
    with pytest.raises(ValueError, match="singular"):
        rg.fit(rg.GMML(regularization=0), *blobs(9, 20))


@pytest.mark.parametrize(
    ("method", "n", "p"),
    [
        (rg.Euclidean(), 4, 100_000),
        (rg.SCM(), 4, 5000),
        (rg.MMC(n_pairs=10**10), 40, 3),
        (rg.LMNN(n_neighbors=10**5), 100_000, 2),
    ],
)
def test_work_past_the_limits_is_refused(method, n, p):
    with pytest.raises(ValueError, match="GiB of memory"):
        rg.fit(method, *blobs(n, p, classes=2))


def test_start_is_refused_or_checked(wine):
    start = rg.fit(rg.SCM(), wine[0][:, :3])
    with pytest.raises(ValueError, match="ITML cannot use start"):
        rg.fit(rg.ITML(), *wine[:2], start=start)
    with pytest.raises(ValueError, match="same 13 features"):
        rg.fit(rg.NCA(), *wine[:2], start=start)


@each([rg.LMNN(max_iter=2), rg.NCA(max_iter=2)])
@pytest.mark.filterwarnings("ignore::rgml_numba.ConvergenceWarning")
def test_all_pairs_need_no_square_array_and_no_fixed_thread_count(method, monkeypatch):
    X, y = blobs(4000, 6)
    monkeypatch.setattr(threads, "thread_count", lambda: 1)
    serial = rg.fit(method, X, y)
    monkeypatch.setattr(threads, "thread_count", lambda: 3)
    tracemalloc.start()
    try:
        assert rg.fit(method, X, y) == serial
        assert tracemalloc.get_traced_memory()[1] < len(X) ** 2
    finally:
        tracemalloc.stop()


@each([rg.LMNN(), rg.NCA()])
def test_ctrl_c_stops_a_long_fit(method):
    rg.fit(replace(method, batch_size=64), *blobs(200, 2))
    X, y = blobs(100_000, 8, classes=200)
    # A process that was started in the background ignores Ctrl-C.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.5, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            rg.fit(method, X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)

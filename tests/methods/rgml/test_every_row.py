"""With the default pairs, every row counts."""

import json
import tracemalloc
from contextlib import nullcontext

import numba
import numpy as np
import pytest
from scipy.linalg import eigvalsh

import rgml_numba as rg
from rgml_numba.methods.rgml.pairs.drawing import CYCLES
from rgml_numba.methods.rgml.pairs.sampling import draw, pair_positions

GAUSSIAN = rg.RGML(rg.Gaussian())


def student_table(n, p=8, seed=0):
    """Two classes whose shape is the identity."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return rng.normal(size=(n, p)) / np.sqrt(rng.chisquare(3, (n, 1)) / 3) + y[:, None], y


def shape_distance(metric, other=None):
    logs = np.log(eigvalsh(metric.solution.point.center, other and other.solution.point.center))
    return np.linalg.norm(logs - logs.mean())


def all_pairs_covariance(rows, weights):
    return 2 * np.cov(rows.T, aweights=weights)


@pytest.mark.parametrize("n", [90, 60_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_gaussian_fit_is_that_of_all_pairs_for_any_seed(n, weighted):
    rng = np.random.default_rng(0)
    y, weights = np.arange(n) % 10 // 8 + (np.arange(n) < 30) * 2, rng.random(n) if weighted else np.ones(n)
    X = rng.normal(size=(n, 3)) @ rng.normal(size=(3, 3)) * (1 + y[:, None] * [1, 0, 2]) + 50
    X[1] = X[0]
    roots = [np.linalg.cholesky(3 * all_pairs_covariance(X[y == k], weights[y == k])).T for k in range(4)]
    problem = rg.Problem(rg.differences(roots, np.bincount(y, weights)), rg.Gaussian())
    method = rg.RGML(rg.Gaussian(), ridge=0, tol=1e-10)
    metric = rg.fit(method, X, y, sample_weight=weights)
    expected = rg.solve(rg.BlockDescent(), problem, tol=1e-10)
    np.testing.assert_allclose(metric.solution.point.matrices, expected.point.matrices, rtol=1e-7)
    assert metric.solution.cost == pytest.approx(expected.cost)
    assert rg.fit(GAUSSIAN, X, y, seed=1) == rg.fit(GAUSSIAN, X, y, seed=2)


@pytest.mark.parametrize("m", [2, 3, 8, 9, 200, 1500])
def test_cycles_use_each_row_equally_and_no_pair_twice(m):
    X = np.random.default_rng(0).normal(size=(m, 1))
    (pairs,) = pair_positions(draw(X, np.zeros(m, np.int64), 1, None, CYCLES, 0, drop_wild=False))
    assert len({frozenset(pair) for pair in pairs.tolist()}) == len(pairs) >= min(1024 - m, m * (m - 1) // 2)
    assert np.ptp(np.bincount(pairs.ravel(), minlength=m)) == 0


def test_two_seeds_nearly_agree_on_wine():
    wine = rg.datasets.load_dataset("wine")
    metrics = [rg.fit(rg.RGML(), wine.X, wine.y, seed=seed) for seed in range(10)]
    assert np.mean([*map(shape_distance, metrics[::2], metrics[1::2])]) < 0.2


@pytest.mark.parametrize("loss", [rg.Tyler(), rg.StudentT(), rg.Huber()])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_long_table_gives_the_accuracy_of_all_its_rows(loss, is_sorted):
    X, y = student_table(200_000, 16)
    rows = X[:, 0].argsort() if is_sorted else slice(None)
    metric = rg.fit(rg.RGML(loss), X[rows], y[rows])
    assert shape_distance(metric) < 0.08
    assert rg.certify(metric, X[rows], y[rows]).bound < 1e-4


def test_a_long_skewed_table_gives_the_fit_of_many_random_pairs():
    rng = np.random.default_rng(0)
    y = (rng.random(100_000) < 0.3).astype(int)
    X = rng.exponential(size=(len(y), 4)) ** [1, 2, 1, 0.5] * (1 + y[:, None] * [3, 0, 0, 1])
    weights = 1.0 + 4 * (X[:, 2] > 1)
    for loss in rg.Tyler(), rg.StudentT():
        fits = [rg.fit(rg.RGML(loss, n_pairs=n), X, y, sample_weight=weights) for n in (None, 600_000)]
        assert rg.spd.distance(*(fit.solution.point.center for fit in fits)) < 0.04


def test_a_long_fit_is_affine_equivariant():
    X, y = student_table(50_000, 4)
    X, mixing = X.clip(-20, 20), np.random.default_rng(1).normal(size=(4, 4))
    method = rg.RGML(rg.StudentT(), tol=1e-10)
    plain, mixed = (rg.fit(method, rows, y).solution.point.center for rows in (X, X @ mixing + 7))
    np.testing.assert_allclose(mixed, mixing.T @ plain @ mixing, rtol=1e-6)


@pytest.mark.parametrize("method", [rg.RGML(), GAUSSIAN])
def test_wild_rows_are_found_wherever_they_lie(method):
    rng = np.random.default_rng(0)
    y = np.arange(80_000) % 20 // 19
    X = np.column_stack([rng.normal(size=(len(y), 3)) + 1e3 * y[:, None], np.ones(len(y))])
    wild = np.sort(rng.choice(len(y), 12, replace=False))
    clean = rg.fit(method, X, y)
    X[wild, wild % 3] = 1e200 ** (wild % 2) * 999_999
    metric = rg.fit(method, X, y)
    assert metric.set_aside.rows == tuple(wild)
    assert shape_distance(metric, clean) < 0.03


def test_the_pass_copies_no_table_and_gives_the_same_bits_on_any_threads():
    X, y = student_table(600_000, 32)
    X, threads = X.astype(np.float32), numba.get_num_threads()
    shared = rg.fit(rg.RGML(), X, y)
    numba.set_num_threads(1)
    tracemalloc.start()
    try:
        assert rg.fit(rg.RGML(), X, y) == shared
        assert tracemalloc.get_traced_memory()[1] < X.nbytes / 2
    finally:
        tracemalloc.stop()
        numba.set_num_threads(threads)


@pytest.mark.parametrize("method", [rg.RGML(), GAUSSIAN, rg.RGML(n_pairs=9000)])
def test_whitening_gives_the_same_bits_on_any_threads(method):
    rng, threads = np.random.default_rng(0), numba.get_num_threads()
    X, y, weights = rng.normal(size=(9001, 18)), rng.integers(7, size=9001), rng.random(9001)
    shared = [rg.fit(method, X, y, sample_weight=each) for each in (None, weights)]
    numba.set_num_threads(1)
    try:
        assert [rg.fit(method, X, y, sample_weight=each) for each in (None, weights)] == shared
    finally:
        numba.set_num_threads(threads)


@pytest.mark.parametrize("as_frame", [False, True])
def test_dask_is_read_again(as_frame):
    da, dd, pd = (pytest.importorskip(name) for name in ("dask.array", "dask.dataframe", "pandas"))
    X, y = student_table(400_000)
    X, y = X[order := X[:, 0].argsort()], y[order]
    X[[5, 300_001], 2] = 1e7
    given = da.from_array(X, chunks=(70_000, 8)), y
    if as_frame:
        frame = pd.DataFrame(X, columns=[*"abcdefgh"]).assign(kind=np.array(["u", "v"])[y])
        frame.loc[7, "kind"] = None
        given = dd.from_pandas(frame, npartitions=5), "kind"
    with pytest.warns(rg.DataWarning, match="missing") if as_frame else nullcontext():
        metric, gaussian = rg.fit(rg.RGML(), *given), rg.fit(GAUSSIAN, *given, seed=4)
    assert shape_distance(metric) < 1.5 * shape_distance(rg.fit(rg.RGML(), X, y))
    assert {5, 300_001} <= {*metric.set_aside.rows}
    assert len(metric.set_aside.rows) < 20
    kept = ~np.isin(np.arange(len(X)), [*gaussian.set_aside.rows, 7 if as_frame else 5])
    exact = rg.fit(rg.RGML(rg.Gaussian(), ridge=0), X[kept], y[kept])
    assert shape_distance(gaussian, exact) < 0.003


def test_a_file_is_read_again(tmp_path, capsys):
    pd = pytest.importorskip("pandas")
    from rgml_numba.cli import main

    X, y = student_table(150_000)
    X[[5, 140_000], 2] = 1e7
    pd.DataFrame(X, columns=[*"abcdefgh"]).assign(kind=y).to_csv(table := tmp_path / "long.csv", index=False)
    metrics = []
    for chunk_rows in "7000", "50000":
        options = ["--max-rows", "8000", "--chunk-rows", chunk_rows, "--no-score", "--certify", "--json"]
        assert not main(["fit", str(table), "-o", str(tmp_path / "model.rgml"), *options])
        report = json.loads(capsys.readouterr().out)
        assert report["rows_used"] == len(X)
        assert report["certificate"]["bound"] < 1e-4
        assert {7, 140_002} <= {*report["set_aside"]["rows"]}
        metrics.append(rg.load(tmp_path / "model.rgml").components)
    np.testing.assert_array_equal(*metrics)
    logs = np.log(np.linalg.svd(metrics[0], compute_uv=False) ** 2)
    assert np.linalg.norm(logs - logs.mean()) < 1.5 * shape_distance(rg.fit(rg.RGML(), X, y))


def test_a_stream_uses_its_whole_budget_with_rare_classes_first():
    y = np.arange(60_000) % 100 // 99
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    assert len(rg.summarize(X, y).rows) == len(X)
    parts = [
        rg.summarize(X[i : i + 20_000], y[i : i + 20_000], first_row=i, max_rows=9000)
        for i in (0, 20_000, 40_000)
    ]
    assert np.bincount(rg.merge(*parts).codes).tolist() == [8400, 600]


@pytest.mark.parametrize("method", [rg.RGML(), GAUSSIAN])
def test_a_column_that_varies_only_outside_the_sample_keeps_its_weight(method):
    X, y = student_table(60_000, 5)
    X[:, 2:], weights = 0, np.ones(len(X))
    X[-2, 2] = X[-1, 3] = 1
    weights[-1] = 0
    assert rg.fit(method, X, y).set_aside.columns == (4,)
    assert rg.fit(method, X, y, sample_weight=weights).set_aside.columns == (3, 4)


def test_weights_made_from_the_seed_do_not_steer_the_sample_of_random_pairs():
    X, y = student_table(30_000, 3, seed=1)
    weights = np.random.default_rng(0).random(len(X))
    assert shape_distance(rg.fit(rg.RGML(n_pairs=2000), X, y, sample_weight=weights, seed=0)) < 0.3

import os
import socket
from dataclasses import replace
from functools import partial

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import rgml_numba as rg
from rgml_numba.dask import cluster_map

NAMES = ["a", "b", "c"]
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # the health page: any free port
}
PATIENT = {"distributed.comm.timeouts.connect": "120s", "distributed.worker.profile.enabled": False}
METRIC = rg.Metric(np.array([[1.0, 2, 3], [0, 1, -1]]), np.ones(3), feature_names=tuple(NAMES))


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": None}
    with dask.config.set(PATIENT), LocalCluster(**options, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.fixture
def table():
    """Rows sorted by class, with their labels and weights."""
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [600, 300, 100])
    return rng.normal(size=(1000, 3)) * [1, 10, 0.1] + y[:, None], y, rng.uniform(0.5, 2, 1000)


def frame_of(X, npartitions=7, **columns):
    return dd.from_pandas(pd.DataFrame(X, columns=NAMES).assign(**columns), npartitions=npartitions)


def unmeasured(array, rows):
    """A Dask array that does not know its chunks' lengths."""
    return da.from_array(array, chunks=rows)[da.ones(len(array), chunks=rows, dtype=bool)]


ROWS = {
    "array": lambda X: da.from_array(X, chunks=(130, 2)),
    "unmeasured": partial(unmeasured, rows=150),
    "frame": frame_of,
}
COLUMNS = {
    "numpy": np.asarray,
    "list": list,
    "pandas": lambda y: pd.Series(y, index=np.arange(len(y))[::-1]),
    "array": lambda y: da.from_array(y, chunks=143),
    "series": lambda y: dd.from_pandas(pd.Series(y), npartitions=3),
}


@pytest.mark.filterwarnings("ignore:the index of X is sorted")
@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("rows", ROWS)
def test_every_kind_of_input_gives_the_in_memory_sample(table, rows, column):
    X, y, weights = table
    lazy_y, lazy_weights = COLUMNS[column](y), COLUMNS[column](weights)
    summary = rg.summarize(ROWS[rows](X), lazy_y, sample_weight=lazy_weights, seed=3, rows_per_class=50)
    expected = rg.summarize(X, y, sample_weight=weights, seed=3, rows_per_class=50)
    for field in ("rows", "codes", "weights", "positions", "counts", "classes"):
        np.testing.assert_array_equal(getattr(summary, field), getattr(expected, field))


def test_columns_of_a_frame_by_name_or_as_series(table):
    X, y, weights = table
    labels = np.array(["ant", "bee", "centipede"])[y]
    frame = frame_of(X, label=labels, weight=weights)
    frame = frame.map_partitions(pd.DataFrame.drop, range(200, 500), errors="ignore")  # empties a partition
    by_name = rg.summarize(frame, "label", sample_weight="weight", rows_per_class=50)
    assert by_name == rg.summarize(frame[NAMES], frame.label, sample_weight=frame.weight, rows_per_class=50)
    assert (by_name.feature_names, by_name.classes) == (tuple(NAMES), ("ant", "bee", "centipede"))
    assert by_name.counts.tolist() == [300, 300, 100]
    np.testing.assert_array_equal(by_name.rows, np.delete(X, np.s_[200:500], axis=0)[by_name.positions])


def test_a_frame_and_its_labels_are_read_once(table):
    X, y, _ = table
    reads = []

    def read(part):
        reads.append(part)
        return pd.DataFrame(X[part::4], columns=NAMES).assign(label=y[part::4])

    frame = dd.from_map(read, range(4), meta=read(0)[:0])
    with dask.config.set(scheduler="sync"):
        assert rg.summarize(frame[NAMES], frame.label).n_rows == 1000
    assert sorted(reads[1:]) == [0, 1, 2, 3]


def test_transform_is_lazy_and_equals_the_in_memory_one(client, table):
    X = table[0]
    expected = rg.transform(METRIC, X)
    for lazy in (ROWS["array"](X), ROWS["unmeasured"](X)):
        np.testing.assert_allclose(rg.transform(METRIC, lazy).compute(), expected)
    frame = frame_of(X, note="text")[["note", "c", "a", "b"]]
    Z = rg.transform(METRIC, frame.map_partitions(lambda part: part.loc[300:])).compute()
    pd.testing.assert_frame_equal(Z, pd.DataFrame(expected, columns=["z1", "z2"])[300:], check_index_type=False)


def test_two_models_are_kept_apart_in_one_graph(table):
    X, y, _ = table
    models = METRIC, replace(METRIC, offset=np.zeros(3)), rg.fit(rg.NoiseAware(), X[::10], y[::10])
    for lazy in (ROWS["array"](X), frame_of(X)):
        for model, Z in zip(
            models, dask.compute(*(rg.transform(model, lazy) for model in models)), strict=True
        ):
            np.testing.assert_allclose(Z, rg.transform(model, X))


def test_transform_refuses_other_columns_before_computing(table):
    with pytest.raises(ValueError, match=r"lacks columns.*: b"):
        rg.transform(METRIC, frame_of(table[0])[["a", "c"]])
    with pytest.raises(ValueError, match="has 5 columns"):
        rg.transform(METRIC, da.zeros((4, 5)))


@pytest.mark.parametrize(
    ("rows", "place"),
    [
        ("array", r"chunk 5 \(which starts at row 650\): X holds NaN at row 700, column 1"),
        ("unmeasured", r"chunk 4 \(rows counted from its start\): X holds NaN at row 100, column 1"),
        ("frame", r"chunk 4 \(rows counted from its start\): X holds NaN at row 128, column 'b'"),
    ],
)
def test_a_nan_is_located(client, table, rows, place):
    X, y, _ = table
    X[700, 1] = np.nan
    lazy = ROWS[rows](X)
    with pytest.raises(ValueError, match=place):
        rg.transform(METRIC, lazy).compute()
    if rows != "frame":  # in a frame it is a gap
        with pytest.raises(ValueError, match=place):
            rg.summarize(lazy, unmeasured(y, 150))


@pytest.mark.parametrize("fault", ["truncated", "deleted", "text"])
def test_a_bad_file_is_located(client, table, tmp_path, fault):
    X, y, _ = table
    frame = frame_of(X, label=y)
    if fault == "text":
        frame.to_csv(tmp_path / "*.csv", index=False)
        (tmp_path / "5.csv").write_text("a,b,c,label\n1,two,3,0\n")
        lazy = dd.read_csv(tmp_path / "*.csv")
    else:
        frame.to_parquet(tmp_path)
        lazy = dd.read_parquet(tmp_path)
        file = tmp_path / "part.5.parquet"
        file.unlink() if fault == "deleted" else file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(ValueError, match="chunk 5 cannot be read"):
        rg.summarize(lazy, "label")


def test_a_chunk_with_other_columns_is_located(table):
    parts = [pd.DataFrame(table[0], columns=NAMES).assign(label=table[1])] * 3
    parts[2] = parts[2].rename(columns={"b": "B"})
    frame = dd.from_map(lambda part: parts[part], range(3), meta=parts[0][:0], enforce_metadata=False)
    with pytest.raises(ValueError, match=r"chunk 2 .* has columns \('a', 'B'"):
        rg.summarize(frame, "label")


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (da.zeros(6), np.zeros(6), "2-dimensional"),
        (da.zeros((0, 2)), [], "no rows"),
        (da.zeros((6, 2)), None, "one label per row"),
        (da.zeros((6, 2)), "label", "one label per row"),
        (da.zeros((6, 2)), da.zeros((6, 2)), "1-dimensional"),
        (da.zeros((6, 2)), da.zeros(5), "X has 6 rows but y has 5"),
        (da.zeros((6, 2)), np.zeros(7), "X has 6 rows but y has 7"),
        (da.zeros((6, 2), chunks=2), [0, 0, 1, 1, 1, np.nan], "chunk 2 .* missing label .* at row 5"),
        (frame_of(np.zeros((9, 3))), "lable", r"'lable' is not among \['a', 'b', 'c'\]"),
    ],
)
def test_bad_arguments_are_refused(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        rg.summarize(X, y)


def test_a_worker_lost_in_mid_fit_changes_nothing(client, table, tmp_path):
    X, y, _ = table

    def die_once_after_some_work(block):
        with open(tmp_path / f"{os.getpid()}.log", "ab") as log:
            log.write(b".")
            if log.tell() == 4:  # of 20 chunks, one of two workers must see a fourth
                try:
                    (tmp_path / "death").touch(exist_ok=False)
                except FileExistsError:
                    return block
                os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(50, 3))
    before = set(client.run(os.getpid).values())
    summary = rg.summarize(lazy.map_blocks(die_once_after_some_work, meta=X[:0]), y, rows_per_class=50)
    assert summary == rg.summarize(X, y, rows_per_class=50)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_cluster_map_runs_on_the_workers_and_keeps_the_order(cluster):
    with cluster_map(cluster.scheduler_address, connect_timeout=120) as spread:
        squares, processes = zip(*spread(lambda n: (n * n, os.getpid()), range(9)), strict=True)
        with pytest.raises(ZeroDivisionError):
            list(spread(partial(divmod, 1), [1, 0]))
    assert squares == tuple(n * n for n in range(9))
    assert os.getpid() not in processes


def test_cluster_map_gives_up_on_a_scheduler_that_does_not_answer():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with (
            pytest.raises(ValueError, match="cannot reach a Dask scheduler"),
            cluster_map(address, connect_timeout=0.2),
        ):
            pass


def test_cluster_map_gives_up_on_a_cluster_without_workers():
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as empty,
        pytest.raises(ValueError, match="has no workers"),
        cluster_map(empty.scheduler_address, connect_timeout=120, worker_timeout=0.2) as spread,
    ):
        spread(abs, [1])


def test_fit_on_a_cluster_equals_the_fit_in_memory(client, table):
    X, y, _ = table
    frame = frame_of(X, label=y)
    metric = rg.fit(rg.RGML(), frame, "label", seed=5)
    assert metric == rg.fit(rg.RGML(), frame[NAMES].compute(), y, seed=5)
    np.testing.assert_allclose(rg.transform(metric, frame).compute(), rg.transform(metric, X))


def test_fit_on_a_sample_depends_on_the_seed_and_not_on_the_scheduler(client):
    X = da.random.default_rng(0).normal(size=(30_000, 3), chunks=(2000, 3))
    y = da.arange(30_000, chunks=7000) // 15_000
    on_cluster = rg.fit(rg.RGML(), X, y, seed=1)
    with dask.config.set(scheduler="sync"):
        assert rg.fit(rg.RGML(), X, y, seed=1) == on_cluster
        assert rg.fit(rg.RGML(), X, y, seed=2) != on_cluster


def test_a_sample_fills_its_budget_unless_the_workers_are_too_small_for_it(table):
    X, y, _ = table
    lazy = da.from_array(X, chunks=300)
    assert rg.summarize(lazy, y).max_rows == rg.summarize(X, y).max_rows
    small = LocalCluster(n_workers=1, threads_per_worker=4, memory_limit=3_584_000_000, **LOOPBACK)
    with dask.config.set(PATIENT), small, Client(small):
        assert rg.summarize(lazy, y).max_rows == 3_584_000_000 // 4 // 32 // (8 * 7)
        assert rg.summarize(lazy, y, max_rows=10**7).max_rows == 10**7


def test_a_parquet_file_with_other_columns_is_named_as_a_chunk(table, tmp_path):
    frame = pd.DataFrame(table[0], columns=NAMES).assign(kind=table[1])
    for index, part in enumerate([frame, frame, frame.rename(columns={"b": "B"})]):
        part.to_parquet(tmp_path / f"{index}.parquet")
    with pytest.raises(ValueError, match=r"chunk 2 cannot be read.*'b'"):
        rg.fit(rg.RGML(), dd.read_parquet(tmp_path), "kind")


def test_only_methods_that_need_no_labels_fit_without_them(table):
    frame = pd.DataFrame(table[0], columns=NAMES)
    for lazy in da.from_array(table[0], chunks=(300, 2)), dd.from_pandas(frame, npartitions=3):
        metric = rg.fit(rg.SCM(), lazy)
        np.testing.assert_allclose(metric.components, rg.fit(rg.SCM(), frame).components)
        assert metric.classes == ()
        with pytest.raises(ValueError, match="one label per row"):
            rg.fit(rg.RGML(), lazy)


def test_a_shuffle_on_a_cluster_keeps_the_labels_or_is_refused(client, table):
    X, y, _ = table
    mixed = frame_of(X, 3, label=y, key=np.arange(1000) % 9).shuffle("key", shuffle_method="p2p")
    summary = rg.summarize(mixed[NAMES], mixed.label)
    np.testing.assert_array_equal(summary.codes[summary.rows[:, 0].argsort()], y[X[:, 0].argsort()])
    with pytest.raises(ValueError, match="same shuffle or merge"):
        rg.summarize(mixed[NAMES].values, mixed.label)

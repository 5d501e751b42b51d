import tracemalloc

import numpy as np
import pytest

import rgml_numba as rg
from rgml_numba._compiler import threads
from rgml_numba.metric.neighbours import nearest, scan_distances


def plain_distances(queries, references):
    return ((queries[:, None].astype(float) - references[None].astype(float)) ** 2).sum(axis=2)


def plain_nearest(queries, references, k, exclude_self=False):
    table = plain_distances(queries, references)
    if exclude_self:
        np.fill_diagonal(table, np.inf)
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(table, order, axis=1)


@pytest.mark.parametrize(
    ("m", "n", "p", "k"), [(1, 1, 1, 1), (3, 16, 2, 16), (7, 17, 5, 9), (1030, 70, 3, 8), (33, 300, 40, 100)]
)
def test_search_equals_its_numpy_twin(m, n, p, k):
    rng = np.random.default_rng(0)
    queries, references = rng.normal(size=(m, p)), rng.normal(size=(n, p))
    indices, distances = nearest(queries, references, k)
    expected_indices, expected_distances = plain_nearest(queries, references, k)
    np.testing.assert_array_equal(indices, expected_indices)
    np.testing.assert_allclose(distances, expected_distances, rtol=1e-13)


@pytest.mark.parametrize("exclude_self", [False, True])
@pytest.mark.parametrize("thread_count", [1, 3])
def test_ties_go_to_the_lower_index_on_any_number_of_threads(exclude_self, thread_count, monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: thread_count)
    X = np.random.default_rng(0).integers(4, size=(1100, 3))
    np.testing.assert_array_equal(nearest(X, X, 25, exclude_self), plain_nearest(X, X, 25, exclude_self))


def test_far_apart_clusters_keep_their_own_neighbours():
    X = np.random.default_rng(0).normal(size=(60, 4))
    X[:30] += 1e12
    X[30:] -= 1e12
    np.testing.assert_array_equal(nearest(X, X, 5, True)[0], plain_nearest(X, X, 5, True)[0])


def test_any_precision_and_layout_is_accepted():
    X = np.asfortranarray(np.random.default_rng(0).normal(size=(50, 6)), dtype=np.float32)
    X.setflags(write=False)
    np.testing.assert_array_equal(nearest(X[::2], X, 3)[0], plain_nearest(X[::2], X, 3)[0])


def test_scanning_visits_every_query_with_its_distances():
    rng = np.random.default_rng(0)
    queries, references = rng.normal(size=(1027, 3)), rng.normal(size=(21, 3))
    table = np.full((1027, 21), np.nan)
    scan_distances(table.__setitem__, queries, references)
    np.testing.assert_allclose(table, plain_distances(queries, references), rtol=1e-13)


def test_memory_stays_far_below_a_table_of_distances():
    X = np.random.default_rng(0).normal(size=(8000, 2))
    nearest(X[:2], X, 1)
    tracemalloc.start()
    nearest(X, X, 5, True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 * 8 / 50


def test_progress_counts_up_and_an_interruption_stops_the_search():
    X, calls = np.zeros((20_000, 1)), []
    nearest(X, X[:4], 1, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1] == (20_000, 20_000)

    def interrupt(done, total):
        reached.append(done)
        raise KeyboardInterrupt

    reached = []
    with pytest.raises(KeyboardInterrupt):
        nearest(X, X[:4], 1, progress=interrupt)
    assert len(reached) <= threads.thread_count()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.eye(3), np.eye(3), 4), "4 neighbours among 3"),
        ((np.eye(3), np.eye(3), 3, True), "3 neighbours among 2"),
        ((np.eye(3), np.eye(3), 0), "k must be"),
        ((np.eye(3)[:2], np.eye(3), 1, True), "a query per reference"),
        ((np.eye(2), np.eye(3), 1), "2 columns"),
        (([[0, np.nan]], np.eye(2), 1), "queries holds NaN at row 0, column 1"),
        (([[1e200]], [[-1e200]], 1), "overflow"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        nearest(*arguments)


@pytest.mark.parametrize(("n", "p"), [(23, 3), (101, 13), (203, 50), (1311, 401)])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32])
def test_copies_come_in_row_order_at_one_distance(n, p, layout):
    rng = np.random.default_rng(0)
    X, metric = rng.normal(size=(n, p)), rg.Metric(rng.normal(size=(p, p)), rng.normal(size=p), normalize=True)
    copies = [0, 1, 6, n // 2, n - 4, n - 3, n - 2, n - 1]
    X[0, 0] = 0
    X[copies] = X[0]
    X[-1, 0] = -0.0
    rows, distances = rg.neighbors(metric, X[:1] + 1e-9 * rng.normal(size=(20, p)), layout(X), k=8)
    assert (rows == copies).all()
    assert not np.ptp(distances, axis=1).any()
    rows, distances = rg.neighbors(metric, layout(X), k=7)
    assert rows[copies].tolist() == [[other for other in copies if other != row] for row in copies]
    assert not distances[copies].any()


def test_rows_that_differ_beside_a_huge_column_are_not_copies():
    X = np.column_stack([np.full(4, 1e30), [0.0, 3, 1, 3]])
    rows, distances = rg.neighbors(rg.Metric([[0, 1.0]], [0, 0]), X[:1], X, k=4)
    assert (rows.tolist(), distances.tolist()) == ([[0, 2, 1, 3]], [[0, 1, 3, 3]])


@pytest.mark.parametrize("copies", [[3, 2000, 4998, 4999, 5000], [*range(0, 5001, 50)]], ids=len)
def test_one_query_finds_the_first_copy_although_later_images_round_nearer(copies):
    class Drifting(rg.Model):
        pass

    rg.transform.register(Drifting, lambda _, X: X * (1 - 1e-15 * np.arange(len(X)))[:, None])
    X = np.random.default_rng(0).uniform(2, 9, (5001, 3))
    X[copies] = 1
    rows, distances = rg.neighbors(Drifting(), np.zeros((1, 3)), X, k=3)
    assert (rows.tolist(), np.ptp(distances)) == ([copies[:3]], 0)

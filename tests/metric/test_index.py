import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from sklearn.datasets import load_wine

import rgml_numba as rg
from benchmarks.data import mixed_table
from rgml_numba.metric import neighbours, searches
from rgml_numba.metric.neighbours import Layout, lasting_layout, nearest, nearest_in
from rgml_numba.metric.tree import panels_of, tree_of

HARD = {
    "plain": lambda rng, X: X,
    "offset": lambda rng, X: X + 1e7,
    "offset that hides every difference": lambda rng, X: X + 1e13,
    "offset in one column": lambda rng, X: X + 3e5 * np.eye(X.shape[1])[0],
    "far clusters": lambda rng, X: X + 1e6 * rng.integers(-1, 2, (len(X), 1)),
    "grid": lambda rng, X: np.round(X),
    "near ties": lambda rng, X: np.round(X) / 3 + 1e-9 * rng.normal(size=X.shape),
    "copies": lambda rng, X: X[rng.integers(9, size=len(X))],
    "one row": lambda rng, X: 0 * X,
    "sorted": lambda rng, X: np.sort(X, axis=0),
    "wild rows": lambda rng, X: X * np.where(rng.random((len(X), 1)) < 0.02, 1e100, 1),
    "edge of float32": lambda rng, X: 3.4028235e38 * (1 + 1e-4 * X),
    **{f"scale {s}": lambda rng, X, s=s: X * s for s in (1e-162, 1e-50, 1e-44, 1e-39, 1e38, 1e150)},
}


def sorted_distances(queries, references, k, exclude_self=False):
    table = np.empty((len(queries), len(references)))
    neighbours.scan_distances(table.__setitem__, queries, references)
    if exclude_self:
        np.fill_diagonal(table, np.inf)
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    return order, np.take_along_axis(table, order, axis=1)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize(("n", "p", "k"), [(17, 1, 16), (700, 3, 1), (1025, 20, 10), (900, 2, 300)])
def test_every_search_gives_the_same_bits(name, n, p, k):
    rng = np.random.default_rng(0)
    X, queries = np.split(HARD[name](rng, rng.normal(size=(n + 12, p))), [n])
    expected, tree, screened = sorted_distances(queries, X, k), tree_of(X), lasting_layout(X)
    for layout in Layout(n, panels_of(X)), Layout(n, tree.panels, tree):
        np.testing.assert_array_equal(nearest_in(layout, queries, k), expected)
    assert screened.rounded is not None
    one_by_one = [nearest_in(screened, query[None], k) for query in queries]
    np.testing.assert_array_equal(np.concatenate(one_by_one, axis=1), expected)
    own = sorted_distances(X, X, k, True)
    np.testing.assert_array_equal(nearest(X, X, k, True), own)
    if k < 300:
        np.testing.assert_array_equal(nearest_in(Layout(n, tree.panels, tree), X, k, True), own)


@pytest.mark.parametrize("k", [1, 10, 200])
def test_references_sorted_toward_the_queries_are_partitioned_instead(k):
    X, queries = np.arange(-60_000.0, 0)[:, None] // 3, np.arange(70.0)[:, None]
    panels, expected = panels_of(X), sorted_distances(queries, X, k)
    rounded = panels.astype(np.float32)
    for order, finishes in (slice(None), False), (slice(None, None, -1), True):
        arguments = queries[:1], len(X), k
        ordered = panels[order].copy(), rounded[order].copy()
        assert searches.scan(*arguments, searches.shortlists(1, k), ordered[0]) == finishes
        assert searches.screen(*arguments, searches.shortlists(1, k), *ordered) == finishes
    np.testing.assert_array_equal(nearest(queries, X, k), expected)
    one = nearest_in(Layout(len(X), panels, None, rounded), queries[:1], k)
    np.testing.assert_array_equal(one, np.array(expected)[:, :1])


def test_a_row_is_not_its_own_neighbour_when_a_scan_gives_up():
    X = np.arange(9000.0)[:, None]
    rows, _ = nearest_in(Layout(len(X), panels_of(X)), X, 1, exclude_self=True)
    assert rows[:, 0].tolist() == [1, *range(8999)]


def test_a_misleading_sample_does_not_shorten_a_long_list():
    X = np.arange(3000.0)[:, None] + 1e4 * (np.arange(3000)[:, None] % 10 > 0)
    np.testing.assert_array_equal(nearest(X[:1], X, 320), sorted_distances(X[:1], X, 320))


@pytest.mark.parametrize(("width", "intrinsic", "has_tree"), [(3, 3, True), (30, 3, True), (30, 30, False)])
def test_a_tree_is_built_only_for_rows_of_low_intrinsic_dimension(width, intrinsic, has_tree):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30_000, intrinsic)) @ np.linalg.qr(rng.normal(size=(width, intrinsic)))[0].T
    assert (lasting_layout(X).tree is not None) == has_tree


def test_many_queries_take_the_tree_and_find_what_a_scan_does(monkeypatch):
    X = np.random.default_rng(0).normal(size=(20_000, 2)).astype(np.float32)
    expected = nearest(X[:500], X, 4)
    monkeypatch.delattr(searches, "scan")
    np.testing.assert_array_equal(np.array(nearest(X[:4000], X, 4))[:, :500], expected)


class Unchanged(rg.Model):
    pass


rg.transform.register(Unchanged, lambda _, X: X)


@pytest.mark.parametrize("kind", ["mixed", "local", "own"])
def test_an_index_answers_as_its_model_and_reference_do(kind):
    X, y = mixed_table(200) if kind == "mixed" else load_wine(return_X_y=True)
    model = Unchanged() if kind == "own" else rg.fit(rg.LocalRGML() if kind == "local" else rg.RGML(), X, y)
    reference = X.take(np.arange(301) % 150, axis=0)
    index = rg.index(model, reference)
    for queries in X[:1], X[140:]:
        for known in index, pickle.loads(pickle.dumps(index)):
            np.testing.assert_array_equal(
                rg.neighbors(known, queries, k=7), rg.neighbors(model, queries, reference, k=7)
            )


def test_an_index_is_a_frozen_value_that_threads_share():
    X = np.random.default_rng(0).normal(size=(5000, 12))
    queries, index = X[:64].copy(), rg.index(Unchanged(), X)
    expected = rg.neighbors(Unchanged(), queries, X)
    X[:] = 0
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda query: rg.neighbors(index, query[None]), queries))
    np.testing.assert_array_equal(np.concatenate(found, axis=1), expected)
    assert repr(index) == "Index(model=Unchanged(), images=<float64[5000, 12]>)"
    assert len(pickle.dumps(index)) < 1.01 * X.nbytes
    with pytest.raises(FrozenInstanceError):
        index.images = X


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda index: rg.neighbors(index, np.eye(3)), "k=10 neighbours among 3 rows"),
        (lambda index: rg.neighbors(index, np.eye(3), 2), "its own reference"),
        (lambda index: rg.neighbors(index, np.eye(2), k=1), "2 columns"),
        (lambda index: rg.neighbors(index, [[0, np.nan, 0]], k=1), "NaN at row 0, column 1"),
        (lambda index: rg.neighbors(index, [[0, 1e200, 0]], k=1), "overflow"),
        (lambda _: rg.index(rg.RGML(), np.eye(3)), "must be a fitted model"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(rg.index(Unchanged(), np.eye(3)))

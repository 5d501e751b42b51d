import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import rgml_numba as rg
from benchmarks.data import mixed_table

FRAME, Y = mixed_table(200)


@pytest.fixture(
    scope="module", params=[rg.RGML(), rg.RGML(normalize=True, n_components=3)], ids=["plain", "unit"]
)
def model(request):
    return rg.fit(request.param, FRAME, Y)


def test_neighbours_and_pairs_agree_with_all_the_distances(model):
    table = cdist(*[rg.transform(model, FRAME)] * 2)
    rows, distances = rg.neighbors(model, FRAME[:30], FRAME[30:])
    np.testing.assert_array_equal(rows, table[:30, 30:].argsort(axis=1, kind="stable")[:, :10])
    np.testing.assert_allclose(distances, np.sort(table[:30, 30:], axis=1)[:, :10])
    np.testing.assert_allclose(
        rg.pair_distance(model, FRAME[:30], FRAME.iloc[30 + rows[:, 2]]), distances[:, 2]
    )
    np.testing.assert_array_equal(rg.neighbors(model, FRAME, k=3)[0], table.argsort(axis=1)[:, 1:4])


def test_the_search_holds_no_table_of_all_distances():
    X, metric = np.random.default_rng(0).normal(size=(8000, 2)), rg.Metric(np.eye(2), np.zeros(2))
    rg.neighbors(metric, X[:9], X)
    tracemalloc.start()
    rg.neighbors(metric, X, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 / 10


def test_a_level_that_both_tables_have_gets_one_notice(model):
    with pytest.warns(rg.DataWarning, match="never seen") as caught:
        rg.neighbors(model, FRAME.assign(colour="teal"), FRAME.assign(colour="pink"))
    assert (len(caught), caught[0].filename) == (1, __file__)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: rg.neighbors(model, FRAME, FRAME[:9]), "k=10 neighbours among 9 rows"),
        (lambda model: rg.neighbors(model, FRAME, FRAME, k=0), "k must be"),
        (lambda model: rg.pair_distance(model, FRAME, FRAME[:1]), "A has 200 rows but B has 1"),
        (lambda _: rg.neighbors(rg.RGML(), FRAME, FRAME), "must be a fitted model"),
        (lambda _: rg.pair_distance(rg.Metric([[1.0]], [0.0]), [[1e308]], [[-1e308]]), "too far apart"),
    ],
)
def test_bad_input_names_its_cause(model, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(model)

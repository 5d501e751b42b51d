"""Rows keep their own labels and weights, and a mask is never read through."""

import dask.array as da
import dask.dataframe as dd
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest

import rgml_numba as rg
from rgml_numba import metric_learn
from rgml_numba.estimators import RGMLClassifier, RGMLTransformer

pytestmark = pytest.mark.usefixtures("no_notice")

Y = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 2)) + Y[:, None]
FRAME = pd.DataFrame(X, columns=["a", "b"])
LAZY = pl.LazyFrame({"a": X[:, 0], "b": X[:, 1], "y": Y, "key": np.arange(90)})
PLAIN = rg.Metric(np.eye(2), np.zeros(2))

MIXERS = {
    "join": lambda q: q.join(q.select("key"), on="key"),
    "left join": lambda q: q.join(q.select("key"), on="key", how="left"),
    "group_by": lambda q: q.group_by("key").agg(pl.all().first()),
    "unique": lambda q: q.unique("key"),
    "sort": lambda q: q.sort("y"),
    "shuffle": lambda q: q.select(pl.all().gather(pl.int_range(pl.len()).shuffle())),
    "sample": lambda q: q.filter(pl.col("key").is_in(pl.col("key").sample(80).implode())),
    "nested": lambda q: pl.concat([q.head(0), q.unique("key")]).filter(pl.col("key") >= 0),
    "wrapped": lambda q: nw.from_native(q.unique("key")),
}
TAKERS = {
    "fit": lambda X, y: rg.fit(rg.RGML(), X, y),
    "fit_many": lambda X, y: rg.fit_many(rg.RGML(), X, y, [range(90)]),
    "fit_path": lambda X, y: rg.fit_path(rg.RGML(), X, y, [0.1]),
    "summarize": rg.summarize,
    "audit": lambda X, y: rg.audit(rg.NoiseAware(), X, y),
    "compare": lambda X, y: rg.evaluation.compare({"": rg.SCM()}, X, y, rg.evaluation.Protocol(splits=1)),
    "knn_error": rg.evaluation.knn_error,
    "importance": lambda X, y: rg.feature_importance(PLAIN, X, y),
    "transformer": RGMLTransformer().fit,
    "partial_fit": lambda X, y: RGMLTransformer().partial_fit(X, y),
    "classifier": RGMLClassifier().fit,
    "metric_learn": metric_learn.LFDA().fit,
    "weights": lambda X, y: rg.fit(rg.RGML(), X, Y, sample_weight=y),
    "Continuous": lambda X, y: rg.fit(rg.RGML(), X, rg.Continuous(y)),
    "PartlyLabelled": lambda X, y: rg.fit(rg.RGML(), X, rg.PartlyLabelled(y)),
}


@pytest.mark.parametrize("mixer", MIXERS)
def test_a_query_with_no_fixed_order_is_refused_as_labels_or_rows(mixer):
    query = MIXERS[mixer](LAZY)
    for rows, labels in (query.select("a", "b"), Y), (X, query.select("y")):
        with pytest.raises(ValueError, match=r"collect\(\) the whole frame"):
            rg.fit(rg.RGML(), rows, labels)


@pytest.mark.parametrize("taker", TAKERS)
def test_at_every_entry_point(taker):
    query = LAZY.unique("key")
    for rows, labels in (query.select("a", "b"), Y), (X, query.select("y")):
        with pytest.raises(ValueError, match=r"collect\(\) the whole frame"):
            TAKERS[taker](rows, labels)


def test_and_wherever_else_rows_are_paired():
    query = LAZY.unique("key").select("a", "b")
    for call in (
        lambda: rg.pair_distance(PLAIN, X, query),
        lambda: rg.pair_distance(PLAIN, query, X),
        lambda: rg.Hierarchy(query),
        lambda: rg.MultiLabel(query),
        lambda: rg.summarize(da.from_array(X), query.select("a")),
    ):
        with pytest.raises(ValueError, match=r"collect\(\) the whole frame"):
            call()


def test_a_query_with_a_fixed_order_or_nothing_to_pair_is_read(tmp_path):
    LAZY.rename({"key": "INNER JOIN.unique("}).sink_parquet(path := tmp_path / "LEFT JOIN.parquet")
    for query in (
        pl.scan_parquet(path).filter(pl.col("INNER JOIN.unique(") >= 0).with_columns(pl.col("a") * 1),
        pl.concat([LAZY.head(40), LAZY.tail(50)]),
        LAZY.unique("key", maintain_order=True, keep="first"),
        LAZY.group_by("key", maintain_order=True).agg(pl.all().first()),
        LAZY.sort("key", maintain_order=True),
    ):
        for wrap in lambda y: y, rg.PartlyLabelled:
            model = rg.fit(rg.RGML(), query.select("a", "b"), wrap(query.select("y")))
            np.testing.assert_array_equal(model.components, rg.fit(rg.RGML(), X, Y).components)
    query = LAZY.unique("key").sort("key").select("a", "b")
    np.testing.assert_array_equal(rg.transform(rg.fit(rg.Euclidean(), query), query), X)


def masked(values):
    values = np.ma.array(values, copy=True)
    values[(4, 1)[: values.ndim]] = np.ma.masked
    return values


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize("form", [lambda a: a, list, lambda a: tuple(a[:, None] if a.ndim == 1 else a)])
def test_a_mask_is_refused_at_every_entry_point(taker, form):
    for rows, labels in (form(masked(X)), Y), (X, form(masked(Y))):
        with pytest.raises(ValueError, match=r"missing \(masked\) value at row 4"):
            TAKERS[taker](rows, labels)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rg.covariances([X, masked(X)]),
        lambda: rg.covariances([list(X), tuple(masked(X))]),
        lambda: rg.transform(PLAIN, [[*row] for row in masked(X)]),
        lambda: rg.fit(rg.SCM(), list(masked(X)), columns=rg.Columns(ignore=[0])),
        lambda: rg.fit(rg.SCM(), masked(X.astype(str)), columns=rg.Columns(categories=[1])),
        lambda: rg.fit(rg.RGML(), X, iter(masked(Y))),
        lambda: rg.fit(rg.RGML(), da.from_array(masked(X), asarray=False), Y),
        lambda: rg.MultiLabel(list(masked(X > 0))),
        lambda: rg.Pairs(list(masked(np.arange(20).reshape(10, 2)))),
        lambda: RGMLTransformer().fit(X, Y).pair_distance([masked(X)[3:5]]),
        lambda: metric_learn.Constraints(masked(Y)),
    ],
)
def test_a_mask_is_refused_however_deep(call):
    with pytest.raises(ValueError, match="masked"):
        call()


def test_a_mask_that_hides_nothing_is_harmless():
    assert rg.fit(rg.RGML(), list(np.ma.array(X)), np.ma.array(Y, mask=False)) == rg.fit(rg.RGML(), X, Y)


@pytest.mark.parametrize("form", [lambda a: a, list, lambda a: [[*row] for row in a]])
def test_a_mask_ends_a_path(form):
    paths = np.ma.masked_equal([[1, 2], [1, -9]], -9)
    assert rg.Hierarchy(form(paths)).paths.tolist() == [[1, 2], [1, None]]
    with pytest.raises(ValueError, match="missing label at row 1"):
        rg.Hierarchy(form(paths[:, ::-1]))


@pytest.mark.parametrize(
    "wrap",
    [
        rg.Continuous,
        rg.PartlyLabelled,
        lambda y: rg.MultiLabel(pd.get_dummies(y)),
        lambda y: rg.Hierarchy(pd.DataFrame({"top": y > 0, "leaf": y})),
    ],
)
def test_a_reordered_index_is_noticed_through_a_wrapper(wrap):
    y = pd.Series(Y)
    assert wrap(y[::-1]) == wrap(y[::-1].reset_index(drop=True))
    for call in (
        lambda y: rg.fit(rg.RGML(), FRAME, wrap(y)),
        lambda y: rg.fit(rg.RGML(), dd.from_pandas(FRAME, npartitions=2), wrap(y)),
        lambda y: RGMLTransformer(supervision=wrap).fit(FRAME, y),
        lambda y: rg.summarize(FRAME, rg.PartlyLabelled(y)),
        lambda y: metric_learn.LFDA().fit(FRAME, y),
    ):
        call(y)
        with pytest.warns(rg.DataWarning, match="paired by position") as notices:
            call(y[::-1])
        assert len(notices) == 1

"""Every way of fitting takes any registered method, any table, and any supervision that it can use."""

from dataclasses import dataclass

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import rgml_numba as rg
from benchmarks.data import mixed_table
from rgml_numba import evaluation as ev
from rgml_numba.estimators import MetricTransformer, RGMLClassifier, RGMLTransformer

FRAME, Y = mixed_table(240)
CODES = np.unique(Y, return_inverse=True)[1]
X = np.random.default_rng(0).normal(size=(240, 3)) * [1, 1, 30] + np.outer(CODES, [3, 0, 0])
BY_CLASS = np.argsort(CODES, kind="stable")
ONE_SPLIT = ev.Protocol(noise=(0,), splits=1)


@pytest.fixture(autouse=True)
def _no_threads():
    with dask.config.set(scheduler="sync"):
        yield


@dataclass(frozen=True, eq=False)
class Scaled(rg.Model):
    spreads: np.ndarray


@dataclass(frozen=True)
class Scaling(rg.Method[Scaled]):
    pass


@rg.fit.register
def _(method: Scaling, X, y=None, *, seed=0, sample_weight=None, start=None):
    assert (type(X), X.dtype, type(y), np.isfinite(X).all()) == (np.ndarray, np.float64, np.ndarray, True)
    return Scaled(np.ascontiguousarray(X).std(axis=0) + 0.1)


@rg.transform.register
def _(model: Scaled, X):
    return X / model.spreads


@pytest.mark.parametrize("method", [Scaling(), rg.RGML()], ids=["mine", "ours"])
@pytest.mark.parametrize("table", [X, FRAME], ids=["array", "frame"])
def test_one_registration_serves_every_entry_point(method, table):
    options = {} if table is X else {"columns": rg.Columns(categories="grade", ignore="weight")}
    model = rg.fit(method, table, Y, **options)
    Z = rg.transform(model, table)

    train, test = ev.split_rows(Y)
    parts = [table[rows] if table is X else table.iloc[rows] for rows in (train, test)]
    lone = rg.fit(method, parts[0], Y[train], **options)
    assert rg.fit_many(method, table, Y, [train], **options) == [lone]
    known, queries = (rg.transform(lone, part) for part in parts)
    (score,) = ev.compare({"it": method}, table, Y, ONE_SPLIT, **options)
    assert score.mean == ev.knn_error(queries, Y[test], known, Y[train])

    estimator = MetricTransformer(method, random_state=0, **options).fit(table, Y)
    np.testing.assert_array_equal(estimator.transform(table), Z)
    assert len(estimator.get_feature_names_out()) == Z.shape[1]

    lazy = da.from_array(X, chunks=(70, 3)) if table is X else dd.from_pandas(FRAME, npartitions=5)
    assert rg.fit(method, lazy, Y, **options) == model
    np.testing.assert_allclose(rg.transform(model, lazy).compute(), Z)


def test_the_protocol_learns_nothing_from_the_test_rows():
    seen = []

    class Spy(Scaling):
        pass

    rg.fit.register(Spy, lambda method, X, y, **_: seen.append(X) or Scaled(np.ones(X.shape[1])))
    train, test = ev.split_rows(Y)
    frame = FRAME.copy()
    frame.loc[test, ["size", "colour"]] = 1000.0, "teal"
    ev.compare({"spy": Spy()}, frame, Y, ONE_SPLIT)
    np.testing.assert_array_equal(seen[-1], rg.encode(rg.fit(rg.SCM(), frame.iloc[train]), frame.iloc[train]))


def test_a_pipeline_takes_a_frame_as_it_is():
    pipeline = make_pipeline(RGMLTransformer(random_state=0), KNeighborsClassifier())
    assert cross_val_score(pipeline, FRAME, Y, cv=3).mean() > 0.8
    estimator = (
        RGMLTransformer(random_state=0).partial_fit(FRAME[:100], Y[:100]).partial_fit(FRAME[100:], Y[100:])
    )
    assert estimator.metric_ == rg.fit(rg.RGML(), FRAME, Y)
    first, second = FRAME.to_numpy()[:2].tolist()
    assert estimator.get_metric()(first, second) == rg.pair_distance(estimator.metric_, FRAME[:1], FRAME[1:2])


def test_the_classifier_takes_a_frame_with_unlabelled_rows(tmp_path):
    y = np.where(np.arange(240) == 7, None, Y)
    with pytest.warns(rg.DataWarning, match="set aside 1 of 240"):
        estimator = RGMLClassifier(random_state=0).fit(FRAME, y)
    assert (estimator.classes_.tolist(), len(estimator.label_trust_)) == (["ant", "bee", "cow"], 240)
    assert estimator.score(FRAME, Y) > 0.8
    rg.save(estimator.model_, tmp_path / "model")
    model = rg.load(tmp_path / "model")
    assert np.flatnonzero(np.isnan(model.label_trust)).tolist() == [7]
    assert (model.suggested_labels[7], model.noise_rate < 0.2) == (estimator.predict(FRAME[7:8])[0], True)


TARGETS = {
    "continuous": lambda rows: rg.Continuous(X[rows, 0]),
    "multi-label": lambda rows: rg.MultiLabel(CODES[rows, None] >= [1, 2]),
    "hierarchy": lambda rows: rg.Hierarchy(np.column_stack([CODES > 0, CODES])[rows]),
    "partly": lambda rows: rg.PartlyLabelled(np.where(np.arange(240) % 3, CODES, -1)[rows]),
}


@pytest.mark.filterwarnings("ignore:set aside 80 of 240")
@pytest.mark.parametrize("kind", TARGETS)
def test_a_target_for_each_row_passes_every_entry_point(kind):
    y, rows = TARGETS[kind](slice(None)), np.arange(239, 50, -1)
    metric = rg.fit(rg.RGML(), X, y)
    assert rg.fit_many(rg.RGML(), X, y, [rows]) == [rg.fit(rg.RGML(), X[rows], TARGETS[kind](rows))]
    assert RGMLTransformer(random_state=0).fit(X, y).metric_ == metric
    np.testing.assert_allclose(
        rg.fit(rg.RGML(), da.from_array(X, chunks=(70, 3)), y).components, metric.components
    )
    plan = ev.Protocol(noise=(0, 0.5), splits=3)
    plain, _, learned, misled = ev.compare({"plain": rg.Euclidean(), "RGML": rg.RGML()}, X, y, plan)
    assert learned.mean < min(plain.mean, misled.mean)


def test_a_pipeline_can_end_in_a_regressor():
    transformer = RGMLTransformer(supervision=rg.Continuous, random_state=0)
    assert transformer.fit(X, X[:, 0]).metric_ == rg.fit(rg.RGML(), X, rg.Continuous(X[:, 0]))
    assert cross_val_score(make_pipeline(transformer, KNeighborsRegressor()), X, X[:, 0], cv=3).mean() > 0.9


def test_the_error_of_a_continuous_target_is_what_its_neighbours_leave_unexplained():
    train, test = ev.split_rows(np.zeros(240))
    (score,) = ev.compare({"plain": rg.Euclidean()}, X, rg.Continuous(X[:, :2]), ONE_SPLIT)
    assert score.mean == pytest.approx(
        1 - KNeighborsRegressor().fit(X[train], X[train, :2]).score(X[test], X[test, :2])
    )
    with pytest.raises(ValueError, match='only the measure "error"'):
        ev.compare({"plain": rg.Euclidean()}, X, rg.Continuous(X[:, 0]), ev.Protocol(measures="map"))


@pytest.mark.parametrize(
    ("method", "supervision"),
    [
        (rg.GMML(), lambda t: rg.Pairs(t[:, :2], t[:, 2:])),
        (rg.LSML(), lambda t: rg.Quadruplets(t, weights=1.0 + np.arange(len(t)))),
    ],
)
def test_tuples_pass_where_their_rows_are(method, supervision):
    tuples = BY_CLASS[np.arange(50)[:, None] + [0, 1, 100, 180]]
    y, rows = supervision(tuples), np.unique(tuples)
    expected = rg.fit(method, X[rows], supervision(np.searchsorted(rows, tuples)))
    assert rg.fit(method, da.from_array(X, chunks=(70, 3)), y) == expected
    whole, none = rg.fit_many(method, X, y, [rows, rows[:1]])
    assert (whole, "lies within these rows" in none.message) == (expected, True)
    assert MetricTransformer(method, random_state=0).fit(X, y).metric_ == rg.fit(method, X, y)
    with pytest.raises(ValueError, match="one label per row"):
        ev.compare({"it": method}, X, y)

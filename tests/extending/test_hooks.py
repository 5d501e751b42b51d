"""What a user's method and model declare has its effect through every entry point."""

from dataclasses import dataclass, field, replace

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import rgml_numba as rg
from rgml_numba.estimators import MetricTransformer

RNG = np.random.default_rng(0)
y = np.arange(90) % 3
X = np.column_stack([RNG.normal(size=(90, 2)) + y[:, None], np.arange(90) < 3])
# It has as many encoded columns as raw ones, so an encoded row could pass for a raw one.
FRAME = pd.DataFrame({"size": np.where(np.arange(90) % 9, X[:, 0], np.nan), "paid": X[:, 1] > 1})


def through_many(method, table, labels):
    (model,) = rg.fit_many(method, table, labels, [np.arange(90)])
    return model


def through_dask(method, table, labels):
    rows = da.from_array(table, chunks=30) if table is X else dd.from_pandas(table, npartitions=3)
    return rg.fit(method, rows, labels)


def through_estimator(method, table, labels):
    return MetricTransformer(method, random_state=0).fit(table, labels).metric_


every_entry_point = pytest.mark.parametrize("fit", [rg.fit, through_many, through_dask, through_estimator])


@dataclass(frozen=True)
class Spy(rg.Method):
    seen: dict = field(default_factory=dict)


@rg.fit.register
def _(method: Spy, X, y=None, *, seed=0, sample_weight=None, start=None):
    threads = {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
    method.seen.update(X=X, y=y, weights=sample_weight, threads=threads)
    return rg.Metric(np.diag(1 / X.std(axis=0)), X.mean(axis=0))


def spy(**declared):
    return type("Mine", (Spy,), declared)()


@every_entry_point
def test_needs_labels(fit):
    assert fit(spy(), X, None).input_width == 3
    with pytest.raises(ValueError, match=r"Mine needs labels|requires y"):
        fit(spy(needs_labels=True), X, None)


@every_entry_point
@pytest.mark.filterwarnings("error")
def test_regresses(fit):
    fit(method := spy(needs_labels=True, regresses=True), X, X[:, 0])
    assert method.seen["y"] == rg.Continuous(method.seen["X"][:, 0])
    with pytest.warns(rg.DataWarning, match="looks like a measurement"):
        fit(method := spy(needs_labels=True), X, X[:, 0])
    assert type(method.seen["y"]) is np.ndarray


@pytest.mark.parametrize("takes_weights", [False, True])
def test_takes_weights(takes_weights):
    labels = np.repeat([0, 1], [8192, 1000])
    summary = rg.summarize(da.from_array(RNG.normal(size=(9192, 2))), labels, rows_per_class=4096)
    rg.fit(method := spy(takes_weights=takes_weights), summary)
    assert (method.seen["weights"] is not None) == takes_weights
    masses = np.bincount(method.seen["y"], method.seen["weights"])
    assert masses[0] / masses[1] == pytest.approx(8.192)


@every_entry_point
def test_needs_damping(fit):
    plain, damped = (fit(spy(needs_damping=wanted), X, y).components[2, 2] for wanted in (False, True))
    assert plain == pytest.approx(1 / X[:, 2].std())
    assert damped < plain / 2


@pytest.mark.blas_threads
@every_entry_point
@pytest.mark.parametrize(("limits_blas", "threads"), [(False, 1), (True, 2)])
def test_limits_blas(fit, limits_blas, threads):
    with threadpool_limits(2, "blas"):
        fit(method := spy(limits_blas=limits_blas), X, y)
    assert method.seen["threads"] == {threads}


@pytest.mark.parametrize("lazy", [False, True])
def test_builds_on_start(lazy):
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    start, swapped = rg.fit(spy(), frame, y), frame[["b", "a"]]
    for builds_on_start, names in (True, ("a", "b")), (False, ("b", "a")):
        table = dd.from_pandas(swapped, npartitions=3) if lazy else swapped
        model = rg.fit(method := spy(builds_on_start=builds_on_start), table, y, start=start)
        assert model.feature_names == names
        np.testing.assert_allclose(method.seen["X"].mean(axis=0), frame[list(names)].mean())


@pytest.mark.parametrize("fit", [rg.fit, through_many, through_dask])
def test_a_method_that_is_no_subclass_declares_in_the_same_way(fit):
    class Plain:
        needs_labels = True

    rg.fit.register(Plain, lambda method, X, y, **_: rg.Metric(np.eye(3), np.zeros(3)))
    assert fit(Plain(), X, y).input_width == 3
    with pytest.raises(ValueError, match="Plain needs labels"):
        fit(Plain(), X, None)


@rg.storable("tests.squashed_metric")
@dataclass(frozen=True, eq=False)
class Squashed(rg.Model):
    linear: rg.Metric
    scores: np.ndarray
    first_stage = "linear"

    def with_unlabelled(self, labelled, unlabelled):
        scores = np.empty(len(labelled))
        scores[labelled], scores[~labelled] = self.scores, -unlabelled[:, 1]
        return replace(self, scores=scores)


@dataclass(frozen=True, eq=False)
class Wrapper(rg.Model):
    linear: rg.Metric


@dataclass(frozen=True)
class Squashing(rg.Method):
    is_staged: bool = True


@rg.fit.register
def _(method: Squashing, X, y=None, *, seed=0, sample_weight=None, start=None):
    linear = rg.Metric(np.ones((1, X.shape[1])), np.zeros(X.shape[1]))
    return Squashed(linear, X[:, 1].copy()) if method.is_staged else Wrapper(linear)


rg.transform.register(Squashed, lambda model, Z: np.tanh(Z))
rg.transform.register(Wrapper, lambda model, X: np.tanh(rg.transform(model.linear, X)))


@every_entry_point
def test_a_first_stage_is_applied_first_and_takes_tables_too(fit, tmp_path):
    rg.save(fit(Squashing(), FRAME, y), tmp_path / "model.rgml")
    model = rg.load(tmp_path / "model.rgml")
    sums = rg.encode(model, FRAME).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(rg.transform(model.linear, FRAME[["paid", "size"]]), sums)
    np.testing.assert_allclose(rg.transform(model, FRAME), np.tanh(sums))
    np.testing.assert_allclose(
        rg.transform(model, dd.from_pandas(FRAME, npartitions=2)).compute(), np.tanh(sums)
    )


@every_entry_point
def test_a_first_stage_says_how_wide_the_rows_are(fit):
    with pytest.raises(ValueError, match=r"2 (columns|features)"):
        rg.transform(fit(Squashing(), X, y), X[:, :2])


def test_a_subclass_of_metric_goes_to_dask_as_it_is():
    class Sum(rg.Metric):
        def __init__(self):
            super().__init__(np.ones((1, 3)), np.zeros(3))

    np.testing.assert_allclose(rg.transform(Sum(), da.from_array(X, chunks=30)).compute()[:, 0], X.sum(axis=1))


def test_any_other_inner_model_is_left_as_it_was_made():
    model = rg.fit(Squashing(is_staged=False), FRAME, y)
    assert model.linear.schema is model.linear.feature_names is None
    np.testing.assert_array_equal(
        rg.transform(model, FRAME), rg.transform(rg.fit(Squashing(), FRAME, y), FRAME)
    )


@pytest.mark.parametrize("fit", [rg.fit, through_many, through_estimator])
def test_with_unlabelled(fit):
    with pytest.warns(rg.DataWarning, match="label is missing"):
        model = fit(Squashing(), FRAME, pd.Series(y).mask(np.arange(90) < 10))
    np.testing.assert_array_equal(
        model.scores, np.where(np.arange(90) < 10, -1, 1) * rg.encode(model, FRAME)[:, 1]
    )

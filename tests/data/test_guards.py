"""Rows, labels and columns that would come apart, and tables that are probably not what was meant."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import rgml_numba as rg
from benchmarks import data
from rgml_numba import evaluation as ev
from rgml_numba.estimators import RGMLTransformer

pytestmark = pytest.mark.usefixtures("no_notice")
X, Y = data.load("wine")
Y = np.unique(Y, return_inverse=True)[1]
FRAME = pd.DataFrame(X).add_prefix("x")
WORDS = np.array(["red", "rosé", "white"])[Y].tolist()


def fit_one_of_many(X, y):
    (model,) = rg.fit_many(rg.RGML(), X, y, [range(178)])
    if isinstance(model, rg.Failure):
        raise ValueError(model.message)
    return model


DOORS = {
    "fit": lambda X, y: rg.fit(rg.RGML(), X, y),
    "many": fit_one_of_many,
    "path": lambda X, y: rg.fit_path(rg.RGML(), X, y, [0.05])[0],
    "summary": lambda X, y: rg.fit(rg.RGML(), rg.summarize(X, y)),
    "estimator": lambda X, y: RGMLTransformer(random_state=0).fit(X, y).metric_,
}


def compare(X, y):
    return ev.compare({"plain": rg.Euclidean()}, X, y, ev.Protocol(noise=(0,), splits=1))


@contextmanager
def one_notice(words):
    with pytest.warns(rg.DataWarning, match=words) as caught:
        yield
    assert len(caught) == 1


NAMINGS = {
    "arrow": lambda order: pa.table(FRAME.iloc[:, order]),
    "batch": lambda order: pa.record_batch(FRAME.iloc[:, order]),
    "lazy": lambda order: pl.from_pandas(FRAME.iloc[:, order]).lazy(),
    "integers": lambda order: pd.DataFrame(X).iloc[:, order],
    "mixed": lambda order: pd.DataFrame(X, columns=["a", *range(12)]).iloc[:, order],
    "levels": lambda order: pd.concat({"wine": FRAME}, axis=1).iloc[:, order],
    "levels and text": lambda order: pd.concat({"wine": FRAME.astype({"x4": str})}, axis=1).iloc[:, order],
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_columns_in_another_order_are_matched_by_name(naming, tmp_path):
    table, turned = NAMINGS[naming](np.arange(13)), NAMINGS[naming](np.arange(13)[::-1])
    rg.save(rg.fit(rg.RGML(), table, Y), tmp_path / "model")
    for model in rg.load(tmp_path / "model"), DOORS["many"](table, Y), DOORS["summary"](table, Y):
        np.testing.assert_allclose(rg.transform(model, turned), rg.transform(model, X))
    with pytest.raises(ValueError, match="in one chunk"):
        rg.merge(rg.summarize(table, Y), rg.summarize(turned, Y))


@pytest.mark.parametrize("naming", ["arrow", "integers", "levels"])
def test_an_estimator_refuses_columns_in_another_order(naming):
    estimator = RGMLTransformer().fit(NAMINGS[naming](np.arange(13)), Y)
    with pytest.raises(ValueError, match="same order"):
        estimator.transform(NAMINGS[naming](np.arange(13)[::-1]))


NULLS = {
    "polars": pl.Series,
    "categorical": lambda labels: pl.Series(labels, dtype=pl.Categorical),
    "arrow": pa.array,
    "chunked": lambda labels: pa.chunked_array([labels]),
    "dictionary": lambda labels: pa.array(labels).dictionary_encode(),
    "table": lambda labels: pa.table({"y": labels}),
    "objects": lambda labels: pd.Series(labels, dtype=object),
    "strings": lambda labels: pd.Series(labels, dtype="string"),
    "numpy": lambda labels: np.array(labels, object),
    "booleans": lambda labels: pl.Series([label and label == "red" for label in labels]),
    "integers": lambda labels: pl.Series([label and len(label) for label in labels]),
}


@pytest.mark.parametrize("kind", NULLS)
@pytest.mark.parametrize("door", DOORS)
def test_null_labels_are_missing_labels(door, kind):
    y = NULLS[kind]([None if row in (3, 99) else label for row, label in enumerate(WORDS)])
    with pytest.raises(ValueError, match=r"missing label|NaN"):
        DOORS[door](X, y)
    with one_notice("set aside 2 of 178 rows"):
        model = DOORS[door](FRAME, y)
    whole = rg.fit(rg.RGML(), FRAME.drop([3, 99]), NULLS[kind](np.delete(WORDS, [3, 99]).tolist()))
    np.testing.assert_array_equal(model.components, whole.components)
    assert repr(model.classes) == repr(whole.classes)


def test_rows_set_aside_are_counted_in_the_users_table():
    frame, y = FRAME.copy(), pd.Series(WORDS).mask(FRAME.index == 3)
    frame.iloc[50] = 999_999
    with one_notice("set aside 1 of"):
        assert rg.fit(rg.RGML(), frame, y).set_aside.rows == (3, 50)
    with one_notice("set aside 1 of"):
        assert compare(FRAME, y)[0].mean == compare(FRAME.drop(3), y.drop(3))[0].mean
    with pytest.raises(ValueError, match="no labelled row"):
        rg.fit(rg.RGML(), FRAME, [None] * 178)


@pytest.mark.parametrize("door", ["fit", "many", "estimator"])
def test_none_in_a_list_is_still_a_class(door):
    with one_notice("None, which is taken as a class"):
        assert DOORS[door](X, [None] * 9 + WORDS[9:]).classes == (None, "red", "rosé", "white")


@pytest.mark.parametrize(
    "score", [lambda y: ev.knn_error(X, y), ev.split_rows, lambda y: ev.verification(X, y)]
)
@pytest.mark.parametrize("kind", ["polars", "numpy"])
def test_scores_refuse_null_labels(score, kind):
    with pytest.raises(ValueError, match=r"missing label .* at row 0"):
        score(NULLS[kind]([None, *WORDS[1:]]))


@pytest.mark.parametrize("y", [X[:, 0], X[:, 4].astype(int), X[:, 12], X[:, 0].astype(str), X[:, 0].tolist()])
@pytest.mark.parametrize("door", [*DOORS.values(), compare])
def test_a_measurement_as_labels_is_pointed_out(door, y):
    with one_notice("y looks like a measurement"):
        door(X[:, 1:4], y)


@pytest.mark.parametrize("y", [np.arange(178) // 2, 100.0 * (np.arange(178) // 4), Y + 0.5])
def test_many_small_classes_are_not_a_measurement(y):
    assert len(rg.fit(rg.RGML(), X, y).classes) == len(set(y))


@pytest.mark.parametrize("door", [*DOORS.values(), compare])
def test_an_index_in_another_order_is_pointed_out(door):
    with one_notice("index of y is that of X in another order"):
        door(FRAME, pd.Series(Y).sample(frac=1, random_state=0))
    door(FRAME, pd.Series(Y, index=FRAME.index + 1000))


def test_so_is_that_of_the_weights():
    with one_notice("index of sample_weight"):
        rg.fit(rg.RGML(), FRAME, Y, sample_weight=FRAME.x0[::-1])


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("door", DOORS)
def test_ordinary_containers_give_the_fit_of_arrays(door):
    expected = rg.fit(rg.RGML(), X, Y).components
    columns = Y[:, None], Y[:, None].tolist(), pd.DataFrame(Y), pl.LazyFrame({"y": Y}), xr.DataArray(Y)
    tables = pl.from_pandas(FRAME).lazy(), xr.DataArray(X)
    for table, y in *((X, y) for y in columns), *((table, Y) for table in tables):
        np.testing.assert_array_equal(DOORS[door](table, y).components, expected)


@pytest.mark.parametrize("door", DOORS)
def test_tensors_give_the_fit_of_arrays(door, torch):
    labels = torch.tensor(Y)
    for tensor in torch.tensor(X, requires_grad=True), torch.tensor(X).bfloat16():
        same = tensor.detach().double().numpy()
        for table, y in (tensor, labels), (list(tensor), list(labels)):
            metric = DOORS[door](table, y)
            assert metric == rg.fit(rg.RGML(), same, Y)
            np.testing.assert_array_equal(rg.transform(metric, table), rg.transform(metric, same))


@pytest.mark.parametrize("leak", [np.array(WORDS), 10 * Y, np.where(np.arange(178) == 0, 2, Y)])
def test_a_column_that_gives_the_label_away_is_named(leak):
    with one_notice("'alive' alone gives the label away"):
        rg.fit(rg.SCM(), FRAME.assign(alive=leak), Y)


def test_a_good_feature_is_no_leak():
    rg.fit(rg.SCM(), FRAME.assign(far=FRAME.x0 + 100 * Y, hint=np.where(np.arange(178) % 5, WORDS, "red")), Y)


@pytest.mark.parametrize("door", DOORS)
def test_an_id_stays_out_of_a_table_of_numbers(door):
    with one_notice("left out as ids: 'row'"):
        model = DOORS[door](FRAME.assign(row=FRAME.index), Y)
    np.testing.assert_array_equal(model.components, rg.fit(rg.RGML(), X, Y).components)


@pytest.mark.parametrize("extra", [{}, {"tint": ["dark"] * 89 + ["pale"] * 89}])
@pytest.mark.parametrize(
    ("name", "factor"), [("x12", 1000), ("x0", 2.2), ("x4", 0.01), ("income", 0.001), ("fees", 100)]
)
def test_a_change_of_unit_is_named(extra, name, factor):
    steps = np.arange(178.0) * 7 % 178
    frame = FRAME.assign(income=steps * 500.5, fees=np.maximum(steps - 130, 0), **extra)
    model = rg.fit(rg.SCM(), frame[::2])
    for ordinary in frame, frame[:1], frame[1:9:2], frame[Y == 2]:
        rg.transform(model, ordinary)
    with one_notice(f"column '{name}' lies far from the training data"):
        rg.transform(model, frame[1::2].assign(**{name: frame[name] * factor}))

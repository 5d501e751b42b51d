"""Records give what the same rows give in a frame."""

import pickle
import warnings
from collections import defaultdict, namedtuple
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rgml_numba as rg
from tests.compiler.processes import run

RNG, N = np.random.default_rng(0), 300
Y = RNG.integers(2, size=N)
FRAME = pd.DataFrame(
    {
        "size": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(Y)),
        "age": np.where(RNG.random(N) < 0.1, -999, RNG.integers(18, 80, N)),
        "plan": RNG.choice(["basic", "Gold", "none given", None], N),
        "grade": pd.Categorical(RNG.choice(["low", "mid", "top"], N), ["low", "mid", "top"], ordered=True),
        "region": RNG.choice([10, 20, 30], N),
        "active": RNG.random(N) < 0.5,
        "paid": [f"{amount:.2f}" for amount in RNG.uniform(-50, 2000, N)],
        "joined": pd.Timestamp("2020-01-01", tz="Asia/Tokyo")
        + pd.to_timedelta(RNG.integers(1e14, size=N), "us"),
        "waited": pd.to_timedelta(RNG.integers(1e11, size=N), "us"),
        "born": [f"{day % 28 + 1}/{day % 12 + 1}/1990" for day in range(N)],
        "opens": [f"{minute % 24}:{minute % 50 + 10}" for minute in range(N)],
        "town": [f"town {max(row % 290 - 280, row % 3)}" for row in range(N)],
        "note": [f"{'thanks a lot' if label else 'cancel it'} no {row % 40}" for row, label in enumerate(Y)],
    }
)
COLUMNS = rg.Columns(categories=["region"], text=["note"], gaps=[("plan", "none given"), ("paid", "7")])
RECORD = FRAME.iloc[0].to_dict()
FORMS = {
    "dict": lambda frame: frame.to_dict("records"),
    "mapping": lambda frame: [MappingProxyType(row | {"more": [1]}) for row in frame.to_dict("records")],
    "series": lambda frame: [row for _, row in frame.iterrows()],
    "named tuple": lambda frame: list(frame.itertuples()),
    "polars": lambda frame: pl.from_pandas(frame).to_dicts(),
}


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="ignore", category=rg.DataWarning):
        return rg.fit(rg.RGML(), FRAME, Y, columns=COLUMNS)


@pytest.mark.parametrize("form", FORMS)
def test_records_are_encoded_as_their_frame_is(model, form):
    expected, records = rg.encode(model, FRAME[:40]), FORMS[form](FRAME[:40])
    np.testing.assert_array_equal(rg.encode(model, records), expected)
    np.testing.assert_array_equal(np.vstack([rg.encode(model, record) for record in records]), expected)


def outcome(model, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = rg.encode(model, X)[0].tolist()
        except ValueError as error:
            return str(error)
    return result, [str(notice.message) for notice in caught if "lies far" not in str(notice.message)]


CELLS = [None, np.nan, pd.NA, pd.NaT, "", " ", "?", "GOLD ", "none given", "new", "top", "2021-03-04", True]
CELLS += [0, 20, 20.0, "20", 7, "7.0", -999, "-999", np.inf, 2**60, np.float32(0.1), np.int8(10), "9" * 350]
CELLS += [
    *("3/4/2021", "12/31/2021", "31/2/2021", "4 Mar 2021 2:30 PM", "04032021", "9:15", "town 7", "NA", [1]),
    pd.Timestamp("2021-11-07 06:30:00.000001Z").tz_convert("America/New_York"),
    "1.250",
    "1,250",
    "1,5",
    "-0.5",
    "$3",
    "3 kg",
    "１２",
    np.datetime64("2021-03-04"),
    np.timedelta64(5, "h"),
]


@pytest.mark.parametrize("name", FRAME.columns)
def test_any_cell_gets_the_value_notice_or_error_that_it_gets_in_a_longer_frame(model, name):
    for cell in CELLS:
        record = RECORD | {name: cell}
        assert outcome(model, record) == outcome(model, pd.DataFrame([record] * 2)), cell


def test_a_lone_value_far_from_the_training_data_gets_a_notice(model):
    with pytest.warns(rg.DataWarning, match="'size' lies far"):
        rg.transform(model, RECORD | {"size": 1e3})


def test_serving_leaves_no_trace_in_a_pickle_and_repeats_its_notice(model):
    before = pickle.dumps(model.schema)
    for _ in range(2):
        with pytest.warns(rg.DataWarning, match="never seen in training.*'new'"):
            rg.transform(model, RECORD | {"plan": "new"})
    assert pickle.dumps(model.schema) == before


@pytest.mark.parametrize("names", [["size", "plan", "region"], ["region", "active"]], ids=["mixed", "numbers"])
def test_every_function_takes_records(names):
    frame = FRAME[names].assign(x=np.sin(np.arange(N)) + Y)
    records, model = frame.to_dict("records"), rg.fit(rg.NoiseAware(), frame, Y)
    assert rg.fit(rg.RGML(), records, Y) == rg.fit(rg.RGML(), frame, Y)
    for use in (
        rg.transform,
        rg.predict,
        rg.predict_proba,
        lambda model, X: rg.pair_distance(model, X, records[7]),
        lambda model, X: rg.neighbors(model, X, records),
        lambda model, X: rg.neighbors(rg.index(model, records), X),
    ):
        np.testing.assert_array_equal(use(model, dict(reversed(records[3].items()))), use(model, frame[3:4]))


def test_a_fit_takes_a_missing_key_for_a_gap():
    frame = FRAME[["size", "plan"]]
    records = [row.dropna().to_dict() for _, row in frame.iterrows()]
    assert rg.fit(rg.RGML(), records, Y) == rg.fit(rg.RGML(), pd.DataFrame(records), Y)


def test_named_tuples_with_other_names_are_still_rows_of_an_array():
    model, Row = rg.Metric(np.eye(2), np.zeros(2), feature_names=("a", "b")), namedtuple("Row", "x y")
    assert rg.transform(model, [Row(1, 2)]).tolist() == [[1, 2]]


@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series, pl.Series])
def test_a_text_model_takes_strings(form):
    texts = [f"{'thanks a lot' if label else 'cancel my plan'} number {i % 40}" for i, label in enumerate(Y)]
    frame = pd.DataFrame({"note": texts})
    model = rg.fit(rg.RGML(), frame, Y, columns=rg.Columns(text=["note"]))
    np.testing.assert_array_equal(rg.transform(model, form(texts[:5])), rg.transform(model, frame[:5]))
    for one in texts[0], frame.iloc[0], form(texts[:1]):
        np.testing.assert_array_equal(rg.transform(model, one), rg.transform(model, frame[:1]))


WITHOUT_PLAN = {name: cell for name, cell in RECORD.items() if name != "plan"}


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (WITHOUT_PLAN, "lacks columns .*: plan"),
        (defaultdict(str, WITHOUT_PLAN), "lacks columns .*: plan"),
        ([WITHOUT_PLAN] * 2, "lacks columns .*: plan"),
        ([RECORD, WITHOUT_PLAN], "row 1 of X lacks the keys 'plan'"),
        ([RECORD, 3], "row 1 is 3"),
        ({}, "X is empty"),
        (FRAME.to_dict("list"), "holds columns"),
        (pd.concat([FRAME.iloc[0]] * 2), "more than one column named"),
    ],
)
def test_bad_records_name_their_cause(model, X, cause):
    with pytest.raises(ValueError, match=cause):
        rg.transform(model, X)


def test_serving_records_and_short_arrays_compiles_nothing(model, tmp_path):
    rg.save(model, path := tmp_path / "model.rgml")
    record = {**RECORD, "size": 0.5, "joined": "2021-03-04", "waited": 1.0}
    code = f"""
        import numpy as np, rgml_numba as rg
        from rgml_numba._compiler import kernels
        kernels._Entry._compile = None
        print(len(rg.transform(rg.load({str(path)!r}), {record})))
        print(len(rg.transform(rg.Metric(np.eye(20), np.zeros(20)), np.ones((10_000, 20)))))
    """
    assert run(code, prelude="") == ["1", "10000"]

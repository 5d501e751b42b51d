"""How each kind of column is read in training, and in later tables."""

import pickle
import subprocess
import sys
import tracemalloc
import warnings
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rgml_numba as rg
from benchmarks.data import mixed_table

pytestmark = pytest.mark.usefixtures("no_notice")
FRAME, Y = mixed_table(300)
LIBRARIES = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(dict.fromkeys(frame.columns.drop("grade"), object)),
    "polars": lambda frame: pl.from_pandas(frame).cast({"grade": pl.Enum(["low", "fair", "high"])}),
    "lazy": lambda frame: LIBRARIES["polars"](frame).lazy(),
    "arrow": pa.table,
    "batch": pa.record_batch,
}


@pytest.fixture(scope="module")
def metric():
    return rg.fit(rg.RGML(), FRAME, Y)


def read(cells, later=None, **choices):
    """The model of a table with one more column, and what it makes of that column's cells or of later ones."""
    frame = pd.DataFrame({"x": np.sin(np.arange(len(cells))), "c": cells})
    model = rg.fit(rg.Euclidean(), frame, columns=rg.Columns(**choices))
    return model, rg.encode(model, frame if later is None else pd.DataFrame({"c": later, "x": 0.0}))[:, 1:]


def test_the_matrix_is_a_careful_encoding_by_hand(metric):
    colours = [FRAME.colour == name for name in ("blue", "green", "red")]
    expected = [
        *(FRAME["size"].fillna(FRAME["size"].median()), FRAME["size"].isna(), FRAME.weight),
        *(*colours, FRAME.colour.isna(), FRAME.paid, FRAME.grade.cat.codes),
        (FRAME.day - pd.Timestamp(0)).dt.days,
    ]
    X = rg.encode(metric, FRAME)
    np.testing.assert_array_equal(X, np.array(expected, float).T)
    assert metric.schema.encoded_names[:4] == ("size", "size=(Missing)", "weight", "colour=blue")
    for table in FRAME, X, FRAME.to_numpy(), FRAME[FRAME.columns[::-1]].assign(extra="text"):
        np.testing.assert_allclose(rg.transform(metric, table), (X - metric.offset) @ metric.components.T)


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_model(metric, library):
    table = LIBRARIES[library](FRAME)
    assert rg.fit(rg.RGML(), table, Y) == metric
    np.testing.assert_array_equal(rg.encode(metric, table), rg.encode(metric, FRAME))


def test_the_schema_is_frozen_and_survives_a_file_and_a_pickle(metric, tmp_path):
    rg.save(metric, tmp_path / "model")
    for copy in rg.load(tmp_path / "model"), pickle.loads(pickle.dumps(metric)):
        assert (copy.schema, copy.profile) == (metric.schema, metric.profile)
        np.testing.assert_array_equal(rg.transform(copy, FRAME), rg.transform(metric, FRAME))
        assert not copy.schema.encodings[2].shares.flags.writeable
    with pytest.raises(ValueError, match="at least one column"):
        replace(metric.schema, encodings=())


def test_a_plain_numeric_frame_has_no_schema_and_the_fit_of_its_array(halves):
    X, y = halves("wine")[0]
    frame = pd.DataFrame(X).add_prefix("x").astype({"x4": int})
    for table in frame, pl.from_pandas(frame), pa.table(frame):
        metric = rg.fit(rg.RGML(), table, y)
        assert metric.schema is None
        np.testing.assert_array_equal(metric.components, rg.fit(rg.RGML(), X, y).components)
    with pytest.warns(rg.DataWarning, match="'x2' had no gaps in training"):
        assert rg.encode(metric, frame[:1].assign(x2=None))[0, 2] == np.median(X[:, 2])


def test_a_plain_fit_imports_no_library_of_frames():
    program = (
        "import sys, numpy as np, rgml_numba as rg; X = np.random.default_rng(0).random((40, 2));"
        "rg.transform(rg.fit(rg.RGML(), X, np.arange(40) % 2), X);"
        "print({'narwhals', 'pandas', 'scipy.sparse', 'rgml_numba.data.columns.schema'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_case_outer_spaces_and_the_spelling_of_gaps_do_not_make_levels():
    with pytest.warns(rg.DataWarning, match="slips of one level: 'BLUE', 'blue', 'Red', 'red'"):
        model, X = read(["Red", "red ", "BLUE", " blue", None, "", "é", "é"], ["RED", "é", " ", "NA", None])
    assert model.schema.encoded_names[1:] == ("c=blue", "c=red", "c=é", "c=(Missing)")
    assert X.argmax(axis=1).tolist() == [1, 2, 3, 3, 3]


def test_a_batch_that_is_read_as_numbers_finds_its_levels():
    cells = ["007", "1.50", "a", "true"] * 2
    np.testing.assert_array_equal(read(cells, [7, 1.5, 1])[1], read(cells, ["007", "1.50", "True"])[1])


def test_a_new_level_gets_the_training_mean_and_one_notice():
    with pytest.warns(rg.DataWarning, match="'c' has levels never seen.*'new', 'odd'$") as caught:
        _, X = read([*"aaaabbcc", "once", "twice"], ["new", "odd", "new", "once"])
    assert (len(caught), caught[0].filename) == (1, __file__)
    np.testing.assert_allclose(X, [[0.4, 0.2, 0.2, 0.2]] * 3 + [[0, 0, 0, 1]])


@pytest.mark.parametrize(
    "method", [rg.RGML(), rg.RGML(rg.Gaussian()), rg.GMML(), rg.SCM(), rg.LFDA()], ids=repr
)
@pytest.mark.parametrize("rare", ["aardvark", "zebra", None])
def test_a_rare_level_moves_a_row_less_than_rows_differ(method, rare):
    rng = np.random.default_rng(0)
    y = np.arange(1000) % 2
    frame = pd.DataFrame(rng.normal(size=(1000, 4)) + y[:, None]).assign(c=rng.choice([*"bcd"], 1000))
    frame.loc[:2, "c"] = rare
    metric = rg.fit(method, frame, y)
    usual = np.median(rg.pair_distance(metric, frame[3:-1], frame[4:]))
    assert 0 < rg.pair_distance(metric, frame[3:], frame[3:].assign(c=rare)).max() < usual


def test_a_rare_level_that_marks_a_class_still_finds_it():
    y = np.repeat([0, 1, 2], [200, 200, 8])
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(408, 2))).assign(c=np.where(y == 2, "rare", "a"))
    rows, _ = rg.neighbors(rg.fit(rg.RGML(), frame, y), frame, k=1)
    assert (y[rows[400:]] == 2).mean() >= 0.75


def test_five_thousand_levels_cost_little_memory():
    cells = np.char.add("shop", np.random.default_rng(0).integers(5000, size=30_000).astype(str))
    tracemalloc.start()
    with pytest.warns(rg.DataWarning, match="'c' has too many levels"):
        model, _ = read(cells)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.schema.width <= 34
    assert peak < 8 * 30_000 * 5000 / 25


@pytest.mark.parametrize(
    "cells",
    [
        [date(1970, 1, 2), date(1970, 1, 14), None],
        pd.to_datetime(["1970-01-02T01:00+01:00", "1970-01-14T01:00+01:00", None]),
        pd.PeriodIndex(["1970-01-02", "1970-01-14", None], freq="D"),
        pd.to_timedelta([24, 13 * 24, None], "h"),
        ["1970-01-02", "1970-01-14T00:00:00", "NA"],
        ["02/01/1970", "14/01/1970", ""],
        ["1/2/1970", "1/14/1970", None],
        ["1/2/1970 12:00 AM", "1/14/1970 12:00 AM", None],
        pd.array([1.0, 13.0, None], "double[pyarrow]"),
        ["2 Jan 1970", "14 Jan 1970", None],
        ["1", "13.0", "?"],
    ],
)
def test_dates_durations_and_numbers_in_text_become_numbers(cells):
    assert read(cells)[1].ravel().tolist() == [1, 13, 7]


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["01/02/2020", "03/04/2020"] * 15, "dates in no one clear layout"),
        ([f"A-{row}" for row in range(30)], "ids"),
        ([f"note number {row} here" for row in range(30)], "free text"),
        ([f"{row} {'kg' if row % 2 else 'lb'}" for row in range(30)], "numbers in several units"),
        (["never"] * 40 + [*map(str, range(30))], "numbers among words"),
        (["same"] * 30, "constant"),
        ([None] * 30, "empty"),
        ([[1, 2]] * 30, "neither numbers nor text"),
    ],
)
def test_a_column_that_is_left_out_is_named(cells, reason):
    with pytest.warns(rg.DataWarning, match=f"left out as {reason}: 'c'"):
        model, _ = read(cells)
    assert (model.schema.left_out, model.feature_names) == ((("c", reason),), ("x",))


def test_ids_stay_out_of_a_mixed_table_unless_they_are_vouched_for():
    shuffled = np.random.default_rng(0).permutation(300)
    frame = FRAME.assign(customerId=shuffled * 977, n=shuffled)
    with pytest.warns(rg.DataWarning, match="left out as ids: 'customerId', 'n'"):
        assert rg.fit(rg.SCM(), frame).feature_names == tuple(FRAME)
    assert (
        rg.fit(rg.SCM(), frame, columns=rg.Columns(numbers="n", ignore="customerId")).feature_names[-1] == "n"
    )


def test_columns_overrule_the_types_of_a_frame_or_an_array():
    assert read([1, 2, 3] * 2, [2.0], categories=["c"])[1].tolist() == [[0, 1, 0]]
    assert read([1.0, None, None, 3.0], mark_gaps=False)[1].ravel().tolist() == [1, 2, 2, 3]
    X = np.array([[0.5, 7, 1], [1.5, 8, 2], [2.5, 9, 4]] * 2)
    model = rg.fit(rg.Euclidean(), X, columns=rg.Columns(categories=[1], ignore=[2]))
    assert rg.encode(model, X[1:2] * [1, 1, np.nan]).tolist() == [[1.5, 0, 1, 0]]


def test_an_earlier_schema_reads_another_training_table(metric):
    part = FRAME.colour != "red"
    assert rg.fit(rg.RGML(), FRAME[part], Y[part]).schema != metric.schema
    for options in {"columns": metric.schema}, {"start": metric}:
        assert rg.fit(rg.RGML(), FRAME[part], Y[part], **options).schema == metric.schema


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda _: rg.Columns(text=["a"], ignore=["a"]), "named by both text and ignore"),
        (lambda _: rg.fit(rg.SCM(), FRAME, columns=rg.Columns(ignore="sise")), "'sise', which X lacks"),
        (lambda _: rg.fit(rg.SCM(), FRAME, columns=["size"]), r"columns must be rg.Columns"),
        (lambda _: rg.fit(rg.SCM(), FRAME, columns=rg.Columns(ignore=FRAME.columns)), "no column to learn"),
        (lambda _: rg.fit(rg.SCM(), FRAME, columns=rg.Columns(numbers="colour")), "not a number.*'colour'"),
        (lambda _: rg.fit(rg.SCM(), FRAME[:0]), "X is empty"),
        (lambda _: rg.fit(rg.SCM(), FRAME[["size", "size"]]), "more than one column named 'size'"),
        (lambda _: rg.fit(rg.SCM(), FRAME.assign(weight=np.inf)), "infinity at row 0, column 'weight'"),
        (lambda _: rg.summarize(FRAME.assign(weight=np.inf), Y), "infinity at row 0, column 'weight'"),
        (lambda _: rg.fit(rg.SCM(), FRAME[["size", "weight"]].to_numpy()), "NaN at row"),
        (lambda _: rg.fit(rg.SCM(), [[1, np.nan]] * 2, columns=rg.Columns(ignore=0)), "NaN at row 0"),
        (lambda _: rg.fit(rg.RGML(), FRAME.assign(weight=FRAME.weight * 1e200), Y), "column 'weight' of X"),
        (lambda model: rg.encode(model, FRAME.drop(columns="paid")), "lacks columns.*: paid"),
        (lambda model: rg.encode(model, FRAME.assign(size="big")), "'big'.* at row 0, column 'size'"),
        (lambda model: rg.encode(model, FRAME.assign(day=3)), "'day' must hold dates"),
        (lambda model: rg.encode(model, np.ones((2, 3))), "X has 3 columns"),
        (lambda _: rg.encode(rg.RGML(), FRAME), "must be a fitted model"),
    ],
)
def test_bad_input_names_its_cause(metric, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(metric)


@pytest.mark.parametrize("name", ["penguins", "tables/anneal-orig", "tables/colic", "tables/cylinder-bands"])
def test_public_tables_give_one_schema_in_pandas_and_polars(shared, name):
    path = shared / "data" / f"{name}.csv"
    frames = pd.read_csv(path), pl.read_csv(path, infer_schema_length=None)
    with warnings.catch_warnings(action="ignore", category=rg.DataWarning):
        assert rg.fit(rg.SCM(), frames[0]) == rg.fit(rg.SCM(), frames[1])

"""A far value that fills much of a column is a gap in a table, and is named in an array."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import rgml_numba as rg
from benchmarks import data
from rgml_numba.cli import main
from rgml_numba.data.columns.gap_marks import gap_marks, marks_by_column
from rgml_numba.estimators import RGMLTransformer

pytestmark = pytest.mark.usefixtures("no_notice")

N = 600
Y = np.arange(N) % 3
RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "size": RNG.normal(10 + 2 * Y).round(2),
        "age": RNG.normal(300 + 40 * Y, 30).round(),
        "cost": RNG.lognormal(4, 2, N).round(2),
        "grade": RNG.integers(1, 6, N).astype(float),
    }
)
DRAWS = RNG.random(N)


def marked(name, marks, share=0.3):
    """The table with these marks in a share of one column, and the same table with NaN for them."""
    holes = np.less(DRAWS, share)
    return (CLEAN.assign(**{name: np.where(holes, np.resize(m, N), CLEAN[name])}) for m in (marks, [np.nan]))


@pytest.mark.parametrize("share", [0.05, 0.3, 0.6, 0.9])
@pytest.mark.parametrize(
    ("name", "marks"),
    [
        *(("size", [mark]) for mark in (-999, 9999, 999999, 99, -1, 12345, -999.25, -1.7e308)),
        *(("size", marks) for marks in ([-999, -998], [-9999, -999], [-999, 999], [8888, 9999])),
        ("age", [-1]),
        ("cost", [-999]),
        ("grade", [99]),
        ("grade", [-999]),
    ],
)
def test_a_mark_is_read_as_nan_is(name, marks, share):
    frame, twin = marked(name, marks, share)
    with pytest.warns(rg.DataWarning, match=f"read as gaps.* in column '{name}'"):
        model = rg.fit(rg.SCM(), frame, Y)
    assert [e.gaps for e in model.schema.encodings if e.gaps] == [tuple(marks)]
    np.testing.assert_array_equal(rg.transform(model, frame), rg.transform(rg.fit(rg.SCM(), twin, Y), twin))


@pytest.mark.parametrize(
    "given",
    [
        lambda frame: (frame.round().astype(int), Y),
        lambda frame: (frame.astype("f4"), Y),
        lambda frame: (frame.astype(str), Y),
        lambda frame: (frame.assign(size=frame["size"].where(DRAWS < 0.9)), Y),
        lambda frame: (frame.assign(size=np.append(frame["size"][1:], -1e9)), Y),
        lambda frame: (pl.DataFrame(frame.to_dict("list")), Y),
        lambda frame: (rg.merge(rg.summarize(frame[:5], Y[:5]), rg.summarize(frame[5:], Y[5:])),),
        lambda frame: (dd.from_pandas(frame.assign(y=Y), npartitions=3), "y"),
    ],
)
def test_in_every_kind_of_table(given):
    frame = next(marked("size", [-999])).assign(age=np.where(DRAWS > 0.8, 9999, CLEAN.age))
    with pytest.warns(rg.DataWarning, match="-999 in column 'size', 9999 in column 'age'"):
        model = rg.fit(rg.RGML(), *given(frame))
    assert [e.gaps for e in model.schema.encodings] == [(-999,), (9999,), (), ()]


def test_later_rows_are_read_alike_in_any_precision(tmp_path):
    frame, twin = marked("size", [999.9])
    with pytest.warns(rg.DataWarning, match="999.9 in column"):
        rg.save(rg.fit(rg.RGML(), frame.astype("f4"), Y), tmp_path / "model")
    model, row = pickle.loads(pickle.dumps(rg.load(tmp_path / "model"))), [np.argmin(DRAWS)]
    for later in frame.iloc[row], frame.iloc[row].astype("f4"), frame.iloc[row].to_numpy():
        np.testing.assert_allclose(rg.encode(model, later), rg.encode(model, twin.iloc[row]), rtol=1e-6)


def test_in_a_file(tmp_path, capsys):
    next(marked("size", [-999])).assign(label=Y).to_csv(path := str(tmp_path / "t.csv"), index=False)
    for options, has_gaps in ([], True), (["--use", "size"], False):
        assert not main(["fit", path, "--label", "label", "-o", str(tmp_path / "model"), *options])
        assert ("-999 in column 'size'" in capsys.readouterr().err) == has_gaps
        assert (rg.load(tmp_path / "model").schema is not None) == has_gaps


def test_a_far_date():
    days = np.datetime64("2020-01-01", "s") + np.arange(N) * np.timedelta64(1, "D")
    frame = CLEAN.assign(end=np.where(DRAWS < 0.3, np.datetime64("9999-12-31", "s"), days))
    with pytest.warns(rg.DataWarning, match="9999-12-31 in column 'end'"):
        assert rg.encode(rg.fit(rg.SCM(), frame), frame)[:, -1].tolist() == (DRAWS < 0.3).tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda X: rg.fit(rg.RGML(), X, Y),
        lambda X: rg.fit(rg.Euclidean(), X.astype("f4", order="F")),
        lambda X: rg.fit(rg.GMML(), X.astype(int).tolist(), Y),
        lambda X: rg.fit(rg.RGML(), rg.summarize(X, Y)),
        lambda X: RGMLTransformer().fit(X, Y).metric_,
    ],
)
def test_in_an_array_the_notice_names_the_value_and_the_column(call):
    with pytest.warns(rg.DataWarning, match="-999 in column 1.*data frame") as notices:
        assert call(next(marked("age", [-999])).to_numpy()).schema is None
    assert len(notices) == 1


def test_numbers_vouches_for_a_column():
    frame = next(marked("size", [-999]))
    for X, name in (frame, "size"), (frame.assign(tint=np.where(Y, "a", "b")[::-1]), "size"), (frame.values, 0):
        assert rg.encode(rg.fit(rg.SCM(), X, columns=rg.Columns(numbers=[name])), X)[:, 0].min() == -999


@pytest.mark.parametrize("n", [40, 300, 5000])
def test_honest_columns_have_no_mark(n):
    for rng in map(np.random.default_rng, range(10)):
        some = rng.random(n) < 0.4
        for column in (
            some * rng.normal(5000, 50, n),
            some * rng.lognormal(3, 2, n),
            some * -rng.lognormal(3, 2, n),
            some * 999.0,
            np.where(some, -1.0, 1.0),
            rng.choice([1, 2, 5, 1000], n),
            rng.choice([9, 19, 99], n),
            rng.integers(-1, 15, n),
            rng.lognormal(6, 1.5, n).clip(max=999),
            rng.normal(0, 3, n).clip(-1, 1),
            (rng.pareto(1, n) * 10).round().clip(max=99),
            rng.standard_cauchy(n).round(),
            rng.zipf(1.5, n),
        ):
            assert gap_marks(column.astype(float)) == ()


def test_public_tables_have_no_mark(shared):
    files = [*shared.glob("data/tables/*.csv"), *shared.glob("data/large/*.csv")]
    tables = [pd.read_csv(file, na_values="?").select_dtypes("number").to_numpy(float) for file in files]
    tables += [data.load(name)[0] for name in (*data.BUILT_IN, "vehicle", "pima", "german", "segmentation")]
    assert len(tables) == 30
    assert not any(gap_marks(column) for table in tables for column in table.T)


@pytest.mark.parametrize("width", [1, 7, 8, 9, 20])
def test_the_screen_passes_on_a_mark_in_any_column(width):
    for column in range(width):
        X = np.random.default_rng(column).normal(size=(N, width))
        X[DRAWS < 0.1, column] = mark = 999.0 * (-1) ** column
        assert marks_by_column(X) == {column: (mark,)}


@pytest.mark.parametrize("others", [{}, {"kind": ["a", "b"] * 100}])
def test_a_mark_that_training_did_not_have_is_named_in_a_later_frame(others):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["u", "v"]).assign(**others)
    model = rg.fit(rg.SCM(), frame)
    with pytest.warns(rg.DataWarning, match="column 'v' repeats -999 far"):
        rg.transform(model, frame.assign(v=frame.v.where(frame.index % 4 > 0, -999)))

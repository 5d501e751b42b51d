"""A file, and the frame that pandas reads from it, become the same matrix."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg
from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.reading import Reader
from rgml_numba.io.tables.table import concatenate

pytestmark = pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")


def days(rng, n):
    return pd.Timestamp("2019-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D")


def spelt(form, scale=1):
    return lambda rng, n: [form.format(value) for value in (scale * rng.normal(size=n)).round(2)]


def one_of(*levels):
    return lambda rng, n: rng.choice(levels, n)


COLUMNS = {
    "size": spelt("{}"),
    "depth": spelt("{:.3f}", 20),
    "share": spelt("{}%", 30),
    "price": spelt("${:,.2f}", 3000),
    "mass": spelt("{} kg", 9),
    "comma": lambda rng, n: [cell.replace(".", ",") for cell in spelt("{}", 5)(rng, n)],
    "income": lambda rng, n: np.sort(rng.integers(10**5, size=n)),
    "count": lambda rng, n: rng.integers(9, size=n),
    "marked": lambda rng, n: np.where(rng.random(n) < 0.2, -999, rng.random(n).round(4)),
    "user_id": lambda rng, n: rng.permutation(n) * 13,
    "position": lambda rng, n: np.arange(n),
    "ticket": lambda rng, n: [f"T-{row}" for row in range(n)],
    "zip": one_of("01960", "90210", "10001"),
    "children": one_of("0", "1", "2", "3+"),
    "term": one_of("36 months", "60 months"),
    "genotype": one_of("AA", "Aa", "aa"),
    "colour": one_of("Red", "red ", "Blue", "blue", "green"),
    "paid": one_of("true", "false"),
    "same": one_of("same"),
    "iso": lambda rng, n: days(rng, n).strftime("%Y-%m-%d"),
    "american": lambda rng, n: days(rng, n).strftime("%m/%d/%y"),
    "named": lambda rng, n: days(rng, n).strftime("%d-%b-%Y"),
    "clock": lambda rng, n: [f"{hour}:30" for hour in rng.integers(24, size=n)],
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


@given(
    st.dictionaries(st.sampled_from([*COLUMNS]), st.sampled_from([None, "", "NA", "?", "n/a"]), max_size=6),
    st.integers(0, 2**32),
    st.sampled_from([None, 1, 17]),
)
def test_a_file_and_its_frame_are_read_alike(path, gaps, seed, chunk_rows):
    rng, n = np.random.default_rng(seed), 80
    table = pd.DataFrame({"x": rng.random(n).round(4), "label": rng.choice(["wet", "wet ", "dry"], n)})
    for name, gap in gaps.items():
        cells = np.array([*map(str, COLUMNS[name](rng, n))], object)
        table[name] = cells if gap is None else np.where(rng.random(n) < 0.1, gap, cells)
    table.to_csv(path, index=False)
    read = concatenate([*Reader(str(path), Options(label="label")).chunks(chunk_rows)])
    frame = pd.read_csv(path)
    ours = rg.fit(rg.SCM(), read.X, read.y, columns=read.columns)
    theirs = rg.fit(rg.SCM(), frame.drop(columns="label"), frame["label"])
    assert (ours.feature_names, ours.classes) == (theirs.feature_names, theirs.classes)
    expected = rg.encode(theirs, frame)
    for model, cells in (ours, read.X), (ours, frame), (theirs, read.X), (theirs, pd.read_csv(path, dtype=str)):
        np.testing.assert_allclose(rg.encode(model, cells), expected, rtol=1e-14)

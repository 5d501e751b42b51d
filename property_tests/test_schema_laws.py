from functools import reduce

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rgml_numba as rg

pytestmark = pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")
CELLS = [
    st.floats(-1e6, 1e6),
    st.integers(0, 3),
    st.booleans(),
    st.dates(),
    st.sampled_from(["a", "A ", "b", "1", "01", "2.50", "NA", "", "é"]),
]


@st.composite
def frames(draw):
    n = draw(st.integers(8, 24))
    kinds = draw(st.lists(st.sampled_from(CELLS), min_size=1, max_size=3))
    columns = {
        f"c{j}": draw(st.lists(st.none() | kind, min_size=n, max_size=n)) for j, kind in enumerate(kinds)
    }
    return pd.DataFrame(columns).assign(
        x=np.sin(np.arange(n)), text=["ab cd", "cd ef"] * (n // 2) + ["gh"] * (n % 2)
    )


def fit(*data):
    return rg.fit(rg.Euclidean(), *data, columns=rg.Columns(text="text"))


@given(frames())
def test_a_rows_result_does_not_depend_on_its_batch(frame):
    model = fit(frame)
    alone = [rg.encode(model, pd.DataFrame([row])) for row in frame[:6].to_dict("records")]
    np.testing.assert_array_equal(np.vstack(alone), rg.encode(model, frame)[:6])


@given(frames(), st.randoms())
def test_the_order_of_the_training_rows_does_not_change_the_columns(frame, random):
    shuffled = frame.iloc[random.sample(range(len(frame)), len(frame))]
    assert fit(shuffled).schema.encodings[:-1] == fit(frame).schema.encodings[:-1]


@given(frames(), st.integers(1, 7))
def test_the_schema_of_merged_summaries_is_that_of_the_whole(frame, cut):
    y = np.arange(len(frame)) % 2
    chunks = [
        (pd.DataFrame(frame[c].to_dict("list")), y[c], c.start) for c in (slice(cut, None), slice(0, cut))
    ]
    summary = reduce(rg.merge, (rg.summarize(X, labels, first_row=first) for X, labels, first in chunks))
    assert fit(summary) == fit(frame, y)

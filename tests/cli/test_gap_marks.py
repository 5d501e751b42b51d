"""A far value that fills much of a file's column is a gap, as an empty cell is."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rgml_numba as rg
from benchmarks.data import load


@pytest.fixture(autouse=True)
def _tables(rgml):
    X, y = load("iris")
    table = pd.DataFrame(X).add_prefix("x").assign(label=y)
    for name, mark in ("marked", -999), ("empty", np.nan):
        table.assign(x2=table["x2"].where(table.index % 3 != 1, mark)).to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize("option", ["", "--missing impute", "--missing drop"])
def test_a_fit_is_that_of_empty_cells_with_a_notice(rgml, option):
    marked, empty = (rgml(f"fit {name}.csv -o {name} --no-score {option}")[1] for name in ("marked", "empty"))
    np.testing.assert_array_equal(rg.load("marked").components, rg.load("empty").components)
    assert re.search("far from all other.*'x2'.*--use", marked)
    assert "far from" not in empty


def test_a_model_remembers_the_mark(rgml):
    rgml("fit marked.csv -o model --no-score")
    for option in "", "--missing drop":
        assert rgml(f"transform model marked.csv {option}")[0] == rgml(f"transform model empty.csv {option}")[0]


def test_it_is_refused_as_a_gap_unless_the_column_is_vouched_for(rgml):
    command = "fit marked.csv -o model --no-score --missing refuse"
    assert "line 3, column 'x2': '-999.0' is a gap" in rgml(command, status=2)[1]
    assert "gap" not in rgml(f"{command} --use x2")[1]


def test_the_page_shows_it_as_filled_in(rgml):
    def shown(name):
        rgml(f"audit {name}.csv --next 5 --report page.html")
        data = json.loads(re.search('id="data">(.*)</script>', Path("page.html").read_text("utf-8"))[1])
        return data["cases"], {row: cells["gaps"] for row, cells in data["rows"].items() if "gaps" in cells}

    cases, gaps = shown("marked")
    assert gaps
    assert (cases, gaps) == shown("empty")

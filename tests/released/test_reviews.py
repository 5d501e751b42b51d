"""The lists and reviews that an earlier release wrote keep their meaning. Never write these samples again."""

from pathlib import Path

import pandas as pd
import pytest

from rgml_numba.cli import main

FOLDER = Path(__file__).with_name("reviews")
DECISIONS = {5: "Köln", 9: "+ve", 13: "São Paulo"}


def changes(review, output):
    table = FOLDER / "towns.csv"
    assert main(["correct", str(table), str(review), "--label", "town", "-o", str(output)]) == 0
    before, after = (pd.read_csv(path)["town"] for path in (table, output))
    return {row + 2: town for row, town in after[after != before].items()}


def test_a_download_from_the_page(tmp_path):
    assert changes(FOLDER / "download.csv", tmp_path / "out.csv") == DECISIONS


@pytest.mark.parametrize(("suffix", "kind"), [("csv", "csv"), ("xlsx", "excel"), ("parquet", "parquet")])
def test_a_list_that_was_filled_in(tmp_path, suffix, kind):
    listed = getattr(pd, f"read_{kind}")(FOLDER / f"list.{suffix}")
    review = listed.assign(decision=listed["row"].map(DECISIONS))
    getattr(review, f"to_{kind}")(path := tmp_path / f"review.{suffix}", index=False)
    assert changes(path, tmp_path / "out.csv") == DECISIONS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8-sig", "utf-16"])
def test_a_list_that_excel_showed_garbled(tmp_path, encoding):
    listed = pd.read_csv(FOLDER / "list.csv", encoding="cp1252")
    assert "KÃ¶ln" in listed["given"].tolist()
    review = listed.assign(decision=listed["row"].map(DECISIONS))
    review.to_csv(path := tmp_path / "review.csv", index=False, encoding=encoding)
    assert changes(path, tmp_path / "out.csv") == DECISIONS

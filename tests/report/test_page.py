import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.data import load
from rgml_numba.cli import main

NAMES = ("</script><script>alert(1)</script>", '=cmd|"x"', "R&D {{ 7 * 7 }}")
NOTE = '<img src="x" onerror="alert(1)">'
RELEASED = Path(__file__).parents[1] / "released/reviews"
WRONG = {4: 2, 20: 1, 120: 0}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Iris with three wrong labels, a gap and a column of noise, and its page. Row i is on line i + 2."""
    (X, y), folder = load("iris"), tmp_path_factory.mktemp("page")
    table = pd.DataFrame({"id": [f"F{i}" for i in range(150)], "note": NOTE})
    table["noise"] = np.random.default_rng(0).random(150).round(3)
    table[["<b>sepal", "sepal width", "petal", "petal width"]] = X
    table.loc[4, "sepal width"] = np.nan
    table["kind"] = [NAMES[WRONG.get(row, y[row])] for row in range(150)]
    table.to_csv(folder / "flowers.csv", index=False)
    run(folder, "audit", "--next", 12, "--report", folder / "page.html")
    return folder


def run(folder, command, *arguments):
    assert main([command, str(folder / "flowers.csv"), "--label", "kind", *map(str, arguments)]) == 0


@pytest.fixture
def page(visit, folder):
    return visit(folder / "page.html")


def show(page, row):
    page.show(row + 2)


def download(page, path):
    found = page.download()
    path.write_bytes((page.folder / "review.csv").read_bytes())
    return {row - 2: decision for row, decision in found.items()}


def test_a_row_stands_beside_its_neighbours_with_its_text_as_text(page):
    show(page, 4)
    assert page.inner_text("#heading") == f"Row 6: given {NAMES[2]}, suggested {NAMES[0]}"
    lines = [line.locator("> *").all_text_contents() for line in page.locator("#cells tbody tr").all()]
    own = {line[0]: line[1] for line in lines}
    assert (own["id"], own["note"], own["<b>sepal"], own["sepal width"]) == ("F4", NOTE, "5.0", "no value")
    assert {*[*own][1:3]} == {"petal", "petal width"}
    near = [int(name[1:]) // 50 for name in page.locator("#cells tbody tr:first-child .near").all_inner_texts()]
    assert near in ([2, 0], [2, 2, 0, 0], [2, 2, 2, 0, 0, 0])  # as many as fit
    assert page.locator("img, b, link, [src]").count() == 0


def test_the_list_can_be_filtered_by_class(page):
    page.select_option("#class", label=NAMES[0])
    assert page.inner_text("#queue li > :first-child") == "122"
    assert {*page.locator("#queue .labels > .label").all_inner_texts()} == {NAMES[0]}


def test_decisions_survive_a_reload_and_go_round_to_the_corrected_table(page, folder):
    show(page, 4)
    page.keyboard.press("a")
    show(page, 120)
    page.keyboard.press("c")
    page.keyboard.type("r&d\n")
    show(page, 20)
    page.keyboard.press("2")
    page.keyboard.press("u")
    assert page.inner_text("#progress") == "2 of 12 decided"
    page.keyboard.press("k")
    page.reload()
    assert page.inner_text("#progress") == "3 of 12 decided"
    first = download(page, folder / "review.csv")
    assert first == {4: NAMES[0], 20: f"'{NAMES[1]}", 120: NAMES[2]}

    run(folder, "audit", "--verified", folder / "review.csv", "--next", 5, "--report", folder / "second.html")
    page.evaluate("localStorage.clear()")
    page.goto((folder / "second.html").as_uri())
    page.keyboard.press("k")
    second = download(page, folder / "review.csv")
    assert (len(second), second | first) == (4, second)

    run(folder, "correct", folder / "review.csv", "-o", folder / "mended.csv")
    changes = pd.read_csv(folder / "flowers.csv").compare(pd.read_csv(folder / "mended.csv"))
    assert changes.xs("other", axis=1, level=1).to_dict() == {"kind": {4: NAMES[0], 120: NAMES[2]}}


def stored(page):
    return {key: json.loads(text) for key, text in page.evaluate("({...localStorage})").items()}


def open_towns(page, folder, *options, change=("", "")):
    """The page of the sample table, after one `change` to its text."""
    (folder / "towns.csv").write_text((RELEASED / "towns.csv").read_text("utf-8").replace(*change), "utf-8")
    arguments = [folder / "towns.csv", "--label", "town", "--report", folder / "towns.html", *options]
    assert main(["audit", *map(str, arguments)]) == 0
    page.goto((folder / "towns.html").as_uri())
    return page.inner_text("#progress")


def test_the_browser_keeps_only_numbers_under_a_digest_of_every_cell(page, tmp_path):
    open_towns(page, tmp_path, "--next", 6)
    for row in 3, 7:
        show(page, row)
        page.keyboard.press("a")
    page.download()
    found = {re.sub("^rgml decisions [0-9a-f]{64} ", "", key): entry for key, entry in stored(page).items()}
    assert found.keys() == {"row 5", "row 9", "download"}
    assert {type(number) for entry in found.values() for number in entry} == {int}

    assert open_towns(page, tmp_path, "--next", 6, change=("Ü101,", "Ü999,")) == "0 of 6 decided"
    assert open_towns(page, tmp_path, "--next", 1) == "0 of 1 decided"
    assert download(page, tmp_path / "review.csv") == {3: "Köln", 7: "'+ve"}


@pytest.mark.parametrize(
    ("change", "adopted", "left"),
    [
        (("", ""), {3: "Köln", 7: "'+ve", 11: "São Paulo", 28: "'+ve"}, {}),
        (
            ("Ü3,", "Ö3,"),  # a cell that the earlier key did not cover
            {7: "'+ve", 11: "São Paulo", 28: "'+ve"},
            {"5": "Köln", "9": "+ve", "13": "São Paulo", "30": "+ve"},
        ),
    ],
)
def test_what_an_earlier_page_stored_is_adopted_if_it_fits_and_loses_its_cells(
    page, tmp_path, change, adopted, left
):
    ((key, text),) = json.loads((RELEASED / "storage.json").read_text()).items()
    page.evaluate("([key, text]) => localStorage.setItem(key, text)", [key, text])
    open_towns(page, tmp_path, "--next", 6, change=change)
    for _ in range(2):
        assert download(page, tmp_path / "review.csv") == adopted
        assert {row: line["decision"] for row, line in stored(page).get(key, {}).items()} == left
        assert not re.search("Ü|given", str(stored(page)))
        page.reload()
    open_towns(page, tmp_path, "--next", 6)
    assert download(page, tmp_path / "review.csv") == {3: "Köln", 7: "'+ve", 11: "São Paulo", 28: "'+ve"}


def test_any_page_takes_the_cells_out_of_what_earlier_pages_stored_and_keeps_the_decisions(page, tmp_path):
    ((key, text),) = json.loads((RELEASED / "storage.json").read_text()).items()
    other = {"rgml audit notes": {"of": "someone else"}}
    page.evaluate(
        "(items) => Object.assign(localStorage, items)",
        {key: text} | {k: json.dumps(v) for k, v in other.items()},
    )
    page.reload()
    lines = {row: {"row": int(row), "decision": line["decision"]} for row, line in json.loads(text).items()}
    assert (stored(page), page.inner_text("#progress")) == ({key: lines} | other, "0 of 12 decided")

    open_towns(page, tmp_path, "--next", 6)
    assert download(page, tmp_path / "review.csv") == {3: "Köln", 7: "'+ve", 11: "São Paulo", 28: "'+ve"}
    assert key not in stored(page)


def test_a_decision_that_was_changed_after_the_download_stands_on_the_corrected_tables_page(
    page, folder, tmp_path
):
    show(page, 4)
    page.keyboard.press("a")
    page.download()
    show(page, 4)
    page.keyboard.press("s")
    run(folder, "correct", review := tmp_path / "review.csv", "-o", tmp_path / "flowers.csv")
    run(tmp_path, "audit", "--verified", review, "--report", tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    assert page.download() == {6: "unsure"}


def test_the_key_of_the_pages_before_still_finds_their_decisions(page, tmp_path):
    key = "rgml review c5b858ece4c9eb38c97f3a20c3257230266375c1c044f7bb87b4929b6cd864ea"
    page.evaluate("(key) => localStorage.setItem(key, JSON.stringify({5: 1, 9: 0}))", key)
    open_towns(page, tmp_path, "--next", 6)
    assert page.download() == {5: "Köln", 9: "'+ve"}

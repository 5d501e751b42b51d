import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

import rgml_numba as rg
from benchmarks.data import load
from rgml_numba.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::rgml_numba.DataWarning")

X, TRUTH = load("iris")
Y = np.where(np.arange(150) % 10 == 4, (TRUTH + 2) % 3, TRUTH)
OWN = rg.Predictions(0.9 * np.eye(3)[TRUTH] + 0.1 / 3, [0, 1, 2])
FRAME = pd.DataFrame(X, columns=["a", "b", "row", "action"]).assign(
    id=[f"F{i}" for i in range(150)],
    day=pd.Timestamp("2020-03-01"),
    wet=X[:, 0] > 5,
    tint=["<b>", None, "=1"] * 50,
)
TEXTS = [f"{['short', 'middling', 'long'][kind]} petals, plant {i}" for i, kind in enumerate(TRUTH)]


@pytest.mark.parametrize(
    ("method", "audited", "shown", "cell"),
    [
        (rg.NoiseAware(), X, X, "3.6"),
        (rg.NoiseAware(), FRAME, FRAME, "F4"),
        (rg.NoiseAware(), X, TEXTS, TEXTS[4]),
        (OWN, X, X.astype(np.float32), "3.6"),
        (OWN, X, pl.DataFrame(X), "3.6"),
        (OWN, X, csr_array(X), "3.6"),
        (OWN, FRAME, FRAME.to_dict("records"), "2020-03-01"),
        (OWN, TEXTS, pd.Series(TEXTS), TEXTS[4]),
    ],
)
def test_a_page_of_any_table_gives_a_review_for_the_next_audit(visit, tmp_path, method, audited, shown, cell):
    rg.write_report(rg.audit(method, audited, Y), shown, tmp_path / "audit.html", count=30)
    tab = visit(tmp_path / "audit.html")
    tab.show(4)
    assert cell in tab.locator("#cells td.own").all_inner_texts()
    tab.press("a")
    unsure = tab.row
    tab.press("s")
    removed = tab.row
    tab.press("r")
    tab.download()
    verified = rg.read_review(tmp_path / "review.csv", shown, Y)
    assert verified == {4: 0, unsure: rg.Action.UNSURE, removed: rg.Action.REMOVE}
    rg.write_report(rg.audit(OWN, audited, Y, verified=verified), shown, tmp_path / "audit.html")
    tab.evaluate("localStorage.clear()")
    tab.reload()
    assert tab.download() == {4: "0", unsure: "unsure", removed: "remove"}


def test_a_review_from_python_serves_the_command_and_no_other_rows(visit, tmp_path, capsys):
    labels = np.where(np.arange(150) == 9, None, Y)
    audit = rg.audit(OWN, FRAME, labels)
    rg.write_report(audit, FRAME, tmp_path / "audit.html", first_row=2)
    tab, review = visit(tmp_path / "audit.html"), tmp_path / "review.csv"
    tab.show(6)
    tab.press("a")
    assert tab.download() == {6: "0"}
    assert rg.read_review([review], FRAME, audit, first_row=2) == {4: 0}
    FRAME.assign(kind=Y).to_csv(tmp_path / "t.csv", index=False)
    assert main(["correct", str(tmp_path / "t.csv"), str(review), "--label", "kind"]) == 0
    assert capsys.readouterr().out == FRAME.assign(kind=[*TRUTH[:5], *Y[5:]]).to_csv(
        index=False, lineterminator="\n"
    )
    with pytest.raises(ValueError, match="first_row=2"):
        rg.read_review(review, FRAME, labels)
    with pytest.raises(ValueError, match="it is a review"):
        rg.write_report(audit, FRAME, review)


@pytest.mark.parametrize(
    ("shown", "cause"),
    [(X[1:], "X has 149 rows"), (csr_array((150, 2000)), "pass the texts"), (X[:, 0], "dimension|2-D|shape")],
)
def test_rows_that_cannot_be_shown_are_refused(tmp_path, shown, cause):
    with pytest.raises(ValueError, match=cause):
        rg.write_report(rg.audit(OWN, X, Y), shown, tmp_path / "audit.html")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("index", "name", "key"),
    [
        (pd.RangeIndex(900, 750, -1, name="customer"), "customer", "896"),
        (pd.MultiIndex.from_arrays([Y, FRAME.id.str.lower()], names=[None, "id"]), "id (2)", "f4"),
    ],
)
def test_the_page_and_its_download_show_the_index(visit, tmp_path, index, name, key):
    frame = FRAME.set_axis(index)
    rg.write_report(rg.audit(OWN, frame, Y), frame, tmp_path / "audit.html")
    tab = visit(tmp_path / "audit.html")
    tab.show(4)
    assert key in tab.locator("#cells td.own").all_inner_texts()
    tab.press("a")
    tab.download()
    assert pd.read_csv(tmp_path / "review.csv", dtype=str)[name].tolist() == [key]
    assert rg.read_review(tmp_path / "review.csv", frame, Y) == {4: 0}


def test_the_page_shows_both_shares_and_no_guess(visit, tmp_path):
    checked = rg.audit(OWN, X, Y, verified={row: TRUTH[row] for row in range(150)})
    blind = rg.audit(rg.Predictions(np.random.default_rng(0).dirichlet([9, 9, 9], 150), [0, 1, 2]), X, Y)
    for audit, figures in (checked, ["10.0% to 10.0%", "0.0% to 0.0%"]), (blind, []):
        rg.write_report(audit, X, tmp_path / "audit.html")
        tiles = visit(tmp_path / "audit.html").locator(".tiles dd", has_text="%").all_text_contents()
        assert [text.split(" a 95%")[0] for text in tiles] == figures


def test_the_latest_download_keeps_the_interval_as_rows_are_removed(visit, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X).assign(p0=OWN.probabilities[:, 0], p1=OWN.probabilities[:, 1], kind=Y)
    table.assign(p2=OWN.probabilities[:, 2]).to_csv("0.csv", index=False)
    audit, verified, samples = ["--label", "kind", "--probabilities", "p", "--json"], [], []
    for turn in range(3):
        assert (
            main(["audit", f"{turn}.csv", *audit, *verified, "--next=9", "--random=1", "--report=a.html"]) == 0
        )
        samples.append(json.loads(capsys.readouterr().out)["sample"])
        tab = visit(tmp_path / "a.html")
        tab.press("r", *"k" * 8)
        tab.download(review := f"review{turn}.csv")
        assert main(["correct", f"{turn}.csv", review, "--label=kind", "-o", f"{turn + 1}.csv"]) == 0
        verified = ["--verified", review]
    assert samples == [0, 9, 18]

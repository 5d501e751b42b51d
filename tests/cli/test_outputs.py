"""No output of any command replaces a filled-in review."""

import codecs
import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rgml_numba.auditing import judging
from rgml_numba.io.reviews.files import read_list

REVIEW = "row,given,suggested,decision\n2,a,b,b\n"
FRAME = pd.DataFrame({"row": [2, 3], "decision": ["b", "a"]})
AUDIT = "audit table.csv --label kind"
OUTPUTS = [
    *(f"{AUDIT} {flag}" for flag in ("-o", "--report", "--save")),
    "fit table.csv -o",
    "fit table.csv -o model --plot",
    *(f"{command} model table.csv -o" for command in ("transform", "predict", "similar")),
    "correct table.csv other.csv -o",
    "compare table.csv --plot",
    "reproduce --plot",
]


@pytest.fixture(autouse=True)
def _table(rgml):
    lines = (f"F{i},{i % 2 * 10 + i / 40},{i % 3},{'ab'[i % 2]}\n" for i in range(20))
    Path("table.csv").write_text("id,x,Decision,kind\n" + "".join(lines))


def assert_refused(rgml, command, name):
    before = Path(name).read_bytes()
    out, err = rgml(f"{command} {name}", status=2)
    assert (out, err.count("\n"), Path(name).read_bytes()) == ("", 1, before)
    assert f"cannot write {name}: it is a review" in err


@pytest.mark.parametrize("command", OUTPUTS)
def test_every_output_option_is_refused_before_the_work(rgml, command):
    Path("review.csv").write_text(REVIEW)
    Path("folder").mkdir()
    os.symlink("review.csv", "link.png")
    os.link("review.csv", "hard.parquet")
    for name in "review.csv", "folder/../review.csv", "link.png", "hard.parquet":
        assert_refused(rgml, command, name)


@pytest.mark.parametrize(
    "text",
    [
        "row,id,given,suggested,trust,decision\n8,F4,a,b,0.1,b\n",
        "row,id,given,suggested,trust,my verdict\n8,F4,a,b,0.1,wrong\n",
        "Row;OK?;id;Given;Suggested;Trust\n8;x;F4;a;b;0,1\n",
        "row,id,given,suggested,trust\n8,F4,a,b,0.1,wrong\n9,F5,a,b,0.2\n",
        "row,given,suggested,trust,decision,why,x,Decision,audit_note\n8,a,b,0.1,,smudged,0.5,1,\n",
        "row,decision\n8,b\n",
        "row,decision\n8,b\n9,a,or so\n10,a\n",
        'Checked on Monday\n\n"DECISION"\t Row \r\nKöln\t8\r\n',
        "row decision\n8 b\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "mac_roman", "gzip"])
def test_a_list_that_someone_has_written_in_is_never_replaced(rgml, text, encoding):
    Path("list.csv").write_bytes(gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding))
    before = Path("list.csv").read_bytes()
    assert "cannot write list.csv" in rgml(f"{AUDIT} -o list.csv", status=2)[1]
    assert Path("list.csv").read_bytes() == before


def test_a_review_in_any_other_format_is_never_replaced(rgml):
    FRAME.to_excel("one.xlsx")
    FRAME.to_parquet("review.bin")
    np.savez("review.npz", X=np.eye(2), row=[2, 3], decision=["b", "a"])
    with pd.ExcelWriter("second.xlsx") as book:
        pd.read_csv("table.csv").drop(columns="Decision").to_excel(book, sheet_name="Data")
        FRAME.to_excel(book, sheet_name="Review")
    Path("old.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(1 << 17) + b"\3\0\0row\x08\0\0Decision")
    for name in "one.xlsx", "second.xlsx", "review.bin", "review.npz", "old.xls":
        assert_refused(rgml, "fit table.csv -o", name)


@pytest.mark.parametrize("flag", ["-o", "--report", "--save"])
def test_a_list_that_is_filled_in_while_the_command_runs_is_kept(rgml, monkeypatch, flag):
    audit = judging.audit
    monkeypatch.setattr(judging, "audit", lambda *a, **k: (Path("list").write_text(REVIEW), audit(*a, **k))[1])
    assert "it is a review" in rgml(f"{AUDIT} {flag} list", status=2)[1]
    assert (Path("list").read_text(), sorted(os.listdir())) == (REVIEW, ["list", "table.csv"])


@pytest.mark.parametrize("name", ["list.csv", "list.xlsx", "list.parquet"])
def test_our_own_outputs_are_replaced(rgml, name):
    for count in 5, 3:
        rgml(f"{AUDIT} --next {count} -o {name} --report page.html --save model")
        rgml(f"predict model table.csv -o predicted-{name}")
        assert len(read_list(Path(name))["row"]) == count


@pytest.mark.parametrize(
    ("change", "start"),
    [(("", ""), b""), ((",b\n", ",Köln\n"), codecs.BOM_UTF8), (("F", "Ü"), codecs.BOM_UTF8)],
)
def test_the_list_tells_excel_its_encoding_if_a_decision_or_a_cell_may_need_it(rgml, change, start):
    Path("table.csv").write_text(Path("table.csv").read_text().replace(*change), "utf-8")
    rgml(f"{AUDIT} --threshold 0 -o list.csv")
    assert Path("list.csv").read_bytes().startswith(start + b"row,")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.parquet"])
def test_a_result_is_no_review_for_having_the_tables_own_row_and_decision(rgml, name):
    Path("loans.csv").write_text(
        Path("table.csv").read_text().replace("id,x,Decision,kind", "row,x,z,decision")
    )
    Path("review.csv").write_text("row,decision,x\n2,b,0\n")
    rgml("fit loans.csv --label decision --classifier --no-score -o model")
    commands = [f"{command} model loans.csv -o" for command in ("transform", "predict", "similar")]
    for command in *commands, "correct loans.csv review.csv --label decision -o":
        for _ in range(2):
            rgml(f"{command} {name}")
    assert_refused(rgml, commands[0], "review.csv")
    # Here `decision` is not the table's, so someone has added it.
    assert_refused(rgml, "fit iris -o", name)
    pd.DataFrame({"row": [2], "predicted": ["a"], "decision": ["b"]}).to_csv("checked.csv", index=False)
    pd.read_csv("table.csv").drop(columns="Decision").to_csv("plain.csv", index=False)
    assert_refused(rgml, "predict model plain.csv -o", "checked.csv")


def test_two_names_of_one_file_are_not_two_outputs(rgml):
    os.symlink("list.csv", "link")
    assert "two outputs" in rgml(f"{AUDIT} -o list.csv --report link", status=2)[1]

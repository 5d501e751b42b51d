import csv
import io
import json

import pandas as pd
import pytest

import rgml_numba as rg
from benchmarks.data import load
from rgml_numba.cli import main
from rgml_numba.evaluation import mislabel

NAMES = ("<script>alert(1)</script>", '=cmd|"x"', "R&D {{ 7 * 7 }}")
NOTE = '<img src="x" onerror="alert(1)">'
WRONG = {4: 2, 120: 0}


@pytest.fixture
def flowers(tmp_path):
    """Iris with two wrong labels, under a title, a blank line and a header: row i is on line i + 4."""
    X, y = load("iris")
    path = tmp_path / "flowers.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerows([["Field survey"], [], ["id", "a", "b", "c", "<b>d", "trust", "kind"]])
        writer.writerows([f"F{i}", *X[i], NOTE, NAMES[WRONG.get(i, y[i])]] for i in range(len(X)))
    return path


def audit(capsys, *arguments):
    status = main(["audit", *map(str, arguments)])
    return status, *capsys.readouterr()


def test_doubtful_rows_come_worst_first_with_their_line_and_id(flowers, capsys):
    before = flowers.read_bytes()
    status, out, err = audit(capsys, flowers, "--label", "kind")
    rows = list(csv.DictReader(io.StringIO(out)))
    assert status == 0
    assert {(row["row"], row["id"], row["given"], row["suggested"]) for row in rows[:2]} == {
        ("8", "F4", NAMES[2], NAMES[0]),
        ("124", "F120", NAMES[0], NAMES[2]),
    }
    trust = [float(row["trust"]) for row in rows]
    assert trust == sorted(trust)
    assert {(row["a"], row["decision"]) for row in rows[:2]} == {("5.0", ""), ("6.9", "")}
    assert "of 150" in err
    assert "no upper limit" in err
    assert flowers.read_bytes() == before


def test_a_threshold_of_one_lists_every_row_and_no_formula(flowers, tmp_path, capsys):
    assert audit(capsys, flowers, "--label", "kind", "--threshold", 1, "-o", tmp_path / "all.csv")[:2] == (
        0,
        "",
    )
    _, *rows = csv.reader((tmp_path / "all.csv").read_text("utf-8").splitlines())
    assert len(rows) == 150
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_injected_noise_is_found(capsys):
    status, out, _ = audit(capsys, "wine", "--noise", 0.1, "--json")
    result = json.loads(out)
    assert (status, result["rows"], result["injected"]) == (0, 178, 18)
    assert result["injected_found"] >= 16
    assert result["noise_rate"] == pytest.approx(0.1, abs=0.03)
    assert result["doubtful_rows"][0]["suggested"] == result["doubtful_rows"][0]["original"]
    assert audit(capsys, "wine", "--noise", 0.1, "--json")[1] == out


def test_nothing_doubtful_gives_a_header_and_a_page(tmp_path, capsys):
    path = tmp_path / "line.csv"
    path.write_text("x,class\n" + "".join(f"{i % 2 * 10 + i / 40},{i % 2}\n" for i in range(40)))
    status, out, _ = audit(capsys, path, "--label", "class", "--report", tmp_path / "page.html")
    assert (status, out.strip()) == (0, "row,given,suggested,trust,decision,action,x,audit_note")
    assert "There are none" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("-o", None, "input"),
        ("--report", None, "input"),
        ("--noise", 2, "--noise"),
        ("--threshold", "nan", "finite"),
    ],
)
def test_bad_options_are_refused_before_any_work(flowers, capsys, flag, value, cause):
    before = flowers.read_bytes()
    status, out, err = audit(capsys, flowers, "--label", "kind", flag, value or flowers)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert flowers.read_bytes() == before


def test_a_review_is_checked_carried_on_and_applied(flowers, rgml):
    data = "flowers.csv --label kind"
    rgml(f"audit {data} --next 10 -o first.xlsx")
    first = pd.read_excel("first.xlsx")
    first["decision"] = [NAMES[(row - 4) // 50] for row in first["row"]]
    first.to_csv("first.csv", index=False)
    out, err = rgml(f"audit {data} --next 10 --verified first.csv")
    assert "Checked: 10 labels, of which 2 had to be corrected" in err
    assert len({*pd.read_csv(io.StringIO(out))["row"], *first["row"]}) == 20

    assert "Changed 2 labels, and confirmed 8" in rgml(f"correct {data} first.csv -o mended.csv")[1]
    lines = flowers.read_bytes().split(b"\n")
    for row, wrong in WRONG.items():
        lines[row + 3] = lines[row + 3].replace(NAMES[wrong].encode(), NAMES[row // 50].encode())
    assert flowers.with_name("mended.csv").read_bytes() == b"\n".join(lines)


def test_a_saved_model_audits_a_new_batch_and_an_untouched_list_is_replaced(flowers, rgml):
    rgml("audit flowers.csv --label kind --save model.rgml -o list.csv")
    batch = pd.read_csv(flowers, skiprows=2).iloc[[10, 11, 60, 140], ::-1]
    batch.assign(kind=[NAMES[0], NAMES[1], NAMES[1], "new"]).to_csv("batch.csv", index=False)
    _, err = rgml("audit batch.csv --label kind --model model.rgml -o list.csv --report page.html")
    assert "does not know: 'new'" in err
    listed = pd.read_csv("list.csv")
    assert listed[["row", "suggested"]].to_numpy().tolist() == [[5, NAMES[2]], [3, NAMES[0]]]


def test_annotators_and_groups_are_not_features(rgml):
    X, y = load("iris")
    answers = {
        name: mislabel(y, rate, seed) for seed, (name, rate) in enumerate({"a": 0, "b": 0.2, "c": 0.5}.items())
    }
    table = pd.DataFrame(X).add_prefix("x").assign(**answers, plot=[*range(30)] * 5)
    table.assign(c=table["c"].where(table.index % 3 > 0)).to_csv("crowd.csv", index=False)
    out, err = rgml("audit crowd.csv --annotators a b c --group plot --json --save model.rgml --report p.html")
    annotators = pd.DataFrame(json.loads(out)["annotators"])
    assert annotators[["name", "answers"]].to_numpy().tolist() == [["a", 150], ["b", 150], ["c", 100]]
    assert annotators["accuracy"].tolist() == pytest.approx([1, 0.8, 0.5], abs=0.08)
    assert "annotator  answers  accuracy" in err
    assert rg.load("model.rgml").feature_names == ("x0", "x1", "x2", "x3")


@pytest.mark.parametrize("word", ["-1", "NA", "None", "?"])
def test_only_an_empty_cell_is_no_answer(rgml, word):
    X, y = load("iris")
    said = pd.Series(y).map({0: word, 1: "1", 2: "2"})
    pd.DataFrame(X).add_prefix("x").assign(a=said, b=said[10:]).to_csv("crowd.csv", index=False)
    for flag, answers in ("", [150, 140]), (f"--no-answer={word}", [100, 100]):
        out, err = rgml(f"audit crowd.csv --annotators a b --json {flag}")
        assert [annotator["answers"] for annotator in json.loads(out)["annotators"]] == answers
        assert (word in map(str, json.loads(out)["classes"])) == (f"answers: {word!r}" in err) == (not flag)


def test_the_mark_for_no_answer_stays_a_value_among_the_features(rgml):
    X, y = load("iris")
    table = pd.DataFrame(X).add_prefix("x").assign(sign=[-1, 0, 1] * 50, a=y, b=[-1.0] * 10 + [*y[10:]])
    table.to_csv("crowd.csv", index=False)
    out, _ = rgml("audit crowd.csv --annotators a b --no-answer -1 --missing refuse --json")
    assert [annotator["answers"] for annotator in json.loads(out)["annotators"]] == [150, 140]
    assert "--annotators" in rgml("audit crowd.csv --label a --no-answer -1", status=2)[1]


@pytest.mark.parametrize("name", ["list.csv", "list.xlsx", "list.parquet"])
def test_an_empty_list_may_be_replaced(rgml, tmp_path, name):
    (tmp_path / "line.csv").write_text("x,y\n" + "".join(f"{i % 2 * 10 + i / 40},{i % 2}\n" for i in range(20)))
    for _ in range(2):
        assert "Doubtful labels: 0 of 20" in rgml(f"audit line.csv --label y -o {name}")[1]
    assert "no decisions" in rgml(f"correct line.csv {name} --label y")[1]


def decide(name, truth, count=None):
    review = pd.read_csv(name)
    review["decision"] = pd.Series([truth[row - 2] for row in review["row"][:count]], dtype=object)
    review.to_csv(name, index=False)


@pytest.mark.parametrize(("options", "slip"), [("", 1), ("", 7), ("--annotators a b", 1)])
def test_a_corrected_table_gets_the_audit_of_the_labels_as_given(rgml, options, slip):
    X, y = load("iris")
    table = pd.DataFrame(X).add_prefix("x").assign(kind=mislabel(y, 0.1))
    table.loc[0, "kind"] = slip  # no row of the corrected table has a 7
    (table.assign(a=mislabel(y, 0.2, 1), b=table["kind"][5:]) if options else table).to_csv(
        "t.csv", index=False
    )
    options = f"--label kind {options}"
    rgml(f"audit t.csv {options} --next 30 -o 1.csv")
    decide("1.csv", y, 5)  # the rest is left to the second round
    rgml(f"audit t.csv {options} --threshold 1 --verified 1.csv -o 2.csv")
    second = pd.read_csv("2.csv").query("index < 25 or row == 2")
    second.to_csv("2.csv", index=False)
    decide("2.csv", y)
    rgml("correct t.csv 1.csv 2.csv --label kind -o fixed.csv")
    assert slip == 1 or slip not in {*pd.read_csv("fixed.csv")["kind"]}

    options += " --next 10 --json"
    expected = json.loads(rgml(f"audit t.csv {options} --verified 1.csv --verified 2.csv")[0])
    for name in "3.csv", "3.csv", "3.xlsx":  # a list that only carries decisions on may be replaced
        out, _ = rgml(f"audit fixed.csv {options} --verified 1.csv --verified 2.csv -o {name}")
        assert json.loads(out) == expected
        assert json.loads(rgml(f"audit fixed.csv {options} --verified {name}")[0]) == expected


def test_a_corrected_label_may_have_been_a_word_among_numbers(rgml):
    X, y = load("iris")
    pd.DataFrame(X).add_prefix("x").assign(kind=y).to_csv("fixed.csv", index=False)
    pd.DataFrame({"row": [2], "given": "O", "decision": 0, "x0": X[0, 0]}).to_csv("review.csv", index=False)
    assert "of which 1 had to be corrected" in rgml("audit fixed.csv --label kind --verified review.csv")[1]


@pytest.mark.parametrize("answer", [2, None])
def test_a_review_of_the_commonest_answer_is_not_taken_for_another_files(rgml, answer):
    X, y = load("iris")
    table = pd.DataFrame(X).add_prefix("x").assign(a=[answer, *y[1:]], b=y, c=y)
    table.to_csv("crowd.csv", index=False)
    rgml("audit crowd.csv --annotators a b c --threshold 1 -o review.csv")
    pd.read_csv("review.csv").query("row == 2").assign(decision=1).to_csv("review.csv", index=False)
    err = rgml("correct crowd.csv review.csv --label a", status=2)[1]
    assert "did not judge 'a' but the annotators' commonest answer" in err
    assert "--verified REVIEW --threshold 1" in err
    out, _ = rgml("audit crowd.csv --annotators a b c --verified review.csv --threshold 1")
    assert pd.read_csv(io.StringIO(out)).sort_values("row")["suggested"].tolist() == [1, *y[1:]]


@pytest.mark.parametrize(("source", "output"), [("csv", "xlsx"), ("xlsx", "xlsx"), ("csv", "parquet")])
def test_the_list_keeps_numbers_as_numbers_and_is_read_back(rgml, source, output):
    table = pd.DataFrame({"age": range(52, 12, -1), "zip": ["01960", "10001"] * 20, "kind": [*"ab"] * 20})
    table = table.assign(size=table["age"] % 7 + 0.5, paid=1000 + table["age"] % 9, due=2000 + table["age"] % 5)
    if source == "csv":
        table.assign(**table[["paid", "due"]].map("{:,}".format)).to_csv("t.csv", index=False)
    else:
        table.to_excel("t.xlsx", index=False)
    rgml(f"audit t.{source} --label kind --ignore zip --decimal . --threshold 1 -o list.{output} --json")
    listed = pd.read_excel("list.xlsx", dtype=object) if output == "xlsx" else pd.read_parquet("list.parquet")
    values = table.drop(columns="kind")
    assert listed.sort_values("row")[[*values]].to_numpy().tolist() == values.to_numpy().tolist()
    assert "Changed 0" in rgml(f"correct t.{source} list.{output} --label kind --decimal .")[1]

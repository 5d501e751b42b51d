"""Unsure and remove in a review, and reviews of a table whose rows have moved since."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

TABLE = "id,width,height,kind\nA1,1.25,10,cat\nA2,2.5,20,cat\nA3,3.75,30,Dog\nA4,4.5,40,cat\nA5,5.5,50,Dog\n"
HEADER = "row,id,given,decision,action,width,height\n"


def read(name):
    return getattr(pd, {"xlsx": "read_excel", "parquet": "read_parquet"}.get(name.split(".")[1], "read_csv"))(
        name
    )


def write(frame, name):
    kind = name.split(".")[1].replace("xlsx", "excel")
    getattr(frame, f"to_{kind}")(name, index=None if kind == "parquet" else False)


@pytest.fixture
def correct(rgml):
    def run(*reviews, table=TABLE, status=0):
        Path("pets.csv").write_text(table)
        for index, review in enumerate(reviews):
            Path(f"{index}.csv").write_text(review)
        names = " ".join(f"{index}.csv" for index in range(len(reviews)))
        return rgml(f"correct pets.csv {names} --label kind", status)[bool(status)]

    return run


@pytest.mark.parametrize(
    "review",
    [
        "row,action\n3,remove\n4,unsure\n",
        "Row;Decision;Action\n3;; REMOVE \n4;cat;Unsure\n5;cat;checked\n",
        "row,suggested,decision,audit_note\n3,cat,,Removed in an earlier round.\n",
    ],
)
def test_a_removed_row_is_left_out_and_an_unsure_one_stays_as_given(correct, review):
    assert correct(review) == TABLE.replace("A2,2.5,20,cat\n", "")


def test_a_later_review_overrules_an_action_and_is_overruled_by_one(correct):
    assert (
        correct("row,decision,action\n2,,remove\n3,Dog,\n", "row,decision,action\n2,cat,\n3,,unsure\n") == TABLE
    )


@pytest.mark.parametrize(
    ("review", "cause"),
    [
        ("row,decision,action\n3,,delete\n", "row 3: the action 'delete' is neither"),
        ("row,decision\n3,remove\n", "Write it in a column named 'action'"),
        ("row,decision,action\n3,Dog,\n3,,remove\n", "row 3 has two decisions, 'Dog' and 'remove'"),
        ("row,action\n9,remove\n", "row 9 is not a labelled row"),
        (HEADER + "30,B1,cat,,remove,7.5,70\n", "row 30 is not a labelled row"),
        ("row,action\n" + "".join(f"{row},remove\n" for row in range(2, 7)), "removes every row"),
        (HEADER + "3,A1,cat,,remove,1.25,10\n", "rows have moved"),
        (HEADER + "3,A2,cat,,remove,2.5,21\n", "it may not be the row to remove"),
    ],
)
def test_a_doubtful_action_is_refused(correct, review, cause):
    assert cause in correct(review, status=2)


def test_the_tables_own_column_of_that_name_is_no_action(correct):
    table = "action,x,kind\nremove,1.5,cat\nadd,2.5,cat\nremove,3.5,Dog\n"
    earlier = "row,given,decision,action,x\n2,cat,Dog,remove,1.5\n3,cat,,add,2.5\n"
    assert correct(earlier, table=table) == table.replace("1.5,cat", "1.5,Dog")
    today = "row,given,decision,action,action (2),x\n2,cat,,remove,remove,1.5\n4,Dog,,,remove,3.5\n"
    assert correct(today, table=table) == table.replace("remove,1.5,cat\n", "")
    assert "could be the table's" in correct("row,action\n2,remove\n", table=table, status=2)


@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("output", ["csv", "xlsx", "parquet"])
def test_rows_are_removed_in_every_format(rgml, source, output):
    table = pd.read_csv(io.StringIO(TABLE))
    write(table, f"in.{source}")
    first = 1 if source == "parquet" else 2
    Path("review.csv").write_text(
        f"row,decision,action\n{first},Dog,\n{first + 2},,remove\n{first + 4},,remove\n"
    )
    rgml(f"correct in.{source} review.csv --label kind -o out.{output}")
    assert read(f"out.{output}").equals(
        table.drop([2, 4]).assign(kind=["Dog", "cat", "cat"]).reset_index(drop=True)
    )


def test_a_parquet_file_keeps_no_category_of_removed_rows_alone(rgml):
    who = pd.Categorical(["Bo", "Secret", "Al", None, "Bo"], ["Secret", "Bo", "spare", "Al"])
    table = pd.read_csv(io.StringIO(TABLE)).assign(who=who)
    table.to_parquet("in.parquet", compression=None, row_group_size=2)
    Path("review.csv").write_text("row,action\n1,remove\n2,remove\n")
    rgml("correct in.parquet review.csv --label kind -o out.parquet")
    assert [b"Secret" in Path(f"{name}.parquet").read_bytes() for name in ("in", "out")] == [True, False]
    expected = table.assign(who=who.remove_categories("Secret"))[2:].reset_index(drop=True)
    assert read("out.parquet").equals(expected)


def pets(seed):
    """With probabilities, texts of several lines, and runs of identical rows."""
    generator = np.random.default_rng(seed)
    is_cat = np.arange(40) % 2 == 0
    chance = (0.2 + 0.6 * is_cat + generator.uniform(-0.1, 0.1, 40)).round(3)
    remarks = generator.choice(["calm", "two\nlines", "\nthree\n"], 40)
    table = pd.DataFrame({"x": generator.random(40).round(4), "remark": remarks, "p cat": chance})
    table = table.assign(
        **{"p dog": (1 - chance).round(3)}, kind=np.where(is_cat ^ (np.arange(40) % 7 == 3), "cat", "dog")
    )
    return table.loc[table.index.repeat(generator.choice([1, 1, 2, 3], 40))].reset_index(drop=True)


AUDIT = "--label kind --probabilities p"


def review(rgml, table, name, earlier, generator, count=6):
    """Decide some of the rows that are not yet decided, and keep only their lines."""
    rgml(f"audit {table} {AUDIT} --threshold 1 -o {name} " + "".join(f"--verified {r} " for r in earlier))
    lines = pd.read_csv(name, dtype=str).fillna("")
    lines = lines[~lines["audit_note"].str.contains("Checked|unsure|Removed")]
    lines = lines.sample(count, random_state=generator)
    choices = generator.choice(["cat", "dog", "unsure", "remove", "remove"], count)
    is_label = np.isin(choices, ["cat", "dog"])
    lines.assign(decision=np.where(is_label, choices, ""), action=np.where(is_label, "", choices)).to_csv(
        name, index=False
    )


@pytest.mark.parametrize("seed", [0, 2, 3, 11, 21, 25, 50])
def test_correcting_again_changes_nothing_and_round_by_round_is_as_all_at_once(rgml, seed):
    generator, count = np.random.default_rng(seed), 1 + 5 * (seed % 2)
    write(pets(seed), "t0.csv")
    review(rgml, "t0.csv", "a.csv", [], generator, count)
    review(rgml, "t0.csv", "b.csv", ["a.csv"], generator, count)
    rgml("correct t0.csv a.csv --label kind -o half.csv")
    rgml("correct t0.csv a.csv b.csv --label kind -o t1.csv")
    for table in "half.csv", "t1.csv":
        assert rgml(f"correct {table} a.csv b.csv --label kind")[0] == Path("t1.csv").read_text()

    review(rgml, "t1.csv", "c.csv", ["a.csv", "b.csv"], generator, count)
    rgml("correct t1.csv c.csv --label kind -o t2.csv")
    for table in "t1.csv", "t2.csv":
        assert rgml(f"correct {table} a.csv b.csv c.csv --label kind")[0] == Path("t2.csv").read_text()


def test_a_table_without_its_removed_rows_gets_the_same_audit(rgml):
    write(table := pets(0).assign(remark="calm"), "t.csv")
    rgml(f"audit t.csv {AUDIT} --next 30 -o list.csv")
    lines = pd.read_csv("list.csv")
    lines["decision"] = np.where(lines["p cat"] > 0.5, "cat", "dog")
    lines.assign(action=(["remove", "unsure"] + [""] * 8) * 3).to_csv("list.csv", index=False)
    assert "it is a review" in rgml(f"audit t.csv {AUDIT} -o list.csv", status=2)[1]
    rgml("correct t.csv list.csv --label kind -o fixed.csv")
    assert len(read("fixed.csv")) == len(table) - 3
    before, after = (
        json.loads(
            rgml(f"audit {name} {AUDIT} --verified list.csv --next 9 --json -o 2.xlsx --report 2.html")[0]
        )
        for name in ("t.csv", "fixed.csv")
    )
    assert (len(before["removed"]), len(before["unsure"]), after["removed"], before["sample"] >= 10) == (
        3,
        3,
        [],
        True,
    )
    for found in before, after:
        found["trust"] = [line["trust"] for line in found["doubtful_rows"]]
    assert all(before[key] == after[key] for key in ("noise_interval", "noise_rate", "sample", "trust"))
    assert "with the reviews that removed rows" not in Path("2.html").read_text("utf-8")
    carried = json.loads(rgml(f"audit fixed.csv {AUDIT} --verified 2.xlsx --json")[0])
    assert (carried["unsure"], carried["verified"]) == (after["unsure"], 24)
    assert all(carried[key] == after[key] for key in ("noise_interval", "sample"))

    lines = pd.read_excel("2.xlsx")
    for damage in (r"\[\d+, \{", "[9, {"), (r"\]\}", ""), (r"\d+\]", "999]"):
        lines.assign(audit_note=lines["audit_note"].str.replace(*damage, regex=True)).to_csv(
            "3.csv", index=False
        )
        assert "the reviews that corrected and removed" in rgml(f"audit fixed.csv {AUDIT} --verified 3.csv")[1]


def test_a_list_with_only_an_action_is_not_replaced(rgml):
    write(pets(0), "t.csv")
    rgml(f"audit t.csv {AUDIT} --next 3 -o list.csv")
    pd.read_csv("list.csv").assign(action=["unsure", "", ""]).to_csv("list.csv", index=False)
    assert "its column 'action'" in rgml(f"audit t.csv {AUDIT} -o list.csv", status=2)[1]


def test_rows_that_the_user_drew_give_the_interval(rgml):
    write(table := pets(0).assign(remark="calm"), "t.csv")
    pd.DataFrame({"row": table.index + 2, "decision": table["kind"]})[::3].to_csv("drawn.csv", index=False)
    found = json.loads(rgml(f"audit t.csv {AUDIT} --sample drawn.csv --json")[0])
    assert (found["sample"] >= len(table[::3]), found["noise_interval"][1] < 0.2) == (True, True)


@pytest.mark.parametrize("kept", [["original"], ["audit_note"], []])
def test_the_review_of_a_trial_is_refused_as_such(rgml, kept):
    write(pets(0), "t.csv")
    rgml(f"audit t.csv {AUDIT} --noise 0.1 --threshold 1 -o list.csv")
    lines = pd.read_csv("list.csv")
    lines.assign(decision=lines["given"])[["row", "given", "decision", "x", *kept]].to_csv(
        "list.csv", index=False
    )
    for command in f"audit t.csv {AUDIT} --verified list.csv", "correct t.csv list.csv --label kind":
        err = rgml(command, status=2)[1]
        assert ("--noise" in err, "another file" in err, "review of a trial" in err) == (
            True,
            False,
            bool(kept),
        )
    assert "Checked: " in rgml(f"audit t.csv {AUDIT} --noise 0.1 --verified list.csv")[1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--probabilities q", "a column for each class"),
        ("--random 1", "needs --next"),
        ("--probabilities p --save m", "--save"),
    ],
)
def test_options_that_cannot_work_are_refused(rgml, options, cause):
    write(pets(0), "t.csv")
    assert cause in rgml(f"audit t.csv --label kind {options}", status=2)[1]

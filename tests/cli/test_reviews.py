from pathlib import Path

import pytest

TABLE = "id,width,height,kind\nA1,1.25,10,cat\nA2,2.5,20,cat\nA3,3.75,30,Dog\nA4,4.5,40,=1\nA5,5.5,50,Dog\n"
HEADER = "row,id,given,suggested,trust,decision,width,height\n"


@pytest.fixture
def correct(rgml):
    def run(*reviews, status=0, encoding="utf-8"):
        Path("pets.csv").write_text(TABLE)
        for index, review in enumerate(reviews):
            Path(f"{index}.csv").write_text(review, encoding)
        names = " ".join(f"{index}.csv" for index in range(len(reviews)))
        err = rgml(f"correct pets.csv {names} --label kind -o out.csv", status)[1]
        assert Path("out.csv").exists() == (status == 0)
        return err if status else Path("out.csv").read_text()

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "review",
    [
        "row,decision\n3,Dog\n",
        "Decision ; ROW\n dog ;3,0\n;4\n;\n",
        "Checked on Monday\n\nrow\tdecision\n3\tDog\n2\tcat\n3\tDog\n",
        HEADER + "3,A2,cat,Dog,0.1,Dog,2.5,20\n5,A4,'=1,cat,0.2,'=1,4.5,40\n4,A3,Dog,cat,0.3,,3.75,30\n",
        HEADER.replace(",", ";") + "3;A2;cat;Dog;10%;Dog;2,50;2,0E+01\n4;A3;Dog;cat;30%;;3,8;30\n",
    ],
)
def test_a_review_means_the_same_however_it_was_saved(correct, review, encoding):
    assert correct(review, encoding=encoding) == TABLE.replace("20,cat", "20,Dog")


@pytest.mark.parametrize(
    ("town", "encoding"),
    [
        *(("Köln", page) for page in ("utf-8-sig", "utf-16", "cp1252", "mac_roman", "cp850")),
        *[("Zürich", "cp437"), ("Łódź", "cp1250"), ("Łódź", "cp1252"), ("Київ", "cp1251"), ("Αθήνα", "cp1253")],
        *[("İzmir", "cp1254"), ("東京", "cp932"), ("北京", "gbk"), ("서울", "cp949")],
    ],
)
@pytest.mark.parametrize("review", ["row;decision\r\n2;{}\r\n", "row,given,decision\r2,Bonn,{0}\r3,{0},\r"])
def test_a_decision_survives_each_of_excels_encodings(rgml, town, encoding, review):
    table = f"x,town\n0.5,Bonn\n1.5,{town}\n2.5,Bonn\n"
    Path("towns.csv").write_text(table, "utf-8")
    Path("review.csv").write_bytes(review.format(town).encode(encoding, "replace"))
    assert rgml("correct towns.csv review.csv --label town")[0] == table.replace("Bonn", town, 1)


@pytest.mark.parametrize("town", ["Köln", "Ávila", "東京", "Минск"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_a_list_that_was_opened_in_the_wrong_encoding_keeps_its_meaning(rgml, town, mark):
    table = f"x,town\n0.5,Bonn\n1.5,{town}\n2.5,Bonn\n"
    Path("towns.csv").write_text(table, "utf-8")
    listed = f"{mark}row,given,decision\n2,Bonn,{town}\n3,{town},\n".encode()
    shown = "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in listed)
    Path("review.csv").write_text(shown, "utf-8")
    assert rgml("correct towns.csv review.csv --label town")[0] == table.replace("Bonn", town, 1)


@pytest.mark.parametrize(("decision", "cause"), [("?", "CSV UTF-8"), ("a?", "could be any of")])
def test_a_decision_that_has_lost_too_much_is_refused(rgml, decision, cause):
    Path("pets.csv").write_text("x,kind\n0.5,cat\n1.5,猫\n2.5,aé\n3.5,aö\n", "utf-8")
    Path("review.csv").write_text(f"row,decision\n2,{decision}\n")
    assert cause in rgml("correct pets.csv review.csv --label kind", status=2)[1]


def test_a_list_with_no_rows_or_no_decisions_changes_nothing(correct):
    assert correct(HEADER, "row,decision\n3,\nTotal,\n") == TABLE


def test_a_later_review_overrules_an_earlier_one(correct):
    assert correct("row,decision\n2,Dog\n3,Dog\n", "row,decision\n2,cat\n") == TABLE.replace("20,cat", "20,Dog")


@pytest.mark.parametrize(
    ("review", "cause"),
    [
        ("row,decision\n3,wolf\n", "row 3: the decision 'wolf' is not one of the classes"),
        ("row,decision\n7,cat\n", "row 7 is not a labelled row"),
        ("row,decision\n1,cat\n", "row 1 is not a labelled row"),
        ("row,decision\nA2,cat\n", "'A2' is not a row number"),
        ("row,decision\n3,cat\n3,Dog\n", "row 3 has two decisions"),
        ("row,verdict\n3,cat\n", "needs the columns 'row' and 'decision'"),
        ("row,given,decision\n4,cat,=1\n", "row 4: the label is 'cat' here but 'Dog' in the table"),
        ("row,given,decision\n4,bird,Dog\n", "row 4: the label is 'bird' here"),
        ("row,id,decision\n3,A1,Dog\n", "row 3: 'id' is 'A1' here but 'A2' in the table"),
        (HEADER + "3,A2,cat,Dog,0.1,Dog,9.5,70\n", "row 3: 'width' is '9.5' here but '2.5' in the table"),
    ],
)
def test_a_review_of_something_else_is_refused_with_the_row(correct, review, cause):
    assert cause in correct(review, status=2)


def test_a_decision_that_a_list_carries_on_yields_to_one_that_is_written(correct):
    carried = "row,suggested,decision,audit_note\n3,Dog,,Checked in an earlier round.\n"
    assert correct(carried) == TABLE.replace("20,cat", "20,Dog")
    assert correct("row,decision\n3,cat\n", carried) == TABLE


def test_an_overruled_decision_does_not_come_back(correct):
    carried = "row,suggested,decision,audit_note\n3,cat,,Checked in an earlier round.\n"
    assert correct("row,decision\n3,Dog\n", carried) == TABLE

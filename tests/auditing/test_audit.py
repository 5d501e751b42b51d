import csv
import io
import json
from html.parser import HTMLParser

import pytest

from benchmarks.data import load
from rgml_numba.cli import main

NAMES = ("<script>alert(1)</script>", '=cmd|"x"', "R&D {{ 7 * 7 }}")
NOTE = '<img src="x" onerror="alert(1)">'
WRONG = {4: 2, 120: 0}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.tags if attribute in attributes]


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
    assert trust[-1] <= 0.5
    assert "of 150" in err
    assert flowers.read_bytes() == before


def test_a_threshold_of_one_lists_every_row_and_no_formula(flowers, tmp_path, capsys):
    assert audit(capsys, flowers, "--label", "kind", "--threshold", 1, "-o", tmp_path / "all.csv")[:2] == (
        0,
        "",
    )
    _, *rows = csv.reader((tmp_path / "all.csv").read_text("utf-8-sig").splitlines())
    assert len(rows) == 150
    assert not any(cell.startswith("=") for row in rows for cell in row)


def test_the_page_is_self_contained_and_keeps_text_as_text(flowers, tmp_path, capsys):
    assert audit(capsys, flowers, "--label", "kind", "--report", tmp_path / "page.html")[0] == 0
    page = Page(tmp_path / "page.html")
    assert not {"script", "img", "b", "link"} & {tag for tag, _ in page.tags}
    assert not page.values("src")
    assert all(text in page.text for text in (*NAMES, NOTE, "<b>d", "Row 8: given", "Row 124: given"))
    assert sorted(page.values("href")) == sorted(f"#{name}" for name in page.values("id"))
    assert len(page.values("cx")) == 150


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
    assert (status, out.strip()) == (0, "row,given,suggested,trust")
    assert "There are none" in Page(tmp_path / "page.html").text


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

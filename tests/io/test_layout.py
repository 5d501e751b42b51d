"""Where the table is in a file, and in which encoding its text is."""

import csv
import gzip

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rgml_numba.io.tables.formats import open_source
from rgml_numba.io.tables.options import Options


def read(path, expected=(), chunk_rows=7, **options):
    """The header, the rows and the notes."""
    source = open_source(path, Options(**options), expected)
    blocks = [[cells.to_pylist() for cells in block.columns] for block, _ in source.blocks(chunk_rows)]
    rows = [[*row] for block in blocks for row in zip(*block, strict=True)]
    return [*source.header], rows, " ".join(source.notes)


def cells(text):
    return [line.split("|") for line in text.split("\n")]


def sheet(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append([cell or None for cell in row])
    for cell in merged:
        book.active.merge_cells(cell)
    book.save(path)
    return path


@pytest.fixture(params=[",", "\t", "padded;", "xlsx"])
def saved(request, tmp_path):
    def save(rows):
        if request.param == "xlsx":
            return sheet(tmp_path / "table.xlsx", rows)
        width = max(map(len, rows)) * request.param.startswith("padded")
        with (path := tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, delimiter=request.param[-1])
            writer.writerows(row + [""] * (width - len(row)) for row in rows)
        return path

    return save


def body(kind, n_rows=12):
    """Rows of numbers and a class, with ids in front, or with no numbers."""
    forms = {"numbers": "{x}|{z}|{x}|{k}", "ids": "r{i}|{x}|{z}|{k}", "words": "r{i}|{k}|{w}|{k}"}
    values = (
        {"i": i, "x": i % 7 + 0.5, "z": i % 5 + 1, "k": "ab"[i % 2], "w": "uvw"[i % 3]} for i in range(n_rows)
    )
    return [forms[kind].format(**row).split("|") for row in values]


NAMES = ["p", "q", "r", "kind"]
IMPORT_IDS = "|".join(['{"ImportId":"QID1"}'] * 4)


@pytest.mark.parametrize("title", ["", "Survey of 2020\n\n"])
@pytest.mark.parametrize("expected", [(), ("kind",)])
@pytest.mark.parametrize(
    ("kind", "top", "names"),
    [
        ("ids", f"p|q|r|kind\nWho?|How old are you?|Rate it|Group\n{IMPORT_IDS}", NAMES),
        ("words", f"p|q|r|kind\nWho?|Which?|Why?|Group\n{IMPORT_IDS}", NAMES),
        ("ids", "p|q|r|kind\nWho are you?|How old are you?|Rate the course|Your group", NAMES),
        ("words", "p|q|r|kind\nWho are you?|Which?|Why?|kind", NAMES),
        ("words", "p|q|r|kind\nWho are you?|Which?|Why?|Your group", NAMES),
        ("numbers", "p|q|r|kind\ncm|cm|cm|", NAMES),
        ("numbers", "p|q|r|kind\n[mg/dL]|°C|years|-", NAMES),
        ("ids", "p|q|r|kind\n||kg|", NAMES),
        ("numbers", "p|q|r|kind\nfurlongs|stones|knots|", NAMES),
        ("ids", "p|q|r|kind\n|Open-Ended Response|Response|Response", NAMES),
        ("words", "p|Pick||kind\n|a|u|Response", ["p", "Pick: a", "Pick: u", "kind"]),
        ("ids", "p|Rank||kind\n|Tea|Coffee|", ["p", "Rank: Tea", "Rank: Coffee", "kind"]),
    ],
)
def test_further_rows_of_a_header_are_not_data(saved, title, expected, kind, top, names):
    header, rows, notes = read(saved(cells(title + top) + body(kind)), expected)
    assert (header, rows, "The header has" in notes) == (names, body(kind), True)


def test_the_row_of_questions_gives_the_names_if_one_is_asked_for(saved):
    questions = ["Who?", "How old?", "Rate it", "Group"]
    path = saved([NAMES, questions, *cells(IMPORT_IDS), *body("ids")])
    assert read(path, ["group"])[:2] == read(path, header=2)[:2] == (questions, body("ids"))


def test_a_gap_in_the_first_column_does_not_hide_a_row_of_items(saved):
    rows = [*body("ids"), ["", "1.5", "2", "a"]]
    assert read(saved(cells("p|Rank||kind\n|Tea|Coffee|Response") + rows))[1] == rows


def test_an_item_can_be_asked_for_without_its_question(saved):
    path = saved(cells("p|Rank||kind\n|Tea|Coffee|") + body("ids"))
    assert read(path, ["tea"])[0] == ["p", "Tea", "Rank: Coffee", "kind"]


@pytest.mark.parametrize("top", ["Author|Bob", "Flowers|spring|final|draft", "Sepal||Petal|"])
def test_a_title_is_not_the_first_row_of_a_header(saved, top):
    assert read(saved([*cells(top), NAMES, *body("ids")]), ["kind"])[:2] == (NAMES, body("ids"))


@pytest.mark.parametrize("n_rows", [12, 500])
@pytest.mark.parametrize(
    ("kind", "footer"),
    [
        *((kind, "---\nSource: a survey") for kind in ("numbers", "ids", "words")),
        *((kind, "\nThe data were gathered in spring\nby us") for kind in ("numbers", "ids", "words")),
        *((kind, "* provisional\n\nExported|2020-01-01") for kind in ("numbers", "ids", "words")),
        *((kind, "\nLegend\nAll figures are rounded to tenths.") for kind in ("numbers", "ids", "words")),
        ("numbers", "Confidential"),
        ("ids", "```"),
        ("numbers", "Source: Smith|2020|p. 4"),
        ("numbers", "Total|9000|9000|"),
        ("numbers", "9000|9000|9000|TOTAL"),
        ("ids", "Grand total|9000|9000|\nMean|3.5|3|\n\nNote: rounded"),
        ("ids", "(12 rows affected)"),
    ],
)
def test_notes_and_totals_under_the_table_are_not_data(saved, kind, footer, n_rows):
    header, rows, notes = read(saved([NAMES, *body(kind, n_rows), *cells(footer)]))
    assert (header, rows, "under the table" in notes) == (NAMES, body(kind, n_rows), True)


@pytest.mark.parametrize("at_the_top", [True, False])
@pytest.mark.parametrize(
    ("kind", "row"),
    [
        *(("numbers", row) for row in ("|||rare", "NA|NA|NA|rare", "refused|unsure||a", "2.5|2|2.5|Total")),
        *(("numbers", row) for row in ("1.5|||", "*|2|2.5|rare", "#N/A|||", "<0.1|n.d.|traces|rare")),
        *(
            ("ids", row)
            for row in ("Total|9000|9000|a", "Total Recall|2.5|2|", "Bob|||", "#7|2.5||", "Bob|||rare")
        ),
        *(("words", row) for row in ("Bob|||", "Note: this|c|x|rare", "Bob|Response|x|rare")),
    ],
)
def test_an_odd_row_at_either_end_is_data(saved, kind, row, at_the_top):
    rows = [*cells(row), *body(kind)] if at_the_top else [*body(kind), *cells(row)]
    assert read(saved([NAMES, *rows]), ["kind"]) == (NAMES, rows, "")


@pytest.mark.parametrize("end", ["r12,3.5", "r1", "Source: a survey\nr12,3.5,2,a"])
def test_a_row_that_is_cut_short_and_a_note_within_the_table_are_refused(tmp_path, end):
    (path := tmp_path / "table.csv").write_text("\n".join([*map(",".join, [NAMES, *body("ids")]), end]))
    with pytest.raises(ValueError, match=r"line 14 has \d cells?, but the table has 4 columns"):
        read(path)


def test_rows_of_words_that_share_one_are_no_header(saved):
    rows = [[f"p{row}", f"q{row}", f"r{row}", f"class {row // 2}"] for row in range(12)]
    assert read(saved([NAMES, *rows])) == (NAMES, rows, "")


def test_a_table_of_questions_keeps_its_first_row(saved):
    rows = [[f"Who is {row}?", f"Where is {row}?", f"Why is {row} there?"] for row in "abcdefgh"]
    assert read(saved([NAMES[:3], *rows])) == (NAMES[:3], rows, "")


def test_the_last_lines_may_be_those_of_one_cell(tmp_path):
    text = "one\n" * 300 + "Source: a survey"
    (path := tmp_path / "table.csv").write_text("x,text\n" + "1.5,short\n" * 30 + f'2.5,"{text}"\n')
    assert read(path)[1][-1] == ["2.5", text]


@pytest.mark.parametrize(
    ("name", "header", "n_rows"),
    [
        ("footer", "x|z|label", 20),
        ("three_header_rows", "StartDate|Duration|Q1|Q2|Group", 80),
        ("two_header_rows", "Respondent|Rank these: Tea|Rank these: Coffee|Rank these: Juice|Team", 40),
    ],
)
def test_the_shared_cases(shared, name, header, n_rows):
    names, rows, _ = read(shared / "cases/files" / f"{name}.csv")
    assert (names, len(rows), {row[-1] for row in rows}) == (header.split("|"), n_rows, {"a", "b"})


def test_a_merged_cell_has_its_value_in_all_that_it_covers(tmp_path):
    rows = cells("Title\nid|Size||kind\n|long|wide\nr1|1|2|a\nr2|3\nr3|4|5|b\nr4||6\nSource: a survey")
    merged = ["A1:D1", "A2:A3", "B2:C2", "D2:D3", "D4:D5", "B5:C5", "B6:B7", "D6:D7", "A8:D8"]
    header, rows, _ = read(sheet(tmp_path / "table.xlsx", rows, merged))
    assert header == ["id", "Size: long", "Size: wide", "kind"]
    assert rows == cells("r1|1|2|a\nr2|3|3|a\nr3|4|5|b\nr4|4|6|b")


def test_ordered_categories_have_one_order_in_every_row_group(tmp_path):
    parts = [["mid", "high"], ["low", "mid"], ["high", "top"]]
    chunks = [pa.DictionaryArray.from_arrays([1, None, 0], levels, ordered=True) for levels in parts]
    pq.write_table(pa.table({"size": pa.chunked_array(chunks)}), path := tmp_path / "t.parquet", 3)
    blocks = [block.columns[0] for block, _ in open_source(path, Options()).blocks(2)]
    assert {(*cells.dictionary.to_pylist(),) for cells in blocks} == {("low", "mid", "high", "top")}
    assert all(cells.type.ordered for cells in blocks)
    assert pa.chunked_array(blocks).to_pylist() == pa.chunked_array(chunks).to_pylist()


TEXTS = [
    ("gbk", "身高|体重|城市", "北京|上海|广州|深圳"),
    ("gbk", "年龄|收入|性别", "男|女"),
    ("cp932", "身長|体重|都市", "東京|大阪|名古屋|さいたま"),
    ("cp949", "키|몸무게|도시", "서울|부산|대구"),
    ("big5", "身高|體重|城市", "台北|高雄|台中"),
    *((page, "ύψος|βάρος|πόλη", "Αθήνα|Θεσσαλονίκη|Πάτρα") for page in ("cp1253", "iso8859-7")),
    ("cp1250", "wzrost|długość|miasto", "Łódź|Kraków|Gdańsk|Wrocław|Poznań"),
    ("cp1250", "výška|váha|město", "Plzeň|České Budějovice|Ústí|Třebíč"),
    ("cp1251", "рост|вес|город", "Москва|Казань|Омск"),
    ("cp1252", "Größe|Gewicht|Stadt", "Köln|München|Zürich|Berlin"),
    ("cp1252", "âge|durée|catégorie", "élevé|faible|très élevé"),
    ("cp1252", "x|temp °C|kind", "a|b"),
    *((page, "x|z|kind", "café|Łódź|汉|😀") for page in ("utf-8", "utf-8-sig", "utf-16")),
]


@pytest.mark.parametrize(("encoding", "names", "words"), TEXTS)
@pytest.mark.parametrize(("n_ascii", "n_rows"), [(0, 12), (0, 5000), (15_000, 12)])
def test_text_is_read_as_written(tmp_path, encoding, names, words, n_ascii, n_rows):
    labels = ["plain" * 15] * n_ascii + np.resize(words.split("|"), n_rows).tolist()
    rows = [[f"{row / 8}", f"{row % 9}", label] for row, label in enumerate(labels)]
    header = ["x", "z", "kind"] if n_ascii else names.split("|")
    contents = "\r\n".join(map(",".join, [header, *rows])).encode(encoding)
    (path := tmp_path / "table.csv").write_bytes(gzip.compress(contents) if n_rows > 12 else contents)
    assert read(path, chunk_rows=9999)[:2] == (header, rows)

import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks import data
from rgml_numba.data.columns.cells import Notation
from rgml_numba.io.tables import reading
from rgml_numba.io.tables.options import Missing, Options
from rgml_numba.io.tables.reading import Reader, read_cells, read_table
from rgml_numba.io.tables.roles import ModelColumns
from rgml_numba.io.tables.table import concatenate

CLEAN = "length,width,kind\n5.1,1234.5,café\n4.9,-3.25,café\n6.3,2,NA\n5.8,0.125,NA\n"
X = [[5.1, 1234.5], [4.9, -3.25], [6.3, 2.0], [5.8, 0.125]]
Y = ["café", "café", "NA", "NA"]
FRAME = pd.DataFrame(X, columns=["length", "width"]).assign(kind=Y)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
REFUSE = {"missing": Missing.REFUSE}
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    """`read(contents, **options)`: the table and the notes, as one string."""

    def read(contents, model=None, chunk_rows=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        reader = Reader(str(path), Options(**{"labelled": model is None} | options), model)
        return concatenate(list(reader.chunks(chunk_rows))), " ".join(reader.notes)

    return read


def rows_of(table):
    return table.X.values


def cells_of(table):
    """Each feature's numbers or texts, with None for a gap."""
    return {
        column.name: [
            None if np.isnan(x) else column.levels[int(x)] if column.levels else x for x in column.values
        ]
        for column in table.X.columns()
    }


def model_of(names, words=(), **fields):
    return ModelColumns(
        names, {name: Notation(unit=None) for name in names or () if name not in words}, **fields
    )


def assert_is_the_clean_table(table):
    assert rows_of(table).tolist() == X
    assert table.y.tolist() == Y
    assert table.feature_names == ("length", "width")


SPELLINGS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", " \t  "),
    "semicolons and decimal commas": EUROPEAN,
    "spaces and decimal commas": EUROPEAN.replace(";", " "),
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "one decimal point among commas": EUROPEAN.replace("4,9", "4.9"),
    "accountant's minus": CLEAN.replace("-3.25", "(3.25)"),
    "typographic minus": CLEAN.replace("-", "−"),
    "exponent": CLEAN.replace("1234.5", "+1.2345E+3"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "no last line end": CLEAN.strip(),
    "title": f"Flowers, as measured\n\n{CLEAN}",
    "title as wide as the table": f"Flowers, spring, final\n{CLEAN}",
    "title of three words": f"Flowers by kind\n\n{CLEAN.replace(',', ' ')}",
    "padded title": f"Flowers,,\nRows,4,\n,,\n{CLEAN}",
    "sep line": f"sep=;\n{EUROPEAN}",
    "comment header": f"# {CLEAN.replace(',', ' ')}",
    "blank rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n "),
    "spaces around quotes": CLEAN.replace(",café", ', "café" ').replace("5.1,", '"5.1" ,'),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("chunk_rows", [None, 1])
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, spelling, chunk_rows):
    assert_is_the_clean_table(read(SPELLINGS[spelling], chunk_rows=chunk_rows, label="kind")[0])


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ("", {}, "table.csv: it is empty"),
        (HEADER, {}, "no rows"),
        (CLEAN, {"label": "knd"}, "--label knd: there is no such column; .*'length', 'width', 'kind'"),
        (BODY, {"label": "kind"}, "no header, so give a position from 1 to 3"),
        (CLEAN, {"label": "4"}, "no such column"),
        (CLEAN, {"label": "kind", "ignore": ("kind",)}, "two options, --label and --ignore"),
        (CLEAN, {"ignore": ("length,width",)}, "no column to use"),
        (CLEAN.replace("4.9", "about 5"), {}, "line 3, column 'length': 'about 5' is not a number"),
        (CLEAN.replace("4.9", "inf"), {}, "line 3, column 'length': infinity"),
        (CLEAN.replace("4.9", "1e999"), {}, "line 3, column 'length': infinity"),
        (CLEAN.replace("-3.25", "(3.25"), {}, r"line 3, column 'width': '\(3.25'"),
        ("price,kind\n$5.5,a\n€6,a\n$7,a", {}, r"line 3, column 'price': '€6' is not in the unit '\$'"),
        (CLEAN.replace("4.9", "n/a"), REFUSE, "line 3, column 'length': the value is missing; pass --missing"),
        (BODY.replace("2,NA", ",NA"), {"label": "3", **REFUSE}, "line 3, column 2: the value is missing"),
        (CLEAN + "22.1,1233,\n", {"label": "3", **REFUSE}, "line 6, column 'kind': the label is missing"),
        (CLEAN + "1.0,2.0", {}, "line 6 has 2 cells, but the table has 3 columns"),
        (CLEAN + "1,2,3,a\n", {}, "line 6 has 4 cells"),
        (CLEAN + CLEAN, {"label": "3"}, "line 6, column 'length': 'length'"),
        (CLEAN.replace("kind", "kind,extra"), {}, "line 1 has 4 names, but the rows below have 3 cells"),
        (CLEAN.replace(",café", ',"café', 1), {}, "line 2 has a quote"),
        (BODY.replace("5.1", "five"), {}, "line 1 could be column names or data .* --header 1 .* --header 0"),
        ("n;kind\n1.234;a\n12;a\n", {}, "line 2, column 'n': '1.234' could have .* decimal="),
        ('n,kind\n"1,234",a\n12,a\n', {}, "line 2, column 'n': '1,234' .* decimal="),
        (EUROPEAN.replace("4,9", "4.9").replace("6,3", "6.300"), {}, "line 4, column 'length': '6.300' could"),
        ("x,sex,age\n" + "1.5,m,3\n2.5,f,3\n" * 3, {}, "which column holds the labels.*'sex', 'age'"),
        (
            "x,v\n" + "".join(f"1.5,{v}.5\n" for v in range(30)),
            {"label": "v"},
            "measurements or ids, not classes",
        ),
        (CLEAN, {"header": 9}, "nothing from line 9 on"),
        (CLEAN, {"encoding": "ascii"}, "line 2 is not in the encoding"),
        (CLEAN, {"encoding": "klingon"}, "--encoding klingon is not known"),
        (CLEAN, {"separator": "::"}, "--separator must be one character"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], {}, "table.csv: Compressed file ended"),
        (b"\xd0\xcf\x11\xe0 and so on", {}, "old .xls"),
        (b"PK\x03\x04 cut short", {}, "cannot be read as xlsx or npz"),
        (b"PAR1 cut short", {}, "cannot be read as Parquet"),
        (bytes(range(256)), {}, "--encoding"),
        (CLEAN.replace("é", "e").encode("utf-16-le"), {}, "--encoding must name"),
        ("0,1,2,3,0\n" + "1.5,2,3,4,1\n" * 3, {}, "line 1 could be column names or data"),
        ("v,v,kind\nfoo,bar,NA\n" + BODY, {"label": "3"}, "line 2, column 'v': 'foo'"),
        ("NA,NA,café\n" + BODY, {"label": "3", **REFUSE}, "line 1, column 1: the value is missing"),
        (",,café\n" + BODY, {"label": "3", **REFUSE}, "line 1, column 1: the value is missing"),
    ],
)
def test_doubt_gets_a_message_that_names_the_cause(read, contents, options, message):
    with pytest.raises(ValueError, match=message):
        read(contents, **options)


@pytest.mark.parametrize(("decimal", "value"), [(".", 1.234), (",", 1234)])
def test_the_decimal_option_settles_an_ambiguous_number(read, decimal, value):
    assert rows_of(read("n;kind\n1.234;a\n12;a\n", decimal=decimal)[0]).tolist() == [[value], [12]]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "ирис да нет Пол возраст мужской"),
        ("cp1252", "café à Größe °C m² 5€ l’eau São ±5 “good” œuf"),
        ("utf-8", "é ж 汉 😀 Łódź €"),
        ("utf-16", "é ß ’ß ж 汉 😀"),
    ],
)
def test_one_word_among_many_digits_is_read_as_written(read, encoding, words):
    for word in words.split():
        table, notes = read(("x,kind\n" + "1.25,a\n3.75,b\n" * 200 + f"2.5,{word}\n").encode(encoding))
        assert (table.y[-1], "--encoding" in notes) == (word, encoding.startswith("cp"))


def test_any_other_code_page_is_pointed_out_and_can_be_named(read):
    contents = CLEAN.replace("café", "北京").encode("gbk")
    assert "--encoding" in read(contents)[1]
    assert read(contents, encoding="gbk")[0].y[0] == "北京"


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("0,1,2,3,4", {}),
        ("0,1,2,3,label", {}),
        ("400,410,420,430,kind", {}),
        ("Na,Mg,Al,2019,kind", {}),
        ("7,5,3,1,kind", {"label": "kind"}),
        ("7,5,3,1,a", {"header": 1}),
    ],
)
def test_numbers_can_be_column_names(read, header, options):
    table, _ = read(header + "\n" + "1.5,2.5,3.5,4.5,a\n2.5,1.5,0.5,7.5,b\n" * 3, **options)
    assert table.feature_names == tuple(header.split(",")[:4])
    assert len(table.X) == 6


@pytest.mark.parametrize("separator", "\t,;")
def test_spaces_within_cells_do_not_separate_them(read, separator):
    table, _ = read("room 1 2 3,1.5,class 1\nroom 4 5 6,2.5,class 2\n".replace(",", separator), label="-1")
    assert (cells_of(table)["column 2"], table.y.tolist()) == ([1.5, 2.5], ["class 1", "class 2"])


@pytest.mark.parametrize("separator", "\t,;")
def test_numbers_within_sentences_do_not_make_a_table_of_spaces(read, separator):
    table, _ = read("note,kind\norder 12 sent,a\norder 15 lost,b\n".replace(",", separator), label="kind")
    assert cells_of(table) == {"note": ["order 12 sent", "order 15 lost"]}


def test_tabs_that_only_align_are_spaces(read):
    assert rows_of(read("1.5\t2\ta\n" * 9 + "3\t\t4\ta\n")[0])[-1].tolist() == [3, 4]


def test_a_frame_saved_with_all_of_pandas_defaults(read):
    table, _ = read(pd.DataFrame(X).assign(target=[0, 0, 1, 1]).to_csv())
    assert (rows_of(table).tolist(), table.feature_names, table.label_name) == (X, ("0", "1"), "target")


def test_a_first_row_with_holes_is_data_and_not_a_title(read):
    table, _ = read("1,,,a\n" + "2,3,4,a\n" * 3)
    assert [column[0] for column in cells_of(table).values()] == [1, None, None]


@pytest.mark.parametrize("end", ["\n", ",\n"])
def test_a_header_one_name_short_leaves_the_first_column_unnamed(read, end):
    table, _ = read(end.join(["x,z", "a,1.5,2", "a,2.5,3", ""]))
    assert (table.feature_names, table.y.tolist()) == (("x", "z"), ["a", "a"])


@pytest.mark.parametrize("label", ["kind", "KIND", "3", "-1", "last", None])
def test_the_label_is_a_name_or_a_position(read, label):
    table, notes = read(CLEAN, label=label)
    assert table.label_name == "kind"
    assert ("The label is 'kind'" in notes) == (label not in ("kind", "KIND"))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("1 1.0 1.000000e+00 10", [1, 1, 1, 10]),
        ("007 7 7 7", ["007", "7", "7", "7"]),
        ("1.1 1.10 1.1 2", ["1.1", "1.10", "1.1", "2"]),
        ("NA None null 0", ["NA", "None", "null", "0"]),
    ],
)
def test_labels_are_integers_only_if_all_are_plainly_so(read, labels, expected):
    contents = "x,class\n" + "".join(f"0.5,{label}\n" for label in labels.split())
    assert read(contents, chunk_rows=1)[0].y.tolist() == expected


def test_labels_that_look_like_slips_are_pointed_out(read):
    assert "Counted as a class: 'NA'" in read(CLEAN)[1]
    assert "slips or totals: 'Total'" in read(CLEAN + "22.1,1233,Total\n", label="3")[1]


def test_a_first_row_in_a_class_of_its_own_is_data(read):
    table, _ = read("5.1,3.5,4.4,odd\n" + "1.5,2.5,3.5,a\n" * 4)
    assert table.y.tolist() == ["odd", *"aaaa"]


def test_ids_are_named_and_carried_as_they_were_written(read):
    rows = "".join(
        f"{i},00{i // 2},{100 + 7 * i % 12},n{i},{i % 3}.5,{i % 5 == 0},{i % 2}\n" for i in range(12)
    )
    contents = ",patientId,ticket,uuid,x,paid,class\n" + rows
    table, notes = read(contents)
    assert table.feature_names == ("x", "paid")
    assert rows_of(table)[:2].tolist() == [[0.5, 1], [1.5, 0]]
    assert list(table.carried) == ["column 1", "patientId", "ticket", "uuid"]
    assert table.carried["patientId"][2].as_py() == "001"
    assert all(repr(name) in notes for name in table.carried)
    assert read(contents, use=("ticket",), ignore=("x",))[0].feature_names == ("ticket", "paid")


def test_repeated_names_are_told_apart(read):
    assert read(CLEAN.replace("width", "length"))[0].feature_names == ("length", "length (2)")


@pytest.mark.parametrize("chunk_rows", [None, 1, 2])
def test_rows_keep_their_line_numbers(read, chunk_rows):
    contents = 'Title\n\n"a\nnote",x,kind\none,1.5,a\n\n"two\nlines",2.5,a\nthree,,a\nfour,4.5,a\n'
    table, notes = read(contents, chunk_rows=chunk_rows, missing=Missing.DROP)
    assert table.row_numbers.tolist() == [5, 7, 10]
    assert table.cells["a\nnote"].to_pylist() == ["one", "two\nlines", "four"]
    assert "Dropped 1 row with a missing cell (line 9)" in notes


@pytest.mark.parametrize("chunk_rows", [None, 1])
def test_a_model_that_holds_no_medians_gets_those_of_the_whole_file(read, chunk_rows):
    contents = "x,z,class\n?,1,0\n1,1,0\n2,1,1\n9,1,1\n2,1,\n"
    model = model_of(("x", "z"))
    with pytest.raises(ValueError, match="line 2, column 'x': the value is missing"):
        read(contents, model)
    table, notes = read(contents, model, chunk_rows, missing=Missing.IMPUTE, labelled=True)
    assert (rows_of(table)[:, 0].tolist(), table.y.tolist()) == ([2, 1, 2, 9], [0, 0, 1, 1])
    assert "Filled 1 missing cell" in notes


def test_the_median_of_a_long_sorted_file_comes_from_all_over_it(read, monkeypatch):
    monkeypatch.setattr(reading, "_MEDIAN_CELLS", 1)
    contents = "x,class\n,a\n" + "".join(f"{i}.5,a\n" for i in range(5000))
    assert rows_of(read(contents, model_of(("x",)), missing=Missing.IMPUTE)[0])[0, 0] == pytest.approx(
        2500, rel=0.02
    )


def test_a_model_finds_its_columns_by_name(read):
    table, _ = read(CLEAN, model_of(("WIDTH", "length")))
    assert rows_of(table).tolist() == [row[::-1] for row in X]
    assert list(table.carried) == ["kind"]
    assert rows_of(read("width;length\n1,5;2", model_of(("length", "width")))[0]).tolist() == [[2, 1.5]]
    with pytest.raises(ValueError, match="needs the columns 'height'; the table has 'length'"):
        read(CLEAN, model_of(("height", "length")))
    with pytest.raises(ValueError, match="needs the column 'length'"):
        read(CLEAN, model_of(("width", "length")), ignore=("length",))


def test_without_names_a_model_takes_columns_in_order(read):
    after_a_label = model_of(("column 2", "column 3"))
    assert rows_of(read("0,5,7\n", after_a_label)[0]).tolist() == [[5, 7]]
    assert rows_of(read("5,7\n", after_a_label)[0]).tolist() == [[5, 7]]
    assert rows_of(read(BODY, model_of(("length", "width")))[0]).tolist() == X
    assert rows_of(read("u,v,class\n5,7,0\n", model_of(None))[0]).tolist() == [[5, 7]]
    with pytest.raises(ValueError, match="needs 2 features and the table has 5"):
        read("0,5,7,1,1\n", after_a_label)


def test_a_workbook_is_read_from_its_first_sheet_with_a_table(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame(["Measured in spring"]).to_excel(book, sheet_name="Notes", index=False, header=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        FRAME[:2].to_excel(book, sheet_name="Few", index=False)
    table = read_table(path)
    assert_is_the_clean_table(table)
    assert (table.row_numbers.tolist(), table.carried) == ([4, 5, 6, 7], {})
    assert len(read_table(path, Options(sheet="Few")).X) == 2
    with pytest.raises(ValueError, match="'Notes', 'Data', 'Few'"):
        read_table(path, Options(sheet="data2"))


def test_a_decimal_comma_in_a_text_cell_does_not_change_true_numbers(tmp_path):
    book = openpyxl.Workbook()
    for row in (["x", "kind"], [1.234, "a"], ["12,5", "a"]):
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match=r"row 2, column 'x': '1.234' could have"):
        read_table(path)
    assert rows_of(read_table(path, Options(decimal=","))).tolist() == [[1.234], [12.5]]


def test_parquet_with_categories_dates_and_an_index(tmp_path):
    frame = FRAME.astype({"kind": "category"}).assign(day=pd.Timestamp("2024-02-01")).set_axis([7, 3, 9, 4])
    frame.to_parquet(path := tmp_path / "table.parquet")
    table = read_table(path, Options(label="kind"))
    assert (table.feature_names, table.y.tolist()) == (("length", "width", "day"), Y)
    assert table.X.header.kinds[2] == "date"
    assert list(table.carried) == ["__index_level_0__"]


def test_a_parquet_column_of_vectors_is_a_feature_for_each_entry(tmp_path):
    path = tmp_path / "vectors.parquet"
    pq.write_table(pa.table({"v": X, "label": Y}), path)
    table = read_table(path)
    assert (rows_of(table).tolist(), table.feature_names) == (X, ("v[0]", "v[1]"))
    assert read_table(path, Options(ignore=("v[0]",))).feature_names == ("v[1]",)
    pq.write_table(pa.table({"v": [*X[:3], [1.0]], "x": [0.5] * 4, "label": Y}), path)
    with pytest.raises(ValueError, match="row 4, column 'v' has 1 entries, not 2"):
        read_table(path)
    assert read_table(path, Options(ignore=("v",))).feature_names == ("x",)


@pytest.mark.parametrize(
    "kind",
    [
        pa.list_(pa.float32()),
        pa.list_(pa.int8()),
        pa.large_list(pa.uint8()),
        pa.list_(pa.float16()),
        pa.list_(pa.int64(), 2),
        pa.fixed_shape_tensor(pa.float32(), [2]),
        pa.fixed_shape_tensor(pa.int8(), [1, 2]),
    ],
    ids=str,
)
def test_vectors_of_any_type_are_features_even_after_many_gaps(tmp_path, kind):
    storage = getattr(kind, "storage_type", kind)
    n_gaps = 0 if pa.types.is_fixed_size_list(storage) else 300  # older Arrow cannot read those back
    vectors = pa.array([*[None] * n_gaps, [1, 7], [5, 3], [5, 4]], pa.list_(pa.float32())).cast(storage)
    vectors = vectors if kind is storage else pa.ExtensionArray.from_storage(kind, vectors)
    pq.write_table(pa.table({"v": vectors, "label": ["a"] * len(vectors)}), path := tmp_path / "v.parquet")
    gaps = [None] * n_gaps
    assert cells_of(read_table(path)) == {"v[0]": [*gaps, 1, 5, 5], "v[1]": [*gaps, 7, 3, 4]}


def test_lists_that_are_not_vectors_are_carried(tmp_path):
    lists = {"tokens": [[1], [2, 3], [], [4]], "tags": [["a"], ["b"], None, []]}
    pq.write_table(pa.table({**lists, "x": [0.5] * 4, "label": Y}), path := tmp_path / "lists.parquet")
    assert list(read_table(path).carried) == ["tokens", "tags"]


STACKED = pd.concat([FRAME[:2], FRAME[2:].reset_index(drop=True)])
INDEXED = {
    "stacked": STACKED,
    "named": STACKED.rename_axis("position"),
    "two levels": pd.concat({"spring": FRAME[:2], "autumn": FRAME[2:]}),
    "shuffled fractions": FRAME.set_axis([0.5, 0.25, 0.5, 2.0]),
    "reset": STACKED.reset_index(),
    "saved twice": STACKED.reset_index(names="Unnamed: 0"),
}


@pytest.mark.parametrize(
    ("index", "suffix"),
    [(i, s) for i in INDEXED for s in ("csv", "parquet", "xlsx") if i != "named" or s == "parquet"],
)
def test_a_saved_index_is_never_a_feature(tmp_path, index, suffix):
    getattr(INDEXED[index], "to_" + suffix.replace("xlsx", "excel"))(path := tmp_path / f"table.{suffix}")
    assert_is_the_clean_table(read_table(path, Options(label="kind")))


def test_words_are_features_with_their_gaps_and_unlabelled_rows_are_counted(read):
    table, notes = read("x,colour,debt,class\n1.5,red,none,a\nNA, Red ,?,b\n2,,some,a\n3,blue,some,\n")
    assert cells_of(table) == {
        "x": [1.5, None, 2],
        "colour": ["red", "Red", None],
        "debt": ["none", "?", "some"],
    }
    assert "Set aside 1 row with no label (line 5)" in notes


def test_numbers_among_words_are_levels_but_a_word_among_measurements_is_refused(read):
    rows = [f"{i}.5,{['0', '1', '2', '3+'][i % 4]},{i}.25 mm,{'ab'[i % 2]}\n" for i in range(40)]
    table, notes = read("".join(["x,children,depth,class\n", *rows]))
    assert (cells_of(table)["children"][3], cells_of(table)["depth"][3]) == ("3+", 3.25)
    assert "without their units: 'depth' in mm" in notes
    contents = "".join(["x,children,depth,class\n", *rows, *["<0.1,1,2 mm,a\n"] * 5])
    with pytest.raises(ValueError, match=r"line 42, column 'x': '<0.1' .* a category"):
        read(contents)
    assert read(contents, category=("x",))[0].columns.categories == ("x",)


@pytest.mark.parametrize("form", ["{} mm", "{}%", "${}", "£ {}", "{}\u00a0€", "{} m2", "{} °C", "{}kg/m³"])
@pytest.mark.parametrize("numbers", ["-1,234.5 2 3.25 4 NA", "-1.234,5 2 3,25 4 NA"])
def test_numbers_that_share_a_unit_are_numbers(read, form, numbers):
    written = [cell if cell == "NA" else form.format(cell) for cell in numbers.split()]
    contents = "x;class\n" + "".join(f"{cell};a\n" for cell in written)
    for model in (None, model_of(("x",), fills_gaps=True)):
        assert cells_of(read(contents, model, 2)[0])["x"] == [-1234.5, 2, 3.25, 4, None]


def test_numbers_in_several_units_are_not_taken_for_one_quantity(read):
    contents = "mass,kind\n" + "".join(f"{n} g,a\n" for n in range(30)) + "2 kg,a\n"
    with pytest.raises(ValueError, match="line 32, column 'mass': '2 kg' is not in the unit 'g'"):
        read(contents, label="kind")
    with pytest.raises(ValueError, match="line 32, column 'mass': '2 kg'"):
        read(contents, model_of(("mass",)))


@pytest.mark.parametrize(
    "texts", [["I paid 5 dollars", "I lost 2 cards"], ["well, no", "ok, thanks"], ["a; b"]]
)
def test_a_single_column_of_sentences_is_not_split(read, texts):
    model = model_of(("text",), words={"text"}, fills_gaps=True)
    assert cells_of(read("\n".join(["Text", *texts]), model)[0])["text"] == texts


def test_a_format_that_is_not_read_is_named(tmp_path):
    FRAME.to_json(path := tmp_path / "table.json")
    with pytest.raises(ValueError, match=r"\.json files are not read: save the table as CSV"):
        read_table(path)


def test_the_user_can_say_what_stands_for_no_value(read, tmp_path):
    rows = [f"{i}.5,{'never' if i % 4 else i},{-999.0 if i == 2 else 1.5},{'ab?'[i % 3]}\n" for i in range(120)]
    contents = "".join(["x,days,depth,class\n", *rows])
    table, notes = read(contents)
    assert (table.feature_names, "numbers among words" in notes) == (("x", "depth"), True)
    table, notes = read(contents, gap=("Never", "?"))
    assert (cells_of(table)["days"][:4], "40 rows with no label" in notes) == ([0, None, None, 4], True)
    assert table.cells["days"][1].as_py() == "never"
    pd.read_csv(tmp_path / "table.csv").to_parquet(tmp_path / "table.parquet")
    for name in "table.csv", "table.parquet":
        depths = cells_of(read_table(tmp_path / name, Options(gap=("-999",))))["depth"]
        assert depths[:4] == [1.5, 1.5, None, 1.5]


def test_quotes_can_be_ordinary_characters(read):
    texts = ['"Hi", she said', '"never closed', 'a 5" nail', "plain"]
    contents = "text\tclass\n" + "".join(f"{text}\ta\n" for text in texts)
    with pytest.raises(ValueError, match=r"line 2 has a quote.*--unquoted"):
        read(contents)
    assert cells_of(read(contents, unquoted=True)[0])["text"] == texts


WORDS_ONLY = "red,round,a\nred,flat,b\nblue,round,a\nblue,flat,b\n"


@pytest.mark.parametrize(
    "top", ["", "tint,shape,kind\n", "Fruit,,\n,,\ntint,shape,kind\n", "Fruit\ntint,shape,kind\n"]
)
@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_with_no_numbers_keeps_all_its_rows(read, top, separator):
    assert read((top + WORDS_ONLY).replace(",", separator), label="-1")[0].y.tolist() == [*"abab"]


def test_a_few_numbers_far_down_a_column_of_words_do_not_move_the_header(read):
    table, _ = read("tint,shape,kind\n" + WORDS_ONLY * 3 + "7,flat,b\n" + WORDS_ONLY, label="-1")
    assert (table.feature_names, len(table.X)) == (("tint", "shape"), 17)


def test_dropping_rows_names_the_column_to_blame(read):
    contents = "x,rare,class\n" + "1.5,,a\n" * 30 + ",2,a\n"
    assert (
        "Most gaps are in 'rare' (30), 'x' (1); --ignore" in read(contents + "1,2,b\n", missing=Missing.DROP)[1]
    )
    with pytest.raises(ValueError, match=r"no row is left.*'rare' \(30\)"):
        read(contents, missing=Missing.DROP)


@pytest.mark.parametrize("missing", [Missing.DROP, Missing.REFUSE])
def test_gaps_in_remarks_that_are_not_used_cost_no_row(read, missing):
    contents = "x,remark,class\n" + "1.5,,a\n" * 5 + "2.5,weighed twice that day,b\n3.5,the scale was wet,b\n"
    assert len(read(contents, missing=missing)[0].X) == 7
    assert len(read(contents, missing=Missing.DROP, text=("remark",))[0].X) == 2


def test_columns_kept_apart_are_read_like_labels_and_no_label_need_be_sought(read):
    table, _ = read("x,ann,bob\n1.5,1,cat\n2.5,,dog\n", apart=("bob,ann",), labelled=False)
    assert {name: cells.tolist() for name, cells in table.apart.items()} == {
        "bob": ["cat", "dog"],
        "ann": [1, None],
    }
    assert (table.feature_names, table.label_name, len(table.take(np.array([1])).X)) == (("x",), None, 1)


def test_cells_can_be_read_as_they_are(tmp_path):
    (path := tmp_path / "review.csv").write_text("row;decision\n7;\n9;cat\n")
    cells = read_cells(path, ("row", "decision"))
    assert {name: column.to_pylist() for name, column in cells.items()} == {
        "row": ["7", "9"],
        "decision": ["", "cat"],
    }


def test_npz_pairs_each_matrix_with_its_own_labels(tmp_path):
    path = tmp_path / "arrays.npz"
    np.savez(path, X_train=X, y_train=Y, X_test=X[::-1], y_test=Y[::-1], feature_names=["length", "width"])
    assert_is_the_clean_table(read_table(path))
    assert read_table(path, Options(sheet="X_test")).y.tolist() == Y[::-1]
    np.savez(path, X=X, y=np.reshape(Y, (4, 1)), weight=[0.5, 1, 1, 2])
    table = read_table(path)
    assert (rows_of(table).tolist(), table.y.tolist(), list(table.carried)) == (X, Y, ["weight"])
    np.savez(path, X=X, y=Y[:3])
    with pytest.raises(ValueError, match="'X' has 4 rows, but none of 'y' has that length"):
        read_table(path)
    np.savez(path, X=X, y=np.array(Y, dtype=object))
    with pytest.raises(ValueError, match=r"cannot be read as npz .*pickle"):
        read_table(path)


@pytest.mark.parametrize("name", ["vehicle.csv", "letters.csv", "pima.csv", "german.csv", "segmentation.txt"])
def test_the_uci_tables_load_as_they_are(shared, name):
    table = read_table(shared / "data" / name)
    rows, codes = data.load(name.partition(".")[0])
    np.testing.assert_array_equal(rows_of(table), rows)
    np.testing.assert_array_equal(np.unique(table.y, return_inverse=True)[1], codes)


def test_banking77_loads_as_it_is(shared):
    table = read_table(shared / "data" / "banking77_minilm.npz", Options(sheet="X_test"))
    assert (table.X.shape, len(set(table.y))) == ((3080, 384), 77)


def test_a_column_in_front_never_shifts_the_features_of_a_model_without_names(read):
    model, rows = model_of(("column 1", "column 2")), [[row + 0.5, row + 0.25] for row in range(12)]
    numbered = "".join(f"{row},{a},{b}\n" for row, (a, b) in enumerate(rows))
    with pytest.raises(ValueError, match=r"column 1 looks like ids.*--ignore 1.*--use 1"):
        read(numbered, model)
    assert rows_of(read(numbered, model, ignore=("1",))[0]).tolist() == rows
    assert rows_of(read(numbered, model, label="1")[0]).tolist() == rows
    assert rows_of(read(numbered, model, use=("1",))[0]).tolist() == [[row, row + 0.5] for row in range(12)]
    assert rows_of(read("".join(f"red,{a},{b}\n" for a, b in rows), model)[0]).tolist() == rows


def test_an_ambiguous_number_is_refused_however_late_it_comes(read, monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLE_CELLS", 1)
    contents = "a;b;kind\n" + "1;2;x\n3;4;y\n" * 300 + "1.234;5;x\n"
    with pytest.raises(ValueError, match=r"line 602, column 'a': '1.234' could have a decimal mark"):
        read(contents, chunk_rows=100)
    assert rows_of(read(contents, decimal=",")[0])[-1].tolist() == [1234, 5]


def test_a_zipped_or_damaged_archive_is_named_for_what_it_is(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("rows.csv", CLEAN)
    with pytest.raises(ValueError, match=r"zip archive of 'rows\.csv'.*unpack it"):
        read_table(tmp_path / "table.zip")
    packed = gzip.compress(CLEAN.encode(), mtime=0)
    with pytest.raises(ValueError, match=r"table\.csv: CRC check failed"):
        read(packed[:-8] + bytes(4) + packed[-4:])

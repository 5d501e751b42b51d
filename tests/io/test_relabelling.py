import csv
import gzip
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.reading import Reader
from rgml_numba.io.tables.relabelling import write_relabelled

TEXT = (
    'Title\r\n\r\nnote;kind;x\r\n"two\nlines; or so"; {} ;1,50\r\n=1+1;"thé; noir";2,0\r\n;{};3\r\nd; café ;4'
)
FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5], "kind": pd.Categorical(["a", "=b", "a"])}, index=[7, 7, 2])


def relabel(path, labels, output, **options):
    write_relabelled(path, Reader(str(path), Options(**{"label": "kind"} | options)), labels, output)
    return output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("suffix", ["csv", "csv.gz"])
def test_only_the_labels_of_a_text_file_change(tmp_path, encoding, suffix):
    pack, unpack = (gzip.compress, gzip.decompress) if suffix == "csv.gz" else (bytes, bytes)
    (path := tmp_path / f"in.{suffix}").write_bytes(pack(TEXT.format("café", "").encode(encoding)))
    output = relabel(path, {4: "thé; noir", 7: "café", 8: "café"}, tmp_path / f"out.{suffix}")
    expected = TEXT.replace(" {} ", "{}").format('"thé; noir"', " café ")
    assert unpack(output.read_bytes()) == expected.encode(encoding)


SIGNS = "kind{0}change{0}x\r\n{1}{0}-1.2%{0}1.5\r\n-vé{0}=A1{0}2.5\n+ve{0}@b{0}3.5"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-be", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.txt", None])
def test_text_keeps_its_bytes_in_a_file_and_on_standard_output(
    tmp_path, capsysbinary, encoding, separator, name
):
    before, after = (f"\ufeff{SIGNS}".format(separator, label).encode(encoding) for label in ("+ve", "-vé"))
    (path := tmp_path / "in.csv").write_bytes(before)
    output = relabel(
        path, {2: "-vé"}, name and tmp_path / name, encoding="utf-32" if "32" in encoding else None
    )
    written = output.read_bytes() if name else capsysbinary.readouterr().out
    assert (gzip.decompress(written) if name == "out.csv.gz" else written) == after


@pytest.mark.parametrize(
    ("encoding", "contents"),
    [
        ("cp932", b"%b,\xfb\xfc\x8b\xb4,1.5\nb,\xee\xe0,2.5\n%b,c,3.5"),  # two spellings of one character
        ("utf-8-sig", b"%b,c,1.5\nb,c,2.5\n%b,\xc3\xa9,3.5"),
        ("utf-8-sig", b"\xef\xbb\xbf%b,c,1.5\nb,c,2.5\n%b,c,3.5"),
    ],
)
def test_bytes_that_would_not_survive_decoding_stay(tmp_path, encoding, contents):
    (path := tmp_path / "in.csv").write_bytes(contents % (b"aa", b"aa"))
    output = relabel(path, {1: "b", 3: "b"}, tmp_path / "out.csv", label="1", header=0, encoding=encoding)
    assert output.read_bytes() == contents % (b"b", b"b")


def test_aligned_columns_stay_aligned(tmp_path):
    (path := tmp_path / "in.txt").write_text("  x  kind\n1.5\t  a\n2.5   b\n")
    assert relabel(path, {2: "b"}, tmp_path / "out.txt").read_text() == "  x  kind\n1.5\t  b\n2.5   b\n"


def test_parquet_keeps_its_types_and_its_index(tmp_path):
    FRAME.to_parquet(path := tmp_path / "in.parquet")
    expected = FRAME.assign(kind=pd.Categorical(["a", "=b", "=b"]))
    pd.testing.assert_frame_equal(pd.read_parquet(relabel(path, {3: "=b"}, tmp_path / "out.parquet")), expected)
    assert pd.read_csv(relabel(path, {2: "a"}, tmp_path / "out.csv"))["kind"].tolist() == [*"aaa"]


def layout(path):
    metadata = pq.read_metadata(path)
    groups = [metadata.row_group(index).to_dict() for index in range(metadata.num_row_groups)]
    keys = "path_in_schema", "physical_type", "compression", "has_dictionary_page", "is_stats_set"
    chunks = [[[column[key] for key in keys] for column in group["columns"]] for group in groups]
    rows = [(group["num_rows"], group["sorting_columns"]) for group in groups]
    return metadata.format_version, metadata.metadata, pq.read_schema(path), chunks, rows


@pytest.mark.parametrize(
    "settings",
    [
        {"compression": "zstd", "sorting_columns": [pq.SortingColumn(0)]},
        {"compression": "lz4", "use_compliant_nested_type": False, "store_decimal_as_integer": True},
        {"compression": {"x": "gzip", "kind": "brotli"}, "use_dictionary": ["kind"], "write_statistics": False},
        {"compression": "none", "version": "1.0", "use_deprecated_int96_timestamps": True},
        {"store_schema": False},
    ],
)
def test_parquet_keeps_its_compression_schema_metadata_and_row_groups(tmp_path, settings):
    columns = {
        "x": [0.5, 1.5, 2.5, 3.5],
        "kind": pa.array([" a", "b", None, " a"], pa.large_string()),
        "vector": [[0.5, 1.0]] * 4,
        "price": [Decimal("1.50")] * 4,
        "until": [datetime(9999, 12, 31)] * 4,
    }
    table = pa.table(columns, metadata={"owner": "sales"})
    with pq.ParquetWriter(path := tmp_path / "in.parquet", table.schema, **settings) as writer:
        writer.write_table(table[:1])
        writer.write_table(table[1:])
    output = relabel(path, {1: "b", 3: "a"}, tmp_path / "out.parquet")
    assert layout(output) == layout(path)
    found = pq.read_table(output, coerce_int96_timestamp_unit="us").to_pydict()
    assert found == table.to_pydict() | {"kind": ["b", "b", " a", " a"]}


def read_back(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    return {name: [*cells] for name, *cells in zip(*openpyxl.load_workbook(path).active.values, strict=True)}


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_numbers_in_text_become_numbers_and_codes_stay_text(tmp_path, suffix):
    (path := tmp_path / "in.csv").write_text(
        "n;x;zip;phone;version;share;note;kind\n"
        "1;1.234,5;01960;+4930123456;1,1;-1,2%;=1+1;1\n"
        "-2;NA;10001;+4930123457;1,10;3%;+ve;2\n"
        ";0,25;10002;+4930123458;2;4%;7;1\n"
    )
    found = read_back(relabel(path, {4: 2}, tmp_path / f"out.{suffix}", category=("version",)))
    assert found == {
        "n": [1, -2, None],
        "x": [1234.5, "NA" if suffix == "xlsx" else None, 0.25],
        "zip": ["01960", "10001", "10002"],
        "phone": ["+4930123456", "+4930123457", "+4930123458"],
        "version": ["1,1", "1,10", "2"],
        "share": ["-1,2%", "3%", "4%"],
        "note": ["=1+1", "+ve", "7"],
        "kind": [1, 2, 2],
    }
    assert repr(found["n"]) == "[1, -2, None]"


def test_types_survive_from_parquet_to_a_workbook_and_back(tmp_path):
    columns = {
        "x": pa.array([0.1, 2.5], pa.float32()),
        "price": [Decimal("1.50"), None],
        "code": ["12", "13"],
        "paid": [True, False],
        "day": [date(2024, 2, 29)] * 2,
        "kind": pa.array([1, 2]).dictionary_encode(),
    }
    pq.write_table(pa.table(columns), path := tmp_path / "in.parquet")
    expected = columns | {"x": [0.1, 2.5], "price": [1.5, None], "day": [datetime(2024, 2, 29)] * 2}
    book = relabel(path, {1: 2}, tmp_path / "out.xlsx")
    assert read_back(book) == expected | {"kind": [2, 2]}
    with pytest.warns(UserWarning, match="only the table is written"):
        assert repr(read_back(relabel(book, {}, tmp_path / "out.parquet"))) == repr(read_back(book))


def test_each_cell_keeps_its_type_from_one_kind_of_workbook_to_another(tmp_path):
    columns = {
        "x": [0.5, 1.5, 2.5],
        "dose": [5, "unknown", 2.5],
        "zip": ["01960", 10001, None],
        "day": [datetime(2024, 2, 29), "later", True],
        "kind": ["a", 2, "a"],
    }
    pd.DataFrame(columns).to_excel(path := tmp_path / "in.xlsm", index=False)
    with pytest.warns(UserWarning, match="only the table is written"):
        book = relabel(path, {2: 2}, tmp_path / "out.xlsx", ignore=("dose", "zip", "day"))
    assert repr(read_back(book)) == repr(columns | {"kind": [2, 2, "a"]})


def test_only_text_that_could_run_is_marked_when_it_first_enters_a_csv_file(tmp_path):
    inert, active = ["+ve", "-1.2%", "@home", "-"], ["=A1", "+SUM(A1)", "-1+cmd|x", " @Sheet2!A1"]
    pd.DataFrame({"note": inert + active, "x": 0.5, "kind": "+ve"}).to_parquet(path := tmp_path / "in.parquet")
    _, *lines = csv.reader(relabel(path, {}, tmp_path / "out.csv").read_text().splitlines())
    assert lines == [[note, "0.5", "+ve"] for note in inert + [f"'{text.strip()}" for text in active]]


def test_another_separator_marks_only_formulas(tmp_path):
    (path := tmp_path / "in.csv").write_text(SIGNS.format(",", "+ve"), "utf-8")
    expected = SIGNS.format("\t", "-vé").replace("=A1", "'=A1").splitlines()
    assert relabel(path, {2: "-vé"}, tmp_path / "out.tsv").read_text("utf-8").splitlines() == expected


def test_a_workbook_keeps_its_other_sheets_and_its_numbers(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "in.xlsx") as book:
        FRAME.assign(kind=[1, 2, 1]).to_excel(book, sheet_name="Data", startrow=1, startcol=1, index=False)
        FRAME[:1].to_excel(book, sheet_name="Other")
    book = openpyxl.load_workbook(relabel(path, {3: 2}, tmp_path / "out.xlsx"))
    assert (book.sheetnames, [cell.value for cell in book["Data"]["C"]]) == (
        ["Data", "Other"],
        [None, "kind", 2, 2, 1],
    )


@pytest.mark.parametrize(
    ("labels", "cause"), [({9: "a"}, "no such row"), ({2: "c"}, "no row has the label 'c'")]
)
def test_a_change_that_does_not_fit_the_table_writes_nothing(tmp_path, labels, cause):
    FRAME.to_csv(path := tmp_path / "in.csv")
    with pytest.raises(ValueError, match=cause):
        relabel(path, labels, tmp_path / "out.csv")
    assert [*tmp_path.iterdir()] == [path]

import gzip

import openpyxl
import pandas as pd
import pytest

from rgml_numba.cli.files import write_relabelled
from rgml_numba.cli.options import Data
from rgml_numba.io.tables.options import Options

TEXT = (
    'Title\r\n\r\nnote;kind;x\r\n"two\nlines; or so"; {} ;1,50\r\n=1+1;"thé; noir";2,0\r\n;{};3\r\nd; café ;4'
)
FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5], "kind": pd.Categorical(["a", "=b", "a"])}, index=[7, 7, 2])


def relabel(path, labels, output):
    write_relabelled(Data(str(path), Options(label="kind")), labels, output)
    return output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("suffix", ["csv", "csv.gz"])
def test_only_the_labels_of_a_text_file_change(tmp_path, encoding, suffix):
    pack, unpack = (gzip.compress, gzip.decompress) if suffix == "csv.gz" else (bytes, bytes)
    (path := tmp_path / f"in.{suffix}").write_bytes(pack(TEXT.format("café", "").encode(encoding)))
    output = relabel(path, {4: "thé; noir", 7: "café", 8: "café"}, tmp_path / f"out.{suffix}")
    expected = TEXT.replace(" {} ", "{}").format('"thé; noir"', " café ")
    assert unpack(output.read_bytes()) == expected.encode(encoding)


def test_aligned_columns_stay_aligned(tmp_path):
    (path := tmp_path / "in.txt").write_text("  x  kind\n1.5\t  a\n2.5   b\n")
    assert relabel(path, {2: "b"}, tmp_path / "out.txt").read_text() == "  x  kind\n1.5\t  b\n2.5   b\n"


def test_parquet_keeps_its_types_and_its_index(tmp_path):
    FRAME.to_parquet(path := tmp_path / "in.parquet")
    expected = FRAME.assign(kind=pd.Categorical(["a", "=b", "=b"]))
    pd.testing.assert_frame_equal(pd.read_parquet(relabel(path, {3: "=b"}, tmp_path / "out.parquet")), expected)
    assert pd.read_csv(relabel(path, {2: "a"}, tmp_path / "out.csv"))["kind"].tolist() == [*"aaa"]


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

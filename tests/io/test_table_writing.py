import csv
import uuid

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.reading import read_table
from rgml_numba.io.tables.writing import write_chunks

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@x", "\t=1", " =1", "\r=1"]
READERS = {
    "csv": pd.read_csv,
    "csv.gz": pd.read_csv,
    "tsv": lambda path: pd.read_csv(path, sep="\t"),
    "xlsx": pd.read_excel,
    "parquet": pd.read_parquet,
}


@pytest.mark.parametrize("suffix", READERS)
def test_chunks_make_one_table(tmp_path, suffix):
    chunk = {
        "text": pa.array(['a,"b"', "é\tline\nbreak"]),
        "n": np.array([-1, 2]),
        "z": [-0.1234567890123, 1e-30],
    }
    write_chunks(path := tmp_path / f"out.{suffix}", [chunk, chunk])
    assert READERS[suffix](path).to_dict("list") == {
        name: pa.array(v).to_pylist() * 2 for name, v in chunk.items()
    }


def test_text_in_csv_is_never_a_formula_and_numbers_stay_numbers(tmp_path):
    write_chunks(path := tmp_path / "out.csv", [{"=name": [*FORMULAS, "-1.5", "+3", "a;=1"]}])
    with path.open(newline="") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == [*(f"'{text}" for text in ["=name", *FORMULAS]), "-1.5", "+3", "a;=1"]
    assert path.read_text().endswith('"a;=1"\n')


def test_csv_is_plain_utf_8(tmp_path):
    write_chunks(path := tmp_path / "out.csv", [{"w": [word]} for word in "aö"])
    assert path.read_bytes() == "w\na\nö\n".encode()


def test_text_and_long_ids_in_a_workbook_stay_text(tmp_path):
    write_chunks(path := tmp_path / "out.xlsx", [{"=name": ["=1+1", "#N/A", "bell\a"], "id": [2**60, 1, 2]}])
    cells = [cell for row in openpyxl.load_workbook(path).active for cell in row]
    assert {cell.data_type for cell in cells} == {"s"}
    assert [cell.value for cell in cells[:5]] == ["=name", "id", "=1+1", str(2**60), "#N/A"]


@pytest.mark.parametrize("suffix", READERS)
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    def chunks():
        yield {"z": [1.0]}
        raise ValueError("bad chunk")

    (path := tmp_path / f"out.{suffix}").write_text("old")
    with pytest.raises(ValueError, match="bad chunk"):
        write_chunks(path, chunks())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_workbook_loses_neither_long_text_nor_infinity(tmp_path):
    write_chunks(path := tmp_path / "out.xlsx", [{"note": ["x" * 32_767], "z": [-np.inf]}])
    assert [cell.value for cell in openpyxl.load_workbook(path).active[2]] == ["x" * 32_767, "-inf"]
    with pytest.raises(ValueError, match="column 'note' has a text of 32,768 characters"):
        write_chunks(path, [{"note": ["x" * 32_768]}])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_periods_durations_and_uuids_are_written_as_people_read_them(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "month": pd.PeriodIndex(["2024-02", None], freq="M"),
            "wait": pd.to_timedelta(["90 min", None]),
            "band": pd.cut([0.5, 7], [0, 1]),
            "x": 0.5,
            "class": "a",
        }
    )
    table = pa.Table.from_pandas(frame.astype({"band": "interval[float64, right]"}))
    key = uuid.UUID(int=2**100)
    keys = pa.ExtensionArray.from_storage(pa.uuid(), pa.array([key.bytes, None], pa.binary(16)))
    pq.write_table(table.append_column("key", keys), source := tmp_path / "in.parquet")
    write_chunks(path := tmp_path / f"out.{suffix}", [read_table(source, Options(label="class")).cells])
    first, second = READERS[suffix](path)[["month", "wait", "band", "key"]].to_numpy().tolist()
    assert first == ["2024-02", "1:30:00", "(0.0, 1.0]", str(key)]
    assert pd.isna(second).all()


def test_a_format_that_is_not_written_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"written as \.csv"):
        write_chunks(tmp_path / "out.npz", [{"z": [1.0]}])

import csv

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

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


def test_a_format_that_is_not_written_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"written as \.csv"):
        write_chunks(tmp_path / "out.npz", [{"z": [1.0]}])

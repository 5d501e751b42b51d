"""However a table is spelt, the reader gives its values or a ValueError, and never other values."""

import csv
import io
import unicodedata

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from rgml_numba.io.tables.lines import logical_lines, parse
from rgml_numba.io.tables.options import Missing, Options
from rgml_numba.io.tables.reading import Reader
from rgml_numba.io.tables.relabelling import write_relabelled
from rgml_numba.io.tables.table import concatenate
from rgml_numba.io.tables.writing import write_chunks

NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**7), 10**7).map(lambda n: n / 100)
WORDS = st.text("abéßñ€ж汉😀 ,;|\t\n\"'#=", max_size=6).map(lambda text: f"k{text}k")


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "table.csv"


def read(path, chunk_rows=None, **options):
    return concatenate(list(Reader(str(path), Options(**options)).chunks(chunk_rows)))


@st.composite
def tables(draw):
    """Rows of numbers, of which the first shows the decimal mark, and their labels."""
    width = draw(st.integers(1, 4))
    rows = [[0.5] * width, *draw(st.lists(st.lists(NUMBERS, min_size=width, max_size=width), max_size=6))]
    return rows, draw(st.lists(WORDS, min_size=len(rows), max_size=len(rows)))


@given(tables(), st.data())
def test_every_spelling_gives_the_same_table(path, table, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    X, y = table
    separator, decimal, end = pick(",", ";", "\t", "|"), pick(".", ","), pick("\n", "\r\n", "\r")
    assume(not any(separator + '"' in label or '" ' in label for label in y))
    names = [f"f{column}" for column in range(len(X[0]))]
    text = io.StringIO(pick("", f"A title{end}{end}"))
    text.seek(0, io.SEEK_END)
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=csv.QUOTE_ALL)
    plain = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow([*names, "kind"])
    lines = []
    for row, label in zip(X, y, strict=True):
        text.write(pick("", "", end, separator * len(row) + end))
        lines.append(len(text.getvalue().splitlines()) + 1)
        pick(writer, plain).writerow([*(repr(value).replace(".", decimal) for value in row), label])
    path.write_bytes(text.getvalue().encode(pick("utf-8", "utf-8-sig", "utf-16")))
    found = read(path, pick(None, 1, 3), label="kind")
    rows = found.X.values.tolist()
    assert (rows, found.y.tolist(), found.row_numbers.tolist()) == (X, y, lines)


@given(st.lists(st.text(st.characters(categories=("L", "N", "P", "S")), min_size=1), min_size=1, max_size=4))
def test_utf_8_is_never_taken_for_a_code_page(path, words):
    labels = [unicodedata.normalize("NFC", f"k{word}") for word in words]
    write_chunks(path, [{"x": [0.5] * len(labels), "kind": labels}])
    assert read(path, label="kind").y.tolist() == labels


@given(tables(), st.data())
def test_a_corrected_file_is_the_one_that_had_those_labels_from_the_start(path, table, data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    def spelt(labels):
        writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=end, quoting=quoting)
        writer.writerows(
            [["kind", *(f"f{i}" for i in range(len(X[0])))], *([k, *x] for k, x in zip(labels, X, strict=True))]
        )
        return (start + text.getvalue()).encode(encoding)

    X, y = table
    separator, end, quoting = pick(",", ";", "\t"), pick("\n", "\r\n"), pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    start, encoding = pick(("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be"), ("\ufeff", "utf-16-le"))
    corrected, output = [pick(*y) for _ in y], path.with_name("corrected.csv")
    path.write_bytes(spelt(y))
    reader = Reader(str(path), Options(label="kind", separator=separator))
    rows = concatenate(list(reader.chunks())).row_numbers.tolist()
    write_relabelled(path, reader, dict(zip(rows, corrected, strict=True)), output)
    assert output.read_bytes() == spelt(corrected)


CELLS = ["1", "a", " b", '"c"', ' "d,;e"', '"f"" ,""g"', '5"', '"h\n\ni"', '"j\n""k""\nl"', '""', ""]


@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=3), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_rows_and_their_lines_are_those_of_the_standard_library(rows, separator):
    text = "".join(separator.join([*row, "z"]) + "\n" for row in rows)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for line in logical_lines(io.StringIO(text), separator):
        assert line.number == reader.line_num + 1
        assert [cells[0].as_py() for cells in parse([line.text], separator, line.width)] == next(reader)
    assert next(reader, None) is None


@given(
    st.text('0123456789.,;\t "\n\r#-eaN\0é', max_size=60).map(str.encode) | st.binary(max_size=40), st.data()
)
def test_any_bytes_give_a_table_or_a_value_error_that_names_the_file(path, contents, data):
    path.write_bytes(contents)
    options = {
        "label": st.sampled_from([None, "-1"]),
        "header": st.sampled_from([None, 0, 1]),
        "missing": st.sampled_from([None, *Missing]),
    }
    try:
        outcome = read(path, **data.draw(st.fixed_dictionaries(options)))
    except ValueError as error:
        outcome = str(error)
    assert outcome.startswith(str(path)) if isinstance(outcome, str) else len(outcome.X) == len(outcome.y) > 0

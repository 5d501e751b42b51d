"""Correcting a workbook changes the label cells in its sheet, and nothing else."""

import warnings
import zipfile

import openpyxl
import pytest

from rgml_numba.cli import main
from rgml_numba.io.tables.options import Options
from rgml_numba.io.tables.reading import Reader, read_table
from rgml_numba.io.tables.relabelling import write_relabelled

pytestmark = pytest.mark.filterwarnings(
    "ignore:formulas keep their saved values", "ignore:Workbook contains no"
)

SCHEMAS = "http://schemas.openxmlformats.org"
MAIN, LINKS = f"{SCHEMAS}/spreadsheetml/2006/main", f"{SCHEMAS}/officeDocument/2006/relationships"
SHEET = "xl/worksheets/data.xml"


def links(**targets):
    lines = (
        f'<Relationship Id="{kind}" Type="{LINKS}/{kind.strip("12")}" Target="{to}"/>'
        for kind, to in targets.items()
    )
    return f'<Relationships xmlns="{SCHEMAS}/package/2006/relationships">{"".join(lines)}</Relationships>'


def parts_with(labels, after=""):
    """A workbook whose second sheet has a title, an empty row, a header, and these cells in column B."""
    rows = (
        f'<row r="{row}"><c r="A{row}"><v>{row}.5</v></c>'
        + cell.format(f'c r="B{row}"')
        + f'<c r="C{row}"><v>1</v></c></row>'
        for row, cell in enumerate(labels, 4)
    )
    header = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in ("x", "kind", "z"))
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml"
    macros = "application/vnd.ms-excel.sheet.macroEnabled.main+xml"
    return {
        "[Content_Types].xml": f'<Types xmlns="{SCHEMAS}/package/2006/content-types">'
        f'<Override PartName="/xl/workbook.xml" ContentType="{macros}"/>'
        f'<Override PartName="/xl/strings.xml" ContentType="{kind}.sharedStrings+xml"/>'
        f'<Override PartName="/xl/calcChain.xml" ContentType="{kind}.calcChain+xml"/></Types>',
        "_rels/.rels": links(officeDocument="xl/workbook.xml"),
        "xl/workbook.xml": f'<workbook xmlns="{MAIN}" xmlns:r="{LINKS}"><sheets>'
        '<sheet name="Notes" sheetId="2" r:id="worksheet1"/>'
        '<sheet name="R&amp;D" sheetId="1" r:id="worksheet2"/>'
        "</sheets></workbook>",
        "xl/_rels/workbook.xml.rels": links(
            worksheet1="worksheets/notes.xml",
            worksheet2=f"/{SHEET}",
            styles="styles.xml",
            calcChain="calcChain.xml",
        ),
        "xl/worksheets/notes.xml": f'<worksheet xmlns="{MAIN}"><sheetData/></worksheet>',
        SHEET: f'<worksheet xmlns="{MAIN}"><sheetData><row><c t="s"><v>2</v></c></row><row/><row>{header}</row>'
        f"{''.join(rows)}</sheetData>{after}</worksheet>",
        "xl/strings.xml": f'<sst xmlns="{MAIN}"><si><t>a</t></si><si><t>=b</t></si><si><t>Title</t></si></sst>',
        "xl/styles.xml": f'<styleSheet xmlns="{MAIN}"><cellXfs><xf numFmtId="0"/><xf numFmtId="0"/>'
        '<xf numFmtId="14"/></cellXfs></styleSheet>',
        "xl/calcChain.xml": f'<calcChain xmlns="{MAIN}"><c r="B4" i="1"/></calcChain>',
        "xl/vbaProject.bin": "macros",
    }


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.fixture
def corrected(tmp_path):
    """The members of the workbook after its first label has become its last."""

    def run(parts):
        with zipfile.ZipFile(path := tmp_path / "in.xlsm", "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, text)
        options, output = Options(label="kind"), tmp_path / "out.xlsm"
        label = read_table(path, options).y[-1]
        write_relabelled(path, Reader(str(path), options), {4: label}, output)
        assert read_table(output, options).y[0] == label
        return members(output)

    return run


A, B = '<{} t="s"><v>0</v></c>', '<{} t="s"><v>1</v></c>'
INLINE = '<{} t="inlineStr"><is><t>=b &amp; c</t></is></c>'


@pytest.mark.parametrize("prefix", ["", "x:"])
@pytest.mark.parametrize(
    ("own", "donor", "result"),
    [
        (A, B, B),
        ("<{} s='1' t='s' ><v>0</v></c>", B, '<{} s="1" t="s"><v>1</v></c>'),
        (A, INLINE, INLINE),
        (INLINE, "<{}><v>7</v></c>", '<{} t="n"><v>7</v></c>'),
        (A, '<{} t="b"><v>1</v></c>', '<{} t="b"><v>1</v></c>'),
        (A, '<{} s="2"><v>45000</v></c>', '<{} s="2" t="n"><v>45000</v></c>'),
        ("", B, B),
        ('<{} s="1"/>', B, '<{} s="1" t="s"><v>1</v></c>'),
    ],
)
def test_only_the_label_cell_changes(corrected, prefix, own, donor, result):
    before, after = (
        parts_with([first, A, donor], '<mergeCells><mergeCell ref="A1:C1"/></mergeCells>')
        for first in (own, result)
    )
    for parts in (before, after) if prefix else ():
        parts[SHEET] = parts[SHEET].replace("<", "<x:").replace("<x:/", "</x:").replace("xmlns", "xmlns:x")
    assert corrected(before) == after


def test_a_formula_that_gave_the_label_yields_and_those_filled_from_it_stay(corrected, tmp_path):
    first = '<{} t="str"><f t="shared" ref="B4:B6" si="0">IF(A4&lt;$C$4+5,"a","=b")</f><v>a</v></c>'
    later = [f'<{{}} t="str"><f t="shared" si="0"/><v>{value}</v></c>' for value in ("a", "=b")]
    with pytest.warns(UserWarning, match="formulas keep their saved values"):
        parts = corrected(parts_with([first, *later]))
    formulas, values = (
        openpyxl.load_workbook(tmp_path / "out.xlsm", data_only=saved)["R&D"]["B"][3:]
        for saved in (False, True)
    )
    assert [(cell.data_type, cell.value) for cell in formulas] == [
        ("s", "=b"),
        ("f", '=IF(A5<$C$4+5,"a","=b")'),
        ("f", '=IF(A6<$C$4+5,"a","=b")'),
    ]
    assert [cell.value for cell in values] == ["=b", "a", "=b"]
    assert "calcChain" not in str(parts)


def test_formulas_on_any_sheet_are_worked_out_again_on_opening(corrected):
    count = "<sheetData><row><c><f>COUNTIF('R&amp;D'!B:B,\"a\")</f><v>1</v></c></row></sheetData>"
    notes = {"xl/worksheets/notes.xml": f'<worksheet xmlns="{MAIN}">{count}</worksheet>'}
    assert (
        corrected(parts_with([A, B]) | notes) == parts_with([B, B], '<sheetCalcPr fullCalcOnLoad="1"/>') | notes
    )


@pytest.mark.parametrize(
    ("first", "after", "cause"),
    [
        (A, '<mergeCells><mergeCell ref="B4:B5"/></mergeCells>', "merged cells B4:B5"),
        ('<{} t="str"><f t="array" ref="B4:B5">D4:D5</f><v>a</v></c>', "", "array formula B4:B5"),
    ],
)
def test_a_label_that_other_rows_share_is_refused(corrected, tmp_path, first, after, cause):
    with pytest.raises(ValueError, match=f"cannot change row 4: its label is part of the {cause}"):
        corrected(parts_with([first, "", B], after))
    assert [path.name for path in tmp_path.iterdir()] == ["in.xlsm"]


def test_a_workbook_keeps_its_formulas_values_and_its_text_box(shared, tmp_path):
    path, review = (shared / "cases/files" / name for name in ("formulas.xlsx", "formulas-review.csv"))
    assert main(["correct", str(path), str(review), "--label", "Churn", "-o", str(tmp_path / "out.xlsx")]) == 0
    expected, name = members(path), "xl/worksheets/sheet1.xml"
    expected[name] = expected[name].replace('"F2" t="s"><v>8<', '"F2" t="s"><v>12<')
    assert members(tmp_path / "out.xlsx") == expected != members(path)


@pytest.mark.parametrize("merged", ["B3:B4", "A3:B4"])
def test_a_label_is_taken_from_a_merged_cell(tmp_path, merged):
    book = openpyxl.Workbook()
    for row in (["group", "kind", "x"], ["a", "a", 1.5], ["b", "b", 2.5], ["b", "b", 3.5], ["a", "a", 4.5]):
        book.active.append(row)
    book.active.merge_cells(merged)
    book.save(path := tmp_path / "in.xlsx")
    for output in tmp_path / "out.xlsx", tmp_path / "out.parquet":
        with warnings.catch_warnings(action="ignore"):  # only the table is written to Parquet
            write_relabelled(path, Reader(str(path), Options(label="kind")), {2: "b"}, output)
        assert read_table(output, Options(label="kind")).y.tolist() == [*"bbba"]

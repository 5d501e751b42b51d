"""Correcting a workbook changes the label cells in its sheet, and nothing else."""

import re
import warnings
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.chart.data_source import AxDataSource, StrData, StrRef, StrVal
from openpyxl.comments import Comment
from openpyxl.formatting.rule import FormulaRule
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.table import Table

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


@pytest.fixture
def without(tmp_path):
    """A workbook with rows 2 to 8 under a header, once it has been `prepared` and has lost rows 2 and 5."""

    def run(prepared):
        book = openpyxl.Workbook()
        book.active.title = "Bob's data"
        for row in [["x", "kind", "twice"], *([n + 0.5, "ab"[n % 2], f"=A{n}*2"] for n in range(2, 9))]:
            book.active.append(row)
        prepared(book.active, book.create_sheet("Sums"))
        book.save(path := tmp_path / "in.xlsx")
        write_relabelled(
            path, Reader(str(path), Options(label="kind")), {6: "b"}, tmp_path / "out.xlsx", {2, 5}
        )
        return openpyxl.load_workbook(tmp_path / "out.xlsx")

    return run


def test_removed_rows_go_and_all_that_refers_to_the_others_follows(without):
    data = "'Bob''s data'!"
    formulas = {
        f"=SUM({data}$A$2:$A$8)+A7": f"=SUM({data}$A$2:$A$6)+A7",
        f'=LOG10({data}A7)&"{data}A7"': f'=LOG10({data}A5)&"{data}A7"',
        f"=SUM({data}3:5,{data}A:A)<Sums!A5": f"=SUM({data}2:3,{data}A:A)<Sums!A5",
        f"=SUM({data}A3:A1048576)": f"=SUM({data}A2:A1048576)",
        "=SUM(Pets[A7])+'[1]Bob''s data'!A5": "=SUM(Pets[A7])+'[1]Bob''s data'!A5",
    }

    def prepared(sheet, sums):
        for formula in formulas:
            sums.append([formula])
        sheet.parent.defined_names["sizes"] = DefinedName("sizes", attr_text=f"{data}$A$2:$A$8")
        sheet.add_table(Table(displayName="Pets", ref="A1:C8"))
        sheet.conditional_formatting.add("A2:A8", FormulaRule(formula=["$A2>5"]))
        sheet.add_data_validation(DataValidation(type="list", formula1='"a,b"', sqref="B5"))
        for row in 5, 7:
            sheet[f"A{row}"].comment, sheet[f"B{row}"].hyperlink = Comment(f"On {row}", ""), f"#Sums!A{row}"
        chart = BarChart()
        chart.add_data(Reference(sheet, 1, 2, 1, 8))
        sheet.add_chart(chart, "E7")

    sheet, sums = book = without(prepared)
    assert [*sheet.values][1:] == [
        (n + 0.5, k, f"=A{r}*2") for r, n, k in zip(range(2, 7), (3, 4, 6, 7, 8), "babba", strict=True)
    ]
    assert [formula for (formula,) in sums.values] == [*formulas.values()]
    assert (book.defined_names["sizes"].value, sheet.tables["Pets"].ref) == (f"{data}$A$2:$A$6", "A1:C6")
    assert [(str(f.sqref), f.rules[0].formula) for f in sheet.conditional_formatting] == [("A2:A6", ["$A2>5"])]
    assert sheet.data_validations.dataValidation == []
    assert {cell.row: cell.comment.text for cell in sheet["A"] if cell.comment} == {5: "On 7"}
    assert [cell.row for cell in sheet["B"] if cell.hyperlink] == [5]
    (chart,) = sheet._charts
    assert (chart.series[0].val.numRef.f, chart.anchor._from.row) == (f"{data}$A$2:$A$6", 4)


def test_a_removed_row_leaves_nothing_behind_in_the_file(without, tmp_path):
    def prepared(sheet, sums):
        sheet["D1"], sums["A1"] = "who", "Ann"
        for row, name in (2, "Ann"), (3, "Bo"), (5, "Secret"), (7, "Cy"):
            sheet[f"D{row}"], sheet[f"D{row}"].hyperlink = name, f"mailto:{name}@example.org"
        sheet["D5"].comment = Comment("Secret", "")
        chart = BarChart()
        chart.add_data(Reference(sheet, 1, 2, 1, 8))
        cache = StrData(pt=[StrVal(3, "Secret")])
        chart.series[0].cat = AxDataSource(strRef=StrRef("'Bob''s data'!$D$2:$D$8", strCache=cache))
        sums.add_chart(chart)

    sheet, sums = without(prepared)
    assert sum("Secret" in text for text in members(tmp_path / "in.xlsx").values()) == 4
    assert not re.search("Secret|mailto:Ann", str(members(tmp_path / "out.xlsx")))
    assert [(cell.value, cell.hyperlink.target) for cell in sheet["D"][1:] if cell.value] == [
        (name, f"mailto:{name}@example.org") for name in ("Bo", "Cy")
    ]
    assert sums["A1"].value == "Ann"


@pytest.mark.parametrize(
    ("prepared", "cause"),
    [
        (lambda sheet, _: sheet.cell(6, 3, "=C5+A6"), "row 5: the formula =C5+A6 would lose C5"),
        (lambda _, sums: sums.append(["='Bob''s data'!$A$2"]), "row 2: the formula"),
        (lambda sheet, _: sheet.merge_cells("A2:A3"), "row 2: it is part of the merged cells A2:A3"),
    ],
)
def test_a_row_that_others_need_is_not_removed(without, tmp_path, prepared, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        without(prepared)
    assert not (tmp_path / "out.xlsx").exists()


def test_merged_cells_shrink_with_their_rows(without):
    def prepared(sheet, _):
        sheet.merge_cells("A4:A5")
        sheet.merge_cells("A7:A8")

    assert str(without(prepared).active.merged_cells) == "A5:A6"


def test_a_formula_that_was_filled_down_from_a_removed_row_stays_in_the_others(tmp_path):
    first = '<{} t="str"><f t="shared" ref="B4:B6" si="0">IF(A4&lt;$C$6+5,"a","=b")</f><v>a</v></c>'
    later = [f'<{{}} t="str"><f t="shared" si="0"/><v>{value}</v></c>' for value in ("a", "=b")]
    with zipfile.ZipFile(path := tmp_path / "in.xlsm", "w") as archive:
        for name, text in parts_with([first, *later]).items():
            archive.writestr(name, text)
    write_relabelled(path, Reader(str(path), Options(label="kind")), {}, output := tmp_path / "out.xlsm", {4})
    formulas = [cell.value for cell in openpyxl.load_workbook(output)["R&D"]["B"][3:]]
    assert formulas == [f'=IF(A{row}<$C$5+5,"a","=b")' for row in (4, 5)]
    assert read_table(output, Options(label="kind")).y.tolist() == ["a", "=b"]
    assert "xl/calcChain.xml" not in members(output)

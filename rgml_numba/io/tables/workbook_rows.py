"""Deleting a sheet's rows as a spreadsheet does: later rows move up, and whatever refers to them follows."""

import html
import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from itertools import count
from xml.sax.saxutils import escape

from openpyxl.utils.cell import get_column_letter, range_boundaries

from rgml_numba.io.tables.workbooks import (
    FORMULA,
    MERGE,
    ROW,
    attributes_of,
    cells_in,
    drop_calculation_chain,
    element_pattern,
    links_of,
    locate,
    related_to,
    unshared,
)

_CELL = r"\$?[A-Z]{1,3}\$?\d+"
_RANGE = rf"{_CELL}(?::{_CELL})?|\$?\d+:\$?\d+"
# Text and the names of a table's columns may look like cells, so they are matched in order to be passed over.
_REFERENCE = re.compile(
    rf"""(?<![\w.])(?:(?P<sheet>'(?:[^']|'')+'|[\w.:\[\]]+)!)?(?P<range>{_RANGE})(?![\w.(!\[])"""
    r"""|"[^"]*"|'[^']*'|\[[^\[\]]*\]"""
)
_WITH_FORMULAS = element_pattern("(?:f|definedName|formula[12]?|calculatedColumnFormula|totalsRowFormula)")
_OF_CELLS = ("mergeCell", "hyperlink", "comment", "threadedComment", "conditionalFormatting", "dataValidation")
_ADDRESS = re.compile(r"""(<[^<>]*?\s(?:sq)?ref\s*=\s*["']|<xm:sqref>)([^"'<]*)""")
_TEXT_CELL = re.compile(r"""\st\s*=\s*["']s["'].*?[<:]v\b[^<>]*>\s*(\d+)""", re.DOTALL)
_CACHE = element_pattern("(?:num|str|multiLvlStr)Cache")
_LAST_ROW = 1_048_576
_ADVICE = "Change that first, or write the table alone as .csv or .parquet"


@dataclass(frozen=True)
class _Removal:
    sheet: str
    rows: list[int]

    def row(self, number: int) -> int:
        """A row's new number. A removed one gets that of the next."""
        return number - bisect_left(self.rows, number)

    def takes(self, cells: str) -> bool:
        """Whether all rows of a range go."""
        numbers = [*map(int, re.findall(r"\d+", cells))] or [0]
        top, bottom = min(numbers), max(numbers)
        return bisect_right(self.rows, bottom) - bisect_left(self.rows, top) > bottom - top

    def range(self, cells: str) -> str:
        """What is left of a range, where it then lies."""
        top = min(map(int, re.findall(r"\d+", cells)), default=0)

        def moved(found: re.Match[str]) -> str:
            number = int(found[0])
            return str(number if number == _LAST_ROW else max(self.row(top), self.row(number + 1) - 1))

        return re.sub(r"\d+", moved, cells)

    def addresses(self, found: re.Match[str]) -> str:
        """An attribute's list of ranges."""
        left = [cells for cells in found[2].split() if not self.takes(cells)] or found[2].split()
        return found[1] + " ".join(map(self.range, left))

    def formula(self, element: re.Match[str], is_own: bool) -> str:
        """An element that holds a formula. One with no sheet's name refers to ours if it `is_own`."""
        # A rule's formula is written for the first cell that it covers, and so passes on to the next.
        is_rule = not re.match(r"<(?!xm:)([\w.-]+:)?(f|definedName)\b", element[0])
        text = html.unescape(element["content"] or "")

        def moved(found: re.Match[str]) -> str:
            name = found["sheet"] and found["sheet"].removeprefix("'").removesuffix("'").replace("''", "'")
            if not found["range"] or not (name.casefold() == self.sheet.casefold() if name else is_own):
                return found[0]
            if not is_rule and self.takes(found["range"]):
                row = re.findall(r"\d+", found["range"])[0]
                raise ValueError(
                    f"cannot remove row {row}: the formula ={text:.60} would lose {found[0]}. {_ADVICE}"
                )
            return found[0].removesuffix(found["range"]) + self.range(found["range"])

        if "<" in (element["content"] or ""):  # a rule's formula, in an element of its own
            new = _WITH_FORMULAS.sub(lambda inner: self.formula(inner, is_own), element["content"])
        elif (new := escape(_REFERENCE.sub(moved, text))) == escape(text):
            return element[0]
        start, end = (place - element.start() for place in element.span("content"))
        return element[0][:start] + new + element[0][end:]


def remove_rows(parts: dict[str, bytes], sheet: str, rows: Collection[int]) -> None:
    """Delete the rows of these numbers, unless a formula or another row needs one."""
    removal, (_, related, name) = _Removal(sheet, sorted(rows)), locate(parts, sheet)
    own = {name, *related_to(parts, name).values()}  # its tables, notes and drawings
    drop_calculation_chain(parts, related.get("calcChain"))
    strings = related.get("sharedStrings", "")
    unused = {*map(int, _TEXT_CELL.findall(parts[name].decode(errors="replace")))}
    for part in [part for part in parts if part.endswith((".xml", ".vml")) and part != strings]:
        xml = parts[part].decode(errors="surrogateescape")
        if part == name or any("!" in formula[0] for formula in FORMULA.finditer(xml)):
            xml = _with_own_formulas(xml)
        if part == name:
            xml = _without_rows(xml, removal)
        if part in own:
            xml = _with_moved_addresses(xml, removal)
        xml = _WITH_FORMULAS.sub(partial(removal.formula, is_own=part in own), xml)
        if "Cache>" in xml and sheet.replace("'", "''") in html.unescape(xml):
            xml = _CACHE.sub("", xml)  # a chart's copy of the cells, which a spreadsheet makes again
        xml = element_pattern("worksheetSource").sub(partial(_pivot_source, removal), xml)
        unused -= {*map(int, _TEXT_CELL.findall(xml))}
        parts[part] = xml.encode(errors="surrogateescape")
    # The removed cells' texts and links are stored apart from them.
    places, ids = count(), {found.decode() for found in re.findall(rb""":id\s*=\s*["']([^"']*)""", parts[name])}

    def text(element: re.Match[str]) -> str:
        return "<{0}si><{0}t/></{0}si>".format(element["prefix"]) if next(places) in unused else element[0]

    def link(element: re.Match[str]) -> str:
        found = attributes_of(element)
        return "" if found["Type"].endswith("/hyperlink") and found["Id"] not in ids else element[0]

    for part, tag, new in (strings, "si", text), (links_of(name), "Relationship", link):
        if part in parts:
            xml = element_pattern(tag).sub(new, parts[part].decode(errors="surrogateescape"))
            parts[part] = xml.encode(errors="surrogateescape")


def _with_own_formulas(xml: str) -> str:
    """Those that were filled down no longer differ by the same step from row to row."""
    cells = cells_in(xml) if re.search("t=.shared", xml) else ()
    formulas = ((f"{get_column_letter(column)}{row}", FORMULA.search(cell[0])) for row, column, cell in cells)
    return unshared(xml, {address: formula for address, formula in formulas if formula})


def _without_rows(xml: str, removal: _Removal) -> str:
    gone, number = {*removal.rows}, 0
    for kind, pattern in ("merged cells", MERGE), ("array formula", FORMULA):
        for cells in filter(None, (attributes_of(element).get("ref") for element in pattern.finditer(xml))):
            _, top, _, bottom = range_boundaries(cells)
            # Merged cells keep their value in the first.
            needed = gone.intersection([top] if pattern is MERGE else range(top, bottom + 1))
            if needed and not removal.takes(cells):
                raise ValueError(
                    f"cannot remove row {min(needed)}: it is part of the {kind} {cells}. {_ADVICE}"
                )

    def moved(line: re.Match[str]) -> str:
        nonlocal number
        number = int(float(attributes_of(line).get("r", number + 1)))
        address = r"""(<(?:[\w.-]+:)?(?:row|c)(?:\s[^<>]*?)?\sr\s*=\s*["'][A-Z]*)[\d.]+"""
        return "" if number in gone else re.sub(address, rf"\g<1>{removal.row(number)}", line[0])

    return ROW.sub(moved, xml)


def _with_moved_addresses(xml: str, removal: _Removal) -> str:
    """A part of the sheet, without what belonged to the removed cells alone."""

    def kept(element: re.Match[str]) -> str:
        found = attributes_of(element)
        ranges = found.get("ref", found.get("sqref", "")).split()
        is_lone = "mergeCell" in element[0][:20] and len({*removal.range(ranges[0]).split(":")}) == 1
        return "" if is_lone or (ranges and all(map(removal.takes, ranges))) else element[0]

    def shape(element: re.Match[str]) -> str:
        row = re.search(r"<(?:\w+:)?Row>(\d+)", element[0])
        return "" if row and removal.takes(str(int(row[1]) + 1)) else element[0]

    for tag in _OF_CELLS:
        xml = element_pattern(tag).sub(kept, xml)
    for tag in "mergeCells", "hyperlinks", "dataValidations":  # none may be empty, and the count is optional
        xml = element_pattern(tag).sub(
            lambda found: (
                re.sub(r"""\scount=["']\d+["']""", "", found[0], count=1)
                if (found["content"] or "").strip()
                else ""
            ),
            xml,
        )
    xml = _ADDRESS.sub(removal.addresses, element_pattern("shape").sub(shape, xml))
    # Drawings and the boxes of notes count their rows from 0.
    return re.sub(
        r"(<(?:\w+:)?[Rr]ow>)(\d+)", lambda found: f"{found[1]}{removal.row(int(found[2]) + 1) - 1}", xml
    )


def _pivot_source(removal: _Removal, element: re.Match[str]) -> str:
    warnings.warn("a pivot table keeps its own copy of any removed row until it is refreshed", stacklevel=1)
    is_ours = html.unescape(attributes_of(element).get("sheet", "")) == removal.sheet
    return _ADDRESS.sub(removal.addresses, element[0]) if is_ours else element[0]

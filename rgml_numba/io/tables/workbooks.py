"""Changing a workbook's cells in its XML. A library that loads and saves it drops what it does not know."""

import posixpath
import re
import warnings
import zipfile
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree
from xml.sax.saxutils import escape, unescape

from openpyxl.formula.translate import Translator
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries

_ATTRIBUTE = re.compile(r"""\s+([\w:.-]+)\s*=\s*("[^"]*"|'[^']*')""")
_Element = re.Match[str]


def element_pattern(name: str) -> re.Pattern[str]:
    """An element of this name, with its `prefix`, `attributes` and `content`."""
    tag = rf"<(?P<prefix>(?:[\w.-]+:)?+){name}(?P<attributes>(?:{_ATTRIBUTE.pattern})*+)\s*"
    return re.compile(rf"{tag}(?:/>|>(?P<content>.*?)</(?P=prefix){name}\s*>)", re.DOTALL)


ROW, _CELL, FORMULA, _VALUE, MERGE = map(element_pattern, ("row", "c", "f", "v", "mergeCell"))


@contextmanager
def edited(path: Path, output: Path) -> Iterator[dict[str, bytes]]:
    """The file's members by name. They are written to `output` as the block leaves them."""
    with zipfile.ZipFile(path) as archive:
        members, comment = archive.infolist(), archive.comment
        parts = {member.filename: archive.read(member) for member in members}
    yield parts
    with zipfile.ZipFile(output, "w") as archive:
        archive.comment = comment
        for member in members:
            if member.filename in parts:
                archive.writestr(member, parts[member.filename])


def merged_ranges(xml: str) -> list[tuple[int, int, int, int]]:
    """The left, top, right and bottom of each merged cell in a sheet."""
    after = xml.rpartition("sheetData>")[2]
    return [range_boundaries(attributes_of(element)["ref"]) for element in MERGE.finditer(after)]


def locate(parts: Mapping[str, bytes], sheet: str) -> tuple[str, dict[str, str], str]:
    """The workbook's own member, those that it refers to, and the sheet's."""
    book = related_to(parts, "").get("officeDocument", "xl/workbook.xml")
    related, entries = related_to(parts, book), ElementTree.fromstring(parts[book]).iterfind("*/{*}sheet")
    entry = next(entry for entry in entries if entry.get("name") == sheet)
    return book, related, related[next(value for key, value in entry.items() if key.endswith("}id"))]


def copy_cells(parts: dict[str, bytes], sheet: str, column: int, copies: Mapping[int, int]) -> None:
    """Give each row of `copies` the other row's value in `column`. All count from 1."""
    _, related, name = locate(parts, sheet)
    styles = ElementTree.fromstring(parts.get(related.get("styles", ""), b"<none/>"))
    formats = {str(index): style.get("numFmtId") for index, style in enumerate(styles.iterfind("{*}cellXfs/*"))}
    xml = parts[name].decode(errors="surrogateescape")
    _refuse_ranges(xml, column, copies)

    donors = {row: (row, column) for row in copies.values()}  # a merged cell's value is in its first
    for left, top, right, bottom in merged_ranges(xml):
        donors |= {row: (top, left) for row in donors if top <= row <= bottom and left <= column <= right}
    rows: dict[int, dict[int, _Element]] = {row: {} for row in (*copies, *(top for top, _ in donors.values()))}
    for row, place, cell in cells_in(xml, rows):
        rows[row][place] = cell
    if not all(rows.values()):
        raise ValueError(f"the sheet {sheet!r} is stored in a way that cannot be edited: save it again as xlsx")
    pieces, done, replaced = [], 0, {}
    for row in sorted(copies):
        own, address = rows[row].get(column), f"{get_column_letter(column)}{row}"
        later = [cell.start() for place, cell in rows[row].items() if place > column]
        start, end = own.span() if own else [min(later, default=[*rows[row].values()][-1].end())] * 2
        top, left = donors[copies[row]]
        pieces += [xml[done:start], _with_value(own, rows[top][left], address, formats)]
        done = end
        if own and (formula := FORMULA.search(own[0])):
            replaced[address] = formula
    xml = "".join([*pieces, xml[done:]])
    if replaced:
        xml = unshared(xml, replaced)
        drop_calculation_chain(parts, related.get("calcChain"))
    parts[name] = xml.encode(errors="surrogateescape")


def ask_to_recalculate(parts: dict[str, bytes], sheet: str) -> None:
    """After a change to the sheet, if the workbook has formulas."""
    book, related, name = locate(parts, sheet)
    if any(re.search(rb"<(\w+:)?f[\s>]", parts.get(part, b"")) for part in related.values()):
        warnings.warn(
            "formulas keep their saved values until they are recalculated (in LibreOffice, by Ctrl+Shift+F9)",
            stacklevel=1,
        )
        if not re.search(rb"fullCalcOnLoad=.(1|true)", parts[book]):
            ask = rb'</\1sheetData><\1sheetCalcPr fullCalcOnLoad="1"/>'
            parts[name] = re.sub(rb"</([\w.-]+:|)sheetData>(?:\s*<\1sheetCalcPr[^>]*/>)?", ask, parts[name])


def links_of(part: str) -> str:
    """The member that lists what a part refers to."""
    folder, name = posixpath.split(part)
    return posixpath.join(folder, "_rels", f"{name}.rels")


def related_to(parts: Mapping[str, bytes], part: str) -> dict[str, str]:
    """The members that a part refers to, by their id and by their kind."""
    folder, links = posixpath.dirname(part), ElementTree.fromstring(parts.get(links_of(part), b"<none/>"))
    return {
        key: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
        for link in links
        for key in (link.attrib["Id"], posixpath.basename(link.attrib["Type"]))
    }


def attributes_of(element: _Element) -> dict[str, str]:
    """As they are written."""
    return {name: quoted[1:-1] for name, quoted in _ATTRIBUTE.findall(element["attributes"])}


def cells_in(xml: str, wanted: Container[int] | None = None) -> Iterator[tuple[int, int, _Element]]:
    """Each cell of the wanted rows, after its row and column. One that names neither follows the one before."""
    row = 0
    for line in ROW.finditer(xml):
        row, column = int(float(attributes_of(line).get("r", row + 1))), 0
        for cell in _CELL.finditer(xml, *line.span()) if wanted is None or row in wanted else ():
            address = attributes_of(cell).get("r")
            column = coordinate_to_tuple(address)[1] if address else column + 1
            yield row, column, cell


def _refuse_ranges(xml: str, column: int, rows: Mapping[int, int]) -> None:
    """A cell that is one with other cells cannot change alone."""
    for kind, pattern in ("merged cells", MERGE), ("array formula", FORMULA):
        for found in (attributes_of(element) for element in pattern.finditer(xml) if "ref" in element[0]):
            if "ref" not in found or found.get("t") == "shared":
                continue
            left, top, right, bottom = range_boundaries(found["ref"])
            is_alone = top == bottom and left == column and (left == right or pattern is MERGE)
            covered = range(top, bottom + 1) if left <= column <= right and not is_alone else ()
            if row := next((row for row in covered if row in rows), None):
                raise ValueError(
                    f"cannot change row {row}: its label is part of the {kind} {found['ref']}. Give each row a "
                    "value of its own first"
                )


def _with_value(own: _Element | None, donor: _Element, address: str, formats: Mapping[str, str | None]) -> str:
    """A cell with its own style and the donor's value, which stays text if it is text."""
    theirs, prefix = attributes_of(donor), donor["prefix"]
    ours = attributes_of(own) if own else theirs | {"r": address}
    kind, style, content = theirs.get("t", "n"), theirs.get("s", "0"), FORMULA.sub("", donor["content"])
    if kind == "str" and (text := _VALUE.search(content)):  # the result of a formula
        kind = "inlineStr"
        content = f'<{prefix}is><{prefix}t xml:space="preserve">{text["content"]}</{prefix}t></{prefix}is>'
    if kind == "n" and formats.get(style) != formats.get(ours.get("s", "0")):
        ours["s"] = style  # only its format tells a date, or the code 007, from a plain number
    ours = {name: value for name, value in ours.items() if name not in ("t", "cm", "vm")}
    written = "".join(f' {name}="{value}"' for name, value in (ours | {"t": kind}).items())
    return f"<{prefix}c{written}>{content}</{prefix}c>"


def unshared(xml: str, replaced: Mapping[str, _Element]) -> str:
    """A formula that was filled down is stored in its first cell only. If that is gone, the others need it."""
    lost = {
        found["si"]: Translator("=" + unescape(formula["content"], {"&quot;": '"', "&apos;": "'"}), address)
        for address, formula in replaced.items()
        if formula["content"] and (found := attributes_of(formula)).get("t") == "shared"
    }
    pieces, done = [], 0
    for row, column, cell in cells_in(xml) if lost else ():
        formula = FORMULA.search(xml, *cell.span())
        if formula and (first := lost.get(attributes_of(formula).get("si", ""))):
            own = escape(first.translate_formula(f"{get_column_letter(column)}{row}")[1:])
            pieces += [xml[done : formula.start()], f"<{formula['prefix']}f>{own}</{formula['prefix']}f>"]
            done = formula.end()
    return "".join([*pieces, xml[done:]])


def drop_calculation_chain(parts: dict[str, bytes], chain: str | None) -> None:
    """Excel takes a chain that names a cell with no formula for damage, and rebuilds one that is absent."""
    if chain in parts:
        del parts[chain]
        for name in [name for name in parts if name.endswith((".rels", "[Content_Types].xml"))]:
            parts[name] = re.sub(rb"<([\w:]+)\s[^<>]*calcChain[^<>]*(/>|>\s*</\1>)", b"", parts[name])

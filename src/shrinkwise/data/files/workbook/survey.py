"""A look through a sheet's XML for what calamine does not report.

It allocates the whole rectangle around a sheet's cells, and reads a formula that has no saved
value as an empty cell.
"""

import posixpath
import re
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.limits import MAX_EMPTY_CELLS

BOOK = "xl/workbook.xml"
OPEN_DOCUMENT = "content.xml"

Merged = tuple[tuple[int, int], tuple[int, int]]  # the row and column of two corners

_LINKS = "xl/_rels/workbook.xml.rels"
_HAS_VALUE = b"office:value-type"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_LETTERS = 26
_CELL = rb"""<%bc\s[^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>"""
_FORMULA = rb"\s*<%bf\b(?:[^>]*/>|[^<]*</[^>]*>)\s*(?:<%bv>([^<]*))?"
# A sheet within Z99999, or within ZZ9999, is under the limit whatever it holds.
_BEYOND_SMALL_RANGES = (rb"""r=["'][A-Z](?:[A-Z]|\d{6})""", rb"""r=["'](?:[A-Z]{3}|[A-Z]+\d{5})""")
_PREFIX = re.compile(rb"<(\w+:)?sheetData\b")
_RESULT_IS_TEXT = re.compile(rb"""\bt=["']str["']""")


class Survey(NamedTuple):
    """What is known of a sheet before it is loaded."""

    uncalculated: list[tuple[int, int]]  # the row and column of each formula without a value
    has_merged_cells: bool


def survey(archive: ZipFile, sheet: str) -> Survey:
    """Look through one sheet, and refuse it if it is mostly empty space."""
    book = ElementTree.fromstring(archive.read(BOOK))
    xml = archive.read(_path_of(sheet, book, archive))
    start = _PREFIX.search(xml)
    prefix = (start and start[1]) or b""
    if all(re.search(beyond, xml) for beyond in _BEYOND_SMALL_RANGES):
        _refuse_far_cells(re.findall(_CELL % prefix, xml), sheet)
    return Survey(_uncalculated(xml, prefix, book), b"mergeCell" in xml)


def _uncalculated(xml: bytes, prefix: bytes, book: ElementTree.Element) -> list[tuple[int, int]]:
    if b"<%bf" % prefix not in xml:
        return []
    formulas = list(re.finditer(_CELL % prefix + _FORMULA % (prefix, prefix), xml))
    # A program that cannot calculate may store 0 for each result, and ask Excel to recalculate.
    are_placeholders = all(each[3] == b"0" for each in formulas) and any(
        each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")
    )
    return [
        (int(each[2]) - 1, _column_number(each[1]) - 1)
        for each in formulas
        if are_placeholders or not (each[3] or _RESULT_IS_TEXT.search(each[0]))
    ]


def _path_of(sheet: str, book: ElementTree.Element, archive: ZipFile) -> str:
    links = ElementTree.fromstring(archive.read(_LINKS))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    entry = {each.get("name"): each for each in book.iterfind(".//{*}sheet")}[sheet]
    link = {key.rpartition("}")[2]: value for key, value in entry.items()}["id"]
    return posixpath.normpath(posixpath.join("xl", targets[link])).lstrip("/")


def _refuse_far_cells(cells: list[tuple[bytes, bytes]], sheet: str) -> None:
    if not cells:
        return
    columns = {_column_number(each): each for each in {letters for letters, _ in cells}}
    rows = [int(each) for each in {row for _, row in cells}]
    area = (max(rows) - min(rows) + 1) * (max(columns) - min(columns) + 1)
    corner = f"row {max(rows):,} and column {columns[max(columns)].decode()}"
    _refuse_empty_space(area - len(cells), f"Sheet {sheet!r} reaches to {corner}")


def survey_open_document(archive: ZipFile) -> None:
    """Refuse an ods file with a sheet that is mostly empty space. All are loaded at once."""
    for sheet in archive.read(OPEN_DOCUMENT).split(b"<table:table ")[1:]:
        height = _extent(sheet, b"table-row", b"rows")
        rows = sheet.split(b"<table:table-row")
        width = max(_extent(row, b"table-cell", b"columns") for row in rows)
        empty = height * width - sheet.count(_HAS_VALUE)
        _refuse_empty_space(empty, f"A sheet reaches to row {height:,} and column {width:,}")


def merged_in_open_document(archive: ZipFile, sheet: str) -> list[Merged]:
    """The merged ranges of an ods sheet, which calamine cannot list."""
    xml = archive.read(OPEN_DOCUMENT)
    if b"-spanned=" not in xml:
        return []

    def number(element: ElementTree.Element, of: str) -> int:
        return int(element.get(f"{_TABLE}number-{of}", 1))

    tables = ElementTree.fromstring(xml).iter(f"{_TABLE}table")
    table = {each.get(f"{_TABLE}name"): each for each in tables}[sheet]
    merged, top = [], 0
    for row in table.iter(f"{_TABLE}table-row"):
        left = 0
        for cell in row:
            height, width = number(cell, "rows-spanned"), number(cell, "columns-spanned")
            if height * width > 1:
                merged.append(((top, left), (top + height - 1, left + width - 1)))
            left += number(cell, "columns-repeated")
        top += number(row, "rows-repeated")
    return merged


def _extent(xml: bytes, tag: bytes, direction: bytes) -> int:
    """The rows or cells up to the last value. One element may stand for many."""
    used = xml[: xml.rfind(_HAS_VALUE) + 1]
    repeats = re.findall(rb'number-%b-repeated="(\d{1,9})"' % direction, used)
    return used.count(b"<table:" + tag) + sum(int(count) - 1 for count in repeats)


def _refuse_empty_space(empty: int, reach: str) -> None:
    """Raise if the rectangle around a sheet's cells has too many that are empty."""
    if empty > MAX_EMPTY_CELLS:
        raise ShrinkwiseError(
            f"{reach}, with more than the limit of {MAX_EMPTY_CELLS:,} empty cells on the way. "
            "Delete any stray cell far from the table, or save the table as CSV."
        )


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = number * _LETTERS + letter - ord("A") + 1
    return number

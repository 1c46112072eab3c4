"""What a sheet tells that its values do not: how far it reaches, and which cells are merged."""

import re
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

import polars as pl
from openpyxl.utils import column_index_from_string, range_boundaries
from python_calamine import CalamineError, CalamineWorkbook

from oddsaudit.schemas.errors import AuditError

# A sheet is loaded as one rectangle, blanks and all, at 32 bytes a cell.
MOST_CELLS = 50_000_000


@dataclass
class Outline:
    last_row: int = 0
    last_column: str = "A"
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)  # left, top, right, bottom, counted from 1

    @property
    def is_too_large(self) -> bool:
        return self.last_row * int(column_index_from_string(self.last_column)) > MOST_CELLS


def outlines(path: Path, only: str | None) -> dict[str, Outline]:
    """By the sheet's name."""
    if not is_zipfile(path):
        return _binary_outlines(path, only)
    with ZipFile(path) as book:
        if "content.xml" in book.namelist() and re.search(rb'number-rows-spanned="(?!1")', book.read("content.xml")):
            raise AuditError("it has cells merged down a column, which would read as blanks. Save it as .xlsx.")
        if "xl/workbook.xml" not in book.namelist():
            return _binary_outlines(path, only) if "xl/workbook.bin" in book.namelist() else {}
        try:
            links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
            parts = {link.get("Id"): str(PurePosixPath("/xl", link.get("Target", "")))[1:] for link in links}
            return {
                sheet.attrib["name"]: _outline(book.read(parts[link]).decode(errors="replace"))
                for sheet in ElementTree.fromstring(book.read("xl/workbook.xml")).iterfind(".//{*}sheet")
                for key, link in sheet.items()
                if key.endswith("}id") and link and only in (None, sheet.get("name"))
            }
        except (KeyError, ValueError, ElementTree.ParseError) as error:
            raise AuditError(f"it cannot be read as a workbook: {error}") from None


def _binary_outlines(path: Path, only: str | None) -> dict[str, Outline]:
    """Of .xls and .xlsb, only the merged cells: their size shows only once they are loaded."""
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(path.read_bytes()))
        names = [name for name in book.sheet_names if only in (None, name)]
        areas = {name: book.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges or [] for name in names}
    except CalamineError as error:
        raise AuditError(f"it cannot be read as a workbook: {error}") from None
    return {
        name: Outline(merged=[(left + 1, top + 1, right + 1, bottom + 1) for (top, left), (bottom, right) in merged])
        for name, merged in areas.items()
    }


def _outline(xml: str) -> Outline:
    text = pl.Series([xml])
    # A cell that closes at once holds only a format, and takes no room.
    cells = text.str.extract_all(r'\br="[A-Z]{1,3}[0-9]{1,9}"(?:[^<>]*[^<>/])?>').explode().drop_nulls()
    places = cells.str.splitn('"', 3).struct[1]
    columns = places.str.strip_chars_end("0123456789").unique()
    merged = text.str.extract_all(r'mergeCell ref="[A-Z]+[0-9]+:[A-Z]+[0-9]+').explode().drop_nulls()
    return Outline(
        places.str.strip_chars_start("ABCDEFGHIJKLMNOPQRSTUVWXYZ").cast(pl.Int64).to_numpy().max(initial=0),
        max(columns, key=column_index_from_string, default="A"),
        [range_boundaries(area.partition('"')[2]) for area in merged],
    )

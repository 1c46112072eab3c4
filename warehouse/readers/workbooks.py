"""Excel and OpenDocument workbooks."""

from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import cast
from zipfile import BadZipFile

import polars as pl
import pyarrow as pa

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.sources import Parsing
from oddsaudit.transforms.mapping import LINE, distinct_names, plain
from oddsaudit.warehouse.readers.rows import (
    LINES_ABOVE_HEADER,
    Rows,
    find_header,
    header_merit,
    in_lines,
    refuse_second_header,
    without_blank_rows,
)


def read_excel(path: Path, keys: Parsing, expected: set[str]) -> Iterator[Rows]:
    import fastexcel

    try:
        book = fastexcel.read_excel(path.read_bytes())
        if keys.sheet and keys.sheet not in book.sheet_names:
            raise AuditError(f"it has no sheet '{keys.sheet}'. {nearest(keys.sheet, book.sheet_names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_arrow_with_errors()
            for name in ([keys.sheet] if keys.sheet else book.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        raise AuditError(f"it cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    frames = {
        name: _with_errors(*sheet).with_row_index(LINE, 1).filter(in_lines(keys)) for name, sheet in sheets.items()
    }
    frames = {name: frame for name, frame in frames.items() if len(frame) and frame.width > 1}
    headers = {name: find_header(frame[:LINES_ABOVE_HEADER, 1:].rows(), expected) for name, frame in frames.items()}
    merits = {name: header_merit(frames[name].row(row)[1:], expected)[0] for name, row in headers.items()}
    best = [name for name in merits if merits[name] == max(merits.values())]
    if len(best) != 1:
        raise AuditError(
            f'sheets {", ".join(best)} could each be the table. Name one: sheet = "{best[0]}".'
            if best
            else "it is empty."
        )
    frame, header = frames[best[0]], headers[best[0]]
    names = distinct_names([cell or "" for cell in frame.row(header)[1:]])
    frame = frame.rename(dict(zip(frame.columns[1:], names, strict=True)))[header + 1 :]
    frame = without_blank_rows(_with_bare_dates(frame, names, path, best[0]), names)
    refuse_second_header(frame, names, expected)
    yield Rows(frame)


def _with_bare_dates(frame: pl.DataFrame, names: list[str], path: Path, sheet: str) -> pl.DataFrame:
    """A date cell comes as a midnight. Among other times of day, only its format tells it from a time."""
    columns = []
    for name in names:
        is_time = frame[name].str.contains(r"^\d{4}-\d\d-\d\d \d\d:")
        is_date = is_time & frame[name].str.ends_with(" 00:00:00")
        if is_date.any() and (is_time & ~is_date).any():
            is_date &= frame[LINE].is_in(_lines_with_date_cells(path, sheet, frame.filter(is_date).select(LINE, name)))
        columns.append(pl.when(is_date).then(pl.col(name).str.head(10)).otherwise(pl.col(name)).alias(name))
    return frame.with_columns(columns)


def _lines_with_date_cells(path: Path, sheet: str, midnights: pl.DataFrame) -> list[int]:
    import openpyxl
    from openpyxl.styles.numbers import is_datetime
    from openpyxl.utils.exceptions import InvalidFileException

    expected = dict(midnights.rows())
    try:
        cells = openpyxl.load_workbook(BytesIO(path.read_bytes()), read_only=True, data_only=True)[sheet]
    except (InvalidFileException, KeyError, OSError, BadZipFile):
        raise AuditError(
            f"column '{plain(midnights.columns[1])}' has midnights among other times, and only an .xlsx file tells "
            "whether they are bare dates. Save it as .xlsx or CSV."
        ) from None
    cells.reset_dimensions()
    return [
        line
        for line, row in enumerate(cells.iter_rows(), 1)
        if line in expected
        and {is_datetime(cell.number_format.lower()) for cell in row if str(cell.value) == expected[line]} == {"date"}
    ]


def _with_errors(batch: pa.RecordBatch, errors: object) -> pl.DataFrame:
    """A cell such as #DIV/0! comes as null, which would pass for a blank."""
    frame = cast(pl.DataFrame, pl.from_arrow(batch))
    for error in getattr(errors, "errors", []):
        frame[error.offset_position] = "#ERROR"
    return frame

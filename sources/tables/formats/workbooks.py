"""Excel and OpenDocument workbooks."""

from collections import defaultdict
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np
import polars as pl
import pyarrow as pa

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.formats.rows import (
    LINES_ABOVE_HEADER,
    Rows,
    find_header,
    header_merit,
    in_lines,
    refuse_second_header,
    without_blank_rows,
)
from oddsaudit.sources.tables.mapping import LINE, distinct_names
from oddsaudit.transforms.names import plain


def read_excel(path: Path, keys: Parsing, expected: set[str]) -> Iterator[Rows]:
    import fastexcel

    from oddsaudit.sources.tables.formats.sheet_outlines import MOST_CELLS, Outline, outlines

    frames, first_columns, shapes = {}, {}, defaultdict(Outline, outlines(path, keys.sheet))
    try:
        book = fastexcel.read_excel(path.read_bytes())
        if keys.sheet and keys.sheet not in book.sheet_names:
            raise AuditError(f"it has no sheet '{keys.sheet}'. {nearest(keys.sheet, book.sheet_names)}")
        for name in [keys.sheet] if keys.sheet else book.sheet_names:
            if shapes[name].is_too_large:
                frames[name] = _top_of(path, name)
                continue
            sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            frames[name] = _with_errors(*sheet.to_arrow_with_errors())
            first_columns[name] = min((column.absolute_index for column in sheet.selected_columns), default=0)
    except fastexcel.FastExcelError as error:
        raise AuditError(f"it cannot be read as a workbook: {str(error).splitlines()[0]}") from None
    frames = {name: frame.with_row_index(LINE, 1).filter(in_lines(keys)) for name, frame in frames.items()}
    name, header = _table_among(frames, expected)
    if (shape := shapes[name]).is_too_large:
        raise AuditError(
            f"sheet '{name}' reaches row {shape.last_row:,} and column {shape.last_column}, past the limit of "
            f"{MOST_CELLS:,} cells. Delete any stray cell far from the table, or save the table as CSV."
        )
    frame = frames[name]
    names = distinct_names([cell or "" for cell in frame.row(header)[1:]])
    frame = frame.rename(dict(zip(frame.columns[1:], names, strict=True)))[header + 1 :]
    frame = _unmerged(_with_bare_dates(frame, names, path, name), shape.merged, first_columns[name])
    refuse_second_header(frame, names, keys, expected)
    yield Rows(without_blank_rows(frame, names))


def _table_among(sheets: dict[str, pl.DataFrame], expected: set[str]) -> tuple[str, int]:
    """The sheet whose header has the most of the expected names, and that header's place."""
    sheets = {name: frame for name, frame in sheets.items() if len(frame) and frame.width > 1}
    if not sheets:
        raise AuditError("it is empty.")
    headers = {name: find_header(frame[:LINES_ABOVE_HEADER, 1:].rows(), expected) for name, frame in sheets.items()}
    merits = {name: header_merit(sheets[name].row(row)[1:], expected)[0] for name, row in headers.items()}
    best = [name for name in merits if merits[name] == max(merits.values())]
    if len(best) > 1:
        raise AuditError(f'sheets {", ".join(best)} could each be the table. Name one: sheet = "{best[0]}".')
    return best[0], headers[best[0]]


def _top_of(path: Path, sheet: str) -> pl.DataFrame:
    """Enough of a sheet that is too large to load to tell whether it is the table."""
    rows = _streamed(path, sheet).iter_rows(max_row=LINES_ABOVE_HEADER, max_col=256, values_only=True)
    return pl.DataFrame([["" if cell is None else str(cell) for cell in row] for row in rows], orient="row")


def _streamed(path: Path, sheet: str) -> Any:
    import openpyxl

    return openpyxl.load_workbook(BytesIO(path.read_bytes()), read_only=True, data_only=True)[sheet]


def _unmerged(frame: pl.DataFrame, merged: list[tuple[int, int, int, int]], first_column: int) -> pl.DataFrame:
    """A merged cell is stored in its top left corner, and stands for every cell that it covers."""
    if not merged or frame.is_empty():
        return frame
    cells, first_line = frame.drop(LINE).to_numpy(), frame[LINE][0]
    for left, top, right, bottom in merged:
        row, column = top - first_line, left - 1 - first_column
        if 0 <= row < len(cells) and 0 <= column < cells.shape[1]:
            is_caption = top == bottom and np.count_nonzero(cells[row]) == 1  # a heading or a footnote
            if not is_caption:
                cells[row : bottom - first_line + 1, column : right - first_column] = cells[row, column]
    columns = zip(frame.columns[1:], cells.T, strict=True)
    return frame.with_columns(pl.Series(name, column.tolist(), pl.String) for name, column in columns)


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
    from openpyxl.styles.numbers import is_datetime
    from openpyxl.utils.exceptions import InvalidFileException

    expected = dict(midnights.rows())
    try:
        cells = _streamed(path, sheet)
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

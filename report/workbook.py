"""One table as an Excel workbook, written a row at a time."""

import math
from datetime import date, datetime
from pathlib import Path
from typing import Any

import duckdb
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.connections import quoted

MOST_ROWS, LONGEST_TEXT, FIRST_YEAR = 1_048_575, 32_767, 1901
BATCH = 10_000
INSTANT = "TIMESTAMP WITH TIME ZONE"
MEND = "Use --format csv or --format parquet."


def write_workbook(
    connection: duckdb.DuckDBPyConnection, table: str, types: dict[str, str], count: int, path: Path
) -> None:
    if count > MOST_ROWS:
        raise AuditError(f"The table {table} has {count:,} rows, and an Excel sheet holds {MOST_ROWS:,}. {MEND}")
    # Excel has no time zones, and would round the last microsecond of a day into the next day.
    columns = (
        f"date_trunc('second', CAST({quoted(name)} AS TIMESTAMP))" if kind == INSTANT else quoted(name)
        for name, kind in types.items()
    )
    result = connection.execute(f"SELECT {', '.join(columns)} FROM {quoted(table)}")
    try:
        with Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
            sheet, row = _Sheet(book, table, types), 0
            while batch := result.fetchmany(BATCH):
                for row, values in enumerate(batch, row + 1):  # noqa: B020
                    sheet.write(row, values)
    except FileCreateError as error:
        raise error.args[0] from None


class _Sheet:
    """Each cell is written by its type, so no text is ever taken for a formula, a link or a number."""

    def __init__(self, book: Any, table: str, types: dict[str, str]) -> None:
        self.table, self.names = table, list(types)
        self.sheet = book.add_worksheet(table[:31])
        self.formats = {
            date: book.add_format({"num_format": "yyyy-mm-dd"}),
            datetime: book.add_format({"num_format": 'yyyy-mm-dd hh:mm:ss "UTC"'}),
        }
        for column, (name, kind) in enumerate(types.items()):
            self.sheet.set_column(column, column, 24 if kind == INSTANT else min(max(len(name) + 3, 13), 40))
        self.sheet.set_row(0, None, book.add_format({"bold": True}))
        self.sheet.freeze_panes(1, 0)
        self.write(0, tuple(types))

    def write(self, row: int, values: tuple[Any, ...]) -> None:
        for column, value in enumerate(values):
            if value is None:
                continue
            if isinstance(value, bool):
                self.sheet.write_boolean(row, column, value)
            elif isinstance(value, int | float) and math.isfinite(value):
                self.sheet.write_number(row, column, value)
            elif isinstance(value, date) and value.year >= FIRST_YEAR:
                self.sheet.write_datetime(row, column, value, self.formats[type(value)])
            else:
                self._text(row, column, str(value))

    def _text(self, row: int, column: int, text: str) -> None:
        if len(text) > LONGEST_TEXT:
            raise AuditError(
                f"The table {self.table}, row {row:,}: '{self.names[column]}' has {len(text):,} characters, "
                f"and an Excel cell holds {LONGEST_TEXT:,}. {MEND}"
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such a string for its own rich-text XML, and would not escape it.
            self.sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            self.sheet.write_string(row, column, text)

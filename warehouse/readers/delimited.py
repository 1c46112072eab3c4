"""CSV and TSV. Every cell is read as text, so that ids stay as typed."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.transforms.mapping import LINE, distinct_names
from oddsaudit.warehouse.readers.rows import (
    LINES_ABOVE_HEADER,
    LONGEST_LINE,
    MOST_COLUMNS,
    UNREAD,
    Rows,
    find_header,
    header_merit,
    without_blank_rows,
)

DELIMITERS = ",\t;|"
HEAD_CHARACTERS = 1 << 18


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    header_line: int


def read_delimited(path: Path, keys: Parsing, expected: set[str]) -> Iterator[Rows]:
    try:
        yield from _batches(path, keys, _layout(path, keys, expected))
    except (UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise AuditError(
                f'it is not {keys.encoding} text. Save it as UTF-8, or set its encoding, such as encoding = "cp1252" '
                'or "utf-16".'
            ) from None
        if "straddl" in str(error):
            raise AuditError(
                f"a row is longer than the limit of {LONGEST_LINE >> 20} MiB. Look for a quote that is never closed."
            ) from None
        raise


def _layout(path: Path, keys: Parsing, expected: set[str]) -> Layout:
    with path.open(encoding=keys.encoding, newline="") as file:
        head = file.read(HEAD_CHARACTERS).removeprefix("\ufeff")
    if not head.strip():
        raise AuditError("it is empty. A table needs at least its header.")
    if "\0" in head:
        raise UnicodeError
    layouts = []
    for delimiter in [keys.delimiter] if keys.delimiter else [mark for mark in DELIMITERS if mark in head] or [","]:
        reader = csv.reader(io.StringIO(head[: csv.field_size_limit()], newline=""), delimiter=delimiter)
        lines = [(row, reader.line_num) for row in islice(reader, LINES_ABOVE_HEADER)]
        layouts.append(Layout(delimiter, *lines[find_header([row for row, _ in lines], expected)]))
    layout = max(layouts, key=lambda layout: header_merit(layout.header, expected))
    if len(layout.header) > MOST_COLUMNS or len(layout.delimiter.join(layout.header)) >= csv.field_size_limit():
        raise AuditError(f"its header is past the limit of {MOST_COLUMNS:,} columns or 128 KiB. Is it a table?")
    return layout


def _batches(path: Path, keys: Parsing, layout: Layout) -> Iterator[Rows]:
    names = distinct_names(layout.header)
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    def unread(rows: list[arrow_csv.InvalidRow], lines: list[int]) -> pl.DataFrame:
        reasons = [
            (line, f"it has {row.actual_columns} cells where the header has {row.expected_columns}")
            for row, line in zip(rows, lines, strict=True)
            if row.text.strip(f" \t{layout.delimiter}")
        ]
        return pl.DataFrame(reasons, schema=UNREAD, orient="row")

    # The header is read as a row, so that a table with nothing under it is no special case.
    skipped = layout.header_line - 1 - sum(name.count("\n") for name in layout.header)
    reader = arrow_csv.open_csv(
        pa.OSFile(str(path)),
        arrow_csv.ReadOptions(
            use_threads=False, block_size=LONGEST_LINE, skip_rows=skipped, column_names=names, encoding=keys.encoding
        ),
        arrow_csv.ParseOptions(
            delimiter=layout.delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    record, line = skipped + 1, skipped + 1  # Arrow numbers records, and a quoted cell may hold line breaks
    for batch in reader:
        frame = cast(pl.DataFrame, pl.from_arrow(batch))
        taken = 0
        while taken < len(ragged) and ragged[taken].number <= record + len(frame) + taken:
            taken += 1
        bad, ragged[:taken] = ragged[:taken], []
        is_bad = np.zeros(len(frame) + taken, dtype=bool)
        is_bad[[row.number - record for row in bad]] = True
        heights = np.ones(len(is_bad), dtype=np.int64)
        heights[is_bad] += np.array([row.text.count("\n") for row in bad], dtype=np.int64)
        heights[~is_bad] += _line_breaks(batch, frame)
        lines = line + np.cumsum(heights) - heights
        record, line = record + len(is_bad), line + int(heights.sum())
        frame = frame.with_columns(pl.Series(LINE, lines[~is_bad], pl.UInt32)).filter(pl.col(LINE) > layout.header_line)
        yield Rows(without_blank_rows(frame, names), unread(bad, lines[is_bad].tolist()))
    if ragged:
        yield Rows(frame.clear(), unread(ragged, [line + row.number - record for row in ragged]))


def _line_breaks(batch: pa.RecordBatch, frame: pl.DataFrame) -> "np.ndarray | int":
    broken = [
        name
        for name, column in zip(frame.columns, batch.columns, strict=True)
        if b"\n" in (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    ]
    if not broken:
        return 0
    return frame.select(pl.sum_horizontal(pl.col(broken).str.count_matches("\n", literal=True))).to_series().to_numpy()

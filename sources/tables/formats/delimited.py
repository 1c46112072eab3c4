"""CSV and TSV. Every cell is read as text, so that ids stay as typed."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.formats.rows import (
    LINES_ABOVE_HEADER,
    LONGEST_LINE,
    MOST_COLUMNS,
    NONE_UNREAD,
    Rows,
    find_header,
    header_merit,
    in_lines,
    refuse_second_header,
    stacked_table,
    text_file,
    without_blank_rows,
    wrong_encoding,
)
from oddsaudit.sources.tables.mapping import LINE, distinct_names

DELIMITERS = ",\t;|"
HEAD_CHARACTERS = 1 << 18
csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    header_line: int


def read_delimited(path: Path, keys: Parsing, expected: set[str]) -> Iterator[Rows]:
    try:
        yield from _batches(path, keys, layout_of(path, keys, expected), expected)
    except (UnicodeError, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise wrong_encoding(keys) from None
        if "straddl" in str(error):
            raise AuditError(
                f"a row is longer than the limit of {LONGEST_LINE >> 20} MiB. Look for a quote that is never closed."
            ) from None
        raise


def layout_of(path: Path, keys: Parsing, expected: set[str]) -> Layout:
    above = keys.lines[0] - 1 if keys.lines else 0
    with text_file(path, keys) as file:
        deque(islice(iter(lambda: file.readline(LONGEST_LINE), ""), above), maxlen=0)
        head = file.read(HEAD_CHARACTERS).removeprefix("\ufeff")
    if not head.strip():
        raise AuditError("it is empty. A table needs at least its header.")
    if "\0" in head:
        raise AuditError(
            f'it is not {keys.encoding} text, as it holds NUL bytes. If it is UTF-16, set encoding = "utf-16". '
            "If it is no text table, give it the suffix of its format."
        )
    marks = " " if re.match(r'"[^"]*"( "[^"]*")+\r?\n', head) else DELIMITERS  # R's write.table parts cells by spaces
    layouts = []
    for delimiter in [keys.delimiter] if keys.delimiter else [mark for mark in marks if mark in head] or [","]:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
        rows = [(row, above + reader.line_num) for row in islice(reader, LINES_ABOVE_HEADER)]
        rows = [(row, line) for row, line in rows if line <= max([*keys.lines[1:], above + 1]) or not keys.lines[1:]]
        place = find_header([row for row, _ in rows], expected)
        layouts.append((Layout(delimiter, *rows[place]), [row for row, _ in rows[place + 1 :] if row]))
    layout, below = max(layouts, key=lambda found: header_merit(found[0].header, expected))
    if len(layout.header) > MOST_COLUMNS or sum(map(len, layout.header)) > HEAD_CHARACTERS // 2:
        raise AuditError(
            f"its header is past the limit of {MOST_COLUMNS:,} columns or 128 KiB. Is a quote never closed?"
        )
    below = below[:-1] if len(head) >= HEAD_CHARACTERS - 1 else below  # the last may be cut short
    if {len(row) for row in below} == {len(layout.header) + 1}:
        return replace(layout, header=_with_nameless_column(layout, below, head))
    return layout


def _with_nameless_column(layout: Layout, below: list[list[str]], head: str) -> list[str]:
    """Every row has one cell more than the header. Only two writers are known to mean that."""
    if not any(row[-1].strip() for row in below):  # one that ends each row with a delimiter
        return [*layout.header, ""]
    # R's write.table, which quotes the header and the row names.
    starts = layout.delimiter.join(f'"{name}"' for name in layout.header), *(f'\n"{row[0]}"' for row in below)
    if all(start in head for start in starts) and len({row[0] for row in below}) == len(below):
        return ["", *layout.header]
    raise AuditError(
        f"its rows have {len(layout.header) + 1} cells, and its header at line {layout.header_line} has "
        f"{len(layout.header)}. Add the missing name: at the start of that line, if the rows begin with row names."
    )


def _batches(path: Path, keys: Parsing, layout: Layout, expected: set[str]) -> Iterator[Rows]:
    names = distinct_names(layout.header)
    ragged: list[arrow_csv.InvalidRow] = []

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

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
    record = line = skipped + 1  # Arrow numbers records, and a quoted cell may hold line breaks
    wanted = in_lines(keys) & (pl.col(LINE) > layout.header_line)
    for batch in chain(reader, [None]):
        if batch is None and not ragged:
            break
        frame = cast(pl.DataFrame, pl.from_arrow(reader.schema.empty_table() if batch is None else batch))
        taken = 0
        while taken < len(ragged) and ragged[taken].number <= record + len(frame) + taken:
            taken += 1
        bad, ragged[:taken] = ragged[:taken], []
        is_bad = np.zeros(len(frame) + taken, dtype=bool)
        is_bad[[row.number - record for row in bad]] = True
        heights = np.ones(len(is_bad), dtype=np.int64)
        heights[is_bad] += np.array([row.text.count("\n") for row in bad], dtype=np.int64)
        heights[~is_bad] += 0 if batch is None else _line_breaks(batch, frame)
        lines = line + np.cumsum(heights) - heights
        if line == record and heights.sum() > len(heights):
            _refuse_stray_quotes(path, keys, layout)
        record, line = record + len(is_bad), line + int(heights.sum())
        frame = frame.with_columns(pl.Series(LINE, lines[~is_bad], pl.UInt32)).filter(wanted)
        refuse_second_header(frame, names, keys, expected, lines[is_bad].tolist())
        yield Rows(
            without_blank_rows(frame, names), _unread(bad, lines[is_bad], wanted, layout) if bad else NONE_UNREAD
        )


def _unread(
    rows: list[arrow_csv.InvalidRow], lines: NDArray[np.int64], wanted: pl.Expr, layout: Layout
) -> pl.DataFrame:
    ragged = pl.DataFrame(
        {LINE: lines, "text": [row.text for row in rows], "cells": [row.actual_columns for row in rows]}
    )
    ragged = ragged.filter(wanted, pl.col("text").str.strip_chars(f" \t{layout.delimiter}") != "")
    # Words alone, then a row of the same new width that holds a number, are the top of another table.
    has_number = pl.col("text").str.contains(r"(^|\W)\d+(\W|$)")
    continues = (pl.col(LINE).diff(-1) == -1) & (pl.col("cells").diff(-1) == 0) & has_number.shift(-1)
    for (line,) in ragged.filter(pl.col("cells") > 1, ~has_number, continues).select(LINE).head(1).rows():
        raise stacked_table(line)
    reason = pl.format("it has {} cells where the header has {}", "cells", len(layout.header))
    return ragged.select(line=pl.col(LINE).cast(pl.UInt32), reason=reason)


def _refuse_stray_quotes(path: Path, keys: Parsing, layout: Layout) -> None:
    """A cell spans lines. Arrow would let a stray quote swallow rows that way; Python's strict reader does not."""
    with text_file(path, keys) as file:
        deque(islice(file, layout.header_line), maxlen=0)
        reader, start = csv.reader(file, delimiter=layout.delimiter, strict=True), 0
        try:
            for _ in reader:
                start = reader.line_num
        except csv.Error:
            raise AuditError(
                f'the row at line {layout.header_line + start + 1} has a quote (") that is never closed, or is closed '
                "in the middle of a cell. Remove it, or double it inside a quoted cell."
            ) from None


def _line_breaks(batch: pa.RecordBatch, frame: pl.DataFrame) -> NDArray[np.uint32] | int:
    broken = [
        name
        for name, column in zip(frame.columns, batch.columns, strict=True)
        if b"\n" in (column.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    ]
    if not broken:
        return 0
    return frame.select(pl.sum_horizontal(pl.col(broken).str.count_matches("\n", literal=True))).to_series().to_numpy()

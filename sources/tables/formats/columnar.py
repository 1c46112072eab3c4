"""Parquet and Feather, whose columns have types of their own."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import feather

from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.formats.rows import BATCH_ROWS, Rows
from oddsaudit.sources.tables.mapping import LINE, distinct_names
from oddsaudit.transforms.names import plain

FEW_COLUMNS = 6  # such rows are small, and each batch has a fixed cost


def read_parquet(path: Path, keys: Parsing, expected: set[str]) -> Iterator[Rows]:
    schema = pq.read_schema(path)
    # Ids that repeat are stored as dictionaries, and read as such, so that no string is copied for each quote.
    ids = {plain(name) for role in ("question", "forecaster") for name in keys.columns.get(role, [role])}
    coded = [name for name in _dictionary_columns(path) if name in schema.names and plain(name) in ids and not keys.sql]
    file = pq.ParquetFile(path, read_dictionary=coded, pre_buffer=False, page_checksum_verification=True)
    # A batch that spans two row groups must merge their dictionaries.
    size = max(min(BATCH_ROWS, file.metadata.row_group(0).num_rows), 10_000) if file.num_row_groups else 0
    batches = file.iter_batches(size, use_threads=False) if file.metadata.num_rows else iter(())
    rows = BATCH_ROWS * (2 if coded and len(schema) <= FEW_COLUMNS else 1)
    together = iter(lambda: list(islice(batches, rows // max(size, 1))), [])
    return arrow_rows(map(pa.Table.from_batches, together), schema)


def _dictionary_columns(path: Path) -> list[str]:
    stored = pq.read_metadata(path)
    columns = map(stored.row_group(0).column, range(stored.num_columns)) if stored.num_row_groups else ()
    return [column.path_in_schema for column in columns if column.has_dictionary_page]


def read_feather(path: Path, keys: Parsing, expected: set[str]) -> Iterator[Rows]:
    with pa.OSFile(str(path)) as file:
        is_stream = file.read(4) == b"\xff" * 4  # Arrow's two layouts both go by .arrow
        file.seek(0)
        table = pa.ipc.open_stream(file).read_all() if is_stream else feather.read_table(file)
    table.validate(full=True)  # the format has no checksum, and polars trusts its offsets
    return arrow_rows((table.slice(start, BATCH_ROWS) for start in range(0, len(table), BATCH_ROWS)), table.schema)


def arrow_rows(batches: Iterable[pa.RecordBatch | pa.Table], schema: pa.Schema) -> Iterator[Rows]:
    """Rows numbered from 1. A table with none still gives its columns."""

    def numbered(batch: pa.RecordBatch | pa.Table, first: int) -> Rows:
        frame = cast(pl.DataFrame, pl.from_arrow(batch.rename_columns(distinct_names(schema.names))))
        return Rows(frame.with_row_index(LINE, first))

    line = 1
    for batch in batches:
        yield numbered(batch, line)
        line += len(batch)
    if line == 1:
        yield numbered(schema.empty_table(), line)

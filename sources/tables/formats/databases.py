"""A table in a DuckDB or SQLite file, which is opened so that nothing can write to it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import duckdb
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.formats.columnar import arrow_rows
from oddsaudit.sources.tables.formats.rows import BATCH_ROWS, Rows, chosen_member
from oddsaudit.sources.tables.mapping import LINE, distinct_names
from oddsaudit.warehouse.connections import connect, literal, quoted, seal


def read_database(path: Path, keys: Parsing, expected: set[str]) -> Iterator[Rows]:
    """Views are not offered: one may read the clock, or other files."""
    with path.open("rb") as file:
        is_sqlite = file.read(6) == b"SQLite"  # both formats go by .db
    try:
        yield from (_sqlite_rows if is_sqlite else _duckdb_rows)(path, keys.member)
    except (sqlite3.Error, duckdb.Error) as error:
        cause = str(error).splitlines()[0].replace(str(path), "")
        raise AuditError(f"it cannot be read as a DuckDB or SQLite file ({cause}). Get a fresh copy.") from None


def _duckdb_rows(path: Path, member: str | None) -> Iterator[Rows]:
    with connect() as connection:
        connection.execute(f"ATTACH {literal(str(path))} AS saved (TYPE DUCKDB, READ_ONLY)")
        seal(connection)
        found = connection.sql("SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = 'saved'")
        tables = {
            f"{schema}.{name}".removeprefix("main."): f"saved.{quoted(schema)}.{quoted(name)}"
            for schema, name in found.fetchall()
        }
        table = connection.sql(f"FROM {tables[chosen_member(member, list(tables), 'table')]}")
        cells = (  # polars has no type for an INTERVAL
            f"{quoted(name)}{'::VARCHAR' * ('INTERVAL' in str(dtype))} AS {quoted(name)}"
            for name, dtype in zip(table.columns, table.types, strict=True)
        )
        batches = table.select(", ".join(cells)).to_arrow_reader(BATCH_ROWS)
        yield from arrow_rows(batches, batches.schema)


def _sqlite_rows(path: Path, member: str | None) -> Iterator[Rows]:
    address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
    # Batches are read ahead in another thread than the one that may close the file.
    with closing(sqlite3.connect(address, uri=True, check_same_thread=False)) as database:
        found = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
        table = quoted(chosen_member(member, [name for (name,) in found], "table"))
        names = [column[0] for column in database.execute(f"SELECT * FROM {table} LIMIT 0").description]
        # Any column may hold any type of value, so all are read as text.
        cells = ", ".join(f"iif(typeof({name}) = 'blob', hex({name}), {name})" for name in map(quoted, names))
        rows, line = database.execute(f"SELECT {cells} FROM {table}"), 1
        schema = dict.fromkeys(distinct_names(names), pl.String)
        while (batch := rows.fetchmany(BATCH_ROWS // 10)) or line == 1:
            yield Rows(pl.DataFrame(batch, schema, orient="row").with_row_index(LINE, line))
            line += max(len(batch), 1)

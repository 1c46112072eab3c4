"""DuckDB connections that download nothing and do not depend on the machine's zone or locale."""

import re
from collections.abc import Container, Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

ROW_GROUP = 122_880  # the rows that each of DuckDB's threads holds as it writes
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}


def connect(
    database: Path | None = None, *, read_only: bool = False, threads: int | None = None, spill: Path | None = None
) -> duckdb.DuckDBPyConnection:
    """With `spill`, memory is capped and what does not fit goes to that folder."""
    settings = SETTINGS | ({"threads": threads} if threads else {})
    if not read_only:
        settings |= {"temp_directory": str(spill), "memory_limit": "768MB"} if spill else {"temp_directory": ""}
    return _set_up(duckdb.connect(str(database or ":memory:"), read_only=read_only, config=settings))


def beside(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """One for another thread, with the same databases. It opens in a tenth of the time."""
    return _set_up(connection.cursor())


def _set_up(connection: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
    # In a notebook without ipywidgets the bar is off already, and DuckDB refuses even to switch it off.
    if connection.execute("SELECT current_setting('enable_progress_bar')").fetchall() == [(True,)]:
        connection.execute("SET enable_progress_bar = false")
    return connection


def seal(connection: duckdb.DuckDBPyConnection) -> None:
    """From here on, no query can reach another file or undo this."""
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")


def is_query(statement: duckdb.Statement) -> bool:
    # A PIVOT is several statements inside, as it first finds the values that become columns.
    pivots = statement.type == duckdb.StatementType.MULTI and not re.search(r"(?i)\bcopy\s*\(", statement.query)
    return pivots or statement.type == duckdb.StatementType.SELECT


def fetch(connection: duckdb.DuckDBPyConnection, query: str, *parameters: object) -> pl.DataFrame:
    frame: pl.DataFrame = connection.sql(query, params=parameters or None).pl()
    return frame


def create_table(
    connection: duckdb.DuckDBPyConnection, name: str, columns: Iterable[pl.Series], hardly_packed: Container[str] = ()
) -> None:
    # Column by column, as polars would copy a whole frame to cut all of its columns at the same rows.
    table = pa.table({column.name: pa.chunked_array(column) for column in columns})
    if len(table) <= ROW_GROUP:
        connection.register("frame", table)
        connection.execute(f"CREATE TABLE {name} AS FROM frame")
    else:
        declared = (
            f"{quoted(column)} {kind}" + " USING COMPRESSION uncompressed" * (column in hardly_packed)
            for column, kind in zip(table.column_names, connection.from_arrow(table).types, strict=True)
        )
        # Batches of any other size would be stored, and then stored again as whole groups.
        groups = (table.slice(start, ROW_GROUP).to_batches() for start in range(0, len(table), ROW_GROUP))
        connection.register("frame", pa.RecordBatchReader.from_batches(table.schema, map(pa.concat_batches, groups)))
        connection.execute(f"CREATE TABLE {name} ({', '.join(declared)}); INSERT INTO {name} FROM frame")
    connection.unregister("frame")


@cache
def sql(name: str) -> str:
    return (files("oddsaudit.warehouse") / "sql" / f"{name}.sql").read_text(encoding="utf-8")


def quoted(name: str) -> str:
    """A name as a SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Text as a SQL string, for the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"

"""Writing and reading a version's results.duckdb."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.tables import LEDGER, OTHER_COLUMN, PAIRS_GRAIN, TABLES, Table
from oddsaudit.transforms.publishing import published_batches
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.connections import connect, fetch, literal, quoted, sql

SUMMARY_TABLES = ("findings", "bias", "status_counts", "rejects", "notes")


@contextmanager
def creating(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with connect() as connection:
            # The oldest format, which DuckDB 1.0 opens. These compressions cost much time and save little here.
            connection.execute(f"ATTACH {literal(str(path))} AS results (STORAGE_VERSION 'v1.0.0')")
            connection.execute("USE results; SET disabled_compression_methods = 'fsst,alprd'")
            yield connection
            connection.execute("CHECKPOINT results")
    except duckdb.OperationalError as error:
        raise AuditError(
            f"The database could not be written, so nothing was published: {error}\nIs the disk full?"
        ) from None


def write_ledger(connection: duckdb.DuckDBPyConnection, analysis: Analysis) -> None:
    for number, published in enumerate(published_batches(analysis.ledger, analysis.study, analysis.files)):
        _insert(connection, "ledger", published, create=number == 0)
    connection.execute(sql("pairs"))
    connection.execute(
        _comments("TABLE", "ledger", LEDGER.grain, LEDGER, published.columns)
        + _comments("VIEW", "pairs", PAIRS_GRAIN, LEDGER, published.columns)
    )


def write_tables(connection: duckdb.DuckDBPyConnection, tables: Mapping[str, pl.DataFrame]) -> None:
    from oddsaudit.warehouse.statistics.macros import analyst_macros

    connection.execute("BEGIN")
    for name, frame in tables.items():
        _insert(connection, name, frame, create=True)
        connection.execute(_comments("TABLE", name, TABLES[name].grain, TABLES[name], frame.columns))
    connection.execute(analyst_macros())
    connection.execute("COMMIT")


def _insert(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame, create: bool) -> None:
    connection.register("batch", frame.to_arrow(compat_level=pl.CompatLevel.newest()))
    connection.execute(f"CREATE TABLE {name} AS FROM batch" if create else f"INSERT INTO {name} FROM batch")
    connection.unregister("batch")


def _comments(kind: str, name: str, grain: str, table: Table, columns: list[str]) -> str:
    meanings = {column: definition.meaning for column, definition in table.columns.items()}
    return f"COMMENT ON {kind} {name} IS {literal(grain)};" + "".join(
        f"COMMENT ON COLUMN {name}.{quoted(column)} IS {literal(meanings.get(column, OTHER_COLUMN))};"
        for column in columns
    )


def attach(connection: duckdb.DuckDBPyConnection, path: Path, name: str) -> None:
    try:
        connection.execute(f"ATTACH {literal(str(path))} AS {name} (READ_ONLY)")
    except duckdb.Error as error:
        raise AuditError(
            f"{path} cannot be opened: {error}\nIf a program has it open for writing, close that program."
        ) from None


@contextmanager
def reading(path: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """A read-only connection. It is attached, so it never clashes with one that the caller's process has open."""
    with connect() as connection:
        attach(connection, path, "results")
        connection.execute("USE results")
        yield connection


class StoredTables(Mapping[str, pl.DataFrame]):
    """The tables of a results.duckdb. The small ones are read at once, the rest when they are asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path) as connection:
            self.names = [name for (name,) in connection.execute("SHOW TABLES").fetchall()]
            self.frames = {name: fetch(connection, f"FROM {name}") for name in SUMMARY_TABLES if name in self.names}

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self.names:
            raise KeyError(f"There is no table '{name}'. {nearest(name, self.names)}")
        if name in self.frames:
            return self.frames[name].clone()
        with reading(self.path) as connection:
            return fetch(connection, f"FROM {quoted(name)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

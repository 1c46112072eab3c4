"""Writing and reading a version's results.duckdb."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.arrays import blank_columns
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.warehouse.connections import ROW_GROUP, connect, fetch, literal, quoted
from oddsaudit.warehouse.ledger_view import VIEWS, ledger_frame, write_ledger
from oddsaudit.warehouse.workers import THREADS

SUMMARY_TABLES = ("findings", "bias", "status_counts", "rejects", "notes")


@contextmanager
def creating(path: Path, ledger_rows: int) -> Iterator[duckdb.DuckDBPyConnection]:
    # Small blocks keep a small study's file small. The unused compressions would cost much time and save little.
    block, unused = (16384, "fsst,alprd") if ledger_rows < 500_000 else (262144, "fsst,alprd,rle")
    try:
        with connect(threads=THREADS) as connection:
            # DuckDB 1.1 opens this format. A draft that is cut short is thrown away, so it needs no log.
            options = f"STORAGE_VERSION 'v1.0.0', BLOCK_SIZE {block}, RECOVERY_MODE 'no_wal_writes'"
            connection.execute(f"ATTACH {literal(str(path))} AS results ({options})")
            connection.execute(f"USE results; SET disabled_compression_methods = '{unused}'")
            connection.execute(f"SET temp_directory = {literal(f'{path}.tmp')}")
            yield connection
            connection.execute("CHECKPOINT results")
    except duckdb.OperationalError as error:
        raise AuditError(
            f"The database could not be written, so nothing was published: {error}\nIs the disk full?"
        ) from None


def store_ledger(connection: duckdb.DuckDBPyConnection, ledger: Ledger, study: Study, files: list[str]) -> None:
    """DuckDB keeps what it has written in memory for as long as its limit allows, so that is set to what it needs."""
    held = ledger.questions.drop(blank_columns(ledger.questions))
    widest = max(piece.estimated_size("mb") for piece in held.iter_slices(ROW_GROUP))
    names = (files, ledger.series["forecaster"], [exclusion.reason for exclusion in study.exclusions])
    longest_state = sum(max((len(name.encode()) for name in own), default=0) for own in names)
    widest = max(widest, longest_state * ROW_GROUP / 1e6)
    connection.execute(f"SET memory_limit = '{THREADS * int(25 + 2 * (held.width + widest))}MB'")
    write_ledger(connection, ledger, study, files)
    connection.execute("RESET memory_limit")


def fill_tables(connection: duckdb.DuckDBPyConnection, tables: Mapping[str, pl.DataFrame]) -> None:
    connection.execute("BEGIN")
    for name, frame in tables.items():
        if len(frame):
            connection.register("frame", frame.to_arrow())
            connection.execute(f"INSERT INTO {name} BY NAME FROM frame")
    connection.unregister("frame")
    connection.execute("COMMIT")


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

    def __init__(self, path: Path, written: Mapping[str, pl.DataFrame] | None = None) -> None:
        """`written` are the tables that this run has just filled it with, which need no reading."""
        self.path = path
        if written:
            self.names = sorted([*written, *VIEWS])
            self.frames = {name: written[name] for name in SUMMARY_TABLES}
            return
        with reading(path) as connection:
            self.names = [name for (name,) in connection.execute("SHOW TABLES").fetchall()]
            self.frames = {name: fetch(connection, f"FROM {name}") for name in SUMMARY_TABLES if name in self.names}

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self.names:
            raise KeyError(f"There is no table '{name}'. {nearest(name, self.names)}")
        if name in self.frames:
            return self.frames[name].clone()
        with reading(self.path) as connection:
            if name in ("ledger", "pairs") and "questions" in self.names:
                return ledger_frame(connection, name)
            return fetch(connection, f"FROM {quoted(name)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

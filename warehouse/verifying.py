"""Comparing a stored version with its records, and with a rebuild of it."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import duckdb
import polars as pl

from oddsaudit.schemas.records import Manifest
from oddsaudit.schemas.tables import LEDGER
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.connections import fetch, quoted
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.ledger_view import write_ledger
from oddsaudit.warehouse.raw import blob_path, is_intact, sha256_of
from oddsaudit.warehouse.versions import MANIFEST, Versions
from oddsaudit.warehouse.workers import thread_pool

RECORD_OF_THE_RUN = ("history", "manifest", "sources")
# Another processor's exp and log may differ in their last digits.
TOLERANCE = 1e-9


def altered_files(published: Versions, version: str, manifest: Manifest) -> Iterator[str]:
    logged = [entry.manifest_sha256 for entry in published.log() if entry.version == version][-1]
    for name, expected in {MANIFEST: logged, **manifest.files}.items():
        if sha256_of(published.folder / version / name) != expected:
            yield f"{published.folder / version / name} was edited or damaged after it was published."


def altered_inputs(published: Versions, manifest: Manifest) -> list[str]:
    names = {member.receipt.sha256: member.name for member in manifest.inputs}
    with thread_pool() as pool:
        intact = list(pool.map(lambda digest: is_intact(published.workspace, digest), names))
    return [
        f"{blob_path(published.workspace, digest)}, the archived copy of {name}, is missing, edited or damaged."
        for (digest, name), sound in zip(names.items(), intact, strict=True)
        if not sound
    ]


def differing_tables(database: Path, rebuilt: Analysis, tables: Mapping[str, pl.DataFrame]) -> dict[str, str]:
    """How each table that differs does so. `tables` are the rebuild's, but for its ledger."""
    with reading(database) as connection:
        listed = "SELECT table_name FROM duckdb_tables() WHERE (database_name, schema_name) = ('results', 'main')"
        stored = fetch(connection, listed).to_series().sort().to_list()
        found = {"ledger": _ledger_difference(connection, rebuilt)}
        for name in dict.fromkeys([*tables, *stored]):
            if name in ("ledger", "questions", *RECORD_OF_THE_RUN):
                continue
            if name not in stored:
                found[name] = "the rebuild has this table, and the version does not."
            elif name not in tables:
                found[name] = "the version has this table, and the rebuild does not."
            else:
                old, new = fetch(connection, f"FROM {quoted(name)}"), tables[name]
                found[name] = f"{_other_value(old, new)} {_other_columns(old, new)}".strip()
    return {name: difference for name, difference in found.items() if difference}


def _ledger_difference(connection: duckdb.DuckDBPyConnection, rebuilt: Analysis) -> str:
    connection.execute("ATTACH ':memory:' AS rebuilt; USE rebuilt")
    write_ledger(connection, rebuilt.ledger, rebuilt.study, rebuilt.files)
    connection.execute("USE results")
    old, new = (fetch(connection, f"FROM {name}.ledger LIMIT 0") for name in ("results", "rebuilt"))
    rows = _other_count(fetch(connection, "SELECT count(*) FROM ledger").item(), len(rebuilt.ledger.rows))
    shared = ", ".join(quoted(name) for name, kind in old.schema.items() if new.schema.get(name) == kind)
    key = ", ".join(LEDGER.key)
    unlike = (
        f"FROM ledger WHERE hash({shared}) NOT IN (SELECT hash({shared}) FROM rebuilt.ledger) ORDER BY {key} LIMIT 1"
    )
    if not rows and len(stored := fetch(connection, unlike)):
        twin = fetch(connection, f"FROM rebuilt.ledger SEMI JOIN ({unlike}) USING ({key})")
        rows = _other_value(stored, twin) if len(twin) else f"the rebuild lacks the row {stored.row(0)[:5]}."
    return f"{rows} {_other_columns(old, new)}".strip()


def _other_count(stored: int, rebuilt: int) -> str:
    return f"{stored:,} rows are stored, and the rebuild has {rebuilt:,}." if stored != rebuilt else ""


def _other_columns(stored: pl.DataFrame, rebuilt: pl.DataFrame) -> str:
    old, new = stored.schema, rebuilt.schema
    columns = {
        "Columns that only the rebuild has": [name for name in new if name not in old],
        "Columns that only the version has": [name for name in old if name not in new],
        "Columns of another type": [name for name in old if name in new and old[name] != new[name]],
    }
    return " ".join(f"{what}: {', '.join(names)}." for what, names in columns.items() if names)


def _other_value(stored: pl.DataFrame, rebuilt: pl.DataFrame) -> str:
    """The first value that differs, in the columns that both have."""
    if other_count := _other_count(len(stored), len(rebuilt)):
        return other_count
    shared = [name for name, kind in stored.schema.items() if rebuilt.schema.get(name) == kind]
    for old, new in zip(stored[shared], rebuilt[shared], strict=True):
        differs = old.ne_missing(new)
        if old.dtype.is_float() and differs.any():
            differs &= ~((old - new).abs() <= TOLERANCE).fill_null(False)
        if differs.any():
            row = differs.arg_true()[0]
            where = ", ".join(str(value) for value in rebuilt.row(row)[:5] if isinstance(value, str))
            return f"{old.name} is stored as {old[row]} and rebuilt as {new[row]}, first at ({where})."
    return ""

"""Comparing a stored version with its records, and with a rebuild of it."""

from collections.abc import Iterator

import duckdb
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Manifest
from oddsaudit.transforms.publishing import BATCH_ROWS, published_batches
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.engine import fetch
from oddsaudit.warehouse.raw import blob_path, is_intact, sha256_of
from oddsaudit.warehouse.steps import worker_pool
from oddsaudit.warehouse.versions import DATABASE, MANIFEST, Shelf

RECORD_OF_THE_RUN = ("history", "manifest")
# Another processor's exp and log may differ in their last digits.
TOLERANCE = 1e-9


def altered_files(shelf: Shelf, version: str, manifest: Manifest) -> Iterator[str]:
    logged = [entry.manifest_sha256 for entry in shelf.log() if entry.version == version][-1]
    for name, expected in {MANIFEST: logged, **manifest.files}.items():
        if sha256_of(shelf.folder / version / name) != expected:
            yield f"{shelf.folder / version / name} was edited or damaged after it was published."


def altered_inputs(shelf: Shelf, manifest: Manifest) -> list[str]:
    names = {member.receipt.sha256: member.name for member in manifest.inputs}
    with worker_pool() as pool:
        intact = list(pool.map(lambda digest: is_intact(shelf.workspace, digest), names))
    return [
        f"{blob_path(shelf.workspace, digest)}, the archived copy of {name}, is missing, edited or damaged."
        for (digest, name), sound in zip(names.items(), intact, strict=True)
        if not sound
    ]


def differing_tables(shelf: Shelf, version: str, rebuilt: Analysis) -> Iterator[str]:
    try:
        with reading(shelf.folder / version / DATABASE) as engine:
            yield from _differing_tables(engine, rebuilt)
    except (AuditError, duckdb.Error) as error:
        yield f"The stored database cannot be read: {error}"


def _differing_tables(engine: duckdb.DuckDBPyConnection, rebuilt: Analysis) -> Iterator[str]:
    stored, rows = fetch(engine, "SELECT count(*) FROM ledger").item(), rebuilt.ledger.rows
    if stored != len(rows):
        yield f"ledger: {stored:,} rows are stored, and the rebuild has {len(rows):,}."
    batches = published_batches(rebuilt.ledger, rebuilt.study, rebuilt.files) if stored == len(rows) else []
    for number, batch in enumerate(batches):
        query = f"FROM ledger WHERE rowid >= {number * BATCH_ROWS} AND rowid < {(number + 1) * BATCH_ROWS}"
        if difference := _difference("ledger", fetch(engine, query), batch.cast({pl.Enum: pl.String})):
            yield difference
            break
    for name, table in rebuilt.tables().items():
        if name not in RECORD_OF_THE_RUN and (difference := _difference(name, fetch(engine, f"FROM {name}"), table)):
            yield difference


def _difference(name: str, stored: pl.DataFrame, rebuilt: pl.DataFrame) -> str | None:
    if stored.shape != rebuilt.shape or stored.schema != rebuilt.schema:
        return (
            f"{name}: {stored.shape} rows and columns are stored, and the rebuild has {rebuilt.shape}, or other types."
        )
    for old, new in zip(stored, rebuilt, strict=True):
        differs = old.ne_missing(new)
        if old.dtype.is_float() and differs.any():
            differs &= ~((old - new).abs() <= TOLERANCE).fill_null(False)
        if differs.any():
            row = differs.arg_true()[0]
            where = ", ".join(str(value) for value in rebuilt.row(row)[:5] if isinstance(value, str))
            return f"{name}: {old.name} is stored as {old[row]} and rebuilt as {new[row]}, first at ({where})."
    return None

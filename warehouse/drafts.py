"""A version before it is published: its database and its manifest, in a folder of their own."""

import json
import platform
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version as installed_version
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fingerprint import report_fingerprint
from oddsaudit.schemas.health import sources_table
from oddsaudit.schemas.records import Changes, Manifest, Publication
from oddsaudit.schemas.tables import HEADLINE
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.blank_tables import copy_tables
from oddsaudit.warehouse.changes import compare_versions
from oddsaudit.warehouse.database import creating, fill_tables, store_ledger
from oddsaudit.warehouse.raw import sha256_of
from oddsaudit.warehouse.statistics.tables import Teller
from oddsaudit.warehouse.versions import DATABASE, MANIFEST, REPORT, Versions
from oddsaudit.warehouse.workers import thread_pool
from oddsaudit.warehouse.workspace import log

MOST_ROWS_SIDE_BY_SIDE = 15_000_000  # past these, to store the ledger while summing it takes too much memory
SOFTWARE = ("oddsaudit", "polars", "duckdb", "pyarrow", "pandera", "numpy", "scipy", "fastexcel")


def software() -> dict[str, str]:
    return {"python": platform.python_version(), "code": report_fingerprint()} | {
        name: installed_version(name) for name in SOFTWARE
    }


def is_of_this_release(manifest: Manifest) -> bool:
    return all(manifest.software.get(name) == software()[name] for name in ("oddsaudit", "code"))


@dataclass(frozen=True)
class Draft:
    folder: Path
    manifest: Manifest
    headline: pl.DataFrame
    tables: dict[str, pl.DataFrame]  # all but the ledger

    @cached_property
    def database_sha256(self) -> str:
        return sha256_of(self.folder / DATABASE)

    def sealed(self) -> Path:
        """The folder, once it has a manifest with the hashes of its other files."""
        files = {DATABASE: self.database_sha256, REPORT: sha256_of(self.folder / REPORT)}
        text = self.manifest.model_copy(update={"files": files}).model_dump_json(indent=1)
        (self.folder / MANIFEST).write_text(text, "utf-8")
        return self.folder


def draft_version(published: Versions, analysis: Analysis, study_text: str, folder: Path, tell: Teller) -> Draft:
    """Compute the tables, and write the database into the folder."""
    manifest = Manifest(
        **dict(analysis.provenance),
        study=analysis.study.name,
        version=analysis.version,
        study_text=study_text,
        calendar=analysis.study.model_dump(include={"calendar"})["calendar"],
        built_at=datetime.now(UTC),
        software=software(),
        counts=analysis.counts,
        parts=analysis.parts,
    )
    pa.default_memory_pool().release_unused()  # Arrow has done its share of the run, and would keep what it took
    with creating(folder / DATABASE, len(analysis.ledger.rows)) as connection, thread_pool() as pool:

        def store() -> None:
            store_ledger(connection, analysis.ledger, analysis.study, analysis.files)
            copy_tables(connection, published.workspace)

        stored = pool.submit(store)  # each leaves a core idle at times, so they run side by side
        if len(analysis.ledger.rows) > MOST_ROWS_SIDE_BY_SIDE:
            stored.result()
        tables = analysis.tables(tell)
        stored.result()

        headline = tables["bias"].filter(weighting="equal").select(HEADLINE)
        publication = Publication(
            version=manifest.version,
            time=manifest.built_at,
            as_of=manifest.as_of,
            moves_latest=analysis.moves_latest,
            manifest_sha256="",
            headline=headline.to_dicts(),
        )
        keys = manifest.model_dump(mode="json", exclude={"files"})
        values = [value if isinstance(value, str) else json.dumps(value) for value in keys.values()]
        tables["history"] = published.history(publication)
        tables["sources"] = sources_table(manifest.health)
        tables["manifest"] = pl.DataFrame({"key": keys.keys(), "value": values})
        fill_tables(connection, tables)
    return Draft(folder, manifest, headline, tables)


def changes_since_latest(published: Versions, connection: duckdb.DuckDBPyConnection) -> Changes | None:
    """`connection` has a draft's database attached."""
    if not (latest := published.latest()) or not published.holds(latest):
        return None
    try:
        return compare_versions(connection, published.folder / latest / DATABASE).changes
    except (AuditError, duckdb.Error) as error:
        # An old file that is locked or damaged is no reason to hold back the new one.
        log.warning("The report will not say what changed since version %s: %s", latest, error)
        return None

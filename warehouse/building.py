"""Building a version's three files."""

import hashlib
import json
import platform
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from pathlib import Path

import duckdb
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.preloading import finish_preloading
from oddsaudit.schemas.records import Changes, Manifest, Occasion, Publication
from oddsaudit.schemas.tables import HEADLINE
from oddsaudit.transforms.times import microseconds
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.changes import compare_versions
from oddsaudit.warehouse.database import creating, write_ledger, write_tables
from oddsaudit.warehouse.raw import sha256_of
from oddsaudit.warehouse.steps import worker_pool
from oddsaudit.warehouse.versions import DATABASE, MANIFEST, REPORT, Shelf
from oddsaudit.warehouse.workspace import log

SOFTWARE = ("oddsaudit", "polars", "duckdb", "pyarrow", "pandera", "numpy", "scipy", "fastexcel")


def software() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: installed_version(name) for name in SOFTWARE}


def is_of_this_release(manifest: Manifest) -> bool:
    return manifest.software["oddsaudit"] == installed_version("oddsaudit")


def version_name(analysis: Analysis, occasion: Occasion) -> str:
    """The report of a run with `--as-of` states that time, so it is never the report of another run."""
    name = analysis.version()
    if not occasion.as_of_given:
        return name
    return hashlib.sha256(f"{name} {microseconds(occasion.as_of)}".encode()).hexdigest()[: len(name)]


def describe_run(analysis: Analysis, version: str, study_text: str, occasion: Occasion) -> Manifest:
    return Manifest(
        **dict(occasion),
        study=analysis.study.name,
        version=version,
        study_text=study_text,
        calendar=analysis.study.model_dump(include={"calendar"})["calendar"],
        built_at=datetime.now(UTC),
        software=software(),
        counts=analysis.counts,
        parts=analysis.parts,
    )


def build_version(shelf: Shelf, analysis: Analysis, manifest: Manifest, is_whole: bool, folder: Path) -> pl.DataFrame:
    """Write the files into a folder, and return the headline figures."""
    finish_preloading()
    from oddsaudit.warehouse.report.page import render_report

    with creating(folder / DATABASE) as engine, worker_pool() as pool:
        # Each leaves a core idle at times, so they run side by side.
        ledger_written = pool.submit(write_ledger, engine, analysis)
        tables = analysis.tables()
        ledger_written.result()

        headline = tables["bias"].filter(weighting="equal").select(HEADLINE)
        entry = Publication(
            version=manifest.version,
            time=manifest.built_at,
            as_of=manifest.as_of,
            moves_latest=is_whole,
            manifest_sha256="",
            headline=headline.to_dicts(),
        )
        keys = manifest.model_dump(mode="json", exclude={"files"})
        values = [value if isinstance(value, str) else json.dumps(value) for value in keys.values()]
        record = {"history": shelf.history(entry), "manifest": pl.DataFrame({"key": keys.keys(), "value": values})}
        write_tables(engine, tables | record)
        changes = _since_latest(shelf, engine) if is_whole else None
        (folder / REPORT).write_text(render_report(engine, analysis.study, manifest, changes), encoding="utf-8")
    files = {name: sha256_of(folder / name) for name in (DATABASE, REPORT)}
    (folder / MANIFEST).write_text(manifest.model_copy(update={"files": files}).model_dump_json(indent=1), "utf-8")
    return headline


def _since_latest(shelf: Shelf, engine: duckdb.DuckDBPyConnection) -> Changes | None:
    if not (latest := shelf.latest()) or not shelf.holds(latest):
        return None
    try:
        return compare_versions(engine, shelf.folder / latest / DATABASE).changes
    except (AuditError, duckdb.Error) as error:
        # An old file that is locked or damaged is no reason to hold back the new one.
        log.warning("The report will not say what changed since version %s: %s", latest, error)
        return None

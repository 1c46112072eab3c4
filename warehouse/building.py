"""Building a version's three files."""

import json
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version as installed_version
from pathlib import Path

import polars as pl

from oddsaudit.schemas.records import Input, Manifest
from oddsaudit.warehouse.analysis import Analysis, AsOf
from oddsaudit.warehouse.database import creating, write_ledger, write_tables
from oddsaudit.warehouse.raw import sha256_of
from oddsaudit.warehouse.report.page import render_report
from oddsaudit.warehouse.versions import DATABASE, MANIFEST, REPORT, Shelf

SOFTWARE = ("oddsaudit", "polars", "duckdb", "pyarrow", "pandera", "numpy", "scipy", "fastexcel")


def describe_run(analysis: Analysis, version: str, study_text: str, inputs: Sequence[Input], as_of: AsOf) -> Manifest:
    return Manifest(
        study=analysis.study.name,
        version=version,
        study_text=study_text,
        as_of=as_of.time,
        as_of_given=as_of.given,
        built_at=datetime.now(UTC),
        software={"python": platform.python_version()} | {name: installed_version(name) for name in SOFTWARE},
        inputs=list(inputs),
        counts=analysis.counts,
    )


def build_version(shelf: Shelf, analysis: Analysis, manifest: Manifest, folder: Path) -> None:
    tables = analysis.tables()
    entries = manifest.model_dump(mode="json", exclude={"files"})
    values = [value if isinstance(value, str) else json.dumps(value) for value in entries.values()]
    tables["manifest"] = pl.DataFrame({"key": entries.keys(), "value": values})
    with creating(folder / DATABASE) as engine:
        write_ledger(engine, analysis)
        write_tables(engine, tables)
        (folder / REPORT).write_text(render_report(engine, analysis.study, manifest, None), encoding="utf-8")
    files = {name: sha256_of(folder / name) for name in (DATABASE, REPORT)}
    (folder / MANIFEST).write_text(manifest.model_copy(update={"files": files}).model_dump_json(indent=1), "utf-8")

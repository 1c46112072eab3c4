"""The order of the steps, written once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import polars as pl

from oddsaudit.flows.backfill import narrowed
from oddsaudit.flows.collect import Collector, Fetching, collect
from oddsaudit.flows.studies import StudyFile
from oddsaudit.schemas.preloading import preload
from oddsaudit.schemas.records import Note, Occasion, Scope
from oddsaudit.schemas.sources import Table
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.caveats import refuse_without_pairs, status_counts
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.publishing import published_rows
from oddsaudit.warehouse.analysis import Analysis, analyse
from oddsaudit.warehouse.building import build_version, describe_run, version_name
from oddsaudit.warehouse.database import StoredTables
from oddsaudit.warehouse.ingest import Bundle, bundles_of, with_lake
from oddsaudit.warehouse.pruning import note_parts_in_use
from oddsaudit.warehouse.reuse import PresentTables
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.versions import DATABASE, REPORT, Shelf
from oddsaudit.warehouse.workspace import Workspace

SAMPLE_PICKS = 3
LATE_MODULES = ("pandera.polars", "oddsaudit.warehouse.statistics.tables", "oddsaudit.warehouse.report.page")


@dataclass(frozen=True)
class Request:
    """What to run, and how."""

    file: StudyFile
    workspace: Workspace
    as_of: datetime | None = None
    offline: bool = False
    mirrors: Sequence[Path] = ()
    dry_run: bool = False
    scope: Scope = field(default_factory=Scope)
    dask: str | None = None  # a scheduler's address


@dataclass(frozen=True)
class Results:
    """What a run found. Each table is a polars frame: `results.bias`, or `results["bias"]`.

    `version`, `database` and `report` are None where nothing is stored: after `score`, or a dry run.
    """

    study: Study = field(repr=False)
    tables: Mapping[str, pl.DataFrame] = field(repr=False)
    version: str | None = None
    database: Path | None = None
    report: Path | None = None
    published: bool = False
    failed_sources: Mapping[str, str] = field(default_factory=dict)  # name, and why it is out of date

    def __getitem__(self, table: str) -> pl.DataFrame:
        return self.tables[table]

    def __getattr__(self, table: str) -> pl.DataFrame:
        if table.startswith("_") or table == "tables" or table not in set(self.tables):
            raise AttributeError(f"There is no table or attribute '{table}'.")
        return self.tables[table]


def run_study(request: Request, steps: Steps) -> Results:
    workspace, study = request.workspace, request.file.study
    preload(*LATE_MODULES)
    with workspace.writing():
        occasion, failed = gather_inputs(request, steps)
        analysis = ingest_and_analyse(workspace, study, occasion, steps)
        if request.dry_run:
            return Results(study, _preview(analysis), failed_sources=failed)
        refuse_without_pairs(analysis.ledger, study)
        note_parts_in_use(workspace, study.name, analysis.parts)

        shelf, version, headline = Shelf(workspace, study.name), version_name(analysis, occasion), None
        is_whole = analysis.is_whole and not occasion.as_of_given
        if not shelf.holds(version):
            manifest = describe_run(analysis, version, request.file.text, occasion)
            with workspace.draft() as folder:
                headline = steps.call(
                    "Computing the report", build_version, shelf, analysis, manifest, is_whole, folder
                )
                shelf.shelve(folder, version)
        published = steps.call("Publishing", shelf.publish, version, occasion.as_of, is_whole, headline)
        database = shelf.folder / version / DATABASE
        tables = PresentTables(database, analysis) if headline is None else StoredTables(database)
        return Results(study, tables, version, database, database.with_name(REPORT), published, failed)


def gather_inputs(request: Request, steps: Steps) -> tuple[Occasion, dict[str, str]]:
    """Archive what the study reads. Also returns the sources that are out of date, and why."""
    file, windows, notes = narrowed(request.file, request.scope)
    fetching = Fetching(request.mirrors, request.offline, windows, request.as_of)
    collected = collect(request.workspace, file, fetching, steps)
    inputs = collected.inputs
    if file.study.matches and (file.folder / file.study.matches).exists():
        inputs += Collector(request.workspace, file.folder, fetching, steps).table(Table(path=[file.study.matches]), "")
    elif file.study.matches:
        notes.append(Note(topic="matches", text="The study's `matches` file does not exist; `match` writes it."))
    occasion = Occasion(
        as_of=request.as_of or collected.time,
        as_of_given=request.as_of is not None,
        inputs=inputs,
        notes=[*collected.notes, *notes],
        scope=request.scope,
    )
    return occasion, collected.failed


def source_bundles(study: Study, occasion: Occasion) -> list[Bundle]:
    return bundles_of(study, [member for member in occasion.inputs if member.source])


def ingest_and_analyse(workspace: Workspace, study: Study, occasion: Occasion, steps: Steps) -> Analysis:
    bundles = source_bundles(study, occasion)
    return with_lake(workspace, bundles, steps, lambda: analyse(workspace, study, occasion, bundles, steps))


def _preview(analysis: Analysis) -> dict[str, pl.DataFrame]:
    ledger = analysis.ledger
    sample = ledger.rows.filter(pl.int_range(pl.len()).over("series", "status") < SAMPLE_PICKS)
    counts = status_counts(ledger).join(ledger.series, on="series")
    return {
        "status_counts": finish_table("status_counts", [counts], ledger),
        "sample": published_rows(ledger, sample, analysis.study, analysis.files).cast({pl.Enum: pl.String}),
        "rejects": analysis.rejects,
        "notes": analysis.note_table(),
    }

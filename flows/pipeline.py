"""The order of the steps, written once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from oddsaudit.flows.collect import Fetching, collect
from oddsaudit.flows.studies import StudyFile
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.caveats import refuse_without_pairs, status_counts
from oddsaudit.transforms.publishing import published_rows
from oddsaudit.warehouse.analysis import Analysis, AsOf, analyse
from oddsaudit.warehouse.building import build_version, describe_run
from oddsaudit.warehouse.database import StoredTables
from oddsaudit.warehouse.ingest import Bundle, bundles_of, ingest_bundle
from oddsaudit.warehouse.lake import DamagedPartError, Part
from oddsaudit.warehouse.statistics.tables import finish_table
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.versions import DATABASE, REPORT, Shelf
from oddsaudit.warehouse.workspace import Workspace

SAMPLE_PICKS = 3


@dataclass(frozen=True)
class Request:
    """What to run, and how."""

    file: StudyFile
    workspace: Workspace
    as_of: datetime | None = None
    offline: bool = False
    mirrors: Sequence[Path] = ()
    dry_run: bool = False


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
    with workspace.writing():
        collected = collect(workspace, request.file, Fetching(request.mirrors, request.offline), steps)
        as_of = AsOf(request.as_of or datetime.now(UTC), given=request.as_of is not None)
        analysis = ingest_and_analyse(
            workspace, study, bundles_of(study, collected.inputs), as_of, steps, collected.notes
        )
        if request.dry_run:
            return Results(study, _preview(analysis))
        refuse_without_pairs(analysis.ledger, study)

        shelf, version = Shelf(workspace, study.name), analysis.version()
        is_new = not shelf.holds(version)
        if is_new:
            manifest = describe_run(analysis, version, request.file.text, collected.inputs, as_of)
            with workspace.draft() as folder:
                steps.call("Computing the report", build_version, shelf, analysis, manifest, folder)
                shelf.shelve(folder, version)
        published = steps.call("Publishing", shelf.publish, version, as_of.time, not as_of.given, is_new)
        database = shelf.folder / version / DATABASE
        return Results(
            study, StoredTables(database), version, database, database.with_name(REPORT), published, collected.failed
        )


def ingest_and_analyse(
    workspace: Workspace, study: Study, bundles: Sequence[Bundle], as_of: AsOf, steps: Steps, notes: Sequence[Note] = ()
) -> Analysis:
    """Fill the lake with what it lacks, and apply the rules. A damaged part is rebuilt from raw/, once."""
    rebuilt: set[str] = set()
    while True:
        missing = {bundle.key: bundle for bundle in bundles if Part.find(workspace, bundle.key) is None}
        steps.map("Filling the lake", ingest_bundle, workspace, list(missing.values()))
        try:
            return analyse(workspace, study, bundles, as_of, steps, notes)
        except DamagedPartError as damage:
            if str(damage) in rebuilt:
                raise
            rebuilt.add(str(damage))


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

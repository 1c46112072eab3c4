"""What a run hands back to its caller."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from oddsaudit.schemas.health import sources_table
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.caveats import status_counts
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.database import StoredTables
from oddsaudit.warehouse.ledger_view import published_rows
from oddsaudit.warehouse.reuse import PresentTables
from oddsaudit.warehouse.versions import DATABASE, REPORT, Versions

SAMPLE_PICKS = 3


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
    failed_copies: Sequence[str] = ()  # why `publish_to` or `keep` could not be followed

    def __getitem__(self, table: str) -> pl.DataFrame:
        return self.tables[table]

    def __getattr__(self, table: str) -> pl.DataFrame:
        if table.startswith("_") or table == "tables" or table not in set(self.tables):
            raise AttributeError(f"There is no table or attribute '{table}'.")
        return self.tables[table]


def published_results(
    published: Versions, analysis: Analysis, is_news: bool, was_built: bool, failed_sources: Mapping[str, str]
) -> Results:
    database = published.folder / analysis.version / DATABASE
    tables = StoredTables(database) if was_built else PresentTables(database, analysis)
    tables.frames["sources"] = sources_table(analysis.provenance.health)  # of this run, also if it built nothing
    return Results(
        analysis.study, tables, analysis.version, database, database.with_name(REPORT), is_news, failed_sources
    )


def dry_run_results(analysis: Analysis, failed_sources: Mapping[str, str]) -> Results:
    ledger = analysis.ledger
    sample = ledger.rows.filter(pl.int_range(pl.len()).over("series", "status") < SAMPLE_PICKS)
    counts = status_counts(ledger).join(ledger.series, on="series")
    tables = {
        "status_counts": finish_table("status_counts", [counts], ledger),
        "sample": published_rows(ledger, sample, analysis.study, analysis.files).cast({pl.Enum: pl.String}),
        "rejects": analysis.rejects,
        "notes": analysis.note_table(),
        "sources": sources_table(analysis.provenance.health),
    }
    return Results(analysis.study, tables, failed_sources=failed_sources)

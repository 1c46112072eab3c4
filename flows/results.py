"""What `run`, `open` and `score` hand back to their caller."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
import polars as pl

from oddsaudit.flows.saving import report_path, save_page
from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.health import sources_table
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.caveats import status_counts
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.connections import connect
from oddsaudit.warehouse.database import StoredTables, attach
from oddsaudit.warehouse.drafts import Draft
from oddsaudit.warehouse.ledger_view import published_rows
from oddsaudit.warehouse.marks import Marks
from oddsaudit.warehouse.reuse import PresentTables
from oddsaudit.warehouse.unstored import UnstoredTables
from oddsaudit.warehouse.versions import DATABASE, REPORT, Versions

if TYPE_CHECKING:
    from oddsaudit.report.charts import Chart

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
    stored_in: Versions | None = field(default=None, repr=False)

    def __getitem__(self, table: str) -> pl.DataFrame:
        return self._marks.on(self.tables[table]) if table in ("ledger", "pairs") else self.tables[table]

    def __getattr__(self, table: str) -> pl.DataFrame:
        if table.startswith("_") or table == "tables":
            raise AttributeError(f"There is no attribute '{table}'.")
        if table not in set(self.tables):
            raise AttributeError(f"There is no table or attribute '{table}'. {nearest(table, list(self.tables))}")
        return self[table]

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self.tables]

    @property
    def quotes(self) -> pl.LazyFrame:
        """Every quote of the version's inputs. Nothing is read before `collect`."""
        from oddsaudit.flows.opening import scan_quotes

        if self.stored_in is None or self.version is None:
            raise AuditError("Only a published version has quotes. `score` and a dry run store none.")
        return scan_quotes(self.stored_in, self.version)

    def connect(self, *, lake: bool = True) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection with the tables, the macros, and unless `lake` is false, `quotes` and `resolutions`.

        It reads your files and frames, and holds your own tables in memory. It cannot change the results.
        """
        from oddsaudit.flows.opening import add_views_or_warn

        connection = self._database()
        connection.execute(
            "SET search_path = 'memory.main,results.main'; "
            "SET python_enable_replacements = true; SET autoload_known_extensions = true"
        )
        self._marks.add_to(connection)
        if lake and self.stored_in and self.version:
            add_views_or_warn(connection, self.stored_in, self.version)
        return connection

    def chart(
        self, name: str, *, forecaster: str | None = None, horizon: str | None = None, price_rule: str | None = None
    ) -> "Chart":
        """One of the report's charts. By default it is of the horizon and price rule that the report leads with."""
        from oddsaudit.report.charts import draw_chart

        with self._database() as connection:
            return draw_chart(connection, self.study, name, forecaster, horizon, price_rule)

    def write_report(self, path: str | os.PathLike[str]) -> Path:
        """Save the whole report as one HTML file, and return its path."""
        from oddsaudit.report.page import render_report

        target = report_path(path)
        if self.version and self.report:
            return save_page(self.report.read_bytes(), target)
        with self._database() as connection:
            return save_page(render_report(connection, self.study, None, None).encode(), target)

    def _repr_html_(self) -> str | None:
        from oddsaudit.report.notebook import summary_html

        if not (self.database or isinstance(self.tables, UnstoredTables)):  # a dry run
            return None
        with self._database() as connection:
            return summary_html(connection, self.study)

    def _database(self) -> duckdb.DuckDBPyConnection:
        connection = connect()
        if isinstance(self.tables, UnstoredTables):
            self.tables.attach_to(connection)
        elif self.database:
            attach(connection, self.database, "results")
        else:
            raise AuditError("A dry run has no database and no charts. Run the study without dry_run.")
        connection.execute("USE results")
        return connection

    @cached_property
    def _marks(self) -> Marks:
        if isinstance(self.tables, UnstoredTables | PresentTables):
            ledger = self.tables.analysis.ledger
            return Marks.of(ledger.questions, ledger, self.study)
        if self.stored_in is None or self.version is None:
            return Marks({})
        from oddsaudit.flows.opening import marks_of

        return marks_of(self.stored_in, self.version, self.study, self.tables)


def published_results(
    published: Versions, analysis: Analysis, is_news: bool, draft: Draft | None, failed_sources: Mapping[str, str]
) -> Results:
    database = published.folder / analysis.version / DATABASE
    tables = StoredTables(database, draft.tables) if draft else PresentTables(database, analysis)
    tables.frames["sources"] = sources_table(analysis.provenance.health)  # of this run, also if it built nothing
    report = database.with_name(REPORT)
    return Results(
        analysis.study, tables, analysis.version, database, report, is_news, failed_sources, stored_in=published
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

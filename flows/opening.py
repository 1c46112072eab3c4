"""Opening a published version for an analyst: its tables, its quotes, and what else its run knew."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl
from polars.io.plugins import register_io_source

from oddsaudit.flows.cut_columns import typed
from oddsaudit.flows.reopening import UnreadableInputsError, add_version_views
from oddsaudit.flows.restoring import QUESTION, compact_ledger, questions_of
from oddsaudit.flows.results import Results
from oddsaudit.flows.studies import outline_of
from oddsaudit.schemas.study import Study
from oddsaudit.sources.tables.match_sheet import read_matches
from oddsaudit.transforms.hindsight import mark_prices_that_are_results
from oddsaudit.transforms.matching import with_items
from oddsaudit.warehouse.connections import quoted
from oddsaudit.warehouse.database import StoredTables, reading
from oddsaudit.warehouse.marks import Marks
from oddsaudit.warehouse.versions import DATABASE, REPORT, Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace, log

BATCH_ROWS = 500_000


def open_version(published: Versions, name: str | None) -> Results:
    version = published.find(name)
    database, study = published.folder / version / DATABASE, outline_of(published.manifest(version))
    return Results(study, StoredTables(database), version, database, database.with_name(REPORT), stored_in=published)


def add_views_or_warn(
    connection: duckdb.DuckDBPyConnection, published: Versions, version: str, workers: Workers | None = None
) -> list[str]:
    """Returns the files that the views read. If they cannot be had there are none, as empty ones would mislead."""
    try:
        return add_version_views(connection, published.workspace, published.manifest(version), workers or Workers())
    except UnreadableInputsError as error:
        log.warning("%s", error)
        return []


def add_views_for(
    table: str, published: Versions, version: str, workers: Workers, connection: duckdb.DuckDBPyConnection
) -> None:
    """What a version's database lacks of one table, to export it."""
    if table in ("quotes", "resolutions"):
        add_version_views(connection, published.workspace, published.manifest(version), workers)
    elif table in ("ledger", "pairs"):
        results = open_version(published, version)
        marks_of(published, version, results.study, results.tables).add_to(connection)


def scan_quotes(published: Versions, version: str) -> pl.LazyFrame:
    """The view `quotes`, in batches. Each scan has a connection of its own, so a query may read the frame twice."""
    database, manifest = published.folder / version / DATABASE, published.manifest(version)
    with reading(database) as connection:
        add_version_views(connection, published.workspace, manifest, Workers())
        schema = connection.sql("FROM quotes LIMIT 0").pl().schema

    def batches(
        columns: list[str] | None, wanted: pl.Expr | None, most: int | None, _: object
    ) -> Iterator[pl.DataFrame]:
        with reading(database) as connection:
            add_version_views(connection, published.workspace, manifest, Workers())
            rows = connection.sql(f"SELECT {', '.join(map(quoted, columns or schema))} FROM quotes")
            for batch in (rows if most is None else rows.limit(most)).to_arrow_reader(BATCH_ROWS):
                frame = pl.DataFrame(batch)
                yield frame if wanted is None else frame.filter(wanted)

    return register_io_source(batches, schema=schema)


def marks_of(published: Versions, version: str, study: Study, tables: Mapping[str, pl.DataFrame]) -> Marks:
    """Worked out again as the run did, and only where its notes show that there are any."""
    topics = {*tables["notes"]["topic"]}
    if not topics & {"matches", "results_as_prices"} and study.cluster == "event":
        return Marks({})
    ledger, confirmed = None, None
    if "results_as_prices" in topics:
        rows = typed(tables["ledger"])
        ledger, _ = mark_prices_that_are_results(compact_ledger(rows, questions_of(rows, set()), study)[0], study)
    if "matches" in topics:
        with TemporaryDirectory(prefix="oddsaudit-") as folder:  # a reader writes nothing to the workspace
            archive = Workspace(Path(folder), published.workspace.raw)
            confirmed = read_matches(archive, published.manifest(version).inputs)
    questions = tables["questions"] if "questions" in list(tables) else questions_of(tables["ledger"], set())
    questions = questions.sort(QUESTION).with_columns(scheduled_zone=pl.lit(None, pl.String))
    return Marks.of(with_items(questions, confirmed)[0], ledger, study)

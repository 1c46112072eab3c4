"""Looking back at published versions: diff, verify and sql."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl

from oddsaudit.flows.pipeline import ingest_and_analyse, source_bundles
from oddsaudit.flows.studies import study_of
from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.building import software
from oddsaudit.warehouse.changes import Difference, compare_versions
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.engine import is_query, seal
from oddsaudit.warehouse.ingest import with_lake
from oddsaudit.warehouse.lake import DamagedPartError, Part
from oddsaudit.warehouse.prices import add_lake_views
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.verifying import altered_files, altered_inputs, differing_tables
from oddsaudit.warehouse.versions import DATABASE, Shelf
from oddsaudit.warehouse.workspace import Workspace


def diff_versions(shelf: Shelf, before: str | None, after: str | None) -> Difference:
    """By default, from the version before the latest to the latest."""
    later = shelf.find(after)
    if before is None:
        log = shelf.log()
        line = [entry.version for entry in log if entry.moves_latest] or [entry.version for entry in log]
        before = next((version for version in reversed(line) if version != later), None)
        if before is None:
            raise AuditError(f"Study '{shelf.study}' has had one latest version. To compare others, name both.")
    if (earlier := shelf.find(before)) == later:
        raise AuditError(f"Both names mean version {later}. `oddsaudit versions` lists the others.")
    with reading(shelf.folder / later / DATABASE) as engine:
        return compare_versions(engine, shelf.folder / earlier / DATABASE)


def verify_version(shelf: Shelf, version: str, steps: Steps) -> list[str]:
    """Rebuild a version from raw/ alone, outside the workspace. Returns how it differs: nothing, if it is identical."""
    manifest = shelf.manifest(version)
    problems = list(altered_files(shelf, version, manifest))
    if damaged := altered_inputs(shelf, manifest):
        return [*problems, *damaged]
    with TemporaryDirectory(prefix="oddsaudit-") as folder:
        rebuilt = ingest_and_analyse(Workspace(Path(folder), shelf.workspace.raw), study_of(manifest), manifest, steps)
    differences = list(differing_tables(shelf, version, rebuilt))
    if (name := rebuilt.version(manifest.software["oddsaudit"])) != version:
        differences.insert(0, f"The archive gives version {name}, not {version}.")
    installed = software()
    changed = [f"{name} {was}" for name, was in manifest.software.items() if installed.get(name) != was]
    if differences and changed:
        differences.append(f"It was built with other software than is installed: {', '.join(changed)}.")
    return [*problems, *differences]


def open_lake(
    engine: duckdb.DuckDBPyConnection, shelf: Shelf, version: str, steps: Steps, questions: Sequence[str] | None = None
) -> list[str]:
    """Give an engine the lake's views for a version. Only if parts must be rebuilt does this wait for the lock."""
    workspace, manifest = shelf.workspace, shelf.manifest(version)
    study = study_of(manifest)
    bundles = source_bundles(study, manifest)

    def add_views() -> list[str]:
        return add_lake_views(engine, workspace, study, bundles, questions)

    if all(Part.find(workspace, bundle.key) for bundle in bundles):
        with suppress(DamagedPartError):
            return add_views()
    with workspace.writing():
        return with_lake(workspace, bundles, steps, add_views)


@contextmanager
def querying(shelf: Shelf, version: str, query: str | None, steps: Steps) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that can read a version and its lake, and nothing else. Without a query, the lake is opened too."""
    with reading(shelf.folder / version / DATABASE) as engine:
        if query is None or re.search(r"\b(quotes|resolutions)\b", query, re.IGNORECASE):
            engine.execute("SET allowed_paths = $1", [open_lake(engine, shelf, version, steps)])
        seal(engine)
        yield engine


def answer(engine: duckdb.DuckDBPyConnection, query: str, most_rows: int | None) -> pl.DataFrame:
    """A query's first rows. Besides SELECT, only temporary tables and macros may be made."""
    try:
        if not (statements := engine.extract_statements(query)):
            raise AuditError("The query is empty.")
        if not all(is_query(one) or one.type == duckdb.StatementType.CREATE for one in statements):
            raise AuditError("`sql` is read-only: it takes SELECT, and CREATE TEMP. `export` writes files.")
        if not is_query(statements[-1]):
            engine.execute(query).fetchall()
            return pl.DataFrame()
        relation = engine.sql(query)
        rows: pl.DataFrame = (relation.limit(most_rows) if most_rows else relation).pl()
        return rows
    except duckdb.Error as error:
        raise AuditError(str(error)) from None

"""Looking back at published versions: diff, verify and sql."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl

from oddsaudit.flows.history import Diff
from oddsaudit.flows.opening import add_views_or_warn
from oddsaudit.flows.pipeline import analyse_again
from oddsaudit.flows.reopening import UnreadableInputsError, add_version_views
from oddsaudit.flows.steps import Steps
from oddsaudit.flows.studies import outline_of, study_of
from oddsaudit.report.findings import findings_table
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Manifest, Provenance
from oddsaudit.transforms.caveats import refuse_without_pairs
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.changes import compare_versions
from oddsaudit.warehouse.connections import is_query, seal
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.drafts import is_of_this_release, software
from oddsaudit.warehouse.lake_views import add_lake_views
from oddsaudit.warehouse.verifying import altered_files, altered_inputs, differing_tables
from oddsaudit.warehouse.versions import DATABASE, Versions
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace, log


@dataclass(frozen=True)
class Recomputed:
    """What this release makes of another release's version."""

    tables: dict[str, str]  # those that it would compute otherwise, and how
    refusal: str | None = None  # why it would compute none


def diff_versions(published: Versions, before: str | None, after: str | None) -> Diff:
    """By default, from the version before the latest to the latest."""
    later, is_default = published.find(after), before is None
    if before is None:
        entries = published.log()
        line = [entry.version for entry in entries if entry.moves_latest] or [entry.version for entry in entries]
        before = next((version for version in reversed(line) if version != later), None)
        if before is None:
            raise AuditError(f"Study '{published.study}' has had one latest version. To compare others, name both.")
    if (earlier := published.find(before)) == later:
        raise AuditError(f"Both names mean version {later}. `oddsaudit versions` lists the others.")
    with reading(published.folder / later / DATABASE) as connection:
        difference = compare_versions(connection, published.folder / earlier / DATABASE)
    changes = difference.changes
    if is_default and (reported := published.latest_when_built(later)) not in (None, earlier):
        said = f"Version {later} has come back. Its report was written after {reported}, and compares with that one."
        changes = changes.model_copy(update={"other": [*changes.other, said]})
    return Diff(changes, difference.questions)


def verify_version(published: Versions, version: str, workers: Workers) -> list[str]:
    """What is wrong with a version. Only one of this release must equal its rebuild: another had other rules."""
    manifest = published.manifest(version)
    problems = list(altered_files(published, version, manifest))
    if (damaged := altered_inputs(published, manifest)) or not is_of_this_release(manifest):
        return [*problems, *damaged]
    try:
        rebuilt = _rebuild(published, manifest, workers)
    except AuditError as error:
        return [*problems, f"It cannot be rebuilt: {error}"]
    name, tables = rebuilt.version, rebuilt.tables(findings_table)
    differences = [f"The archive gives version {name}, not {version}."] * (name != version)
    try:
        differing = differing_tables(published.folder / version / DATABASE, rebuilt, tables)
        differences += [f"{table}: {how}" for table, how in differing.items()]
    except (AuditError, duckdb.Error) as error:
        differences.append(f"The stored database cannot be read: {error}")
    installed = software()
    changed = [f"{name} {was}" for name, was in manifest.software.items() if installed.get(name) != was]
    if differences and changed:
        differences.append(f"It was built with other software than is installed: {', '.join(changed)}.")
    return [*problems, *differences]


def recompute(published: Versions, version: str, workers: Workers) -> Recomputed:
    try:
        rebuilt = _rebuild(published, published.manifest(version), workers)
        tables = rebuilt.tables(findings_table)
    except AuditError as error:
        return Recomputed({}, str(error))
    return Recomputed(differing_tables(published.folder / version / DATABASE, rebuilt, tables))


def _rebuild(published: Versions, manifest: Manifest, workers: Workers) -> Analysis:
    """From raw/ alone, outside the workspace. It stops wherever a run would."""
    study = study_of(manifest)
    provenance = Provenance(**{name: getattr(manifest, name) for name in Provenance.model_fields})
    with TemporaryDirectory(prefix="oddsaudit-") as folder:
        rebuilt = analyse_again(provenance, Steps(Workspace(Path(folder), published.workspace.raw), study, workers))
    refuse_without_pairs(rebuilt.ledger, study)
    return rebuilt


def add_question_views(
    connection: duckdb.DuckDBPyConnection, published: Versions, version: str, workers: Workers, questions: Sequence[str]
) -> None:
    """Give a connection the lake's views of some questions. If they cannot be had, it says so and they are empty."""
    manifest = published.manifest(version)
    try:
        add_version_views(connection, published.workspace, manifest, workers, questions)
    except UnreadableInputsError as error:
        log.warning("%s", error)
        add_lake_views(connection, published.workspace, outline_of(manifest), [], questions)


@contextmanager
def querying(
    published: Versions, version: str, query: str | None, workers: Workers
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that can read a version and its lake, and nothing else. Without a query, the lake is opened too."""
    with reading(published.folder / version / DATABASE) as connection:
        if query is None or re.search(r"\b(quotes|resolutions)\b", query, re.IGNORECASE):
            connection.execute("SET allowed_paths = $1", [add_views_or_warn(connection, published, version, workers)])
        seal(connection)
        yield connection


def answer(connection: duckdb.DuckDBPyConnection, query: str, most_rows: int | None) -> pl.DataFrame:
    """A query's first rows. Besides SELECT, only temporary tables and macros may be made."""
    try:
        if not (statements := connection.extract_statements(query)):
            raise AuditError("The query is empty.")
        if not all(is_query(one) or one.type == duckdb.StatementType.CREATE for one in statements):
            raise AuditError("`sql` is read-only: it takes SELECT, and CREATE TEMP. `export` writes files.")
        if not is_query(statements[-1]):
            connection.execute(query).fetchall()
            return pl.DataFrame()
        relation = connection.sql(query)
        rows: pl.DataFrame = (relation.limit(most_rows) if most_rows else relation).pl()
        return rows
    except duckdb.Error as error:
        raise AuditError(str(error)) from None

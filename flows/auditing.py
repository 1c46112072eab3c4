"""Looking back at published versions: diff, verify and sql."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl

from oddsaudit.flows.lake_views import UnreadableInputsError, add_version_views
from oddsaudit.flows.pipeline import ingest_and_analyse
from oddsaudit.flows.studies import outline_of, study_of
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Manifest
from oddsaudit.transforms.caveats import refuse_without_pairs
from oddsaudit.warehouse.analysis import Analysis
from oddsaudit.warehouse.building import is_of_this_release, software, version_name
from oddsaudit.warehouse.changes import Difference, compare_versions
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.engine import is_query, seal
from oddsaudit.warehouse.prices import add_lake_views
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.verifying import altered_files, altered_inputs, differing_tables
from oddsaudit.warehouse.versions import DATABASE, Shelf
from oddsaudit.warehouse.workspace import Workspace, log


@dataclass(frozen=True)
class Recomputed:
    """What this release makes of another release's version."""

    tables: dict[str, str]  # those that it would compute otherwise, and how
    refusal: str | None = None  # why it would compute none


def diff_versions(shelf: Shelf, before: str | None, after: str | None) -> Difference:
    """By default, from the version before the latest to the latest."""
    later, is_default = shelf.find(after), before is None
    if before is None:
        entries = shelf.log()
        line = [entry.version for entry in entries if entry.moves_latest] or [entry.version for entry in entries]
        before = next((version for version in reversed(line) if version != later), None)
        if before is None:
            raise AuditError(f"Study '{shelf.study}' has had one latest version. To compare others, name both.")
    if (earlier := shelf.find(before)) == later:
        raise AuditError(f"Both names mean version {later}. `oddsaudit versions` lists the others.")
    with reading(shelf.folder / later / DATABASE) as engine:
        difference = compare_versions(engine, shelf.folder / earlier / DATABASE)
    if is_default and (reported := shelf.latest_when_built(later)) not in (None, earlier):
        said = f"Version {later} has come back. Its report was written after {reported}, and compares with that one."
        changes = difference.changes
        return replace(difference, changes=changes.model_copy(update={"other": [*changes.other, said]}))
    return difference


def verify_version(shelf: Shelf, version: str, steps: Steps) -> list[str]:
    """What is wrong with a version. Only one of this release must equal its rebuild: another had other rules."""
    manifest = shelf.manifest(version)
    problems = list(altered_files(shelf, version, manifest))
    if (damaged := altered_inputs(shelf, manifest)) or not is_of_this_release(manifest):
        return [*problems, *damaged]
    try:
        rebuilt = _rebuild(shelf, manifest, steps)
    except AuditError as error:
        return [*problems, f"It cannot be rebuilt: {error}"]
    name, tables = version_name(rebuilt, manifest), rebuilt.tables()
    differences = [f"The archive gives version {name}, not {version}."] * (name != version)
    try:
        differing = differing_tables(shelf.folder / version / DATABASE, rebuilt, tables)
        differences += [f"{table}: {how}" for table, how in differing.items()]
    except (AuditError, duckdb.Error) as error:
        differences.append(f"The stored database cannot be read: {error}")
    installed = software()
    changed = [f"{name} {was}" for name, was in manifest.software.items() if installed.get(name) != was]
    if differences and changed:
        differences.append(f"It was built with other software than is installed: {', '.join(changed)}.")
    return [*problems, *differences]


def recompute(shelf: Shelf, version: str, steps: Steps) -> Recomputed:
    try:
        rebuilt = _rebuild(shelf, shelf.manifest(version), steps)
        tables = rebuilt.tables()
    except AuditError as error:
        return Recomputed({}, str(error))
    return Recomputed(differing_tables(shelf.folder / version / DATABASE, rebuilt, tables))


def _rebuild(shelf: Shelf, manifest: Manifest, steps: Steps) -> Analysis:
    """From raw/ alone, outside the workspace. It stops wherever a run would."""
    study = study_of(manifest)
    with TemporaryDirectory(prefix="oddsaudit-") as folder:
        rebuilt = ingest_and_analyse(Workspace(Path(folder), shelf.workspace.raw), study, manifest, steps)
    refuse_without_pairs(rebuilt.ledger, study)
    return rebuilt


def open_lake(
    engine: duckdb.DuckDBPyConnection, shelf: Shelf, version: str, steps: Steps, questions: Sequence[str]
) -> None:
    """Give an engine the lake's views of some questions. If they cannot be had, it says so and they are empty."""
    manifest = shelf.manifest(version)
    try:
        add_version_views(engine, shelf.workspace, manifest, steps, questions)
    except UnreadableInputsError as error:
        log.warning("%s", error)
        add_lake_views(engine, shelf.workspace, outline_of(manifest), [], questions)


@contextmanager
def querying(shelf: Shelf, version: str, query: str | None, steps: Steps) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection that can read a version and its lake, and nothing else. Without a query, the lake is opened too."""
    with reading(shelf.folder / version / DATABASE) as engine:
        if query is None or re.search(r"\b(quotes|resolutions)\b", query, re.IGNORECASE):
            try:
                paths = add_version_views(engine, shelf.workspace, shelf.manifest(version), steps)
                engine.execute("SET allowed_paths = $1", [paths])
            except UnreadableInputsError as error:
                log.warning("%s", error)  # and there are no views, as empty ones would give wrong answers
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

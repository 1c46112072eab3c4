"""Writing a version's tables and charts as files for other programs."""

import re
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.transforms.display import FORMULA
from oddsaudit.warehouse.connections import literal, quoted
from oddsaudit.warehouse.database import reading
from oddsaudit.warehouse.workspace import Workspace, local_path, move_into_place

CHARTS, LAKE_VIEWS = "charts", ("quotes", "resolutions")
TABLE_FORMATS, CHART_FORMATS = ("csv", "parquet", "xlsx"), ("svg", "png")
NEGATIVE_NUMBER = r"-\d+(\.\d+)?"  # harmless, and common in a column of text


def choose_target(
    workspace: Workspace, study: str, what: str, asked: str | None, output: Path | None
) -> tuple[Path, str]:
    """The file, or for charts the folder, and the format."""
    known = CHART_FORMATS if what == CHARTS else TABLE_FORMATS
    asked = asked and {"excel": "xlsx"}.get(asked.lower(), asked.lower())
    if asked and asked not in known:
        raise AuditError(f"--format {asked}: '{what}' can be written as {', '.join(known)}.")
    output = output and local_path(output, "--output")
    suffix = output.suffix.lower()[1:] if output and not output.is_dir() else ""
    kind = asked or (suffix if suffix in known else known[0])
    if what == CHARTS:
        target = output or Path(f"{study}-charts")
        if suffix in CHART_FORMATS or (target.exists() and not target.is_dir()):
            raise AuditError(
                f"--output {target}: the charts are several files. Give a folder, and --format png for PNG."
            )
    else:
        if suffix and suffix != kind and (not asked or suffix in known):
            raise AuditError(
                f"--output {output}: its suffix does not say {asked or ' or '.join(known)}. Mend it, or --format."
            )
        name = f"{study}-{file_slug(what)}.{kind}"
        target = output / name if output and output.is_dir() else output or Path(name)
        if target.exists() and not target.is_file():
            raise AuditError(f"--output {target} is not an ordinary file. Give the path of one.")
    if workspace.owns(target):
        raise AuditError(f"{target} is among the workspace's own files, which must not change. Give another --output.")
    return target.absolute(), kind


def file_slug(name: str) -> str:
    """A file name that holds nothing of a path, whatever the text."""
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9_]+", "-", letters)[:80].strip("-")


@contextmanager
def chart_drafts(folder: Path) -> Iterator[Path]:
    """A scratch folder on the same disk, so that a finished file takes its name in one step."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".oddsaudit-export-", dir=folder) as scratch:
            yield Path(scratch)
    except (OSError, duckdb.IOException) as error:
        cause = getattr(error, "strerror", None) or error
        raise AuditError(f"Could not write to {folder}: {cause}. Give another --output.") from None


def export_table(
    database: Path,
    table: str,
    target: Path,
    kind: str,
    add_views: Callable[[duckdb.DuckDBPyConnection], object] | None = None,
) -> int:
    """Returns the number of rows. `add_views` gives the connection what the database lacks of the table."""
    with reading(database) as connection:
        tables = [name for (name,) in connection.execute("SHOW TABLES").fetchall()]
        if table not in (*tables, *LAKE_VIEWS):
            raise AuditError(f"There is no table '{table}'. {nearest(table, [CHARTS, *LAKE_VIEWS, *tables])}")
        if add_views:
            add_views(connection)
        types = {name: kind for name, kind, *_ in connection.execute(f"DESCRIBE {quoted(table)}").fetchall()}
        [(count,)] = connection.execute(f"SELECT count(*) FROM {quoted(table)}").fetchall()
        with chart_drafts(target.parent) as scratch:
            draft = scratch / f"table.{kind}"
            if table in ("ledger", "pairs") and "questions" in tables:
                _put_in_order(connection, table, scratch)
            if kind == "xlsx":
                from oddsaudit.report.workbook import write_workbook

                write_workbook(connection, table, types, count, draft)
            else:
                columns = ", ".join(_csv_column(*column) for column in types.items()) if kind == "csv" else "*"
                connection.execute(
                    f"COPY (SELECT {columns} FROM {quoted(table)}) TO {literal(str(draft))} (FORMAT {kind})"
                )
            move_into_place(draft, target)
    return int(count)


def _put_in_order(connection: duckdb.DuckDBPyConnection, view: str, scratch: Path) -> None:
    """The view is a join, whose order varies from one reading to the next. A sorted copy takes its name."""
    connection.execute(f"""
        SET temp_directory = {literal(str(scratch))}; SET memory_limit = '1GB';
        CREATE TEMP TABLE sorted AS
        SELECT {view}.* FROM {view} JOIN stored.series USING (forecaster, horizon, price_rule)
        ORDER BY namespace, question, series.series;
        DROP VIEW IF EXISTS temp.main.{view};
        ALTER TABLE sorted RENAME TO {view}
    """)


def _csv_column(name: str, kind: str) -> str:
    """CSV has no types, so text that a spreadsheet would run gets a leading apostrophe."""
    value = quoted(name)
    if kind == "VARCHAR":
        risky = f"regexp_matches({value}, '{FORMULA}') AND NOT regexp_full_match({value}, '{NEGATIVE_NUMBER}')"
        value = f"CASE WHEN {risky} THEN '''' || {value} ELSE {value} END"
    header = f"'{name}" if re.match(FORMULA, name) else name
    return f"{value} AS {quoted(header)}"

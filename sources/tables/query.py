"""A study's `sql`: one SELECT over the view `file`, with no access to anything else."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import duckdb
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.formats.rows import BATCH_ROWS, NONE_UNREAD, Rows, joined_for_dates
from oddsaudit.sources.tables.mapping import LINE, distinct_names
from oddsaudit.sources.tables.query_checks import check_query
from oddsaudit.sources.tables.query_types import make_file
from oddsaudit.transforms.names import REPEAT, plain
from oddsaudit.warehouse.connections import connect, seal


def words_of(query: str) -> set[str]:
    """The names that a query may be using as columns."""
    return {plain(in_quotes or bare) for in_quotes, bare in re.findall(r'"([^"]+)"|(\w+)', query)}


def run_query(batches: Iterator[Rows], name: str, keys: Parsing, scratch: Path) -> Iterator[Rows]:
    return joined_for_dates(_results(batches, name, keys, scratch), keys)


def _results(batches: Iterator[Rows], name: str, keys: Parsing, scratch: Path) -> Iterator[Rows]:
    query = keys.sql or ""
    with connect(spill=scratch) as connection:
        connection.execute("SET TimeZone = $1", [keys.timezone])
        lines, unread = _load(connection, batches)
        seal(connection)
        try:
            columns = {plain(column) for column in connection.table("cells").columns}
            check_query(connection, query, columns)
            tree = _parsed(connection, query)
            is_plain = not tree["error"] and _is_plain(tree["statements"][0]["node"])
            make_file(connection, name, keys, _computed_with(tree["statements"][0]["node"]) if is_plain else None)
            if is_plain and "rowid" not in columns:
                query = _with_row_ids(connection, tree) or query
            results = connection.sql(query).to_arrow_reader(BATCH_ROWS)
            made, kept = 0, pl.repeat(False, len(lines), eager=True)
            for batch in results:
                frame = _numbered(cast(pl.DataFrame, pl.from_arrow(batch)), lines, keys)
                made += len(frame)
                kept = kept | lines.is_in(frame[LINE].implode())
                yield Rows(frame)
        except (duckdb.Error, OSError) as error:  # Arrow raises the latter for a failure after the first rows
            hint = " A word that marks a blank belongs under `missing`." * ("Could not convert" in str(error))
            hint += " Ids stay text: to compute with one, write id::DOUBLE." * ("type VARCHAR" in str(error))
            raise AuditError(f"{name}: the study's `sql` failed.{hint}\n{error}") from None
        except pl.exceptions.ComputeError as error:
            raise AuditError(
                f"{name}: the study's `sql` gives a column that must be cast or left out: {error}"
            ) from None
        dropped = len(lines) - (int(kept.sum()) if LINE in results.schema.names else min(made, len(lines)))
        last = _numbered(cast(pl.DataFrame, pl.from_arrow(results.schema.empty_table())), lines, keys)
        yield Rows(last, unread, added=made + dropped - len(lines), dropped=dropped)


def _load(connection: duckdb.DuckDBPyConnection, batches: Iterator[Rows]) -> tuple[pl.Series, pl.DataFrame]:
    """Make the table `cells`. Returns the line of each of its rows, and the lines that were not rows."""
    lines, unread = list[pl.Series](), [NONE_UNREAD]
    for rows in batches:
        frame = rows.frame.drop(LINE)
        names = [column.partition(REPEAT)[0].strip() or f"column{place}" for place, column in enumerate(frame.columns)]
        connection.register("batch", frame.to_arrow().rename_columns(names))
        connection.execute("INSERT INTO cells FROM batch" if lines else "CREATE TABLE cells AS FROM batch")
        connection.unregister("batch")
        lines.append(rows.frame[LINE])
        unread.append(rows.unread)
    return pl.concat(lines), pl.concat(unread)


def _parsed(connection: duckdb.DuckDBPyConnection, query: str) -> Any:
    return json.loads(connection.execute("SELECT json_serialize_sql($1)", [query]).fetchall()[0][0])


def _parts(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else []:
        yield from _parts(child)


def _is_plain(node: dict[str, Any]) -> bool:
    """Whether each row of a SELECT comes from one row of `file`, and it names each column that it computes with."""
    table = node.get("from_table", {})
    if table.get("table_name", "").lower() != "file" or table["column_name_alias"] or node["cte_map"]["map"]:
        return False
    orders = [order["expression"] for modifier in node["modifiers"] for order in modifier.get("orders", [])]
    unnamed = [part for part in _parts(node) if part.get("class") in ("STAR", "POSITIONAL_REFERENCE")]
    return (
        node["aggregate_handling"] == "STANDARD_HANDLING"
        and not node["group_expressions"]
        and all(modifier["type"] != "DISTINCT_MODIFIER" for modifier in node["modifiers"])
        and all(order["class"] != "CONSTANT" for order in orders)
        and all(part in node["select_list"] and not part.get("rename_list", True) for part in unnamed)
        and not any(part["alias"] for part in unnamed)
    )


def _computed_with(node: dict[str, Any]) -> set[str]:
    """The names that a plain query does more with than pass on. The others stay as typed."""
    passed = [item for item in node["select_list"] if item["class"] == "COLUMN_REF"]
    rest = node | {"select_list": [item for item in node["select_list"] if item not in passed]}
    names = {plain(name) for part in _parts(rest) for name in part.get("column_names", [])}
    return names | {plain(item["column_names"][-1]) for item in passed if plain(item["alias"]) in names}


def _with_row_ids(connection: duckdb.DuckDBPyConnection, tree: Any) -> str | None:
    """A plain query that also gives the row of `file` behind each of its rows, unless it aggregates."""
    row_id = _parsed(connection, f"SELECT rowid AS {LINE}")["statements"][0]["node"]["select_list"]
    tree["statements"][0]["node"]["select_list"] += row_id
    [(numbered,)] = connection.execute("SELECT json_deserialize_sql($1)", [json.dumps(tree)]).fetchall()
    try:
        connection.execute(f"DESCRIBE {numbered}").fetchall()
    except duckdb.BinderException:
        return None
    return str(numbered)


def _numbered(frame: pl.DataFrame, lines: pl.Series, keys: Parsing) -> pl.DataFrame:
    line = lines.gather(frame[LINE]) if LINE in frame.columns else pl.lit(None, pl.UInt32)
    # Left in by SELECT *, a file's name would become a property of its questions.
    unused = [] if any("filename" in names for names in keys.columns.values()) else ["filename"]
    frame = frame.drop(LINE, *unused, strict=False)
    return frame.rename(dict(zip(frame.columns, distinct_names(frame.columns), strict=True))).with_columns(
        line.alias(LINE)
    )

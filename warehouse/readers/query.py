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
from oddsaudit.transforms.mapping import LINE, REPEAT, TEXT_ROLES, distinct_names, plain
from oddsaudit.warehouse.engine import connect, is_query, literal, quoted, seal
from oddsaudit.warehouse.readers.rows import BATCH_ROWS, NONE_UNREAD, Rows

# A text column takes the first type whose pattern all of its cells fit. A leading zero marks an id, so it fits none.
TYPES = {
    "BIGINT": r"-?(0|[1-9]\d{0,17})",
    "DOUBLE": r"[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?",
    "DATE": r"\d{4}-\d\d-\d\d",
}


def words_of(query: str) -> set[str]:
    """The names that a query may be using as columns."""
    return {plain(in_quotes or bare) for in_quotes, bare in re.findall(r'"([^"]+)"|(\w+)', query)}


def run_query(batches: Iterator[Rows], name: str, keys: Parsing, scratch: Path) -> Iterator[Rows]:
    with connect(spill=scratch) as engine:
        engine.execute("SET TimeZone = $1", [keys.timezone])
        tree = _row_by_row(engine, keys.sql or "")
        lines, unread = _load(engine, batches, name, keys, _computed_with(tree) if tree else None)
        seal(engine)
        try:
            query = _with_row_ids(engine, keys.sql or "", tree)
            results = engine.sql(query).to_arrow_reader(BATCH_ROWS)
            made, kept = 0, pl.repeat(False, len(lines), eager=True)
            for batch in results:
                frame = _numbered(cast(pl.DataFrame, pl.from_arrow(batch)), lines, keys)
                made += len(frame)
                kept = kept | lines.is_in(frame[LINE].implode())
                yield Rows(frame)
        except (duckdb.Error, OSError) as error:  # Arrow raises the latter for a failure after the first rows
            hint = " A word that marks a blank belongs under `missing`." * ("Could not convert" in str(error))
            raise AuditError(f"{name}: the study's `sql` failed.{hint}\n{error}") from None
        except pl.exceptions.ComputeError as error:
            raise AuditError(
                f"{name}: the study's `sql` gives a column that must be cast or left out: {error}"
            ) from None
        dropped = len(lines) - (int(kept.sum()) if LINE in results.schema.names else min(made, len(lines)))
        last = _numbered(cast(pl.DataFrame, pl.from_arrow(results.schema.empty_table())), lines, keys)
        yield Rows(last, unread, added=made + dropped - len(lines), dropped=dropped)


def _load(
    engine: duckdb.DuckDBPyConnection, batches: Iterator[Rows], name: str, keys: Parsing, computed: set[str] | None
) -> tuple[pl.Series, pl.DataFrame]:
    """Make `file`. Returns the line of each of its rows, and the lines that were not rows."""
    lines, unread = list[pl.Series](), [NONE_UNREAD]
    for rows in batches:
        frame = rows.frame.drop(LINE)
        names = [column.partition(REPEAT)[0].strip() or f"column{place}" for place, column in enumerate(frame.columns)]
        engine.register("batch", frame.to_arrow().rename_columns(names))
        engine.execute("INSERT INTO cells FROM batch" if lines else "CREATE TABLE cells AS FROM batch")
        engine.unregister("batch")
        lines.append(rows.frame[LINE])
        unread.append(rows.unread)
    ids = {plain(column) for role in TEXT_ROLES for column in keys.columns.get(role, [role]) if role != "cycle"}
    columns = [
        _typed(engine, column, keys)
        if kind == "VARCHAR" and plain(column) not in ids and (computed is None or plain(column) in computed)
        else quoted(column)
        for column, kind, *_ in engine.execute("DESCRIBE cells").fetchall()
    ]
    engine.execute(f"CREATE TABLE file AS SELECT {', '.join(columns)}, $1::VARCHAR AS filename FROM cells", [name])
    engine.execute("DROP TABLE cells")
    return pl.concat(lines), pl.concat(unread)


def _typed(engine: duckdb.DuckDBPyConnection, column: str, keys: Parsing) -> str:
    cell = f"nullif(trim({quoted(column)}), '')"
    words = [literal(marker.lower()) for marker in keys.missing if not re.fullmatch(TYPES["DOUBLE"], marker)]
    cell = f"CASE WHEN lower({cell}) NOT IN ({', '.join(words)}) THEN {cell} END" if words else cell
    tests = ", ".join(
        f"bool_and(CASE WHEN regexp_full_match(cell, {literal(pattern)}) THEN try_cast(cell AS {kind}) IS NOT NULL "
        "ELSE false END)"
        for kind, pattern in TYPES.items()
    )
    [fits] = engine.execute(f"SELECT {tests} FROM (SELECT {cell} AS cell FROM cells) WHERE cell NOT NULL").fetchall()
    kind = next((kind for kind, fit in zip(TYPES, fits, strict=True) if fit), None)
    is_sure = kind and (kind != "DOUBLE" or keys.decimal != ",")
    return f"CAST({cell} AS {kind}) AS {quoted(column)}" if is_sure else quoted(column)


def _parsed(engine: duckdb.DuckDBPyConnection, query: str) -> Any:
    return json.loads(engine.execute("SELECT json_serialize_sql($1)", [query]).fetchall()[0][0])


def _row_by_row(engine: duckdb.DuckDBPyConnection, query: str) -> Any:
    """The query's syntax tree, if it is a plain SELECT from `file`."""
    tree = _parsed(engine, query)
    node = {} if tree["error"] or len(tree["statements"]) != 1 else tree["statements"][0]["node"]
    is_plain = (
        node.get("from_table", {}).get("table_name", "").lower() == "file"
        and node["aggregate_handling"] == "STANDARD_HANDLING"
        and not node["cte_map"]["map"]
        and not words_of(query) & {"distinct", "rowid", "columns"}
        and not re.search(r"(order|group)\s+by\s+(all|\d)", query, re.IGNORECASE)
    )
    return tree if is_plain else None


def _computed_with(tree: Any) -> set[str]:
    """The names that a plain query does more with than pass on. The others stay as typed: the id 1.10 is not 1.1."""
    node = tree["statements"][0]["node"]
    passed = [item for item in node["select_list"] if item["class"] == "COLUMN_REF"]
    names = _names_in(node | {"select_list": [item for item in node["select_list"] if item not in passed]})
    return names | {plain(item["column_names"][-1]) for item in passed if plain(item["alias"]) in names}


def _names_in(part: Any) -> set[str]:
    children = part.values() if isinstance(part, dict) else part if isinstance(part, list) else []
    own = part.get("column_names", []) if isinstance(part, dict) else []
    return {*map(plain, own), *(name for child in children for name in _names_in(child))}


def _with_row_ids(engine: duckdb.DuckDBPyConnection, query: str, tree: Any) -> str:
    """The query, also giving the row of `file` behind each of its rows, where there is one."""
    statements = engine.extract_statements(query)
    if len(statements) != 1 or not is_query(statements[0]):
        raise duckdb.InvalidInputException("it must be one SELECT over `file`")
    if tree is None or "rowid" in map(plain, engine.sql("FROM file").columns):
        return query
    row_id = _parsed(engine, f"SELECT rowid AS {LINE}")["statements"][0]["node"]["select_list"]
    tree["statements"][0]["node"]["select_list"] += row_id
    [(numbered,)] = engine.execute("SELECT json_deserialize_sql($1)", [json.dumps(tree)]).fetchall()
    try:
        engine.execute(f"DESCRIBE {numbered}").fetchall()
    except duckdb.BinderException:  # it aggregates
        return query
    return str(numbered)


def _numbered(frame: pl.DataFrame, lines: pl.Series, keys: Parsing) -> pl.DataFrame:
    line = lines.gather(frame[LINE]) if LINE in frame.columns else pl.lit(None, pl.UInt32)
    # Left in by SELECT *, a file's name would become a property of its questions.
    unused = [] if any("filename" in names for names in keys.columns.values()) else ["filename"]
    frame = frame.drop(LINE, *unused, strict=False)
    return frame.rename(dict(zip(frame.columns, distinct_names(frame.columns), strict=True))).with_columns(
        line.alias(LINE)
    )

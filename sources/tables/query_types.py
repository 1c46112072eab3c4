"""The types that a study's `sql` sees in a table of text."""

import re
from collections.abc import Callable
from contextlib import suppress

import duckdb
import polars as pl

from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.mapping import TEXT_ROLES
from oddsaudit.transforms.names import plain
from oddsaudit.warehouse.connections import fetch, literal, quoted

# A text column takes the first type whose pattern all of its cells fit. A leading zero marks an id, so it fits none.
TYPES = {
    "BIGINT": r"-?(0|[1-9]\d{0,17})",
    "DOUBLE": r"[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?",
    "DATE": r"\d{4}-\d\d-\d\d",
}
# Runs the query on a `file` in which one column is given by an expression.
Trial = Callable[[str, str], duckdb.DuckDBPyRelation]


def make_file(connection: duckdb.DuckDBPyConnection, name: str, keys: Parsing, computed: set[str] | None) -> None:
    """Turn the table `cells` into `file`. Where `computed` is known, no other column gets a type."""
    ids = _columns_of(keys, *(role for role in TEXT_ROLES if role != "cycle"))
    described = {column: dtype for column, dtype, *_ in connection.execute("DESCRIBE cells").fetchall()}
    dtypes = {
        column: _type_of(connection, _cell(column, keys), keys)
        for column, dtype in described.items()
        if dtype == "VARCHAR" and plain(column) not in ids and (computed is None or plain(column) in computed)
    }
    typed = {column: f"CAST({_cell(column, keys)} AS {dtype})" for column, dtype in dtypes.items() if dtype}

    def select(expressions: dict[str, str]) -> str:
        columns = ", ".join(f"{expressions.get(column, quoted(column))} AS {quoted(column)}" for column in described)
        return f"SELECT {columns}, {literal(name)} AS filename FROM cells"

    def trial(column: str, expression: str) -> duckdb.DuckDBPyRelation:
        connection.execute(f"CREATE OR REPLACE VIEW file AS {select(typed | {column: expression})}")
        return connection.sql(keys.sql or "")

    for column in [column for column, dtype in dtypes.items() if dtype == "DOUBLE"]:
        if _is_an_id(connection, column, keys, trial):
            del typed[column]
    connection.execute("DROP VIEW IF EXISTS file")
    connection.execute(f"CREATE TABLE file AS {select(typed)}")
    connection.execute("DROP TABLE cells")


def _columns_of(keys: Parsing, *roles: str) -> set[str]:
    return {plain(column) for role in roles for column in keys.columns.get(role, [role])}


def _cell(column: str, keys: Parsing) -> str:
    cell = f"nullif(trim({quoted(column)}), '')"
    words = [literal(marker.lower()) for marker in keys.missing if not re.fullmatch(TYPES["DOUBLE"], marker)]
    return f"CASE WHEN lower({cell}) NOT IN ({', '.join(words)}) THEN {cell} END" if words else cell


def _type_of(connection: duckdb.DuckDBPyConnection, cell: str, keys: Parsing) -> str | None:
    tests = ", ".join(
        f"bool_and(CASE WHEN regexp_full_match(cell, {literal(pattern)}) THEN try_cast(cell AS {dtype}) IS NOT NULL "
        "ELSE false END)"
        for dtype, pattern in TYPES.items()
    )
    [fits] = connection.execute(
        f"SELECT {tests} FROM (SELECT {cell} AS cell FROM cells) WHERE cell NOT NULL"
    ).fetchall()
    dtype = next((dtype for dtype, fit in zip(TYPES, fits, strict=True) if fit), None)
    return None if dtype == "DOUBLE" and keys.decimal == "," else dtype


def _is_an_id(connection: duckdb.DuckDBPyConnection, column: str, keys: Parsing, trial: Trial) -> bool:
    """Whether reading these decimals as numbers would change an id. The query is tried, so its shape is no matter."""
    cell = _cell(column, keys)
    number = f"CAST({cell} AS DOUBLE)"
    spellings = fetch(
        connection, f"SELECT {number} AS number, {cell} AS cell FROM (SELECT DISTINCT {quoted(column)} FROM cells)"
    )
    twins = spellings.unique().filter(pl.col("number").is_duplicated())["number"].drop_nulls()
    if twins.is_empty() and not spellings["cell"].str.contains(r"\.\d*0$|\d{15}").any():
        return False
    # With no two spellings of one number, a part of an id may stay a number, for a ladder is ordered by its strikes.
    ids = _columns_of(keys, *(TEXT_ROLES if len(twins) else ["question"]))
    if twins.is_empty() and len(ids) > 1:
        return False

    def decimal_ids(rows: duckdb.DuckDBPyRelation) -> int:
        return sum(
            plain(name) in ids and dtype == "DOUBLE" for name, dtype in zip(rows.columns, rows.types, strict=True)
        )

    with suppress(duckdb.Error):  # the query may need a number here
        if (as_numbers := decimal_ids(trial(column, number))) and decimal_ids(trial(column, cell)) < as_numbers:
            return True
    if twins.is_empty():
        return False
    # To find them inside longer ids, move the numbers by a hair and look for the long spellings that this gives.
    moved = f"{number} + 1.23456789e-11 * greatest(abs({number}), 1)"
    marks = fetch(connection, f"SELECT DISTINCT ({moved})::VARCHAR FROM cells").to_series().drop_nulls()
    with suppress(duckdb.Error):
        rows = trial(column, moved)
        parts = "".join(f", {quoted(name)}" for name in rows.columns if plain(name) in ids)
        made = rows.select(f"concat_ws(' ', ''{parts})").distinct().pl().to_series()
        return bool(made.str.contains_any(marks.to_list()).any())
    return False

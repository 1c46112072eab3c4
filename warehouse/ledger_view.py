"""The views `ledger` and `pairs`, and the narrow tables behind them."""

import duckdb
import polars as pl

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.published import PUBLISHED_LEDGER
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import LEDGER, OTHER_COLUMN, PAIRS_GRAIN, QUESTION_TABLE, Table
from oddsaudit.transforms.arrays import blank_columns
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.publishing import question_digests, question_table, stored_tables
from oddsaudit.transforms.questions import ID
from oddsaudit.warehouse.connections import connect, create_table, fetch, literal, quoted, sql

VIEWS = ("ledger", "pairs", "questions")
SERIES_ORDER = ("horizon", "price_rule", "forecaster")
HARDLY_PACKED = ("question",)  # trying costs more time than it saves room
CHECKED_ROWS = 1000  # the view treats every row alike, and the rules have checked them all


def write_ledger(connection: duckdb.DuckDBPyConnection, ledger: Ledger, study: Study, files: list[str]) -> None:
    questions = question_table(ledger.questions, study)
    digests = questions.select(ID).with_columns(question_digests(ledger, questions))
    if not (has_rows := ledger.has_rows()).all():
        questions, digests = questions.filter(has_rows), digests.filter(has_rows)
    _create(connection, questions, stored_tables(ledger, ledger.rows, study, files) | {"digests": digests})
    last = questions.head(CHECKED_ROWS).select("namespace", "question")
    checked = "FROM ledger WHERE namespace = $1 AND question <= $2 LIMIT $3"
    validate(PUBLISHED_LEDGER, fetch(connection, checked, *last.row(-1), CHECKED_ROWS))
    columns = connection.sql("FROM ledger").columns
    connection.execute(
        f"{sql('pairs')}; {sql('picks')};"
        + comments("VIEW", "questions", QUESTION_TABLE.grain, QUESTION_TABLE, questions.columns)
        + comments("VIEW", "ledger", LEDGER.grain, LEDGER, columns)
        + comments("VIEW", "pairs", PAIRS_GRAIN, LEDGER, columns)
    )


def published_rows(ledger: Ledger, rows: pl.DataFrame, study: Study, files: list[str]) -> pl.DataFrame:
    """Some of the ledger's rows as the view shows them, with no database to keep."""
    with connect() as connection:
        _create(connection, question_table(ledger.questions, study), stored_tables(ledger, rows, study, files))
        return validate(PUBLISHED_LEDGER, ledger_frame(connection, "ledger"))


def ledger_frame(connection: duckdb.DuckDBPyConnection, view: str) -> pl.DataFrame:
    """`ledger` or `pairs`, question by question. A join keeps no order of its own."""
    frame = fetch(connection, f"FROM {view}")
    order = fetch(connection, "FROM stored.series ORDER BY series")
    within = (pl.col(name).cast(pl.Enum(order[name].unique(maintain_order=True))) for name in SERIES_ORDER)
    return frame.sort("namespace", "question", *within)


def _create(connection: duckdb.DuckDBPyConnection, questions: pl.DataFrame, stored: dict[str, pl.DataFrame]) -> None:
    connection.execute("CREATE SCHEMA stored")
    _create_compactly(connection, "questions", "stored.question_rows", questions)
    _create_compactly(connection, "stored.quoted", "stored.quoted_rows", stored.pop("quoted"))
    for name, frame in stored.items():
        create_table(connection, f"stored.{name}", frame)
    connection.execute(sql("ledger"))


def _create_compactly(connection: duckdb.DuckDBPyConnection, view: str, table: str, frame: pl.DataFrame) -> None:
    """DuckDB takes as long to store a blank as a value, and longer for a word, so a view stands in for both."""
    blank = blank_columns(frame) if len(frame) else []
    kept = [frame[name] for name in frame.columns if name not in blank]  # `drop` would copy the others
    coded = [one.to_physical() if isinstance(one.dtype, pl.Enum) else one for one in kept]
    create_table(connection, table, coded, HARDLY_PACKED)
    types = connection.from_arrow(frame.clear().to_arrow()).types

    def shown(name: str, dtype: pl.DataType, kind: object) -> str:
        if name in blank:
            return f"CAST(NULL AS {kind})"
        if isinstance(dtype, pl.Enum):
            return f"[{', '.join(map(literal, dtype.categories))}][{quoted(name)} + CAST(1 AS INTEGER)]"
        return quoted(name)

    columns = (
        f"{shown(*column, kind)} AS {quoted(column[0])}"
        for column, kind in zip(frame.schema.items(), types, strict=True)
    )
    connection.execute(f"CREATE VIEW {view} AS SELECT {', '.join(columns)} FROM {table}")


def comments(kind: str, name: str, grain: str, table: Table, columns: list[str]) -> str:
    meanings = {column: definition.meaning for column, definition in table.columns.items()}
    return f"COMMENT ON {kind} {name} IS {literal(grain)};" + "".join(
        f"COMMENT ON COLUMN {name}.{quoted(column)} IS {literal(meanings.get(column, OTHER_COLUMN))};"
        for column in columns
    )

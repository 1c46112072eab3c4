"""The pandera schemas of the published tables."""

from functools import cache

import pandera.polars as pandera
import polars as pl

from oddsaudit.schemas.checks import check, column_schema
from oddsaudit.schemas.tables import LEDGER, QUESTION_TABLE, TABLES

_IS_PAIR, _Y = pl.col("status") == "scored", pl.col("y")
_NAMESPACE, _QUESTION = pl.col("namespace").to_physical(), pl.col("question")

PUBLISHED_LEDGER = column_schema(
    "the published ledger",
    LEDGER.columns,
    [
        check("a pair's y is its question's outcome", ~_IS_PAIR | (_Y == 1).eq_missing(pl.col("outcome") == "yes")),
        check("a pair's y is what its question paid", ~_IS_PAIR | (pl.col("payout") == _Y)),
    ],
)
# Its labels are Enums until they are stored, and so can hold no other word.
PUBLISHED_QUESTIONS = column_schema(
    "the table questions", {name: one for name, one in QUESTION_TABLE.columns.items() if one.dtype != pl.String}
)
# The ledger's key is a series and a question. The pairs' schema checks their numbers, and these check their names.
LEDGER_SERIES = pandera.DataFrameSchema(name="the ledger's series", unique=["forecaster", "horizon", "price_rule"])
LEDGER_QUESTIONS = pandera.DataFrameSchema(
    name="the ledger's questions",
    checks=[check("each question stands once", (_NAMESPACE.shift() < _NAMESPACE) | (_QUESTION.shift() < _QUESTION))],
)


@cache
def schema_of(table: str) -> pandera.DataFrameSchema:
    return column_schema(f"the table {table}", TABLES[table].columns, key=TABLES[table].key, is_cast=True)

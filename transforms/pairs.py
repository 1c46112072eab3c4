"""The complete-pair filter: a row is scored only if it has both a price and an outcome, and the study wants it."""

import polars as pl

from oddsaudit.schemas.checks import check, column_schema, validate
from oddsaudit.schemas.stages import COMPACT_LEDGER
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.arrays import blank_columns
from oddsaudit.transforms.sides import adjust_sides
from oddsaudit.transforms.statuses import SCORED, set_aside

HAS_PRICE, HAS_OUTCOME = pl.col("p").is_not_null(), pl.col("y").is_not_null()
IS_EXCLUDED = pl.col("exclusion").is_not_null()
# Rows are in order of series and question, so a key that rises throughout never repeats.
KEY = pl.col("series").cast(pl.Int64) * 2**32 + pl.col("question_id")

PAIRS = column_schema(
    "the pairs",
    COMPACT_LEDGER,
    [
        check("a pair has a price and an outcome", ~SCORED | (HAS_PRICE & HAS_OUTCOME)),
        check("a pending row has a price and no outcome", (pl.col("status") != "pending") | (HAS_PRICE & ~HAS_OUTCOME)),
        check("an excluded row is never scored", ~SCORED | ~IS_EXCLUDED),
        check("a series has one row for each question", KEY.diff() > 0),
    ],
)


def keep_complete_pairs(rows: pl.DataFrame, questions: pl.DataFrame, study: Study) -> pl.DataFrame:
    """The ledger's rows. Those that are not pairs stay in it, each with its reason."""
    status = set_aside(excluded=IS_EXCLUDED, pending=pl.col("outcome") == "pending")
    rows = rows.lazy().with_columns(status).select(COMPACT_LEDGER.keys()).collect()
    rows = validate(PAIRS, adjust_sides(rows, questions, study))
    # A column made by a rule takes memory even where it holds nothing; a constant takes none.
    return rows.with_columns(pl.lit(None, rows.schema[name]).alias(name) for name in blank_columns(rows))

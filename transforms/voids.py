"""Void handling: only a question that paid exactly 1 or 0 has an outcome to score. The rest are kept, and counted."""

import pandera.polars as pandera
import polars as pl

from oddsaudit.schemas.checks import check, validate
from oddsaudit.transforms.statuses import SCORED, set_aside

OUTCOME, IS_DISPUTED = pl.col("outcome"), pl.col("outcome_conflict")
IS_YES_OR_NO = ((OUTCOME == "yes") | (OUTCOME == "no")) & ~IS_DISPUTED

VOIDS = pandera.DataFrameSchema(
    name="the voids",
    checks=[
        check("a void is never scored", ~SCORED | (OUTCOME != "void")),
        check("a partial payout is never scored", ~SCORED | (OUTCOME != "partial")),
        check("a disputed outcome is never scored", ~SCORED | ~IS_DISPUTED),
        check("only a YES or a NO has a y", pl.col("y").is_not_null() == IS_YES_OR_NO),
    ],
)


def set_voids_aside(rows: pl.DataFrame) -> pl.DataFrame:
    """Also adds `y`: 1 for YES and 0 for NO."""
    status = set_aside(conflict=IS_DISPUTED, void=OUTCOME == "void", partial=OUTCOME == "partial")
    y = pl.when(IS_YES_OR_NO).then(OUTCOME == "yes").cast(pl.Int8)
    return validate(VOIDS, rows.lazy().with_columns(status, y=y))

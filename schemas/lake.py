"""The pandera schemas of what the lake stores."""

import polars as pl

from oddsaudit.schemas.checks import check, column_schema
from oddsaudit.schemas.stages import QUESTIONS, QUOTES, REJECTS, RESOLUTIONS

LAKE = {
    "quotes": column_schema(
        "the lake's quotes",
        QUOTES,
        # The search for a pick relies on this.
        [check("a timeline is in time order", (pl.col("time").diff() >= 0) | (pl.col("timeline").diff() > 0))],
    ),
    "questions": column_schema("the lake's questions", QUESTIONS),
    "resolutions": column_schema("the lake's resolutions", RESOLUTIONS),
    "rejects": column_schema("the lake's rejects", REJECTS),
}

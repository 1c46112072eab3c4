"""The pandera schemas of what the lake stores."""

import polars as pl

from oddsaudit.schemas.checks import check, column_schema
from oddsaudit.schemas.stages import QUESTIONS, QUOTES, REJECTS, RESOLUTIONS

TIME, TIMELINE = pl.col("time"), pl.col("timeline")
LAKE = {
    "quotes": column_schema("the lake's quotes", QUOTES),
    "chunks": column_schema(
        "the lake's chunks",
        {},
        # The search for a pick relies on this.
        [check("a timeline is in time order", (TIME.shift() <= TIME) | (TIMELINE.shift() < TIMELINE))],
    ),
    "questions": column_schema("the lake's questions", QUESTIONS),
    "resolutions": column_schema("the lake's resolutions", RESOLUTIONS),
    "rejects": column_schema("the lake's rejects", REJECTS),
}

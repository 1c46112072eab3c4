"""A ledger row's status. Every row starts as a pair, and each rule sets some aside."""

import polars as pl

from oddsaudit.schemas.columns import STATUS
from oddsaudit.schemas.units import STATUSES

SCORED = pl.col("status") == "scored"
PRICED = pl.col("status") >= pl.lit("pending", STATUS)  # or scored. With a bare word, polars would compare text.


def set_aside(**conditions: pl.Expr) -> pl.Expr:
    """`status`, given a condition for each of some statuses. Where several apply, the first in STATUSES wins."""
    reasons = [
        pl.when(conditions[name], pl.col("status") > pl.lit(name, STATUS)).then(pl.lit(name, STATUS))
        for name in STATUSES
        if name in conditions
    ]
    return pl.coalesce(*reasons, "status").alias("status")

"""A table of results in its published form."""

import polars as pl

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.published import schema_of
from oddsaudit.schemas.tables import TABLES
from oddsaudit.schemas.units import WEIGHTINGS
from oddsaudit.transforms.ledger import Ledger


def finish_table(name: str, frames: list[pl.DataFrame], ledger: Ledger) -> pl.DataFrame:
    """A table with its published columns and types, in the study's order, and checked."""
    table = TABLES[name]
    frame = pl.concat(frames, how="diagonal_relaxed")
    frame = frame.select(
        (pl.col(own) if own in frame else pl.lit(None)).cast(column.dtype).alias(own)
        for own, column in table.columns.items()
    )
    orders = {name: ledger.series[name].unique(maintain_order=True) for name in ("forecaster", "horizon", "price_rule")}
    if name == "average_brier":  # its horizons are ranges
        orders["horizon"] = frame["horizon"].unique(maintain_order=True)
    orders |= {"weighting": pl.Series(WEIGHTINGS)} | dict.fromkeys(
        ("forecaster_a", "forecaster_b"), orders["forecaster"]
    )
    if table.key:
        frame = frame.sort(pl.col(key).cast(pl.Enum(orders[key])) if key in orders else key for key in table.key)
    return validate(schema_of(name), frame)

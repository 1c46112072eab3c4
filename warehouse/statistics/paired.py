"""The paired difference in Brier between two prices for the same outcomes, and the verdict on it."""

import polars as pl

from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.bias import FEWEST_EVENTS
from oddsaudit.warehouse.statistics.calculator import calculate, resolved

SIGN = (pl.col("brier_diff_lo") > 0).cast(pl.Int8) - (pl.col("brier_diff_hi") < 0).cast(pl.Int8)


def paired_figures(paired: pl.DataFrame) -> pl.DataFrame:
    """One row for each cell with pairs. `paired` has `cell`, `cluster`, `p_a`, `p_b`, `gap`, and `y` unless pending."""
    paired = paired.cast({"cell": pl.Int64})
    figures = calculate(sql("comparison"), paired=resolved(paired)).with_columns(sign=SIGN)
    pending = paired.filter(pl.col("y").is_null()).group_by("cell").agg(pending=pl.len().cast(pl.Int64))
    figures = figures.join(pending, on="cell", how="left").with_columns(pl.col("pending").fill_null(0))

    # YES tends to resolve first, which flatters whichever prices are higher. So, as for a bias, the verdict must hold
    # even if every pending question goes against it.
    at_risk = figures.filter(pl.col("sign") != 0, pl.col("pending") > 0).select("cell", "sign")
    undone: list[int] = []
    if len(at_risk):
        against = ((pl.col("p_a") < pl.col("p_b")) == (pl.col("sign") < 0)).cast(pl.Int8)
        worst = paired.join(at_risk, on="cell", maintain_order="left").with_columns(pl.col("y").fill_null(against))
        after = calculate(sql("comparison"), paired=worst).join(at_risk, on="cell")
        undone = after.filter(pl.col("sign") != SIGN)["cell"].to_list()
    return figures.with_columns(
        verdict=pl.when(pl.col("effective_events") < FEWEST_EVENTS).then(pl.lit("too_few_events"))
        .when(pl.col("sign") == 0).then(pl.lit("not_detected"))
        .when(pl.col("cell").is_in(undone)).then(pl.lit("awaiting_outcomes"))
        .when(pl.col("sign") < 0).then(pl.lit("better"))
        .otherwise(pl.lit("worse"))
    )  # fmt: skip

"""Bias, overconfidence and Brier for each cell, and the verdict on the bias."""

import numpy as np
import polars as pl
from scipy.special import stdtr

from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate, resolved
from oddsaudit.warehouse.statistics.sums import (
    CALIBRATION_SUMS,
    cluster_sums,
    event_sums,
    split_cells,
    with_event_weighting,
)

LEVEL = 0.05
FEWEST_EVENTS = 10
SUMS = (*CALIBRATION_SUMS, "overreach", "sided", "squared_error", "squared_swing", "log_loss", "certain_misses")
RARITY_SUMS = ("surprises", "fair_observed", "fair_together", "fair_squared")
PENDING_SUMS = (*CALIBRATION_SUMS, "open", "least_squared", "most_squared")


def bias_figures(pairs: pl.DataFrame) -> pl.DataFrame:
    """One row for each cell and weighting that has pairs. `with_verdicts` completes it."""
    pairs = pairs.select("cell", "cluster", "event", "p", "y", "volume", "date")
    scored = resolved(pairs)
    events = event_sums(scored, (*SUMS, *RARITY_SUMS))
    figures = calculate(sql("bias"), sums=cluster_sums(events))
    figures = figures.with_columns(p_value=_two_sided(figures["t"], figures["freedom"]))
    figures = figures.join(_pending(figures, events, pairs.filter(pl.col("y").is_null())), on="cell", how="left")
    is_undone = pl.col("worst_t") * pl.col("t") <= 0
    figures = split_cells(figures).with_columns(
        pl.col("pending").fill_null(0),
        pl.col("bias_min_pp", "bias_max_pp").fill_null(pl.col("bias_pp")),
        pl.col("brier_min", "brier_max").fill_null(pl.col("brier")),
        worst_p=pl.when(is_undone).then(1.0).otherwise(pl.max_horizontal("worst_p", "p_value")),
        by_volume=pl.col("weighting") == "volume",
    )
    dates = pl.concat([_dates(scored, False), _dates(scored.filter(pl.col("volume") > 0), True)])
    return figures.join(dates, on=["cell", "by_volume"], how="left")


def _dates(pairs: pl.DataFrame, by_volume: bool) -> pl.DataFrame:
    date = pl.col("date")
    days = pairs.group_by(pl.col("cell").cast(pl.Int64)).agg(
        first_date=date.min(), last_date=date.max(), days=date.n_unique() - date.is_null().any()
    )
    return days.with_columns(by_volume=by_volume)


def _pending(figures: pl.DataFrame, events: pl.DataFrame, waiting: pl.DataFrame) -> pl.DataFrame:
    """For the cells with pending questions: the bounds, and the test of the bias if they all go against it."""
    columns = ("bias_min_pp", "bias_max_pp", "brier_min", "brier_max", "worst_t", "worst_p")
    nothing = pl.DataFrame(schema={"cell": pl.Int64, "pending": pl.Int64} | dict.fromkeys(columns, pl.Float64))
    if waiting.is_empty():
        return nothing
    unsettled = event_sums(waiting, PENDING_SUMS).with_columns(yes=0.0, pending="n")
    settled = events.filter(pl.col("cell").is_in(unsettled["cell"].unique().implode())).with_columns(
        open=0.0, least_squared="squared_error", most_squared="squared_error", pending=pl.lit(0, pl.Int64)
    )
    sums = with_event_weighting(pl.concat([settled.select(unsettled.columns), unsettled]), is_one_row_each=False)
    bounds = calculate(sql("pending_bounds"), sums=sums)

    # YES goes against a finding that YES is overpriced.
    against = figures.filter(pl.col("p_value") < LEVEL).select("cell", against=(pl.col("t") > 0).cast(pl.Int8))
    if len(against):
        worst = calculate(sql("worst_case"), sums=sums.join(against, on="cell", maintain_order="left"))
        worst = worst.select("cell", "worst_t", worst_p=_two_sided(worst["worst_t"], worst["worst_freedom"]))
        bounds = bounds.join(worst, on="cell", how="left")
    return pl.concat([nothing, bounds], how="diagonal")


def _two_sided(t: pl.Series, freedom: pl.Series) -> pl.Series:
    return pl.Series(2 * stdtr(freedom.to_numpy(), -np.abs(t.to_numpy())), dtype=pl.Float64).fill_nan(None)


def with_verdicts(figures: pl.DataFrame, family: str) -> pl.DataFrame:
    """Add `verdict`. Cells with the same `family` and weighting were looked at together, so Holm corrects them."""
    within = (family, "weighting")
    for name in ("worst_p", "p_value"):
        still_to_test = pl.len().over(within) - pl.int_range(pl.len()).over(within)
        figures = (
            figures.sort(name, "cell", nulls_last=True)
            .with_columns(pl.col(name) * still_to_test)
            .with_columns(pl.col(name).cum_max().over(within).clip(upper_bound=1))
        )
    return figures.with_columns(
        verdict=pl.when(pl.col("effective_events") < FEWEST_EVENTS).then(pl.lit("too_few_events"))
        .when(pl.col("p_value") >= LEVEL).then(pl.lit("not_detected"))
        .when(pl.col("worst_p") >= LEVEL).then(pl.lit("awaiting_outcomes"))
        .when(pl.col("bias_pp") > 0).then(pl.lit("too_high"))
        .otherwise(pl.lit("too_low"))
    )  # fmt: skip

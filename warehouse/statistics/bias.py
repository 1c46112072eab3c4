"""Bias, overconfidence and Brier for each cell, and the verdict on the bias."""

import numpy as np
import polars as pl
from scipy.special import stdtr

from oddsaudit.warehouse.engine import sql
from oddsaudit.warehouse.statistics.calculator import calculate, resolved, weigh, weightings_of

LEVEL = 0.05
FEWEST_EVENTS = 10
WORST_CASE = "SELECT cell, estimate / standard_error AS worst_t, freedom AS worst_freedom FROM mean_interval('errors')"


def bias_figures(pairs: pl.DataFrame) -> pl.DataFrame:
    """One row for each cell and weighting that has pairs. `with_verdicts` completes it."""
    pairs = pairs.select("cell", "cluster", "event", "p", "y", "volume", "date")
    scored = resolved(pairs)
    waiting = pairs.filter(pl.col("cell").is_in(pairs.filter(pl.col("y").is_null())["cell"].unique().implode()))
    return pl.concat(_figures(scored, waiting, weighting) for weighting in weightings_of(pairs))


def _figures(scored: pl.DataFrame, waiting: pl.DataFrame, weighting: str) -> pl.DataFrame:
    figures = calculate(sql("bias"), weighted=weigh(scored, weighting))
    figures = figures.with_columns(p_value=_two_sided(figures["t"], figures["freedom"]))
    waiting = weigh(waiting, weighting)
    bounds = calculate(sql("pending_bounds"), weighted=waiting)

    # A bias must hold even if every pending question goes against it: YES where YES looks overpriced.
    against = figures.filter(pl.col("p_value") < LEVEL).select("cell", against=(pl.col("t") > 0).cast(pl.Int8))
    undone = waiting.join(against, on="cell", maintain_order="left").with_columns(
        pl.col("y").fill_null(pl.col("against"))
    )
    worst = calculate(WORST_CASE, weighted=undone)
    worst = worst.with_columns(worst_p=_two_sided(worst["worst_t"], worst["worst_freedom"]))

    return (
        figures.join(bounds, on="cell", how="left")
        .join(worst, on="cell", how="left")
        .with_columns(
            pl.col("pending").fill_null(0),
            pl.col("bias_min_pp", "bias_max_pp").fill_null(pl.col("bias_pp")),
            pl.col("brier_min", "brier_max").fill_null(pl.col("brier")),
            worst_p=pl.when(pl.col("worst_t") * pl.col("t") <= 0)
            .then(1.0)
            .otherwise(pl.max_horizontal("worst_p", "p_value")),
            weighting=pl.lit(weighting),
        )
    )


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

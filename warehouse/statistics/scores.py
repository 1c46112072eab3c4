"""Scores of more than one pair: a question's over a range of horizons, and an event's over its answers."""

import numpy as np
import polars as pl

from oddsaudit.transforms.questions import ID
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate
from oddsaudit.warehouse.statistics.means import own_intervals
from oddsaudit.warehouse.statistics.samples import run_starts


def score_columns(name: str) -> list[pl.Expr]:
    """A score and its interval from `own_intervals`. No score is below 0."""
    return [pl.col("estimate").alias(name), pl.col("lo", "hi").clip(lower_bound=0).name.prefix(f"{name}_")]


def average_figures(scored: pl.DataFrame, of_question: pl.DataFrame) -> pl.DataFrame:
    """One row for each `series` of some scored ledger rows, in which all of a range's horizons share one series."""
    means = calculate(sql("average_brier"), scored=scored)
    groups = of_question.select("cluster", cancels=pl.col("answers") > 0)[means[ID]]
    found = own_intervals(means.hstack(groups).with_columns(pool="series", w=1.0))
    found = found.select("n", "events", "effective_events", *score_columns("brier"), series="cell")
    points = means.group_by("series").agg(pl.sum("points"))
    return found.join(points, on="series").with_columns(pl.col("brier_hi").clip(upper_bound=1))


def event_figures(pairs: pl.DataFrame) -> pl.DataFrame:
    """One row for each series that scored every answer of an event with one winner. `pairs` have a `place`."""
    pairs = pairs.filter(pl.col("answers") > 0, pl.col("y").is_not_null())
    starts = run_starts(pairs, ("series", "event"))
    sizes = np.diff(starts, append=len(pairs))
    winners = np.add.reduceat(pairs["y"].to_numpy().astype(np.intp), starts)
    pairs = pairs.filter(pl.Series(np.repeat((sizes == pairs["answers"].to_numpy()[starts]) & (winners == 1), sizes)))
    found = own_intervals(pairs, "event_scores").with_columns(series=(pl.col("cell") // 2).cast(pl.UInt32))
    is_ranked = pl.col("cell") % 2 == 1
    query = "SELECT series, count(*) AS events, avg(ln(1 / p)) AS log_loss FROM winners GROUP BY series"
    return (
        calculate(query, winners=pairs.filter(y=1))
        .join(found.filter(~is_ranked).select("series", *score_columns("brier")), on="series")
        .join(found.filter(is_ranked).select("series", *score_columns("rps")), on="series", how="left")
    )

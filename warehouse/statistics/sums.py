"""Sums for each event, from which every mean and interval follows. The pairs are passed over once for all of them."""

from collections.abc import Sequence

import polars as pl

from oddsaudit.schemas.units import WEIGHTINGS
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate, weigh, weightings_of

KEYS = ("cell", "event", "cluster")
COUNTS = ("n", "pending", "certain_misses", "surprises")
VARIANCES = "^fair.*$"  # these hold the square of the weight
CALIBRATION_SUMS = ("n", "weight", "price", "yes", "fair")


def event_sums(pairs: pl.DataFrame, sums: Sequence[str]) -> pl.DataFrame:
    """Equally weighted sums and, where there are volumes, volume-weighted ones. `cell` now holds the weighting too."""
    query = f"SELECT {', '.join((*KEYS, *sums))} FROM ({sql('event_sums')})"
    return pl.concat(
        calculate(query, pairs=weigh(pairs, weighting).select(*KEYS, "p", "y", "w")).with_columns(
            pl.col("cell").cast(pl.Int64) * len(WEIGHTINGS) + WEIGHTINGS.index(weighting)
        )
        for weighting in weightings_of(pairs)
        if weighting != "event"
    )


def with_event_weighting(events: pl.DataFrame, is_one_row_each: bool) -> pl.DataFrame:
    """Add the sums under which each event counts once: the equally weighted ones, divided by the event's size."""
    equal = events.filter(pl.col("cell") % len(WEIGHTINGS) == WEIGHTINGS.index("equal"))
    size = pl.col("n") if is_one_row_each else pl.col("n").sum().over("cell", "event")
    scaled = equal.with_columns(size=size).with_columns(
        pl.exclude(*KEYS, *COUNTS, VARIANCES, "size") / pl.col("size"),
        pl.col(VARIANCES) / pl.col("size") ** 2,
        pl.col("cell") + WEIGHTINGS.index("event"),
    )
    return pl.concat([events, scaled.drop("size")])


def cluster_sums(events: pl.DataFrame) -> pl.DataFrame:
    """One row for each cell, weighting and cluster."""
    if events["event"].equals(events["cluster"]):
        return with_event_weighting(events, is_one_row_each=True)
    query = "SELECT cell, cluster, sum(COLUMNS(* EXCLUDE (cell, event, cluster))) FROM events GROUP BY cell, cluster"
    return calculate(query, events=with_event_weighting(events, is_one_row_each=False).cast({"n": pl.Float64}))


def split_cells(figures: pl.DataFrame) -> pl.DataFrame:
    """Take the weighting out of `cell` again."""
    weighting = pl.lit(pl.Series(WEIGHTINGS)).gather(pl.col("cell") % len(WEIGHTINGS))
    return figures.with_columns(pl.col("cell") // len(WEIGHTINGS), weighting=weighting)

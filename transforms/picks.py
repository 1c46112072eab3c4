"""Choosing each pick: of the quotes that the lake offers at or before a cutoff, the latest."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.stages import QUOTES, filled_out
from oddsaudit.schemas.units import NEVER, PRICES
from oddsaudit.transforms.prices import QuoteType
from oddsaudit.transforms.trades import with_sweep_prices

PICKED = {name: QUOTES[name] for name in ("time", *PRICES, "file", "line")}


@dataclass(frozen=True)
class PickedQuotes:
    rows: pl.DataFrame  # PICKED, and `price_conflict` where the instant has two prices
    row_of_pick: pl.Series  # for each pick_id; null where there is no quote


@dataclass(frozen=True)
class Picks:
    """What the lake holds at each cutoff, by pick_id."""

    quotes: dict[QuoteType, PickedQuotes]
    has_quote: NDArray[np.bool_]
    volume: pl.Series | None  # traded up to the cutoff
    source_of_file: pl.Series


def latest_quotes(offers: Iterable[pl.DataFrame], pick_count: int, quote_type: QuoteType) -> PickedQuotes:
    """The latest of the quotes offered for each `pick_id`. Offer the newest first: few losers are then ever held."""
    latest = np.full(pick_count, NEVER)

    def unbeaten(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(pl.Series(frame["time"].to_numpy() >= latest[frame["pick_id"].to_numpy()]))

    winners = []
    for frame in map(unbeaten, offers):
        np.maximum.at(latest, frame["pick_id"].to_numpy(), frame["time"].to_numpy())
        winners.append(frame)
    winners = [unbeaten(frame) for frame in winners]
    rows = pl.concat([pl.DataFrame(schema={"pick_id": pl.UInt32}), *winners], how="diagonal")
    del winners
    rows = filled_out(rows, PICKED).with_columns(price_conflict=False)
    pick_id = rows["pick_id"].to_numpy()
    if (tied := pl.Series((np.bincount(pick_id, minlength=pick_count) > 1)[pick_id])).any():
        rows = pl.concat([rows.filter(~tied), _break_ties(rows.filter(tied), quote_type)])
    row_of_pick = pl.repeat(None, pick_count, dtype=pl.UInt32, eager=True)
    row_of_pick.scatter(rows["pick_id"], pl.int_range(len(rows), dtype=pl.UInt32, eager=True))
    return PickedQuotes(rows.select(*PICKED, "price_conflict"), row_of_pick)


def _break_ties(tied: pl.DataFrame, quote_type: QuoteType) -> pl.DataFrame:
    """One row for each pick whose last instant has several: the last in sequence, a sweep's mean, or a conflict."""
    if "sequence" in tied.columns:
        tied = tied.filter(pl.col("sequence").eq_missing(pl.col("sequence").max().over("pick_id")))
    tied = with_sweep_prices(tied, "pick_id") if quote_type == "trade" else tied
    price = pl.col("last") if quote_type == "trade" else pl.struct("bid", "ask")
    return (
        tied.with_columns(price_conflict=price.n_unique().over("pick_id") > 1)
        # Values come before provenance, so that the order of the rows decides nothing but the line shown.
        .sort("pick_id", "bid", "ask", "file", "line", nulls_last=True)
        .unique("pick_id", keep="first")
    )

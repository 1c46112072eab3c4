"""Choosing each pick: of the quotes that the lake offers at or before a cutoff, the latest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.stages import QUOTES, filled_out
from oddsaudit.schemas.units import NEVER, PRICES
from oddsaudit.transforms.arrays import rows_or_blanks
from oddsaudit.transforms.prices import QuoteType
from oddsaudit.transforms.trades import with_sweep_prices

PICKED = {name: QUOTES[name] for name in ("time", *PRICES, "file", "line")}


@dataclass(frozen=True)
class Picks:
    """What the lake holds at each cutoff. The arrays have a value for each pick_id."""

    has_quote: NDArray[np.bool_]
    volume: pl.Series | None  # traded up to the cutoff
    source_of_file: pl.Series
    # Each chunk's latest quotes of a type for each `entry` at a horizon. All horizons at once would fill the memory.
    offers: Callable[[int, QuoteType], pl.DataFrame]


def latest_quotes(offers: pl.DataFrame, entries: int, quote_type: QuoteType) -> pl.DataFrame:
    """A row for each entry: its latest offer, if any, with `price_conflict` where that instant has two prices."""
    offers = filled_out(offers, PICKED).rechunk().with_columns(price_conflict=False)
    entry, time = offers["entry"].to_numpy().astype(np.intp), offers["time"].to_numpy()
    latest = np.full(entries, NEVER)
    np.maximum.at(latest, entry, time)
    winners = np.flatnonzero(time == latest[entry])
    row_of_entry = np.full(entries, -1, dtype=np.int32)
    row_of_entry[entry[winners]] = winners
    if np.count_nonzero(row_of_entry >= 0) < len(winners):
        is_tied = np.bincount(entry[winners])[entry[winners]] > 1
        settled = _break_ties(offers[winners[is_tied]], quote_type)
        row_of_entry[settled["entry"].to_numpy()] = len(offers) + np.arange(len(settled))
        offers = pl.concat([offers, settled], rechunk=True)
    return rows_or_blanks(offers.select(*PICKED, "price_conflict"), row_of_entry)


def _break_ties(tied: pl.DataFrame, quote_type: QuoteType) -> pl.DataFrame:
    """One row for each pick whose last instant has several: the last in sequence, a sweep's mean, or a conflict."""
    if "sequence" in tied.columns:
        tied = tied.filter(pl.col("sequence").eq_missing(pl.col("sequence").max().over("entry")))
    tied = with_sweep_prices(tied, "entry") if quote_type == "trade" else tied
    price = pl.col("last") if quote_type == "trade" else pl.struct("bid", "ask")
    return (
        tied.with_columns(price_conflict=price.n_unique().over("entry") > 1)
        # Values come before provenance, so that the order of the rows decides nothing but the line shown.
        .sort("entry", "bid", "ask", "file", "line", nulls_last=True)
        .unique("entry", keep="first")
    )

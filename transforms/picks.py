"""Picking the last quote at or before each cutoff, by binary search in sorted runs."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.stages import QUOTES, empty, filled_out
from oddsaudit.schemas.units import ALWAYS, NEVER, PRICES, PriceRule
from oddsaudit.transforms.runs import rows_of_kind
from oddsaudit.transforms.trades import with_sweep_prices

Integers = NDArray[np.int64]
Kind = Literal["trade", "book"]
KIND_OF_RULE: dict[PriceRule, Kind] = {"last": "trade", "mid": "book", "bid": "book", "ask": "book"}
KIND = pl.Enum(["trade", "book", "volume"])


def wanted_cells(index: pl.DataFrame, cutoffs: Integers, outdated_from: Integers) -> pl.DataFrame:
    """The searches that a run can answer. `cutoffs` has a row for each series of its index, a column for each horizon.

    From `outdated_from` on, another run has a later quote of the series.
    A cutoff after a series' last row is moved back to it, so that more runs of a study ask exactly the same.
    """
    first, last = (index[name].to_numpy()[:, None] for name in ("first_time", "last_time"))
    cell = np.flatnonzero((cutoffs >= first) & (cutoffs < outdated_from[:, None]))
    series = cell // max(cutoffs.shape[1], 1)
    return pl.DataFrame(
        {
            "cell": cell.astype(np.uint32),
            "start": index["start"].to_numpy()[series].astype(np.uint32),
            "stop": index["stop"].to_numpy()[series].astype(np.uint32),
            "cutoff": np.minimum(cutoffs.ravel()[cell], last[series, 0]),
        }
    )


def outdated_times(indexes: list[pl.DataFrame], kinds: Sequence[Kind], entries: int) -> list[Integers]:
    """For each series of each run, newest run first: from when a newer run is sure to answer for it."""
    answered_from, times = np.full(entries, ALWAYS + 1), []
    for index in indexes:
        entry, is_timed = index["entry"].to_numpy(), index["horizon"].is_null().to_numpy()
        later = answered_from[entry]
        times.append(np.where(is_timed & (later > index["last_time"].to_numpy()), later, ALWAYS + 1))
        first_of_every_kind = np.maximum.reduce([index[f"first_{kind}"].to_numpy() for kind in kinds])
        answered_from[entry[is_timed]] = np.minimum(later, first_of_every_kind)[is_timed]
    return times


def search(time: Integers, start: Integers, stop: Integers, cutoff: Integers) -> Integers:
    """For each range of rows, the place just after its last row at or before the cutoff."""
    low, high = start.copy(), stop.copy()
    open_ranges = np.flatnonzero(low < high)
    while len(open_ranges):
        middle = (low[open_ranges] + high[open_ranges]) >> 1
        in_time = time[middle] <= cutoff[open_ranges]
        low[open_ranges[in_time]] = middle[in_time] + 1
        high[open_ranges[~in_time]] = middle[~in_time]
        open_ranges = open_ranges[low[open_ranges] < high[open_ranges]]
    return low


def pick_in_run(rows: pl.DataFrame, wanted: pl.DataFrame, kinds: Iterable[Kind]) -> pl.DataFrame:
    """For each wanted cell, every row of each kind at the latest instant in time, and the volume so far."""
    start, stop, cutoff = (wanted[name].to_numpy().astype(np.int64) for name in ("start", "stop", "cutoff"))
    time = rows["time"].to_numpy()
    end = search(time, start, stop, cutoff)
    found = [empty(QUOTES).select(cell=pl.lit(0, pl.UInt32), kind=pl.lit("trade", KIND)).clear()]
    for kind in kinds:
        is_kind = rows_of_kind(rows, kind)
        places = None if is_kind.all() else is_kind.arg_true().to_numpy().astype(np.int64)
        if places is None:
            asked, taken = _latest_rows(time, start, end)
        else:
            asked, taken = _latest_rows(time[places], np.searchsorted(places, start), np.searchsorted(places, end))
            taken = places[taken]
        found.append(rows[taken].with_columns(cell=wanted["cell"][asked], kind=pl.lit(kind, KIND)))
    if "volume" in rows.columns:
        known = np.append(0, np.cumsum(rows["volume"].is_not_null().to_numpy()))
        # The running sum may wrap around, but its differences are still exact.
        traded = np.append(0, np.cumsum(rows["volume"].fill_null(0).to_numpy()))
        so_far = wanted.select("cell", kind=pl.lit("volume", KIND), volume=traded[end] - traded[start])
        found.append(so_far.filter(pl.Series(known[end] > known[start])))
    return pl.concat(found, how="diagonal")


def first_quotes(rows: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
    """For each wanted cell that has one, the `time` of the first quote later than `after` and not past the cutoff."""
    places = rows_of_kind(rows, "quote").arg_true().to_numpy()
    time = rows["time"].to_numpy()[places]
    start, stop = (np.searchsorted(places, wanted[name].to_numpy()) for name in ("start", "stop"))
    first, end = (search(time, start, stop, wanted[name].to_numpy()) for name in ("after", "cutoff"))
    return pl.DataFrame({"cell": wanted["cell"].filter(first < end), "time": time[first[first < end]]})


def _latest_rows(time: Integers, start: Integers, end: Integers) -> tuple[Integers, Integers]:
    """Which range, and which row, for all the rows that share the last instant of each range."""
    asked = np.flatnonzero(end > start)
    start, end = start[asked], end[asked]
    first = end - 1
    tied = np.flatnonzero((first > start) & (time[first - 1] == time[first]))
    first[tied] = search(time, start[tied], end[tied], time[first[tied]] - 1)
    return np.repeat(asked, end - first), spans(first, end)


def spans(start: Integers, stop: Integers) -> Integers:
    """All the places in the ranges, one range after another."""
    sizes = stop - start
    places: Integers = np.arange(sizes.sum()) + np.repeat(start - (np.cumsum(sizes) - sizes), sizes)
    return places


def latest_picks(candidates: Iterable[pl.DataFrame], slots: int, kind: Kind) -> pl.DataFrame:
    """One row a slot, from the candidates of every run, with `conflict` where the latest instant has two prices.

    Given the newest runs first, few candidates are ever held that do not win, so memory follows the ledger.
    """
    latest = np.full(slots, NEVER)

    def unbeaten(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(pl.Series(frame["time"].to_numpy() >= latest[frame["slot"].to_numpy()]))

    winners = []
    for frame in map(unbeaten, candidates):
        np.maximum.at(latest, frame["slot"].to_numpy(), frame["time"].to_numpy())
        winners.append(frame)
    winners = [unbeaten(frame) for frame in winners]
    picks = pl.concat([pl.DataFrame(schema={"slot": pl.UInt32}), *winners], how="diagonal")
    del winners
    picks = filled_out(picks, {name: QUOTES[name] for name in ("time", *PRICES, "file", "line")})
    picks = picks.with_columns(conflict=False)
    slot = picks["slot"].to_numpy()
    tied = pl.Series((np.bincount(slot, minlength=slots) > 1)[slot])
    return pl.concat([picks.filter(~tied), _break_ties(picks.filter(tied), kind)]) if tied.any() else picks


def _break_ties(tied: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    if "sequence" in tied.columns:
        tied = tied.filter(pl.col("sequence").eq_missing(pl.col("sequence").max().over("slot")))
    tied = with_sweep_prices(tied, "slot") if kind == "trade" else tied
    price = pl.col("last") if kind == "trade" else pl.struct("bid", "ask")
    return (
        tied.with_columns(conflict=price.n_unique().over("slot") > 1)
        # Values come before provenance, so that the order of the rows decides nothing but the line shown.
        .sort("slot", "bid", "ask", "file", "line", nulls_last=True)
        .unique("slot", keep="first")
    )

"""Finding the quotes at many cutoffs in one sorted chunk, by binary search."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from oddsaudit.schemas.units import ALWAYS
from oddsaudit.transforms.arrays import Integers, spans
from oddsaudit.transforms.prices import QuoteType
from oddsaudit.warehouse.chunks import rows_of_type

PLACE = ("timeline", "horizon")  # what a lookup, or its answer, is for


def lookups_in(index: pl.DataFrame, cutoffs: Integers, superseded_from: Integers) -> pl.DataFrame:
    """The searches to make in a chunk. `cutoffs` has a row for each of its timelines and a column for each horizon.

    A cutoff after a timeline's last row is moved back to it, so that later nights ask the same and find it cached.
    """
    first, last = (index[name].to_numpy() for name in ("first_time", "last_time"))
    horizon, timeline = np.nonzero((first <= cutoffs.T) & (superseded_from > cutoffs.T))
    return pl.DataFrame(
        {
            "timeline": timeline.astype(np.uint32),
            "horizon": horizon.astype(np.uint16),
            "start": index["start"].to_numpy()[timeline],
            "stop": index["stop"].to_numpy()[timeline],
            "cutoff": np.minimum(cutoffs[timeline, horizon], last[timeline]),
        }
    )


def superseded_times(indexes: list[pl.DataFrame], quote_types: Sequence[QuoteType], entries: int) -> list[Integers]:
    """For each timeline of each chunk, newest chunk first: the time after which a newer chunk holds a later quote."""
    newer_from, times = np.full(entries, ALWAYS + 1), []
    for index in indexes:
        entry, is_timed = index["entry"].to_numpy(), index["horizon"].is_null().to_numpy()
        later = newer_from[entry]
        times.append(np.where(is_timed & (later > index["last_time"].to_numpy()), later, ALWAYS + 1))
        first_of_every_type = np.maximum.reduce([index[f"first_{name}"].to_numpy() for name in quote_types])
        newer_from[entry[is_timed]] = np.minimum(later, first_of_every_type)[is_timed]
    return times


def _bisect(time: Integers, start: Integers, stop: Integers, cutoff: Integers) -> Integers:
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


def search_chunk(rows: pl.DataFrame, lookups: pl.DataFrame, quote_types: Iterable[QuoteType]) -> list[pl.DataFrame]:
    """A frame for each type, with every row at each lookup's latest instant in time; and one of the volume so far."""
    start, stop, cutoff = (lookups[name].to_numpy().astype(np.int64) for name in ("start", "stop", "cutoff"))
    time = rows["time"].to_numpy()
    end = _bisect(time, start, stop, cutoff)
    found, volumes = [], lookups.select(PLACE).clear()
    for quote_type in quote_types:
        is_of_type = rows_of_type(rows, quote_type)
        places = None if is_of_type.all() else is_of_type.arg_true().to_numpy().astype(np.int64)
        if places is None:
            asked, taken = _latest_rows(time, start, end)
        else:
            asked, taken = _latest_rows(time[places], np.searchsorted(places, start), np.searchsorted(places, end))
            taken = places[taken]
        found.append(rows[taken].hstack(lookups.select(PLACE)[asked]))
    if "volume" in rows.columns:
        known = np.append(0, np.cumsum(rows["volume"].is_not_null().to_numpy()))
        # The running sum may wrap around, but its differences are still exact.
        traded = np.append(0, np.cumsum(rows["volume"].fill_null(0).to_numpy()))
        volumes = lookups.select(*PLACE, volume=traded[end] - traded[start]).filter(known[end] > known[start])
    return [*found, volumes]


def first_quotes(rows: pl.DataFrame, lookups: pl.DataFrame) -> pl.DataFrame:
    """For each lookup that has one, the `time` of the first quote later than `after` and not past the cutoff."""
    places = rows_of_type(rows, "quote").arg_true().to_numpy()
    time = rows["time"].to_numpy()[places]
    start, stop = (np.searchsorted(places, lookups[name].to_numpy()) for name in ("start", "stop"))
    first, end = (_bisect(time, start, stop, lookups[name].to_numpy()) for name in ("after", "cutoff"))
    return lookups.select(PLACE).filter(first < end).with_columns(time=time[first[first < end]])


def _latest_rows(time: Integers, start: Integers, end: Integers) -> tuple[Integers, Integers]:
    """Which range, and which row, for all the rows that share the last instant of each range."""
    asked = np.flatnonzero(end > start)
    start, end = start[asked], end[asked]
    first = end - 1
    tied = np.flatnonzero((first > start) & (time[first - 1] == time[first]))
    first[tied] = _bisect(time, start[tied], end[tied], time[first[tied]] - 1)
    return np.repeat(asked, end - first), spans(first, end)

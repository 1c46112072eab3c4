"""Sorting quotes into chunks.

A timeline is one forecaster's quotes on one question. A chunk holds each timeline's rows together in time order, and
its index has a row for each timeline.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.units import ALWAYS, HOUR, NEVER
from oddsaudit.transforms.arrays import in_runs, numbered, rises
from oddsaudit.transforms.trades import is_repeat

TYPES = ("quote", "trade", "book")
TIMELINE_KEYS = ("forecaster", "label", "question")
INDEX: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(TIMELINE_KEYS, pl.String),
    **dict.fromkeys(("start", "stop"), pl.UInt32),
    **dict.fromkeys(("first_time", "last_time", "first_quote", "first_trade", "first_book", "last_quote"), pl.Int64),
    "squared_gaps": pl.Float32,
}
# An index leaves out each of these where it equals the other, as it usually does.
USUALLY = {**{f"first_{name}": "first_time" for name in TYPES}, "last_quote": "last_time"}


def sort_chunk(quotes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows without exact duplicates and with `timeline`, a row of the index, in place of their ids; and the index.

    `first_quote`, `first_trade` and `first_book` are the times of a timeline's first row of each type.
    `squared_gaps` sums the squares of the hours between its quotes.
    """
    keys = [name for name in TIMELINE_KEYS if name in quotes.columns]
    columns = {name: quotes[name] for name in quotes.columns}
    columns["time"] = columns["time"].rechunk()
    # Rows that were saved as they came need no sorting by time.
    by_time = None if columns["time"].is_sorted() else np.argsort(columns["time"].to_numpy(), kind="stable")
    codes = [columns[name].to_physical() for name in keys]
    code = codes[0].to_numpy() if len(keys) == 1 else numbered(*codes)[0].astype(np.uint32)
    order, start = in_runs(code if by_time is None else code.take(by_time))
    order = order if by_time is None else by_time.take(order).astype(np.uint32)
    starts_timeline = np.zeros(len(order), dtype=bool)
    starts_timeline[start] = True

    ids = pl.DataFrame([columns.pop(name).gather(order[start]).cast(pl.String) for name in keys])
    rows = pl.DataFrame([_in_order(column, order) for column in columns.values()])
    del columns, codes, code, order, by_time
    repeats = _repeats(rows, starts_timeline)
    if len(repeats):
        keep = np.ones(len(rows), dtype=bool)
        keep[repeats] = False
        # The row that stays need not be the first of its kind.
        rows, starts_timeline = rows.filter(pl.Series(keep)), np.diff(np.cumsum(starts_timeline)[keep], prepend=0) > 0

    start = np.flatnonzero(starts_timeline)
    stop = np.append(start[1:], len(rows))
    time = rows["time"].to_numpy()
    firsts = {f"first_{quote_type}": _first_times(time, start, rows_of_type(rows, quote_type)) for quote_type in TYPES}
    ranges = {"start": start, "stop": stop, "first_time": time[start], "last_time": time[stop - 1]}
    pace = _pace(time, start, rows_of_type(rows, "quote"))
    index = ids.with_columns(**ranges, **firsts, **pace).cast({name: INDEX[name] for name in (*ranges, *pace)})
    index = index.drop(name for name, usual in USUALLY.items() if index[name].equals(index[usual]))
    return rows.with_columns(timeline=np.repeat(np.arange(len(start), dtype=np.int32), stop - start)), index


def _in_order(column: pl.Series, order: NDArray[np.uint32]) -> pl.Series:
    from pyarrow.compute import take  # slow to load, and `score` sorts nothing

    if not column.has_nulls():
        first: int = column[0]
        last: int = column[-1]
        if first == last and column.min() == column.max():  # as `file` often is
            return column
        if last - first == len(column) - 1 and rises(column):  # as `line` often does
            return pl.Series(column.name, order).cast(column.dtype) + first
    return pl.Series(column.name, take(column.rechunk().to_arrow(), order, boundscheck=False))


def whole_index(stored: pl.DataFrame) -> pl.DataFrame:
    """The columns that were left out share their twins' memory."""
    usual = [stored[twin].alias(name) for name, twin in USUALLY.items() if name not in stored.columns]
    return stored.hstack(usual).cast({pl.String: pl.Categorical})


def rows_of_type(rows: pl.DataFrame, quote_type: str) -> pl.Series:
    """A book has a bid or an ask. A trade has a price and a volume that is not zero. A quote has any price."""

    def has(name: str) -> pl.Series:
        return rows[name].is_not_null() if name in rows.columns else pl.repeat(False, len(rows), eager=True)

    if quote_type == "trade":
        return has("last") & rows["volume"].ne_missing(0) if "volume" in rows.columns else has("last")
    return has("bid") | has("ask") if quote_type == "book" else has("bid") | has("ask") | has("last")


def _first_times(time: NDArray[np.int64], start: NDArray[np.intp], counts: pl.Series) -> NDArray[np.int64]:
    return time[start] if counts.all() else np.minimum.reduceat(np.where(counts, time, ALWAYS + 1), start)


def _pace(time: NDArray[np.int64], start: NDArray[np.intp], is_quote: pl.Series) -> dict[str, pl.Series]:
    """When each timeline was last quoted, and how far apart its quotes are."""
    if not is_quote.all():
        time, start = time[is_quote.to_numpy()], np.searchsorted(is_quote.arg_true().to_numpy(), start)
    stop = np.append(start[1:], len(time))
    quoted = np.flatnonzero(stop > start)
    last_quote, squared_gaps = np.full(len(start), NEVER), np.zeros(len(start))
    if len(quoted):
        gaps = np.empty(len(time))
        np.subtract(time[1:], time[:-1], out=gaps[1:], dtype=np.int64, casting="unsafe")
        gaps[start[quoted]] = 0
        squared_gaps[quoted] = np.add.reduceat(np.square(gaps, out=gaps), start[quoted]) / HOUR**2
        last_quote[quoted] = time[stop[quoted] - 1]
    return {"last_quote": pl.Series(last_quote), "squared_gaps": pl.Series(squared_gaps)}


def _repeats(rows: pl.DataFrame, starts_timeline: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The places of rows that only repeat another of the same timeline and instant."""
    time = rows["time"].to_numpy()
    if not (is_tied := time[1:] == time[:-1]).any():
        return np.empty(0, np.int64)
    continues = np.append(False, is_tied & ~starts_timeline[1:])
    tied = np.flatnonzero(continues | np.roll(continues, -1))
    repeats = is_repeat(rows[tied].with_columns(instant=np.cumsum(~continues[tied])), "instant")
    return np.compress(repeats.to_numpy(), tied)

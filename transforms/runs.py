"""Sorting quotes into runs. A run holds each series' rows together in time order, with an index of their ranges."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.units import ALWAYS, PRICES

KINDS = ("quote", "trade", "book")
SERIES_KEYS = ("forecaster", "label", "question")
VALUES = (*PRICES, "volume", "sequence")
INDEX: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(SERIES_KEYS, pl.String),
    **dict.fromkeys(("start", "stop", "first_time", "last_time", *(f"first_{kind}" for kind in KINDS)), pl.Int64),
}


def sort_run(quotes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows without exact duplicates and with `series`, a row of the index, in place of their ids; and the index.

    `first_quote`, `first_trade` and `first_book` are the times of a series' first row of each kind.
    """
    keys = [name for name in SERIES_KEYS if name in quotes.columns]
    codes = [quotes[name].to_physical().fill_null(2**32 - 1).to_numpy() for name in keys]
    order = np.argsort(quotes["time"].to_numpy(), kind="stable")
    for code in reversed(codes):
        order, ordered = stably_by(code, order)
    starts_series = np.ones(len(order), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts_series[1:])
    for code in codes[1:]:
        ordered = code[order]
        starts_series[1:] |= ordered[1:] != ordered[:-1]

    ids = quotes.select(keys)[order[starts_series]].cast(pl.String)
    places = pl.Series(order.astype(np.uint32))
    del codes, order, ordered
    rows = pl.DataFrame([column.rechunk().gather(places) for column in quotes.drop(keys)])
    repeats = _repeats(rows, starts_series)
    if len(repeats):
        keep = np.ones(len(rows), dtype=bool)
        keep[repeats] = False
        rows, starts_series = rows.filter(pl.Series(keep)), starts_series[keep]

    start = np.flatnonzero(starts_series)
    stop = np.append(start[1:], len(rows))
    time = rows["time"].to_numpy()
    firsts = {f"first_{kind}": _first_times(time, start, rows_of_kind(rows, kind)) for kind in KINDS}
    ranges = {"start": start, "stop": stop, "first_time": time[start], "last_time": time[stop - 1]}
    index = ids.with_columns(**ranges, **firsts)
    rows = rows.with_columns(series=np.cumsum(starts_series, dtype=np.int32) - 1)
    return rows, pl.concat([pl.DataFrame(schema=INDEX), index], how="diagonal")


def rows_of_kind(rows: pl.DataFrame, kind: str) -> pl.Series:
    """A book has a bid or an ask. A trade has a price and a volume that is not zero. A quote has any price."""

    def has(name: str) -> pl.Series:
        return rows[name].is_not_null() if name in rows.columns else pl.repeat(False, len(rows), eager=True)

    if kind == "trade":
        return has("last") & rows["volume"].ne_missing(0) if "volume" in rows.columns else has("last")
    return has("bid") | has("ask") if kind == "book" else has("bid") | has("ask") | has("last")


def _first_times(time: NDArray[np.int64], start: NDArray[np.intp], counts: pl.Series) -> NDArray[np.int64]:
    return time[start] if counts.all() else np.minimum.reduceat(np.where(counts, time, ALWAYS + 1), start)


def stably_by(code: NDArray[np.uint32], order: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """`order` sorted by the code of each of its places, ties staying as they are; and the codes in that order."""
    # numpy sorts plain integers several times faster than it argsorts, so the place rides in the low half.
    halves = np.empty((len(order), 2), dtype="<u4")
    halves[:, 0], halves[:, 1] = np.arange(len(order), dtype=np.uint32), code[order]
    halves.view("<u8").ravel().sort()
    return order[halves[:, 0]], halves[:, 1]


def _repeats(rows: pl.DataFrame, starts_series: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The places of rows that say exactly what an earlier row of the same series and instant says."""
    time = rows["time"].to_numpy()
    continues = np.append(False, (time[1:] == time[:-1]) & ~starts_series[1:])
    tied = np.flatnonzero(continues | np.roll(continues, -1))
    values = rows.select(name for name in VALUES if name in rows.columns)[tied]
    instant = values.with_columns(instant=np.cumsum(~continues[tied]))
    is_first: NDArray[np.bool_] = instant.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    return tied[~is_first]

"""Sorting quotes into runs. A run holds each series' rows together in time order, with an index of their ranges."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.units import ALWAYS, PRICES

SERIES_KEYS = ("forecaster", "label", "question")
VALUES = (*PRICES, "volume", "sequence")
INDEX: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(SERIES_KEYS, pl.String),
    **dict.fromkeys(("start", "stop", "first_time", "last_time", "first_quote"), pl.Int64),
}


def sort_run(quotes: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows without exact duplicates and with `series`, a row of the index, in place of their ids; and the index.

    `first_quote` is the time of a series' first row that holds any price.
    """
    keys = [name for name in SERIES_KEYS if name in quotes.columns]
    codes = [quotes[name].to_physical().fill_null(2**32 - 1).to_numpy() for name in keys]
    order = np.argsort(quotes["time"].to_numpy(), kind="stable").astype(np.uint32)
    starts_series = np.zeros(len(order), dtype=bool)
    starts_series[0] = True
    for code in reversed(codes):
        order = _stably_by(code, order)
    for code in codes:
        ordered = code[order]
        starts_series[1:] |= ordered[1:] != ordered[:-1]

    ids = quotes.select(keys)[order[starts_series]].cast(pl.String)
    rows = quotes.drop(keys).rechunk()[order]
    repeats = _repeats(rows, starts_series)
    if len(repeats):
        keep = np.ones(len(rows), dtype=bool)
        keep[repeats] = False
        rows, starts_series = rows.filter(pl.Series(keep)), starts_series[keep]

    start = np.flatnonzero(starts_series)
    stop = np.append(start[1:], len(rows))
    time = rows["time"].to_numpy()
    priced = rows.select(pl.any_horizontal(pl.col(set(PRICES) & set(rows.columns)).is_not_null())).to_series()
    first_quote = time[start] if priced.all() else np.minimum.reduceat(np.where(priced, time, ALWAYS + 1), start)
    ranges = {"start": start, "stop": stop, "first_time": time[start], "last_time": time[stop - 1]}
    index = ids.with_columns(**ranges, first_quote=first_quote)
    rows = rows.with_columns(series=np.cumsum(starts_series, dtype=np.int32) - 1)
    return rows, pl.concat([pl.DataFrame(schema=INDEX), index], how="diagonal")


def _stably_by(code: NDArray[np.uint32], order: NDArray[np.uint32]) -> NDArray[np.uint32]:
    # numpy sorts plain integers several times faster than it argsorts, so the place rides in the low half.
    packed = code[order].astype(np.uint64)
    packed <<= 32
    packed |= np.arange(len(order), dtype=np.uint32)
    packed.sort()
    return order[packed.astype(np.uint32)]


def _repeats(rows: pl.DataFrame, starts_series: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The places of rows that say exactly what an earlier row of the same series and instant says."""
    time = rows["time"].to_numpy()
    continues = np.append(False, (time[1:] == time[:-1]) & ~starts_series[1:])
    tied = np.flatnonzero(continues | np.roll(continues, -1))
    values = rows.select(name for name in VALUES if name in rows.columns)[tied]
    instant = values.with_columns(instant=np.cumsum(~continues[tied]))
    is_first: NDArray[np.bool_] = instant.select(pl.struct(pl.all()).is_first_distinct()).to_series().to_numpy()
    return tied[~is_first]

"""Running the statistics' SQL on frames of pairs.

A frame of pairs has `cell` (the row of the result that a pair belongs to), `cluster`, `event`, `p` in billionths,
`y` (null while pending), `volume` and `date`.
"""

import threading
from collections.abc import Iterator
from functools import cache

import duckdb
import numpy as np
import polars as pl
from scipy.special import stdtrit

from oddsaudit.warehouse.connections import connect, fetch, sql

_thread = threading.local()


@cache
def interval_macros() -> str:
    """SQL that defines `t975` and `mean_interval`.

    DuckDB has no t quantile, so `t975` is a Chebyshev series in 1/df fitted to scipy's. From one degree of freedom
    up, it agrees to ten digits.
    """
    fit = np.polynomial.Chebyshev.interpolate(lambda z: np.log(stdtrit(2 / (z + 1), 0.975)), 20)
    coefficients = ", ".join(f"{coefficient:.13e}" for coefficient in fit.coef)
    terms = f"[cos(degree * acos(2e0 / freedom - 1)) FOR degree IN range({len(fit.coef)})]"
    return f"CREATE MACRO t975(freedom) AS exp(list_dot_product([{coefficients}], {terms})); {sql('mean_interval')};"


def _engine() -> duckdb.DuckDBPyConnection:
    # A float sum depends on its order. One thread over rows in a fixed order always gives the same digits,
    # so each worker has an connection of its own.
    if not hasattr(_thread, "engine"):
        _thread.engine = connect(threads=1)
        _thread.engine.execute(interval_macros())
    connection: duckdb.DuckDBPyConnection = _thread.engine
    return connection


def calculate(query: str, **frames: pl.DataFrame) -> pl.DataFrame:
    """Run a query that sees each frame under its keyword."""
    connection = _engine()
    for name, frame in frames.items():
        connection.register(name, frame.to_arrow())
    try:
        return fetch(connection, query)
    finally:
        for name in frames:
            connection.unregister(name)


def weigh(pairs: pl.DataFrame, weighting: str) -> pl.DataFrame:
    """The pairs with their weight `w`. Under volume weighting, those with no volume drop out."""
    if weighting == "volume":
        return pairs.filter(pl.col("volume") > 0).with_columns(w=pl.col("volume").cast(pl.Float64))
    return pairs.with_columns(w=1 / pl.len().over("cell", "event") if weighting == "event" else pl.lit(1.0))


def weightings_of(pairs: pl.DataFrame) -> Iterator[str]:
    yield from ("equal", "event")
    if (pairs["volume"] > 0).any():
        yield "volume"


def resolved(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.drop_nulls("y") if pairs["y"].has_nulls() else pairs

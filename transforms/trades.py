"""Rows of one instant: which of them are repeats, and what price a sweep of trades gives."""

import polars as pl

from oddsaudit.schemas.units import NO_TIME, PRICES

VALUES = (*PRICES, "volume", "sequence", "trade_id")


def is_repeat(rows: pl.DataFrame, instant: str) -> pl.Series:
    """Whether each row only says again what another says. `instant` names the column that tied rows share.

    Within a file, rows with a volume are separate fills unless all their cells agree. Across files the other cells
    prove nothing, as row numbers and download times differ, so the file with the most such fills speaks for them.
    """
    alike = [instant, *(name for name in VALUES if name in rows.columns)]
    if not {"volume", "other_cells"} <= {*rows.columns}:
        return rows.select(~pl.struct(alike).is_first_distinct()).to_series()
    other_cells = pl.when(pl.col("volume") > 0).then("other_cells")
    fullest_file = pl.col("file").filter(pl.col("fills") == pl.col("fills").max()).min().over(alike)
    return (
        rows.with_columns(is_fill=pl.struct(*alike, "file", other_cells).is_first_distinct())
        .with_columns(fills=pl.col("is_fill").sum().over(*alike, "file"))
        .select(~pl.col("is_fill") | (pl.col("file") != fullest_file))
        .to_series()
    )


def with_sweep_prices(trades: pl.DataFrame, instant: str) -> pl.DataFrame:
    """Give the trades of one instant their volume-weighted price, where every one has a volume."""
    if "volume" not in trades.columns:
        return trades
    volume = pl.col("volume").cast(pl.Int128)
    traded, paid = volume.sum().over(instant), (volume * pl.col("last")).sum().over(instant)
    is_sweep = volume.is_not_null().all().over(instant) & (pl.col("time") != NO_TIME)
    mean = ((paid + traded // 2) // traded).cast(pl.Int32)
    return trades.filter(~is_repeat(trades, instant)).with_columns(last=pl.when(is_sweep).then(mean).otherwise("last"))

"""Prices as they are stored. Most venues quote whole cents, which then pack into one byte and not four."""

from collections.abc import Iterable

import numpy as np
import polars as pl

STEPS = {10**7: np.int8, 10**6: np.int16, 10**5: np.int16}  # in billionths, each with a type that holds a price


def in_steps(rows: pl.DataFrame, names: Iterable[str]) -> tuple[pl.DataFrame, int]:
    """The rows with those of the named prices that they have in the largest step that divides them all; and it."""
    prices = [rows[name] for name in names if name in rows.columns]
    for step in STEPS:
        counted = [steps for column in prices if (steps := _counted(column, step)) is not None]
        if len(counted) == len(prices):
            return rows.with_columns(counted), step
    return rows, 1


def _counted(prices: pl.Series, step: int) -> pl.Series | None:
    """None if a price is no whole number of steps. It goes piece by piece, as each fits the processor's cache."""
    pieces = []
    for piece in (prices.fill_null(0) if prices.has_nulls() else prices).get_chunks():
        billionths = piece.to_numpy()
        if not np.array_equal((steps := billionths // step) * step, billionths):
            return None
        pieces.append(steps.astype(STEPS[step]))
    counted = pl.Series(prices.name, np.concatenate(pieces))
    return counted.set(prices.is_null(), None) if prices.has_nulls() else counted

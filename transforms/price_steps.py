"""Prices as they are stored. Most venues quote whole cents, which then pack into one byte and not four."""

from collections.abc import Iterable

import polars as pl

STEPS = {10**7: pl.Int8, 10**6: pl.Int16, 10**5: pl.Int16}  # in billionths, each with a type that holds a price


def in_steps(rows: pl.DataFrame, names: Iterable[str]) -> tuple[pl.DataFrame, int]:
    """The rows with those of the named prices that they have in the largest step that divides them all; and it."""
    prices = [rows[name] for name in names if name in rows.columns]
    for step, dtype in STEPS.items():
        counted = [column // step for column in prices]
        if all((steps * step).equals(column) for steps, column in zip(counted, prices, strict=True)):
            return rows.with_columns(steps.cast(dtype, wrap_numerical=True) for steps in counted), step
    return rows, 1

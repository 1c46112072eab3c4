"""The monitor: a test of bias that stays valid however often it is looked at.

Six imaginary bettors stake a share of their wealth on every NO, or on every YES, of each betting day. At fair prices
their mean wealth reaches 20 with a chance of at most 1 in 20, however long they go on.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.units import DAY
from oddsaudit.schemas.verdicts import ALARM_WEALTH
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate
from oddsaudit.warehouse.statistics.samples import run_starts

STAKES = np.array([0.1, 0.3, 0.9])
HALF_INVESTED_AFTER = 365  # betting days: money is kept back, so that a bias that starts late is still found


def monitor_figures(pairs: pl.DataFrame) -> pl.DataFrame:
    """One row for each series of `pairs`, which has `series`, `event`, `p`, `y`, `priced_at` and `due_at`."""
    days = calculate(sql("monitor"), pairs=pairs.with_columns(due_day=pl.col("due_at") // DAY))
    starts = run_starts(days, ["series"])
    lengths = np.diff(starts, append=len(days))
    price, yes, open_, first_quote, last_due, pending = (
        days[name].to_numpy() for name in ("price", "yes", "open", "first_quote", "last_due", "pending")
    )
    # A pending question loses both bets.
    payout = np.column_stack([(1 - yes - open_) / np.maximum(1 - price, 0.001), yes / np.maximum(price, 0.001)])
    growth = 1 - STAKES + STAKES * payout[:, :, None]

    held, bets = np.zeros((len(starts), 2, len(STAKES))), np.zeros(len(starts), dtype=np.int64)
    free_at = np.full(len(starts), np.iinfo(np.int64).min)
    for place in range(lengths.max(initial=0)):  # each bet needs the one before; all series go together
        series = np.flatnonzero(lengths > place)
        # A day is bet on only if all its prices were taken after the last bet fell due.
        series = series[first_quote[starts[series] + place] >= free_at[series]]
        day = starts[series] + place
        fresh = _unspent(bets[series]) - _unspent(bets[series] + 1)
        held[series] = np.minimum((held[series] + fresh[:, None, None]) * growth[day], 1e100)
        bets[series] += 1
        free_at[series] = last_due[day]

    on_no, on_yes = held.sum(axis=2).T
    columns = {
        "series": days["series"].gather(starts),
        "betting_days": bets,
        "pending": np.add.reduceat(pending, starts),
        "wealth": held.mean(axis=(1, 2)) + _unspent(bets),
        "leaning": np.where(on_no > on_yes, "too_high", "too_low"),
    }
    return pl.DataFrame(columns)


def _unspent(bets: NDArray[np.int64]) -> NDArray[np.float64]:
    share: NDArray[np.float64] = HALF_INVESTED_AFTER / (HALF_INVESTED_AFTER + bets)
    return share


def with_alarms(figures: pl.DataFrame) -> pl.DataFrame:
    """`figures` also has `look_ahead` and `is_overround`, either of which would sound the alarm by itself."""
    muted = pl.when("look_ahead").then(pl.lit("look_ahead")).when("is_overround").then(pl.lit("overround"))
    alarm = (pl.col("wealth") >= ALARM_WEALTH) & muted.is_null()
    return figures.with_columns(alarm=alarm, muted=muted, leaning=pl.when(alarm).then("leaning"))

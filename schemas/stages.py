"""The frames between stages: what the lake stores, and the ledger in its compact form.

Prices are integer billionths, volumes integer millionths and times integer microseconds (see `units`).
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import polars as pl

from oddsaudit.schemas.columns import ADJUSTMENT, OUTCOME, STATUS, Column
from oddsaudit.schemas.records import Counts
from oddsaudit.schemas.units import CERTAIN, NO_TIME, QUESTION_TEXTS

LATEST_TIME = 253_402_300_799_999_999  # the end of the year 9999


def _price(meaning: str) -> Column:
    return Column(pl.Int32, meaning, within=(0, CERTAIN))


def _time(meaning: str) -> Column:
    return Column(pl.Int64, meaning, within=(-LATEST_TIME, LATEST_TIME))


QUESTION = {"question": Column(pl.String, "The question's id.", nullable=False)}
ORIGIN = {
    "file": Column(pl.UInt32, "Which input, as a place in the list of inputs."),
    "line": Column(pl.UInt32, "Its line or row."),
}
SEEN_AT = {"seen_at": _time("When a venue said so. Null for a table, which has no history.")}

QUOTES = {
    "time": Column(pl.Int64, "When the prices were known; a candle's end.", False, (NO_TIME, LATEST_TIME)),
    "last": _price("The last trade, or a forecaster's probability."),
    "bid": _price("The best bid. 0 marks a book seen with no bid; null, a row that says nothing of it."),
    "ask": _price("The best ask. 1 marks a book seen with no ask; null, a row that says nothing of it."),
    "volume": Column(pl.Int64, "Traded in this row's period.", within=(0, 10**18)),
    "sequence": Column(pl.Int64, "Orders the rows of one instant: the greatest is the latest."),
    "trade_id": Column(pl.Int64, "A hash of the trade's id. Rows that differ in it are two trades, in any files."),
    "other_cells": Column(pl.Int64, "A hash of the row's other cells, which tells look-alike fills of one file apart."),
    **ORIGIN,
}
QUESTIONS = {
    **QUESTION,
    **{name: Column(pl.String, f"The question's {name}.") for name in QUESTION_TEXTS},
    "scheduled": _time("When the answer is due."),
    "scheduled_zone": Column(pl.String, "The time zone, where `scheduled` was a bare date."),
    "opened": _time("When the question opened."),
    **SEEN_AT,
    **ORIGIN,
}
RESOLUTIONS = {
    **QUESTION,
    "outcome": Column(OUTCOME, "From a venue, `pending` withdraws an earlier outcome.", nullable=False),
    "payout": _price("What a YES share paid."),
    "resolved_at": _time("When the outcome became known."),
    **SEEN_AT,
    **ORIGIN,
}
REJECTS = {**ORIGIN, "reason": Column(pl.String, "Why the row could not be read.", nullable=False)}

COMPACT_LEDGER = {
    "series": Column(pl.UInt32, "The forecaster, horizon and price rule, as a row of the series table.", False),
    "question_id": Column(pl.UInt32, "A row of the question table.", nullable=False),
    "cutoff": _time("The horizon's instant."),
    "due_at": _time("When the question may be scored."),
    "quoted_at": _time("The time of the quote taken."),
    "bid": _price("The bid in the row taken."),
    "ask": _price("The ask in the row taken."),
    "p": _price("The price read."),
    "y": Column(pl.Int8, "1 for YES, 0 for NO.", within=(0, 1)),
    "volume": Column(pl.Int64, "Traded up to the cutoff.", within=(0, 2**63 - 1)),
    "status": Column(STATUS, "The first rule that applies.", nullable=False),
    "adjustment": Column(ADJUSTMENT, "How the price was changed from the one quoted."),
    "exclusion": Column(pl.UInt16, "Which of the study's exclusions set it aside."),
    "source": Column(pl.UInt16, "Which of the study's sources."),
    **ORIGIN,
}


def empty(columns: dict[str, Column]) -> pl.DataFrame:
    return _empty(tuple((name, column.dtype) for name, column in columns.items())).clone()


@cache
def _empty(schema: tuple[tuple[str, Any], ...]) -> pl.DataFrame:
    return pl.DataFrame(schema=schema)


def filled_out(frame: pl.DataFrame, columns: dict[str, Column]) -> pl.DataFrame:
    """The frame with every one of the columns, null where it had none, then any others of its own."""
    return pl.concat([empty(columns), frame], how="diagonal")


@dataclass
class Facts:
    """What a parser made of a batch of rows. A frame may leave out any column that would be all null.

    Besides QUOTES, `quotes` has `question` and may have `forecaster` and `label` (a horizon), all Categorical.
    `questions` may have further text columns. `counts` leaves out the quotes: the lake counts them as it stores them.
    """

    quotes: pl.DataFrame = field(default_factory=pl.DataFrame)
    questions: pl.DataFrame = field(default_factory=lambda: empty(QUESTIONS))
    resolutions: pl.DataFrame = field(default_factory=lambda: empty(RESOLUTIONS))
    rejects: pl.DataFrame = field(default_factory=lambda: empty(REJECTS))
    counts: Counts = field(default_factory=Counts)
    share_of_row: pl.Series | None = None  # for each reject; a cell of a wide table is less than a row
    roles: frozenset[str] = frozenset()  # those for which the table had a column

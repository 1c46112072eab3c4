"""Reading a probability from the quote at a cutoff, and setting aside the quotes that are too old or too wide."""

from typing import Literal

import pandera.polars as pandera
import polars as pl

from oddsaudit.schemas.checks import check, validate
from oddsaudit.schemas.columns import ADJUSTMENT
from oddsaudit.schemas.horizons import Horizon, span
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, CERTAIN, DAY, NEVER, NO_TIME, PriceRule
from oddsaudit.transforms.horizons import CUTOFF, HAS_COME, days_before
from oddsaudit.transforms.statuses import SCORED, set_aside

QuoteType = Literal["trade", "book"]
QUOTE_TYPE_OF_RULE: dict[PriceRule, QuoteType] = {"last": "trade", "mid": "book", "bid": "book", "ask": "book"}

P, BID, ASK, QUOTED_AT, RULE = pl.col("p"), pl.col("bid"), pl.col("ask"), pl.col("quoted_at"), pl.col("price_rule")
PRICE_OF_RULE = {"last": pl.col("last"), "mid": (BID + ASK) // 2, "bid": BID, "ask": ASK}

PRICES = pandera.DataFrameSchema(
    name="the prices",
    checks=[
        check("no quote is later than its cutoff", QUOTED_AT <= CUTOFF),
        check("a price lies between 0 and 1", P.is_between(0, CERTAIN)),
        check("a stale quote is never scored", ~SCORED | (pl.col("oldest_fresh") <= QUOTED_AT)),
        check("a price from the book lies within it", ~SCORED | (RULE == "last") | P.is_between(BID, ASK)),
    ],
)


def read_prices(rows: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Adds `p`, by each row's price rule."""
    is_readable = HAS_COME & ~pl.col("price_conflict").fill_null(False)
    before_halt = pl.col("before_halt")
    quotes = rows.lazy().with_columns(
        pl.when(HAS_COME).then(pl.col("file", "line", "volume")),
        quoted_at=pl.when(HAS_COME, pl.col("time") != NO_TIME).then("time"),
        last=pl.when(is_readable).then("last"),
        # A bid of 0 or an ask of 1 is an empty side of the book.
        bid=pl.when(is_readable, BID > 0).then(BID),
        ask=pl.when(is_readable, ASK < CERTAIN).then(ASK),
        adjustment=pl.when(HAS_COME, before_halt.is_between(NEVER, ALWAYS, "none")).then(
            pl.lit("before_halt", ADJUSTMENT)
        ),
    )
    p = pl.coalesce(*(pl.when(rule == RULE).then(PRICE_OF_RULE[rule]) for rule in study.price), "control")
    status = set_aside(
        conflict=HAS_COME & pl.col("price_conflict"),
        no_quote=~pl.coalesce("has_quote", pl.col("control").is_not_null()),
        no_price=P.is_null(),
        stale=(pl.col("oldest_fresh") > QUOTED_AT) | (before_halt == NEVER),
        wide_spread=(RULE != "last") & ~(ASK - BID).is_between(0, _max_spread(study)),
    )
    return validate(PRICES, quotes.with_columns(p=p).with_columns(status))


def default_max_age(horizon: Horizon) -> int:
    return max(DAY, horizon.length // 10 if horizon.anchor in ("scheduled", "closed") else 0)


def max_age(study: Study, source: Source, horizon: Horizon, quote_type: str) -> int | None:
    """How old a trade or a book may be at the cutoff; None for no limit."""
    if setting := source.max_age or study.max_age:
        if setting.endswith("%"):  # of the horizon, where that is a span
            return horizon.length * int(setting[:-1]) // 100 or default_max_age(horizon)
        return None if setting == "none" else span(setting)
    if quote_type in source.standing_quotes:
        return None
    return default_max_age(horizon)


def oldest_fresh(rows: pl.DataFrame, study: Study, horizon: Horizon, rule: PriceRule) -> pl.Expr:
    """The time of the earliest quote that is not stale. Across a change of clocks, the day before is a day old."""
    oldest = pl.lit(None, pl.Int64)
    for place, source in enumerate(study.sources):
        if (age := max_age(study, source, horizon, QUOTE_TYPE_OF_RULE[rule])) is not None:
            earliest = CUTOFF - age
            if age % DAY == 0:
                earliest = pl.min_horizontal(earliest, days_before(rows, CUTOFF, age))
            oldest = pl.when(pl.col("source") == place).then(earliest).otherwise(oldest)
    return oldest


def _max_spread(study: Study) -> pl.Expr:
    spreads = [study.max_spread if source.max_spread is None else source.max_spread for source in study.sources]
    return pl.lit(pl.Series([round(spread * CERTAIN) for spread in spreads], dtype=pl.Int32)).gather(pl.col("source"))

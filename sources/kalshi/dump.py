"""The public Parquet dump of Kalshi's markets and trades."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from oddsaudit.schemas.stages import Facts
from oddsaudit.sources.kalshi import parsing
from oddsaudit.sources.venues.dump_markets import Markets
from oddsaudit.sources.venues.dumps import FETCHED_AT, Dump, DumpFile, Layout, batches_of, volume_of
from oddsaudit.sources.venues.fields import first_problem, number, price, quote_facts
from oddsaudit.transforms.cells import fingerprints

# The dump cuts off fractions of a cent and of a contract, and stores a missing price as 0.
NUMBERS = ("yes_price", "no_price", "count")
YES, NO, COUNT = map(pl.col, NUMBERS)
IS_TRUNCATED = (YES + NO == 99).fill_null(False)
HAS_NO_PRICE = (YES == 0) & ~IS_TRUNCATED
CUT_TRADES = {
    "have a truncated price, read as the middle of its cent": IS_TRUNCATED,
    "have a count of 0, read as half a contract": COUNT == 0,
    "have no price, and add only to volume": HAS_NO_PRICE,
}


class KalshiDump(Dump):
    MARKETS = Layout(
        ("ticker", "event_ticker", "status", "result", "open_time", "close_time"),
        also=("market_type", "title", "yes_sub_title", FETCHED_AT),
        times=("open_time", "close_time", FETCHED_AT),
    )
    TRADES = (Layout(("trade_id", "ticker", "count", "yes_price", "created_time"), ("no_price",), ("created_time",)),)
    MARKET_FIELDS = parsing.MARKET

    def sightings(self, rows: pl.DataFrame) -> pl.DataFrame:
        return parsing.link(parsing.market_sightings(rows))

    def trades(self, batches: Iterable[pl.DataFrame], markets: Markets, tables: Sequence[DumpFile]) -> Iterator[Facts]:
        return (_trades(rows, markets) for rows in batches)

    def remarks(self, files: Sequence[DumpFile], markets: Markets) -> list[str]:
        batches = map(_with_numbers, batches_of(files, self.TRADES[0], ("trade_id", "ticker", *NUMBERS)))
        odd = (rows.filter(pl.any_horizontal(CUT_TRADES.values())) for rows in batches)
        found = [
            rows.filter(markets.has(rows["ticker"])).select(
                pl.struct("ticker", "trade_id").hash().alias("trade"), **CUT_TRADES
            )
            for rows in odd
        ]
        counts = pl.concat(found).unique("trade").drop("trade").sum().row(0, named=True) if found else {}
        cut = "; ".join(f"{count:,} {fault}" for fault, count in counts.items() if count)
        return [f"of the dump's trades, {cut}."] if cut else []


def _with_numbers(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(number(pl.col(NUMBERS)))


def _trades(rows: pl.DataFrame, markets: Markets) -> Facts:
    rows = _with_numbers(rows).with_columns(
        last=price(pl.when(IS_TRUNCATED).then(YES + 0.5).otherwise(YES), 100),
        volume=volume_of(pl.when(COUNT == 0).then(0.5).otherwise(COUNT)),
        is_chosen=markets.has(rows["ticker"]),
    )
    last, volume, is_chosen = map(pl.col, ("last", "volume", "is_chosen"))
    problems = {
        "created_time is not a time": pl.col("created_time").is_null(),
        "yes_price is not a price in cents": last.is_null(),
        "count is not a number of contracts": volume.is_null(),
    }
    read = rows.with_columns(
        question="ticker",
        time="created_time",
        last=pl.when(~HAS_NO_PRICE).then(last),
        trade_id=pl.when(pl.col("trade_id").is_not_null()).then(fingerprints(rows.select("trade_id"))),
        problem=pl.when(is_chosen).then(first_problem(problems)),
    )
    return quote_facts(read, is_chosen)

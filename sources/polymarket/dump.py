"""The public Parquet dump of Polymarket. No column that holds a trader's address is ever read."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import cast

import polars as pl
import pyarrow.parquet as pq

from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.sources.polymarket import parsing
from oddsaudit.sources.tables.formats.files import naming
from oddsaudit.sources.venues.dump_markets import Markets
from oddsaudit.sources.venues.dumps import FETCHED_AT, Dump, DumpFile, Layout, volume_of
from oddsaudit.sources.venues.fields import first_problem, number, price, quote_facts

LOGGED = ("block_number", "log_index")
BLOCKS = Layout(("block_number", "timestamp"), times=("timestamp",))
USDC = "0"


class PolymarketDump(Dump):
    MARKETS = Layout(
        ("id", "outcomes", "outcome_prices", "clob_token_ids", "closed", "end_date"),
        also=("condition_id", "question", "slug", "active", "created_at", "market_maker_address", FETCHED_AT),
        times=("end_date", "created_at", FETCHED_AT),
    )
    TRADES = (
        Layout((*LOGGED, "maker_asset_id", "taker_asset_id", "maker_amount", "taker_amount")),
        # From before the order book.
        Layout((*LOGGED, "fpmm_address", "amount", "outcome_index", "outcome_tokens"), ("timestamp",), ("timestamp",)),
    )
    OTHERS = (BLOCKS,)
    MARKET_FIELDS = parsing.MARKET
    API_NAMES = {
        "condition_id": "conditionId",
        "outcome_prices": "outcomePrices",
        "clob_token_ids": "clobTokenIds",
        "end_date": "endDate",
        "created_at": "createdAt",
    }

    def sightings(self, rows: pl.DataFrame) -> pl.DataFrame:
        return parsing.link(parsing.market_sightings(rows.with_columns(parent=pl.col("events").list.first())))

    def aliases(self, rows: pl.DataFrame) -> pl.DataFrame:
        """What a trade names: a token, or a market maker and an outcome's place. And whether that is the NO side."""
        rows = rows.rename(self.API_NAMES, strict=False)
        maker = pl.col("market_maker_address").str.to_lowercase()
        return pl.concat(
            rows.select(asset=asset, question="id", is_no=place != parsing.YES_PLACE).drop_nulls()
            for place in (0, 1)
            for asset in (parsing.item("clobTokenIds", place), maker + f"/{place}")
        )

    def trades(self, batches: Iterable[pl.DataFrame], markets: Markets, tables: Sequence[DumpFile]) -> Iterator[Facts]:
        assets, blocks = markets.aliases.sort("question").unique("asset", keep="first"), _Blocks(tables)
        for rows in batches:
            fills = _fills(rows, assets)
            yield _trades(fills, blocks.times(fills.drop_nulls("question")["block_number"]))


class _Blocks:
    """Times of blocks. There are tens of millions, so only the files that a batch of trades needs are held."""

    def __init__(self, files: Sequence[DumpFile]) -> None:
        self.files = [file for file in files if file.layout == BLOCKS]
        self.held: dict[DumpFile, pl.DataFrame] = {}

    @cached_property
    def ranges(self) -> dict[DumpFile, tuple[int | None, int | None]]:
        ranges = {}
        for file in self.files:
            with naming(file.name):
                column = cast(pl.DataFrame, pl.from_arrow(pq.read_table(file.path, columns=["block_number"])))
            numbers = pl.col("block_number").cast(pl.UInt32, strict=False)
            ranges[file] = column.select(low=numbers.min(), high=numbers.max()).row(0)
        return ranges

    def times(self, blocks: pl.Series) -> pl.DataFrame:
        blocks = blocks.drop_nulls().unique()
        found, held = [pl.DataFrame(schema={"block_number": pl.UInt32, "block_time": pl.Int64})], {}
        for file, (low, high) in self.ranges.items():
            if low is not None and high is not None and blocks.is_between(low, high).any():
                if (times := self.held.get(file)) is None:
                    times = pl.concat(file.batches()).select(
                        pl.col("block_number").cast(pl.UInt32, strict=False), block_time="timestamp"
                    )
                held = {file: times}
                found.append(times.filter(pl.col("block_number").is_in(blocks.implode())))
        self.held = held
        return pl.concat(found).group_by("block_number").max()


def _fills(rows: pl.DataFrame, assets: pl.DataFrame) -> pl.DataFrame:
    """Trades of either age, with the question that they belong to, if it was chosen."""
    if "fpmm_address" in rows.columns:
        asset = pl.col("fpmm_address").str.to_lowercase() + "/" + pl.col("outcome_index")
        fill = {"asset": asset, "paid": pl.col("amount"), "tokens": pl.col("outcome_tokens")}
    else:
        rows = rows.with_columns(timestamp=pl.lit(None, pl.Int64))
        buys = pl.when(pl.col("maker_asset_id") == USDC)
        fill = {
            "asset": buys.then("taker_asset_id").otherwise("maker_asset_id"),
            "paid": buys.then("maker_amount").when(pl.col("taker_asset_id") == USDC).then("taker_amount"),
            "tokens": buys.then("taker_amount").otherwise("maker_amount"),
        }
    fills = rows.select("file", "line", "timestamp", pl.col(LOGGED).cast(pl.UInt32, strict=False), **fill)
    return fills.join(assets, on="asset", how="left", maintain_order="left")


def _trades(fills: pl.DataFrame, blocks: pl.DataFrame) -> Facts:
    rows = fills.join(blocks, on="block_number", how="left", maintain_order="left")
    tokens, time = number(pl.col("tokens")), pl.coalesce("timestamp", "block_time")
    own = price(number(pl.col("paid")) / tokens)
    problems = {
        "its block is not in the dump's blocks, so it has no time": time.is_null(),
        "its amounts give no price from 0 to 1": own.is_null() | (tokens <= 0),
    }
    is_chosen = pl.col("question").is_not_null()
    read = rows.with_columns(
        time=time,
        last=pl.when("is_no").then(CERTAIN - own).otherwise(own),
        volume=volume_of(tokens / 1e6),
        sequence=pl.col("block_number").cast(pl.Int64) * 2**24 + pl.col("log_index"),
        problem=pl.when(is_chosen).then(first_problem(problems)),
    )
    return quote_facts(read, is_chosen)

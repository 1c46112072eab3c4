"""The public Parquet dump of Kalshi and Polymarket. No column that holds a trader's address is ever read."""

import polars as pl

from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import CERTAIN, VOLUME_UNIT
from oddsaudit.sources.kalshi import parsing as kalshi
from oddsaudit.sources.polymarket import parsing as polymarket
from oddsaudit.sources.venues.fields import first_problem, iso_time, number, price, quote_facts
from oddsaudit.transforms.cells import LARGEST_VOLUME, fingerprints

# The columns that tell each table from the others. Then those that are also read, where a file has them.
KALSHI_MARKETS = ("ticker", "event_ticker", "status", "result", "open_time", "close_time")
KALSHI_TRADES = ("trade_id", "ticker", "count", "yes_price", "created_time")
POLYMARKET_MARKETS = ("id", "outcomes", "outcome_prices", "clob_token_ids", "closed", "end_date")
LOGGED = ("block_number", "log_index")
POLYMARKET_TRADES = (*LOGGED, "maker_asset_id", "taker_asset_id", "maker_amount", "taker_amount")
LEGACY_TRADES = (*LOGGED, "fpmm_address", "amount", "outcome_index", "outcome_tokens")
BLOCKS = ("block_number", "timestamp")
ALSO_READ: dict[tuple[str, ...], tuple[str, ...]] = {
    KALSHI_MARKETS: ("market_type", "title", "yes_sub_title", "_fetched_at"),
    KALSHI_TRADES: ("no_price",),
    POLYMARKET_MARKETS: (
        *("condition_id", "question", "slug", "active"),
        *("created_at", "market_maker_address", "_fetched_at"),
    ),
    LEGACY_TRADES: ("timestamp",),
}
GAMMA_NAMES = {
    "condition_id": "conditionId",
    "outcome_prices": "outcomePrices",
    "clob_token_ids": "clobTokenIds",
    "end_date": "endDate",
    "created_at": "createdAt",
}
TIMES = ("open_time", "close_time", "created_time", "end_date", "created_at", "timestamp", "_fetched_at")
USDC = "0"

# The dump cuts off fractions of a cent and of a contract, and stores a missing price as 0.
YES, NO, COUNT = (number(pl.col(name)) for name in ("yes_price", "no_price", "count"))
IS_TRUNCATED = (YES + NO == 99).fill_null(False)
HAS_NO_PRICE = (YES == 0) & ~IS_TRUNCATED
CUT_TRADES = {
    "have a truncated price, read as the middle of its cent": IS_TRUNCATED,
    "have a count of 0, read as half a contract": COUNT == 0,
    "have no price, and add only to volume": HAS_NO_PRICE,
}


def normalised(rows: pl.DataFrame, names: tuple[str, ...]) -> pl.DataFrame:
    """The columns as text, and the TIMES as microseconds. A time with no zone is in UTC."""

    def read(name: str) -> pl.Expr:
        column, dtype = pl.col(name), rows.schema.get(name, pl.Null())
        if dtype == pl.Null or dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            return pl.lit(None, pl.Int64 if name in TIMES else pl.String)
        if name not in TIMES:
            return column.cast(pl.String)
        if isinstance(dtype, pl.Datetime):
            return column.dt.epoch("us")
        if dtype.is_numeric():
            return (column.cast(pl.Float64) * 1e6).cast(pl.Int64, strict=False)
        return pl.coalesce(iso_time(column.cast(pl.String) + zone) for zone in ("", "Z"))

    frame = rows.select("file", "line", *(read(name).alias(name) for name in names))
    return frame.with_columns(
        pl.when(pl.col(name).is_between(1, 253_402_300_799 * 10**6)).then(name) for name in names if name in TIMES
    )


def _as_listed(rows: pl.DataFrame, blank: pl.DataFrame) -> pl.DataFrame:
    """A dump's markets in the shape of the API's, of which `blank` has the columns."""
    times = [name for name in TIMES if name in rows.columns and name != "_fetched_at"]
    spelled = pl.col(times).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    rows = rows.with_columns(spelled).rename({"_fetched_at": "fetched_at", **GAMMA_NAMES}, strict=False)
    return pl.concat([blank, rows.with_columns(pl.col("fetched_at").fill_null(0))], how="diagonal")


def kalshi_sightings(rows: pl.DataFrame, blank: pl.DataFrame) -> pl.DataFrame:
    return kalshi.market_sightings(_as_listed(rows, blank))


def polymarket_sightings(rows: pl.DataFrame, blank: pl.DataFrame) -> pl.DataFrame:
    parent = pl.col("events").list.first()
    return polymarket.market_sightings(_as_listed(rows, blank).with_columns(parent=parent))


def polymarket_assets(rows: pl.DataFrame) -> pl.DataFrame:
    """What a trade names: a token, or a market maker and an outcome's place. And whether that is the NO side."""
    rows = rows.rename(GAMMA_NAMES, strict=False)
    maker = pl.col("market_maker_address").str.to_lowercase()
    return pl.concat(
        rows.select(asset=asset, question="id", is_no=place != polymarket.YES_PLACE).drop_nulls()
        for place in (0, 1)
        for asset in (polymarket.item("clobTokenIds", place), maker + f"/{place}")
    )


def _volume(contracts: pl.Expr) -> pl.Expr:
    units = (contracts * VOLUME_UNIT).round().clip(1)
    return pl.when(contracts.is_between(0, LARGEST_VOLUME, "right")).then(units).cast(pl.Int64, strict=False)


def kalshi_trades(rows: pl.DataFrame, chosen: pl.DataFrame) -> Facts:
    last = price(pl.when(IS_TRUNCATED).then(YES + 0.5).otherwise(YES), 100)
    volume = _volume(pl.when(COUNT == 0).then(0.5).otherwise(COUNT))
    rows = rows.join(chosen.select(ticker="question", is_chosen=True), on="ticker", how="left", maintain_order="left")
    is_chosen = pl.col("is_chosen").fill_null(False)
    problems = {
        "created_time is not a time": pl.col("created_time").is_null(),
        "yes_price is not a price in cents": last.is_null(),
        "count is not a number of contracts": volume.is_null(),
    }
    read = rows.with_columns(
        question="ticker",
        time="created_time",
        last=pl.when(~HAS_NO_PRICE).then(last),
        volume=volume,
        trade_id=pl.when(pl.col("trade_id").is_not_null()).then(fingerprints(rows.select("trade_id"))),
        problem=pl.when(is_chosen).then(first_problem(problems)),
    )
    return quote_facts(read, is_chosen)


def polymarket_fills(rows: pl.DataFrame, assets: pl.DataFrame) -> pl.DataFrame:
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


def polymarket_trades(fills: pl.DataFrame, blocks: pl.DataFrame) -> Facts:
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
        volume=_volume(tokens / 1e6),
        sequence=pl.col("block_number").cast(pl.Int64) * 2**24 + pl.col("log_index"),
        problem=pl.when(is_chosen).then(first_problem(problems)),
    )
    return quote_facts(read, is_chosen)

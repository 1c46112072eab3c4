"""PredictIt's feed and chart downloads. Neither has outcomes, and none is ever guessed from a price."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.units import CERTAIN, DAY, HOUR, MINUTE
from oddsaudit.sources.tables.mapping import LINE
from oddsaudit.sources.venues import fields
from oddsaudit.sources.venues.fields import filled, first_problem, price
from oddsaudit.sources.venues.listings import as_sightings
from oddsaudit.transforms import cells
from oddsaudit.transforms.names import plain
from oddsaudit.transforms.times import from_wall_clock, instants, wall_clock

ZONE = "America/New_York"
# In the hour that the clocks repeat, the later reading never lets a price in too early.
EASTERN = Parsing(timezone=ZONE, day_first=False, repeated_hour="latest")
CLOCK_SLACK = 10 * MINUTE

PRICE_FIELDS = {"last": "lastTradePrice", "bid": "bestSellYesCost", "ask": "bestBuyYesCost"}
MARKET = fields.texts("id name timeStamp") | {
    "contracts": [fields.texts(f"id name dateEnd {' '.join(PRICE_FIELDS.values())}")]
}
FEED = {"markets": [MARKET], **MARKET}  # a response holds all markets, or is one
CHART_COLUMNS = ("contractname", "date", "closeshareprice", "tradevolume")


def feed_markets(pages: pl.DataFrame, are_saved: bool) -> pl.DataFrame:
    """A row for each market of decoded feeds, with the `time` of its prices."""
    body = pl.col("body").struct
    alone = pl.concat_list(pl.struct(body.field(*MARKET)))
    markets = (
        pages.select("file", "fetched_at", market=pl.coalesce(body.field("markets"), alone))
        .filter(pl.col("market").list.len() > 0)
        .explode("market")
        .unnest("market")
    )
    stamps = markets["timeStamp"].unique()
    times = pl.DataFrame([stamps, instants(stamps, EASTERN)["instant"].alias("time")])
    markets = markets.join(times, on="timeStamp", how="left", maintain_order="left")
    time, earlier = pl.col("time"), pl.col("time") - HOUR
    is_repeated = wall_clock(earlier, ZONE) == wall_clock(time, ZONE)
    # Our own clock tells which of the repeated hours a poll was in, and a saved feed if we read it in time.
    # Other saved feeds of those hours cannot be put in order, so they tie at the end of the second.
    return markets.with_columns(
        time=pl.when(is_repeated, time > pl.col("fetched_at") + CLOCK_SLACK).then(earlier)
        .when(is_repeated, are_saved).then(time - time % HOUR + HOUR)
        .otherwise(time)
    )  # fmt: skip


def feed_rows(markets: pl.DataFrame) -> pl.DataFrame:
    """A row for each contract. Its `line` is its place in its feed."""
    rows = (
        markets.select("file", "time", "contracts", market="id", event_name="name", size=pl.col("contracts").list.len())
        .explode("contracts", empty_as_null=True, keep_nulls=True)
        .unnest("contracts")
        .with_columns(**{role: price(pl.col(name)) for role, name in PRICE_FIELDS.items()})
    )
    unread = {
        f"{name} is not a price": pl.col(name).is_not_null() & pl.col(role).is_null()
        for role, name in PRICE_FIELDS.items()
    }
    no_id = pl.col("id").fill_null("") == ""
    return rows.with_columns(
        question="id",
        line=pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).over("file"),
        last=pl.col("last").replace(0, None),  # no trade yet
        bid=pl.col("bid").fill_null(0),
        ask=pl.col("ask").fill_null(CERTAIN),
        problem=first_problem(
            {"the contract has no id": no_id, "timeStamp is not a time": pl.col("time").is_null()} | unread
        ),
    )


def feed_sightings(rows: pl.DataFrame) -> pl.DataFrame:
    """The first and the last row of each wording of each contract."""
    wording = ("question", "market", "event_name", "name", "size", "dateEnd")
    wordings = rows.filter(pl.col("problem").is_null()).group_by(wording)
    when = pl.col("time", "file", "line")
    ends = wordings.agg(
        first=pl.struct(when).get(pl.col("time").arg_min()), last=pl.struct(when).get(pl.col("time").arg_max())
    )
    rows = pl.concat(ends.select(*wording, pl.col(end).struct.unnest()) for end in ("first", "last"))
    spelled = filled(pl.col("dateEnd")).replace(["NA", "N/A"], None)
    bare = rows.select(spelled.str.replace(r"\s*\(ET\).*$", "")).to_series()
    rows = rows.with_columns(fetched_at="time", scheduled=instants(bare, EASTERN)["instant"])
    side = pl.when(pl.col("size") > 1).then(filled(pl.col("name")))
    return as_sightings(
        rows,
        market="market",
        question="question",
        event="market",
        title=pl.concat_str(filled(pl.col("event_name")), side, separator=" ", ignore_nulls=True),
        side=side,
        scheduled="scheduled",
        note=pl.when(pl.col("scheduled").is_null()).then("Ends: " + spelled),
    )


def chart_rows(table: pl.DataFrame, market: str, file: int) -> pl.DataFrame:
    """A chart's rows are stamped with the start of their day or hour; their close is known only at its end."""
    names = {plain(name).replace("datestring", "date"): name for name in table.columns}
    if missing := [name for name in CHART_COLUMNS if name not in names]:
        raise AuditError(
            f"it is neither a PredictIt feed nor a chart download, as it has no column '{missing[0]}'. "
            'Leave it out of `path`, or read it with kind = "table".'
        )
    contract, date, close, volume = (cells.texts(table[names[name]]) for name in CHART_COLUMNS)
    rows = instants(date, EASTERN).with_columns(
        file=pl.lit(file, pl.UInt32),
        line=table[LINE],
        market=pl.lit(market),
        name=contract,
        question=cells.compound([pl.repeat(market, len(table), eager=True), contract]),
        close=close,
        last=cells.billionths(cells.numbers(close)),
        # Two downloads of one day differ where the first was made before it ended. The later has traded more.
        sequence=volume.str.replace_all(",", "").cast(pl.Float64, strict=False).cast(pl.Int64, strict=False),
    )
    start, shown = pl.col("instant"), wall_clock(pl.col("instant"), ZONE)
    is_daily = (pl.col("bare") | (shown % DAY == 0)).all()
    return rows.with_columns(
        time=pl.when(is_daily).then(from_wall_clock(shown - shown % DAY + DAY - 1, ZONE)).otherwise(start + HOUR),
        # The download spans 90 days at most, so its volumes do not add up to the market's.
        last=pl.when(pl.col("sequence").ne_missing(0) & (pl.col("last") > 0)).then("last"),
        problem=first_problem(
            {
                "ContractName is blank": pl.col("name").is_null(),
                "Date is not a time": start.is_null(),
                "CloseSharePrice is not a price": pl.col("close").is_not_null() & pl.col("last").is_null(),
            }
        ),
    )


def chart_sightings(rows: pl.DataFrame) -> pl.DataFrame:
    contracts = rows.filter(pl.col("problem").is_null()).unique("question", keep="first", maintain_order=True)
    return as_sightings(
        contracts.with_columns(fetched_at="time"),
        market="market",
        question="question",
        event="market",
        title=pl.col("market").str.replace_all("_", " ") + " " + pl.col("name"),
        side="name",
    )

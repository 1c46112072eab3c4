"""Kalshi's markets, events, series and candles."""

import polars as pl

from oddsaudit.schemas.records import Counts
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import CERTAIN, DAY
from oddsaudit.sources.kalshi.schedule import Basis, with_schedules
from oddsaudit.sources.venues import fields
from oddsaudit.sources.venues.fields import TEXT, Pages, filled, first_problem, is_true, iso_time, parameter, price
from oddsaudit.sources.venues.listings import as_sightings, is_url_safe, joined, label, labelled, route
from oddsaudit.transforms.times import SECOND

MARKETS, EVENTS, SERIES = route("/markets"), route("/events"), route("/series")
LISTING, PRICES = f"{MARKETS}|{EVENTS}|{SERIES}", route("/markets/*/candlesticks")
# Events and series are sighted too, under these prefixes, and lend their markets a series, a category and a schedule.
OF_EVENT, OF_SERIES = "/event/", "/series/"

MARKET = fields.texts(
    "ticker event_ticker market_type mve_collection_ticker title yes_sub_title rules_primary status result "
    "settlement_value_dollars settlement_value settlement_ts open_time close_time can_close_early "
    "expected_expiration_time latest_expiration_time"
)
MILESTONE = fields.texts("category start_date") | {"primary_event_tickers": [TEXT], "related_event_tickers": [TEXT]}
# Read as JSON, `close` keeps the quotation marks that tell dollars from cents.
CLOSE = {"close": "JSON", "close_dollars": TEXT}
CANDLE = fields.texts("end_period_ts volume volume_fp") | dict.fromkeys(("price", "yes_bid", "yes_ask"), CLOSE)


def sightings(pages: Pages) -> pl.DataFrame:
    series = pages.rows(SERIES, "series", fields.texts("ticker category") | {"categories": [TEXT], "tags": [TEXT]})
    series_labels = labelled(
        ("category", pl.col("category")), ("category", joined(pl.col("categories"))), ("tag", joined(pl.col("tags")))
    )
    return pl.concat(
        [
            market_sightings(pages.rows(MARKETS, "markets", MARKET)),
            event_sightings(pages),
            as_sightings(
                series.drop_nulls("ticker"),
                market=OF_SERIES + pl.col("ticker"),
                category="category",
                labels=series_labels,
            ),
        ]
    )


def event_sightings(pages: Pages) -> pl.DataFrame:
    """Only an event's own page has all of its milestones. Another's may name it beside just one."""
    events = pages.rows(EVENTS, "events", fields.texts("event_ticker series_ticker title category strike_date"))
    milestones = pages.rows(EVENTS, "milestones", MILESTONE).with_columns(start=iso_time(pl.col("start_date")))
    is_election = pl.col("category").str.to_lowercase().eq_missing("elections")
    events = events.drop_nulls("event_ticker").with_columns(is_election=is_election)
    for role in ("primary", "related"):
        linked = (
            milestones.select("file", "start", "category", event_ticker=f"{role}_event_tickers")
            .explode("event_ticker")
            .group_by("file", "event_ticker")
            .agg(pl.col("start").drop_nulls().unique().sort().alias(role), is_vote=is_election.any())
        )
        events = (
            events.join(linked, on=["file", "event_ticker"], how="left", maintain_order="left")
            .with_columns(pl.col("is_election") | pl.col("is_vote").fill_null(False))
            .drop("is_vote")
        )
    were_asked = pl.when(parameter("with_milestones") == "true")
    return as_sightings(
        events,
        market=OF_EVENT + pl.col("event_ticker"),
        title="title",
        handle="series_ticker",
        scheduled=iso_time(pl.col("strike_date")),
        is_election="is_election",
        primary_starts=were_asked.then(pl.col("primary").fill_null([])),
        related_starts=were_asked.then(pl.col("related").fill_null([])),
    )


def market_sightings(rows: pl.DataFrame) -> pl.DataFrame:
    """The schedule here is only what the market's own fields suggest. `link` decides."""
    times = ("open_time", "close_time", "expected_expiration_time", "latest_expiration_time")
    rows = rows.with_columns(iso_time(pl.col(name)).alias(name) for name in times)
    opened, closes, expected, latest = map(pl.col, times)
    ticker, result, final = pl.col("ticker"), pl.col("result"), pl.col("status").eq_missing("finalized")
    # close_time is overwritten on an early close, so it is a schedule only where there can be none.
    fixed_close = pl.when(pl.col("can_close_early") == "false").then(closes)
    is_estimate = (expected > opened).fill_null(True) & (expected < latest).fill_null(True)
    scheduled = pl.min_horizontal(fixed_close, pl.when(is_estimate).then(expected))
    paid = pl.coalesce(price(pl.col("settlement_value_dollars")), price(pl.col("settlement_value"), 100))
    outcome = result.replace_strict({"yes": "yes", "no": "no", "scalar": "partial"}, default=None)
    # A market that shuts days early does so because its answer is out, however late the payout comes.
    shut_early = pl.when(is_true("can_close_early") & (closes < expected - DAY)).then(closes)
    is_combo = filled(pl.col("mve_collection_ticker")).is_not_null() | ticker.str.starts_with("KXMVE")
    skipped = (
        pl.when(is_combo).then(pl.lit("combo"))
        .when(pl.col("market_type") != "binary").then(pl.col("market_type").str.head(40))
    )  # fmt: skip
    return as_sightings(
        rows,
        market=pl.when(is_url_safe(ticker)).then(ticker),
        question=ticker,
        title=filled(pl.col("title")),
        rules=filled(pl.col("rules_primary")),
        event=filled(pl.col("event_ticker")),
        side=filled(pl.col("yes_sub_title")),
        scheduled=scheduled,
        basis=pl.when(scheduled == fixed_close).then(pl.lit(Basis.CLOSE)).otherwise(pl.lit(Basis.ESTIMATE)),
        opened=opened,
        dated=pl.coalesce(opened, scheduled),
        dated_until=pl.max_horizontal(pl.coalesce(expected, latest), fixed_close),
        outcome=pl.when(final).then(outcome).otherwise(pl.lit("pending")),
        payout=pl.when(final).then(pl.when(result == "yes").then(CERTAIN).when(result == "no").then(0).otherwise(paid)),
        resolved_at=pl.when(final).then(pl.coalesce(shut_early, iso_time(pl.col("settlement_ts")), closes)),
        closed=final,
        labels=labelled(("ids", ticker)),
        handle=parameter("series_ticker"),
        skipped=skipped,
        problem=first_problem(
            {
                "the market has no usable ticker": ~is_url_safe(ticker),
                "it is finalized, but its result is not yes, no or scalar": skipped.is_null()
                & final
                & outcome.is_null(),
            }
        ),
    )


def link(changes: pl.DataFrame) -> pl.DataFrame:
    """The markets, each with its schedule, series (as `handle`) and category, and every label that it ever had."""

    def latest(prefix: str, key: str, **columns: str | pl.Expr) -> pl.DataFrame:
        rows = changes.filter(pl.col("market").str.starts_with(prefix))
        return rows.select(pl.col("market").str.strip_prefix(prefix).alias(key), **columns).unique(key, keep="last")

    events = latest(OF_EVENT, "event", event_title="title", event_series="handle")
    series = latest(OF_SERIES, "handle", category="category", series_labels=pl.col("labels").str.join().over("market"))
    asked_for = pl.col("handle").drop_nulls().last().over("market")
    # A ticker starts with its series', which is all that the dump has to go by.
    handle = pl.coalesce("event_series", asked_for, pl.col("market").str.extract("^([^-]+)"))
    markets = (
        changes.filter(~pl.col("market").str.starts_with("/"))
        .drop("category")
        .join(events, on="event", how="left", maintain_order="left")
        .with_columns(handle=handle, title=pl.coalesce("title", "event_title"))
        .join(series, on="handle", how="left", maintain_order="left")
        .with_columns(
            labels=pl.concat_str("labels", "series_labels", labelled(("series", pl.col("handle"))), ignore_nulls=True),
            is_election=pl.col("series_labels").str.contains(label("category", "Elections"), literal=True),
        )
    )
    return with_schedules(markets, events_in(changes)).select(changes.columns)


def events_in(changes: pl.DataFrame) -> pl.DataFrame:
    rows = changes.filter(pl.col("market").str.starts_with(OF_EVENT))
    return rows.with_columns(event=pl.col("market").str.strip_prefix(OF_EVENT))


def quotes(pages: Pages) -> Facts:
    """Volume stays unknown, as only windows are fetched. A candle with no trade gives no `last`."""
    rows = pages.rows(PRICES, "candlesticks", CANDLE)
    closes = {"last": "price", "bid": "yes_bid", "ask": "yes_ask"}
    volume = fields.number(pl.coalesce("volume_fp", "volume"))
    rows = rows.select(
        *("file", "line"),
        **{role: _close(name) for role, name in closes.items()},
        question=pl.col("request").str.extract("#(.*)$"),
        time=fields.epoch(pl.col("end_period_ts"), SECOND),
        traded=volume.ne_missing(0),
        problem=first_problem(
            {"end_period_ts is not a time": fields.epoch(pl.col("end_period_ts"), SECOND).is_null()}
            | {f"{name} is not a price": _has_close(name) & _close(name).is_null() for name in closes.values()}
        ),
    )
    # The trade gets a row of its own. One that has a book and no volume is taken for a snapshot of unknown age.
    trades = rows.filter("traded", pl.col("last").is_not_null(), pl.col("problem").is_null()).drop("bid", "ask")
    facts = fields.quote_facts(pl.concat([rows.drop("last"), trades], how="diagonal"))
    facts.counts += Counts(read=-len(trades), added=len(trades))
    return facts


def _has_close(name: str) -> pl.Expr:
    part = pl.col(name).struct
    return part.field("close_dollars").is_not_null() | (part.field("close").fill_null("null") != "null")


def _close(name: str) -> pl.Expr:
    dollars, close = pl.col(name).struct.field("close_dollars"), pl.col(name).struct.field("close")
    return pl.coalesce(price(dollars), price(close.str.extract('^"(.*)"$')), price(close.str.extract(r"^(\d+)$"), 100))

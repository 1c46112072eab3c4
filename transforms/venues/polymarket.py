"""Polymarket's markets and price history. A market is one question: its Yes, or else its first outcome."""

import polars as pl

from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.transforms.times import SECOND
from oddsaudit.transforms.venues import fields
from oddsaudit.transforms.venues.fields import TEXT, Pages, epoch, filled, first_problem, iso_time, parameter, price
from oddsaudit.transforms.venues.listings import as_sightings, is_url_safe, joined, labelled, route

MARKETS, EVENTS = route("/markets/keyset"), route("/events/keyset")
LISTING, PRICES = f"{MARKETS}|{EVENTS}", route("/prices-history")
# Tags overlap, so where a market has one of the broad ones, that is its category.
BROAD_TAGS = {"2": "Politics", "1": "Sports", "21": "Crypto"}

TAGS = [fields.texts("id slug label")]
EVENT = fields.texts("id category") | {"tags": TAGS, "series": [fields.texts("id slug")]}
OWN = fields.texts(
    "id slug conditionId question description groupItemTitle category outcomes outcomePrices clobTokenIds version "
    "closed closedTime umaEndDate umaResolutionStatus resolutionStatus endDate startDate createdAt gameStartTime "
    "sportsMarketType gameId negRiskMarketID"
) | {"positionIds": [TEXT], "tags": TAGS}
MARKET = OWN | {"events": [EVENT]}


def sightings(pages: Pages) -> pl.DataFrame:
    markets = pages.rows(MARKETS, "markets", MARKET)
    markets = markets.with_columns(parent=pl.col("events").list.first()).drop("events")
    events = pages.rows(EVENTS, "events", EVENT | {"markets": [OWN]})
    nested = (
        events.with_columns(parent=pl.struct(*EVENT))
        .drop(*EVENT)
        .explode("markets")
        .drop_nulls("markets")
        .unnest("markets")
    )
    return market_sightings(pl.concat([markets, nested.select(markets.columns)]))


def item(array: str, place: pl.Expr | int) -> pl.Expr:
    """The first, second or third item of a JSON array inside a string."""
    if isinstance(place, int):
        return pl.col(array).str.json_path_match(f"$[{place}]")
    return pl.when(place == 1).then(item(array, 1)).otherwise(item(array, 0))


YES_PLACE = item("outcomes", 1).str.to_lowercase().eq_missing("yes").cast(pl.Int8)


def market_sightings(rows: pl.DataFrame) -> pl.DataFrame:
    parent, market = pl.col("parent").struct, pl.col("id")
    rows = rows.with_columns(place=YES_PLACE).with_columns(
        name=item("outcomes", pl.col("place")),
        paid=price(item("outcomePrices", pl.col("place"))),
        other_paid=price(item("outcomePrices", 1 - pl.col("place"))),
        token=pl.when(pl.col("version") == "v2")
        .then(pl.col("positionIds").list.get(pl.col("place"), null_on_oob=True))
        .otherwise(item("clobTokenIds", pl.col("place"))),
        skipped=pl.when(item("outcomes", 2).is_not_null()).then(pl.lit("more than two outcomes")),
        has_two=item("outcomes", 1).is_not_null(),
    )
    paid, other = pl.col("paid"), pl.col("other_paid")
    undecided = pl.col("umaResolutionStatus").is_in(["requested", "proposed", "disputed"]) | pl.col(
        "resolutionStatus"
    ).is_in(["inactive", "active"])
    final = fields.is_true("closed") & ~undecided.fill_null(False) & paid.is_not_null() & other.is_not_null()
    is_void = (paid == 0) & (other == 0)
    outcome = (
        pl.when(~final).then(pl.lit("pending"))
        .when(is_void).then(pl.lit("void"))
        .when((paid == CERTAIN) & (other == 0)).then(pl.lit("yes"))
        .when((paid == 0) & (other == CERTAIN)).then(pl.lit("no"))
        .otherwise(pl.lit("partial"))
    )  # fmt: skip
    # Outside sports, gameStartTime has been set to the hour at which the news broke.
    is_game = pl.coalesce("sportsMarketType", "gameId").is_not_null()
    scheduled = pl.coalesce(pl.when(is_game).then(iso_time(pl.col("gameStartTime"))), iso_time(pl.col("endDate")))
    opened = pl.coalesce(iso_time(pl.col("startDate")), iso_time(pl.col("createdAt")))

    def each(items: pl.Expr, name: str) -> pl.Expr:
        return joined(items.list.eval(pl.element().struct.field(name)))

    tags = pl.concat_list(pl.col("tags").fill_null([]), parent.field("tags").fill_null([]))
    tag_ids = tags.list.eval(pl.element().struct.field("id"))
    category = pl.coalesce(
        filled(pl.coalesce("category", parent.field("category"))),
        *(pl.when(tag_ids.list.contains(tag)).then(pl.lit(name)) for tag, name in BROAD_TAGS.items()),
        tags.list.first().struct.field("label"),
    )
    return as_sightings(
        rows,
        market=pl.when(is_url_safe(market)).then(market),
        question=market,
        title=filled(pl.col("question")),
        rules=filled(pl.col("description")),
        event=pl.coalesce(("event " + parent.field("id")), filled(pl.col("negRiskMarketID"))),
        side=pl.when(pl.col("name").str.to_lowercase() == "yes")
        .then(filled(pl.col("groupItemTitle")))
        .otherwise("name"),
        category=category,
        scheduled=scheduled,
        opened=opened,
        dated=pl.coalesce(scheduled, opened),
        outcome=outcome,
        payout=pl.when(final & ~is_void).then(paid),
        resolved_at=pl.when(final).then(pl.coalesce(iso_time(pl.col("closedTime")), iso_time(pl.col("umaEndDate")))),
        closed=final,
        labels=labelled(
            *(("ids", pl.col(name)) for name in ("id", "slug", "conditionId")),
            *(("tag", value) for value in (each(tags, "id"), each(tags, "slug"))),
            *(("tag", parameter(name)) for name in ("tag_id", "tag_slug")),
            *(("series", value) for value in (each(parent.field("series"), "id"), parameter("series_id"))),
            *(("category", value) for value in (category, each(tags, "label"))),
        ),
        handle=filled(pl.col("token")),
        skipped="skipped",
        problem=first_problem(
            {"the market has no usable id": ~is_url_safe(market), "its outcomes cannot be read": ~pl.col("has_two")}
        ),
    )


def link(changes: pl.DataFrame) -> pl.DataFrame:
    return changes


def quotes(pages: Pages) -> Facts:
    """A bucket counts from its end, and the finer of two that end together is the later."""
    current = route("/v2/prices-history")
    points = pages.rows(current, "data", fields.texts("timestamp price resolution_seconds"))
    older = pages.rows(r"/prices-history\?market=", "history", fields.texts("t p"))
    older = older.rename({"t": "timestamp", "p": "price"}).with_columns(resolution_seconds=pl.lit("0"))
    stamp, last = epoch(pl.col("timestamp"), SECOND), price(pl.col("price"))
    seconds = pl.coalesce("resolution_seconds", parameter("bucket_seconds")).cast(pl.Int32, strict=False).cast(pl.Int64)
    # A bucket that runs past the request's end, or was still filling, does not hold its last price yet.
    known_at, complete_by = stamp + seconds * SECOND, pl.min_horizontal(epoch(parameter("end"), SECOND), "fetched_at")
    rows = pl.concat([points, older.select(points.columns)]).select(
        *("file", "line"),
        question=pl.col("request").str.extract("#(.*)$"),
        time=known_at,
        last=last,
        sequence=-seconds,
        in_window=known_at < complete_by,
        problem=first_problem(
            {
                "its timestamp is not a time": stamp.is_null(),
                "its resolution_seconds is not a length of time": ~seconds.is_between(0, 10**7).fill_null(False),
                "its price is not from 0 to 1": last.is_null(),
            }
        ),
    )
    # A resolved series ends with its payout. A midpoint is never 0 or 1.
    return fields.quote_facts(rows, pl.col("in_window") & pl.col("last").is_between(0, CERTAIN, "none"))

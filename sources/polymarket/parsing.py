"""Polymarket's markets and price history. A market is one question: its Yes, or else its first outcome."""

import polars as pl

from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.sources.venues import fields
from oddsaudit.sources.venues.fields import TEXT, Pages, epoch, filled, first_problem, iso_time, parameter, price
from oddsaudit.sources.venues.listings import PLACEHOLDER, as_sightings, is_url_safe, joined, labelled, route
from oddsaudit.transforms.times import SECOND

MARKETS, EVENTS = route("/markets/keyset"), route("/events/keyset")
LISTING, PRICES = f"{MARKETS}|{EVENTS}", route("/prices-history")
# Tags overlap, so where a market has one of the broad ones, that is its category.
BROAD_TAGS = {"2": "Politics", "1": "Sports", "21": "Crypto"}
NEARLY = CERTAIN // 10_000  # markets from before the order book closed this near to their payout
EMPTY_BOOK = CERTAIN // 2
GAME_START, END_DATE = "the game's start", "the end date"  # what a schedule comes from
THREE_HOURS, TWELVE_HOURS = 10_800, 43_200

TAGS = [fields.texts("id slug label")]
EVENT = fields.texts("id category") | {"tags": TAGS, "series": [fields.texts("id slug")]}
OWN = fields.texts(
    "id slug conditionId question description groupItemTitle category outcomes outcomePrices clobTokenIds version "
    "closed closedTime umaEndDate umaResolutionStatus resolutionStatus endDate startDate createdAt gameStartTime "
    "active sportsMarketType gameId negRiskMarketID"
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
        skipped=pl.when(item("outcomes", 2).is_not_null())
        .then(pl.lit("more than two outcomes"))
        .when(pl.col("active") == "false")
        .then(pl.lit(PLACEHOLDER)),
        has_two=item("outcomes", 1).is_not_null(),
    )
    paid, other = pl.col("paid"), pl.col("other_paid")
    undecided = pl.col("umaResolutionStatus").is_in(["requested", "proposed", "disputed"]) | pl.col(
        "resolutionStatus"
    ).is_in(["inactive", "active"])
    final = fields.is_true("closed") & ~undecided.fill_null(False) & paid.is_not_null() & other.is_not_null()
    is_void = (paid == 0) & (other == 0)
    won, lost = (paid >= CERTAIN - NEARLY) & (other <= NEARLY), (paid <= NEARLY) & (other >= CERTAIN - NEARLY)
    outcome = (
        pl.when(~final).then(pl.lit("pending"))
        .when(is_void).then(pl.lit("void"))
        .when(won).then(pl.lit("yes"))
        .when(lost).then(pl.lit("no"))
        .otherwise(pl.lit("partial"))
    )  # fmt: skip
    # Outside sports, gameStartTime has been set to the hour at which the news broke.
    is_game = pl.coalesce("sportsMarketType", "gameId").is_not_null()
    starts = pl.when(is_game).then(iso_time(pl.col("gameStartTime")))
    scheduled = pl.coalesce(starts, iso_time(pl.col("endDate")))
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
    words = pl.concat_str("question", each(tags, "slug"), separator=" ", ignore_nulls=True)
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
        basis=pl.when(starts.is_not_null()).then(pl.lit(GAME_START)).otherwise(pl.lit(END_DATE)),
        is_election=words.str.contains(r"(?i)\b(elections?|primary|primaries|midterms|runoff)\b"),
        opened=opened,
        dated=pl.coalesce(scheduled, opened),
        outcome=outcome,
        payout=pl.when(final & ~is_void).then(pl.when(won).then(CERTAIN).when(lost).then(0).otherwise(paid)),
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
            {
                "the market has no usable id": ~is_url_safe(market),
                "its outcomes cannot be read": ~pl.col("has_two") & pl.col("skipped").is_null(),
            }
        ),
    )


def link(changes: pl.DataFrame) -> pl.DataFrame:
    """A market that has been active is no placeholder again, and a game's start replaces its end date."""
    was_active = pl.col("skipped").is_null().cum_max().over("market")
    is_best = (pl.col("basis") == GAME_START) | (pl.col("basis") != GAME_START).all().over("market")
    return changes.with_columns(
        pl.when(~(was_active & (pl.col("skipped") == PLACEHOLDER))).then("skipped"),
        pl.when(is_best).then(pl.col("scheduled", "basis")),
    )


def quotes(pages: Pages) -> Facts:
    """A bucket counts from its end, and the finer of two that end together is the later."""
    current = route("/v2/prices-history")
    points = pages.rows(current, "data", fields.texts("timestamp price resolution_seconds"))
    older = pages.rows(r"/prices-history\?market=", "history", fields.texts("t p"))
    older = older.rename({"t": "timestamp", "p": "price"}).with_columns(resolution_seconds=pl.lit("0"))
    rows = pl.concat([points, older.select(points.columns)]).with_columns(
        history=pl.col("request").str.replace("&cursor=[^&#]*", ""),
        stamp=epoch(pl.col("timestamp"), SECOND),
        last=price(pl.col("price")),
        seconds=pl.coalesce("resolution_seconds", parameter("bucket_seconds")).cast(pl.Int32, strict=False),
    )
    stamp, last, seconds = pl.col("stamp"), pl.col("last"), pl.col("seconds").cast(pl.Int64)
    # Old three-hour buckets are thinned to one in twelve hours, and keep their label.
    is_thinned = (stamp % (TWELVE_HOURS * SECOND)).filter(seconds == THREE_HOURS).n_unique().over("history") == 1
    rows = rows.with_columns(seconds=pl.when(is_thinned, seconds == THREE_HOURS).then(TWELVE_HOURS).otherwise(seconds))
    # A resolved series ends with its payout, as a point of no width. And a midpoint is never 0 or 1.
    is_price = last.is_between(0, CERTAIN, "none") & ((seconds > 0) | ~pl.col("request").str.contains(current))
    has_traded = stamp >= stamp.filter(is_price & (last != EMPTY_BOOK)).min().over("history")
    # A bucket that runs past the request's end, or was still filling, does not hold its last price yet.
    known_at, complete_by = stamp + seconds * SECOND, pl.min_horizontal(epoch(parameter("end"), SECOND), "fetched_at")
    rows = rows.select(
        *("file", "line"),
        question=pl.col("request").str.extract("#(.*)$"),
        time=known_at,
        last=last,
        sequence=-seconds,
        is_forecast=(known_at < complete_by) & is_price & has_traded.fill_null(False),
        problem=first_problem(
            {
                "its timestamp is not a time": stamp.is_null(),
                "its resolution_seconds is not a length of time": ~seconds.is_between(0, 10**7).fill_null(False),
                "its price is not from 0 to 1": last.is_null(),
            }
        ),
    )
    return fields.quote_facts(rows, pl.col("is_forecast"))

"""When a Kalshi market's question is decided. Its expiry says only when it will be paid, which can be months later."""

import polars as pl

from oddsaudit.schemas.units import DAY
from oddsaudit.transforms.times import from_wall_clock

ZONE = "America/New_York"
TICKER_DAY = r"-(\d\d(?:JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)\d\d"


class Basis:
    """What a schedule comes from."""

    MILESTONE = "a milestone's start"
    STRIKE = "the strike date"
    CLOSE = "a close that cannot come early"
    ESTIMATE = "the expected expiry"
    TICKER = "the date in the ticker"
    UNREAD = "nothing, until its event is read"


def with_schedules(markets: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Each sighting with the schedule that the best rule gives its market, if that rule applies to this sighting.

    `markets` come with the schedule that their own fields give, and `events` are the sightings of their events.
    """
    said = events.group_by("event").agg(
        strike=pl.col("scheduled").drop_nulls().first(),
        was_read=pl.col("primary_starts").is_not_null().any(),
        is_vote=pl.col("is_election").any(),
    )
    rows = (
        markets.drop("moved_to")
        .join(said, on="event", how="left", maintain_order="left")
        .join(_milestone_starts(markets, events), on="market", how="left", maintain_order="left")
        .with_columns(is_election=pl.any_horizontal("is_election", "is_vote").fill_null(False))
    )
    own, strike, start = pl.col("scheduled"), pl.col("strike"), pl.col("start")
    stated, named = pl.min_horizontal(own, strike), pl.coalesce(_named_day("event"), _named_day("market"))
    basis = (
        pl.when(~pl.col("was_read").fill_null(False)).then(pl.lit(Basis.UNREAD))
        .when(start.is_not_null()).then(pl.lit(Basis.MILESTONE))
        .when("is_election").then(None)
        .when(strike == stated).then(pl.lit(Basis.STRIKE))
        .when(own.is_not_null()).then("basis")
        .when(own.is_null().all().over("market") & named.is_not_null()).then(pl.lit(Basis.TICKER))
    )  # fmt: skip
    scheduled = (
        pl.when(pl.col("basis") == Basis.MILESTONE).then(start)
        .when(pl.col("basis") == Basis.TICKER).then(named)
        .when(pl.col("basis") != Basis.UNREAD).then(stated)
    )  # fmt: skip
    is_undated = pl.col("scheduled").is_null().all().over("market")
    return (
        rows.with_columns(basis=basis)
        .with_columns(scheduled=scheduled)
        .with_columns(
            dated=pl.when(is_undated).then("dated").otherwise("scheduled"),
            dated_until=pl.when(is_undated).then("dated_until"),
        )
    )


def _milestone_starts(markets: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """Each market's `start`, from the first look at its event that gave one, and where a later look `moved_to`."""
    starts = pl.concat(
        events.select("event", "seen_at", start=f"{role}_starts", is_primary=pl.lit(role == "primary"))
        .filter(pl.col("start").list.len() > 0)
        .explode("start")
        for role in ("primary", "related")
    )
    start, opened = pl.col("start"), pl.col("opened").fill_null(0)
    # A series' winner is related to each of its games, and is decided by none of them.
    related = pl.when(start.max() - start.min() <= DAY).then(start.min())
    # A milestone may have been moved to the hour at which play really began.
    planned = _named(pl.col("event").str.extract(TICKER_DAY + r"\d{4})(?:\D|$)"))
    return (
        markets.group_by("market")
        .agg(pl.col("event").drop_nulls().last(), pl.col("opened").min())
        .join(starts, on="event")
        .filter(start > opened)
        .group_by("market", "event", "opened", "seen_at")
        .agg(start=pl.coalesce(start.filter("is_primary").min(), related))
        .drop_nulls("start")
        .with_columns(start=pl.min_horizontal(start, pl.when(planned > opened).then(planned)))
        .sort("seen_at")
        .group_by("market")
        .agg(start.first(), moved_to=pl.when(start.last() != start.first()).then(start.last()))
    )


def _named_day(ticker: str) -> pl.Expr:
    return _named(pl.col(ticker).str.extract(TICKER_DAY + ")") + "0000")


def _named(text: pl.Expr) -> pl.Expr:
    """A time as tickers write it: 26AUG061610."""
    return from_wall_clock(text.str.to_datetime("%y%b%d%H%M", time_unit="us", strict=False).to_physical(), ZONE)

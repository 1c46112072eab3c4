"""Fetching from Polymarket: markets from Gamma, and prices from whichever service and grain still has them."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, NamedTuple

import polars as pl

from oddsaudit.schemas.fetch_errors import NotFoundError
from oddsaudit.schemas.records import Note, Receipt
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, CERTAIN, DAY, NEVER
from oddsaudit.sources.polymarket import parsing
from oddsaudit.sources.polymarket.parsing import THREE_HOURS, TWELVE_HOURS
from oddsaudit.sources.venues.connector import (
    RECHECK_FOR,
    Connector,
    Filters,
    Listed,
    Prices,
    Window,
    has_full_listing,
    in_groups,
    number,
)
from oddsaudit.sources.venues.doubts import GIVE_THE_DATE, IS_ELECTION, Doubts
from oddsaudit.sources.venues.feed import address_of, lacks_list, now, objects, url
from oddsaudit.sources.venues.fields import iso_time
from oddsaudit.sources.venues.listings import IS_QUESTION, MarketFilter
from oddsaudit.sources.venues.responses import Parser
from oddsaudit.transforms.times import SECOND, moment
from oddsaudit.transforms.withholding import Withheld

DATA, CLOB = "https://data-api.polymarket.com", "https://clob.polymarket.com"
LARGEST_PAGE, IDS_A_REQUEST, MOST_POINTS = 100, 50, 10_000
LOOK_BACK = 2 * DAY
DATE_MARGIN = 45 * DAY  # the venue filters on endDate, which can lie weeks from a game's start
# No filter shows that a closed market has gained a tag. A category has no filter at all, so it costs far more to list.
RELIST_TAG_EVERY, RELIST_CATEGORY_EVERY = 7 * DAY, 30 * DAY
COARSE: dict[float, str] = {
    THREE_HOURS: "some prices came in 3-hour buckets, as finer ones were not served",
    TWELVE_HOURS: "some prices came in 12-hour steps, as finer ones were not served",
}
EMPTY = "the history up to a cutoff was empty at every grain, which does not prove that nobody traded"
UNTRADED = "the history up to a cutoff held only 0.5, the middle of an empty book, which is no forecast"


class Point(NamedTuple):
    stamp: float
    seconds: float
    price: float


class Polymarket(Connector):
    ADDRESS, RATE = "https://gamma-api.polymarket.com", 15.0
    PARSER: ClassVar[Parser] = parsing

    def covers(self, market_filter: MarketFilter) -> bool:
        # A list of markets need not name their series.
        return super().covers(market_filter) and (not self.source.series or "series" in market_filter.labels)

    def list_markets(self, earlier: list[Listed]) -> bool:
        if self.source.ids:
            self._by_name(self.source.ids)
            return True
        every = RELIST_TAG_EVERY if self.source.tag else RELIST_CATEGORY_EVERY
        is_full = not has_full_listing(earlier, now() - every if self.market_filter.labels else NEVER)
        back_to = NEVER if is_full else self.watermark(earlier, "resolved_at", DAY)
        # Open first: a market that closes meanwhile is then seen twice, rather than not at all.
        for closed in ("false", "true"):
            self.feed.each("listing", partial(self._listing, closed, back_to), self._narrowings())
        self._by_name(self.unsettled() + self._oddly_settled())
        return is_full

    def _oddly_settled(self) -> list[str]:
        """A closed market need not say that it awaits its result, so an odd payout may be only its last price."""
        latest = self.chosen().filter(IS_QUESTION).unique("market", keep="last")
        is_odd = pl.col("closed") & ~pl.col("payout").is_in([0, CERTAIN // 2, CERTAIN]).fill_null(False)
        is_recent = pl.coalesce("resolved_at", "seen_at") > now() - RECHECK_FOR
        return sorted(latest.filter(is_odd, is_recent, self.is_unseen())["market"])

    def _narrowings(self) -> list[tuple[str, Filters]]:
        """Markets can be asked for by a tag's id. A tag's slug and a series are known only to events."""
        if self.source.series:
            return [("events", {"series_id": series}) for series in self.source.series]
        dates: Filters = {}
        if self.market_filter.since != NEVER:
            dates["end_date_min"] = _spelled(self.market_filter.since - DATE_MARGIN)
        if self.market_filter.until != ALWAYS:
            dates["end_date_max"] = _spelled(self.market_filter.until + DATE_MARGIN)
        return [
            ("markets", {"tag_id": tag, **dates}) if tag.isdecimal() else ("events", {"tag_slug": tag})
            for tag in self.source.tag
        ] or [("markets", dates)]

    def _pages(self, things: str, filters: Filters) -> Iterator[list[dict[str, Any]]]:
        tagged = {"include_tag": "true"} if things == "markets" else {}

        def address(cursor: str | None) -> str:
            return url(self.base, f"/{things}/keyset", limit=LARGEST_PAGE, **filters, **tagged, after_cursor=cursor)

        return self.walk(address, things, "next_cursor")

    def _listing(self, closed: str, back_to: int, narrowing: tuple[str, Filters]) -> None:
        things, filters = narrowing
        by_close = things == "markets" and closed == "true" and back_to != NEVER
        order = {"order": "closedTime", "ascending": "false"} if by_close else {}
        for rows in self._pages(things, {"closed": closed, **filters, **order}):
            times = pl.DataFrame({"time": [str(row.get("closedTime")) for row in rows]}, schema={"time": pl.String})
            if by_close and times.select((iso_time(pl.col("time")) < back_to).any()).item():
                return

    def _by_name(self, names: list[str]) -> None:
        def key(name: str) -> str:
            return "id" if name.isdecimal() else "condition_ids" if name.startswith("0x") else "slug"

        asked: list[Filters] = [
            {name: some}
            for name in ("id", "condition_ids", "slug")
            for some in in_groups([one for one in names if key(one) == name], IDS_A_REQUEST)
        ]
        for closed in ("false", "true"):
            self.feed.each("markets", partial(self._listing, closed, NEVER), [("markets", one) for one in asked])

    def doubt_schedules(self, questions: pl.DataFrame, study: Study) -> tuple[Withheld, list[Note]]:
        doubts = Doubts(questions, self.chosen(), self.source)
        early = doubts.venues.filter(IS_ELECTION, "event_closed_early")
        text = "are in elections that closed over a day before their endDate, so the vote"
        races = doubts.tell(early.filter("is_race"), f"{text} came earlier. They have no schedule. {GIVE_THE_DATE}")
        doubts.tell(early.filter(~pl.col("is_race")), f"{text} may have come earlier. {GIVE_THE_DATE}")
        withheld = Withheld(schedules=races)
        return withheld, doubts.notes(withheld)

    def prices(self, window: Window) -> Prices:
        """Fine grains expire, and then the answer is empty as if nobody had traded. So coarser ones are tried.

        They are also tried where a window holds only 0.5, to tell a real price from a book that was still empty.
        """
        if not window.handle:
            raise NotFoundError("the market has no token")
        elsewhere, end = address_of(self.source), window.end // SECOND + 1
        recent: Filters = {"start": max(0, end - LOOK_BACK // SECOND), "end": end}
        grains: list[Filters] = [
            recent | {"bucket_seconds": 1800},
            recent | {"bucket_seconds": THREE_HOURS},
            {"interval": "max", "bucket_seconds": TWELVE_HOURS},
        ]
        receipts, remark = list[Receipt](), EMPTY
        for filters in grains:
            with suppress(NotFoundError):
                points = _known(self._buckets(elsewhere or DATA, window, filters, receipts), window)
                if any(point.price != 0.5 for point in points):
                    return Prices(receipts, COARSE.get(points[-1].seconds))
                remark = UNTRADED if points else remark
        try:
            address = url(elsewhere or CLOB, "/prices-history", market=window.handle, interval="max", fidelity=720)
            response = self.window_page(address, partial(lacks_list, key="history"), window)
        except NotFoundError:
            if not receipts:
                raise
            return Prices(receipts, remark)
        points = _known([_point(row.get("t"), 0, row.get("p")) for row in objects(response.body, "history")], window)
        if points:
            remark = COARSE[TWELVE_HOURS] if any(point.price != 0.5 for point in points) else UNTRADED
        return Prices([*receipts, response.receipt], remark)

    def _buckets(self, base: str, window: Window, filters: Filters, receipts: list[Receipt]) -> list[Point]:
        cursor, cursors, points = None, set[str](), list[Point]()

        def following(body: Any) -> str | None:
            paging = body.get("pagination")
            return str(paging.get("next_cursor")) if isinstance(paging, dict) and paging.get("has_more") else None

        def objection(body: Any) -> str | None:
            return lacks_list(body, "data") or ("repeated a cursor" if following(body) in cursors else None)

        for _ in self.counted_pages():
            address = url(
                base, "/v2/prices-history", token_id=window.handle, **filters, limit=MOST_POINTS, cursor=cursor
            )
            response = self.window_page(address, objection, window)
            receipts.append(response.receipt)
            points += [
                _point(row.get("timestamp"), row.get("resolution_seconds", filters["bucket_seconds"]), row.get("price"))
                for row in objects(response.body, "data")
            ]
            if (cursor := following(response.body)) is None:
                break
            cursors.add(cursor)
        return [point for point in points if point.seconds > 0]


def _point(stamp: Any, seconds: Any, price: Any) -> Point:
    return Point(number(stamp) or float("inf"), number(seconds) or 0, number(price) or 0)


def _known(points: list[Point], window: Window) -> list[Point]:
    """The prices that were known by the window's end, with their true widths, as the parser will read them."""
    if len({point.stamp % TWELVE_HOURS for point in points if point.seconds == THREE_HOURS}) == 1:
        points = [point._replace(seconds=TWELVE_HOURS) if point.seconds == THREE_HOURS else point for point in points]
    return [point for point in points if (point.stamp + point.seconds) * SECOND <= window.end and 0 < point.price < 1]


def _spelled(instant: int) -> str:
    return f"{moment(min(max(instant, 0), 250_000_000_000 * SECOND)):%Y-%m-%dT%H:%M:%SZ}"

"""Fetching from Polymarket's list of markets, Gamma."""

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

import polars as pl

from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, CERTAIN, DAY, NEVER
from oddsaudit.sources.polymarket import parsing
from oddsaudit.sources.polymarket.histories import Histories
from oddsaudit.sources.venues.connector import (
    RECHECK_FOR,
    Connector,
    Filters,
    Listed,
    has_full_listing,
    in_groups,
)
from oddsaudit.sources.venues.doubts import GIVE_THE_DATE, IS_ELECTION, Doubts
from oddsaudit.sources.venues.feed import now, objects, url
from oddsaudit.sources.venues.fields import iso_time
from oddsaudit.sources.venues.listings import IS_QUESTION, MarketFilter
from oddsaudit.sources.venues.responses import Parser
from oddsaudit.transforms.times import SECOND, moment
from oddsaudit.transforms.withholding import Withheld

LARGEST_PAGE, IDS_A_REQUEST = 100, 50
REREAD_FOR = 7 * DAY  # no filter shows a corrected result, so the newly closed are listed again for this long
DATE_MARGIN = 45 * DAY  # the venue filters on endDate, which can lie weeks from a game's start
# No filter shows that a closed market has gained a tag. A category has no filter at all, so it costs far more to list.
RELIST_TAG_EVERY, RELIST_CATEGORY_EVERY = 7 * DAY, 30 * DAY


class Polymarket(Histories, Connector):
    ADDRESS, RATE = "https://gamma-api.polymarket.com", 15.0
    PARSER: ClassVar[Parser] = parsing
    NEEDED_FIELDS = ("closed", "outcomePrices")

    def listed_rows(self, body: Any) -> list[dict[str, Any]]:
        """A placeholder may have no prices."""
        nested = [market for event in objects(body, "events") for market in objects(event, "markets")]
        return [market for market in objects(body, "markets") + nested if market.get("active") is not False]

    def covers(self, market_filter: MarketFilter) -> bool:
        # A list of markets need not name their series.
        return super().covers(market_filter) and (not self.source.series or "series" in market_filter.labels)

    def list_markets(self, earlier: list[Listed]) -> bool:
        if self.source.ids:
            self._by_name(self.source.ids)
            return True
        every = RELIST_TAG_EVERY if self.source.tag else RELIST_CATEGORY_EVERY
        is_full = not has_full_listing(earlier, now() - every if self.market_filter.labels else NEVER)
        back_to = NEVER if is_full else min(self.watermark(earlier, "resolved_at", DAY), now() - REREAD_FOR)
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


def _spelled(instant: int) -> str:
    return f"{moment(min(max(instant, 0), 250_000_000_000 * SECOND)):%Y-%m-%dT%H:%M:%SZ}"

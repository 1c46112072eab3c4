"""Fetching from Manifold. Its cursors compare times strictly, so every page overlaps the one before."""

from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Any, ClassVar
from urllib.parse import quote

import polars as pl

from oddsaudit.schemas.fetch_errors import FetchError, NotFoundError
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY
from oddsaudit.sources.manifold import parsing
from oddsaudit.sources.manifold.parsing import DETAILED, MILLISECOND
from oddsaudit.sources.manifold.schedule import unusable_schedules
from oddsaudit.sources.venues.connector import RECHECK_FOR, Connector, Listed, has_full_listing, number
from oddsaudit.sources.venues.feed import lacks_list, now, objects, url
from oddsaudit.sources.venues.history import Prices, Window
from oddsaudit.sources.venues.listings import MarketFilter
from oddsaudit.sources.venues.responses import Parser
from oddsaudit.sources.venues.windows import listed_questions
from oddsaudit.transforms.withholding import Withheld

LARGEST_PAGE, FIRST_BETS = 1000, 100
SHARED_FROM = 3  # so many windows of one market are worth a large page
RELIST_EVERY = 7 * DAY  # no filter shows a reversal, so old outcomes are read again this often


class Manifold(Connector):
    ADDRESS, RATE, ENDS_AT_RESOLUTION = "https://api.manifold.markets/v0", 7.0, False
    PARSER: ClassVar[Parser] = parsing
    EXAMPLE_HORIZON = "open+7d"
    NEEDED_FIELDS = ("isResolved",)

    def listed_rows(self, body: Any) -> list[dict[str, Any]]:
        return [row for row in objects(body) or objects([body]) if "question" in row]

    def covers(self, market_filter: MarketFilter) -> bool:
        # Only a source with a `category` or `ids` learns a market's topics.
        has_topics = "category" not in self.market_filter.labels or bool(
            market_filter.labels.keys() & {"category", "ids"}
        )
        # No row names its groups, so only a listing by group tells them.
        has_groups = not self.source.tag or "tag" in market_filter.labels
        return super().covers(market_filter) and has_topics and has_groups

    def list_markets(self, earlier: list[Listed]) -> bool:
        if self.source.ids:
            self.feed.each("listing", partial(self._walk, self.market_filter.since), list[str | None](self.source.tag))
            self.feed.each("markets", self._detail, self.source.ids)
            return True
        is_full = not has_full_listing(earlier, now() - RELIST_EVERY)
        # Asking after many markets one by one would cost more than listing them all.
        known = self.sighted()[1]["market"].n_unique()
        is_full = is_full or len(self._in_doubt()) > 10 * (known // LARGEST_PAGE + 1)
        back_to = (
            self.market_filter.since
            if is_full
            else max(self.market_filter.since, self.watermark(earlier, "dated", DAY))
        )
        topics = [topic for topic in self.feed.each("topics", self._topic, self.source.category) if topic]
        groups: list[str | None] = [*dict.fromkeys([*self.source.tag, *topics])]
        self.feed.each("listing", partial(self._walk, back_to), groups if self.market_filter.labels else [None])
        self.feed.each("markets", self._detail, sorted({*self._in_doubt(self.is_unseen()), *self._undetailed()}))
        return is_full

    def _in_doubt(self, *conditions: pl.Expr) -> list[str]:
        latest = self.chosen().filter(pl.col("skipped").is_null(), pl.col("market") != "").unique("market", keep="last")
        may_change = ~pl.col("closed") | (pl.col("resolved_at") > now() - RECHECK_FOR)
        return latest.filter(may_change, *conditions)["market"].to_list()

    def _undetailed(self) -> list[str]:
        """A list has no answers. They resolve one by one, with no sign of it there."""
        rows = self.chosen().filter(pl.col("skipped").is_null(), pl.col("market") != "")
        is_detail, seen = pl.col("handle").eq_missing(DETAILED), pl.col("seen_at")
        markets = rows.group_by("market").agg(
            is_multi=pl.col("question").ne_missing(pl.col("market")).any(),
            detailed_at=seen.filter(is_detail).max(),
            listed_at=seen.filter(~is_detail).max(),
            is_open=~pl.col("closed").last(),
        )
        never = pl.col("detailed_at").is_null()
        is_behind = never | pl.col("is_open") | (pl.col("listed_at") > pl.col("detailed_at"))
        return markets.filter("is_multi", is_behind)["market"].to_list()

    def _topic(self, slug: str) -> str | None:
        """A topic's id. The notes name a slug that the venue does not know."""

        def objection(body: Any) -> str | None:
            return None if isinstance(body, dict) and body.get("id") else "answered without the topic's id"

        with suppress(NotFoundError):
            return str(self.page(url(self.base, f"/group/{quote(slug.lower(), safe='')}"), objection).body["id"])
        return None

    def _detail(self, market: str) -> None:
        def objection(body: Any) -> str | None:
            return None if isinstance(body, dict) and body.get("id") == market else "answered with another market"

        with suppress(NotFoundError):  # deleted: it keeps what was last seen of it
            self.page(url(self.base, f"/market/{quote(market, safe='')}"), objection)

    def _walk(self, back_to: int, group: str | None) -> None:
        before, before_time = None, float("inf")

        def objection(body: Any) -> str | None:
            # A cursor that it does not know starts the list over.
            restarted = any(time >= before_time for time in _times(body))
            return lacks_list(body) or (
                "repeated an earlier page, so the listing would never end" if restarted else None
            )

        for count in self.counted_pages():
            address = url(self.base, "/markets", limit=LARGEST_PAGE, groupId=group, before=before)
            body = self.page(address, objection, continues=count > 0).body
            oldest = min(_times(body), default=0)
            if len(body) < LARGEST_PAGE or oldest * MILLISECOND < back_to:
                return
            newer = [(time, str(row.get("id"))) for row in objects(body) if (time := _time(row) or 0) > oldest]
            if not newer:
                raise FetchError(f"Over {LARGEST_PAGE:,} of Manifold's markets share one time, which cannot be paged.")
            before_time, before = min(newer)

    def doubt_schedules(self, questions: pl.DataFrame, study: Study) -> tuple[Withheld, list[Note]]:
        listed, watched_from = listed_questions(self.chosen()), self.listings()[0].began
        schedules, notes = unusable_schedules(questions, listed, study, self.source, watched_from)
        return Withheld(schedules=schedules), notes

    def requests_for(self, windows: list[Window]) -> int:
        return sum(len(own) if len(own) < SHARED_FROM else 1 for own in _by_market(windows))

    def prefetch(self, windows: list[Window]) -> None:
        lacking = [one for one in windows if not self.feed.holds(self._bets(one, *_first_page(one)), one.answers_from)]
        self.in_batches(self._share_pages, [own for own in _by_market(lacking) if len(own) >= SHARED_FROM])

    def _share_pages(self, windows: list[Window]) -> None:
        """A large page of bets before a market's last window often holds the first pages of its earlier ones."""
        while len(windows) >= SHARED_FROM:
            last = windows.pop()
            before = _first_page(last)[0]
            try:
                address = self._bets(last, before, LARGEST_PAGE)
                bets = objects(self.feed.get(address, partial(_objection, last, before), last.answers_from).body)
            except NotFoundError:
                return
            beyond = []
            for window in [*windows, last]:
                before, limit = _first_page(window)
                own = [bet for bet in bets if (_time(bet) or 0) < before][:limit]
                if len(own) == limit or len(bets) < LARGEST_PAGE:
                    self.feed.cut(self._bets(window, before, limit), own)
                elif window is not last:
                    beyond.append(window)
            windows = beyond

    def _bets(self, window: Window, before: int, limit: int) -> str:
        asked = {"contractId": window.market, "beforeTime": before, "limit": limit}
        return url(self.base, "/bets", **asked, includeZeroShareRedemptions="true")

    def prices(self, window: Window) -> Prices:
        """Bets back from the window's end, until each question has had one."""
        receipts, unpriced, times = [], set(window.questions), list[float]()
        before, limit = _first_page(window)
        for _ in self.counted_pages():
            response = self.window_page(self._bets(window, before, limit), partial(_objection, window, before), window)
            receipts.append(response.receipt)
            for name in ("probAfter", "createdTime", "contractId") if response.body else ():
                if not any(name in bet for bet in objects(response.body)):
                    return Prices(receipts, None, name)
            times += _times(response.body)
            oldest = int(min(_times(response.body), default=0))
            unpriced -= {
                str(row.get(name))
                for row in objects(response.body)
                if (_time(row) or 0) > oldest
                for name in ("answerId", "contractId")
            }
            if len(response.body) < limit or not unpriced:
                break
            if oldest + 1 == before and limit == LARGEST_PAGE:
                raise FetchError(
                    f"Over {limit:,} bets of market {window.market} share one time, which cannot be paged."
                )
            before, limit = oldest + 1, LARGEST_PAGE
        return Prices(receipts, int(max(times)) * MILLISECOND if times else None)


def _first_page(window: Window) -> tuple[int, int]:
    """The time that its bets are before, and how many to ask for."""
    return window.end // MILLISECOND + 1, FIRST_BETS if window.questions == [window.market] else LARGEST_PAGE


def _by_market(windows: list[Window]) -> list[list[Window]]:
    ordered = sorted(windows, key=attrgetter("market", "end"))
    return [list(own) for _, own in groupby(ordered, attrgetter("market"))]


def _objection(window: Window, before: int, body: Any) -> str | None:
    other = any(row.get("contractId") not in (None, window.market) for row in objects(body))
    repeated = other or any(time >= before for time in _times(body))
    return lacks_list(body) or ("answered with bets that were not asked for" if repeated else None)


def _time(row: dict[str, Any]) -> float | None:
    return number(row.get("createdTime"))


def _times(body: Any) -> list[float]:
    return [time for row in objects(body) if (time := _time(row))]

"""Fetching from Kalshi, whose markets move from a live tier to a historical one some time after they settle."""

from functools import partial
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qs, quote, urlsplit

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import NotFoundError
from oddsaudit.schemas.horizons import span
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, DAY, MINUTE
from oddsaudit.sources.kalshi import parsing
from oddsaudit.sources.kalshi.doubts import missed_elections, schedule_doubts
from oddsaudit.sources.kalshi.parsing import OF_SERIES, events_in
from oddsaudit.sources.kalshi.schedule import Basis
from oddsaudit.sources.venues.connector import Connector, Filters, Listed, Prices, Window, in_groups, number
from oddsaudit.sources.venues.doubts import Doubts
from oddsaudit.sources.venues.feed import Response, lacks_list, objects, url
from oddsaudit.sources.venues.fields import iso_time
from oddsaudit.sources.venues.listings import IS_QUESTION, is_url_safe
from oddsaudit.sources.venues.responses import Parser
from oddsaudit.transforms.times import SECOND
from oddsaudit.transforms.withholding import Withheld

LARGEST_PAGE, EVENTS_A_PAGE, TICKERS_A_REQUEST = 1000, 200, 100
FIRST_CANDLES, MOST_CANDLES = 48, 4900  # the venue refuses a span of over 5,000 periods
LIVE, HISTORICAL = "/markets", "/historical/markets"


class KalshiSource(Source):
    candles: Literal["1m", "1h", "1d"] = "1h"


class Kalshi(Connector):
    source: KalshiSource
    PARSER: ClassVar[Parser] = parsing
    ID_FIELDS = ("ticker", "event_ticker")
    ADDRESS, RATE = "https://external-api.kalshi.com/trade-api/v2", 8.0
    moved_before = 0  # markets that settled earlier are in the historical tier

    def list_markets(self, earlier: list[Listed]) -> bool:
        self.page(url(self.base, "/series"), partial(lacks_list, key="series"))
        wanted = _by_ticker(self._open_ids()) if self.source.ids else self._narrowings(ALWAYS)
        # A series that has joined the category or tag since the last listing has a past that was never read.
        known = self._narrowings(earlier[-1].ended) if earlier and not self.source.ids else []
        unread = [narrowing for narrowing in wanted if narrowing not in known]
        live = unread + [narrowing | part for part in (self._news(earlier) if known else []) for narrowing in known]

        # Live first: a market that moves meanwhile is then seen twice, rather than not at all.
        self.feed.each("listing", partial(self._markets, LIVE), live)
        self._read_cutoff()
        historical = wanted if known and self.moved_before > earlier[-1].began - DAY else unread
        self.feed.each("listing the historical tier", partial(self._markets, HISTORICAL), historical)
        for tier in (LIVE, HISTORICAL) if known else ():
            self.feed.each("markets", partial(self._markets, tier), _by_ticker(self.unsettled()))
        self.feed.each("events", self._events, in_groups(self._events_to_read(), TICKERS_A_REQUEST))
        return not known

    def _news(self, earlier: list[Listed]) -> list[Filters]:
        """A market can open and stop trading between two runs, and is then neither open nor settled."""
        return [
            {"status": "open"},
            {"min_created_ts": self.watermark(earlier, "opened", DAY) // SECOND},
            {"status": "settled", "min_settled_ts": self.watermark(earlier, "resolved_at", DAY) // SECOND},
        ]

    def _open_ids(self) -> list[str]:
        """A finalized market never changes."""
        final = set(self.sighted()[1].filter(IS_QUESTION, "closed")["market"])
        return sorted(set(self.source.ids) - final)

    def _narrowings(self, known_by: int) -> list[Filters]:
        """What the keys chose, by all that was known at a time. The historical tier takes one filter at most."""
        series = set(self.source.series)
        if self.source.category or self.source.tag:
            rows = self.sighted()[1].filter(pl.col("market").str.starts_with(OF_SERIES), pl.col("seen_at") <= known_by)
            chosen = set(
                self.market_filter.choose(rows, ignoring=["series", "dates"])["market"].str.strip_prefix(OF_SERIES)
            )
            series = chosen & (series or chosen)
        elif not series:
            return [{"mve_filter": "exclude"}]
        return [{"series_ticker": one} for one in sorted(series)]

    def _markets(self, tier: str, filters: Filters) -> None:
        def address(cursor: str | None) -> str:
            return url(self.base, tier, limit=LARGEST_PAGE, **filters, cursor=cursor)

        for _ in self.walk(address, "markets", "cursor"):
            pass

    def _events_to_read(self) -> list[str]:
        """An event tells its markets' series and schedule. Its milestones may be added or moved until they settle."""
        chosen = self.chosen(ignoring=["category", "tag", "series"] if self.source.ids else [])
        read = events_in(self.sighted()[1]).drop_nulls("primary_starts").select("event", read_at="last_seen").unique()
        markets = chosen.filter(IS_QUESTION, is_url_safe(pl.col("event"))).unique("market", keep="last")
        is_done = pl.col("closed") & (pl.col("read_at") >= pl.col("seen_at"))
        return sorted(set(markets.join(read, on="event", how="left").filter(~is_done.fill_null(False))["event"]))

    def doubt_schedules(self, questions: pl.DataFrame, study: Study) -> tuple[Withheld, list[Note]]:
        doubts = Doubts(questions, self.chosen(), self.source)
        withheld = schedule_doubts(doubts, study)
        return withheld, doubts.notes(withheld)

    def hints(self) -> list[str]:
        return missed_elections(self.source)

    def refuse_gaps(self, unscheduled: pl.Series) -> None:
        """Release 0.1.0 fetched no milestones."""
        is_unread = pl.col("question").is_in(unscheduled.implode()) & (pl.col("basis") == Basis.UNREAD)
        events = set(self.chosen().filter(IS_QUESTION, is_unread, is_url_safe(pl.col("event")))["event"])
        for receipt in self.feed.receipts if events else ():
            if "with_milestones=true" in receipt.request and "#" not in receipt.request:
                events -= set(parse_qs(urlsplit(receipt.request).query).get("tickers", [""])[0].split(","))
        if events:
            raise AuditError(
                f"Source '{self.source.name}': the archive lacks the milestones of {len(events):,} of Kalshi's events, "
                f"such as {min(events)}, so their schedules are unknown. Run once without --offline to fetch them."
            )

    def _events(self, tickers: list[str]) -> None:
        def address(cursor: str | None) -> str:
            asked = {"tickers": ",".join(tickers), "with_milestones": "true"}
            return url(self.base, "/events", limit=EVENTS_A_PAGE, **asked, cursor=cursor)

        for _ in self.walk(address, "events", "cursor"):
            pass

    def _read_cutoff(self) -> None:
        def read(body: Any) -> int | None:
            text = body.get("market_settled_ts") if isinstance(body, dict) else None
            instant: int | None = pl.select(iso_time(pl.lit(str(text)))).item()
            return instant

        body = self.page(
            url(self.base, "/historical/cutoff"), lambda body: None if read(body) else "gave no market_settled_ts"
        ).body
        self.moved_before = read(body) or 0

    def prices(self, window: Window) -> Prices:
        """Candles back from the window's end, until they hold what the price rules read."""
        period = span(self.source.candles) // SECOND
        end, length = window.end // SECOND, FIRST_CANDLES * period
        receipts, missing = [], set(window.quote_types)
        while True:
            response = self._candles(window, max(0, end - length), end, period)
            receipts.append(response.receipt)
            for candle in objects(response.body, "candlesticks"):
                if (number(candle.get("end_period_ts")) or 0) <= end:
                    missing -= _quote_types(candle)
            end, length = end - length - 1, MOST_CANDLES * period
            # One look past max_age tells `stale` from `no_quote`. Neither is scored, so it need not go on.
            is_far_enough = len(receipts) > 1 and window.oldest is not None and end * SECOND < window.oldest
            is_far_enough = is_far_enough and not missing.intersection(window.standing)
            if not missing or is_far_enough or end * SECOND < (window.opened or FOUNDED):
                return Prices(receipts)

    def _candles(self, window: Window, start: int, end: int, period: int) -> Response:
        ticker, asked = quote(window.market, safe=""), {"start_ts": start, "end_ts": end}
        paths = [f"/series/{quote(window.handle or '', safe='')}/markets/{ticker}", f"{HISTORICAL}/{ticker}"]
        if window.resolved_at and window.resolved_at < self.moved_before:
            paths.reverse()
        first, second = (
            url(self.base, f"{path}/candlesticks", **asked, period_interval=period * SECOND // MINUTE) for path in paths
        )

        def objection(body: Any) -> str | None:
            other = isinstance(body, dict) and body.get("ticker") not in (None, window.market)
            return lacks_list(body, "candlesticks") or ("answered for another market" if other else None)

        for address in (first, second):
            if response := self.feed.archived(address, self.complete_from(window)):
                return response
        try:
            return self.window_page(first, objection, window)
        except NotFoundError:
            return self.window_page(second, objection, window)


FOUNDED = 1_609_459_200 * SECOND  # 2021, before which the venue has no markets


def _by_ticker(tickers: list[str]) -> list[Filters]:
    return [{"tickers": ",".join(some)} for some in in_groups(tickers, TICKERS_A_REQUEST)]


def _quote_types(candle: dict[str, Any]) -> set[str]:
    def has_close(name: str) -> bool:
        part = candle.get(name)
        return isinstance(part, dict) and any(part.get(key) is not None for key in ("close", "close_dollars"))

    traded = has_close("price") and number(candle.get("volume_fp", candle.get("volume"))) != 0
    return {
        name for name, has in {"trade": traded, "book": has_close("yes_bid") or has_close("yes_ask")}.items() if has
    }

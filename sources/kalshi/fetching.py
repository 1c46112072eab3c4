"""Fetching from Kalshi, whose markets move from a live tier to a historical one some time after they settle."""

from functools import partial
from typing import Any, ClassVar, Literal
from urllib.parse import parse_qs, urlsplit

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import span
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, DAY
from oddsaudit.sources.kalshi import parsing
from oddsaudit.sources.kalshi.candles import Candles
from oddsaudit.sources.kalshi.doubts import missed_elections, schedule_doubts
from oddsaudit.sources.kalshi.parsing import OF_SERIES, events_in
from oddsaudit.sources.kalshi.schedule import Basis
from oddsaudit.sources.venues.connector import Connector, Filters, Listed, in_groups
from oddsaudit.sources.venues.doubts import Doubts
from oddsaudit.sources.venues.feed import Feed, lacks_list, url
from oddsaudit.sources.venues.fields import iso_time
from oddsaudit.sources.venues.listings import IS_QUESTION, is_url_safe
from oddsaudit.sources.venues.responses import Parser
from oddsaudit.transforms.times import SECOND
from oddsaudit.transforms.withholding import Withheld

LARGEST_PAGE, EVENTS_A_PAGE, TICKERS_A_REQUEST = 1000, 200, 100
PAGES_A_DAY = 76  # of the markets that settle on the whole exchange
LIVE, HISTORICAL = "/markets", "/historical/markets"
NO_COMBOS: Filters = {"mve_filter": "exclude"}


class KalshiSource(Source):
    candles: Literal["1m", "1h", "1d"] = "1h"


class Kalshi(Candles, Connector):
    source: KalshiSource
    PARSER: ClassVar[Parser] = parsing
    ID_FIELDS = ("ticker", "event_ticker")
    ADDRESS, RATE = "https://external-api.kalshi.com/trade-api/v2", 4.0
    NEEDED_FIELDS = ("status", "result")

    def __init__(self, feed: Feed) -> None:
        super().__init__(feed)
        self.period = span(self.source.candles) // SECOND

    def list_markets(self, earlier: list[Listed]) -> bool:
        self.page(url(self.base, "/series"), partial(lacks_list, key="series"))
        wanted = _by_ticker(sorted(set(self.source.ids))) if self.source.ids else self._narrowings(ALWAYS)
        # A series that has joined the category or tag since the last listing has a past that was never read.
        known = self._narrowings(earlier[-1].ended) if earlier and not self.source.ids else []
        unread = [narrowing for narrowing in wanted if narrowing not in known]

        self.feed.expect(2 * len(unread))
        # Live first: a market that moves meanwhile is then seen twice, rather than not at all.
        self.feed.each("listing", partial(self._markets, LIVE), unread)
        if known:
            self._read_news(earlier, known)
        self._read_cutoff()
        historical = wanted if known and self.moved_before > earlier[-1].began - DAY else unread
        self.feed.each("listing the historical tier", partial(self._markets, HISTORICAL), historical)
        for tier in (LIVE, HISTORICAL) if known else ():
            self.feed.each("markets", partial(self._markets, tier), _by_ticker(self.unsettled()))
        self.feed.each("events", self._events, in_groups(self._events_to_read(), TICKERS_A_REQUEST))
        return not known

    def _read_news(self, earlier: list[Listed], narrowings: list[Filters]) -> None:
        """Ask the whole exchange where that takes fewer pages than asking each series would."""
        if len(narrowings) > PAGES_A_DAY:
            news = self._news(earlier, self.sighted()[1])
            if all(self._markets(LIVE, part | NO_COMBOS, most_pages=len(narrowings)) for part in news):
                return
        news = self._news(earlier, self.chosen(ignoring=["dates", "sample"]))
        asked = [narrowing | part for part in news for narrowing in narrowings]
        self.feed.each("listing", partial(self._markets, LIVE), asked)

    def _news(self, earlier: list[Listed], among: pl.DataFrame) -> list[Filters]:
        """The new, the settled and the corrected. Other markets that await their outcome are asked for by name."""
        opened, settled = (self.watermark(earlier, name, DAY, among) // SECOND for name in ("opened", "resolved_at"))
        return [
            {"min_created_ts": min(opened, settled)},
            {"status": "settled", "min_settled_ts": settled},
            {"min_updated_ts": settled} | NO_COMBOS,
        ]

    def _narrowings(self, known_by: int) -> list[Filters]:
        """What the keys chose, by all that was known at a time. The historical tier takes one filter at most."""
        series = set(self.source.series)
        if self.source.category or self.source.tag:
            rows = self.sighted()[1].filter(pl.col("market").str.starts_with(OF_SERIES), pl.col("seen_at") <= known_by)
            rows = self.market_filter.choose(rows, ignoring=["series", "dates", "sample"])
            chosen = set(rows["market"].str.strip_prefix(OF_SERIES))
            series = chosen & (series or chosen)
        elif not series:
            return [NO_COMBOS]
        return [{"series_ticker": one} for one in sorted(series)]

    def _markets(self, tier: str, filters: Filters, most_pages: int | None = None) -> bool:
        """Returns whether it reached the last page."""

        def address(cursor: str | None) -> str:
            return url(self.base, tier, limit=LARGEST_PAGE, **filters, cursor=cursor)

        return all(number != most_pages for number, _ in enumerate(self.walk(address, "markets", "cursor")))

    def _events_to_read(self) -> list[str]:
        """An event tells its markets' series and schedule. Its milestones may be added or moved until they settle."""
        chosen = self.chosen(ignoring=["category", "tag", "series"] if self.source.ids else [])
        read = events_in(self.sighted()[1]).drop_nulls("primary_starts").select("event", read_at="last_seen").unique()
        markets = chosen.filter(IS_QUESTION, is_url_safe(pl.col("event"))).unique("market", keep="last")
        is_done = pl.col("closed") & (pl.col("read_at") >= pl.col("seen_at"))
        events = set(markets.join(read, on="event", how="left").filter(~is_done.fill_null(False))["event"])
        return sorted(events | (self._events_of_unknown_series() - set(read["event"])))

    def _events_of_unknown_series(self) -> set[str]:
        """The whole exchange's news names no series, and a ticker need not start with its own."""
        if not (self.source.series or self.source.category or self.source.tag) or self.source.ids:
            return set()
        sighted, market = self.sighted()[1], pl.col("market")
        start = market.str.extract("^([^-]+)")
        series = sighted.filter(market.str.starts_with(OF_SERIES)).select(market.str.strip_prefix(OF_SERIES))["market"]
        own = self.chosen(ignoring=["dates", "sample"]).filter(start != pl.col("handle")).select(start)["market"]
        is_unsure = ~start.is_in(series.implode()) | start.is_in(own.implode())
        unnamed = pl.col("handle").is_null().all().over("market")
        return set(sighted.filter(IS_QUESTION, unnamed, is_unsure, is_url_safe(pl.col("event")))["event"])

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


def _by_ticker(tickers: list[str]) -> list[Filters]:
    return [{"tickers": ",".join(some)} for some in in_groups(tickers, TICKERS_A_REQUEST)]

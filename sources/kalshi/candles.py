"""Kalshi's candles: the spans that a window needs, and packing many of them into one request."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple
from urllib.parse import quote

from oddsaudit.schemas.fetch_errors import NotFoundError, UnfetchedError
from oddsaudit.schemas.units import MINUTE
from oddsaudit.sources.venues.connector import number
from oddsaudit.sources.venues.feed import Feed, Response, lacks_list, objects, url
from oddsaudit.sources.venues.history import History, Prices, Window
from oddsaudit.transforms.times import SECOND

FIRST_CANDLES, MOST_CANDLES = 48, 4900
MOST_PERIODS, MOST_TICKERS, MOST_IN_A_BATCH = 5000, 100, 10_000  # the last counts tickers times periods asked for
FOUNDED = 1_609_459_200 * SECOND  # 2021, before which the venue has no markets
CLOSES = {"close", "close_dollars"}


class Span(NamedTuple):
    """Its times are in seconds, and both are included."""

    window: Window
    start: int
    end: int


class LackingSpanError(UnfetchedError):
    def __init__(self, span: Span) -> None:
        super().__init__(span.window.market)
        self.span = span


class Candles(History):
    feed: Feed
    base: str
    period: int  # seconds
    moved_before = 0  # markets that settled earlier are in the historical tier

    def prices(self, window: Window) -> Prices:
        """Candles back from the window's end, until they hold what the price rules read."""
        span, receipts = self._first_span(window), []
        missing, ends = set(window.quote_types), list[int]()
        while True:
            response = self._candles(span)
            receipts.append(response.receipt)
            candles = [candle for candle in objects(response.body, "candlesticks") if _end(candle) <= span.end]
            if unknown := _unknown_field(candles, window):
                return Prices(receipts, None, unknown)
            for candle in candles:
                missing -= _quote_types(candle)
                ends.append(_end(candle) * SECOND)
            end = span.start - 1
            span = Span(window, max(0, end - MOST_CANDLES * self.period), end)
            # One look past max_age tells `stale` from `no_quote`. Neither is scored, so it need not go on.
            is_far_enough = len(receipts) > 1 and window.oldest is not None and end * SECOND < window.oldest
            is_far_enough = is_far_enough and not missing.intersection(window.standing)
            if not missing or is_far_enough or end * SECOND < (window.opened or FOUNDED):
                return Prices(receipts, max(ends, default=None))

    def requests_for(self, windows: list[Window]) -> int:
        return len(self._packs([self._first_span(window) for window in windows]))

    def prefetch(self, windows: list[Window]) -> None:
        """Each round gets the next span of every window that still lacks one."""
        tried = set[tuple[str, int]]()
        while spans := [span for span in self._lacking(windows) if (span.window.market, span.end) not in tried]:
            tried |= {(span.window.market, span.end) for span in spans}
            windows = [span.window for span in spans]
            if not self.in_batches(self._ask_together, [pack for pack in self._packs(spans) if len(pack) > 1]):
                return

    def _first_span(self, window: Window) -> Span:
        end = window.end // SECOND
        return Span(window, max(0, end - FIRST_CANDLES * self.period), end)

    def _lacking(self, windows: list[Window]) -> Iterator[Span]:
        for window in windows:
            try:
                self.prices(window)
            except LackingSpanError as lacking:
                yield lacking.span
            except NotFoundError:
                pass

    def _has_moved(self, window: Window) -> bool:
        return bool(window.resolved_at and window.resolved_at < self.moved_before)

    def _start(self, span: Span) -> int:
        """A long span need not reach back past its market's opening, and then more of them fit in a request."""
        if span.end == span.window.end // SECOND:
            return span.start
        return max(span.start, min(span.end, (span.window.opened or 0) // SECOND - self.period))

    def _packs(self, spans: list[Span]) -> list[list[Span]]:
        """Spans that lie near each other. The historical tier has no batches, so there they are of one market."""

        def lane(span: Span) -> str:
            return span.window.market if self._has_moved(span.window) else ""

        packs: list[list[Span]] = []
        for _, in_lane in groupby(sorted(spans, key=lambda span: (lane(span), self._start(span))), lane):
            tickers, start, end = set[str](), 0, 0
            for span in in_lane:
                count = len(tickers) + (span.window.market not in tickers)
                periods = -((start - max(end, span.end)) // self.period) + 1
                if not tickers or count > MOST_TICKERS or periods > min(MOST_PERIODS, MOST_IN_A_BATCH // count):
                    tickers, start, end = set(), self._start(span), 0
                    packs.append([])
                packs[-1].append(span)
                tickers.add(span.window.market)
                end = max(end, span.end)
        return packs

    def _ask_together(self, pack: list[Span]) -> None:
        """A ticker that the answer omits gets nothing here, and so is asked for alone, in both tiers."""
        whole = Span(pack[0].window, min(map(self._start, pack)), max(span.end for span in pack))
        not_before = max(span.window.answers_from for span in pack)
        if self._has_moved(whole.window):
            try:
                body = self.feed.get(self._addresses(whole)[0], partial(_objection, whole.window), not_before).body
            except NotFoundError:
                return
            found = {whole.window.market: objects(body, "candlesticks")}
        else:
            tickers = ",".join(sorted({span.window.market for span in pack}))
            address = url(self.base, "/markets/candlesticks", market_tickers=tickers, **self._bounds(whole))
            rows = objects(self.feed.get(address, partial(lacks_list, key="markets"), not_before).body, "markets")
            found = {
                str(row.get("market_ticker")): objects(row, "candlesticks")
                for row in rows
                if not lacks_list(row, "candlesticks")
            }
        for span in pack:
            if (candles := found.get(span.window.market)) is not None:
                own = [candle for candle in candles if not _end(candle) or span.start <= _end(candle) <= span.end]
                self.feed.cut(self._addresses(span)[0], {"ticker": span.window.market, "candlesticks": own})

    def _bounds(self, span: Span) -> dict[str, int]:
        return {"start_ts": span.start, "end_ts": span.end, "period_interval": self.period * SECOND // MINUTE}

    def _addresses(self, span: Span) -> list[str]:
        """In the tier that should have the market, and in the other."""
        ticker, series = quote(span.window.market, safe=""), quote(span.window.handle or "", safe="")
        paths = [f"/series/{series}/markets/{ticker}", f"/historical/markets/{ticker}"]
        addresses = [url(self.base, f"{path}/candlesticks", **self._bounds(span)) for path in paths]
        return addresses[::-1] if self._has_moved(span.window) else addresses

    def _candles(self, span: Span) -> Response:
        window, (first, second) = span.window, self._addresses(span)
        if held := [one for address in (first, second) if (one := self.feed.archived(address, window.answers_from))]:
            return max(held, key=lambda response: response.receipt.time)
        try:
            try:
                return self.window_page(first, partial(_objection, window), window)
            except NotFoundError:
                return self.window_page(second, partial(_objection, window), window)
        except UnfetchedError:
            raise LackingSpanError(span) from None


def _objection(window: Window, body: Any) -> str | None:
    other = isinstance(body, dict) and body.get("ticker") not in (None, window.market)
    return lacks_list(body, "candlesticks") or ("answered for another market" if other else None)


def _end(candle: dict[str, Any]) -> int:
    return int(number(candle.get("end_period_ts")) or 0)


def _volume(candle: dict[str, Any]) -> float | None:
    return number(candle.get("volume_fp", candle.get("volume")))


def _closes(candle: dict[str, Any], name: str) -> list[Any]:
    part = candle.get(name)
    return [part[key] for key in CLOSES & part.keys()] if isinstance(part, dict) else []


def _quote_types(candle: dict[str, Any]) -> set[str]:
    def has_close(name: str) -> bool:
        return any(close is not None for close in _closes(candle, name))

    traded = has_close("price") and _volume(candle) != 0
    return {
        name for name, has in {"trade": traded, "book": has_close("yes_bid") or has_close("yes_ask")}.items() if has
    }


def _unknown_field(candles: list[dict[str, Any]], window: Window) -> str | None:
    """Every candle has a book. Only one with a volume has a price."""
    if candles and not any(map(_end, candles)):
        return "end_period_ts"
    holders = {"price": [candle for candle in candles if _volume(candle)]} if "trade" in window.quote_types else {}
    holders |= dict.fromkeys(("yes_bid", "yes_ask"), candles) if "book" in window.quote_types else {}
    for name, rows in holders.items():
        if rows and not any(_closes(candle, name) for candle in rows):
            return f"{name}.close_dollars"
    return None

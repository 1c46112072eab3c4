"""Polymarket's prices: whole histories in batches where half a day is fine enough, and else a window at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from oddsaudit.schemas.fetch_errors import NotFoundError
from oddsaudit.schemas.records import Receipt
from oddsaudit.schemas.units import DAY
from oddsaudit.sources.polymarket.parsing import THREE_HOURS, TWELVE_HOURS
from oddsaudit.sources.venues.connector import Filters, in_groups, number
from oddsaudit.sources.venues.feed import address_of, lacks_list, objects, url
from oddsaudit.sources.venues.history import History, Prices, Window
from oddsaudit.transforms.times import SECOND

DATA, CLOB = "https://data-api.polymarket.com", "https://clob.polymarket.com"
TOKENS_A_BATCH, MOST_POINTS = 20, 10_000
LOOK_BACK, NO_STAMP = 2 * DAY, float("inf")
WHOLE_IN_BUCKETS: Filters = {"interval": "max", "bucket_seconds": TWELVE_HOURS}
WHOLE_IN_SAMPLES: Filters = {"interval": "max", "fidelity": 720}
BY_CHOICE = "prices were taken in 12-hour steps. For finer ones, at many more requests, set a `max_age` under 1d"
COARSE: dict[float, str] = {
    THREE_HOURS: "some prices came in 3-hour buckets, as finer ones were not served",
    TWELVE_HOURS: "some prices came in 12-hour steps, as finer ones were not served",
}
EMPTY = "the history up to a cutoff was empty at every grain, which does not prove that nobody traded"
UNTRADED = "the history up to a cutoff held only 0.5, the middle of an empty book, which is no forecast"


class Point(NamedTuple):
    stamp: float
    seconds: float
    price: float | None


Reader = Callable[[Window, list[Receipt]], list[Point]]


class Histories(History):
    def prices(self, window: Window) -> Prices:
        """Fine grains expire, and then the answer is empty as if nobody had traded. So coarser ones are tried.

        They are also tried where a window holds only 0.5, to tell a real price from a book that was still empty.
        """
        if not window.handle:
            raise NotFoundError("the market has no token")
        whole, is_coarse = partial(self._buckets, WHOLE_IN_BUCKETS), self._is_coarse(window)
        fine = [partial(self._buckets, _recent(window, seconds)) for seconds in (1800, THREE_HOURS)]
        receipts, remark, newest = list[Receipt](), EMPTY, None
        readers: list[Reader] = [self._samples, whole] if is_coarse else [*fine, whole, self._samples]
        for read in readers:
            try:
                points = read(window, receipts)
            except NotFoundError:
                continue
            if points and all(point.price is None for point in points):
                return Prices(receipts, None, "p" if read == self._samples else "price")
            if points and all(point.stamp == NO_STAMP for point in points):
                return Prices(receipts, None, "t" if read == self._samples else "timestamp")
            if known := _known(points, window):
                remark, newest = UNTRADED, int(max(point.stamp + point.seconds for point in known)) * SECOND
            if any(point.price != 0.5 for point in known):
                grain = BY_CHOICE if is_coarse else COARSE.get(known[-1].seconds or TWELVE_HOURS)
                return Prices(receipts, newest, remark=grain)
        if not receipts:
            raise NotFoundError("no service has its history")
        return Prices(receipts, newest, remark=remark)

    def requests_for(self, windows: list[Window]) -> int:
        return len(self._batches(windows)) + sum(not self._is_coarse(window) for window in windows)

    def prefetch(self, windows: list[Window]) -> None:
        lacking = [one for one in windows if not self.feed.holds(self._samples_address(one.handle), one.answers_from)]
        self.in_batches(self._ask_together, self._batches(lacking))

    def _batches(self, windows: list[Window]) -> list[list[str]]:
        tokens = {window.handle for window in windows if window.handle and self._is_coarse(window)}
        return in_groups(sorted(tokens), TOKENS_A_BATCH)

    def _is_coarse(self, window: Window) -> bool:
        """A window that was once fetched finely stays so, or published figures would move for no cause."""
        return window.is_coarse and not self.feed.holds(self._buckets_address(_recent(window, 1800), window, None))

    def _ask_together(self, tokens: list[str]) -> None:
        """A token that the answer omits gets an empty history, and so is asked of the other service."""

        def objection(body: Any) -> str | None:
            has_it = isinstance(body, dict) and isinstance(body.get("history"), dict)
            return None if has_it else "answered without the `history` that its contract promises"

        address = url(address_of(self.feed.source) or CLOB, "/batch-prices-history")
        histories = self.feed.post(address, {"markets": tokens, **WHOLE_IN_SAMPLES}, objection).body["history"]
        for token in tokens:
            self.feed.cut(self._samples_address(token), {"history": objects(histories, token)})

    def _samples_address(self, token: str | None) -> str:
        return url(address_of(self.feed.source) or CLOB, "/prices-history", market=token, **WHOLE_IN_SAMPLES)

    def _samples(self, window: Window, receipts: list[Receipt]) -> list[Point]:
        response = self.window_page(self._samples_address(window.handle), partial(lacks_list, key="history"), window)
        receipts.append(response.receipt)
        return [_point(row.get("t"), 0, row.get("p")) for row in objects(response.body, "history")]

    def _buckets_address(self, filters: Filters, window: Window, cursor: str | None) -> str:
        base = address_of(self.feed.source) or DATA
        return url(base, "/v2/prices-history", token_id=window.handle, **filters, limit=MOST_POINTS, cursor=cursor)

    def _buckets(self, filters: Filters, window: Window, receipts: list[Receipt]) -> list[Point]:
        cursor, cursors, points = None, set[str](), list[Point]()

        def following(body: Any) -> str | None:
            paging = body.get("pagination")
            return str(paging.get("next_cursor")) if isinstance(paging, dict) and paging.get("has_more") else None

        def objection(body: Any) -> str | None:
            return lacks_list(body, "data") or ("repeated a cursor" if following(body) in cursors else None)

        for _ in self.counted_pages():
            response = self.window_page(self._buckets_address(filters, window, cursor), objection, window)
            receipts.append(response.receipt)
            points += [
                _point(row.get("timestamp"), row.get("resolution_seconds", filters["bucket_seconds"]), row.get("price"))
                for row in objects(response.body, "data")
            ]
            if (cursor := following(response.body)) is None:
                break
            cursors.add(cursor)
        return [point for point in points if point.seconds > 0]


def _recent(window: Window, bucket_seconds: int) -> Filters:
    end = window.end // SECOND + 1
    return {"start": max(0, end - LOOK_BACK // SECOND), "end": end, "bucket_seconds": bucket_seconds}


def _point(stamp: Any, seconds: Any, price: Any) -> Point:
    return Point(number(stamp) or NO_STAMP, number(seconds) or 0, number(price))


def _known(points: list[Point], window: Window) -> list[Point]:
    """The prices that were known by the window's end, with their true widths, as the parser will read them."""
    if len({point.stamp % TWELVE_HOURS for point in points if point.seconds == THREE_HOURS}) == 1:
        points = [point._replace(seconds=TWELVE_HOURS) if point.seconds == THREE_HOURS else point for point in points]
    known = [point for point in points if (point.stamp + point.seconds) * SECOND <= window.end]
    return [point for point in known if 0 < (point.price or 0) < 1]

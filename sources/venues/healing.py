"""Which windows to ask for again, so that a venue's bad days leave no trace once it is sound."""

from dataclasses import replace

from oddsaudit.schemas.units import DAY
from oddsaudit.sources.venues.connector import RECHECK_FOR, Connector
from oddsaudit.sources.venues.history import Answer, Prices, Window
from oddsaudit.sources.venues.symptoms import EMPTY_WINDOWS, is_empty, is_more_than_quiet
from oddsaudit.transforms.times import microseconds

FINAL_AFTER = 3 * DAY  # an answer that came sooner after its window's end may lack prices that the venue adds late


class Healing:
    """A study's windows with their answers. `refetch_from` is the earliest end of those to ask for again by hand."""

    def __init__(self, connector: Connector, windows: list[Window], refetch_from: int) -> None:
        self.connector, self.feed, self.windows, self.refetch_from = connector, connector.feed, windows, refetch_from
        self.answers: list[Answer] = [connector.answer(window) for window in windows]
        self.watched_from = connector.listings()[0].began
        self._marker = f"{connector.marker}-reached "

    def ask(self) -> None:
        self._ask_again([*filter(self._is_provisional, range(len(self.windows))), *self._gone_quiet()])
        self._ask_again(self._overtaken())

    def symptoms(self) -> list[str]:
        quiet = set(self._gone_quiet())
        earlier = {self.windows[at].market: empty for at, empty in self._emptiness().items() if at not in quiet}
        markets = len({self.windows[place].market for place in quiet})
        return [EMPTY_WINDOWS] if is_more_than_quiet(markets, list(earlier.values())) else []

    def _is_provisional(self, place: int) -> bool:
        window, answer = self.windows[place], self.answers[place]
        if not isinstance(answer, Prices) or answer.unknown_field or window.end >= self.refetch_from:
            return True
        return _answered(answer) < window.end + FINAL_AFTER

    def _ask_again(self, places: list[int]) -> None:
        """Where no newer answer comes, the older stands."""
        if not places or not self.feed.may_ask:
            return
        places = sorted(set(places))
        asked = [replace(self.windows[place], not_before=self.feed.began) for place in places]
        for place, answer in zip(places, self.connector.fetched(asked), strict=True):
            if isinstance(answer, Prices) or not isinstance(self.answers[place], Prices):
                self.answers[place] = answer

    def _emptiness(self) -> dict[int, bool]:
        """Of the windows that were read, oldest first. One that ends at its market's outcome is often empty anyway."""
        return {
            place: is_empty(window, answer)
            for place, (window, answer) in enumerate(zip(self.windows, self.answers, strict=True))
            if isinstance(answer, Prices) and not answer.unknown_field and window.end != window.resolved_at
        }

    def _gone_quiet(self) -> list[int]:
        """The empty windows that fell due on our watch, with none after them to show that the venue went on."""
        emptiness = self._emptiness()
        last_priced = max((self.windows[place].end for place, empty in emptiness.items() if not empty), default=0)
        since = max(last_priced, self.watched_from - FINAL_AFTER)
        quiet = [place for place in emptiness if self.windows[place].end > since]
        return quiet if quiet and self.windows[quiet[-1]].end > self.feed.began - RECHECK_FOR else []

    def _overtaken(self) -> list[int]:
        """The windows that were answered while the venue's prices had not reached their end, and it has moved on since.

        A freeze or a lag can outlast FINAL_AFTER. So the archive notes each run that saw a newer price than any before.
        """
        marks = [
            tuple(map(int, receipt.request.removeprefix(self._marker).split()))
            for receipt in self.feed.receipts
            if receipt.request.startswith(self._marker)
        ]
        read = {place: answer for place, answer in enumerate(self.answers) if isinstance(answer, Prices)}
        before = max((reached for _, reached in marks), default=0)
        newest = max([before, *(answer.newest or 0 for answer in read.values())])
        if newest > before:
            self.feed.mark(f"{self._marker}{self.feed.began} {newest}")

        def is_overtaken(window: Window, answered: int) -> bool:
            if answered >= self.feed.began or window.end < self.watched_from - RECHECK_FOR:
                return False
            return max((reached for began, reached in marks if began <= answered), default=0) < min(window.end, newest)

        return [place for place, answer in read.items() if is_overtaken(self.windows[place], _answered(answer))]


def _answered(prices: Prices) -> int:
    return min(microseconds(receipt.time) for receipt in prices.receipts)

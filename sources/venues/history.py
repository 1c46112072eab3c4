"""The side of a connector that fetches a market's past prices."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from oddsaudit.schemas.fetch_errors import FetchError, NotFoundError, RefusedError, UnfetchedError
from oddsaudit.schemas.records import Receipt
from oddsaudit.sources.venues.feed import Feed, Objection, Response
from oddsaudit.warehouse.workers import Job

GONE, UNFETCHED = "gone", "unfetched"
MOST_PAGES = 100_000


@dataclass(frozen=True)
class Window:
    """The prices that one market had at one time."""

    market: str
    handle: str | None
    questions: list[str]
    end: int
    opened: int | None
    resolved_at: int | None
    oldest: int | None  # before this, any quote would be stale
    is_coarse: bool  # a price from half a day earlier will do
    quote_types: Sequence[str]  # trade, book
    standing: Sequence[str]  # the types that are never stale
    not_before: int = 0  # an older answer does not count
    may_ask: bool = False  # otherwise only the archive answers

    @property
    def answers_from(self) -> int:
        return max(self.end, self.not_before)


@dataclass(frozen=True)
class Prices:
    receipts: list[Receipt]
    newest: int | None  # the time of the last price up to the window's end
    unknown_field: str | None = None  # what the parser needs, if the answer has rows and none has it
    remark: str | None = None  # finishes the sentence 'For N markets, ...'


Answer = Prices | str  # or else GONE or UNFETCHED


class History(ABC):
    feed: Feed
    name: str

    @abstractmethod
    def prices(self, window: Window) -> Prices:
        """The responses that give a window's prices, each under an address that depends only on the window."""

    def prefetch(self, windows: list[Window]) -> None:  # noqa: B027
        """Ask for many windows at once, and cut the answers up with `Feed.cut`, so that `prices` finds them."""

    def requests_for(self, windows: list[Window]) -> int:
        """About how many requests the windows take."""
        return len(windows)

    def answer(self, window: Window) -> Answer:
        try:
            return self.prices(window)
        except NotFoundError:
            return GONE
        except FetchError as error:
            self.feed.fail(error)
        except UnfetchedError:
            pass
        return UNFETCHED

    def fetched(self, windows: list[Window]) -> list[Answer]:
        """A market's windows take turns, as one answer may serve several."""
        self.feed.expect(self.requests_for(windows))
        self.prefetch(windows)
        answers, lacking = [self.answer(window) for window in windows], dict[str, list[int]]()
        for place, window in enumerate(windows):
            if not isinstance(answers[place], Prices):
                lacking.setdefault(window.market, []).append(place)

        def ask(places: list[int]) -> None:
            for place in places:
                answers[place] = self.answer(replace(windows[place], may_ask=True))

        self.feed.each("prices", ask, list(lacking.values()))
        return answers

    def counted_pages(self) -> Iterator[int]:
        for number in count():
            if number == MOST_PAGES:
                raise FetchError(f"{self.name} sent more than the limit of {MOST_PAGES:,} pages. Narrow the source.")
            yield number

    def window_page(self, address: str, objection: Objection, window: Window) -> Response:
        return self.feed.get(address, objection, window.answers_from, window.may_ask)

    def in_batches(self, work: Callable[[Job], None], batches: Sequence[Job]) -> bool:
        """Returns whether the route works. Once it has failed, the rest is left to be asked for one by one."""
        failures: list[Exception] = []

        def attempt(batch: Job) -> None:
            try:
                if not failures:
                    work(batch)
            except (FetchError, UnfetchedError) as error:
                failures.append(error)
                if isinstance(error, RefusedError):
                    self.feed.fail(error)

        self.feed.each("batches of prices", attempt, batches)
        return not failures

"""The fetchers of sources that contact a venue."""

from abc import ABC, abstractmethod
from functools import partial

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import FetchError, UnfetchedError
from oddsaudit.schemas.records import Input, Note
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import ALWAYS, NEVER
from oddsaudit.sources.fetching import Fetcher, Fetching
from oddsaudit.sources.grouping import Group
from oddsaudit.sources.kind import Access
from oddsaudit.sources.registry import kind_named
from oddsaudit.sources.venues.connector import Connector
from oddsaudit.sources.venues.feed import Feed
from oddsaudit.sources.venues.listings import sample_notes
from oddsaudit.sources.venues.pricing import FetchedPrices, fetch_windows
from oddsaudit.sources.venues.responses import response_facts, response_groups
from oddsaudit.sources.venues.symptoms import unknown_fields
from oddsaudit.sources.venues.windows import timed_horizons
from oddsaudit.transforms.times import microseconds
from oddsaudit.warehouse.catalog import Lake


class LiveFetcher(Fetcher, ABC):
    """Asks a venue for its markets. A venue whose answer holds the prices too is polled, and needs no more."""

    is_polled = True

    def __init__(self, study: Study, source: Source, fetching: Fetching, address: str, rate: float) -> None:
        super().__init__(study, source, fetching)
        self.title, receipts = kind_named(source.kind).title, fetching.downloader.receipts
        self.feed = Feed(fetching.workspace, source, address, rate, receipts, fetching.offline, fetching.workers)
        if self.is_polled and self.name in fetching.refetch:
            raise AuditError(
                f"--refetch {self.name}: {self.title} serves only its current prices, which cannot be fetched again."
            )

    @abstractmethod
    def ask(self) -> None:
        """Request what is new, through `self.feed`."""

    @abstractmethod
    def archived(self) -> list[Input] | None:
        """The responses that list the source's markets; None where the archive has no whole list."""

    @property
    def error(self) -> FetchError | None:
        return self.feed.error or super().error

    def own_inputs(self, files: list[Input]) -> list[Input] | None:
        self.feed.resume()
        try:
            if self.feed.may_ask:
                self.ask()
        except FetchError as error:
            self.feed.fail(error)
            self.feed.stop()
        except UnfetchedError:
            pass  # another request failed first, and stopped the feed
        finally:
            self.feed.file()
        if (inputs := self.archived()) is None and not self.feed.error:
            raise AuditError(
                f"Source '{self.name}': the archive has no list of {self.title}'s markets that covers "
                "its keys. Run without --offline to fetch one."
            )
        return inputs

    def caveats(self) -> list[Note]:
        return super().caveats() + sample_notes(self.source)

    def close(self) -> None:
        self.feed.close()


class WindowFetcher(LiveFetcher):
    """Lists a venue's markets and then, once all questions are known, fetches a window of prices at each cutoff."""

    is_polled = False

    def __init__(self, connector: type[Connector], study: Study, source: Source, fetching: Fetching) -> None:
        super().__init__(study, source, fetching, connector.ADDRESS, connector.RATE)
        if not timed_horizons(study):
            example = connector.EXAMPLE_HORIZON
            raise AuditError(f"Source '{self.name}' fetches prices by horizon: add horizons = [\"{example}\"].")
        if source.halts:
            raise AuditError(
                f"Source '{self.name}': `halts` is for quotes with no times of resolution, and "
                f"{self.title} gives those. Remove it."
            )
        self.connector = connector(self.feed)
        self.prices: FetchedPrices | None = None
        self._listing: list[Input] | None = None
        self._listing_error: FetchError | None = None
        since = microseconds(fetching.refetch_since) if fetching.refetch_since else NEVER
        self._refetch_from = since if self.name in fetching.refetch else ALWAYS

    @property
    def symptoms(self) -> list[str]:
        """What this run's answers show to be wrong with the venue."""
        if self.fetching.offline or not self.prices:
            return unknown_fields(self.connector.unknown_fields())
        return self.prices.symptoms + unknown_fields([*self.connector.unknown_fields(), *self.prices.unknown_fields])

    @property
    def inputs(self) -> list[Input]:
        prices = self.prices.inputs if self.prices else []
        return [] if self.own is None else [*self.own, *prices, *self.tables]

    def ask(self) -> None:
        self.connector.refresh(afresh=self._refetch_from != ALWAYS)

    def archived(self) -> list[Input] | None:
        self._listing_error = self.feed.error
        if not self.connector.listings():
            return None  # part of a listing would be a sample chosen by its order
        if not self.feed.error:
            self.connector.refuse_unknown_ids()
        self._listing = self.connector.listing_inputs()
        return self._listing

    def read_questions(self, lake: Lake) -> bool:
        # A lake that is rebuilt after damage already lacks the withheld questions, so it must not decide again.
        return self.prices is None

    def fetch_prices(self, lake: Lake) -> None:
        # Where even the list of markets failed, only the archive answers.
        if not self._listing_error:
            self.feed.resume()
        as_of, periods = lake.provenance.now, self.fetching.periods
        prices = fetch_windows(self.connector, self.study, lake.questions, as_of, periods, self._refetch_from)
        self.prices, self.remarks = prices, prices.notes
        if not prices.kept and not self.feed.error and len(self.study.sources) == 1:
            raise AuditError(
                f"Source '{self.name}': no market of {self.title} can be read that matches its "
                f"keys{' and the times of this backfill' * bool(self.fetching.periods)}. Check their spelling."
                + " Or raise `sample`." * bool(self.source.sample)
                + "".join(f" {hint}" for hint in self.connector.hints())
            )
        self.own = None if self.feed.error and not prices.kept else self._listing
        if self.feed.error and not self._listing_error:
            raise self.feed.error

    def what_is_kept(self) -> str:
        said = super().what_is_kept()
        if self.own is not None and self.prices and self.prices.unfetched:
            said += f" {self.prices.unfetched:,} questions whose prices could not be fetched are left out."
        return said


def window_access(connector: type[Connector], keys: tuple[str, ...]) -> Access:
    """The access to a venue that lists its markets in some responses, and gives their prices in others."""
    return Access(
        keys=keys,
        fetcher=partial(WindowFetcher, connector),
        parse=partial(response_facts, connector.PARSER),
        group=partial(response_groups, connector.PARSER),
        depends_on=Group.timed_origins,
        defaults={"halts": False},  # windows end at the cutoffs, which would look like halts
    )

"""One venue source's way through `collect`: first its markets, then, once all questions are known, its prices."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetching import FetchError, UnfetchedError
from oddsaudit.schemas.records import Input, Receipt
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.venues import NAMES
from oddsaudit.sources.kalshi.fetching import Kalshi
from oddsaudit.sources.manifold.fetching import Manifold
from oddsaudit.sources.polymarket.fetching import Polymarket
from oddsaudit.sources.predictit import fetching as predictit
from oddsaudit.sources.venues.connector import Connector
from oddsaudit.sources.venues.feed import Feed
from oddsaudit.sources.venues.history import History, fetch_history
from oddsaudit.sources.venues.windows import timed_horizons
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

CONNECTORS: dict[str, type[Connector]] = {"manifold": Manifold, "kalshi": Kalshi, "polymarket": Polymarket}


class LiveSource:
    def __init__(
        self,
        workspace: Workspace,
        study: Study,
        source: Source,
        receipts: list[Receipt],
        offline: bool,
        workers: Workers,
    ) -> None:
        connector = CONNECTORS.get(source.kind)
        if connector and not timed_horizons(study):
            example = "open+7d" if source.kind == "manifold" else "7d"
            raise AuditError(f"Source '{source.name}' fetches prices by horizon: add horizons = [\"{example}\"].")
        if connector and source.halts:
            raise AuditError(
                f"Source '{source.name}': `halts` is for quotes with no times of resolution, and "
                f"{NAMES[source.kind]} gives those. Remove it."
            )
        self.feed = Feed(workspace, source, connector.RATE if connector else predictit.RATE, receipts, offline, workers)
        self.connector, self.study, self.source = connector(self.feed) if connector else None, study, source

    @property
    def failure(self) -> str | None:
        return min(self.feed.failures, default=None)

    def refresh(self) -> None:
        try:
            if self.feed.may_ask:
                self.connector.refresh() if self.connector else predictit.poll(self.feed)
        except FetchError as error:
            self.feed.fail(error)
            self.feed.stop()
        except UnfetchedError:
            pass  # another request failed first, and stopped the feed
        finally:
            self.feed.file()

    def markets(self) -> list[Input] | None:
        """None where the archive has no finished listing. Part of one would be a sample chosen by its order."""
        if self.connector and self.connector.listings():
            if not self.failure:
                self.connector.refuse_unknown_ids()
            return self.connector.listing_inputs()
        if not self.connector and (polls := predictit.polls(self.feed)):
            return polls
        if self.failure:
            return None
        raise AuditError(
            f"Source '{self.source.name}': the archive has no list of {NAMES[self.source.kind]}'s markets that covers "
            "its keys. Run without --offline to fetch one."
        )

    def history(self, questions: pl.DataFrame, as_of: int, backfill: Sequence[tuple[datetime, datetime]]) -> History:
        assert self.connector
        return fetch_history(self.connector, self.study, questions, as_of, backfill)

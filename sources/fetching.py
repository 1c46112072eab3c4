"""Bringing every input of a study into the raw archive, source by source."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetching import FetchError
from oddsaudit.schemas.records import Input, Note, Provenance, Scope
from oddsaudit.schemas.sources import Source, Table
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.venues import CAVEATS, NAMES, TERMS
from oddsaudit.sources.bundles import bundles_of
from oddsaudit.sources.files import FileArchiver
from oddsaudit.sources.predictit.fetching import report_absent, report_vanished
from oddsaudit.sources.venues.doubts import missed_elections
from oddsaudit.sources.venues.dumps import dump_notes, holds_trades
from oddsaudit.sources.venues.gathering import LiveSource
from oddsaudit.sources.venues.history import History
from oddsaudit.warehouse.catalog import Lake
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Fetching:
    """What may be fetched, and from where."""

    workspace: Workspace
    folder: Path  # what the study's paths are relative to
    workers: Workers
    mirrors: Sequence[Path] = ()
    offline: bool = False
    as_of: datetime | None = None
    periods: Sequence[tuple[datetime, datetime]] = ()  # a backfill wants only the questions of these times

    @cached_property
    def files(self) -> FileArchiver:
        return FileArchiver(self.workspace, self.folder, self.workers, self.mirrors, self.offline)


class Fetcher:
    """One source's way into the archive. After a FetchError it holds what the archive had, and may be asked again."""

    def __init__(self, study: Study, source: Source, fetching: Fetching) -> None:
        self.study, self.source, self.fetching, self.name = study, source, fetching, source.name
        self.quotes: list[Input] | None = None  # None while the archive has nothing usable
        self.tables: list[Input] = []
        self.history = History([], [], 0, 0)
        self.remarks: list[Note] = []
        self.was_listed = self.asked_for_prices = False
        self.live = None
        if source.is_live:
            receipts = fetching.files.downloader.receipts
            self.live = LiveSource(fetching.workspace, study, source, receipts, fetching.offline, fetching.workers)

    @property
    def inputs(self) -> list[Input]:
        return [] if self.quotes is None else [*self.quotes, *self.history.inputs, *self.tables]

    @property
    def failure(self) -> str | None:
        return (self.live and self.live.failure) or self.fetching.files.failed.get(self.name)

    def fetch(self) -> None:
        source, files = self.source, self.fetching.files
        files.failed.pop(self.name, None)
        own = files.table(source, self.name)
        self.tables = [
            member for place, table in enumerate(source.questions) for member in files.table(table, self.name, place)
        ]
        if self.live:
            self.live.feed.resume()
            self.live.refresh()
            self.quotes, self.was_listed = self.live.markets(), not self.live.failure
        else:
            # A dump's markets and blocks are parsed together, so they must stand together.
            self.quotes = sorted(own, key=holds_trades) if _reads_a_dump(source) else own
        if self.failure:
            raise (self.live and self.live.feed.error) or FetchError(self.failure)

    def fetch_prices(self, lake: Lake) -> None:
        assert self.live
        feed, self.asked_for_prices = self.live.feed, True
        # Where even the list of markets failed, only the archive answers.
        if self.was_listed:
            feed.resume()
        self.history = self.live.history(lake.questions, lake.provenance.now, self.fetching.periods)
        if self.was_listed and feed.error:
            raise feed.error

    def settle(self) -> None:
        """Leave out a venue that has no market to show."""
        if self.live and self.asked_for_prices and not self.history.kept:
            if self.live.failure:
                self.quotes = None
            elif len(self.study.sources) == 1:
                raise AuditError(
                    f"Source '{self.name}': no market of {NAMES[self.source.kind]} can be read that matches its "
                    f"keys{' and the times of this backfill' * bool(self.fetching.periods)}. Check their spelling."
                    + "".join(f" {hint}" for hint in missed_elections(self.source))
                )


class Fetchers:
    """A fetcher for each source. Files come first, so that a mistake in the study shows before any venue is asked."""

    def __init__(self, study: Study, fetching: Fetching, scope: Scope, notes: list[Note]) -> None:
        self.study, self.fetching, self.scope, self.notes = study, fetching, scope, notes
        self.all = [Fetcher(study, source, fetching) for source in study.sources]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for fetcher in self.all:
            if fetcher.live:
                fetcher.live.feed.close()

    def __iter__(self) -> Iterator[Fetcher]:
        return iter(sorted(self.all, key=lambda fetcher: fetcher.source.is_live))

    @property
    def failures(self) -> dict[str, str]:
        """The sources that are out of date, and why."""
        return {fetcher.name: fetcher.failure for fetcher in self.all if fetcher.failure}

    @cached_property
    def _as_of(self) -> datetime:
        # Windows are fetched for the cutoffs up to here. A run must not judge later ones: they would look quiet.
        return self.fetching.as_of or datetime.now(UTC)

    @cached_property
    def _matches(self) -> list[Input]:
        exists = self.study.matches and (self.fetching.folder / self.study.matches).exists()
        return self.fetching.files.table(Table(path=[self.study.matches]), "") if exists else []

    def read_questions(self, lake: Lake) -> list[Fetcher]:
        """Show each source the questions. Returns those that now have prices to fetch."""
        present = [fetcher for fetcher in self.all if fetcher.quotes is not None]
        for fetcher in present:
            if fetcher.source.kind == "predictit":
                place = self.all.index(fetcher)
                fetcher.remarks = report_absent(self.study, place, lake.catalog) + report_vanished(
                    self.fetching.workspace, self.study, place, lake.catalog, lake.questions, fetcher.quotes or []
                )
        return [fetcher for fetcher in present if fetcher.live and fetcher.live.connector]

    def provenance(self) -> Provenance:
        """What has been archived so far."""
        for fetcher in self.all:
            fetcher.settle()
        present = [fetcher for fetcher in self.all if fetcher.quotes is not None]
        if not present:
            raise FetchError("\n".join(f"Source '{name}': {cause}" for name, cause in self.failures.items()))
        inputs = [*(member for fetcher in present for member in fetcher.inputs), *self._matches]
        kinds = {fetcher.source.kind for fetcher in present}
        notes = [Note(topic="venue", text=TERMS[kind]) for kind in TERMS if kind in kinds]
        for fetcher in present:
            notes += _caveats(self.fetching.workspace, self.study, fetcher.source, fetcher.quotes or [])
        notes += [note for fetcher in self.all for note in (*fetcher.remarks, *fetcher.history.notes)]
        notes += [
            _out_of_date(fetcher.name, fetcher.failure, fetcher.quotes is not None, fetcher.history.unfetched)
            for fetcher in self.all
            if fetcher.failure
        ]
        notes += self.notes
        if self.study.matches and not self._matches:
            notes.append(Note(topic="matches", text="The study's `matches` file does not exist; `match` writes it."))
        is_given = self.fetching.as_of is not None
        return Provenance(as_of=self._as_of, as_of_given=is_given, inputs=inputs, notes=notes, scope=self.scope)


def _caveats(workspace: Workspace, study: Study, source: Source, inputs: list[Input]) -> list[Note]:
    text = CAVEATS.get((source.kind, source.is_live))
    notes = [Note(topic="venue", text=f"Source '{source.name}': {text}")] if text else []
    if _reads_a_dump(source):
        keys = "".join(bundle.key for bundle in bundles_of(study, inputs))
        notes += dump_notes(workspace, source, inputs, hashlib.sha256(keys.encode()).hexdigest()[:32])
    return notes


def _reads_a_dump(source: Source) -> bool:
    return source.kind in ("kalshi", "polymarket") and not source.is_live


def _out_of_date(source: str, cause: str, is_kept: bool, unfetched: int) -> Note:
    if not is_kept:
        effect = "The archive has nothing usable of it, so it is left out."
    else:
        effect = "It stands as the archive last had it."
        effect += f" {unfetched:,} questions whose prices could not be fetched are left out." if unfetched else ""
    return Note(topic="out_of_date", text=f"Source '{source}' is out of date. {effect} The cause: {cause}")

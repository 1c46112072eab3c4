"""Bringing every input of a study into the raw archive, source by source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from oddsaudit.schemas.fetch_errors import FetchError
from oddsaudit.schemas.records import Input, Note, Provenance, Scope
from oddsaudit.schemas.sources import Download, Source, Table
from oddsaudit.schemas.study import Study
from oddsaudit.sources.archiver import FileArchiver
from oddsaudit.sources.downloads import Downloader
from oddsaudit.sources.registry import access_of, terms_of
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
    refetch: Sequence[str] = ()  # the sources whose windows are asked for again
    refetch_since: datetime | None = None

    @cached_property
    def files(self) -> FileArchiver:
        return FileArchiver(self.workspace, self.folder, self.workers)

    @cached_property
    def downloader(self) -> Downloader:
        return Downloader(self.workspace, self.mirrors, self.offline)


class Fetcher:
    """Brings a source's files into the archive. Subclasses contact a venue instead: see venues/live.py.

    After a FetchError it holds what the archive had, and may be asked again.
    """

    is_polled = False  # each run adds a snapshot of all prices, so its newest quote should be recent

    def __init__(self, study: Study, source: Source, fetching: Fetching) -> None:
        self.study, self.source, self.fetching, self.name = study, source, fetching, source.name
        self.own: list[Input] | None = None  # None while the archive has nothing usable
        self.tables: list[Input] = []  # its `questions`
        self.remarks: list[Note] = []  # on what was fetched
        self._download_error: FetchError | None = None

    @property
    def inputs(self) -> list[Input]:
        return [] if self.own is None else [*self.own, *self.tables]

    @property
    def error(self) -> FetchError | None:
        """Why the source is out of date, if it is."""
        return self._download_error

    @property
    def symptoms(self) -> list[str]:
        """What is wrong with answers that did come."""
        return []

    def fetch(self) -> None:
        self._download_error = None
        files = self._archive(self.source, None)
        self.tables = [one for place, table in enumerate(self.source.questions) for one in self._archive(table, place)]
        self.own = self.own_inputs(files)
        if self.error:
            raise self.error

    def own_inputs(self, files: list[Input]) -> list[Input] | None:
        """What the source's kind is to parse, given the files that it names."""
        return files

    def read_questions(self, lake: Lake) -> bool:
        """Look at the questions of all sources. Returns whether they leave prices to fetch."""
        return False

    def fetch_prices(self, lake: Lake) -> None:
        """Files and polls come with their prices."""

    def caveats(self) -> list[Note]:
        """What a reader must know of the source's figures."""
        text = access_of(self.source).caveat
        return [Note(topic="venue", text=f"Source '{self.name}': {text}")] if text else []

    def what_is_kept(self) -> str:
        """What an error leaves of the source, for its readers."""
        if self.own is None:
            return "The archive has nothing usable of it, so it is left out."
        return "It stands as the archive last had it."

    def download_name(self, download: Download, request: str) -> str:
        return request.partition("#")[0]

    def close(self) -> None:
        """Files hold no connection open."""

    def _archive(self, table: Table, questions: int | None) -> list[Input]:
        inputs, downloader = self.fetching.files.table(table, self.name, questions), self.fetching.downloader
        for download in table.url:
            try:
                receipt = downloader.get(download, self.name)
            except FetchError as error:
                self._download_error = self._download_error or error
                if (older := downloader.archived(download)) is None:
                    raise
                receipt = older
            name = self.download_name(download, receipt.request)
            inputs.append(Input(source=self.name, questions=questions, name=name, receipt=receipt))
        return inputs


class Fetchers:
    """A fetcher for each source. Files come first, so that a mistake in the study shows before any venue is asked."""

    def __init__(self, study: Study, fetching: Fetching, scope: Scope, notes: list[Note]) -> None:
        self.study, self.fetching, self.scope, self.notes = study, fetching, scope, notes
        self.all = [access_of(source).fetcher(study, source, fetching) for source in study.sources]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for fetcher in self.all:
            fetcher.close()

    def __iter__(self) -> Iterator[Fetcher]:
        return iter(sorted(self.all, key=lambda fetcher: fetcher.source.is_live))

    @property
    def failures(self) -> dict[str, str]:
        """The sources that are out of date, and why."""
        return {fetcher.name: str(fetcher.error) for fetcher in self.all if fetcher.error}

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
        return [fetcher for fetcher in self.all if fetcher.own is not None and fetcher.read_questions(lake)]

    def provenance(self) -> Provenance:
        """What has been archived so far."""
        present = [fetcher for fetcher in self.all if fetcher.own is not None]
        if not present:
            raise FetchError("\n".join(f"Source '{name}': {cause}" for name, cause in self.failures.items()))
        inputs = [*(member for fetcher in present for member in fetcher.inputs), *self._matches]
        terms = terms_of(fetcher.source.kind for fetcher in present)
        notes = [Note(topic="venue", text=text) for text in terms.values()]
        notes += [note for fetcher in present for note in fetcher.caveats()]
        notes += [note for fetcher in self.all for note in fetcher.remarks]
        notes += [_out_of_date(fetcher) for fetcher in self.all if fetcher.error]
        notes += self.notes
        if self.study.matches and not self._matches:
            notes.append(Note(topic="matches", text="The study's `matches` file does not exist; `match` writes it."))
        is_given = self.fetching.as_of is not None
        return Provenance(as_of=self._as_of, as_of_given=is_given, inputs=inputs, notes=notes, scope=self.scope)


def _out_of_date(fetcher: Fetcher) -> Note:
    text = f"Source '{fetcher.name}' is out of date. {fetcher.what_is_kept()} The cause: {fetcher.error}"
    return Note(topic="out_of_date", text=text)

"""Bringing every input of a study into the raw archive, source by source."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Self

from oddsaudit.schemas.addresses import without_credentials
from oddsaudit.schemas.environment import concealed
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import FetchError
from oddsaudit.schemas.health import refuse_bad_watching_keys
from oddsaudit.schemas.records import Input, Note, Provenance, Scope
from oddsaudit.schemas.sources import Download, Source, Table
from oddsaudit.schemas.study import Study
from oddsaudit.sources.accumulating import Accumulation
from oddsaudit.sources.archiver import FileArchiver, UnreachedError
from oddsaudit.sources.downloads import Downloader
from oddsaudit.sources.registry import access_of, terms_of
from oddsaudit.sources.unfinished import refuse_unfinished
from oddsaudit.warehouse.catalog import Lake
from oddsaudit.warehouse.ingest import BadFileError, blaming
from oddsaudit.warehouse.nights import LastNight, Nights, SourceNight, keys_hash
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
        return FileArchiver(self.workspace, self.folder, self.workers, self.offline)

    @cached_property
    def downloader(self) -> Downloader:
        return Downloader(self.workspace, self.mirrors, self.offline)


class HeldBackError(FetchError):
    """A source's files cannot be taken as they are now, so it stands on those of the last night."""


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
        self.last: SourceNight | None = None
        self.archived_files: list[Input] = []  # of all its tables, as they are now, even if it is held back
        self._download_error: FetchError | None = None
        self._held_back: FetchError | None = None

    @property
    def inputs(self) -> list[Input]:
        return [] if self.own is None else [*self.own, *self.tables]

    @property
    def error(self) -> FetchError | None:
        """Why the source is out of date, if it is."""
        return self._held_back or self._download_error

    @property
    def is_held_back(self) -> bool:
        return self._held_back is not None

    @property
    def is_taken_as_it_is(self) -> bool:
        """--refetch says that files which look cut short or lost are meant to be so."""
        return self.name in self.fetching.refetch

    @cached_property
    def accumulation(self) -> Accumulation | None:
        if not self.source.accumulate:
            return None
        earlier = [*self.last.lost, *self.last.inputs] if self.last else []
        receipts = self.fetching.downloader.receipts
        return Accumulation(self.fetching.workspace, self.study.name, self.name, receipts, earlier)

    @property
    def symptoms(self) -> list[str]:
        """What is wrong with answers that did come."""
        return []

    def fetch(self, then: Callable[[Input], None] = lambda _: None) -> None:
        """`then` is as for `FileArchiver.table`."""
        self._download_error = self._held_back = None
        tables: list[tuple[int | None, Table]] = [(None, self.source), *enumerate(self.source.questions)]
        downloader, found = self.fetching.downloader, []
        try:
            for place, table in tables:
                found.append(self._archive(table, place, downloader, then))
                self.archived_files = [member for files in found for member in files]
            self.refuse_unfinished(self.archived_files)
        except (AuditError, FileNotFoundError, PermissionError) as error:
            if not self.hold_back(error):
                raise
        else:
            self.tables = [member for files in found[1:] for member in files]
        # A venue is asked even so: a poll that is missed cannot be made later.
        if self.source.is_live or not self._held_back:
            self.own = self.own_inputs(found[0] if found else [])
        if self.error:
            raise self.error

    def hold_back(self, cause: Exception) -> bool:
        """Go back to the last night's files. Not where those were read with other keys: then it may be a mistake."""
        if self._held_back or not self.last or self.last.keys != keys_hash(self.source) or not self.last.inputs:
            return False
        self.tables = [member for member in self.last.inputs if member.questions is not None]
        if not self.source.is_live:
            self.own = [member for member in self.last.inputs if member.questions is None]
        said = concealed(str(cause), self.source.model_dump_json())
        self._held_back = cause if isinstance(cause, FetchError) else HeldBackError(said)
        return True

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

    def refuse_unfinished(self, files: Sequence[Input]) -> None:
        if not self.last or self.is_taken_as_it_is:
            return
        for place in dict.fromkeys(member.questions for member in files):
            now, earlier = ([one for one in some if one.questions == place] for some in (files, self.last.inputs))
            refuse_unfinished(self.fetching.workspace, now, earlier, self.last.is_watched)

    def _archive(
        self, table: Table, questions: int | None, downloader: Downloader, then: Callable[[Input], None]
    ) -> list[Input]:
        files, kept = self.fetching.files, self.accumulation
        try:
            inputs = kept.present(table, questions, files) if kept else files.table(table, self.name, questions, then)
        except UnreachedError as error:
            self._download_error = self._download_error or error
            if error.archived is None:
                raise
            inputs = error.archived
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
        gone = kept.gone(table.path, questions, inputs) if kept else []
        return sorted([*gone, *inputs], key=lambda member: member.name) if gone else inputs


class Fetchers:
    """A fetcher for each source. Files come first, so that a mistake in the study shows before any venue is asked."""

    def __init__(self, study: Study, fetching: Fetching, scope: Scope, notes: list[Note]) -> None:
        self.study, self.fetching, self.scope, self.notes = study, fetching, scope, notes
        refuse_bad_watching_keys(study)
        self.all = [access_of(source).fetcher(study, source, fetching) for source in study.sources]
        self.nights = Nights(fetching.workspace, study.name)
        last = self.nights.last()
        for fetcher in self.all:
            fetcher.last = last.sources.get(fetcher.name)
        self.tonight: dict[str, SourceNight] = {}  # once their health is checked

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
        found = {name: night.health.problem for name, night in self.tonight.items()}
        problems = {fetcher.name: found.get(fetcher.name) or fetcher.error for fetcher in self.all}
        return {name: str(problem) for name, problem in problems.items() if problem}

    @property
    def is_a_night(self) -> bool:
        """A run that looks at the past, at a part or only at the archive says nothing of how the sources are now."""
        return not self.fetching.offline and self.fetching.as_of is None and self.scope == Scope()

    def hold_back(self, error: BadFileError) -> None:
        """Raises the error unless the source has something sounder to stand on."""
        if not any(fetcher.hold_back(error) for fetcher in self.all if fetcher.name == error.source):
            raise error

    def record_night(self, version: str) -> None:
        if self.is_a_night:
            self.nights.record(LastNight(version=version, sources=self.tonight))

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
        for fetcher in present:
            with blaming(fetcher.name):
                notes += fetcher.caveats()
        notes += [note for fetcher in self.all for note in fetcher.remarks]
        notes += [_out_of_date(fetcher) for fetcher in self.all if fetcher.error]
        notes += self.notes
        if self.study.matches and not self._matches:
            notes.append(Note(topic="matches", text="The study's `matches` file does not exist; `match` writes it."))
        is_given = self.fetching.as_of is not None
        return Provenance(as_of=self._as_of, as_of_given=is_given, inputs=inputs, notes=notes, scope=self.scope)


def _out_of_date(fetcher: Fetcher) -> Note:
    """Without what can differ from night to night, such as a request's query or the count of a file's lines."""
    cause = without_credentials(str(fetcher.error))
    if isinstance(fetcher.error, HeldBackError):
        named = (member.name for member in fetcher.archived_files if cause.startswith(f"{member.name}: "))
        cause = f"{next(named, 'one of its files')} cannot be read."
    text = f"Source '{fetcher.name}' is out of date. {fetcher.what_is_kept()} The cause: {cause}"
    return Note(topic="out_of_date", text=text)

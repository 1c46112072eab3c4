"""Bringing every input of a study into the raw archive."""

import glob
import hashlib
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import polars as pl

from oddsaudit.flows.downloads import Downloader
from oddsaudit.flows.studies import StudyFile
from oddsaudit.flows.venues.gathering import LiveSource
from oddsaudit.flows.venues.predictit import report_absent, report_vanished
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetching import FetchError
from oddsaudit.schemas.records import Input, Note
from oddsaudit.schemas.sources import Source, Table
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.venues import CAVEATS, NAMES, TERMS
from oddsaudit.transforms.times import microseconds
from oddsaudit.transforms.venues.doubts import missed_elections
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.catalog import Catalog, load_catalog, settle_questions
from oddsaudit.warehouse.ingest import bundles_of, with_lake
from oddsaudit.warehouse.readers.dumps import dump_notes, holds_trades
from oddsaudit.warehouse.readers.files import DATABASE_SUFFIXES
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.workspace import Workspace


@dataclass
class Collected:
    """Inputs come source by source, each one's quotes before its questions tables."""

    inputs: list[Input] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # sources that are out of date, and why
    # Windows were fetched for the cutoffs up to here. A run must not judge later ones: they would look quiet.
    time: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True)
class Fetching:
    """What may be fetched, and from where."""

    mirrors: Sequence[Path] = ()
    offline: bool = False
    windows: Sequence[tuple[datetime, datetime]] = ()  # a backfill wants only the questions of these times
    as_of: datetime | None = None


class Collector:
    def __init__(self, workspace: Workspace, folder: Path, fetching: Fetching, steps: Steps) -> None:
        self.workspace, self.folder, self.steps = workspace, folder, steps
        self.known = raw.KnownFiles(workspace)
        self.downloader = Downloader(workspace, fetching.mirrors, fetching.offline)
        self.failed: dict[str, str] = {}

    def table(self, table: Table, source: str, questions: int | None = None) -> list[Input]:
        """The files that a table's `path` matches now, and those that its `url` names."""
        paths = self.matching(table.path, source)
        receipts = {path: self.known.receipt(path) for path in paths}
        unread = [(path, source) for path, receipt in receipts.items() if receipt is None]
        reads = self.steps.map("Archiving files", raw.archive_file, self.workspace, unread)
        raw.file_receipts(self.workspace, [read.receipt for read in reads])
        self.known.remember(reads)
        receipts |= {path: read.receipt for (path, _), read in zip(unread, reads, strict=True)}
        named = [(paths[path], receipt) for path, receipt in receipts.items() if receipt]
        for download in table.url:
            try:
                receipt = self.downloader.get(download, source)
            except FetchError as error:
                self.failed.setdefault(source, str(error))
                if (older := self.downloader.archived(download)) is None:
                    raise
                receipt = older
            # PredictIt's charts all have one address, and only its query names their market.
            chart = re.search(r"/DownloadMarketChartData\?(?:.*&)?marketid=(\d+)", download.url, re.IGNORECASE)
            named.append((receipt.request.partition("#")[0] + (f"#{chart[1]}" if chart else ""), receipt))
        return [Input(source=source, questions=questions, name=name, receipt=receipt) for name, receipt in named]

    def matching(self, patterns: list[str], source: str) -> dict[Path, str]:
        """Each file once, with its name as the study spells it."""
        found: dict[Path, str] = {}
        folders = cache(Path.resolve)
        for pattern in patterns:
            spelled = str(Path(pattern).expanduser())
            exact = (self.folder / spelled).is_file()
            names = [spelled] if exact else sorted(glob.glob(spelled, root_dir=self.folder, recursive=True))  # noqa: PTH207
            # ~$ marks the lock file that Excel keeps beside an open workbook.
            names = [name for name in names if (self.folder / name).is_file() and not Path(name).name.startswith("~$")]
            if not names:
                raise AuditError(
                    f"Source '{source}': no file matches '{pattern}' in {self.folder}. "
                    "A path is relative to the study's own folder."
                )
            for name in names:
                _refuse_unsaved_changes(self.folder / name)
                found.setdefault(_real_path(self.folder / name, folders), Path(name).as_posix())
        return found


def _refuse_unsaved_changes(path: Path) -> None:
    """A database's newest rows may be in its write-ahead log, which would not be archived with it."""
    if path.suffix.lower() in DATABASE_SUFFIXES:
        for log in (Path(f"{path}-wal"), Path(f"{path}.wal")):
            if log.exists() and log.stat().st_size:
                raise AuditError(
                    f"{path} has changes that are still in {log.name}. Close the program that writes it; "
                    "if none does, open and close it once."
                )


def _real_path(path: Path, folders: Callable[[Path], Path]) -> Path:
    """Resolving each of many thousand files apart would take a second."""
    return path.resolve() if path.is_symlink() else folders(path.parent) / path.name


def collect(workspace: Workspace, file: StudyFile, fetching: Fetching, steps: Steps) -> Collected:
    study, collector = file.study, Collector(workspace, file.folder, fetching, steps)
    with ExitStack() as feeds:
        live: dict[str, LiveSource] = {}
        for source in study.sources:
            if source.is_live:
                receipts = collector.downloader.receipts
                live[source.name] = LiveSource(workspace, study, source, receipts, fetching.offline, steps)
                feeds.callback(live[source.name].feed.close)
        # Files come first, so that a mistake in the study shows before any venue is asked.
        quotes, tables = _files(collector, study)
        for name in live.keys() - quotes.keys():
            del live[name]
        for venue in live.values():
            venue.refresh()
        for name, venue in live.items():
            if (markets := venue.markets()) is None:
                del quotes[name]
            else:
                quotes[name] = markets

        def inputs() -> list[Input]:
            return [member for name, members in quotes.items() for member in (*members, *tables[name])]

        collected, unfetched = Collected(), dict[str, int]()
        kinds = {source.kind for source in study.sources if source.name in quotes}
        collected.notes += [Note(topic="venue", text=TERMS[kind]) for kind in TERMS if kind in kinds]
        for source in study.sources:
            collected.notes += _caveats(workspace, study, source, quotes[source.name]) if source.name in quotes else []
        if "predictit" in kinds or live.keys() & quotes.keys():
            as_of = microseconds(fetching.as_of or collected.time)
            catalog, questions = _questions(workspace, study, inputs(), as_of, steps)
            for place, source in enumerate(study.sources):
                if source.name in quotes and source.kind == "predictit":
                    collected.notes += report_absent(study, place, catalog)
                    collected.notes += report_vanished(workspace, study, place, catalog, questions, quotes[source.name])
                elif source.name in quotes and source.is_live:
                    history = live[source.name].history(questions, as_of, fetching.windows)
                    quotes[source.name] += history.inputs
                    collected.notes += history.notes
                    unfetched[source.name] = history.unfetched
                    if live[source.name].failure and not history.kept:
                        del quotes[source.name]
                    elif not history.kept and len(study.sources) == 1:
                        raise AuditError(
                            f"Source '{source.name}': no market of {NAMES[source.kind]} can be read that matches its "
                            f"keys{' and the times of this backfill' * bool(fetching.windows)}. Check their spelling."
                            + "".join(f" {hint}" for hint in missed_elections(source))
                        )

    collected.inputs = inputs()
    collected.failed = collector.failed | {name: venue.failure for name, venue in live.items() if venue.failure}
    if collected.failed and not quotes:
        raise FetchError("\n".join(f"Source '{name}': {cause}" for name, cause in collected.failed.items()))
    collected.notes += [
        _out_of_date(name, cause, name in quotes, unfetched.get(name, 0)) for name, cause in collected.failed.items()
    ]
    return collected


def _files(collector: Collector, study: Study) -> tuple[dict[str, list[Input]], dict[str, list[Input]]]:
    """Each source's files of quotes, and its questions tables. A source that lacks a download is left out."""
    quotes, tables = {}, {}
    for source in study.sources:
        with suppress(FetchError):  # the collector has recorded it
            own = collector.table(source, source.name)
            tables[source.name] = [
                member
                for place, table in enumerate(source.questions)
                for member in collector.table(table, source.name, place)
            ]
            # A dump's markets and blocks are parsed together, so they must stand together.
            quotes[source.name] = sorted(own, key=holds_trades) if _reads_a_dump(source) else own
    return quotes, tables


def _questions(
    workspace: Workspace, study: Study, inputs: list[Input], as_of: int, steps: Steps
) -> tuple[Catalog, pl.DataFrame]:
    """The questions as the ledger will have them, since tables and overrides also decide the cutoffs."""
    bundles = bundles_of(study, inputs)
    catalog = with_lake(workspace, bundles, steps, lambda: load_catalog(workspace, study, bundles))
    return catalog, settle_questions(study, catalog, as_of)[0]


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

"""Bringing every input of a study into the raw archive."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from oddsaudit.flows.downloads import Downloader
from oddsaudit.flows.studies import StudyFile
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Input, Note
from oddsaudit.schemas.sources import Table
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.steps import Steps
from oddsaudit.warehouse.workspace import Workspace


@dataclass
class Collected:
    """Inputs come source by source, each one's quotes before its questions tables."""

    inputs: list[Input] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # sources that are out of date, and why


@dataclass(frozen=True)
class Fetching:
    """What may be fetched, and from where."""

    mirrors: Sequence[Path] = ()
    offline: bool = False
    windows: Sequence[tuple[datetime, datetime]] = ()  # a backfill wants only the questions of these times


class Collector:
    def __init__(self, workspace: Workspace, folder: Path, fetching: Fetching, steps: Steps) -> None:
        self.workspace, self.folder, self.steps = workspace, folder, steps
        self.known = raw.KnownFiles(workspace)
        self.downloader = Downloader(workspace, fetching.mirrors, fetching.offline)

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
            receipt = self.downloader.get(download, source)
            named.append((receipt.request.partition("#")[0], receipt))
        return [Input(source=source, questions=questions, name=name, receipt=receipt) for name, receipt in named]

    def matching(self, patterns: list[str], source: str) -> dict[Path, str]:
        """Each file once, with its name as the study spells it."""
        found: dict[Path, str] = {}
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
                found.setdefault((self.folder / name).resolve(), Path(name).as_posix())
        return found


def collect(workspace: Workspace, file: StudyFile, fetching: Fetching, steps: Steps) -> Collected:
    collector, collected = Collector(workspace, file.folder, fetching, steps), Collected()
    for source in file.study.sources:
        collected.inputs += collector.table(source, source.name)
        for place, table in enumerate(source.questions):
            collected.inputs += collector.table(table, source.name, place)
    return collected

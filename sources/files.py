"""Archiving a table's files: those that its `path` matches, and those that its `url` names."""

import glob
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetching import FetchError
from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Table
from oddsaudit.sources.downloads import Downloader
from oddsaudit.sources.tables.formats.files import DATABASE_SUFFIXES
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace


class FileArchiver:
    def __init__(
        self, workspace: Workspace, folder: Path, workers: Workers, mirrors: Sequence[Path] = (), offline: bool = False
    ) -> None:
        self.workspace, self.folder, self.workers = workspace, folder, workers
        self.known = raw.KnownFiles(workspace)
        self.downloader = Downloader(workspace, mirrors, offline)
        self.failed: dict[str, str] = {}

    def table(self, table: Table, source: str, questions: int | None = None) -> list[Input]:
        """The files that a table's `path` matches now, and those that its `url` names."""
        paths = self.matching(table.path, source)
        receipts = {path: self.known.receipt(path) for path in paths}
        unread = [(path, source) for path, receipt in receipts.items() if receipt is None]
        reads = self.workers.map("Archiving files", raw.archive_file, self.workspace, unread)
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

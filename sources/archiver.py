"""Archiving the files that a table's `path` matches."""

import glob
from collections.abc import Callable
from functools import cache
from pathlib import Path

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Table
from oddsaudit.sources.tables.formats.files import DATABASE_SUFFIXES
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace


class FileArchiver:
    def __init__(self, workspace: Workspace, folder: Path, workers: Workers) -> None:
        self.workspace, self.folder, self.workers = workspace, folder, workers
        self.known = raw.KnownFiles(workspace)

    def table(self, table: Table, source: str, questions: int | None = None) -> list[Input]:
        """The files that a table's `path` matches now."""
        paths = self.matching(table.path, source)
        receipts = {path: self.known.receipt(path) for path in paths}
        unread = [(path, source) for path, receipt in receipts.items() if receipt is None]
        reads = self.workers.map("Archiving files", raw.archive_file, self.workspace, unread)
        raw.file_receipts(self.workspace, [read.receipt for read in reads])
        self.known.remember(reads)
        receipts |= {path: read.receipt for (path, _), read in zip(unread, reads, strict=True)}
        return [
            Input(source=source, questions=questions, name=paths[path], receipt=receipt)
            for path, receipt in receipts.items()
            if receipt
        ]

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

"""Archiving the files that a table's `path` matches, on a disk or in a bucket."""

import glob
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from oddsaudit.schemas.environment import expand, has_variable
from oddsaudit.schemas.errors import AuditError, NoFilesError
from oddsaudit.schemas.fetch_errors import FetchError
from oddsaudit.schemas.records import Input, Receipt
from oddsaudit.schemas.sources import Table
from oddsaudit.sources.buckets import is_in_a_bucket
from oddsaudit.sources.objects import ObjectArchiver
from oddsaudit.sources.patterns import namer, real_pattern
from oddsaudit.sources.tables.formats.files import DATABASE_SUFFIXES
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace


class UnreachedError(FetchError):
    """A bucket did not answer. `archived` is the table with its objects as they last stood, if it ever did."""

    def __init__(self, cause: FetchError, archived: list[Input] | None = None) -> None:
        super().__init__(str(cause))
        self.archived = archived


class FileArchiver:
    def __init__(self, workspace: Workspace, folder: Path, workers: Workers, offline: bool = False) -> None:
        self.workspace, self.folder, self.workers, self.offline = workspace, folder, workers, offline
        self.known, self.objects = raw.KnownFiles(workspace), ObjectArchiver(workspace, workers)

    def table(
        self, table: Table, source: str, questions: int | None = None, then: Callable[[Input], None] = lambda _: None
    ) -> list[Input]:
        """The files that a table's `path` matches now, and then its objects. A bucket may raise UnreachedError.

        `then` is given each new file as it is archived, unless it is the only one.
        """

        def member(name: str, receipt: Receipt) -> Input:
            return Input(source=source, questions=questions, name=name, receipt=receipt)

        remote = [pattern for pattern in table.path if is_in_a_bucket(pattern) or is_in_a_bucket(expand(pattern))]
        local = [pattern for pattern in table.path if pattern not in remote]
        receipts = self._files(local, source, lambda *named: then(member(*named)))
        failure, is_whole = None, True
        for pattern in remote:
            try:
                objects = self._objects(pattern, source)
            except FetchError as error:
                failure, objects = failure or error, self.objects.archived(pattern) or []
                is_whole &= bool(objects)
            receipts |= {receipt.request: receipt for receipt in objects}
        inputs = [member(*named) for named in receipts.items()]
        if failure:
            raise UnreachedError(failure, inputs if is_whole else None)
        return inputs

    def _objects(self, pattern: str, source: str) -> list[Receipt]:
        if not self.offline:
            return self.objects.fetch(pattern, source)
        if (archived := self.objects.archived(pattern)) is None:
            raise AuditError(f"{pattern}: no copy is in the archive. Run without --offline to download it.")
        return archived

    def _files(self, patterns: list[str], source: str, then: Callable[[str, Receipt], None]) -> dict[str, Receipt]:
        names = self.matching(patterns, source)
        files = [raw.File(path, source, name if has_variable(name) else str(path)) for path, name in names.items()]
        receipts = {file: self.known.receipt(file) for file in files}
        unread = [file for file, receipt in receipts.items() if receipt is None]

        def archive(workspace: Workspace, file: raw.File) -> raw.FileRead:
            read = raw.archive_file(workspace, file)
            if len(unread) > 1:
                then(names[file.path], read.receipt)
            return read

        reads = self.workers.map("Archiving files", archive, self.workspace, unread, threads=6)
        raw.file_receipts(self.workspace, [read.receipt for read in reads])
        self.known.remember(reads)
        receipts |= {file: read.receipt for file, read in zip(unread, reads, strict=True)}
        return {names[file.path]: receipt for file, receipt in receipts.items() if receipt}

    def matching(self, patterns: list[str], source: str) -> dict[Path, str]:
        """Each file once, with its name as the study spells it."""
        found: dict[Path, str] = {}
        folders = cache(Path.resolve)
        for pattern in patterns:
            for path, name in self._matches(pattern, source).items():
                refuse_unsaved_changes(path, name)
                found.setdefault(_real_path(path, folders), name)
        return found

    def _matches(self, pattern: str, source: str) -> dict[Path, str]:
        if scheme := re.match(r"([A-Za-z][\w+.-]+)://", expand(pattern)):
            raise AuditError(
                f"Source '{source}': a `path` is on a disk or at s3://, and not at {scheme[1]}://. "
                "For a file on the web, give `url`; for another store, its S3 endpoint in AWS_ENDPOINT_URL."
            )
        if has_variable(pattern):
            spelled, name_of = real_pattern(pattern), namer(pattern)
        else:
            spelled, name_of = str(Path(pattern).expanduser()), lambda name: Path(name).as_posix()
        # Unlike Path's, this test raises no error that would show the path.
        exact = os.path.isfile(self.folder / spelled)  # noqa: PTH113
        names = [spelled] if exact else sorted(glob.glob(spelled, root_dir=self.folder, recursive=True))  # noqa: PTH207
        matches = {self.folder / name: name_of(name) for name in names}
        # ~$ marks the lock file that Excel keeps beside an open workbook.
        matches = {
            path: name for path, name in matches.items() if _is_file(path, name) and not path.name.startswith("~$")
        }
        if not matches:
            place = "" if has_variable(pattern) else f" in {self.folder}"
            mend = "A path is relative to the study's own folder."
            raise NoFilesError(f"Source '{source}': no file matches '{pattern}'{place}. {mend}", pattern)
        return matches


def _is_file(path: Path, name: str) -> bool:
    with raw.called(path, name):
        return path.is_file()


def refuse_unsaved_changes(path: Path, name: str | None = None) -> None:
    """A database's newest rows may be in its write-ahead log, which would not be archived with it."""
    if path.suffix.lower() in DATABASE_SUFFIXES:
        name = name or str(path)
        for ending in ("-wal", ".wal"):
            if (log := Path(f"{path}{ending}")).exists() and log.stat().st_size:
                raise AuditError(
                    f"{name} has changes that are still in {Path(name).name}{ending}. Close the program that writes "
                    "it; if none does, open and close it once."
                )


def _real_path(path: Path, folders: Callable[[Path], Path]) -> Path:
    """Resolving each of many thousand files apart would take a second."""
    return path.resolve() if path.is_symlink() else folders(path.parent) / path.name

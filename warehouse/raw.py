"""The raw archive: every file and response as received, named by its SHA-256, and a receipt for each."""

import hashlib
import json
import time
import uuid
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from threading import Semaphore
from typing import NamedTuple

from pydantic import ValidationError

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Receipt
from oddsaudit.warehouse.workers import THREADS
from oddsaudit.warehouse.workspace import Workspace, move_into_place

CHUNK = 1 << 20
# A file edited within one tick of the clock after it was read would keep its times. FAT's tick is two seconds.
MODIFIED_TICK_NS, CHANGED_TICK_NS = 2_000_000_000, 50_000_000
# Large copies that this process hashed as it wrote them, which need no second hashing before their first reading.
_just_written: dict[Path, list[int]] = {}
# Copies that began together would end together, and leave the cores idle while they all wait for the disk.
_turn_to_copy = Semaphore(THREADS)


def blob_path(workspace: Workspace, sha256: str) -> Path:
    return workspace.raw / sha256[:2] / sha256


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_intact(workspace: Workspace, sha256: str) -> bool:
    path = blob_path(workspace, sha256)
    return path.exists() and sha256_of(path) == sha256


def checked_blob(workspace: Workspace, receipt: Receipt) -> Path:
    """The archived bytes of a receipt, once they are known to be the bytes received."""
    path = blob_path(workspace, receipt.sha256)
    just_written = path.exists() and _just_written.pop(path, None) == _stamp(path)
    if not just_written and not is_intact(workspace, receipt.sha256):
        raise AuditError(
            f"{path}, the archived copy of {receipt.request}, is {'damaged' if path.exists() else 'missing'}. "
            "Restore it from a backup; if the original is still there, delete the copy and run again."
        )
    return path


def store(workspace: Workspace, chunks: Iterable[bytes], source: str, request: str) -> Receipt:
    """Archive a stream of bytes. The caller files the receipt."""
    digest, size = hashlib.sha256(), 0
    with workspace.draft_file() as draft:
        with draft.open("wb") as copy:
            for chunk in chunks:
                digest.update(chunk)
                size += copy.write(chunk)
        if not is_intact(workspace, digest.hexdigest()):
            move_into_place(draft, path := blob_path(workspace, digest.hexdigest()))
            if size > CHUNK:
                _just_written[path] = _stamp(path)
    return Receipt(source=source, request=request, time=datetime.now(UTC), sha256=digest.hexdigest(), size=size)


class File(NamedTuple):
    path: Path
    source: str
    request: str  # the path, unless that holds the value of a variable


class FileRead(NamedTuple):
    receipt: Receipt
    stamp: list[int] | None  # None where the file was too freshly written to be trusted by its times


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


@contextmanager
def called(path: Path, name: str) -> Iterator[None]:
    """The system's errors about a file give it the name that may be shown."""
    try:
        yield
    except OSError as error:
        if str(error.filename) == str(path):
            error.filename = name
        raise


def _chunks_of(path: Path) -> Generator[bytes, None, None]:
    with _turn_to_copy, path.open("rb") as file:
        yield from iter(lambda: file.read(CHUNK), b"")


def archive_file(workspace: Workspace, job: File) -> FileRead:
    """Archive a user's file for a source."""
    path, source, request = job
    with called(path, request):
        started, before = time.time_ns(), _stamp(path)
        with closing(_chunks_of(path)) as chunks:
            receipt = store(workspace, chunks, source, request)
        after = _stamp(path)
    if after != before:
        raise AuditError(f"{request} changed while it was being read. Let whatever writes it finish, then run again.")
    *_, modified, changed = before
    settled = started > modified + MODIFIED_TICK_NS and started > changed + CHANGED_TICK_NS
    return FileRead(receipt, before if settled else None)


class KnownFiles:
    """The files that need no second reading, as their size, inode and times have not moved. This is git's rule."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.path = workspace, workspace.cache / "files"
        known = json.loads(workspace.read_cached(self.path) or b"{}")
        self.reads = {name: FileRead(Receipt(**receipt), stamp) for name, (receipt, stamp) in known.items()}

    def receipt(self, file: File) -> Receipt | None:
        if (read := self.reads.get(file.request)) is None:
            return None
        with called(file.path, file.request):
            is_unchanged = read.stamp == _stamp(file.path)
        return read.receipt if is_unchanged and blob_path(self.workspace, read.receipt.sha256).exists() else None

    def remember(self, reads: Sequence[FileRead]) -> None:
        if reads:
            self.reads |= {read.receipt.request: read for read in reads}
            known = {name: (read.receipt.model_dump(mode="json"), read.stamp) for name, read in self.reads.items()}
            self.workspace.write_cached(self.path, json.dumps(known).encode())


def file_receipts(workspace: Workspace, receipts: Sequence[Receipt]) -> None:
    """Add to the record. Each call writes a new file, so a crash can never tear an old one."""
    if receipts:
        name = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.jsonl"
        lines = "".join(receipt.model_dump_json() + "\n" for receipt in receipts)
        workspace.write(workspace.raw / "receipts" / name, lines.encode())


def read_receipts(workspace: Workspace) -> list[Receipt]:
    """Every receipt, oldest first."""
    receipts: list[Receipt] = []
    for path in sorted(workspace.raw.glob("receipts/*.jsonl")):
        try:
            receipts += map(Receipt.model_validate_json, path.read_bytes().splitlines())
        except ValidationError:
            raise AuditError(f"{path} is damaged. Restore it from a backup.") from None
    return sorted(receipts, key=lambda receipt: receipt.time)

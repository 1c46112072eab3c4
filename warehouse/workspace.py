"""The workspace folder: its layout, its format number, its lock, and how files enter it whole."""

import hashlib
import logging
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import xxhash
from filelock import FileLock, Timeout

from oddsaudit.schemas.errors import AuditError

FORMAT = 1
SEAL_BYTES = 8  # the checksum at the end of a cached file
DEFAULT_FOLDER = "oddsaudit-workspace"
log = logging.getLogger("oddsaudit")


@dataclass(frozen=True)
class Workspace:
    root: Path
    archive: Path | None = None  # another workspace's raw/, to rebuild from

    @classmethod
    def at(cls, folder: str | os.PathLike[str] | None) -> "Workspace":
        """The workspace in a folder, which need not exist yet. One of a newer format is refused untouched."""
        folder = folder or os.environ.get("ODDSAUDIT_WORKSPACE") or DEFAULT_FOLDER
        workspace = cls(local_path(folder, "The workspace").resolve())
        marker = workspace.root / "FORMAT"
        if marker.exists() and (found := marker.read_text(errors="replace").strip()) != str(FORMAT):
            raise AuditError(
                f"{workspace.root} has workspace format {found[:20]}, and this release reads format {FORMAT}. "
                "Upgrade oddsaudit, or give another --workspace. Nothing was changed."
            )
        return workspace

    @property
    def raw(self) -> Path:
        return self.archive or self.root / "raw"

    @property
    def lake(self) -> Path:
        return self.root / "lake"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def scratch(self) -> Path:
        # Emptied at will, so it has a name that no user's own folder would have.
        return self.root / ".oddsaudit-scratch"

    @property
    def nights(self) -> Path:
        return self.root / "nights"

    def owns(self, path: Path) -> bool:
        """Whether a path is among the workspace's own files, which no export or copy may replace."""
        own = (self.raw, self.lake, self.cache, self.scratch, self.nights, self.root / "reports", self.root / "FORMAT")
        return any(map(path.resolve().is_relative_to, own))

    def reports(self, study: str) -> Path:
        return self.root / "reports" / study

    @contextmanager
    def writing(self) -> Iterator["Workspace"]:
        """Hold the one writer's lock, waiting for it if need be."""
        self.root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.root / ".oddsaudit-lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.warning("Another run is writing to %s. Waiting for it to finish.", self.root)
            lock.acquire()
        try:
            shutil.rmtree(self.scratch, ignore_errors=True)  # what a killed run left
            if not (self.root / "FORMAT").exists():
                self.write(self.root / "FORMAT", f"{FORMAT}\n".encode())
            yield self
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            lock.release()

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """An empty folder on the workspace's disk, gone afterwards unless it was moved into place."""
        folder = self.scratch / uuid.uuid4().hex
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def draft_file(self) -> Iterator[Path]:
        """As `draft`, for one file that does not exist yet."""
        self.scratch.mkdir(parents=True, exist_ok=True)
        path = self.scratch / uuid.uuid4().hex
        try:
            yield path
        finally:
            path.unlink(missing_ok=True)

    @contextmanager
    def replacing(self, target: Path, durable: bool = True) -> Iterator[Path]:
        """A path to write to, which then replaces the target in one step."""
        with self.draft_file() as path:
            yield path
            move_into_place(path, target, durable)

    def write(self, target: Path, content: bytes, durable: bool = True) -> None:
        with self.replacing(target, durable) as path:
            path.write_bytes(content)

    @contextmanager
    def caching(self, target: Path) -> Iterator[Path]:
        """A path to write to, which then becomes the target with a seal of its content."""
        with self.replacing(target, durable=False) as path:
            yield path
            with path.open("r+b") as file:
                file.write(hashlib.file_digest(file, xxhash.xxh3_64).digest())

    def write_cached(self, target: Path, content: bytes | memoryview) -> None:
        with self.caching(target) as path:
            path.write_bytes(content)

    def read_cached(self, path: Path) -> bytes | None:
        """None where the file is missing or damaged."""
        if not path.exists():
            return None
        with path.open("rb") as file:
            content = file.read(max(path.stat().st_size - SEAL_BYTES, 0))
            return content if xxhash.xxh3_64_digest(content) == file.read() else None


def local_path(place: str | os.PathLike[str], what: str) -> Path:
    """A place to write to. As a path, s3://bucket would be a local folder named 's3:'."""
    # A Path has already made one slash of the two. A single letter is a Windows drive.
    if url := re.match(r"([A-Za-z][\w+.-]+):([:/\\]|$)", os.fspath(place)):
        raise AuditError(
            f"{what} is a URL ({url[1]}://...), but oddsaudit writes only to a disk. "
            "Give a local path, and copy from there afterwards."
        )
    return Path(place).expanduser()


def move_into_place(source: Path, target: Path, durable: bool = True) -> None:
    """Rename a file or folder. What cannot be rebuilt is `durable`: on the disk before it has its name."""
    if durable:
        for path in source.iterdir() if source.is_dir() else [source]:
            with path.open("r+b") as file:  # Windows syncs only a file that is open for writing
                os.fsync(file.fileno())
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)

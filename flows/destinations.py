"""The places that `publish_to` names: a folder or a bucket, behind the same few operations."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from oddsaudit.schemas.environment import expand
from oddsaudit.schemas.errors import AuditError
from oddsaudit.sources import buckets
from oddsaudit.warehouse.workspace import move_into_place

CONTENT_TYPES = {".html": "text/html; charset=utf-8", ".json": "application/json"}
UPLOAD_PIECE = 16 << 20


class Stored(NamedTuple):
    size: int
    modified_ns: int


class Destination(ABC):
    """A name is a path below the destination. `put` and `copy` show a file whole or not at all."""

    def __init__(self, spelled: str) -> None:
        self.spelled = spelled

    @abstractmethod
    def failures(self) -> AbstractContextManager[None]:
        """Wraps the other calls, to make an AuditError of a failure that names the place as the study spells it."""

    @abstractmethod
    def address(self, name: str) -> Path | str: ...

    @abstractmethod
    def find(self, name: str) -> Stored | None: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def folders(self) -> set[str]: ...

    @abstractmethod
    def put(self, source: Path, name: str) -> None: ...

    @abstractmethod
    def copy(self, originals: Mapping[str, str]) -> None:
        """Give each name the bytes of its original, in order and as nearly at once as the place allows."""

    @abstractmethod
    def delete(self, name: str) -> None: ...


def destination(spelled: str, folder: Path) -> Destination:
    if buckets.is_in_a_bucket(place := expand(spelled)):
        return Bucket(spelled, buckets.bucket_path(place, spelled).rstrip("/"))
    # A single letter is a Windows drive.
    if not place.strip() or re.match(r"[A-Za-z][\w+.-]+:[/\\]", place):
        raise AuditError(f"'{spelled}' is neither a folder nor a place such as s3://BUCKET/FOLDER.")
    return Folder(spelled, folder / Path(place).expanduser())


class Folder(Destination):
    def __init__(self, spelled: str, root: Path) -> None:
        super().__init__(spelled)
        self.root = root

    @contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise AuditError(f"{self.spelled} could not be written to ({error.strerror}).") from None

    def address(self, name: str) -> Path:
        return self.root / name

    def find(self, name: str) -> Stored | None:
        status = (self.root / name).stat() if (self.root / name).is_file() else None
        return status and Stored(status.st_size, status.st_mtime_ns)

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def folders(self) -> set[str]:
        return {path.name for path in self.root.iterdir()}

    def put(self, source: Path, name: str) -> None:
        self._replace({self.root / name: source})

    def copy(self, originals: Mapping[str, str]) -> None:
        self._replace({self.root / name: self.root / original for name, original in originals.items()})

    def _replace(self, sources: Mapping[Path, Path]) -> None:
        drafts = {target: target.with_name(f".{target.name}.oddsaudit-draft") for target in sources}
        try:
            for target, draft in drafts.items():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(sources[target], draft)
                move_into_place(draft, draft)  # onto the disk, so that the renames below follow each other at once
            for target, draft in drafts.items():
                draft.replace(target)
                # An analyst's uncommitted changes to the old file must not be replayed onto the new one.
                target.with_name(f"{target.name}.wal").unlink(missing_ok=True)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)

    def delete(self, name: str) -> None:
        (self.root / name).unlink()


class Bucket(Destination):
    def __init__(self, spelled: str, root: str) -> None:
        super().__init__(spelled)
        self.root = root

    @cached_property
    def store(self) -> Any:
        return buckets.connect(self.root)

    def failures(self) -> AbstractContextManager[None]:
        return buckets.reaching(self.spelled)

    def address(self, name: str) -> str:
        return f"{buckets.SCHEME}{self.root}/{name}"

    def find(self, name: str) -> Stored | None:
        found = self.store.get_file_info(f"{self.root}/{name}")
        return Stored(found.size, found.mtime_ns) if found.is_file else None

    def read(self, name: str) -> bytes:
        with self.store.open_input_file(f"{self.root}/{name}") as file:
            return bytes(file.read())

    def folders(self) -> set[str]:
        from pyarrow.fs import FileSelector

        return {found.base_name for found in self.store.get_file_info(FileSelector(self.root))}

    def put(self, source: Path, name: str) -> None:
        content_type = CONTENT_TYPES.get(Path(name).suffix, "application/octet-stream")
        headers = {"Content-Type": content_type, "Cache-Control": "no-cache"}  # which a copy inherits
        with source.open("rb") as file:
            try:
                with self.store.open_output_stream(f"{self.root}/{name}", None, metadata=headers) as upload:
                    shutil.copyfileobj(file, upload, UPLOAD_PIECE)
            except BaseException:
                # pyarrow cannot abandon an upload: closing it stores as much as was written.
                with suppress(OSError):
                    if (found := self.find(name)) and found.size < source.stat().st_size and "/" in name:
                        self.delete(name)
                raise

    def copy(self, originals: Mapping[str, str]) -> None:
        for name, original in originals.items():
            self.store.copy_file(f"{self.root}/{original}", f"{self.root}/{name}")

    def delete(self, name: str) -> None:
        self.store.delete_file(f"{self.root}/{name}")

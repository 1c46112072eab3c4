"""Archiving the objects that an s3:// `path` matches. One that has not changed is not downloaded again."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

from oddsaudit.schemas.addresses import short_hash
from oddsaudit.schemas.errors import NoFilesError
from oddsaudit.schemas.fetch_errors import FetchError
from oddsaudit.schemas.records import Receipt
from oddsaudit.sources import buckets
from oddsaudit.sources.patterns import fits, is_fixed, namer, real_pattern
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.workers import Workers
from oddsaudit.warehouse.workspace import Workspace

AT_ONCE, PIECE = 8, 16 << 20  # each piece is a request
# A listing's times are whole seconds of the store's clock, which S3 lets differ from ours by a quarter of an hour.
SETTLING_NS = 16 * 60 * 10**9
LISTED = "#listed"  # ends the request of a receipt for what a pattern matched


class ObjectRead(NamedTuple):
    receipt: Receipt
    stamp: list[int | str]
    etag: str
    is_settled: bool  # it was read long enough after its time for its stamp to be trusted


class ObjectArchiver:
    def __init__(self, workspace: Workspace, workers: Workers) -> None:
        self.workspace, self.workers = workspace, workers

    @cached_property
    def receipts(self) -> list[Receipt]:
        return raw.read_receipts(self.workspace)

    def archived(self, pattern: str) -> list[Receipt] | None:
        """What a pattern matched when its bucket last answered."""
        if (listing := self._last_listing(pattern)) is None:
            return None
        receipts = {(receipt.request, receipt.sha256): receipt for receipt in self.receipts}
        matched = json.loads(raw.checked_blob(self.workspace, listing).read_bytes()).items()
        return [receipts[one] for one in matched] if all(one in receipts for one in matched) else None

    def fetch(self, pattern: str, source: str) -> list[Receipt]:
        """What a pattern matches now, in the order of the keys. Each request is the object's name."""
        path, name_of = buckets.bucket_path(real_pattern(pattern), pattern), namer(pattern)
        with buckets.reaching(pattern):
            store = buckets.connect(path)
            found = {name_of(buckets.SCHEME + one.path): one for one in _matching(store, path)}
        if not found:
            mend = "For a whole folder, end it in /*."
            raise NoFilesError(f"Source '{source}': no file matches '{pattern}'. {mend}", pattern)
        receipts = self._archive(store, found, source)
        listed = json.dumps({receipt.request: receipt.sha256 for receipt in receipts}).encode()
        listing, last = raw.store(self.workspace, [listed], source, pattern + LISTED), self._last_listing(pattern)
        if last is None or last.sha256 != listing.sha256:
            self._file([listing])
        return receipts

    def _last_listing(self, pattern: str) -> Receipt | None:
        return next((receipt for receipt in reversed(self.receipts) if receipt.request == pattern + LISTED), None)

    def _file(self, receipts: list[Receipt]) -> None:
        self.receipts.extend(receipts)
        raw.file_receipts(self.workspace, receipts)

    def _archive(self, store: Any, found: dict[str, Any], source: str) -> list[Receipt]:
        memory = self.workspace.cache / "objects"
        stored = json.loads(self.workspace.read_cached(memory) or b"{}")
        before = {name: ObjectRead(Receipt(**stored[name][0]), *stored[name][1:]) for name in found if name in stored}
        reads: dict[str, ObjectRead] = {}

        def read(name: str) -> None:
            with buckets.reaching(name):
                reads[name] = self._read(store, found[name], name, source, before.get(name))

        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            list(self.workers.track(pool.map(read, found), f"{source}: objects", len(found)))
        finally:  # so that the next run resumes an interrupted one
            pool.shutdown(cancel_futures=True)
            moved = {name: one for name, one in reads.items() if one != before.get(name)}
            known = {one.receipt for one in before.values()}
            self._file([one.receipt for one in moved.values() if one.receipt not in known])
            if moved:
                stored |= {name: (one.receipt.model_dump(mode="json"), *one[1:]) for name, one in moved.items()}
                self.workspace.write_cached(memory, json.dumps(stored).encode())
        return [reads[name].receipt for name in found]

    def _read(self, store: Any, listed: Any, name: str, source: str, before: ObjectRead | None) -> ObjectRead:
        # The key's hash notices a variable that now names another bucket.
        stamp = [listed.size, listed.mtime_ns, short_hash(listed.path)]
        is_settled = time.time_ns() > listed.mtime_ns + SETTLING_NS
        if before and not raw.blob_path(self.workspace, before.receipt.sha256).exists():
            before = None
        if before and before.stamp == stamp and before.is_settled:
            return before
        with store.open_input_file(listed.path) as file:  # which asks for its headers alone
            etag = _etag(file)
            if before and etag and before.etag == etag:
                return ObjectRead(before.receipt, stamp, etag, is_settled)
            receipt = raw.store(self.workspace, _pieces(file), source, name)
        with store.open_input_file(listed.path) as file:
            if (_etag(file), file.size()) != (etag, receipt.size):
                raise FetchError(f"{name} changed while it was being read. The next run reads it again.")
        return ObjectRead(receipt, stamp, etag, is_settled)


def _etag(file: Any) -> str:
    return str(file.metadata().get("ETag", b"").decode())


def _pieces(file: Any) -> Iterator[bytes]:
    while file.tell() < file.size() and (piece := file.read(min(PIECE, file.size() - file.tell()))):
        yield piece


def _matching(store: Any, path: str) -> list[Any]:
    from pyarrow.fs import FileSelector, FileType

    parts = path.split("/")
    fixed = [*takewhile(is_fixed, parts)]
    rest, found = parts[len(fixed) :], []
    if "*" not in path and (exact := store.get_file_info(path.rstrip("/"))).is_file:
        return [exact]
    if rest:
        below = FileSelector("/".join(fixed), allow_not_found=True, recursive=len(rest) > 1 or rest == ["**"])
        found = [
            one
            for one in store.get_file_info(below)
            if one.is_file and not one.base_name.startswith("~$") and fits(one.path.split("/")[len(fixed) :], rest)
        ]
    if not found and store.get_file_info(parts[0]).type == FileType.NotFound:
        raise OSError("AWS Error NO_SUCH_BUCKET")
    return sorted(found, key=lambda one: one.path)

"""Getting a table that a study names by URL: from the archive, a mirror or the web."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from oddsaudit.schemas.addresses import host_and_file, short_hash, without_credentials
from oddsaudit.schemas.environment import expand, has_variable
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import NotFoundError
from oddsaudit.schemas.records import Receipt
from oddsaudit.schemas.sources import Download
from oddsaudit.sources.patterns import with_suffix_of
from oddsaudit.sources.private import real_address
from oddsaudit.sources.tables.formats.files import limited, unpacked_limit
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.workspace import Workspace


class Mirror:
    """Folders in which a pinned file is found by its hash, whatever it is called and also once gunzipped."""

    def __init__(self, folders: Sequence[Path]) -> None:
        for folder in folders:
            if not folder.is_dir():
                raise AuditError(f"--mirror {folder} is not a folder.")
        self.folders = folders
        self.hashes: dict[tuple[Path, bool], str] = {}

    @cached_property
    def files(self) -> list[Path]:
        return [path for folder in self.folders for path in sorted(folder.rglob("*")) if path.is_file()]

    def find(self, sha256: str, name: str) -> Iterator[bytes] | None:
        # Files of the same name are tried first, so a large mirror is seldom hashed whole.
        for path in sorted(self.files, key=lambda path: not path.name.startswith(name)):
            for gunzip in (False, True) if path.suffix == ".gz" else (False,):
                if (path, gunzip) not in self.hashes:
                    digest = hashlib.sha256()
                    with suppress(OSError, EOFError, zlib.error, AuditError):  # then it is not the file
                        for piece in _pieces(path, gunzip):
                            digest.update(piece)
                    self.hashes[path, gunzip] = digest.hexdigest()
                if self.hashes[path, gunzip] == sha256:
                    return _pieces(path, gunzip)
        return None


def _pieces(path: Path, gunzip: bool) -> Iterator[bytes]:
    with gzip.open(path) if gunzip else path.open("rb") as file:
        yield from limited(file, unpacked_limit(path))


def _query_mark(download: Download) -> str:
    """The query may pick the file or may be a secret, so receipts hold only its hash."""
    query = download.url.partition("?")[2]
    return f"#{short_hash(query)}" if query else ""


def _request_of(download: Download) -> str:
    shown = host_and_file(download.url)
    if has_variable(download.url):
        shown = with_suffix_of(shown, host_and_file(expand(download.url)))
    return shown + _query_mark(download)


class Downloader:
    def __init__(self, workspace: Workspace, mirrors: Sequence[Path], offline: bool) -> None:
        self.workspace, self.mirror, self.offline = workspace, Mirror(mirrors), offline

    @cached_property
    def receipts(self) -> list[Receipt]:
        return raw.read_receipts(self.workspace)

    def archived(self, download: Download) -> Receipt | None:
        """The newest copy in the archive."""
        shown, mark = host_and_file(download.url), _query_mark(download)
        with_path = without_credentials(download.url) + mark  # as release 0.1.0 filed it
        # A variable may have held the file's suffix, and need not be set now.
        request = re.compile(re.escape(shown) + r"(\.\w+){0,2}" * has_variable(download.url) + re.escape(mark))
        for receipt in reversed(self.receipts):
            is_named = receipt.request == with_path or request.fullmatch(receipt.request)
            is_it = is_named and download.sha256 in (None, receipt.sha256)
            if is_it and raw.blob_path(self.workspace, receipt.sha256).exists():
                return receipt.model_copy(update={"request": shown + mark}) if receipt.request == with_path else receipt
        return None

    def get(self, download: Download, source: str) -> Receipt:
        if ((pin := download.sha256) or self.offline) and (receipt := self.archived(download)):
            return receipt
        request = _request_of(download)
        if pin and (pieces := self.mirror.find(pin, request.rpartition("/")[2])):
            receipt = raw.store(self.workspace, pieces, source, request)
        elif self.offline or (pin and self.mirror.folders):
            places = " or in the mirror" if self.mirror.folders else ""
            raise AuditError(
                f"{request}: no copy{f' with SHA-256 {pin}' if pin else ''} is in the archive{places}. "
                f"Run without {'--offline' if self.offline else '--mirror'} to download it."
            )
        else:
            from oddsaudit.sources.web import download_file

            try:
                with real_address(download.url, host_and_file(download.url)) as url:
                    receipt = download_file(url, lambda body: raw.store(self.workspace, body, source, request))
            except NotFoundError as error:
                # For a file that was never there, this is a mistake in the study and no outage.
                raise error if self.archived(download) else AuditError(str(error)) from None
        raw.file_receipts(self.workspace, [receipt])
        self.receipts.append(receipt)
        if pin and receipt.sha256 != pin:
            raise AuditError(
                f"{request}: its SHA-256 is {receipt.sha256}, but the study pins {pin}. "
                "If the file was meant to change, update `sha256`."
            )
        return receipt

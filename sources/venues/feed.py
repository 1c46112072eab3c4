"""A venue's API, seen through the raw archive: each response is archived first, and the archive answers what it can."""

import json
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from oddsaudit.schemas.addresses import without_credentials
from oddsaudit.schemas.environment import expand
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import FetchError, NotFoundError, RefusedError, TransientError, UnfetchedError
from oddsaudit.schemas.records import Receipt
from oddsaudit.schemas.sources import Source, checked_address
from oddsaudit.sources.pace import pace_of
from oddsaudit.sources.private import real_address
from oddsaudit.sources.venues.outlook import Outlook
from oddsaudit.sources.venues.payloads import json_text
from oddsaudit.transforms.times import microseconds
from oddsaudit.warehouse import raw
from oddsaudit.warehouse.workers import Job, Result, Workers
from oddsaudit.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from oddsaudit.sources.web import Client

AT_ONCE = 4  # requests in flight to one venue
MOST_FAILURES = 4  # one market's broken history must not hold up the others, but an outage must not drag on
FILING_SECONDS = 1.0  # the most work that a killed run can lose
# A receipt's request ends in one of these where the response was no answer, so that it is never replayed as one.
UNUSABLE, ABSENT = "#unusable", "#absent"
CUT = "#cut"  # or in this, where we cut it out of the answer to a larger request, which is archived too

# Looks at a decoded body, and says what is wrong with it if another try might mend that.
Objection = Callable[[Any], str | None]


@dataclass(frozen=True)
class Response:
    receipt: Receipt
    body: Any


def now() -> int:
    return microseconds(datetime.now(UTC))


def address_of(source: Source) -> str | None:
    """Where the study or the environment points a source, if not at the venue itself."""
    variable = f"ODDSAUDIT_{source.kind.upper()}_URL"
    try:
        return source.base_url or (checked_address(os.environ[variable]) if os.environ.get(variable) else None)
    except ValueError as error:
        raise AuditError(f"{variable}: {error}.") from None


def url(base: str, path: str, **parameters: object) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value is not None}, doseq=True, safe=",")
    return base + path + (f"?{query}" if query else "")


def objects(body: Any, key: str | None = None) -> list[dict[str, Any]]:
    rows = body.get(key) if key and isinstance(body, dict) else body
    return [row for row in rows if isinstance(row, dict)] if isinstance(rows, list) else []


def lacks_list(body: Any, key: str | None = None) -> str | None:
    """The objection to a body that is not a list, or has none under `key`. A null stands for an empty one."""
    has_it = isinstance(body, dict) and isinstance(body.get(key, 0), list | None) if key else isinstance(body, list)
    return None if has_it else f"answered without the list{f' `{key}`' if key else ''} that its contract promises"


class Feed:
    """Responses are looked up by their address, so all sources and studies of a workspace share them."""

    def __init__(
        self,
        workspace: Workspace,
        source: Source,
        address: str,
        rate: float,
        receipts: list[Receipt],
        offline: bool,
        workers: Workers,
    ) -> None:
        self.workspace, self.source, self.rate, self.workers = workspace, source, source.rate or rate, workers
        self.receipts, self.may_ask = receipts, not offline
        self.failures: list[FetchError] = []
        self._is_offline = offline
        self.base, self.began, self.outlook = address_of(source) or address, now(), Outlook(source.name)
        self._answers: dict[str, list[Receipt]] = {}  # to each request, oldest first
        for receipt in receipts:
            self._answers.setdefault(answered_request(receipt), []).append(receipt)
        self._unfiled: list[Receipt] = []
        self._filed_at, self._lock = time.monotonic(), threading.Lock()

    @cached_property
    def _client(self) -> "Client":
        from oddsaudit.sources.web import Client

        return Client(pace_of(expand(self.base), self.rate), "application/json")

    @property
    def error(self) -> FetchError | None:
        """The same one of the failures, in whatever order the threads met them."""
        return min(self.failures, key=str, default=None)

    def close(self) -> None:
        self.file()
        if client := vars(self).pop("_client", None):
            client.close()

    def stop(self) -> None:
        """From here on, only the archive answers."""
        self.may_ask = False
        if "_client" in vars(self):
            self._client.stop()

    def resume(self) -> None:
        """Forget the failures, for another try."""
        if self.failures:
            self.close()
            self.failures, self.may_ask = [], not self._is_offline

    def fail(self, error: FetchError) -> None:
        with self._lock:
            if self.may_ask:
                self.failures.append(error)
                if isinstance(error, RefusedError) or len(self.failures) >= MOST_FAILURES:
                    self.failures = self.failures[-1:]
                    self.stop()

    def _newest(self, request: str, not_before: int) -> Receipt | None:
        receipts = self._answers.get(request)
        return receipts[-1] if receipts and microseconds(receipts[-1].time) >= not_before else None

    def first_alike(self, receipt: Receipt, not_before: int) -> Receipt:
        """When the same answer first came. Asking again for what has not changed must not make a new version."""
        answers = self._answers[answered_request(receipt)]
        alike = (one for one in answers if one.sha256 == receipt.sha256 and microseconds(one.time) >= not_before)
        return next(alike, receipt)

    def holds(self, address: str, not_before: int = 0) -> bool:
        return self._newest(request_of(address), not_before) is not None

    def archived(self, address: str, not_before: int = 0) -> Response | None:
        receipt = self._newest(request_of(address), not_before)
        if receipt and raw.is_intact(self.workspace, receipt.sha256):
            return Response(receipt, _decoded(raw.blob_path(self.workspace, receipt.sha256).read_bytes()))
        return None

    def get(self, address: str, objection: Objection, not_before: int, may_ask: bool = True) -> Response:
        """A response from no earlier than a time: the archive's, or else the venue's."""
        request = request_of(address)
        if (response := self.archived(address, not_before)) and not objection(response.body):
            return response
        if not (may_ask and self.may_ask) and self._newest(request + ABSENT, not_before):
            raise NotFoundError(f"{request} answered 404.")
        if not may_ask:
            raise UnfetchedError(request)
        return self._send(address, request, objection)

    def post(self, address: str, query: dict[str, object], objection: Objection) -> Response:
        return self._send(address, request_of(url(address, "", **query)), objection, query)

    def cut(self, address: str, body: object) -> None:
        """Archive a part of a larger answer as what its own address would have given.

        A batch is never the same twice, so this is how one window is found again, and replaced by a newer answer.
        """
        self.mark(request_of(address) + CUT, json.dumps(body, separators=(",", ":")).encode())

    def expect(self, requests: int) -> None:
        if requests and self.may_ask:
            self.outlook.expect(requests, self._client.pace.gap)

    def _send(self, address: str, request: str, objection: Objection, posted: object = None) -> Response:
        if not self.may_ask:
            raise UnfetchedError(request)
        from oddsaudit.sources.web import LARGEST_RESPONSE

        def keep(pieces: Iterator[bytes]) -> Response:
            receipt = raw.store(self.workspace, pieces, self.source.name, request)
            try:
                body = _decoded(raw.blob_path(self.workspace, receipt.sha256).read_bytes())
                if complaint := objection(body):
                    raise TransientError(complaint)
            except FetchError:
                self._record(receipt.model_copy(update={"request": request + UNUSABLE}))
                raise
            return Response(self._record(receipt), body)

        with self._lock:
            client = self._client
            self.outlook.count(client.pace.gap)
        try:
            # Only the study's own part is expanded: the rest may hold a venue's words.
            own = self.source.base_url or ""
            with real_address(own, without_credentials(own)) as real:
                return client.get(real.rstrip("/") + address.removeprefix(own), keep, LARGEST_RESPONSE, posted)
        except NotFoundError:
            self.mark(request + ABSENT)
            raise

    def mark(self, request: str, content: bytes = b"") -> Receipt:
        """Archive a fact of our own about the feed."""
        return self._record(raw.store(self.workspace, [content], self.source.name, request))

    def _record(self, receipt: Receipt) -> Receipt:
        with self._lock:
            self.receipts.append(receipt)
            self._unfiled.append(receipt)
            self._answers.setdefault(answered_request(receipt), []).append(receipt)
        if time.monotonic() > self._filed_at + FILING_SECONDS:
            self.file()
        return receipt

    def file(self) -> None:
        with self._lock:
            raw.file_receipts(self.workspace, self._unfiled)
            self._unfiled, self._filed_at = [], time.monotonic()

    def each(self, title: str, work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Do a few jobs at a time. After an error, or Ctrl-C, no further request leaves."""

        def guarded(job: Job) -> Result:
            try:
                return work(job)
            except FetchError as error:
                self.fail(error)
                self.stop()
                raise

        self.expect(len(jobs))
        with ThreadPoolExecutor(AT_ONCE) as pool:
            try:
                return list(self.workers.track(pool.map(guarded, jobs), f"{self.source.name}: {title}", len(jobs)))
            except BaseException:
                self.stop()
                pool.shutdown(cancel_futures=True)
                raise


def answered_request(receipt: Receipt) -> str:
    return receipt.request.removesuffix(CUT)


def request_of(address: str) -> str:
    """An address as receipts hold it. Its query is our own, and so no secret."""
    place, mark, query = address.partition("?")
    return without_credentials(place) + mark + query


def _decoded(content: bytes) -> Any:
    try:
        text = json_text(content).lstrip()
    except AuditError as error:
        raise FetchError(str(error)) from None
    if text and not text.startswith(("{", "[")):
        raise RefusedError(
            "answered with a page that is not JSON, so no more was asked of it. "
            "That is usually a block or a login page: open the address in a browser."
        )
    try:
        return json.loads(text)
    except ValueError:
        raise TransientError("sent JSON that is cut short or damaged") from None

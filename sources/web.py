"""The one HTTP layer: time-outs, retries, a polite rate and size limits."""

import logging
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from contextvars import ContextVar
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import TypeVar, cast

import httpx
import tenacity

from oddsaudit.schemas.addresses import host_and_file, without_credentials, without_paths
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import FetchError, NotFoundError, RefusedError, TransientError
from oddsaudit.sources.pace import Pace, pace_of
from oddsaudit.warehouse.raw import CHUNK

Kept = TypeVar("Kept")
LARGEST_DOWNLOAD, LARGEST_RESPONSE = 32 << 30, 64 << 20  # both after decompression
INFLATION = 200  # past LARGEST_RESPONSE, a download may be at most this many times what was sent
ATTEMPTS, MOST_REDIRECTS = 6, 5
FIRST_WAIT, LONGEST_WAIT, TIMEOUT, RESPONSE_DEADLINE = 0.5, 300.0, 60.0, 300.0  # seconds


# A venue's paths are our own. A download's may hold a secret, and so may those that it is redirected to.
_is_downloading = ContextVar("is_downloading", default=False)


def _public(text: str) -> str:
    return without_paths(text) if _is_downloading.get() else without_credentials(text)


def _scrub(record: logging.LogRecord) -> bool:
    record.msg, record.args = _public(record.getMessage()), ()
    return True


# httpx logs every URL whole at INFO, which Prefect and many scripts turn on. At DEBUG, httpcore logs redirects.
logging.getLogger("httpx").addFilter(_scrub)
logging.getLogger("httpcore.http11").addFilter(lambda _: not _is_downloading.get())


class Client:
    """Requests to one site. Threads share its pace, and all of them hold back when the site asks one to."""

    def __init__(self, pace: Pace | None = None, accept: str = "*/*") -> None:
        headers = {"User-Agent": f"oddsaudit/{version('oddsaudit')}", "Accept": accept, "Accept-Encoding": "gzip"}
        self._http = httpx.Client(headers=headers, timeout=TIMEOUT)
        self.pace, self._closed = pace or Pace(), threading.Event()

    def stop(self) -> None:
        """Wake and fail every thread that is waiting for its turn."""
        self._closed.set()

    def close(self) -> None:
        self.stop()
        self._http.close()

    def get(self, url: str, keep: Callable[[Iterator[bytes]], Kept], limit: int, posted: object = None) -> Kept:
        """Hand a URL's body to `keep`, afresh on each try. `keep` may raise TransientError to ask for another.

        A query that is too long for an address is `posted`, as JSON.
        """
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            wait=tenacity.wait_exponential(FIRST_WAIT) + tenacity.wait_random(0, FIRST_WAIT / 2),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            sleep=self._sleep,
            reraise=True,
        )
        place = host_and_file(url) if _is_downloading.get() else without_credentials(url)
        try:
            return cast(Kept, retrying(self._attempt, url, keep, limit, posted))
        except TransientError as error:
            raise FetchError(f"{place} {error}, in {ATTEMPTS} tries. Try again later.") from None
        except FetchError as error:
            raise type(error)(f"{place} {error}") from None
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
            raise AuditError(f"{place} is not a valid address, or redirects to one that is not.") from None

    def _attempt(self, url: str, keep: Callable[[Iterator[bytes]], Kept], limit: int, posted: object) -> Kept:
        request = self._http.build_request("GET" if posted is None else "POST", url, json=posted)
        try:
            # Followed here, as httpx would read a redirect's own body with no limit.
            for _ in range(MOST_REDIRECTS + 1):
                sent_at = self.pace.wait_for_turn(self._sleep)
                with closing(self._http.send(request, stream=True)) as response:
                    if response.next_request is None:
                        self._check_status(response, sent_at)
                        self.pace.answered()
                        return keep(_body(response, limit))
                    request = response.next_request
        except httpx.UnsupportedProtocol:
            raise
        except httpx.HTTPError as error:
            cause = "timed out" if isinstance(error, httpx.TimeoutException) else _public(str(error))
            raise TransientError(f"could not be fetched ({cause})") from None
        raise FetchError(f"redirects more than {MOST_REDIRECTS} times. Check the address.")

    def _check_status(self, response: httpx.Response, sent_at: float) -> None:
        status = response.status_code
        if status in (408, 429) or status >= 500:
            if (wait := _seconds(response.headers.get("Retry-After", ""))) > LONGEST_WAIT:
                raise RefusedError(f"answered {status}, and asks to wait over {LONGEST_WAIT:g} s. Try again later.")
            self.pace.pause(wait)
            if status == 429:
                self.pace.throttled(sent_at)
            raise TransientError(f"answered {status}")
        if status in (401, 403, 451):
            raise RefusedError(
                f"answered {status}: it refuses this client, so no more was asked of it. "
                "Check its terms, and whether it serves your network or country."
            )
        if status != 200:
            raise (NotFoundError if status in (404, 410) else FetchError)(f"answered {status}. Check the address.")

    def _sleep(self, seconds: float) -> None:
        if self._closed.wait(seconds):
            raise FetchError("was not fetched, as the run is stopping.")


def _seconds(retry_after: str) -> float:
    """Retry-After holds seconds or a date."""
    with suppress(ValueError):
        return max(0.0, float(retry_after))
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0.0


def _body(response: httpx.Response, limit: int) -> Iterator[bytes]:
    encoding = response.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise FetchError("answered in a compression that was not asked for.")
    # A response that trickles in would never trip the time-out of one read.
    deadline = time.monotonic() + (RESPONSE_DEADLINE if limit <= LARGEST_RESPONSE else float("inf"))
    declared, size = response.headers.get("Content-Length", ""), 0
    too_large = f"is larger than the limit of {limit >> 20:,} MiB."
    if declared.isdecimal() and int(declared) > limit:
        raise FetchError(too_large)
    for piece in _gunzipped(response.iter_raw()) if "gzip" in encoding else response.iter_raw():
        if (size := size + len(piece)) > limit:
            raise FetchError(too_large)
        if size > max(LARGEST_RESPONSE, INFLATION * response.num_bytes_downloaded):
            raise FetchError(f"unpacks to more than the limit of {INFLATION} times its size.")
        if time.monotonic() > deadline:
            raise TransientError("could not be fetched (timed out)")
        yield piece


def _gunzipped(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """httpx's own decoder inflates a piece whole, and takes a stream that was cut short for complete."""
    inflater = zlib.decompressobj(31)
    try:
        for piece in pieces:
            while piece:
                if inflater.eof:
                    inflater = zlib.decompressobj(31)
                yield inflater.decompress(piece, CHUNK)
                piece = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        yield inflater.flush()
    except zlib.error:
        raise TransientError("sent damaged gzip") from None
    if not inflater.eof:
        raise TransientError("was cut short")


def download_file(url: str, keep: Callable[[Iterator[bytes]], Kept]) -> Kept:
    before = _is_downloading.set(True)
    try:
        with closing(Client(pace_of(url))) as client:
            return client.get(url, keep, LARGEST_DOWNLOAD)
    finally:
        _is_downloading.reset(before)

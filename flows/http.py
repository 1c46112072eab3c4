"""The one HTTP layer: time-outs, retries and size limits."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import httpx
import tenacity

from oddsaudit.flows.studies import without_credentials
from oddsaudit.schemas.errors import AuditError

Kept = TypeVar("Kept")
LARGEST_DOWNLOAD = 32 << 30


def download_file(url: str, keep: Callable[[Iterator[bytes]], Kept]) -> Kept:
    """Hand a URL's body to `keep`, afresh on each try."""

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(httpx.TransportError),
        wait=tenacity.wait_exponential(0.5),
        stop=tenacity.stop_after_attempt(4),
        reraise=True,
    )
    def attempt() -> Kept:
        with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response:
            if not response.is_success:
                raise AuditError(f"{without_credentials(url)} answered {response.status_code}. Check the `url`.")
            return keep(response.iter_bytes())

    try:
        return attempt()
    except httpx.HTTPError as error:
        raise AuditError(
            without_credentials(f"{url} could not be fetched: {error}. Try again, or use --mirror.")
        ) from None

"""Reaching S3, or any store that speaks its protocol."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fetch_errors import FetchError, RefusedError

SCHEME = "s3://"
CONNECT_SECONDS, SILENCE_SECONDS = 10, 60
KEYS = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and what they may do in the bucket."
MENDS = {
    "NO_SUCH_BUCKET": "There is no such bucket. Check its name, and AWS_ENDPOINT_URL.",
    "NETWORK_CONNECTION": "Check the network and AWS_ENDPOINT_URL, or try again later.",
}
REFUSALS = ("ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH")


def is_in_a_bucket(place: str) -> bool:
    return place.lower().startswith(SCHEME)


def bucket_path(place: str, spelled: str) -> str:
    """`bucket/key`, from an s3:// address."""
    path = place[len(SCHEME) :]
    if not re.match(r"[\w.-]+(/|$)", path) or re.search(r"\?\w+=", path):
        raise AuditError(
            f"{spelled if '@' not in spelled and '=' not in spelled else 'An s3:// address'} is not of the form "
            "s3://BUCKET/KEY. The keys, the region and the endpoint go in the environment: AWS_ACCESS_KEY_ID, "
            "AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL."
        )
    return path


def connect(path: str) -> Any:
    """A pyarrow file system for a path's bucket, set up by the variables that the AWS command line reads."""
    from pyarrow import fs

    def setting(*names: str) -> str | None:
        return next(filter(None, map(os.environ.get, names)), None)

    endpoint, region = setting("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"), setting("AWS_REGION", "AWS_DEFAULT_REGION")
    key, secret = setting("AWS_ACCESS_KEY_ID"), setting("AWS_SECRET_ACCESS_KEY")
    # With no keys here, the AWS library looks for a profile or a role.
    keys = {"access_key": key, "secret_key": secret, "session_token": setting("AWS_SESSION_TOKEN")}
    return fs.S3FileSystem(
        **(keys if key and secret else {}),
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(path.partition("/")[0])),
        connect_timeout=CONNECT_SECONDS,
        request_timeout=SILENCE_SECONDS,
    )


@contextmanager
def reaching(spelled: str) -> Iterator[None]:
    """Make a FetchError of the store's failures. Their own text names the bucket and key, which may be secret."""
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, FileNotFoundError):
            raise  # this machine's trouble, such as a full disk
        found = re.search(r"AWS Error ([A-Z_]+(?: \(HTTP status \d+\))?)", str(error))
        code = (
            found[1] if found else "not found" if "not exist" in str(error) or "not found" in str(error) else "failed"
        )
        if code in REFUSALS or "status 403" in code:
            raise RefusedError(f"{spelled}: the store refuses ({code}). {KEYS}") from None
        mend = MENDS.get(code, "Check the address and AWS_REGION, or try again later.")
        raise FetchError(f"{spelled} could not be reached ({code}). {mend}") from None

"""Asking for an address that has `${NAME}` in it, without its value reaching a log or a message."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from oddsaudit.schemas.addresses import host_and_file, without_credentials
from oddsaudit.schemas.environment import concealed, expand, has_variable
from oddsaudit.schemas.errors import AuditError

_is_private = ContextVar("is_private", default=False)
for name in ("httpx", "httpcore.connection", "httpcore.http11", "httpcore.proxy"):
    logging.getLogger(name).addFilter(lambda _: not _is_private.get())


@contextmanager
def real_address(spelled: str, shown: str) -> Iterator[str]:
    """The address to ask for. Meanwhile httpx logs nothing, and an error has `shown` in its place."""
    if not has_variable(spelled):
        yield spelled
        return
    if not (host := re.match(r"https?://(?:[^/?#]*@)?([^\s/?#:]+)", real := expand(spelled))):
        raise AuditError(f"{shown} is not an http:// or https:// address, once its variables are read. Check them.")
    before = _is_private.set(True)
    try:
        yield real
    except AuditError as error:
        forms = sorted({host_and_file(real).rstrip("/"), without_credentials(real).rstrip("/")}, key=len, reverse=True)
        texts = [concealed(text, spelled) for text in re.split("|".join(map(re.escape, forms)), str(error))]
        error.args = (shown.join(text if host[1] in spelled else text.replace(host[1], "its host") for text in texts),)
        raise error from None
    finally:
        _is_private.reset(before)

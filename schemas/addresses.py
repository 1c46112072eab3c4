"""Addresses as outputs may show them: without the parts that can be a secret."""

import hashlib
import re

from oddsaudit.schemas.environment import VARIABLE

USER = r"""(?i)(https?://)[^/\s"]*@"""
FILE_NAME = r"[^;]+\.[A-Za-z][A-Za-z0-9]{0,7}"
HIDDEN_PATH = r"/~[0-9a-f]{12}"


def without_credentials(text: str) -> str:
    """Text whose URLs have lost their user, password and query: any of these can be a secret."""
    text = re.sub(USER, r"\1", text)
    return re.sub(r"""(https?://[^\s"'?]+)\?[^\s"']*""", r"\1", text, flags=re.IGNORECASE)


def short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def host_and_file(url: str) -> str:
    """A download's address, such as https://example.org/~1f2e3d4c5b6a/odds.csv.

    A shared link's secret is in its path, so a hash stands for the folders, and keeps two files of one name apart.
    A last part with no suffix may be the secret itself, and goes into the hash too.
    """
    place = re.split("[?#]", re.sub(USER, r"\1", url))[0]
    # A variable at the start holds the scheme, and stands for the host.
    scheme, mark, rest = ("", "", place) if re.match(VARIABLE, place) else place.partition("://")
    host, slash, path = rest.partition("/")
    folders, _, name = (slash + path).rpartition("/")
    hidden, file = (folders, f"/{name}") if re.fullmatch(FILE_NAME, name) else (slash + path, "")
    if hidden.strip("/") and not re.fullmatch(HIDDEN_PATH, hidden):
        hidden = f"/~{short_hash(hidden)}"
    return f"{scheme}{mark}{host}{hidden}{file}"


def without_paths(text: str) -> str:
    """Text in which each URL is cut down to its host and file."""
    return re.sub(r"""(?i)https?://[^\s"]*[^\s"']""", lambda url: host_and_file(url[0]), text)

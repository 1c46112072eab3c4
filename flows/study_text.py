"""The copy of a study's text that a version stores: the same, less whatever may be a secret."""

import json
import re
from typing import Any

from oddsaudit.schemas.addresses import USER, host_and_file, without_credentials, without_paths
from oddsaudit.schemas.environment import VARIABLE
from oddsaudit.schemas.study import parse_toml

# Under these, a key such as `url` is a column's name.
USERS_OWN_KEYS = ("overrides", "exclusions", "controls", "wide", "sides", "outcomes")
COMMENT_OR_STRING = r'''#[^\n]*|"""(?:\\[\s\S]|[^\\])*?"{3,5}|'{3}[\s\S]*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*\''''
HIDDEN = "hidden"


def without_secrets(text: str, keys: dict[str, Any]) -> str:
    """A link in a reason or a credit stays whole; one that is fetched or told does not."""
    public = {url: without_credentials(url) for url in values_of(keys, "base_url")}
    public |= {url: host_and_file(url) for url in values_of(keys, "url")}
    told = {url: _service(url) for url in values_of(keys, "notify") if not re.fullmatch(VARIABLE, url)}
    whole = public | told

    def cleaned(token: re.Match[str]) -> str:
        if token[0].startswith("#"):
            return re.sub(
                r"""(?i)\b(?!https?:|s3://[^\s@?]*(?:\s|$))[a-z][a-z0-9]*://\S*[^\s"',\]]""",
                _in_comment,
                without_paths(token[0]),
            )
        # A URL that is spelled with escapes, or over several lines, is not in the text as it is used.
        value = parse_toml(f"value = {token[0]}", "")["value"]
        return json.dumps(whole[value], ensure_ascii=False) if whole.get(value, value) != value else token[0]

    text = re.sub(COMMENT_OR_STRING, cleaned, text)
    if changed := sorted((url for url in public if public[url] != url), key=len, reverse=True):  # as within `sql`
        text = re.sub("|".join(map(re.escape, changed)), lambda url: public[url[0]], text)
    return re.sub(USER, r"\1", text)


def _service(url: str) -> str:
    """Any part of a notification's URL but its scheme may be its key."""
    scheme = re.match(r"\w+://", url)
    return (scheme[0] if scheme else "") + HIDDEN


def _in_comment(url: re.Match[str]) -> str:
    return _service(url[0])


def values_of(value: Any, wanted: str, key: str = "") -> list[str]:
    """The texts under a key, at any depth of a study's TOML."""
    if isinstance(value, dict):
        own = {name: item for name, item in value.items() if name not in USERS_OWN_KEYS}
        return [text for name, item in own.items() for text in values_of(item, wanted, name)]
    if isinstance(value, list):
        return [text for item in value for text in values_of(item, wanted, key)]
    return [value] if isinstance(value, str) and key == wanted else []

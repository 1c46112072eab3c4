"""A study's `path` patterns: what they match where there is no disk to ask, and what a match is called."""

import glob
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from os.path import expanduser
from pathlib import PurePosixPath

from oddsaudit.schemas.environment import VARIABLE, expand, has_variable
from oddsaudit.sources.tables.formats.files import format_of

WILDCARDS = {"**/": r"(?:.*[/\\])?", "**": ".*", "*": r"[^/\\]*", "?": r"[^/\\]", "/": r"[/\\]+"}


def is_fixed(part: str) -> bool:
    return glob.escape(part) == part


def fits(names: Sequence[str], pattern: Sequence[str], matches: Callable[[str, str], bool] = fnmatchcase) -> bool:
    """glob's rules, for the parts of a path that need not exist."""
    if not names or not pattern:
        return not names and not pattern
    is_hidden = names[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        return fits(names, pattern[1:] or ["*"], matches) or (not is_hidden and fits(names[1:], pattern, matches))
    return not is_hidden and matches(names[0], pattern[0]) and fits(names[1:], pattern[1:], matches)


def real_pattern(spelled: str) -> str:
    """A pattern with its variables' values, for this machine's eyes only."""
    return "".join(real for _, real in _pieces(spelled))


def namer(spelled: str) -> Callable[[str], str]:
    """What a match of `real_pattern` is called: as it was found, with each variable back in its value's place."""
    pieces = _pieces(spelled)
    whole = re.compile("".join(f"({_regex(real)})" for _, real in pieces), re.DOTALL | re.IGNORECASE)

    def name(found: str) -> str:
        if not has_variable(spelled):
            return found
        if not (match := whole.fullmatch(found)):
            return f"{spelled}/{PurePosixPath(found).name}"
        shown = "".join(
            text if variable is None else variable + _matched_within(real, text)
            for (variable, real), text in zip(pieces, match.groups(), strict=True)
        )
        return with_suffix_of(shown.replace("\\", "/"), found)

    return name


def with_suffix_of(shown: str, real: str) -> str:
    """A file's suffix says how to read it, so it is kept also where a variable holds it."""
    return shown if format_of(shown) == format_of(real) else shown + format_of(real)


def _pieces(spelled: str) -> list[tuple[str | None, str]]:
    """Each variable with its value as a pattern, and None with the text between."""
    pieces: list[tuple[str | None, str]] = []
    texts = [*filter(None, re.split(f"({VARIABLE})", spelled)), ""]
    for place, text in enumerate(texts[:-1]):
        is_variable, real = bool(re.fullmatch(VARIABLE, text)), expand(text)
        real = expanduser(real) if place == 0 else real  # noqa: PTH111
        if is_variable:  # a bracket in a value is part of a folder's name
            real = (real.rstrip("/") if texts[place + 1].startswith("/") else real).replace("[", "[[]")
        pieces.append((text if is_variable else None, real))
    return pieces


def _regex(pattern: str) -> str:
    def part(token: str) -> str:
        if len(token) > 2 and token.startswith("["):
            return "."
        return WILDCARDS.get(token.rstrip("/") + "/" if token.endswith("/") else token, re.escape(token))

    return "".join(map(part, re.findall(r"\*\*/?|\[!?\]?[^\]]*\]|/+|.", pattern.replace("\\", "/"), re.DOTALL)))


def _matched_within(value: str, text: str) -> str:
    """Where a value has wildcards of its own, the names that they matched tell the files apart."""
    parts = re.split(r"[/\\]+", value)
    first = next((place for place, part in enumerate(parts) if "*" in part or "?" in part), None)
    return "" if first is None else "/" + "/".join(re.split(r"[/\\]+", text)[first:])

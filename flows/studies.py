"""Finding and reading a study file."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from oddsaudit.schemas.addresses import HIDDEN_PATH, USER, host_and_file, without_credentials, without_paths
from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.records import Manifest
from oddsaudit.schemas.study import STUDY_NAME, Study, parse_toml
from oddsaudit.sources.registry import validate_study

CONFIGS = Path(str(files("oddsaudit.configs")))
LARGEST_STUDY = 4 << 20
# Under these, a key such as `url` is a column's name.
USERS_OWN_KEYS = ("overrides", "exclusions", "controls", "wide", "sides", "outcomes")


@dataclass(frozen=True)
class StudyFile:
    study: Study
    text: str  # without credentials
    folder: Path  # what its paths are relative to


def shipped(kind: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIGS.glob(f"{kind}/*.toml"))}


def load_study(name: str | os.PathLike[str]) -> StudyFile:
    """A study by its path, or a shipped one by its name."""
    path = Path(name).expanduser()
    if not path.is_file():
        if str(name) not in (studies := shipped("studies")):
            raise AuditError(
                f"'{name}' is neither a study file nor a shipped study. `oddsaudit init` writes one. "
                + nearest(str(name), [*studies, *(file.name for file in Path().glob("*.toml"))])
            )
        path = studies[str(name)]
    text = _read(path)
    keys, folder = parse_toml(text, str(path)), path.absolute().parent
    if isinstance(keys.get("calendar"), str):
        keys["calendar"] = load_calendar(keys["calendar"], folder)
    study = validate_study(keys, str(path))
    _refuse_reading_hidden_paths(study)
    return StudyFile(study, _without_secrets(text, keys), folder)


def load_calendar(name: str, folder: Path) -> dict[str, Any]:
    """A shipped calendar by its name, or a user's by its path."""
    calendars = shipped("calendars")
    if not (path := calendars.get(name, folder / name)).is_file():
        raise AuditError(f"calendar: there is no file {path}, and no such calendar. {nearest(name, calendars)}")
    return parse_toml(_read(path), str(path))


def study_keys(path: Path) -> dict[str, Any]:
    """A study file's keys, unchecked."""
    return parse_toml(_read(path), str(path))


def study_name(name: str | os.PathLike[str]) -> str:
    """The name under which a study's versions are stored. Once it has run, that name serves in place of its file."""
    if (path := Path(name).expanduser()).is_file():
        # Only the name is read: a study that could not run today may still have versions.
        given = study_keys(path).get("name")
        return given if isinstance(given, str) and re.fullmatch(STUDY_NAME, given) else load_study(name).study.name
    if str(name).endswith(".toml") or not re.fullmatch(STUDY_NAME, str(name)):
        raise AuditError(f"There is no study file '{name}'. If the file is gone, give the study's name instead.")
    return str(name)


def keep_of(name: str, manifest: Manifest) -> int | None:
    """A study's `keep`: from its file or, given only its name, as a version had it."""
    path = Path(name).expanduser()
    keep = (study_keys(path) if path.is_file() else parse_toml(manifest.study_text, name)).get("keep")
    return keep if isinstance(keep, int) and keep > 0 else None


def study_of(manifest: Manifest) -> Study:
    """The study as it was when a version was built."""
    origin = f"the study of version {manifest.version}"
    return validate_study(parse_toml(manifest.study_text, origin) | {"calendar": manifest.calendar}, origin)


def outline_of(manifest: Manifest) -> Study:
    """As much of a version's study as this release accepts: enough to label what is stored, never to compute from."""
    with suppress(AuditError):
        return study_of(manifest)
    origin = f"the study of version {manifest.version}"
    keys: dict[str, Any] = parse_toml(manifest.study_text, origin) | {"calendar": manifest.calendar}
    sources = [{"name": source["name"], "path": "unread"} for source in keys["sources"]]
    kept: dict[str, Any] = {"name": manifest.study, "sources": sources}
    for whole, part in [*zip(keys.pop("sources"), sources, strict=True), (keys, kept)]:
        for key, value in whole.items():
            before = dict(part)
            part[key] = value
            try:
                validate_study(kept, origin)
            except AuditError:
                part.clear()
                part.update(before)
    return validate_study(kept, origin)


def _read(path: Path) -> str:
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet") or path.stat().st_size > LARGEST_STUDY:
        raise AuditError(f"{path} is not a study: that is a TOML file of up to 4 MiB. Try `oddsaudit init {path}`.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise AuditError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None


def _refuse_reading_hidden_paths(study: Study) -> None:
    """`filename` lacks a URL's folders. A query that counted on them would mislabel its rows without a word."""
    for source in study.sources:
        for table in (source, *source.questions):
            if not table.sql or "filename" not in table.sql.lower():
                continue
            names = {host_and_file(download.url) for download in table.url}
            hidden = {name for name in names if re.search(HIDDEN_PATH, name)}
            spelled = {without_credentials(download.url) for download in table.url} - names
            told_apart = {re.sub(HIDDEN_PATH, "", name) for name in hidden}
            if len(told_apart) < len(hidden) or any(url in table.sql for url in spelled):
                raise AuditError(
                    f"Source '{source.name}': its `sql` tells URLs apart by their folders, but these can hold a "
                    f"secret, so `filename` has only the host and the file, as in {min(hidden, default='')}. "
                    "Give each URL a source of its own, or download the files and name them in `path`."
                )


def _without_secrets(text: str, keys: dict[str, Any]) -> str:
    """A study's text, fit to publish. A link in a reason or a credit stays whole; one that is fetched does not."""
    text = re.sub(r"(?m)^.*#.*$", _without_secrets_in_comment, text)
    public = {url: without_credentials(url) for url in values_of(keys, "base_url")}
    public |= {url: host_and_file(url) for url in values_of(keys, "url")}

    def unescaped(string: re.Match[str]) -> str:
        with suppress(AuditError):
            if (url := parse_toml(f"url = {string[0]}", "")["url"]) in public:
                return json.dumps(public[url], ensure_ascii=False)
        return string[0]

    # A URL that is spelled with escapes, or over several lines, is not in the text as it is fetched.
    text = re.sub(r'"""[\s\\]*http[^"]*"""|"http[^"\n]*"', unescaped, text)
    if public:
        longest_first = "|".join(map(re.escape, sorted(public, key=len, reverse=True)))
        text = re.sub(longest_first, lambda url: public[url[0]], text)
    return re.sub(USER, r"\1", text)


def _without_secrets_in_comment(line: re.Match[str]) -> str:
    code = re.match(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|[^#"'])*(?=#)""", line[0])
    return code[0] + without_paths(line[0][code.end() :]) if code else line[0]


def values_of(value: Any, wanted: str, key: str = "") -> list[str]:
    """The texts under a key, at any depth of a study's TOML."""
    if isinstance(value, dict):
        own = {name: item for name, item in value.items() if name not in USERS_OWN_KEYS}
        return [text for name, item in own.items() for text in values_of(item, wanted, name)]
    if isinstance(value, list):
        return [text for item in value for text in values_of(item, wanted, key)]
    return [value] if isinstance(value, str) and key == wanted else []

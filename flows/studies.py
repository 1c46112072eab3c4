"""Finding and reading a study file."""

import os
import re
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.records import Manifest
from oddsaudit.schemas.study import STUDY_NAME, Study, parse_toml, validate_study

CONFIGS = Path(str(files("oddsaudit.configs")))
USER = r"""(?i)(https?://)[^/\s"]*@"""
LARGEST_STUDY = 4 << 20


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
    return StudyFile(validate_study(keys, str(path)), _without_secrets(text, keys), folder)


def load_calendar(name: str, folder: Path) -> dict[str, Any]:
    """A shipped calendar by its name, or a user's by its path."""
    calendars = shipped("calendars")
    if not (path := calendars.get(name, folder / name)).is_file():
        raise AuditError(f"calendar: there is no file {path}, and no such calendar. {nearest(name, calendars)}")
    return parse_toml(_read(path), str(path))


def study_name(name: str | os.PathLike[str]) -> str:
    """The name under which a study's versions are stored. Once it has run, that name serves in place of its file."""
    if Path(name).expanduser().is_file():
        return load_study(name).study.name
    if str(name).endswith(".toml") or not re.fullmatch(STUDY_NAME, str(name)):
        raise AuditError(f"There is no study file '{name}'. If the file is gone, give the study's name instead.")
    return str(name)


def study_of(manifest: Manifest) -> Study:
    """The study as it was when a version was built."""
    origin = f"the study of version {manifest.version}"
    return validate_study(parse_toml(manifest.study_text, origin) | {"calendar": manifest.calendar}, origin)


def _read(path: Path) -> str:
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet") or path.stat().st_size > LARGEST_STUDY:
        raise AuditError(f"{path} is not a study: that is a TOML file of up to 4 MiB. Try `oddsaudit init {path}`.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise AuditError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None


def _without_secrets(text: str, keys: dict[str, Any]) -> str:
    """A study's text, fit to publish. A link in a reason or a credit keeps its query; one that is fetched does not."""
    for url in sorted(_fetched_urls(keys), key=len, reverse=True):
        if url != without_credentials(url):
            text = text.replace(url, without_credentials(url)) if url in text else without_credentials(text)
    text = re.sub(r"(?m)^.*#.*$", _without_secrets_in_comment, text)
    return re.sub(USER, r"\1", text)


def _without_secrets_in_comment(line: re.Match[str]) -> str:
    code = re.match(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|[^#"'])*(?=#)""", line[0])
    return code[0] + without_credentials(line[0][code.end() :]) if code else line[0]


def _fetched_urls(value: Any, key: str = "") -> list[str]:
    if isinstance(value, dict):
        return [url for name, item in value.items() for url in _fetched_urls(item, name)]
    if isinstance(value, list):
        return [url for item in value for url in _fetched_urls(item, key)]
    return [value] if isinstance(value, str) and key in ("url", "base_url") else []


def without_credentials(text: str) -> str:
    """Text whose URLs have lost their user, password and query: any of these can be a secret."""
    text = re.sub(USER, r"\1", text)
    return re.sub(r"""(https?://[^\s"'?]+)\?[^\s"']*""", r"\1", text, flags=re.IGNORECASE)

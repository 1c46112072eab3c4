"""Finding and reading a study file."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from oddsaudit.flows.study_text import values_of, without_secrets
from oddsaudit.schemas.addresses import HIDDEN_PATH, host_and_file, without_credentials
from oddsaudit.schemas.environment import VARIABLE, expand, has_variable
from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.records import Manifest
from oddsaudit.schemas.study import STUDY_NAME, Study, parse_toml
from oddsaudit.sources.buckets import bucket_path, is_in_a_bucket
from oddsaudit.sources.registry import validate_study
from oddsaudit.warehouse.raw import called

CONFIGS = Path(str(files("oddsaudit.configs")))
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
    study = validate_study(keys, str(path))
    _refuse_reading_hidden_paths(study)
    _refuse_unusable_places(study, keys)
    return StudyFile(study, without_secrets(text, keys), folder)


def load_calendar(name: str, folder: Path) -> dict[str, Any]:
    """A shipped calendar by its name, or a user's by its path."""
    calendars = shipped("calendars")
    path = calendars.get(name) or folder / expand(name)
    shown = name if has_variable(name) else str(path)
    with called(path, shown):
        if not path.is_file():
            raise AuditError(f"calendar: there is no file {shown}, and no such calendar. {nearest(name, calendars)}")
        return parse_toml(_read(path, shown), shown)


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
    return validate_study(_stored_keys(manifest, origin), origin)


def outline_of(manifest: Manifest) -> Study:
    """As much of a version's study as this release accepts: enough to label what is stored, never to compute from."""
    with suppress(AuditError):
        return study_of(manifest)
    origin = f"the study of version {manifest.version}"
    keys = _stored_keys(manifest, origin)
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


def _stored_keys(manifest: Manifest, origin: str) -> dict[str, Any]:
    """The stored text has only stand-ins for `notify`."""
    return parse_toml(manifest.study_text, origin) | {"calendar": manifest.calendar, "notify": []}


def _read(path: Path, shown: str | None = None) -> str:
    name = shown or path
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet") or path.stat().st_size > LARGEST_STUDY:
        raise AuditError(f"{name} is not a study: that is a TOML file of up to 4 MiB. Try `oddsaudit init {name}`.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise AuditError(f"{name} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None


def _refuse_unusable_places(study: Study, keys: dict[str, Any]) -> None:
    if study.matches and (has_variable(study.matches) or is_in_a_bucket(study.matches)):
        raise AuditError("matches: give a plain path on the disk, with no variable, as `match` writes to it.")
    for place in (place for key in ("path", "questions", "publish_to") for place in values_of(keys, key)):
        if is_in_a_bucket(place):  # before keys that were written into it could be stored
            bucket_path(re.sub(VARIABLE, "name", place), place)
    if any(re.match(r"(?!s3:)[a-z][\w+.-]+://", place, re.IGNORECASE) for place in study.publish_to):
        raise AuditError("publish_to: a place is a folder, or in a bucket such as s3://BUCKET/FOLDER.")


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

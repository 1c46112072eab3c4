"""Keeping a command from writing where a study reads."""

import glob
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import Any

from oddsaudit.flows.studies import study_keys
from oddsaudit.flows.study_text import values_of
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Manifest
from oddsaudit.schemas.study import parse_toml
from oddsaudit.sources.buckets import SCHEME, is_in_a_bucket
from oddsaudit.sources.patterns import fits, is_fixed, real_pattern


def refuse_to_write_an_input(target: Path, study: str, manifest: Manifest) -> None:
    """`study` is a study's file or its name. With a name, the manifest of its latest version says what it reads."""
    if (file := Path(study).expanduser()).is_file():
        folders, keys, files = {file.absolute().parent}, study_keys(file), [file]
    else:
        folders, keys = {*_study_folders(manifest)}, parse_toml(manifest.study_text, manifest.study)
        files = [Path(member.receipt.request) for member in manifest.inputs if "://" not in member.name]
    # No manifest says where the study file is, and no table belongs in a TOML file.
    if target.suffix.lower() == ".toml" or any(_is_same(target, file) for file in files):
        raise AuditError(f"{target} is a study, or a file that '{manifest.study}' reads. Give another --output.")
    if pattern := pattern_that_reads(target, _patterns(keys), folders or [Path.cwd()]):
        raise AuditError(f"{target} matches '{pattern}', which study '{manifest.study}' reads. Give another --output.")


def pattern_that_reads(target: Path | str, patterns: Iterable[str], folders: Collection[Path]) -> str | None:
    """The first of a study's patterns that would find a file or, given as text, an s3:// object."""
    for spelled in patterns:
        with suppress(AuditError):  # without its variable, a pattern finds nothing
            if is_in_a_bucket(pattern := real_pattern(spelled)):
                names, parts = (place[len(SCHEME) :].split("/") for place in (str(target), pattern))
                found = isinstance(target, str) and (names == parts or fits(names, parts))
            else:
                found = isinstance(target, Path) and any(_would_match(target, one, Path(pattern)) for one in folders)
            if found:
                return spelled
    return None


def _patterns(keys: dict[str, Any]) -> list[str]:
    return [pattern for key in ("path", "questions", "matches", "calendar") for pattern in values_of(keys, key)]


def _study_folders(manifest: Manifest) -> Iterator[Path]:
    """An input has its name as the study spells it, and its receipt the whole path. The difference is the folder."""
    for member in manifest.inputs:
        spelled, whole = Path(member.name).parts, Path(member.receipt.request)
        below = spelled[(climbs := spelled.count("..")) :]
        if whole.is_absolute() and whole.parts[-len(below) :] == below:
            # The folders that a name climbs out of are not known, and need not be.
            yield Path(*whole.parts[: -len(below)], *["unknown"] * climbs)


def _is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def _would_match(target: Path, folder: Path, pattern: Path) -> bool:
    """Whether a study's `path` finds the target now, or would once it was written."""
    if _is_same(target, folder / pattern):
        return True
    if target.exists():  # a match may be a link to it
        found = glob.glob(str(pattern), root_dir=folder, recursive=True)  # noqa: PTH207
        if any(_is_same(target, folder / name) for name in found):
            return True
    fixed = [*takewhile(is_fixed, pattern.parts)]
    base = folder.joinpath(*fixed).resolve()
    return any(
        path.is_relative_to(base) and fits(path.relative_to(base).parts, pattern.parts[len(fixed) :], fnmatch)
        for path in (target.resolve(), target)
    )

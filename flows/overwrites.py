"""Keeping a command from writing where a study reads."""

import glob
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import Any

from oddsaudit.flows.studies import study_keys, values_of
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Manifest
from oddsaudit.schemas.study import parse_toml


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
    for pattern in _patterns(keys):
        if any(_would_match(target, folder, Path(pattern).expanduser()) for folder in folders):
            raise AuditError(
                f"{target} matches '{pattern}', which study '{manifest.study}' reads. Give another --output."
            )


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
    fixed = [*takewhile(lambda part: glob.escape(part) == part, pattern.parts)]
    base = folder.joinpath(*fixed).resolve()
    return any(
        path.is_relative_to(base) and _fits(path.relative_to(base).parts, pattern.parts[len(fixed) :])
        for path in (target.resolve(), target)
    )


def _fits(names: Sequence[str], pattern: Sequence[str]) -> bool:
    """glob's rules, for a path that need not exist."""
    if not names or not pattern:
        return not names and not pattern
    is_hidden = names[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        return _fits(names, pattern[1:] or ["*"]) or (not is_hidden and _fits(names[1:], pattern))
    return not is_hidden and fnmatch(names[0], pattern[0]) and _fits(names[1:], pattern[1:])

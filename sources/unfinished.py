"""Files that a parser would accept although their writer has not finished: their last price may lack a digit."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Input
from oddsaudit.warehouse.raw import CHUNK, blob_path
from oddsaudit.warehouse.workspace import Workspace

LINE_FORMATS = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson")
DELIMITERS = b",\t;|"
END_BYTES = 1 << 16
HABIT_FILES = 3  # how many earlier files show the way in which their writer ends one


def begins_with(workspace: Workspace, whole: Input, start: Input) -> bool:
    """Whether one archived file is another with more after it."""
    path, left, digest = blob_path(workspace, whole.receipt.sha256), start.receipt.size, hashlib.sha256()
    if whole.receipt.size <= left or not path.exists():
        return False
    with path.open("rb") as file:
        while piece := file.read(min(left, CHUNK)):
            digest.update(piece)
            left -= len(piece)
    return digest.hexdigest() == start.receipt.sha256


def refuse_unfinished(workspace: Workspace, files: Sequence[Input], earlier: Sequence[Input], is_watched: bool) -> None:
    """Judge a table's new files by its `earlier` ones. Files that nothing feeds may be edited by hand, as one likes."""
    known = {member.receipt.sha256 for member in earlier}
    if not (new := [member for member in files if member.receipt.sha256 not in known and member.receipt.size]):
        return
    by_age = sorted(earlier, key=lambda member: member.receipt.time)
    namesakes = {member.name: member for member in by_age}
    for member in new:
        mend = f"If it is whole, run once with --refetch '{member.source}'."
        namesake = namesakes.get(member.name)
        if namesake and is_watched and begins_with(workspace, namesake, member):
            raise AuditError(f"{member.name}: it is only the start of what it was, so it may be cut short. {mend}")
        if not member.name.lower().endswith(LINE_FORMATS):
            continue
        first, last = _ends(blob_path(workspace, member.receipt.sha256))
        models = [namesake] if namesake else by_age[-HABIT_FILES:]
        if not last or not models or any(_ends(blob_path(workspace, one.receipt.sha256))[1] for one in models):
            continue
        delimiter = max(DELIMITERS, key=first.count)
        is_machines = member.questions is None and (is_watched or len(earlier) >= HABIT_FILES)
        if is_machines or last.count(delimiter) < first.count(delimiter):
            raise AuditError(
                f"{member.name}: unlike the files before it, it ends in the middle of a line, so it may be cut short "
                f"or still being written. {mend}"
            )


def _ends(path: Path) -> tuple[bytes, bytes]:
    """A file's first line, and what follows its last line break."""
    if not path.exists():
        return b"", b""
    with path.open("rb") as file:
        first = file.readline(END_BYTES)
        file.seek(max(0, file.seek(0, os.SEEK_END) - END_BYTES))
        return first, file.read().replace(b"\r", b"\n").rpartition(b"\n")[2].strip()

"""Saving a report where its reader wants it."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from oddsaudit.schemas.errors import AuditError
from oddsaudit.warehouse.workspace import local_path, move_into_place


def report_path(path: str | os.PathLike[str], table: Path | None = None) -> Path:
    """Where a report may go. No table is read from an HTML file, so the suffix protects every input."""
    target = local_path(path, "--report")
    # A link is followed, so its end must be a page too.
    if any(name.suffix.lower() not in (".html", ".htm") for name in (target, target.resolve())):
        raise AuditError(f"--report {target}: a report is a web page. Give a name that ends in .html.")
    if target.exists() and (not target.is_file() or (table and table.exists() and target.samefile(table))):
        raise AuditError(f"--report {target} is the table to score, or is no ordinary file. Give another name.")
    target = target.resolve()
    if any((folder / "FORMAT").is_file() and target.is_relative_to(folder / "reports") for folder in target.parents):
        raise AuditError(f"{target} is among a workspace's own files, which must not change. Give another name.")
    return target


def save_page(page: bytes, target: Path) -> Path:
    """It appears whole or not at all."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".oddsaudit-", dir=target.parent) as scratch:
            Path(scratch, target.name).write_bytes(page)
            move_into_place(Path(scratch, target.name), target)
    except OSError as error:
        raise AuditError(f"Could not write {target}: {error.strerror or error}. Give another name.") from None
    return target

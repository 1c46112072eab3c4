"""A study's report versions and its publication log."""

import filecmp
import shutil
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
from pydantic import ValidationError

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Manifest, Publication
from oddsaudit.schemas.tables import TABLES
from oddsaudit.warehouse.raw import sha256_of
from oddsaudit.warehouse.workspace import Workspace, log, move_into_place

REPORT, DATABASE, MANIFEST = "report.html", "results.duckdb", "manifest.json"
LATEST = {"latest.html": REPORT, "latest.duckdb": DATABASE}
PINS = "pins"


@dataclass(frozen=True)
class Versions:
    """Everything published for one study. A version exists once the log names it, and not before."""

    workspace: Workspace
    study: str

    @property
    def folder(self) -> Path:
        return self.workspace.reports(self.study)

    def log(self) -> list[Publication]:
        path = self.folder / "log.jsonl"
        try:
            return [*map(Publication.model_validate_json, path.read_bytes().splitlines())] if path.exists() else []
        except ValidationError:
            raise AuditError(f"{path} is damaged. Restore it from a backup, or delete its broken lines.") from None

    def latest(self) -> str | None:
        return next((entry.version for entry in reversed(self.log()) if entry.moves_latest), None)

    def latest_when_built(self, version: str) -> str | None:
        """The version that was the latest as this one's report was written, and so the one that it compares with."""
        entries = self.log()
        # A version that was pruned and built again has a new manifest.
        hashes = [entry.manifest_sha256 if entry.version == version else None for entry in entries]
        built = hashes.index([*filter(None, hashes)][-1])
        earlier = [entry.version for entry in entries[:built] if entry.moves_latest]
        return earlier[-1] if earlier and entries[built].moves_latest else None

    def held(self) -> set[str]:
        """The versions that are published, and not pruned."""
        return {entry.version for entry in self.log() if self._has_files(entry.version)}

    def holds(self, version: str) -> bool:
        return self._has_files(version) and any(entry.version == version for entry in self.log())

    def _has_files(self, version: str) -> bool:
        return all((self.folder / version / name).exists() for name in (REPORT, DATABASE, MANIFEST))

    def first_entries(self, *more: Publication) -> list[Publication]:
        """Each version's first entry, oldest first. `moves_latest` says whether any of its entries did."""
        first: dict[str, Publication] = {}
        for entry in [*self.log(), *more]:
            if not first.setdefault(entry.version, entry).moves_latest and entry.moves_latest:
                first[entry.version] = first[entry.version].model_copy(update={"moves_latest": True})
        return list(first.values())

    def pinned(self) -> set[str]:
        """The versions that are never pruned."""
        return {path.name for path in (self.folder / PINS).glob("*")}

    def pin(self, version: str) -> None:
        # A file for each, as a damaged list would unpin them all without a word.
        self.workspace.write(self.folder / PINS / version, b"")

    def unpin(self, version: str) -> None:
        (self.folder / PINS / version).unlink(missing_ok=True)

    def find(self, name: str | None = None) -> str:
        """As `named`, for a caller that needs the version's files."""
        if self.holds(version := self.named(name)):
            return version
        folder = self.folder / version
        if not (folder / REPORT).exists() or not (folder / MANIFEST).exists():
            raise AuditError(f"Version {version} was pruned, or has lost a file from {folder}.")
        raise AuditError(
            f"Version {version} was pruned, so its database is gone. Its report and manifest are in {folder}, "
            "and `oddsaudit versions` has its headline figures."
        )

    def named(self, name: str | None = None) -> str:
        """The version that a name or its first characters mean, pruned or not; the latest by default."""
        versions = list(dict.fromkeys(entry.version for entry in self.log()))
        if not versions:
            raise AuditError(
                f"Study '{self.study}' has no version in {self.workspace.root}. Run it first, or give its --workspace."
            )
        wanted = (self.latest() or versions[-1]) if name in (None, "latest") else str(name)
        found = [version for version in versions if version.startswith(wanted)]
        if len(found) != 1:
            raise AuditError(
                f"'{name}' names {len(found) or 'none'} of the versions of '{self.study}'. "
                "`oddsaudit versions` lists them."
            )
        return found[0]

    def manifest(self, version: str) -> Manifest:
        path = self.folder / version / MANIFEST
        try:
            return Manifest.model_validate_json(path.read_bytes())
        except ValidationError:
            raise AuditError(f"{path} is damaged. Restore it from a backup.") from None

    def history(self, *more: Publication) -> pl.DataFrame:
        """The headline figures of each version, in the order in which they were first published."""
        rows = [
            {"version": entry.version, "published_at": entry.time, "as_of": entry.as_of, "is_whole": entry.moves_latest}
            | figures
            for entry in self.first_entries(*more)
            for figures in entry.headline
        ]
        return pl.DataFrame(rows, schema=TABLES["history"].empty().schema)

    def store(self, draft: Path, version: str) -> None:
        # A folder that the log does not name was left by a killed run.
        shutil.rmtree(self.folder / version, ignore_errors=True)
        move_into_place(draft, self.folder / version)

    def publish(self, version: str, as_of: datetime, moves_latest: bool, headline: pl.DataFrame | None) -> bool:
        """Log a stored version, unless that would say nothing new. `headline` comes with one that was just built."""
        is_news = headline is not None or (moves_latest and version != self.latest())
        if is_news:
            entry = Publication(
                version=version,
                time=datetime.now(UTC),
                as_of=as_of,
                moves_latest=moves_latest,
                manifest_sha256=sha256_of(self.folder / version / MANIFEST),
                headline=[] if headline is None else headline.to_dicts(),
            )
            lines = "".join(entry.model_dump_json() + "\n" for entry in [*self.log(), entry])
            self.workspace.write(self.folder / "log.jsonl", lines.encode())
        self.refresh_latest()
        return is_news

    def refresh_latest(self) -> None:
        """Make the `latest` files follow the log. They are copies, so nothing done to one can change a version."""
        if (version := self.latest()) and self.holds(version):
            for name, original in LATEST.items():
                try:
                    self._copy(self.folder / version / original, self.folder / name)
                except PermissionError:  # Windows does not replace a file that a program has open
                    log.warning(
                        "%s could not be replaced, so it is out of date. Close any program that has it open: "
                        "the next run replaces it.",
                        self.folder / name,
                    )

    def _copy(self, source: Path, target: Path) -> None:
        filecmp.clear_cache()
        if not (target.exists() and filecmp.cmp(source, target, shallow=False)):
            if not (copy := self._spare(source.parent.name, source.name)).exists():
                self.copy_ahead(source.parent.name, source)
            # An analyst's uncommitted changes to the old file must not be replayed onto the new one.
            target.with_name(f"{target.name}.wal").unlink(missing_ok=True)
            move_into_place(copy, target)

    def copy_ahead(self, version: str, source: Path) -> None:
        """Make the copy that `latest` will need. Most of that is waiting for the disk, which other work can fill."""
        with self.workspace.replacing(self._spare(version, source.name)) as copy:
            shutil.copyfile(source, copy)

    def _spare(self, version: str, name: str) -> Path:
        return self.workspace.scratch / f"{self.study}-{version}-{name}"

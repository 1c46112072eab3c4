"""Removing old versions' databases, and the lake's parts that nothing uses. Nothing else is ever removed."""

import re
from dataclasses import dataclass
from pathlib import Path

from oddsaudit.warehouse.versions import DATABASE, Versions
from oddsaudit.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Surplus:
    databases: list[Path]
    parts: list[Path]

    def __and__(self, other: "Surplus") -> "Surplus":
        return Surplus(sorted({*self.databases} & {*other.databases}), sorted({*self.parts} & {*other.parts}))

    @property
    def bytes(self) -> int:
        files = [*self.databases, *(file for part in self.parts for file in part.iterdir())]
        return sum(file.stat().st_size for file in files)


def note_parts_in_use(workspace: Workspace, study: str, parts: list[str]) -> None:
    """A run that finds nothing new may still read parts that no version names, and the next will want them."""
    workspace.write(workspace.cache / "parts" / study, "\n".join(parts).encode(), durable=False)


def find_surplus(published: Versions, keep: int, in_use: str | None = None) -> Surplus:
    """The versions but for the latest, the pinned and the `keep` newest, and the parts that no study would then use."""
    workspace = published.workspace
    newest_first = list(dict.fromkeys(entry.version for entry in reversed(published.log())))
    old = set(newest_first[keep:]) - {published.find(), in_use, *published.pinned()}
    used = {part for path in workspace.cache.glob("parts/*") for part in path.read_text(errors="replace").split()}
    for log in workspace.root.glob("reports/*/log.jsonl"):
        other = Versions(workspace, log.parent.name)
        for version in other.held() - (old if other == published else set()):
            used.update(other.manifest(version).parts)
    parts = [part for part in workspace.lake.glob("*") if re.fullmatch("[0-9a-f]{32}", part.name)]
    databases = [published.folder / version / DATABASE for version in newest_first if version in old]
    return Surplus([*filter(Path.exists, databases)], sorted(part for part in parts if part.name not in used))


def remove(workspace: Workspace, surplus: Surplus) -> None:
    for database in surplus.databases:
        database.unlink()
    # Each part is moved out in one step, so an interruption never leaves half of one.
    with workspace.draft() as rubbish:
        for part in surplus.parts:
            part.rename(rubbish / part.name)

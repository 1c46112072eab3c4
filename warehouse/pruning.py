"""Removing old versions, and the lake's parts that nothing uses. raw/ and the publication log are never touched."""

import re
from dataclasses import dataclass
from pathlib import Path

from oddsaudit.warehouse.versions import Versions
from oddsaudit.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Surplus:
    versions: list[Path]
    parts: list[Path]

    def __and__(self, other: "Surplus") -> "Surplus":
        return Surplus(sorted({*self.versions} & {*other.versions}), sorted({*self.parts} & {*other.parts}))

    @property
    def bytes(self) -> int:
        return sum(file.stat().st_size for folder in (*self.versions, *self.parts) for file in folder.iterdir())


def note_parts_in_use(workspace: Workspace, study: str, parts: list[str]) -> None:
    """A run that finds nothing new may still read parts that no version names, and the next will want them."""
    workspace.write(workspace.cache / "parts" / study, "\n".join(parts).encode(), durable=False)


def find_surplus(published: Versions, keep: int) -> Surplus:
    """The study's versions but for the latest and the `keep` newest, and the parts that no study would then use."""
    workspace = published.workspace
    newest_first = list(dict.fromkeys(entry.version for entry in reversed(published.log())))
    old = set(newest_first[keep:]) - {published.find()}
    used = {part for path in workspace.cache.glob("parts/*") for part in path.read_text(errors="replace").split()}
    for log in workspace.root.glob("reports/*/log.jsonl"):
        other = Versions(workspace, log.parent.name)
        for version in other.held() - (old if other == published else set()):
            used.update(other.manifest(version).parts)
    parts = [part for part in workspace.lake.glob("*") if re.fullmatch("[0-9a-f]{32}", part.name)]
    return Surplus(
        [
            published.folder / version
            for version in newest_first
            if version in old and (published.folder / version).is_dir()
        ],
        sorted(part for part in parts if part.name not in used),
    )


def remove(workspace: Workspace, surplus: Surplus) -> None:
    # Each folder is moved out in one step, so an interruption never leaves half of one.
    with workspace.draft() as rubbish:
        for folder in (*surplus.versions, *surplus.parts):
            folder.rename(rubbish / folder.name)

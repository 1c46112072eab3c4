"""What one night's run leaves for the next. Without it a study starts watching afresh, and loses no data."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from oddsaudit.schemas.records import Health, Input, Manifest, Record
from oddsaudit.schemas.sources import Source
from oddsaudit.warehouse.workspace import Workspace, log

Stored = TypeVar("Stored", bound=Record)
# A change to these cannot make a file unreadable.
WATCHING_KEYS = {"fresh_within", "accumulate", "credit", "rate"}


class SourceNight(Record):
    """A source as the last night left it."""

    keys: str  # see `keys_hash`
    place: str  # see `place_hash`
    health: Health
    rows: int
    oldest_quote: datetime | None
    inputs: list[Input]
    lost: list[Input] = []  # files that it once had
    grew_at: list[datetime] = []  # the last few nights that brought a newer, recent quote
    is_stale: bool = False
    is_watched: bool = False  # its files are being fed, and are no finished collection


class LastNight(Record):
    version: str | None = None
    sources: dict[str, SourceNight] = {}


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def keys_hash(source: Source) -> str:
    return _hash(source.model_dump(mode="json", exclude=WATCHING_KEYS, exclude_defaults=True))


def place_hash(source: Source) -> str:
    """Of the keys that say which files the source has."""
    return _hash([table.model_dump(mode="json", include={"path", "url"}) for table in (source, *source.questions)])


@dataclass(frozen=True)
class Nights:
    workspace: Workspace
    study: str

    def path(self, name: str) -> Path:
        return self.workspace.nights / self.study / name

    def read(self, name: str, model: type[Stored]) -> Stored:
        try:
            return model.model_validate_json(self.path(name).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return model()
        except ValidationError:
            log.warning("%s is damaged, so it starts afresh. No data is lost.", self.path(name))
            return model()

    def write(self, name: str, record: Record) -> None:
        self.workspace.write(self.path(name), record.model_dump_json().encode(), durable=False)

    def last(self) -> LastNight:
        return self.read("sources.json", LastNight)

    def record(self, night: LastNight) -> None:
        self.write("sources.json", night)

    def as_last_read(self, manifest: Manifest) -> Manifest:
        """With the inputs of the last night that came to this version: polls that moved no pick are among them."""
        last = self.last()
        if last.version != manifest.version:
            return manifest
        inputs = [member for source in last.sources.values() for member in source.inputs]
        return manifest.model_copy(update={"inputs": inputs})

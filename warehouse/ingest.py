"""From raw/ to the lake: which files are parsed together, under what key, and by which parser."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Parsing, Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import QUESTION_ROLES
from oddsaudit.transforms.mapping import Shape
from oddsaudit.warehouse.lake import Part, write_part
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.readers.files import format_of
from oddsaudit.warehouse.readers.tables import table_facts
from oddsaudit.warehouse.workspace import Workspace

# Raise this whenever the same bytes and keys would give other facts: every lake then rebuilds itself from raw/.
PARSER_REVISION = 1
# Small files share a part. A bundle ends after a file whose hash says so, so a new file disturbs only its own bundle.
LARGE_FILE, BUNDLE_BYTES, FILES_PER_BUNDLE = 4 << 20, 16 << 20, 128
INHERITED = ("encoding", "timezone", "decimal", "day_first", "repeated_hour", "missing")


@dataclass(frozen=True)
class Bundle:
    """The inputs behind one part of the lake."""

    source: int  # a place in the study's sources
    kind: str
    shape: Shape
    inputs: Sequence[Input]
    first_input: int  # the place of inputs[0] among all of the run's

    @cached_property
    def key(self) -> str:
        keys = self.shape.keys
        reads_names = "filename" in f"{keys.sql} {keys.columns}".lower()
        parts = {
            "revision": PARSER_REVISION,
            "kind": self.kind,
            "keys": keys.model_dump(mode="json", exclude_defaults=True),
            "shape": [self.shape.has_quotes, sorted(self.shape.optional), self.shape.defaults, self.shape.only],
            "files": [
                (member.receipt.sha256, member.name if reads_names else format_of(member.name))
                for member in self.inputs
            ],
        }
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def shape_of(source: Source, questions: int | None) -> Shape:
    """How to read a source's quotes, or one of its questions tables. What the latter leaves out, it inherits."""
    if questions is None:
        return Shape(source.parsing(), optional=frozenset(QUESTION_ROLES if source.questions else ()))
    table = source.questions[questions]
    roles = [role for role in ("question", *QUESTION_ROLES) if role not in table.columns and role not in table.set]
    inherited = {role: source.columns[role] for role in roles if role in source.columns}
    update = {key: getattr(source, key) for key in INHERITED if key not in table.model_fields_set}
    keys: Parsing = table.parsing().model_copy(update=update | {"columns": inherited | table.columns})
    defaults = {role: source.set[role] for role in roles if role in source.set}
    return Shape(keys, has_quotes=False, optional=frozenset(inherited), defaults=defaults)


def bundles_of(study: Study, inputs: Sequence[Input]) -> list[Bundle]:
    places = {source.name: place for place, source in enumerate(study.sources)}
    bundles, first = [], 0
    for (name, questions), members in groupby(inputs, lambda member: (member.source, member.questions)):
        source = study.sources[places[name]]
        kind, shape = source.kind if questions is None else "table", shape_of(source, questions)
        for group in _grouped(list(members)):
            bundles.append(Bundle(places[name], kind, shape, group, first))
            first += len(group)
    return bundles


def _grouped(inputs: list[Input]) -> Iterator[list[Input]]:
    group: list[Input] = []
    size = 0
    for member in inputs:
        if group and (member.receipt.size >= LARGE_FILE or size + member.receipt.size > BUNDLE_BYTES):
            yield group
            group, size = [], 0
        group.append(member)
        size += member.receipt.size
        if member.receipt.size >= LARGE_FILE or int(member.receipt.sha256[:8], 16) % FILES_PER_BUNDLE == 0:
            yield group
            group, size = [], 0
    if group:
        yield group


def ingest_bundle(workspace: Workspace, bundle: Bundle) -> None:
    """Parse, check, sort and store a bundle, unless the lake has it."""
    if Part.find(workspace, bundle.key) is None:
        paths = [checked_blob(workspace, member.receipt) for member in bundle.inputs]
        with workspace.draft() as scratch:
            names = [member.name for member in bundle.inputs]
            write_part(workspace, bundle.key, table_facts(paths, names, bundle.shape, scratch))

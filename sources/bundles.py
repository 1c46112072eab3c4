"""Which files are parsed together, under what key, and by which parser."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path

import polars as pl

from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Parsing, Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import QUESTION_ROLES
from oddsaudit.schemas.venues import NARROWING_KEYS
from oddsaudit.sources.fivethirtyeight.reading import published_facts
from oddsaudit.sources.predictit.reading import predictit_facts
from oddsaudit.sources.tables.formats.files import format_of
from oddsaudit.sources.tables.mapping import Shape
from oddsaudit.sources.tables.reading import table_facts
from oddsaudit.sources.venues.dumps import dump_facts, holds_trades
from oddsaudit.sources.venues.responses import PARSERS, WITHHELD, holds_prices, response_facts, withheld_in
from oddsaudit.transforms.questions import QUESTIONS_TABLE, QUOTES_TABLE, VENUE
from oddsaudit.warehouse.ingest import Bundle
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workspace import Workspace

# Small files share a part. A bundle ends after a file whose hash says so, so a new file disturbs only its own bundle.
LARGE_FILE, BUNDLE_BYTES, FILES_PER_BUNDLE = 4 << 20, 16 << 20, 128
# Each bundle of a dump's trades reads all of its markets again, so these are far larger.
DUMP_BUNDLE_BYTES = 1 << 30
INHERITED = ("encoding", "timezone", "decimal", "day_first", "year_first", "repeated_hour", "missing", "outcomes")


@dataclass(frozen=True)
class _Group:
    """The inputs behind one part of the lake."""

    source: int  # a place in the study's sources
    kind: str
    shape: Shape
    inputs: Sequence[Input]
    first_input: int  # the place of inputs[0] among all of the run's
    venue: Source | None = None  # the source, where it is not a table
    context: Sequence[Input] = ()  # inputs of another bundle that the parser also reads

    @cached_property
    def key(self) -> str:
        keys = self.shape.keys
        reads_names = "filename" in f"{keys.sql} {keys.columns}".lower()
        parts = {
            "parser": parser_fingerprint(),
            "kind": self.kind,
            "keys": keys.model_dump(mode="json", exclude_defaults=True),
            "shape": [self.shape.has_quotes, sorted(self.shape.optional), self.shape.defaults, self.shape.only],
            "sides": self.shape.sides,
            "files": [
                (member.receipt.sha256, member.name if reads_names else format_of(member.name))
                for member in self.inputs
            ],
        }
        if self.context:
            parts["context"] = [member.receipt.sha256 for member in self.context]
        if venue := self.venue:
            parts["venue"] = venue.model_dump(mode="json", include={"name", *NARROWING_KEYS})
            # A response means what it does by its request and its time; a chart, by its file's name.
            is_timed = venue.is_live or venue.kind == "predictit"  # whose clock repeats an hour each autumn
            parts["origins"] = [
                (member.name, member.receipt.time.isoformat() if is_timed and member.name != WITHHELD else None)
                for member in self.inputs
            ]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def shape_of(source: Source, questions: int | None) -> Shape:
    """How to read a source's quotes, or one of its questions tables. What the latter leaves out, it inherits."""
    if questions is None:
        optional = frozenset(QUESTION_ROLES if source.questions else ()) - {"event" if source.sides else ""}
        return Shape(source.parsing(), optional=optional, sides=source.side_names())
    table = source.questions[questions]
    roles = [role for role in ("question", *QUESTION_ROLES) if role not in table.columns and role not in table.set]
    if {"outcome", "winner"} - set(roles):
        roles = [role for role in roles if role not in ("outcome", "winner")]
    inherited = {role: source.columns[role] for role in roles if role in source.columns}
    update = {key: getattr(source, key) for key in INHERITED if key not in table.model_fields_set}
    keys: Parsing = table.parsing().model_copy(update=update | {"columns": inherited | table.columns})
    defaults = {role: source.set[role] for role in roles if role in source.set}
    return Shape(keys, has_quotes=False, optional=frozenset(inherited), defaults=defaults, sides=source.side_names())


def bundles_of(study: Study, inputs: Sequence[Input], only: tuple[str, ...] | None = None) -> list[Bundle]:
    """`only` is for `score`: see Shape."""
    inputs = [member for member in inputs if member.source]  # the sheet of matches is not in the lake
    places = {source.name: place for place, source in enumerate(study.sources)}
    bundles, first = [], 0
    for (name, questions), members in groupby(inputs, lambda member: (member.source, member.questions)):
        source = study.sources[places[name]]
        kind, shape = source.kind if questions is None else "table", replace(shape_of(source, questions), only=only)
        if kind == "table":
            withheld = [member for member in inputs if member.name == WITHHELD and member.source == name]
            # In a shared namespace, a table also describes the other sources' questions.
            is_shared = sum(other.question_namespace == source.question_namespace for other in study.sources) > 1
            groups = [(group, [] if is_shared else withheld) for group in _grouped(list(members))]
        else:
            groups = list(_venue_groups(source, list(members)))
        for group, context in groups:
            one = _Group(places[name], kind, shape, group, first, None if kind == "table" else source, context)
            precedence = VENUE if kind != "table" else QUOTES_TABLE if shape.has_quotes else QUESTIONS_TABLE
            bundles.append(Bundle(one.key, one.source, precedence, group, first, partial(_facts, one)))
            first += len(group)
    return bundles


def _venue_groups(source: Source, inputs: list[Input]) -> Iterator[tuple[list[Input], list[Input]]]:
    """Each bundle's inputs and context. Markets are parsed together, as a later page can change what one means."""
    if source.kind not in PARSERS:
        yield from ((group, []) for group in _grouped(inputs))
        return

    def is_prices(member: Input) -> bool:
        return holds_prices(source.kind, member) if source.is_live else holds_trades(member)

    markets = [member for member in inputs if not is_prices(member)]
    for prices, members in groupby(inputs, is_prices):
        if not prices:
            yield list(members), []
        elif source.is_live:
            # Empty answers all have one hash, so here the request says where a bundle ends.
            yield from ((group, []) for group in _grouped(list(members), by_name=True))
        else:
            yield from ((group, markets) for group in _grouped(list(members), DUMP_BUNDLE_BYTES // BUNDLE_BYTES))


def _grouped(inputs: list[Input], scale: int = 1, by_name: bool = False) -> Iterator[list[Input]]:
    group: list[Input] = []
    size = 0
    for member in inputs:
        is_large = member.receipt.size >= LARGE_FILE * scale
        if group and (is_large or size + member.receipt.size > BUNDLE_BYTES * scale):
            yield group
            group, size = [], 0
        group.append(member)
        size += member.receipt.size
        digest = hashlib.sha256(member.name.encode()).hexdigest() if by_name else member.receipt.sha256
        if is_large or int(digest[:8], 16) % (FILES_PER_BUNDLE * scale * (8 if by_name else 1)) == 0:
            yield group
            group, size = [], 0
    if group:
        yield group


def _facts(bundle: _Group, workspace: Workspace, scratch: Path) -> Iterator[Facts]:
    source, inputs = bundle.venue, bundle.inputs
    if source is None:
        paths = [checked_blob(workspace, member.receipt) for member in inputs]
        facts = table_facts(paths, [member.name for member in inputs], bundle.shape, scratch)
        return _without(facts, withheld_in(workspace, bundle.context).questions) if bundle.context else facts
    if source.kind == "predictit":
        return predictit_facts(workspace, source, inputs, scratch)
    if source.kind == "fivethirtyeight":
        return published_facts(workspace, source, inputs, scratch)
    if source.is_live:
        return response_facts(workspace, source, inputs)
    return dump_facts(workspace, source, inputs, bundle.context)


def _without(batches: Iterator[Facts], questions: list[str]) -> Iterator[Facts]:
    """A questions table must not bring back a question whose prices were never fetched: it would look unquoted."""
    stays = ~pl.col("question").is_in(questions)
    for facts in batches:
        yield replace(facts, questions=facts.questions.filter(stays), resolutions=facts.resolutions.filter(stays))

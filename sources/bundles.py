"""A study's inputs as bundles: each has a parser, and a key that changes whenever its facts could."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.study import Study
from oddsaudit.sources.grouping import Group
from oddsaudit.sources.kind import Access
from oddsaudit.sources.registry import access_of, kind_named
from oddsaudit.sources.tables.kind import TABLES
from oddsaudit.transforms.questions import QUESTIONS_TABLE
from oddsaudit.transforms.withholding import WITHHELD
from oddsaudit.warehouse.ingest import Bundle
from oddsaudit.warehouse.workspace import Workspace


def bundles_of(study: Study, inputs: Sequence[Input]) -> list[Bundle]:
    inputs = [member for member in inputs if member.source]  # the sheet of matches is not in the lake
    places = {source.name: place for place, source in enumerate(study.sources)}
    bundles, first = [], 0
    for (name, questions), members in groupby(inputs, lambda member: (member.source, member.questions)):
        source = study.sources[places[name]]
        precedence = kind_named(source.kind).precedence if questions is None else QUESTIONS_TABLE
        for group in _access(source, questions).group(source, list(members)):
            # The list of what is withheld keeps its place among the inputs, but bears on no part.
            parsed = replace(group, inputs=[member for member in group.inputs if member.name != WITHHELD])
            key, parse = _key(parsed, questions), partial(_parse, parsed, questions)
            bundles.append(Bundle(key, places[name], precedence, group.inputs, first, parse))
            first += len(group.inputs)
    return bundles


def _access(source: Source, questions: int | None) -> Access:
    """A questions table is a table, whatever its source's kind."""
    return access_of(source) if questions is None else TABLES


def _key(group: Group, questions: int | None) -> str:
    hashes = [[member.receipt.sha256 for member in members] for members in (group.inputs, group.context)]
    described = [parser_fingerprint(), hashes, _access(group.source, questions).depends_on(group)]
    return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:32]


def _parse(group: Group, questions: int | None, workspace: Workspace, scratch: Path) -> Iterator[Facts]:
    return _access(group.source, questions).parse(group, workspace, scratch)

"""Tables of any shape, which the study's keys map to roles."""

from collections.abc import Iterator
from pathlib import Path

from oddsaudit.schemas.sources import Parsing, Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import QUESTION_ROLES
from oddsaudit.sources.fetching import Fetcher
from oddsaudit.sources.grouping import Group
from oddsaudit.sources.kind import FILE_KEYS, Access, Kind
from oddsaudit.sources.tables.formats.files import format_of
from oddsaudit.sources.tables.mapping import Shape
from oddsaudit.sources.tables.reading import table_facts
from oddsaudit.transforms.questions import QUOTES_TABLE
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workspace import Workspace

INHERITED = ("encoding", "timezone", "decimal", "day_first", "year_first", "repeated_hour", "missing", "outcomes")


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


def _shape(group: Group) -> Shape:
    return shape_of(group.source, group.inputs[0].questions)


def _parse(group: Group, workspace: Workspace, scratch: Path) -> Iterator[Facts]:
    paths = [checked_blob(workspace, member.receipt) for member in group.inputs]
    return table_facts(paths, [member.name for member in group.inputs], _shape(group), scratch)


def _depends_on(group: Group) -> object:
    """A renamed file keeps its part, unless the study reads the files' names."""
    shape = _shape(group)
    reads_names = "filename" in f"{shape.keys.sql} {shape.keys.columns}".lower()
    return [
        shape.keys.model_dump(mode="json", exclude_defaults=True),
        [shape.has_quotes, sorted(shape.optional), shape.defaults, shape.sides],
        [member.name if reads_names else format_of(member.name) for member in group.inputs],
    ]


TABLES = Access(keys=(*FILE_KEYS, *Parsing.model_fields), fetcher=Fetcher, parse=_parse, depends_on=_depends_on)
KIND = Kind(title="a table", files=TABLES, precedence=QUOTES_TABLE)

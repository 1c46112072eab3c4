"""The kinds of source, and checking a source's keys against its kind."""

from collections.abc import Iterable
from importlib import import_module
from typing import Any

from oddsaudit.schemas.errors import nearest
from oddsaudit.schemas.sources import DEFAULT_KIND, Parsing, Source
from oddsaudit.schemas.study import Study, checked_study
from oddsaudit.schemas.units import QUESTION_TEXTS
from oddsaudit.sources.kind import FILE_KEYS, LIVE_KEYS, NARROWING_KEYS, Access, Kind
from oddsaudit.transforms.questions import VENUE

# The module that defines each kind's `KIND`. It is imported only once a study names it.
KINDS = {
    "table": "oddsaudit.sources.tables.kind",
    "predictit": "oddsaudit.sources.predictit.kind",
    "manifold": "oddsaudit.sources.manifold.kind",
    "kalshi": "oddsaudit.sources.kalshi.kind",
    "polymarket": "oddsaudit.sources.polymarket.kind",
    "fivethirtyeight": "oddsaudit.sources.fivethirtyeight.kind",
}


def kind_named(name: str) -> Kind:
    kind: Kind = import_module(KINDS[name]).KIND
    return kind


def access_of(source: Source) -> Access:
    kind = kind_named(source.kind)
    access = kind.live if source.is_live else kind.files
    assert access, "read_source refuses such a source"
    return access


def terms_of(names: Iterable[str]) -> dict[str, str]:
    """The terms of those of the named kinds that have any, in the registry's order."""
    wanted = set(names)
    return {name: terms for name in KINDS if name in wanted and (terms := kind_named(name).terms)}


def validate_study(keys: dict[str, Any], origin: str) -> Study:
    return checked_study(keys, origin, read_source)


def read_source(keys: Any) -> Source:
    """A study's keys for one source, checked against its kind and filled in with that kind's defaults."""
    name = keys.get("kind", DEFAULT_KIND) if isinstance(keys, dict) else DEFAULT_KIND
    if not isinstance(name, str) or name not in KINDS:
        raise ValueError(f"unknown kind '{name}'. {nearest(str(name), KINDS)}")
    kind = kind_named(name)
    source = kind.model.model_validate(keys)
    if source.is_live and not kind.live:
        raise ValueError(f"source '{source.name}' needs a `path` or a `url`")
    if not source.is_live and not kind.files:
        raise ValueError(f'kind {name} reads no files. Drop `path` and `url`, or use kind = "table"')
    _refuse_misplaced_keys(source, kind)
    access = access_of(source)
    defaults = {key: value for key, value in access.defaults.items() if key not in source.model_fields_set}
    return source.model_copy(update=defaults | {"standing_quotes": access.standing_quotes})


def _refuse_misplaced_keys(source: Source, kind: Kind) -> None:
    fields, allowed = kind.model.model_fields, ("timezone", "set", *access_of(source).keys)
    own = [key for key in fields if key not in Source.model_fields]
    is_venue = kind.precedence == VENUE
    for key in (*Parsing.model_fields, *FILE_KEYS, *NARROWING_KEYS, *LIVE_KEYS, *own):
        if key in allowed or getattr(source, key) == fields[key].default:
            continue
        if not is_venue:
            raise ValueError(f"`{key}` is a venue's key. Set `kind`, or choose a table's rows with `sql`")
        mode = "contacts the venue" if source.is_live else "reads files"
        said = f"`{key}` does not apply to a {source.kind} source that {mode}. That takes: {', '.join(allowed)}"
        if source.questions and key in Parsing.model_fields:
            said += f'. For its questions table, write questions = {{ path = "FILE", {key} = ... }}'
        raise ValueError(said)
    for role in source.set.keys() - {*QUESTION_TEXTS, "scheduled"} if is_venue else ():
        raise ValueError(f"a venue's `set` cannot give '{role}'. Use a `questions` table or an override")

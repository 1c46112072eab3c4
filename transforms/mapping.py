"""Deciding which of a table's columns plays which role."""

from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.stages import QUESTIONS
from oddsaudit.schemas.tables import LEDGER
from oddsaudit.schemas.units import PRICES, QUESTION_ROLES, QUESTION_TEXTS, QUOTE_ROLES, ROLES

FILE, LINE = "__file", "__line"  # where a row came from, beside the table's own columns
REPEAT = "\x1f"
TEXT_ROLES = ("question", "forecaster", *QUESTION_TEXTS)
WORKING = (
    "question_id",
    "precedence",
    "schedule_conflict",
    "outcome_conflict",
    "schedule_seen_at",
    "item",
    "flipped",
    "series",
)
RESERVED = frozenset({*ROLES, *LEDGER.columns, *QUESTIONS, *WORKING, "rowid"})


@dataclass(frozen=True)
class Shape:
    """How to read one table of a source."""

    keys: Parsing
    has_quotes: bool = True
    optional: frozenset[str] = frozenset()  # mapped roles that the source's other tables may hold instead
    defaults: dict[str, str] = field(default_factory=dict)  # constants for roles that this table lacks
    only: tuple[str, ...] | None = None  # for `score`: each row is its own question, and only these extras are kept

    def named_columns(self) -> set[str]:
        """The names that the header is expected to hold."""
        wide = self.keys.wide
        spread = wide if isinstance(wide, list) else [name for value in wide.values() for name in _values(value)]
        mapped = [name for names in self.keys.columns.values() for name in names]
        return {plain(name) for name in (*mapped, *spread, *ROLES, *(self.only or ()))}


@dataclass(frozen=True)
class Melt:
    """One forecaster's price columns in a wide table."""

    forecaster: str
    label: str | None
    columns: dict[str, str]


@dataclass(frozen=True)
class Mapping:
    roles: dict[str, list[str]]
    constants: dict[str, str]
    melts: list[Melt]
    extras: dict[str, str]  # the ledger's name for each column that has no role


def plain(name: str) -> str:
    """A column's name without the case and spacing that people vary."""
    return " ".join(name.partition(REPEAT)[0].replace("\ufeff", "").split()).lower()


def distinct_names(header: list[str]) -> list[str]:
    """Names that a frame can hold. A name that repeats, or that polars would take for a pattern, gains a mark."""
    return [
        f"{name}{REPEAT}{place}" if not name or header.count(name) > 1 or name[0] in "*^_" else name
        for place, name in enumerate(header)
    ]


def extra_name(name: str) -> str:
    return f"file_{plain(name)}" if plain(name) in RESERVED or plain(name)[:1] in "*^_" else plain(name)


def map_columns(header: list[str], shape: Shape) -> Mapping:
    keys = shape.keys
    by_name: dict[str, list[str]] = {}
    for name in header:
        by_name.setdefault(plain(name), []).append(name)

    def find(name: str, key: str) -> str:
        found = [name] if name in header and key != "its name" else by_name.get(plain(name), [])
        if len(found) > 1:
            raise AuditError(f"{len(found)} columns are named '{name}'. Rename all but one.")
        if not found:
            raise AuditError(f"there is no column '{name}', which {key} names. {nearest(name, by_name)}")
        return found[0]

    allowed = ROLES if shape.has_quotes else ("question", *QUESTION_ROLES)
    roles = {
        role: [find(name, f"`{role}`") for name in names]
        for role, names in keys.columns.items()
        if role in allowed and (role not in shape.optional or all(plain(name) in by_name for name in names))
    }
    melts = _melts(keys, header, roles, find) if shape.has_quotes else []
    spoken_for = {names[0] for names in roles.values() if len(names) == 1}
    spoken_for |= {name for melt in melts for name in melt.columns.values()}

    for name in allowed if shape.only is None else ("forecaster",):
        role = "last" if name == "probability" else name
        if name not in by_name or role in keys.set or (melts and role in ("forecaster", *PRICES)):
            continue
        if role in keys.columns and role in roles:
            continue
        column = find(name, "its name")
        if role in roles and column not in spoken_for:
            raise AuditError("it has both `probability` and `last`. Say which to read: columns = { last = ... }.")
        if role in TEXT_ROLES or column not in spoken_for:
            roles[role] = [column]

    for role, names in roles.items():
        if len(names) > 1 and role not in TEXT_ROLES:
            raise AuditError(f"`{role}` takes one column; only ids and other text can be compound.")
    constants = {role: value for role, value in (shape.defaults | keys.set).items() if role in allowed}
    constants = {role: value for role, value in constants.items() if role not in roles}
    _require(roles.keys() | constants.keys(), shape, bool(melts), by_name)

    used = spoken_for | {names[0] for names in roles.values() if len(names) == 1}
    if shape.only is not None:
        extras = {extra_name(name): find(name, "--by") for name in shape.only}
    else:
        unused = [name for name in header if name not in used and len(by_name[plain(name)]) == 1]
        extras = {extra_name(name): name for name in unused if plain(name) and plain(name) not in QUOTE_ROLES}
    return Mapping(roles, constants, melts, extras)


def _values(value: str | dict[str, str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value.values())


def _melts(
    keys: Parsing, header: list[str], roles: dict[str, list[str]], find: Callable[[str, str], str]
) -> list[Melt]:
    if isinstance(keys.wide, list):
        free = [name for name in header if plain(name) not in ROLES and all(name not in n for n in roles.values())]
        names = [
            name
            for pattern in keys.wide
            for name in [n for n in free if fnmatchcase(plain(n), plain(pattern))] or [find(pattern, "`wide`")]
        ]
        return [
            Melt(name.partition(REPEAT)[0].strip(), None, {"last": find(name, "`wide`")})
            for name in dict.fromkeys(names)
        ]
    melts = []
    for forecaster, value in keys.wide.items():
        named = {"last": value} if isinstance(value, str) else value
        found = {key: find(name, f"`wide.{forecaster}`") for key, name in named.items()}
        if found.keys() <= {*PRICES, "volume"}:
            melts.append(Melt(forecaster, None, found))
        else:
            melts += [Melt(forecaster, label, {"last": column}) for label, column in found.items()]
    return melts


def _require(present: set[str], shape: Shape, is_wide: bool, header: dict[str, list[str]]) -> None:
    listed = ", ".join(name for name in list(header)[:30] if name)
    if "question" not in present and shape.only is None:
        raise AuditError(
            f'no column is the question\'s id. Name one, as in columns = {{ question = "id" }}. Its columns: {listed}.'
        )
    if shape.has_quotes and not is_wide and not present & set(PRICES):
        raise AuditError(
            f'no column holds a price. Name one, as in columns = {{ probability = "price" }}. Its columns: {listed}.'
        )

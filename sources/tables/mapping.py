"""Deciding which of a table's columns plays which role."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.sources import Parsing
from oddsaudit.schemas.units import PRICES, QUESTION_ROLES, QUESTION_TEXTS, QUOTE_ROLES, ROLES
from oddsaudit.transforms.names import REPEAT, extra_name, plain

FILE, LINE = "__file", "__line"  # where a row came from, beside the table's own columns
TEXT_ROLES = ("question", "forecaster", *QUESTION_TEXTS)
SCORE_ROLES = ("forecaster", "question", "probability", "outcome", "winner")  # those that `score` finds by name
# In a venue's export, a column `outcome` beside one of these names the token, and is not what happened.
TOKEN_IDS = r"(clob|outcome)?token(ids?)?|assetid|outcomeindex"
RESULTS = (
    r"(is|token)?winner|won|(market|final)?(result|resolution)|(resolved|winning|final)(outcome|to)|settlementvalue"
)
FORECASTERS = r"(forecaster|model|method|source|user|platform|venue|bookmaker|expert|predictor|tipster)(name|id)?"


@dataclass(frozen=True)
class Shape:
    """How to read one table of a source."""

    keys: Parsing
    has_quotes: bool = True
    optional: frozenset[str] = frozenset()  # mapped roles that the source's other tables may hold instead
    defaults: dict[str, str] = field(default_factory=dict)  # constants for roles that this table lacks
    only: tuple[str, ...] | None = None  # for `score`: each row is its own question, and only these extras are kept
    sides: tuple[str, ...] = ()  # the source's, which its questions tables share

    def named_columns(self) -> set[str]:
        """The names that the header is expected to hold."""
        wide = self.keys.wide or self.keys.sides
        spread = wide if isinstance(wide, list) else [name for value in wide.values() for name in _values(value)]
        mapped = [name for names in self.keys.columns.values() for name in names]
        return {plain(name) for name in (*mapped, *spread, *ROLES, *(self.only or ()))}


@dataclass(frozen=True)
class Melt:
    """One forecaster's price columns in a wide table, or one side's."""

    forecaster: str
    label: str | None
    columns: dict[str, str]
    side: str | None = None


@dataclass(frozen=True)
class Mapping:
    roles: dict[str, list[str]]
    constants: dict[str, str]
    melts: list[Melt]
    extras: dict[str, str]  # the ledger's name for each column that has no role
    sides: tuple[str, ...] = ()  # where each row is an event


def is_called(pattern: str, name: str) -> bool:
    """Whether a column has such a name, however its words are joined."""
    return re.fullmatch(pattern, re.sub(r"[\W_]", "", plain(name))) is not None


def tells_by_name(name: str) -> bool:
    """Whether `score` heeds a column that it was not told of."""
    return is_called("|".join((*SCORE_ROLES, "side", TOKEN_IDS, RESULTS, FORECASTERS)), name)


def distinct_names(header: list[str]) -> list[str]:
    """Names that a frame can hold. A name that repeats, or that polars would take for a pattern, gains a mark."""
    return [
        f"{name}{REPEAT}{place}" if not name or header.count(name) > 1 or name[0] in "*^_" else name
        for place, name in enumerate(header)
    ]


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

    # A questions table of such a source has a row for each event too, unless it names the questions themselves.
    sides = shape.sides if shape.has_quotes or "question" not in {*roles, *by_name} else ()
    given = {*roles, *keys.set}
    barred = {*keys.set, *(PRICES if melts else ()), *(["forecaster"] if any(m.forecaster for m in melts) else ())}
    barred |= {"question", "side", "outcome"} if sides else {"winner", *(["outcome"] if "winner" in given else ())}
    for_score = (*SCORE_ROLES, *(["side"] if "winner" in given else ()))

    for name in allowed if shape.only is None else for_score:
        role = "last" if name == "probability" else name
        if name not in by_name or role in barred:
            continue
        if shape.only is not None and (role in roles or (role == "question" and by_name[name][0] in spoken_for)):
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
    _require(roles.keys() | constants.keys(), shape, bool(melts), bool(sides), by_name)

    used = spoken_for | {names[0] for names in roles.values() if len(names) == 1}
    _refuse_doubtful_names(header, [name for name in header if name not in used], roles, shape)
    if shape.only is not None:
        extras = {extra_name(name): find(name, "--by") for name in shape.only}
    else:
        unused = [name for name in header if name not in used and len(by_name[plain(name)]) == 1]
        extras = {extra_name(name): name for name in unused if plain(name) and plain(name) not in QUOTE_ROLES}
    return Mapping(roles, constants, melts, extras, sides)


def _values(value: str | dict[str, str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value.values())


def _melts(
    keys: Parsing, header: list[str], roles: dict[str, list[str]], find: Callable[[str, str], str]
) -> list[Melt]:
    if keys.sides:
        tables = {name: value for name, value in keys.sides.items() if isinstance(value, dict)}
        tables = tables or {"": {side: str(name) for side, name in keys.sides.items()}}
        return [
            Melt(forecaster, None, {"last": find(name, "`sides`")}, side.strip())
            for forecaster, table in tables.items()
            for side, name in table.items()
        ]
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


def _require(present: set[str], shape: Shape, is_wide: bool, has_sides: bool, header: dict[str, list[str]]) -> None:
    listed = ", ".join(name for name in list(header)[:30] if name)
    if has_sides and "event" not in present and shape.only is None:
        raise AuditError(
            "with `sides` each row is an event, but no column is its id. Name some, as in columns = { event = "
            f'["date", "home"] }}. Its columns: {listed}.'
        )
    if "winner" in present and not has_sides and not {"event", "side"} <= present:
        raise AuditError(
            "`winner` names a side of an event, so it needs `sides`, or columns for `event` and `side`. A column that "
            f"says yes or no is the `outcome`. Its columns: {listed}."
        )
    lacks_result = not present & {"outcome", "winner"}
    if lacks_result and (shape.only is not None or (has_sides and not shape.optional and "outcome" in header)):
        role = "winner" if has_sides else "outcome"
        raise AuditError(
            f'no column is the {role}. Name one, as in columns = {{ {role} = "result" }}. Its columns: {listed}.'
        )
    if "question" not in present and shape.only is None and not has_sides:
        raise AuditError(
            f'no column is the question\'s id. Name one, as in columns = {{ question = "id" }}. Its columns: {listed}.'
        )
    if shape.has_quotes and not is_wide and not present & set(PRICES):
        raise AuditError(
            f'no column holds a price. Name one, as in columns = {{ probability = "price" }}. Its columns: {listed}.'
        )


def _refuse_doubtful_names(header: list[str], unused: list[str], roles: dict[str, list[str]], shape: Shape) -> None:
    """A column is taken for the outcome by its name alone only where no other column casts doubt on it."""
    keys = shape.keys
    if "outcome" not in roles or "outcome" in keys.columns or re.search(r'(?i)\bas\s+"?outcome\b', keys.sql or ""):
        return
    results = [plain(name) for name in unused if is_called(RESULTS, name)]
    if rivals := results + [plain(name) for name in header if is_called(TOKEN_IDS, name)]:
        if results:
            mend = f'set columns = {{ outcome = "{results[0]}" }}'
        elif shape.only is None:
            mend = 'set columns = { side = "outcome" }, and give the results in a `questions` table'
        else:
            mend = "add a column of results, and name it as the `outcome`"
        raise AuditError(
            f"beside '{rivals[0]}', the column 'outcome' may name the answer that was bet on, not what happened. "
            f'If so, {mend}. If it is the result, say so: columns = {{ outcome = "outcome" }}.'
        )

"""A study in the making, and its text."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader

from oddsaudit.schemas.study import CHOOSE
from oddsaudit.sources.registry import KINDS, terms_of
from oddsaudit.warehouse.connections import quoted

Keys = dict[str, Any]
MOST_CANDIDATES = 20
TABLES_BY_LINE = ("columns", "set", "wide", "sides", "questions")  # so that a user can add a line to each


@dataclass(frozen=True)
class Choice:
    """What the file does not settle. Each candidate is the keys that would."""

    name: str
    question: str
    candidates: list[Keys]
    of_study: bool = False  # its keys belong above the source

    def answers(self) -> list[list[str]]:
        return [list(lines(keys)) for keys in self.candidates[:MOST_CANDIDATES]]


@dataclass
class Draft:
    study: Keys = field(default_factory=dict)
    source: Keys = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)

    @property
    def columns(self) -> Keys:
        roles: Keys = self.source.setdefault("columns", {})
        return roles

    def ask(self, name: str, question: str, candidates: Sequence[Keys] = (), of_study: bool = False) -> None:
        if not self.asks(name):
            self.choices.append(Choice(name, question, list(candidates), of_study))

    def asks(self, *names: str) -> bool:
        return any(choice.name in names for choice in self.choices)

    def query(self, select: str = "*") -> str:
        """A SELECT over the rows as the draft reads them so far."""
        return f"SELECT {select} FROM " + (f"({self.source['sql']})" if "sql" in self.source else "file")

    def set_aside(self, names: Sequence[str]) -> None:
        """Only `sql` can keep a column from the role that it is named for."""
        if names:
            renames = ", ".join(f"{quoted(name)} AS {quoted('file_' + name.strip().lower())}" for name in names)
            self.source["sql"] = self.query(f"* RENAME ({renames})")
            self.notes.append(f"`sql` renames what only bears the name of a role: {listed(names)}.")


def role(name: str, column: str) -> Keys:
    return {"columns": {name: column}}


def one_or_several(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(toml, names[:60])) + ", ..." * (len(names) > 60)


def toml(value: Any) -> str:
    """A value on one line. Whatever a name holds, it cannot end the string or the comment that it stands in."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else toml(name)


def lines(keys: Keys) -> Iterator[str]:
    for key, value in keys.items():
        if key in TABLES_BY_LINE and isinstance(value, dict):
            yield from (f"{key}.{_key(name)} = {toml(item)}" for name, item in value.items())
        elif key == "sql" and value.endswith("\n"):  # only a known export's own query, which holds no user's text
            yield f"sql = '''\n{value}'''"
        else:
            yield f"{key} = {toml(value)}"


def _comment(text: str) -> str:
    return "\n".join(f"# {line}" for line in textwrap.wrap(text, 118, break_long_words=False, break_on_hyphens=False))


def render(draft: Draft, header: Sequence[str]) -> str:
    source = dict(draft.source)
    for choice in draft.choices:
        if "sql" in source and any("sql" in keys for keys in choice.candidates):
            # A source has one query, and each such candidate includes the draft's.
            query = {"sql": source.pop("sql")}
            whole = [query | keys for keys in choice.candidates]
            choice.candidates[:] = whole + [query] * (query not in whole)
    templates = Environment(loader=PackageLoader("oddsaudit.configs", ""), trim_blocks=True, keep_trailing_newline=True)
    templates.filters |= {"toml": toml, "lines": lines, "comment": _comment, "listed": listed}
    return templates.get_template("study.toml.jinja").render(
        study=draft.study,
        source=source,
        notes=draft.notes,
        choices=draft.choices,
        header=header,
        choose=CHOOSE,
        terms=terms_of(KINDS),
    )

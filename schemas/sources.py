"""The keys of a study's sources."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from oddsaudit.schemas.environment import VARIABLE
from oddsaudit.schemas.errors import nearest
from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.keys import Age, Name, Probability, Section, Text, Texts, Zone, as_list
from oddsaudit.schemas.units import PRICES, ROLES

DEFAULT_KIND = "table"


class Download(Section):
    """A file on the web, pinned where it has a SHA-256."""

    url: str = Field(pattern=rf"^(https?://|{VARIABLE})")
    sha256: str | None = None

    @field_validator("sha256")
    @classmethod
    def _is_a_hash(cls, digest: str | None) -> str | None:
        if digest is not None and not re.fullmatch("[0-9a-fA-F]{64}", digest):
            raise ValueError("a SHA-256 is 64 hexadecimal digits")
        return digest and digest.lower()


class Parsing(Section):
    """The keys that say how a table's bytes become facts. They are all part of a lake file's key."""

    member: str | None = None
    sheet: str | None = None
    lines: list[Annotated[int, Field(ge=1)]] = Field([], max_length=2)  # the first, and the last unless it is the end
    encoding: str = "utf-8"
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    decimal: Literal[".", ","] | None = None
    timezone: Zone = "UTC"
    day_first: bool | None = None
    year_first: bool | None = None
    repeated_hour: Literal["earliest", "latest"] | None = None
    columns: dict[str, Texts] = {}
    set: dict[str, Text] = {}
    wide: dict[str, str | dict[str, str]] | list[str] = {}
    sides: dict[Text, str | dict[Text, str]] = {}
    odds: Literal["decimal", "american", "fractional"] | None = None
    outcomes: dict[Text, Text] = {}
    scale: float = Field(1, gt=0)
    missing: Texts = []
    sql: str | None = None

    @field_validator("columns", "set")
    @classmethod
    def _names_roles(cls, mapping: dict[str, Any]) -> dict[str, Any]:
        for role, value in mapping.items():
            if role not in ROLES:
                raise ValueError(f"unknown key '{role}'. {nearest(role, ROLES)}")
            if value == []:
                raise ValueError(f"'{role}' names no column")
        if {"probability", "last"} <= mapping.keys():
            raise ValueError("'probability' and 'last' are the same column: give one of them")
        return {("last" if role == "probability" else role): value for role, value in mapping.items()}

    @field_validator("wide")
    @classmethod
    def _names_horizons_or_prices(cls, wide: Any) -> Any:
        for columns in wide.values() if isinstance(wide, dict) else []:
            if isinstance(columns, dict) and not columns.keys() <= {*PRICES, "volume"}:
                for label in sorted(columns, key=lambda label: label in (*PRICES, "volume")):
                    Horizon.parse(label)
        return wide

    @field_validator("sides")
    @classmethod
    def _names_sides(cls, sides: dict[str, Any]) -> dict[str, Any]:
        tables = [value for value in sides.values() if isinstance(value, dict)]
        if 0 < len(tables) < len(sides):
            raise ValueError("give a column for each side, or one such table for each forecaster, but not a mixture")
        for table in tables or [sides]:
            if (tables and not table) or not all(side.strip() for side in table):
                raise ValueError('name each side and its column, as in { H = "home_odds", A = "away_odds" }')
            _refuse_twins(table)
        _refuse_twins(dict.fromkeys((side.strip() for table in tables for side in table), ""))
        return sides

    @field_validator("outcomes")
    @classmethod
    def _gives_each_word_once(cls, words: dict[str, str]) -> dict[str, str]:
        if not all(word.strip() for word in words):
            raise ValueError("a blank is always pending. To read it otherwise, fill it in with `sql`")
        _refuse_twins(words)
        return words

    @field_validator("encoding")
    @classmethod
    def _is_an_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is not an encoding: try utf-8, cp1252 or utf-16") from None

    @model_validator(mode="after")
    def _gives_each_role_once(self) -> Self:
        if both := sorted(self.columns.keys() & self.set.keys()):
            raise ValueError(f"'{both[0]}' is in both `columns` and `set`: keep one")
        given = self.columns.keys() | self.set.keys()
        if {"outcome", "winner"} <= given:
            raise ValueError("`winner` stands in place of `outcome`: keep one")
        if self.odds and self.scale != 1:
            raise ValueError("odds have no `scale`: keep one of `odds` and `scale`")
        if self.sides and self.wide:
            raise ValueError('with `sides`, drop `wide` and give a table for each forecaster: sides.NAME = { H = "h" }')
        if self.sides and (clash := sorted(given & {"question", "side", "outcome", *PRICES})):
            role = "probability" if clash[0] == "last" else clash[0]
            raise ValueError(
                f"`sides` makes a question of each column, so drop `{role}`. It takes `event` and `winner`"
            )
        return self

    def side_names(self) -> tuple[str, ...]:
        """Every forecaster's sides, in order."""
        names = (name for key, value in self.sides.items() for name in ([key] if isinstance(value, str) else value))
        return tuple(dict.fromkeys(name.strip() for name in names))


def _refuse_twins(table: dict[str, str]) -> None:
    names = [name.strip().lower() for name in table]
    if twins := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"'{twins[0]}' is given twice, as case does not matter: keep one")


class Table(Parsing):
    """Where a table is, and how to read it."""

    path: Texts = []
    url: list[Download] = []
    sha256: None = None  # folded into `url`
    credit: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _pin_urls(cls, keys: Any) -> Any:
        if not isinstance(keys, dict):
            return keys
        urls, hashes = as_list(keys.get("url", [])), as_list(keys.get("sha256") or [])
        if hashes and len(hashes) != len(urls):
            raise ValueError("give one sha256 for each url")
        pins = [
            {"url": url, "sha256": digest} if isinstance(url, str) else url
            for url, digest in zip(urls, hashes or [None] * len(urls), strict=True)
        ]
        return keys | {"url": pins, "sha256": None}

    def parsing(self) -> Parsing:
        return Parsing.model_construct(**{key: getattr(self, key) for key in Parsing.model_fields})


class QuestionTable(Table):
    """A table with one row a question."""

    @model_validator(mode="before")
    @classmethod
    def _from_a_path(cls, keys: Any) -> Any:
        return {"path": keys} if isinstance(keys, str) else keys

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if not self.path and not self.url:
            raise ValueError("a questions table needs a `path` or a `url`")
        if self.sides or self.odds:
            raise ValueError("a questions table has no prices: give `sides` and `odds` to its source")
        return self


class Source(Table):
    """One forecaster's or venue's quotes, with the tables that describe its questions. A kind may add keys."""

    name: Name
    kind: str = DEFAULT_KIND
    namespace: Name | None = None
    questions: Annotated[list[QuestionTable], BeforeValidator(as_list)] = []
    covers_all_answers: bool | None = None
    ordered: bool = False  # its sides have an order, as home, draw and away do
    halts: bool | None = None
    prices_are_forecasts: bool = False
    max_age: Age | None = None
    max_spread: Probability | None = None
    fresh_within: Age | None = None
    accumulate: bool = False

    # A market must match one value of each of these keys that is given.
    category: Texts = []
    series: Texts = []
    tag: Texts = []
    ids: Texts = []
    since: Text | None = None
    until: Text | None = None
    sample: float | None = Field(None, gt=0, le=1)  # a share of its events

    base_url: str | None = None
    rate: float | None = Field(None, ge=0.01)  # requests a second

    # From its kind: the types of quote that stand until they change, so that only a `max_age` makes them stale.
    standing_quotes: tuple[str, ...] = Field((), exclude=True)

    @property
    def question_namespace(self) -> str:
        return self.namespace or self.name

    @property
    def is_live(self) -> bool:
        """Whether it contacts its venue, rather than reading files."""
        return not self.path and not self.url

    @field_validator("category", "series", "tag", "ids")
    @classmethod
    def _are_labels(cls, values: list[str]) -> list[str]:
        if not all(value.strip() and value.isprintable() for value in values):
            raise ValueError("a value is blank, or holds a control character")
        return [value.strip() for value in values]

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, url: str | None) -> str | None:
        return url and checked_address(url)


def checked_address(url: str) -> str:
    if not re.fullmatch(rf"(https?://[^\s/?#]+|{VARIABLE})[^\s?#]*", url):
        raise ValueError("write an address such as https://example.org/v0, with no query")
    return url.rstrip("/")

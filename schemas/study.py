"""The study: one TOML file of sources, horizons, rules and splits."""

import math
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import date
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, ValidationError, field_validator, model_validator

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import labels_in
from oddsaudit.schemas.keys import Age, Name, Probability, Section, Span, Text, Texts, as_list
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.units import CERTAIN, PriceRule

STUDY_NAME = r"\w([\w .-]{0,78}\w)?"
MOST_BINS = 200
CHOOSE = "choose"  # in a draft, the questions that `init` left to its user
HOW_TO_CHOOSE = (
    f"In the study, remove the # from one candidate under each `{CHOOSE}` line, or write your own keys, or leave them "
    f"all out if none applies; then delete the `{CHOOSE}` line."
)
# Only the registry of kinds can check a source's keys. `checked_study` hands it in as pydantic's context.
SourceOfItsKind = Annotated[Source, BeforeValidator(lambda keys, info: info.context(keys))]


class Exclusion(Section):
    """Rows to set aside. A row matches when every named column holds one of the listed values."""

    where: dict[str, Texts] = Field(min_length=1)
    reason: str = Field(pattern=r"\S")


class Override(Exclusion):
    """A correction to what the inputs say of some questions."""

    set: dict[str, Text] = Field(min_length=1)


class Comparison(Section):
    """Forecasters to score on the questions that they all share."""

    name: Name
    forecasters: list[Text] = Field(min_length=1)
    every_horizon: bool = False

    @field_validator("forecasters")
    @classmethod
    def _differ(cls, names: list[str]) -> list[str]:
        _refuse_repeats(names)
        return names

    @model_validator(mode="after")
    def _compares_something(self) -> Self:
        if len(self.forecasters) == 1 and not self.every_horizon:
            raise ValueError("name at least 2 forecasters, or set every_horizon = true to follow one through time")
        return self


class Cycle(Section):
    """The days on which a cycle's questions are scheduled, both ends included."""

    start: date
    end: date


class Study(Section):
    name: str
    title: str | None = None
    note: str | None = None
    event_noun: str = Field("event", pattern=r"\S", max_length=40)  # what the report calls one event
    horizons: Texts = []
    follow_up: Span = "90d"
    price: Annotated[list[PriceRule], BeforeValidator(as_list), Field(min_length=1)] = ["last"]
    max_age: Age | None = None
    max_spread: Probability = 0.10
    rescale_sides: bool | Literal["shin", "power"] = False
    fill_missing_side: bool = False
    controls: dict[Name, float | str] = {}
    splits: Annotated[list[Texts], BeforeValidator(as_list)] | None = None  # each is one column or several
    bands: dict[str, int | list[float]] = {}  # splits by a number: a count of bands, or their edges
    cluster: str = "event"
    bins: int | list[Probability] = 10
    calendar: str | dict[str, Cycle] | None = None  # a name or path, until the study is loaded
    matches: str | None = None
    notify: Texts = []  # Apprise URLs
    publish_to: Texts = []  # folders or buckets
    keep: int | None = Field(None, ge=1)  # how many versions
    sources: list[SerializeAsAny[SourceOfItsKind]] = Field(min_length=1)
    overrides: list[Override] = []
    exclusions: list[Exclusion] = []
    comparisons: list[Comparison] = []

    @field_validator("name")
    @classmethod
    def _is_a_folder_name(cls, name: str) -> str:
        if not re.fullmatch(STUDY_NAME, name):
            raise ValueError(
                "a study's name is its folder's name: use up to 80 letters, digits, spaces, dots, dashes "
                "and underscores, and start and end with a letter or digit"
            )
        return name

    @field_validator("horizons")
    @classmethod
    def _are_horizons(cls, labels: list[str]) -> list[str]:
        for label in labels:
            labels_in(label)
        return labels

    @field_validator("controls")
    @classmethod
    def _are_probabilities(cls, controls: dict[str, float | str]) -> dict[str, float | str]:
        for name, value in controls.items():
            if not isinstance(value, str) and not 0 <= value <= 1:
                raise ValueError(f"'{name}' is {value:g}: a control is a probability from 0 to 1, or a column's name")
        return controls

    @field_validator("bins")
    @classmethod
    def _are_bins(cls, bins: int | list[float]) -> int | list[float]:
        if not 1 <= (bins if isinstance(bins, int) else len(bins)) <= MOST_BINS:
            raise ValueError(f"give from 1 to {MOST_BINS} bins")
        if isinstance(bins, list) and any(low >= high for low, high in pairwise(bins)):
            raise ValueError("the edges must rise")
        return bins

    @field_validator("bands")
    @classmethod
    def _are_bands(cls, bands: dict[str, int | list[float]]) -> dict[str, int | list[float]]:
        for name, asked in bands.items():
            if not 1 <= (asked if isinstance(asked, int) else len(asked)) <= MOST_BINS:
                raise ValueError(f"give '{name}' from 1 to {MOST_BINS} bands, or their edges")
            if isinstance(asked, list) and not all(low < high for low, high in pairwise([-math.inf, *asked, math.inf])):
                raise ValueError(f"the edges of '{name}' must be finite and rise; numbers outside them get bands too")
            if name == "p" and isinstance(asked, list) and not 0 <= asked[0] <= asked[-1] <= 1:
                raise ValueError("the edges of 'p' are probabilities, from 0 to 1")
        return bands

    @field_validator("calendar")
    @classmethod
    def _cycles_are_apart(cls, calendar: Any) -> Any:
        cycles = sorted(calendar.items(), key=lambda item: item[1].start) if isinstance(calendar, dict) else []
        for (name, cycle), (next_name, following) in pairwise(cycles):
            if cycle.end >= following.start:
                raise ValueError(f"cycles '{name}' and '{next_name}' overlap")
        return calendar

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        _refuse_repeats(self.horizons, "horizons: ")
        _refuse_repeats(self.price, "price: ")
        _refuse_repeats((" | ".join(split) for split in self.splits or []), "splits: ")
        if [] in (self.splits or []):
            raise ValueError("splits: a split names no column")
        _refuse_repeats((source.name for source in self.sources), "sources: ")
        _refuse_repeats((comparison.name for comparison in self.comparisons), "comparisons: ")
        return self

    def shares_namespace(self, source: Source) -> bool:
        return sum(other.question_namespace == source.question_namespace for other in self.sources) > 1

    @property
    def horizon_labels(self) -> list[str]:
        """`horizons`, with each range spelled out."""
        return list(dict.fromkeys(label for typed in self.horizons for label in labels_in(typed)))

    def bin_edges(self) -> list[int]:
        """The edges in billionths, from 0 to 1."""
        edges = [step / self.bins for step in range(self.bins)] if isinstance(self.bins, int) else self.bins
        return sorted({0, CERTAIN, *(round(edge * CERTAIN) for edge in edges)})


def _refuse_repeats(names: Iterable[str], place: str = "") -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{place}'{name}' is listed twice")


def parse_toml(text: str, origin: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise AuditError(f"{origin} is not valid TOML: {error}. Mend that line.") from None
    except RecursionError:
        raise AuditError(f"{origin} nests its values too deeply to be a study.") from None


def checked_study(keys: dict[str, Any], origin: str, read_source: Callable[[Any], Source]) -> Study:
    _refuse_open_choices(keys, origin)
    try:
        return Study.model_validate(keys, context=read_source)
    except ValidationError as error:
        raise AuditError("\n".join(_describe(problem, origin) for problem in error.errors()[:5])) from None


def _refuse_open_choices(keys: dict[str, Any], origin: str) -> None:
    """These come before any other fault, most of which would only follow from them."""
    sections = [section for section in (keys, *as_list(keys.get("sources", []))) if isinstance(section, dict)]
    asked = [
        f"\n  {CHOOSE}.{name}: {question}"
        for section in sections
        if isinstance(section.get(CHOOSE), dict)
        for name, question in section[CHOOSE].items()
    ]
    if asked:
        count = "an open choice" if len(asked) == 1 else f"{len(asked)} open choices"
        raise AuditError(f"{origin} has {count}:{''.join(asked)}\n{HOW_TO_CHOOSE}")


def _describe(problem: Any, origin: str) -> str:
    # Pydantic adds the member of a union that it tried to the path; users never wrote that.
    steps = [step for step in problem["loc"] if isinstance(step, int) or not re.search(r"\[|^(int|str|float)$", step)]
    place = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    cause = "this key is required" if problem["type"] == "missing" else problem["msg"].removeprefix("Value error, ")
    return ": ".join(part for part in (origin, place, cause) if part)

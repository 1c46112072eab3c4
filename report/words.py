"""How the report spells numbers, dates, horizons and verdicts."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any

from oddsaudit.schemas.horizons import Horizon
from oddsaudit.transforms.display import counted as counted

Row = Mapping[str, Any]

NOTHING = "–"
RANGES = {"brier": (0, 1), "brier_diff": (-1, 1)}
PRICE_NAMES = {"last": "last", "mid": "midpoint", "bid": "bid", "ask": "ask"}
# A verdict or its doubt, as it stands beside a figure.
READINGS = {
    "too_few_events": "too few to tell",
    "not_detected": "could be chance",
    "awaiting_outcomes": "results to come could undo it",
    "overround": "only the prices’ margin",
    "too_extreme": "too sure",
    "better": "a clear lead",
    "look_ahead": "made with hindsight",
    "no_events": "may share one result",
    "one_swing": "could be one shared swing",
    "price_rule": "not seen in midpoint prices",
    "many_looks": "could be a fluke among many",
}
SPAN_UNITS = {"m": "minute", "h": "hour", "d": "day"}


def number(value: float | None, places: int = 4, signed: bool = False) -> str:
    if value is None:
        return NOTHING
    if math.isinf(value):
        return "infinite"
    sign = "+" if signed and round(value, places) else ""
    return f"{value:{sign}z,.{places}f}".replace("-", "−")


def points(value: float | None) -> str:
    return number(value, 1, signed=True)


def percent(share: float | None, places: int = 1) -> str:
    return NOTHING if share is None else number(100 * share, places) + "%"


def end_columns(name: str) -> tuple[str, str]:
    stem = name.removesuffix("_pp").removesuffix("_pct")
    return f"{stem}_lo{name[len(stem) :]}", f"{stem}_hi{name[len(stem) :]}"


def ends(row: Row, name: str) -> tuple[float | None, float | None]:
    """The interval of a column such as `bias_pp` or `brier`."""
    low, high = end_columns(name)
    return row[low], row[high]


def figure(name: str, value: float | None) -> str:
    """A value with the places and sign that suit its column."""
    if name.endswith("_pp"):
        return points(value)
    if name.endswith("_pct"):
        return f"{points(value)}%"
    places = 2 if name in ("slope", "intercept") else 4
    return number(value, places, signed=name in ("brier_diff", "intercept"))


def interval(row: Row, name: str) -> str:
    low, high = ends(row, name)
    if low is None or high is None:
        return "no interval"
    least, most = (-100, 100) if name.endswith("_pp") else RANGES.get(name, (-math.inf, math.inf))
    return "no useful interval" if low <= least and high >= most else f"{figure(name, low)} to {figure(name, high)}"


def told_interval(row: Row, name: str) -> str:
    told = interval(row, name)
    return "with too little data for an interval" if told.startswith("no ") else f"95% interval {told}"


def estimate(row: Row, name: str) -> str:
    """For a table: +1.0 (−7.9 to +10.0)."""
    return NOTHING if row[name] is None else f"{figure(name, row[name])} ({interval(row, name)})"


def verdict(word: str, doubt: str | None = None) -> str:
    """Such as 'too high', or 'in doubt: one swing'."""
    told = "too few to tell" if word == "too_few_events" else f"{word}: {doubt}" if doubt else word
    return told.replace("_", " ")


def reading(word: str, doubt: str | None = None) -> str:
    """A verdict for a lay reader."""
    return READINGS.get(doubt or word) or verdict(word)


def plural(noun: str) -> str:
    if re.search("[^aeiou]y$", noun):
        return noun[:-1] + "ies"
    return noun + ("es" if re.search("(s|x|z|ch|sh)$", noun) else "s")


def sample(questions: int, events: int | None, noun: str) -> str:
    """Such as '80 questions in 40 races'. Events go unsaid where each has one question and no name of its own."""
    if events is None or noun == "question" or (events == questions and noun == "event"):
        return counted(questions, "question")
    told = f"{events:,} {noun if events == 1 else plural(noun)}"
    return told if events == questions else f"{counted(questions, 'question')} in {told}"


def named(name: str) -> str:
    """A name in a sentence. One that could pass for an ordinary word is quoted."""
    return f"“{name}”" if name[:1].islower() else name


def listed(names: Sequence[str], most: int = 4) -> str:
    names = [*map(named, names)]
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def is_sized_in(sentence: str, name: str) -> bool:
    """Whether a finding on several forecasters gives this one's figure, as in ': A by 1.5 points and B by 1.2'."""
    return any(f"{before} {named(name)} by " in sentence for before in (":", ",", " and"))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1].rstrip() + "…"


def segment_values(row: Row) -> dict[str, str]:
    columns = [column.removeprefix("file_") for column in row["split"].split(" | ")]
    return dict(zip(columns, row["segment"].split(" | ", len(columns) - 1), strict=False))


def segment(row: Row) -> str:
    """Such as 'cycle 2018, side Democratic'."""
    return ", ".join(f"{column} {named(value)}" for column, value in segment_values(row).items())


def years(row: Row) -> str:
    if not row.get("first_date"):
        return ""
    return " to ".join(dict.fromkeys(str(row[end].year) for end in ("first_date", "last_date")))


def day(when: date) -> str:
    return f"{when.day} {when:%B} {when.year}"


def dates(rows: Iterable[Row]) -> str:
    days = sorted({row[end] for row in rows for end in ("first_date", "last_date")} - {None})
    if not days:
        return "questions with no dates"
    return "questions due " + (f"on {day(days[0])}" if len(days) == 1 else f"from {day(days[0])} to {day(days[-1])}")


def when(label: str) -> str:
    """A horizon in words."""
    anchor = Horizon.parse(label).anchor
    if anchor in ("given", "fixed"):
        return "as given" if anchor == "given" else f"at {label}"
    if anchor == "life":
        return f"{label} of the way through each question’s life"
    span = counted(int(label.removeprefix("open+").removeprefix("close-")[:-1]), SPAN_UNITS[label[-1]])
    return f"{span} " + {"scheduled": "ahead", "opened": "after opening", "closed": "before the close"}[anchor]


def brief(label: str) -> str:
    """A horizon where there is little room: '7 days', or else as the study spells it."""
    return counted(int(label[:-1]), SPAN_UNITS[label[-1]]) if re.fullmatch(r"\d+[mhd]", label) else label

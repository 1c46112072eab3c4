"""Sightings: what a venue said of a market at one time, in one shape for all venues. From them come its questions."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from oddsaudit.schemas.columns import OUTCOME
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts, Note
from oddsaudit.schemas.sources import Parsing, Source
from oddsaudit.schemas.stages import QUESTIONS, RESOLUTIONS, Facts
from oddsaudit.schemas.units import ALWAYS, NEVER, QUESTION_TEXTS
from oddsaudit.sources.kind import LABEL_KEYS
from oddsaudit.sources.venues.fields import rejects_of
from oddsaudit.transforms.times import from_wall_clock, one_instant
from oddsaudit.transforms.withholding import SET_BY_THE_STUDY

PLACEHOLDER = "placeholder"  # a type of market that is skipped only until it opens
SAID: dict[str, Any] = {
    "market": pl.String,  # what the venue lists, and a study chooses; it has one question or several
    "question": pl.String,
    **dict.fromkeys(QUESTION_TEXTS, pl.String),
    "scheduled": pl.Int64,
    "basis": pl.String,  # what the schedule comes from, in words such as "the end date"
    "moved_to": pl.Int64,  # a revised schedule that came with no new sighting of the market
    "is_election": pl.Boolean,
    "primary_starts": pl.List(pl.Int64),  # of an event's milestones; null where they were not asked for
    "related_starts": pl.List(pl.Int64),
    "opened": pl.Int64,
    "dated": pl.Int64,  # what `since` and `until` are held against
    "dated_until": pl.Int64,  # where the date is unknown, it lies between `dated` and this
    "outcome": OUTCOME,
    "payout": pl.Int32,
    "resolved_at": pl.Int64,
    "closed": pl.Boolean,  # the whole market has its outcome
    "labels": pl.String,  # see `labelled`
    "handle": pl.String,  # what else the venue needs to find its prices
    "skipped": pl.String,  # its type, where that is not supported
    "problem": pl.String,  # why the row cannot be read
}
SIGHTINGS = pl.Schema(SAID | {"seen_at": pl.Int64, "last_seen": pl.Int64, "file": pl.UInt32, "line": pl.UInt32})
SETTLED = ("outcome", "payout", "resolved_at")
IS_QUESTION = pl.col("question").is_not_null() & pl.col("skipped").is_null() & pl.col("problem").is_null()


def as_sightings(rows: pl.DataFrame, **said: pl.Expr | str) -> pl.DataFrame:
    """A parser's rows as sightings. A row with no id stands under the market ''."""
    frame = rows.select("file", "line", seen_at="fetched_at", last_seen="fetched_at", **said)
    frame = frame.cast({name: SIGHTINGS[name] for name in frame.columns})
    return pl.concat([SIGHTINGS.to_frame(), frame], how="diagonal").with_columns(pl.col("market").fill_null(""))


def labelled(*labels: tuple[str, pl.Expr]) -> pl.Expr:
    """Values that a study can narrow by, each between line breaks: '\\ntag:politics\\n'. See `joined` for lists."""
    parts = [pl.lit(f"\n{key}:") + value.str.replace_all("\n", f"\n{key}:") + "\n" for key, value in labels]
    return pl.concat_str(parts, ignore_nulls=True).str.to_lowercase()


def joined(values: pl.Expr) -> pl.Expr:
    return values.list.drop_nulls().list.join("\n")


def changes(sightings: pl.DataFrame) -> pl.DataFrame:
    """Oldest first, without the sightings that only repeat the one before."""
    is_alone = sightings["market"].is_unique()  # as most are in a dump
    ordered = sightings.filter(~is_alone).with_columns(pl.col("last_seen").max().over("market"))
    ordered = ordered.sort("market", "question", "seen_at", "file", "line")
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in SAID)
    return pl.concat([sightings.filter(is_alone), ordered.filter(differs)]).sort("seen_at", "file", "line", "question")


@dataclass(frozen=True)
class MarketFilter:
    """The markets that a source's keys choose."""

    labels: dict[str, list[str]]
    since: int
    until: int
    sample: float = 1.0

    @classmethod
    def of(cls, source: Source) -> "MarketFilter":
        since, until = NEVER, ALWAYS
        if source.since:
            since, bare = one_instant(source.since, source, f"Source '{source.name}': since")
            since = _start_of_day(since, source.timezone) if bare else since
        if source.until:
            until, _ = one_instant(source.until, source, f"Source '{source.name}': until")
        if since > until:
            raise AuditError(f"Source '{source.name}': `since` is after `until`. Swap them.")
        labels = {key: sorted(set(getattr(source, key))) for key in LABEL_KEYS if getattr(source, key)}
        return cls(labels, since, until, source.sample or 1.0)

    def covers(self, other: "MarketFilter") -> bool:
        narrower = all(key in other.labels and set(other.labels[key]) <= set(own) for key, own in self.labels.items())
        return narrower and self.since <= other.since and other.until <= self.until and other.sample <= self.sample

    def choose(self, sightings: pl.DataFrame, ignoring: Iterable[str] = ()) -> pl.DataFrame:
        """Whole markets, by any label that they ever had and their first date, so no later news can drop one."""
        wanted = [
            pl.col("labels").str.contains_any([label(key, value) for value in values]).any().over("market")
            for key, values in self.labels.items()
            if key not in ignoring
        ]
        if (self.since, self.until) != (NEVER, ALWAYS) and "dates" not in ignoring:
            first, last = (pl.col(name).drop_nulls().first().over("market") for name in ("dated", "dated_until"))
            overlaps = (first <= self.until) & (pl.max_horizontal(first, last) >= self.since)
            wanted.append(overlaps.fill_null(pl.col("problem").is_not_null()))
        if self.sample < 1 and "sample" not in ignoring:
            event = pl.coalesce(pl.col("event").drop_nulls().first().over("market"), "market")
            wanted.append(pl.lit(in_sample(sightings.select(event).to_series(), self.sample)))
        return sightings.filter(wanted) if wanted else sightings

    def idle_values(self, chosen: pl.DataFrame) -> list[str]:
        """The values that no chosen market has. Beside one that does choose, a misspelling would go unnoticed."""
        return [
            f"{key} '{value}'"
            for key, values in self.labels.items()
            for value in values
            if not chosen["labels"].str.contains(label(key, value), literal=True).any()
        ]


def in_sample(events: pl.Series, share: float) -> pl.Series:
    """By SHA-256, as polars' own hash changes between its releases. A larger share holds every smaller one."""
    distinct = events.drop_nulls().unique()
    drawn = [int.from_bytes(hashlib.sha256(event.encode()).digest()[:6]) < share * 2**48 for event in distinct]
    return events.is_in(distinct.filter(pl.Series(drawn, dtype=pl.Boolean)).implode()).fill_null(True)


def sample_notes(source: Source) -> list[Note]:
    if source.sample in (None, 1):
        return []
    text = (
        f"Source '{source.name}' is a sample: about {100 * (source.sample or 1):g}% of its events, chosen by a hash of "
        "their ids. Its counts are those of the sample."
    )
    return [Note(topic="venue", text=text)]


def label(key: str, value: str) -> str:
    return f"\n{key}:{value}\n".lower()


def _start_of_day(end: int, zone: str) -> int:
    day = pl.lit(end).cast(pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dt.date().cast(pl.Datetime("us"))
    start: int = pl.select(from_wall_clock(day.to_physical() - 1, zone) + 1).item()
    return start


def is_url_safe(ids: pl.Expr) -> pl.Expr:
    """Whether an id can stand in a request's path or list. A venue's text must not steer where a request goes."""
    return (ids.str.contains(r"^[^\s/\\,?#]{1,200}$") & ids.str.contains(r"[^.]")).fill_null(False)


def route(path: str) -> str:
    """A pattern for the requests to a path, whatever the base. `*` stands for an id."""
    return re.escape(path).replace(r"\*", "[^/?#]+") + r"(\?|#|$)"


def listing_facts(chosen: pl.DataFrame, read: int, keys: Parsing) -> Facts:
    """The facts of the `changes` that a study chose, out of `read` rows."""
    rows = chosen.filter(IS_QUESTION)
    constants = {role: pl.lit(text) for role, text in keys.set.items() if role != "scheduled"}
    questions = rows.select(name for name in QUESTIONS if name in rows.columns).with_columns(**constants)
    if "scheduled" in keys.set:
        instant, bare = one_instant(keys.set["scheduled"], keys, "set.scheduled")
        schedules = questions.unique("question", keep="first", maintain_order=True).select(
            *("question", "file", "line"),
            scheduled=pl.lit(instant, pl.Int64),
            scheduled_zone=pl.lit(keys.timezone if bare else None, pl.String),
            seen_at=pl.lit(SET_BY_THE_STUDY, pl.Int64),
        )
        questions = pl.concat([questions.drop("scheduled"), schedules], how="diagonal")

    # `pending` is news only after an outcome. An outcome counts from when it was first seen.
    claims = rows.select(RESOLUTIONS.keys()).drop_nulls("outcome").with_row_index("place")
    is_decided, is_alone = pl.col("outcome") != "pending", claims["question"].is_unique()
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in ("question", *SETTLED))
    later = claims.filter(~is_alone).filter(is_decided.cum_max().over("question")).sort("question", "place")
    resolutions = pl.concat([claims.filter(is_alone, is_decided), later.filter(differs)]).sort("place").drop("place")
    rejects = rejects_of(chosen)
    counts = Counts(read=read, stored=len(rows), rejected=len(rejects), dropped=read - len(rows) - len(rejects))
    return Facts(questions=questions, resolutions=resolutions, rejects=rejects, counts=counts)


def skipped_types(chosen: pl.DataFrame) -> str:
    has_opened = (pl.col("skipped") == PLACEHOLDER) & IS_QUESTION.any().over("market")
    counts = (
        chosen.filter(~has_opened)
        .drop_nulls("skipped")
        .group_by("skipped")
        .agg(pl.col("market").n_unique())
        .sort("skipped")
    )
    return ", ".join(f"{count:,} {name}" for name, count in counts.rows())


def idle_notes(source: Source, values: list[str]) -> list[Note]:
    text = f"Source '{source.name}': no market was chosen by {', '.join(values)}. Check the spelling."
    return [Note(topic="venue", text=text)] if values else []


def skipped_notes(source: Source, types: str) -> list[Note]:
    text = f"Source '{source.name}': markets of these types are not supported, and were skipped: {types}."
    return [Note(topic="venue", text=text)] if types else []

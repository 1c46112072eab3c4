"""How questions are grouped for the statistics: their day, event, cluster and segments."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import PERIODS
from oddsaudit.transforms.cells import ID_SEPARATOR, compound
from oddsaudit.transforms.overrides import column_called
from oddsaudit.transforms.sides import answers_covered, event_numbers
from oddsaudit.transforms.times import wall_clock

BLANK = "(blank)"
DEFAULT_SPLITS = ("category", "side", "cycle")
MOST_SEGMENTS = 10_000
DAYS_TO_CLUSTER_BY = 10
PERIOD_FORMATS = dict(zip(PERIODS, ("%Y", "%Y-Q%q", "%Y-%m", "%G-W%V"), strict=True))
BY_DAY = Note(
    topic="days",
    text="Where questions have no event, those due on one day count as one, since they may share a result.",
)


@dataclass(frozen=True)
class Split:
    segment_id: pl.Series  # each question's segment, as a row of Groups.segments
    within_clusters: bool  # each segment lies inside one cluster, so its events are the independent units


@dataclass(frozen=True)
class Groups:
    """`of_question` has a row for each question:

    event, cluster   numbers. The cluster is the independent unit.
    answers          how many its event has, if exactly one of them wins; else 0
    date, event_day  its own day, and its event's last, in days since 1970
    is_ungrouped     nothing says which other questions share its result
    """

    of_question: pl.DataFrame
    splits: list[Split]
    segments: pl.DataFrame  # segment_id, split, segment, and `look`, which a segment shares with its mirror image
    cluster: str  # the column that the study clusters by
    has_day_clusters: bool

    def notes(self, study: Study) -> list[Note]:
        ids = self.of_question
        if self.cluster == "event" or ids.n_unique(["event", "cluster"]) == ids["event"].n_unique():
            return [BY_DAY] * self.has_day_clusters
        text = f"Clustering by {study.cluster} takes an event's questions as independent: the intervals are too narrow."
        return [Note(topic="clustering", text=text)]


def group_questions(questions: pl.DataFrame, study: Study) -> Groups:
    event, date = event_numbers(questions), question_dates(questions)
    covered = answers_covered(questions, event, study)
    answers = pl.zeros(len(event), pl.UInt32, eager=True).scatter(covered["event"], covered["answers"]).gather(event)

    def values(column: str) -> pl.Series:
        if column in questions.columns:
            return questions[column].cast(pl.String).fill_null(BLANK)
        return date.dt.to_string(PERIOD_FORMATS[column]).fill_null(BLANK)

    by = column_called(study.cluster, study, questions, "cluster", PERIODS)
    clusters = pl.DataFrame({"cluster": event}).with_columns(is_ungrouped=False, by_day=False)
    if by == "question":
        clusters = clusters.with_columns(cluster=pl.int_range(pl.len(), dtype=pl.UInt32))
    elif by != "event":
        clusters = clusters.with_columns(cluster=values(by).rank("dense").cast(pl.UInt32))
    elif not questions["has_event"].all():
        clusters = _days_for_events(questions.select("source", "has_event", event=event, date=date))

    present = [[name] for name in DEFAULT_SPLITS if questions[name].null_count() < len(questions)]
    asked = present if study.splits is None else study.splits
    resolved = (tuple(column_called(name, study, questions, "splits", PERIODS) for name in names) for names in asked)
    splits, segments = list[Split](), list[tuple[str, str, int]]()
    for columns in dict.fromkeys(resolved):
        name, parts = ID_SEPARATOR.join(columns), [*map(values, columns)]
        segment = compound(parts) if len(parts) > 1 else parts[0]
        names = segment.unique().sort().to_list()
        if len(names) > MOST_SEGMENTS:
            raise AuditError(
                f"splits: '{name}' has {len(names):,} values, past the limit of {MOST_SEGMENTS:,}. "
                "Set `splits` to coarser columns, or to []."
            )
        segment_id = segment.cast(pl.Enum(names)).to_physical().cast(pl.UInt32) + len(segments)
        mirrors = _mirror_images(segment_id, event, answers)
        splits.append(Split(segment_id, by in columns))
        segments += [(name, value, mirrors.get(own, own)) for own, value in enumerate(names, len(segments))]
    labels = pl.DataFrame(segments, schema={"split": pl.String, "segment": pl.String, "look": pl.UInt32}, orient="row")
    of_question = clusters.drop("by_day").with_columns(
        event=event, answers=answers, date=date, event_day=_last_days(date, event)
    )
    return Groups(of_question, splits, labels.with_row_index("segment_id"), by, bool(clusters["by_day"].any()))


def _days_for_events(questions: pl.DataFrame) -> pl.DataFrame:
    """A question with no event joins the others of its day, if its source has enough such days."""
    is_dated = ~pl.col("has_event") & pl.col("date").is_not_null()
    days = questions.filter(is_dated).select("source", "date").unique()["source"].value_counts()
    with_days = days.filter(pl.col("count") >= DAYS_TO_CLUSTER_BY)["source"]
    with_events = questions["source"].filter(questions["has_event"]).unique()
    by_day = (is_dated & pl.col("source").is_in(with_days.implode())).fill_null(False)
    day = pl.col("date").cast(pl.Int32)
    return questions.select(
        cluster=pl.when(by_day).then(pl.len() + day - day.min()).otherwise("event").cast(pl.UInt32),
        # In a source that names events, a blank one says that the question stands alone.
        is_ungrouped=pl.col("date").is_null() & ~pl.col("source").is_in(with_events.implode()).fill_null(False),
        by_day=by_day,
    )


def _last_days(date: pl.Series, event: pl.Series) -> pl.Series:
    undated = np.iinfo(np.int32).min
    last = np.full(len(event), undated, dtype=np.int32)
    np.maximum.at(last, event.to_numpy(), date.cast(pl.Int32).fill_null(undated).to_numpy())
    return pl.Series(last).replace(undated, None).gather(event)


def _mirror_images(segment_id: pl.Series, event: pl.Series, answers: pl.Series) -> dict[int, int]:
    """The segments that are mostly the other side of an earlier segment's two-sided events, each with that one."""
    sides = pl.DataFrame({"own": segment_id, "event": event}).filter(answers == 2)
    if sides.is_empty():
        return {}
    couples = sides.group_by("event").agg(first=pl.min("own"), second=pl.max("own")).group_by("first", "second").len()
    sizes = pl.Series(np.bincount(segment_id.to_numpy()))
    is_most = [2 * couples["len"] > sizes.gather(couples[side]) for side in ("first", "second")]
    return dict(couples.filter(*is_most, pl.col("first") != pl.col("second")).select("second", "first").rows())


def question_dates(questions: pl.DataFrame) -> pl.Series:
    """The day that each question was about: a bare date as it was typed, else the day in UTC."""
    shown = pl.coalesce("scheduled", "resolved_at")
    for zone in questions["scheduled_zone"].drop_nulls().unique():
        shown = pl.when(pl.col("scheduled_zone") == zone).then(wall_clock(pl.col("scheduled"), zone)).otherwise(shown)
    return questions.select(shown.cast(pl.Datetime("us")).dt.date()).to_series()

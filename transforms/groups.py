"""How questions are grouped for the statistics: their day, event, cluster and segments."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import PERIODS
from oddsaudit.transforms.arrays import blank_columns
from oddsaudit.transforms.cells import ID_SEPARATOR
from oddsaudit.transforms.names import extra_name, plain
from oddsaudit.transforms.overrides import column_called, with_numbers
from oddsaudit.transforms.sides import answers_covered, event_numbers
from oddsaudit.transforms.times import wall_clock

BLANK = "(blank)"
DEFAULT_SPLITS = ("category", "side", "cycle")
QUOTE_NUMBERS = ("p", "volume", "spread", "age", "age_hours")
MOST_SEGMENTS = 10_000
DAYS_TO_CLUSTER_BY = 10
PERIOD_FORMATS = dict(zip(PERIODS, ("%Y", "%Y-Q%q", "%Y-%m", "%G-W%V"), strict=True))
BY_DAY = Note(
    topic="days",
    text="Where questions have no event, those due on one day count as one, since they may share a result.",
)


@dataclass(frozen=True)
class Split:
    columns: tuple[str, ...]
    bands: tuple[str, ...]  # those of its columns that are numbers in bands
    labels: pl.DataFrame  # the values of the others that occur together
    label_of_question: pl.Series  # a row of `labels`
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
    segments: pl.DataFrame  # for each row of each split's labels: its `place`, `split`, and a `look` shared by mirrors
    cluster: str  # the column that the study clusters by
    has_day_clusters: bool
    bands: dict[str, int | list[float]]  # the study's, by the columns' own names
    numbers: dict[str, pl.Series]  # the questions' columns that are banded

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

    bands = {_called(name, study, questions, "bands"): asked for name, asked in study.bands.items()}
    present = [[name] for name in DEFAULT_SPLITS if name not in blank_columns(questions)]
    asked = [*(present if study.splits is None else study.splits), *([name] for name in study.bands)]
    splits, segments = list[Split](), [pl.DataFrame(schema={"place": pl.Int32, "split": pl.String, "look": pl.UInt32})]
    for columns in dict.fromkeys(tuple(_called(name, study, questions, "splits") for name in one) for one in asked):
        name, banded = ID_SEPARATOR.join(columns), tuple(dict.fromkeys(one for one in columns if one in bands))
        if unbanded := [one for one in columns if one in QUOTE_NUMBERS and one not in bands and one not in questions]:
            raise AuditError(f"splits: '{unbanded[0]}' is a number. Add bands for it: bands = {{ {unbanded[0]} = 3 }}.")
        labels, label = _combinations({one: values(one) for one in columns if one not in bands}, len(questions))
        sizes = (count if isinstance(count := bands[one], int) else len(count) for one in banded)
        if (size := len(labels) * math.prod(sizes)) > MOST_SEGMENTS:
            raise AuditError(
                f"splits: '{name}' has {size:,} values, past the limit of {MOST_SEGMENTS:,}. "
                "Set `splits` to coarser columns, or to []."
            )
        look = pl.int_range(len(labels), dtype=pl.UInt32).replace(_mirror_images(label, event, answers))
        segments.append(pl.select(place=pl.lit(len(splits), pl.Int32), split=pl.lit(name), look=look))
        splits.append(Split(columns, banded, labels, label, by in columns))
    of_question = clusters.drop("by_day").with_columns(
        event=event, answers=answers, date=date, event_day=_last_days(date, event)
    )
    numbers = {name: _numbers(name, questions, study) for name in bands if name in questions}
    return Groups(of_question, splits, pl.concat(segments), by, bool(clusters["by_day"].any()), bands, numbers)


def _called(name: str, study: Study, questions: pl.DataFrame, place: str) -> str:
    """The column that a split or band means. A quote's numbers go by their own names, unless split as they stand."""
    own = "p" if plain(name) == "probability" else plain(name)
    is_banded = place == "bands" or any(_called(one, study, questions, "bands") == own for one in study.bands)
    if own in QUOTE_NUMBERS and (is_banded or extra_name(name) not in questions):
        return own
    return column_called(name, study, questions, place, PERIODS if place == "splits" else QUOTE_NUMBERS)


def _combinations(columns: dict[str, pl.Series], size: int) -> tuple[pl.DataFrame, pl.Series]:
    """The columns' values that occur together, and which of them each question has."""
    number = pl.zeros(size, pl.UInt32, eager=True)
    for place, column in enumerate(columns.values()):
        names = column.unique().sort()
        code = column.cast(pl.Enum(names)).to_physical().cast(pl.UInt32)
        number = (number.cast(pl.Int64) * len(names) + code).rank("dense").cast(pl.UInt32) - 1 if place else code
    examples = np.zeros(int(number.to_numpy().max(initial=0)) + 1 if size else 0, np.intp)
    examples[number.to_numpy()] = np.arange(size)
    return pl.DataFrame({"_example": examples} | {name: one.gather(examples) for name, one in columns.items()}), number


def _numbers(name: str, questions: pl.DataFrame, study: Study) -> pl.Series:
    column = with_numbers(questions.select(name), study)[name]
    if not column.dtype.is_numeric() and column.count():
        raise AuditError(
            f"bands: '{name}' is not a column of numbers. Split by it with `splits`, or name its blanks in `missing`."
        )
    return column.cast(pl.Float64).fill_nan(None)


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

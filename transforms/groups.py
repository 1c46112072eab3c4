"""How questions are grouped for the statistics: their day, event, cluster and segments."""

from dataclasses import dataclass

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import PERIODS
from oddsaudit.transforms.cells import ID_SEPARATOR, compound
from oddsaudit.transforms.names import plain
from oddsaudit.transforms.overrides import column_called
from oddsaudit.transforms.sides import event_numbers
from oddsaudit.transforms.times import wall_clock

BLANK = "(blank)"
DEFAULT_SPLITS = ("category", "side", "cycle")
MOST_SEGMENTS = 10_000
PERIOD_FORMATS = dict(zip(PERIODS, ("%Y", "%Y-Q%q", "%Y-%m", "%G-W%V"), strict=True))


@dataclass(frozen=True)
class Split:
    part: pl.Series  # each question's segment, as a `part` of Groups.segments
    within_clusters: bool  # each segment lies inside one cluster, so its events are the independent units


@dataclass(frozen=True)
class Groups:
    of_question: pl.DataFrame  # event, cluster and date, with a row for each question
    splits: list[Split]
    segments: pl.DataFrame  # part, split, segment

    def notes(self, study: Study) -> list[Note]:
        ids = self.of_question
        if plain(study.cluster) == "event" or ids.n_unique(["event", "cluster"]) == ids["event"].n_unique():
            return []
        text = f"Clustering by {study.cluster} takes an event's questions as independent: the intervals are too narrow."
        return [Note(topic="clustering", text=text)]


def group_questions(questions: pl.DataFrame, study: Study) -> Groups:
    event, date = event_numbers(questions), question_dates(questions)

    def values(name: str, place: str) -> pl.Series:
        column = column_called(name, study, questions, place, PERIODS)
        if column in questions.columns:
            return questions[column].cast(pl.String).fill_null(BLANK)
        return date.dt.to_string(PERIOD_FORMATS[column]).fill_null(BLANK)

    if plain(study.cluster) == "event":
        cluster = event
    elif plain(study.cluster) == "question":
        cluster = pl.int_range(len(questions), dtype=pl.UInt32, eager=True)
    else:
        cluster = values(study.cluster, "cluster").rank("dense").cast(pl.UInt32)

    present = [[name] for name in DEFAULT_SPLITS if questions[name].null_count() < len(questions)]
    splits, segments = list[Split](), list[tuple[str, str]]()
    for columns in present if study.splits is None else study.splits:
        name, parts = ID_SEPARATOR.join(columns), [values(column, "splits") for column in columns]
        segment = compound(parts) if len(parts) > 1 else parts[0]
        names = segment.unique().sort().to_list()
        if len(names) > MOST_SEGMENTS:
            raise AuditError(
                f"splits: '{name}' has {len(names):,} values, past the limit of {MOST_SEGMENTS:,}. "
                "Set `splits` to coarser columns, or to []."
            )
        part = segment.cast(pl.Enum(names)).to_physical().cast(pl.UInt32) + len(segments)
        splits.append(Split(part, plain(study.cluster) in map(plain, columns)))
        segments += [(name, value) for value in names]
    labels = pl.DataFrame(segments, schema={"split": pl.String, "segment": pl.String}, orient="row")
    of_question = pl.DataFrame({"event": event, "cluster": cluster, "date": date})
    return Groups(of_question, splits, labels.with_row_index("part"))


def question_dates(questions: pl.DataFrame) -> pl.Series:
    """The day that each question was about: a bare date as it was typed, else the day in UTC."""
    shown = pl.coalesce("scheduled", "resolved_at")
    for zone in questions["scheduled_zone"].drop_nulls().unique():
        shown = pl.when(pl.col("scheduled_zone") == zone).then(wall_clock(pl.col("scheduled"), zone)).otherwise(shown)
    return questions.select(shown.cast(pl.Datetime("us")).dt.date()).to_series()

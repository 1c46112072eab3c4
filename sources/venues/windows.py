"""Which prices a study needs of a venue."""

from collections.abc import Sequence
from datetime import datetime

import polars as pl

from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY, HOUR
from oddsaudit.sources.venues.listings import IS_QUESTION
from oddsaudit.transforms.groups import question_dates
from oddsaudit.transforms.horizons import cutoffs, due_times
from oddsaudit.transforms.prices import max_age
from oddsaudit.transforms.withholding import SET_BY_THE_STUDY

FROM_THE_VENUE = (pl.col("schedule_seen_at") > SET_BY_THE_STUDY).fill_null(False)


def timed_horizons(study: Study) -> list[Horizon]:
    return [horizon for label in study.horizon_labels if (horizon := Horizon.parse(label)).anchor != "given"]


def listed_questions(chosen: pl.DataFrame) -> pl.DataFrame:
    """What fetching needs to know of each question, in the venue's own word."""
    rows = chosen.with_columns(was_closed=pl.col("closed").first().over("market"), market_opened=pl.col("dated"))
    return (
        rows.filter(IS_QUESTION)
        .group_by("question")
        .agg(
            pl.col("market", "was_closed").last(),
            pl.col("handle", "market_opened").drop_nulls().last(),
            trades_from=pl.col("opened").min(),
            trades_until=pl.col("resolved_at").last(),
        )
    )


def in_periods(questions: pl.DataFrame, periods: Sequence[tuple[datetime, datetime]]) -> pl.Series:
    """Whether a backfill wants each question. One that names its own cycle may be wanted whatever its day."""
    day = pl.lit(question_dates(questions.with_columns(resolved_at=pl.coalesce("opened", "resolved_at"))))
    within = [day.cast(pl.Datetime("us", "UTC")).is_between(start, end, "left") for start, end in periods]
    return questions.select(pl.any_horizontal(*within, pl.col("cycle").is_not_null()).fill_null(False)).to_series()


def with_cutoffs(questions: pl.DataFrame, study: Study, source: Source) -> pl.DataFrame:
    """A row for each question and horizon. `oldest` allows an hour for a change of clocks."""
    frames = []
    for horizon in timed_horizons(study):
        instants = cutoffs(questions, horizon, study)
        cutoff = pl.lit(instants)
        age = max_age(study, source, horizon, "trade")
        due_at = pl.lit(due_times(questions, instants, horizon, study))
        if horizon.anchor in ("opened", "fixed"):
            # Leaving out the questions that have no schedule can make the others due at theirs.
            at_schedule = pl.when(pl.col("scheduled").is_not_null()).then(pl.max_horizontal("scheduled", cutoff))
            due_at = pl.min_horizontal(due_at, at_schedule)
        is_far = pl.col("scheduled") - cutoff >= DAY if horizon.anchor == "life" else pl.lit(horizon.length >= DAY)
        is_coarse = is_far & (cutoff - pl.col("opened") >= DAY).fill_null(True) & (age is None or age >= DAY)
        frames.append(
            questions.select(
                *("namespace", "question", "opened", "schedule_seen_at"),
                anchor=pl.lit(horizon.anchor),
                needs_schedule=pl.lit(horizon.needs_schedule),
                cutoff=cutoff,
                due_at=due_at,
                is_coarse=is_coarse.fill_null(False),
                oldest=cutoff - pl.lit(age, pl.Int64) - HOUR,
            )
        )
    return pl.concat(frames).filter(pl.col("namespace") == source.question_namespace)


def wanted_windows(asked: pl.DataFrame, listed: pl.DataFrame, as_of: int, ends_at_resolution: bool) -> pl.DataFrame:
    """A row for each market and instant. It `is_due` where a ledger row could be scored from it."""
    end = pl.min_horizontal("cutoff", "trades_until") if ends_at_resolution else pl.col("cutoff")
    return (
        asked.join(listed, on="question")
        .filter(pl.col("cutoff") <= as_of, pl.col("cutoff") >= pl.col("trades_from").fill_null(1))
        .group_by("market", end=end)
        .agg(
            pl.col("handle", "oldest").min(),
            pl.col("is_coarse").all(),
            questions=pl.col("question").unique().sort(),
            opened=pl.col("trades_from").min(),
            resolved_at=pl.col("trades_until").max(),
            is_due=(pl.col("due_at") <= as_of).fill_null(True).any(),
        )
        .sort("end", "market")
    )

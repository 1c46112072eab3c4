"""When to look: each horizon's cutoff for each question, and when the question is due."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import Horizon, span
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY
from oddsaudit.schemas.venues import STANDING
from oddsaudit.transforms.times import from_wall_clock, is_bare_date, one_instant, wall_clock


def cutoffs(questions: pl.DataFrame, horizon: Horizon, study: Study) -> pl.Series:
    """Null where the question lacks the time that the horizon counts from."""
    cutoff: pl.Expr
    if horizon.anchor == "scheduled":
        _refuse_hours_before_a_date(questions, horizon)
        scheduled = pl.col("scheduled")
        cutoff = (
            days_before(questions, scheduled, horizon.length) if horizon.counts_days else scheduled - horizon.length
        )
    elif horizon.anchor == "opened":
        opened = pl.col("opened")
        cutoff = opened + horizon.length
        for place, source in enumerate(study.sources if horizon.counts_days else []):
            by_calendar = from_wall_clock(wall_clock(opened, source.timezone) + horizon.length, source.timezone)
            cutoff = pl.when(pl.col("source") == place, is_bare_date(opened)).then(by_calendar).otherwise(cutoff)
    elif horizon.anchor == "closed":
        cutoff = pl.col("resolved_at") - horizon.length
    elif horizon.anchor == "fixed":
        in_each_zone = [one_instant(horizon.label, source, "horizons")[0] for source in study.sources]
        cutoff = pl.lit(pl.Series(in_each_zone, dtype=pl.Int64)).gather(pl.col("source"))
    else:
        cutoff = pl.lit(None, pl.Int64)
    return questions.with_columns(cutoff=cutoff)["cutoff"]


def days_before(questions: pl.DataFrame, instant: pl.Expr, length: int) -> pl.Expr:
    """Against a bare scheduled date, days are the calendar's in its zone, which may have 23 or 25 hours."""
    earlier = instant - length
    for zone in questions["scheduled_zone"].drop_nulls().unique():
        by_calendar = from_wall_clock(wall_clock(instant, zone) - length, zone)
        earlier = pl.when(pl.col("scheduled_zone") == zone).then(by_calendar).otherwise(earlier)
    return earlier


def due_times(questions: pl.DataFrame, cutoff: pl.Series, horizon: Horizon, study: Study) -> pl.Series:
    """When each question may be scored: never before its schedule, and with none, after the follow-up span."""
    if horizon.anchor in ("scheduled", "given"):
        return questions["scheduled"]
    if horizon.anchor == "closed":
        return questions["resolved_at"]
    due = pl.when(pl.col("scheduled").is_null()).then(cutoff + span(study.follow_up))
    return questions.select(due.otherwise(pl.max_horizontal("scheduled", cutoff))).to_series()


def max_age(study: Study, source: Source, horizon: Horizon, kind: str) -> int | None:
    """How old a trade or a book may be at the cutoff; None for no limit."""
    if setting := source.max_age or study.max_age:
        return None if setting == "none" else span(setting)
    if kind in STANDING.get((source.kind, source.is_live), ()):
        return None
    return default_max_age(horizon)


def default_max_age(horizon: Horizon) -> int:
    return max(DAY, horizon.length // 10 if horizon.anchor in ("scheduled", "closed") else 0)


def _refuse_hours_before_a_date(questions: pl.DataFrame, horizon: Horizon) -> None:
    if horizon.length < DAY and questions["scheduled_zone"].null_count() < len(questions):
        example = questions.filter(pl.col("scheduled_zone").is_not_null())["question"][0]
        raise AuditError(
            f"Horizon {horizon.label} is under a day, but question '{example}' is scheduled by a bare date, so the "
            "cutoff could fall after the result. Give `scheduled` a time of day, or use a horizon of 1d or more."
        )

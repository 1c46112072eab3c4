"""Election cycles, and which questions a backfill asks for."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note, Scope
from oddsaudit.schemas.study import Study
from oddsaudit.transforms.groups import question_dates


def _days(questions: pl.DataFrame) -> pl.Series:
    """A question's scheduled day; with no schedule, the day it opened, since when it resolved depends on how."""
    return question_dates(questions.with_columns(resolved_at=pl.coalesce("opened", "resolved_at")))


def with_cycles(questions: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Give each question that names no cycle the one that the study's calendar has for its day."""
    if not isinstance(study.calendar, dict):
        return questions
    day = _days(questions)
    by_day = (
        pl.when(day.is_between(cycle.start, cycle.end)).then(pl.lit(name)) for name, cycle in study.calendar.items()
    )
    return questions.with_columns(pl.coalesce("cycle", *by_day))


def described(scope: Scope) -> str:
    if scope.cycles:
        return f"the cycle{'s' * (len(scope.cycles) > 1)} {', '.join(scope.cycles)}"
    return (
        "the questions scheduled" + f" from {scope.start}" * bool(scope.start) + f" up to {scope.end}" * bool(scope.end)
    )


def partial_note(scope: Scope) -> Note:
    return Note(topic="scope", text=f"This backfill covers only part of the study: {described(scope)}.")


def in_scope(questions: pl.DataFrame, scope: Scope) -> tuple[pl.Series, list[Note]]:
    wanted = pl.repeat(True, len(questions), eager=True)
    if scope.cycles:
        wanted &= questions["cycle"].is_in(scope.cycles).fill_null(False)
    if scope.start:
        wanted &= (_days(questions) >= scope.start).fill_null(False)
    if scope.end:
        wanted &= (_days(questions) <= scope.end).fill_null(False)
    if not wanted.any():
        raise AuditError(f"None of the study's {len(questions):,} questions is among {described(scope)}.")
    return wanted, [] if wanted.all() else [partial_note(scope)]

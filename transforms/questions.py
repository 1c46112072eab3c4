"""Merging everything that the inputs say of each question into one row."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from oddsaudit.schemas.columns import INSTANT, OUTCOME
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.stages import QUESTIONS
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import QUESTION_TEXTS
from oddsaudit.transforms.arrays import blank_columns, rises, rows_or_blanks

ID = "question_id"
# Whose word on a question counts first.
QUESTIONS_TABLE, QUOTES_TABLE, VENUE = 0, 1, 2
BOOKKEEPING = (*QUESTIONS, ID, "source", "precedence")


def describe_questions(
    ids: pl.DataFrame, facts: pl.DataFrame, needed: Iterable[str]
) -> tuple[pl.DataFrame, list[Note]]:
    """One row for each row of `ids`. `needed` names the extra columns that the study cannot do without."""
    count, notes, needed = len(ids), [], set(needed)
    extras = sorted(name for name in facts.columns if name not in BOOKKEEPING)
    columns, blank = dict[str, pl.Series | pl.Expr](), blank_columns(facts)
    for name in (*QUESTION_TEXTS, "opened", *extras):
        if name in blank:
            # As a constant, a blank column takes no memory.
            columns |= {name: pl.lit(None, facts.schema[name])} if name not in extras or name in needed else {}
            continue
        values, disputed = _settle(facts, name, count)
        if disputed.is_empty():
            columns[name] = values
            continue
        # Only the least and the greatest rival are the same however the rows fell into files.
        rivals = disputed.filter(pl.col(ID) == disputed[ID][0])[name]
        rivals = rivals.cast(INSTANT) if name == "opened" else rivals
        example = f"'{ids['question'][disputed[ID][0]]}' has both '{rivals[0]}' and '{rivals[-1]}'"
        if name in needed and name in extras:
            raise AuditError(
                f"The study uses column '{name}' as a property of questions, but {example}. "
                "Make it part of the question's id or the forecaster's name, or choose rows with `sql`."
            )
        if name not in extras:
            columns[name] = values
        if name in ("event", "side", "category", "cycle", "opened"):
            text = (
                f"The inputs disagree on the {name} of {disputed[ID].n_unique():,} of the questions: {example}. "
                "The value that sorts first is used; an override settles it."
            )
            notes.append(Note(topic="disagreement", text=text))

    questions = ids.with_columns(**columns)
    return _left_join(questions, _schedules(facts)).with_columns(pl.col("schedule_conflict").fill_null(False)), notes


def refuse_two_titles(ids: pl.DataFrame, facts: pl.DataFrame, study: Study) -> None:
    """In one source's tables, two titles under one id are probably two questions. A venue may reword its own."""
    titled = facts.select(ID, "source", "precedence", "title").filter(pl.col("precedence") != VENUE).drop_nulls()
    letters = pl.col("title").str.to_lowercase().str.replace_all(r"[\s'\"’“”?!]+|\.$", "")
    twins = _split_repeats(titled)[1].filter(letters.n_unique().over(ID, "source", "precedence") > 1)
    for question, source, *_ in twins.sort(ID, "source").head(1).rows():
        titles = twins.filter(question_id=question, source=source)["title"].sort()
        raise AuditError(
            f"Source '{study.sources[source].name}': the id '{ids['question'][question]}' has two titles, "
            f"'{titles[0]}' and '{titles[-1]}'. If they are two questions, make the id compound, as in "
            'columns = { question = ["id", "title"] }. If one was only reworded, leave `title` unmapped: '
            'take it out of `columns` and add set = { title = "" }.'
        )


def resolve_questions(questions: pl.DataFrame, resolutions: pl.DataFrame, as_of: int) -> pl.DataFrame:
    """The questions with their outcomes, as known at a time."""
    return _left_join(questions, _outcomes(resolutions, questions["scheduled"], as_of)).with_columns(
        pl.col("outcome_conflict").fill_null(False), pl.col("outcome").fill_null("pending")
    )


def _left_join(questions: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    place = np.full(len(questions), -1, np.int32)
    place[more[ID].to_numpy()] = np.arange(len(more), dtype=np.int32)
    return questions.hstack(rows_or_blanks(more.drop(ID), place))


def _split_repeats(frame: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Rows that stand alone for their question, which need no more thought, and the rest."""
    numbers = frame[ID].to_numpy()
    if rises(frame[ID]) or (counts := np.bincount(numbers)).max() <= 1:
        return frame, frame.clear()
    repeated = pl.Series(counts[numbers] > 1)
    return frame.filter(~repeated), frame.filter(repeated)


def _settle(facts: pl.DataFrame, name: str, count: int) -> tuple[pl.Series, pl.DataFrame]:
    """Each question's value, from whoever counts first and spoke last; and the rival values where that is a tie."""
    alone, repeated = _split_repeats(facts.select(ID, "precedence", "seen_at", name).drop_nulls(name))
    rivals = (
        repeated.filter(pl.col("precedence") == pl.col("precedence").min().over(ID))
        .filter(pl.col("seen_at").eq_missing(pl.col("seen_at").max().over(ID)))
        .unique()
        .sort(ID, name)
    )
    chosen = pl.concat([alone, rivals.unique(ID, keep="first")]).select(ID, name)
    values = _left_join(pl.select(pl.int_range(count).alias(ID)), chosen)[name]
    return values, rivals.filter(pl.col(ID).is_duplicated())


def _schedules(facts: pl.DataFrame) -> pl.DataFrame:
    """A table's schedule, else the first that a venue gave: a later one may depend on the outcome."""
    said = facts.select(ID, "scheduled", "scheduled_zone", schedule_seen_at="seen_at").drop_nulls("scheduled")
    alone, repeated = _split_repeats(said)
    seen = pl.col("schedule_seen_at").fill_null(-(2**63))
    first = (
        repeated.filter(seen == seen.min().over(ID))
        .with_columns(schedule_conflict=pl.col("scheduled").n_unique().over(ID) > 1)
        .sort(ID, "scheduled", "scheduled_zone", nulls_last=True)
        .unique(ID, keep="first")
    )
    return pl.concat([alone, first], how="diagonal")


def _outcomes(resolutions: pl.DataFrame, scheduled: pl.Series, as_of: int) -> pl.DataFrame:
    seen, decided = pl.col("seen_at"), pl.col("outcome") != "pending"
    claims = resolutions.select(ID, "outcome", "payout", "resolved_at", "seen_at")

    def known(claims: pl.DataFrame, resolved_at: pl.Expr) -> pl.DataFrame:
        due = pl.min_horizontal(scheduled.gather(claims[ID]), seen)
        return claims.filter((pl.coalesce(resolved_at, pl.when(~decided).then(seen), due) <= as_of).fill_null(True))

    alone, repeated = _split_repeats(claims)
    # A table's outcome may have its time in another row, table or source.
    elsewhere = pl.when(seen.is_null()).then(pl.col("resolved_at").min().over(ID))
    alone, repeated = known(alone, pl.col("resolved_at")), known(repeated, pl.coalesce("resolved_at", elsewhere))
    # A venue's newest word stands, but a reversal counts only from when it was seen.
    decided_in_time = (decided & (seen <= as_of)).any().over(ID)
    current = repeated.filter(~(decided_in_time & (seen > as_of)).fill_null(False)).filter(
        seen.is_null() | (seen == seen.max().over(ID))
    )
    merged = current.group_by(ID).agg(
        outcome=pl.col("outcome").to_physical().min(),
        payout=pl.col("payout").min(),
        resolved_at=pl.col("resolved_at").min(),
        outcome_conflict=pl.struct("outcome", "payout").filter(decided).n_unique() > 1,
    )
    merged = merged.with_columns(outcome=OUTCOME.categories.gather(merged["outcome"]).cast(OUTCOME))
    return pl.concat([alone.drop("seen_at"), merged], how="diagonal")

"""Events whose questions cover every answer, and the two adjustments that a study may ask for on them."""

import numpy as np
import polars as pl

from oddsaudit.schemas.columns import ADJUSTMENT, STATUS
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.transforms.arrays import least_by_group
from oddsaudit.transforms.margins import without_margin
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import PRICED

EVENT = ("namespace", "event")
# A source is taken to list every answer when nearly all of its resolved events have exactly one YES.
ONE_WINNER_SHARE, EVENTS_TO_JUDGE_BY = 0.95, 5


def event_numbers(questions: pl.DataFrame) -> pl.Series:
    """Each question's event, numbered by its first question."""
    keys = EVENT if questions["namespace"].n_unique() > 1 else ["event"]  # one key hashes twice as fast as two
    numbered = questions.lazy().select(keys).with_row_index(ID)
    return numbered.select(pl.col(ID).min().over(keys)).collect(engine="streaming")[ID]


def _events(questions: pl.DataFrame, event: pl.Series) -> pl.DataFrame:
    """Those of more than one question."""
    number, outcome = event.to_numpy(), questions["outcome"]
    answers, winners, unresolved = (
        np.bincount(own, minlength=len(number))
        for own in (
            number,
            number[(outcome == "yes").to_numpy()],
            number[((outcome != "yes") & (outcome != "no")).to_numpy()],
        )
    )
    source, kept = least_by_group(questions["source"].to_numpy(), number, len(number)), np.flatnonzero(answers > 1)
    columns = {"source": source, "answers": answers, "winners": winners, "resolved": unresolved == 0}
    events = pl.DataFrame({"event": kept} | {name: values[kept] for name, values in columns.items()})
    return events.cast({pl.Int64: pl.UInt32})


def answers_covered(questions: pl.DataFrame, event: pl.Series, study: Study) -> pl.DataFrame:
    """`event` and its number of `answers`, for the events that list them all.

    It is decided for a whole source: one event that happened to have one YES may be a ladder.
    """
    events = _events(questions, event)
    seen = events.filter("resolved").group_by("source").agg(one=(pl.col("winners") == 1).mean(), count=pl.len())
    likely = seen.filter(pl.col("one") >= ONE_WINNER_SHARE, pl.col("count") >= EVENTS_TO_JUDGE_BY)["source"].to_list()
    asked = study.rescale_sides or study.fill_missing_side
    covering = [
        place
        for place, source in enumerate(study.sources)
        if (asked or place in likely if source.covers_all_answers is None else source.covers_all_answers)
    ]
    return events.filter(pl.col("source").is_in(covering)).select("event", "answers", "winners", "resolved")


def adjust_sides(ledger_rows: pl.DataFrame, questions: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Fill in a missing side of two as 1 - p, then rescale fully priced events to sum to 1, as the study asks."""
    if not (study.rescale_sides or study.fill_missing_side):
        return ledger_rows
    event = event_numbers(questions)
    covered = answers_covered(questions, event, study)
    rows = ledger_rows.with_columns(event=event.gather(ledger_rows[ID])).join(
        covered, on="event", how="left", maintain_order="left"
    )
    within, quoted = ("series", "event"), pl.col("source").is_not_null()
    # An event with an excluded side is never adjusted, so it need not sum to 1.
    is_kept = (pl.col("status") != "excluded").all().over(within)
    ladders = rows.filter(quoted, is_kept, ~pl.col("winners").is_between(pl.col("resolved").cast(pl.UInt32), 1))
    for first_question in ladders["event"].sort().head(1):
        raise AuditError(
            f"Event '{questions['event'][first_question]}' has several YESes or none, so its sides do not sum to 1. "
            "Mend `event`, exclude it, set covers_all_answers = false on its source, "
            "or drop rescale_sides and fill_missing_side."
        )
    total = pl.col("p").cast(pl.Int64).filter(PRICED).sum().over(within)
    if study.fill_missing_side:
        unpriced = pl.col("status").is_in(["no_quote", "no_price", "stale", "wide_spread"])
        fills = quoted & unpriced & (pl.col("answers") == 2) & (PRICED.sum().over(within) == 1)
        status = pl.when(pl.col("y").is_null()).then(pl.lit("pending", STATUS)).otherwise(pl.lit("scored", STATUS))
        rows = rows.with_columns(
            pl.when(fills).then(CERTAIN - total).otherwise("p").cast(pl.Int32).alias("p"),
            pl.when(fills).then(status).otherwise("status").alias("status"),
            pl.when(fills).then(pl.lit("filled", ADJUSTMENT)).otherwise("adjustment").alias("adjustment"),
            *(
                pl.when(fills).then(pl.col(name).filter(PRICED).first().over(within)).otherwise(name).alias(name)
                for name in ("quoted_at", "file", "line")
            ),
            pl.when(~fills.fill_null(False)).then(pl.col("bid", "ask")),
        )
    if study.rescale_sides:
        rescales = quoted & (PRICED.sum().over(within) == pl.col("answers")) & ~total.is_in([0, CERTAIN])
        whole = rows.with_row_index().filter(rescales)
        if len(whole):
            numbers = whole.select(pl.struct(within).rank("dense") - 1).to_series().to_numpy()
            p = without_margin(whole["p"].to_numpy() / CERTAIN, numbers, study.rescale_sides)
            rows = rows.with_columns(
                rows["p"].scatter(whole["index"], np.rint(p * CERTAIN).astype(np.int32)),
                rows["adjustment"].scatter(whole["index"], "rescaled"),
            )
    return rows.select(ledger_rows.columns)

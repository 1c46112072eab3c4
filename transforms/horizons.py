"""Horizon selection: when to look at each question, when it is due, and the rows that time alone sets aside.

A horizon never counts from anything that depends on the outcome, and a question is not scored before it is due, even if
it has resolved: those that resolve early are mostly YES.
"""

import pandera.polars as pandera
import polars as pl

from oddsaudit.schemas.checks import check, validate
from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import GIVEN, Horizon, span
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY, NO_TIME
from oddsaudit.transforms.statuses import SCORED, set_aside
from oddsaudit.transforms.times import from_wall_clock, is_bare_date, one_instant, wall_clock

CUTOFF, DUE_AT, AS_OF, ANCHOR = pl.col("cutoff"), pl.col("due_at"), pl.col("as_of"), pl.col("anchor")
# Until a cutoff comes, the quote before it is not final.
HAS_COME = (CUTOFF <= AS_OF).fill_null(True)

HORIZONS = pandera.DataFrameSchema(
    name="the horizons",
    checks=[
        check("a cutoff that counts back is never after the schedule", (ANCHOR != "scheduled") | (CUTOFF <= DUE_AT)),
        check("a question is never scored before it is due", ~SCORED | ((DUE_AT <= AS_OF) & HAS_COME)),
        check("an answer known at the cutoff is never scored", ~SCORED | (pl.col("resolved_at") > CUTOFF)),
    ],
)


def apply_horizon_rules(rows: pl.DataFrame) -> pl.DataFrame:
    is_resolved = pl.col("outcome") != "pending"
    awaits_its_close = (ANCHOR == "closed") & ~is_resolved
    # An outcome with no time counts from its scheduled time, which a horizon of 0m is taken to precede.
    was_due_by_then = is_resolved & (pl.col("scheduled") <= CUTOFF) & (ANCHOR != "scheduled")
    status = set_aside(
        conflict=pl.col("schedule_conflict"),
        no_schedule=pl.col("lacks_cutoff") & ~awaits_its_close,
        not_due=(DUE_AT > AS_OF) | ~HAS_COME | awaits_its_close,
        already_known=pl.coalesce(pl.col("resolved_at") <= CUTOFF, was_due_by_then),
    )
    return validate(HORIZONS, rows.lazy().with_columns(status))


def horizons_of(study: Study, index: pl.DataFrame) -> list[Horizon]:
    """The study's horizons; where it lists none, those that its rows came labelled with."""
    labels = sorted(index["label"].drop_nulls().unique().to_list())
    if study.horizons:
        unlisted = [GIVEN] if GIVEN in labels and GIVEN not in study.horizons else []
        return [Horizon.parse(label) for label in (*study.horizon_labels, *unlisted)]
    if index.select((pl.col("label").is_null() & (pl.col("last_time") > NO_TIME)).any()).item():
        raise AuditError('The quotes have times, so the study must say when to look: add horizons = ["7d", "1d"].')
    try:
        return sorted((Horizon.parse(label) for label in labels or [GIVEN]), key=lambda horizon: -horizon.length)
    except ValueError as error:
        raise AuditError(f"The table's `horizon` column: {error}. Respell it with `sql`.") from None


def cutoffs(questions: pl.DataFrame, horizon: Horizon, study: Study) -> pl.Series:
    """Null where the question lacks the time that the horizon counts from."""
    if "item_times" in questions.columns:
        questions = _with_shared_times(questions)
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
    elif horizon.anchor == "life":
        life = pl.col("scheduled") - pl.col("opened")
        cutoff = pl.when(life > 0).then(pl.col("opened") + life // 100 * round(100 * horizon.share))
    elif horizon.anchor == "fixed":
        in_each_zone = [one_instant(horizon.label, source, "horizons")[0] for source in study.sources]
        cutoff = pl.lit(pl.Series(in_each_zone, dtype=pl.Int64)).gather(pl.col("source"))
    else:
        cutoff = pl.lit(None, pl.Int64)
    return questions.with_columns(cutoff=cutoff)["cutoff"]


def _with_shared_times(questions: pl.DataFrame) -> pl.DataFrame:
    """Matched questions count from the same times. One that lacks a time of its own borrows none."""
    shared, scheduled = pl.col("item_times").struct, pl.col("scheduled").is_not_null()
    return questions.with_columns(
        pl.when(scheduled).then(shared.field("scheduled", "scheduled_zone")),
        *(pl.when(pl.col(name).is_not_null()).then(shared.field(name)) for name in ("opened", "resolved_at")),
    )


def days_before(questions: pl.DataFrame, instant: pl.Expr, length: int) -> pl.Expr:
    """Against a bare scheduled date, days are the calendar's in its zone, which may have 23 or 25 hours."""
    earlier = instant - length
    for zone in questions["scheduled_zone"].drop_nulls().unique():
        by_calendar = from_wall_clock(wall_clock(instant, zone) - length, zone)
        earlier = pl.when(pl.col("scheduled_zone") == zone).then(by_calendar).otherwise(earlier)
    return earlier


def due_times(questions: pl.DataFrame, cutoff: pl.Series, horizon: Horizon, study: Study) -> pl.Series:
    """When each question may be scored: never before its schedule, and with none, after the follow-up span."""
    if horizon.anchor in ("scheduled", "life", "given"):
        return questions["scheduled"]
    if horizon.anchor == "closed":
        return questions["resolved_at"]
    due = pl.when(pl.col("scheduled").is_null()).then(cutoff + span(study.follow_up))
    return questions.select(due.otherwise(pl.max_horizontal("scheduled", cutoff))).to_series()


def _refuse_hours_before_a_date(questions: pl.DataFrame, horizon: Horizon) -> None:
    if horizon.length < DAY and questions["scheduled_zone"].null_count() < len(questions):
        example = questions.filter(pl.col("scheduled_zone").is_not_null())["question"][0]
        raise AuditError(
            f"Horizon {horizon.label} is under a day, but question '{example}' is scheduled by a bare date, so the "
            "cutoff could fall after the result. Give `scheduled` a time of day, or use a horizon of 1d or more."
        )

"""What the rules could not check, and whether a run found anything to score."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY, STATUSES
from oddsaudit.transforms.display import counted
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import SCORED
from oddsaudit.transforms.times import is_bare_date

MENDS = {
    "conflict": "usually the question's id lacks a column, or the forecaster's column is not mapped",
    "no_schedule": 'map a `scheduled` column, or add set = { scheduled = "2024-11-05" }; close-7d needs `resolved_at`',
    "no_quote": "check the horizons against the times or labels of the quotes",
    "no_price": "check `price` against the columns that the table has",
    "stale": "raise `max_age` if old quotes should count",
    "wide_spread": "raise `max_spread` if wide books should count",
}


def status_counts(ledger: Ledger) -> pl.DataFrame:
    return ledger.status_counts


def status_totals(ledger: Ledger) -> dict[str, int]:
    return dict(ledger.status_counts.group_by("status").agg(pl.sum("rows")).sort("status", descending=True).rows())


def refuse_without_pairs(ledger: Ledger, study: Study) -> None:
    """With no pair, fail unless all that is missing is time. Controls do not count: they always have a price."""
    real = ledger.series.filter(~pl.col("forecaster").is_in(ledger.controls))["series"]
    counts = status_counts(ledger).filter(pl.col("series").is_in(real.implode()))
    if ledger.knew_results and ledger.knew_results.issuperset(counts.filter(SCORED)["series"]):
        raise AuditError(
            "The prices match the outcomes too well to be forecasts: they were probably taken after the results were "
            "known, as a listing of settled markets has them. Nothing was published. Use prices from before the "
            "result, with the `time` at which each was quoted, and map `resolved_at`. If they truly are forecasts, "
            "set prices_are_forecasts = true on the source (`score`: --prices-are-forecasts)."
        )
    rows = dict(counts.group_by("status").agg(pl.sum("rows")).sort("status").rows())
    if not rows.keys() & {"scored", "not_due", "pending"}:
        fates = "".join(
            f"\n  {count:,} {status}: {STATUSES[status]}" + (f"; {MENDS[status]}" if status in MENDS else "")
            for status, count in rows.items()
        )
        raise AuditError(f"Study '{study.name}' has no pair to score, so nothing was published. Its rows:{fates}")


def rule_notes(ledger: Ledger, study: Study, overridden: list[int]) -> list[Note]:
    """Each override and exclusion with its reason, and how much it matched."""

    def spelled(where: dict[str, list[str]]) -> str:
        return " and ".join(f"{name} is " + " or ".join(f"'{v}'" for v in values) for name, values in where.items())

    notes = []
    for override, count in zip(study.overrides, overridden, strict=True):
        change = ", ".join(f"{name} is set to '{value}'" for name, value in override.set.items())
        text = f"Where {spelled(override.where)}, {change} ({counted(count, 'question')}). {override.reason}"
        notes.append(Note(topic="override" if count else "unmatched", text=text))
    excluded = dict(ledger.rows["exclusion"].drop_nulls().value_counts().rows())
    for number, exclusion in enumerate(study.exclusions):
        count = excluded.get(number, 0)
        text = f"Excluded where {spelled(exclusion.where)} ({counted(count, 'ledger row')}). {exclusion.reason}"
        notes.append(Note(topic="exclusion" if count else "unmatched", text=text))
    return notes


def unchecked(ledger: Ledger) -> list[Note]:
    """The look-ahead that the inputs give no way to rule out."""
    is_quoted_pair = SCORED & pl.col("source").is_not_null()
    pairs, is_scored = ledger.rows.lazy().filter(is_quoted_pair), ledger.has_rows(is_quoted_pair)
    questions = ledger.questions.select("scheduled", "resolved_at", "schedule_seen_at").filter(is_scored)
    last = ledger.series.filter(pl.col("price_rule") == "last")["series"].implode()
    untimed, unaged = (
        pairs.select(
            untimed=pl.col("quoted_at").is_null().sum(),
            # A row with a book and no volume is a snapshot: its last trade may be far older than the row.
            unaged=(
                pl.col("series").is_in(last)
                & pl.col("quoted_at").is_not_null()
                & pl.col("volume").is_null()
                & pl.coalesce("bid", "ask").is_not_null()
            ).sum(),
        )
        .collect()
        .row(0)
    )
    resolved_at = pl.lit(ledger.questions["resolved_at"]).gather(pl.col(ID))
    that_day = is_bare_date(resolved_at) & (resolved_at - pl.col("cutoff") < DAY)
    late = pl.col("schedule_seen_at") > pl.coalesce("resolved_at", "scheduled")
    findings = [
        (
            questions["resolved_at"].null_count(),
            "scored question",
            "the outcome has no time, so a result known before the cutoff would go unnoticed",
        ),
        (
            pairs.select(that_day.sum()).collect().item(),
            "pair",
            "the outcome is dated only by the day on which the cutoff falls, so the price may be from after it",
        ),
        (
            questions["scheduled"].null_count() * _waits_on_schedules(ledger),
            "scored question",
            "there is no schedule, while others still wait for theirs; if early results lost it, this favours YES",
        ),
        (untimed, "pair", "the price has no time, so it is taken on trust to be from its horizon"),
        (unaged, "pair", "the last trade is of unknown age: the source gives a time for the row, but no volume"),
        (
            questions.select(late.sum()).item(),
            "scored question",
            "the schedule was first seen after the outcome, so it may have been moved since",
        ),
    ]
    return [Note(topic="unchecked", text=f"For {counted(n, noun)}, {text}.") for n, noun, text in findings if n]


def _waits_on_schedules(ledger: Ledger) -> bool:
    waiting = ledger.rows.select(ID, "status").filter(status="not_due")[ID]
    return ledger.questions["scheduled"].gather(waiting).count() > 0

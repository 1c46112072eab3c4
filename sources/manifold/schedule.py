"""When a Manifold market's closeTime may serve as its schedule."""

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.sources.venues.windows import FROM_THE_VENUE, timed_horizons, with_cutoffs
from oddsaudit.transforms.times import SECOND, moment


def unusable_schedules(
    questions: pl.DataFrame, listed: pl.DataFrame, study: Study, source: Source, watched_from: int
) -> tuple[list[str], list[Note]]:
    """The questions whose closeTime on Manifold must not serve as a schedule.

    A market that was first seen resolved has lost its schedule. Scoring the rest would choose markets by how late
    they resolved. That is harmless only for a market whose cutoffs did not fall before it was first seen.
    """
    own = questions.filter(pl.col("namespace") == source.question_namespace).join(listed, on="question")
    lost, recorded = own.filter("was_closed", pl.col("scheduled").is_null()), own.filter(FROM_THE_VENUE)
    if lost.is_empty():
        return [], []
    counts_back = any(horizon.needs_schedule for horizon in timed_horizons(study))
    said = f"Source '{source.name}': {len(lost):,} of {len(own):,} questions were first seen resolved"
    if not counts_back or own["scheduled"].count() > len(recorded):
        text = f"{said}, so their schedules are lost. No other question's closeTime is used as a schedule either."
        return sorted(recorded["question"]), [Note(topic="venue", text=text)]
    if (lost["market_opened"] < watched_from).any():
        since = f"{moment(watched_from + SECOND):%Y-%m-%dT%H:%M:%SZ}"
        raise AuditError(
            f"{said}, and Manifold overwrites the schedule of a market that resolves early. Scoring only the others "
            "would choose markets by their outcome. Do one of these:\n"
            '  count from opening or from a date: horizons = ["open+7d"] or ["2024-11-04T12:00Z"]\n'
            '  give the schedule yourself: set = { scheduled = "2024-11-05" }, or a `questions` table\n'
            f'  keep to the markets watched from their start: since = "{since}"'
        )
    unwatched = pl.col("cutoff").is_between(pl.col("opened"), pl.col("schedule_seen_at"), "left")
    asked = with_cutoffs(questions, study, source).filter(FROM_THE_VENUE, "needs_schedule", unwatched)
    late = sorted(set(asked["question"]) & set(recorded["question"]))
    text = (
        f"{said}, so their schedules are lost. For fairness, the {len(late):,} others that were first seen after "
        "one of their cutoffs have no schedule either."
    )
    return late, [Note(topic="venue", text=text)]

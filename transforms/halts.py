"""Markets that halt when their answer is known, in a source that does not say when that was.

To know that a quote was a market's last is hindsight: it stopped because the thing happened. So such a source is read
at its first quote within a short wait of the cutoff, when nobody could know whether another would follow.
"""

import math

import numpy as np
import polars as pl

from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY, HOUR, NEVER
from oddsaudit.transforms.arrays import Integers
from oddsaudit.transforms.plan import Plan
from oddsaudit.transforms.prices import max_age
from oddsaudit.transforms.questions import ID

STOPPED_SHARE, STOPPED_DAYS = 0.05, 10


def halt_waits(study: Study, plan: Plan, as_of: int) -> Integers:
    """The wait for each source (a row) at each horizon (a column); 0 where the last quote is taken as usual."""
    waits = np.zeros((len(study.sources), len(plan.horizons)), dtype=np.int64)
    is_untimed = plan.questions["resolved_at"].is_null()
    # A question with no schedule is expected to last until its latest cutoff.
    expected = plan.questions["scheduled"].fill_null(pl.Series(plan.cutoffs.max(axis=1)))
    is_due = expected.is_between(NEVER + 1, as_of)
    suspect = is_due & is_untimed & (plan.questions["outcome"] != "pending")
    for place, source in enumerate(study.sources):
        if source.halts is False or not (source.halts or suspect.any()):
            continue
        index = plan.index.select(ID, "source", "entry", "label", "first_quote", "last_quote", "squared_gaps").filter(
            pl.col("label").is_null(), pl.col("last_quote") > NEVER, is_due.gather(plan.index[ID]), source=place
        )
        paces = _paces(index)
        if source.halts or _stops_early(paces, expected, suspect):
            # The length of the gap between quotes in which a random instant falls.
            squares, hours = paces.select(pl.sum("squared_gaps", "hours")).row(0)
            usual = squares / hours if hours else DAY / HOUR
            waits[place] = [_wait(usual, max_age(study, source, one, "trade"), one) for one in plan.horizons]
    return waits


def _paces(index: pl.DataFrame) -> pl.DataFrame:
    """For each entry, over all its files: its last quote, and the sums of its gaps in hours and of their squares."""
    between_files = (pl.col("first_quote") - pl.col("last_quote").cum_max().shift().over("entry")).clip(0) / HOUR
    return (
        index.sort("first_quote")
        .with_columns(between=between_files.fill_null(0))
        .group_by("entry", ID)
        .agg(
            pl.max("last_quote"),
            (pl.col("squared_gaps").cast(pl.Float64) + pl.col("between") ** 2).sum(),
            hours=((pl.col("last_quote") - pl.col("first_quote")) / HOUR + pl.col("between")).sum(),
        )
    )


def _stops_early(paces: pl.DataFrame, expected: pl.Series, suspect: pl.Series) -> bool:
    """Whether many questions fall silent early, on many different days.

    A thin market is often silent, so the last silence must be longer than the root of its squared gaps, which no
    earlier one was. A question that was quoted once has not stopped.
    """
    gaps = pl.col("squared_gaps")
    lives = paces.group_by(ID).agg(pl.max("last_quote"), gaps.filter(gaps > 0).min())
    silence = expected.gather(lives[ID]) - pl.col("last_quote")
    stopped = lives.filter(suspect.gather(lives[ID]), silence > DAY, silence > gaps.sqrt() * HOUR)
    return len(stopped) > STOPPED_SHARE * len(lives) and (stopped["last_quote"] // DAY).n_unique() >= STOPPED_DAYS


def _wait(usual_hours: float, oldest: int | None, horizon: Horizon) -> int:
    if horizon.anchor in ("given", "closed"):
        return 0
    # A power of two seldom moves as quotes come in.
    rounded = HOUR << math.ceil(math.log2(max(round(usual_hours, 3), 1)))
    return min(limit for limit in (rounded, oldest, horizon.length) if limit)


def halt_notes(study: Study, plan: Plan, waits: Integers) -> list[Note]:
    notes = []
    for source, own in zip(study.sources, waits, strict=True):
        spans = [f"{wait / HOUR:g}h at {one.label}" for one, wait in zip(plan.horizons, own, strict=True) if wait]
        if spans:
            text = (
                f"The markets of '{source.name}' halt when their answer is known, so a last quote would be hindsight. "
                f"Each is priced by its first quote within a wait of the cutoff: {', '.join(spans)}."
            )
            mend = " If they only fall quiet, set halts = false on the source." * (source.halts is None)
            notes.append(Note(topic="halts", text=text + mend))
    return notes

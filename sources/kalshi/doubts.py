"""Kalshi's schedules that a study may not use: an election's expiry, and unsure hours."""

import polars as pl

from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY, MINUTE
from oddsaudit.sources.kalshi.schedule import Basis
from oddsaudit.sources.venues.doubts import BASIS, GIVE_THE_DATE, IS_ELECTION, SCHEDULED, Doubts
from oddsaudit.sources.venues.windows import timed_horizons, with_cutoffs
from oddsaudit.transforms.withholding import Withheld


def schedule_doubts(doubts: Doubts, study: Study) -> Withheld:
    tell, venues, undated = doubts.tell, doubts.venues, doubts.rows.filter(SCHEDULED.is_null())
    horizons, left_out = timed_horizons(study), list[str]()
    tell(undated.filter(BASIS == Basis.UNREAD), "have no schedule, as their events' milestones were not fetched.")
    text = "are elections for which Kalshi gives no date but an expiry, which can come months after the vote."
    anchors = {horizon.anchor for horizon in horizons}
    if anchors & {"opened", "closed"}:
        left_out = tell(undated.filter(IS_ELECTION), f"{text} They are left out. {GIVE_THE_DATE}")
    else:
        tell(undated.filter(IS_ELECTION), f"{text} They have no schedule. {GIVE_THE_DATE}")
    asked = with_cutoffs(doubts.questions, study, doubts.source).join(doubts.rows, on="question")
    is_near = pl.lit(any(horizon.anchor == "scheduled" and horizon.length < DAY for horizon in horizons))
    late_in_life = asked.filter(pl.col("anchor") == "life", SCHEDULED - pl.col("cutoff") < DAY)["question"]
    is_near |= pl.col("question").is_in(late_in_life.implode())
    schedules = tell(
        venues.filter(is_near, IS_ELECTION | (BASIS == Basis.ESTIMATE)),
        "have no schedule in this study: the hour of an election or of an expected expiry is too unsure for "
        "a horizon under a day. Move that horizon to a study of its own, or give times in a `questions` table.",
    )
    # An election closes with its vote, not its payout. Other cutoffs need that said only if they fall between the two.
    late = asked.filter(IS_ELECTION, SCHEDULED.is_not_null(), (pl.col("cutoff") > SCHEDULED) | ("closed" in anchors))
    decided = dict(late.select("question", (SCHEDULED // MINUTE + 1) * MINUTE).rows())
    doubts.texts += missed_elections(doubts.source)
    return Withheld(questions=left_out, schedules=schedules, decided=dict(sorted(decided.items())))


def missed_elections(source: Source) -> list[str]:
    categories = {category.lower() for category in source.category}
    text = 'Kalshi files its races under Elections, not Politics. For both, write category = ["Politics", "Elections"].'
    return [text] if "politics" in categories and "elections" not in categories else []

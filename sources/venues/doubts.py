"""Which of Kalshi's and Polymarket's schedules a study may not lean on, and what its readers must be told of them."""

import polars as pl

from oddsaudit.schemas.records import Note
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import DAY, MINUTE
from oddsaudit.sources.venues.listings import IS_QUESTION, Basis, Withheld
from oddsaudit.sources.venues.windows import FROM_THE_VENUE, timed_horizons, with_cutoffs

GIVE_THE_DATE = (
    'Give the day of the vote: set = { scheduled = "YYYY-MM-DD" } if the source holds one election, or else a '
    "`questions` table with `question` and `scheduled`."
)
MOST_DATES = 12
SCHEDULED, BASIS, IS_ELECTION = pl.col("scheduled"), pl.col("basis"), pl.col("is_election")


def schedule_doubts(
    questions: pl.DataFrame, chosen: pl.DataFrame, study: Study, source: Source
) -> tuple[Withheld, list[Note]]:
    """`questions` are as the ledger would have them, with the study's own schedules; `chosen` is the venue's word."""
    own = questions.filter(pl.col("namespace") == source.question_namespace)
    rows = own.select("question", "scheduled", is_venues=FROM_THE_VENUE).join(_said(chosen), on="question")
    venues, undated = rows.filter("is_venues").sort("question"), rows.filter(SCHEDULED.is_null())
    horizons, texts = timed_horizons(study), list[str]()

    def tell(found: pl.DataFrame, text: str) -> list[str]:
        if len(found):
            texts.append(f"{len(found):,} of its questions, such as '{min(found['question'])}', {text}")
        return found["question"].to_list()

    schedules, left_out, decided = list[str](), list[str](), dict[str, int]()
    if source.kind == "kalshi":
        tell(undated.filter(BASIS == Basis.UNREAD), "have no schedule, as their events' milestones were not fetched.")
        text = "are elections for which Kalshi gives no date but an expiry, which can come months after the vote."
        if any(horizon.anchor == "opened" for horizon in horizons):
            left_out = tell(undated.filter(IS_ELECTION), f"{text} They are left out. {GIVE_THE_DATE}")
        else:
            tell(undated.filter(IS_ELECTION), f"{text} They have no schedule. {GIVE_THE_DATE}")
        if any(horizon.anchor == "scheduled" and horizon.length < DAY for horizon in horizons):
            schedules = tell(
                venues.filter(IS_ELECTION | (BASIS == Basis.ESTIMATE)),
                "have no schedule in this study: the hour of an election or of an expected expiry is too unsure for "
                "a horizon under a day. Move that horizon to a study of its own, or give times in a `questions` table.",
            )
        late = with_cutoffs(own, study, source).filter(pl.col("anchor").is_in(["opened", "fixed"]))
        late = late.join(rows, on="question").filter(IS_ELECTION, pl.col("cutoff") > SCHEDULED)
        decided = dict(late.select("question", (SCHEDULED // MINUTE + 1) * MINUTE).rows())
    else:
        early = venues.filter(IS_ELECTION, "event_closed_early")
        text = "are in elections that closed over a day before their endDate, so the vote"
        schedules = tell(early.filter("is_race"), f"{text} came earlier. They have no schedule. {GIVE_THE_DATE}")
        tell(early.filter(~pl.col("is_race")), f"{text} may have come earlier. {GIVE_THE_DATE}")

    texts += missed_elections(source)
    requests = len(texts)  # these ask something of the user, so their topic is one that the terminal shows
    used = venues.filter(~pl.col("question").is_in(schedules))
    if len(moved := used.drop_nulls("moved_to")):
        first, later = moved.select(_spelled(pl.col("scheduled", "moved_to"), "%F %R")).row(0)
        tell(moved, f"had their schedule moved by the venue (that one from {first} to {later} UTC). The first stands.")
    if counts := used["basis"].drop_nulls().value_counts().sort("basis").rows():
        texts.append(f"its schedules come from {', '.join(f'{basis} ({count:,})' for basis, count in counts)}.")
    texts += _election_dates(used.filter(IS_ELECTION))
    withheld = Withheld(questions=sorted(left_out), schedules=sorted(schedules), decided=dict(sorted(decided.items())))
    return withheld, [
        Note(topic="schedules" if place < requests else "venue", text=f"Source '{source.name}': {text}")
        for place, text in enumerate(texts)
    ]


def _said(chosen: pl.DataFrame) -> pl.DataFrame:
    first, last = SCHEDULED.drop_nulls().first(), SCHEDULED.drop_nulls().last()
    markets = (
        chosen.filter(IS_QUESTION)
        .group_by("question")
        .agg(
            pl.col("outcome").last(),
            IS_ELECTION.any(),
            BASIS.drop_nulls().first(),
            event=pl.coalesce(pl.col("event").drop_nulls().last(), pl.col("market").last()),
            moved_to=pl.coalesce(pl.col("moved_to").last(), pl.when(last != first).then(last)),
            closed_early=(pl.col("resolved_at").last() < first - DAY).fill_null(False),
        )
    )
    # A lone market may close early because its answer is YES. A race closes early whoever wins, so it can be set aside.
    return markets.with_columns(
        event_closed_early=pl.col("closed_early").all().over("event"),
        is_race=((pl.len() > 1) & ((pl.col("outcome") == "yes").sum() == 1)).over("event"),
    )


def _spelled(instant: pl.Expr, pattern: str) -> pl.Expr:
    return instant.cast(pl.Datetime("us")).dt.to_string(pattern)


def _election_dates(elections: pl.DataFrame) -> list[str]:
    days = elections.group_by(day=_spelled(SCHEDULED, "%F")).agg(pl.len(), pl.col("question").min())
    shown = days.sort("len", "day", descending=True).head(MOST_DATES).sort("day").rows()
    dates = [f"{day} ({count:,}, such as '{question}')" for day, count, question in shown]
    dates += [f"and {len(days) - len(shown):,} other days"] if len(days) > len(shown) else []
    text = f"the venue dates its election questions {', '.join(dates)}, in UTC. Check that none is after its vote."
    return [text] if shown else []


def missed_elections(source: Source) -> list[str]:
    categories = {category.lower() for category in source.category}
    text = 'Kalshi files its races under Elections, not Politics. For both, write category = ["Politics", "Elections"].'
    return [text] if source.kind == "kalshi" and "politics" in categories and "elections" not in categories else []

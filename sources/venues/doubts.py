"""Which of a venue's schedules a study may not use, and what its readers must be told of them."""

import polars as pl

from oddsaudit.schemas.records import Note
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.units import DAY
from oddsaudit.sources.venues.listings import IS_QUESTION
from oddsaudit.sources.venues.windows import FROM_THE_VENUE
from oddsaudit.transforms.withholding import Withheld

GIVE_THE_DATE = (
    'Give the day of the vote: set = { scheduled = "YYYY-MM-DD" } if the source holds one election, or else a '
    "`questions` table with `question` and `scheduled`."
)
MOST_DATES = 12
SCHEDULED, BASIS, IS_ELECTION = pl.col("scheduled"), pl.col("basis"), pl.col("is_election")


class Doubts:
    """`questions` are as the ledger would have them, with the study's own schedules; `chosen` is the venue's word."""

    def __init__(self, questions: pl.DataFrame, chosen: pl.DataFrame, source: Source) -> None:
        self.questions, self.source, self.texts = questions, source, list[str]()
        own = questions.filter(pl.col("namespace") == source.question_namespace)
        self.rows = own.select("question", "scheduled", is_venues=FROM_THE_VENUE).join(_said(chosen), on="question")
        self.venues = self.rows.filter("is_venues").sort("question")  # those that the venue scheduled

    def tell(self, found: pl.DataFrame, text: str) -> list[str]:
        """Say something of these questions, if there are any. Returns their ids."""
        if len(found):
            self.texts.append(f"{len(found):,} of its questions, such as '{min(found['question'])}', {text}")
        return sorted(found["question"])

    def notes(self, withheld: Withheld) -> list[Note]:
        """What has been told, and then where the schedules that remain come from."""
        texts = self.texts
        requests = len(texts)  # these ask something of the user, so the terminal shows their topic
        used = self.venues.filter(~pl.col("question").is_in(withheld.schedules))
        if len(moved := used.drop_nulls("moved_to")):
            first, later = moved.select(_spelled(pl.col("scheduled", "moved_to"), "%F %R")).row(0)
            text = f"had their schedule moved by the venue (that one from {first} to {later} UTC). The first stands."
            self.tell(moved, text)
        if counts := used["basis"].drop_nulls().value_counts().sort("basis").rows():
            texts.append(f"its schedules come from {', '.join(f'{basis} ({count:,})' for basis, count in counts)}.")
        texts += _election_dates(used.filter(IS_ELECTION))
        return [
            Note(topic="schedules" if place < requests else "venue", text=f"Source '{self.source.name}': {text}")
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

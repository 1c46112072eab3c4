"""Taking back what a venue listed, where its prices were not fetched or its schedules cannot be trusted."""

import polars as pl

from oddsaudit.schemas.records import Record
from oddsaudit.schemas.stages import LATEST_TIME
from oddsaudit.transforms.questions import VENUE

WITHHELD = "(questions withheld from this run)"  # the name of the input that holds a source's `Withheld`
SET_BY_THE_STUDY = -LATEST_TIME  # as a `seen_at`: before any venue's word, after a table's
IS_SIGHTING = pl.col("seen_at").ne_missing(SET_BY_THE_STUDY)  # of a venue's facts, those that the venue itself gave


class Withheld(Record):
    """What a run keeps out of the ledger, although the study's keys choose it. It is archived as an input."""

    questions: list[str] = []
    schedules: list[str] = []  # questions whose schedule from the venue must not be used
    decided: dict[str, int] = {}  # when elections were held, where a cutoff falls between that and their payout

    def corrections(self, among: pl.Expr) -> list[pl.Expr]:
        """The `scheduled` and `resolved_at` of the questions that remain."""
        question, resolved_at = pl.when(among).then(pl.col("question").cast(pl.String)), pl.col("resolved_at")
        voted = question.replace_strict(self.decided, default=None, return_dtype=pl.Int64)
        return [
            pl.when(~question.is_in(self.schedules).fill_null(False)).then("scheduled").alias("scheduled"),
            pl.when(voted < resolved_at).then(voted).otherwise(resolved_at).alias("resolved_at"),
        ]

    def applied(self, facts: pl.DataFrame, precedence: int, shares_namespace: bool) -> pl.DataFrame:
        """One part's questions or resolutions, without what is withheld."""
        # In a shared namespace, a source's questions table also describes the other sources' questions.
        if self == Withheld() or (precedence != VENUE and shares_namespace):
            return facts
        kept = facts.filter(~pl.col("question").cast(pl.String).is_in(self.questions))
        if precedence != VENUE:
            return kept
        corrections = self.corrections(IS_SIGHTING)
        return kept.with_columns(column for column in corrections if column.meta.output_name() in kept.columns)

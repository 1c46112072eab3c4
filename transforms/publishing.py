"""The ledger as it is published: names in place of numbers, and prices from 0 to 1."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.columns import INSTANT
from oddsaudit.schemas.published import PUBLISHED_LEDGER
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import LEDGER
from oddsaudit.schemas.units import CERTAIN, HOUR, QUESTION_TEXTS, VOLUME_UNIT
from oddsaudit.transforms.arrays import stably_by
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.overrides import extra_columns
from oddsaudit.transforms.questions import ID

BATCH_ROWS = 4 * 122_880  # whole row groups of DuckDB


def divided(units: pl.Expr, by: int) -> pl.Expr:
    """Polars multiplies by a constant's reciprocal, which can turn 0.57 into 0.5700000000000001; numpy divides."""
    return units.map_batches(lambda column: np.divide(column.cast(pl.Float64), by), pl.Float64, is_elementwise=True)


def question_columns(questions: pl.DataFrame) -> pl.DataFrame:
    """What the published ledger shows of each question."""
    agreed = ~pl.col("outcome_conflict")
    return questions.select(
        "namespace",
        "question",
        *QUESTION_TEXTS,
        "scheduled",
        "opened",
        pl.when(agreed).then(pl.col("outcome", "payout")),
        "resolved_at",
        *extra_columns(questions),
    )


def published_batches(ledger: Ledger, study: Study, files: list[str]) -> Iterator[pl.DataFrame]:
    """The whole ledger, question by question: it then compresses better, and one question is found at once."""
    order, _ = stably_by(ledger.rows[ID].to_numpy(), np.arange(len(ledger.rows)))
    for first in range(0, len(order), BATCH_ROWS):
        yield published_rows(ledger, ledger.rows[order[first : first + BATCH_ROWS]], study, files)


def published_rows(ledger: Ledger, rows: pl.DataFrame, study: Study, files: list[str]) -> pl.DataFrame:
    """Some of the ledger's rows in their published form."""

    def named(names: list[str], column: str) -> pl.Series:
        return pl.Series(names, dtype=pl.Enum(list(dict.fromkeys(names)))).gather(rows[column])

    own = [name for name in rows.columns if name in LEDGER.columns]
    wide = (
        question_columns(ledger.questions)[rows[ID]]
        .hstack(rows.select(own))
        .with_columns(
            divided(pl.col("bid", "ask", "p", "payout"), CERTAIN),
            divided(pl.col("volume"), VOLUME_UNIT),
            pl.col("cutoff", "due_at", "quoted_at", "scheduled", "opened", "resolved_at").cast(INSTANT),
            pl.col("y").cast(pl.Int32),
            pl.col("line").cast(pl.Int64),
            **{
                name: named(ledger.series[name].to_list(), "series") for name in ("forecaster", "horizon", "price_rule")
            },
            age_hours=divided(pl.col("cutoff") - pl.col("quoted_at"), HOUR),
            spread=divided(pl.col("ask") - pl.col("bid"), CERTAIN),
            reason=named([exclusion.reason for exclusion in study.exclusions] or [""], "exclusion"),
            source=named([source.name for source in study.sources], "source"),
            file=named(files, "file"),
        )
    )
    if study.overrides:
        wide = wide.with_columns(
            pl.col("reason").cast(pl.String).fill_null(ledger.questions["reason"].gather(rows[ID]))
        )
    return validate(PUBLISHED_LEDGER, wide.select(*LEDGER.columns, *extra_columns(ledger.questions)))

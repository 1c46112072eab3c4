"""The ledger as it is stored: narrow tables, which the view `ledger` joins."""

import numpy as np
import polars as pl

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.columns import ADJUSTMENT, INSTANT, STATUS
from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.published import PUBLISHED_QUESTIONS
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import QUESTION_TABLE, TABLES
from oddsaudit.schemas.units import CERTAIN, HOUR
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.overrides import extra_columns
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.times import wall_clock


def divided(units: pl.Expr, by: int) -> pl.Expr:
    """Polars multiplies by a constant's reciprocal, which can turn 0.57 into 0.5700000000000001; numpy divides."""
    return units.map_batches(lambda column: np.divide(column.cast(pl.Float64), by), pl.Float64, is_elementwise=True)


def question_table(questions: pl.DataFrame, study: Study) -> pl.DataFrame:
    """The table `questions`."""
    published = questions.with_row_index(ID).with_columns(
        pl.when(~pl.col("outcome_conflict")).then(pl.col("outcome", "payout")),
        scheduled_date=_scheduled_date(questions, study),
        reason=pl.col("reason") if study.overrides else pl.lit(None, pl.String),
    )
    published = published.select(*QUESTION_TABLE.columns, *extra_columns(questions)).with_columns(
        pl.col(ID).cast(pl.Int32),
        divided(pl.col("payout"), CERTAIN),
        pl.col("scheduled", "opened", "resolved_at").cast(INSTANT),
    )
    return validate(PUBLISHED_QUESTIONS, published)


def _scheduled_date(questions: pl.DataFrame, study: Study) -> pl.Expr:
    """A bare date as it was typed; the day of a time in its source's zone."""
    shown = scheduled = pl.col("scheduled")
    for place, source in enumerate(study.sources):
        if source.timezone != "UTC":
            shown = pl.when(pl.col("source") == place).then(wall_clock(scheduled, source.timezone)).otherwise(shown)
    for zone in questions["scheduled_zone"].drop_nulls().unique():
        shown = pl.when(pl.col("scheduled_zone") == zone).then(wall_clock(scheduled, zone)).otherwise(shown)
    return shown.cast(pl.Datetime("us")).dt.date()


def horizon_table(ledger: Ledger) -> pl.DataFrame:
    horizons = [*map(Horizon.parse, ledger.series["horizon"].unique(maintain_order=True))]
    rows = [
        (one.label, one.anchor, one.length / HOUR if one.anchor in ("scheduled", "opened", "closed") else None)
        for one in horizons
    ]
    return pl.DataFrame(rows, schema=TABLES["horizons"].empty().schema, orient="row")


def stored_tables(ledger: Ledger, rows: pl.DataFrame, study: Study, files: list[str]) -> dict[str, pl.DataFrame]:
    """Some of the ledger's rows as `picks`, with the small tables that name their numbers."""
    names = {
        "adjustments": ADJUSTMENT.categories.to_list(),
        "exclusions": [exclusion.reason for exclusion in study.exclusions],
        "sources": [source.name for source in study.sources],
        "files": files,
    }
    series = ledger.series.join(horizon_table(ledger), on="horizon", maintain_order="left")
    length = (pl.col("horizon_hours") * HOUR).round().cast(pl.Int64)
    series = series.with_columns(counts_back=pl.when(pl.col("anchor") == "scheduled").then(length))
    scheduled = pl.lit(ledger.questions["scheduled"]).gather(pl.col(ID))
    counts_back = pl.lit(series["counts_back"]).gather(pl.col("series"))
    picks = rows.with_columns(
        pl.col(ID).cast(pl.Int32),  # as in `questions`: a join on one type is quicker
        pl.col("status", "adjustment").to_physical(),
        # Most are what the schedule implies, and the view works those out.
        pl.when(pl.col("cutoff").ne_missing(scheduled - counts_back)).then("cutoff"),
        pl.when(counts_back.is_null()).then("due_at"),
    )
    return {
        "picks": picks,
        "series": series,
        "statuses": STATUS.categories.to_frame("name").with_row_index("id").cast({"id": pl.UInt8}),
        "names": pl.DataFrame({name: [own] for name, own in names.items()}, dict.fromkeys(names, pl.List(pl.String))),
    }


def question_digests(ledger: Ledger, questions: pl.DataFrame) -> pl.Series:
    """A hash of each question and its ledger rows, by which `diff` finds the few that changed without reading all."""
    digests = questions.drop(ID).hash_rows().to_numpy().copy()
    names = ledger.series.drop("series").hash_rows()
    for rows in ledger.rows.iter_slices(1_000_000):
        state = rows.select("status", "p", "y", "cutoff", "quoted_at", "bid", "ask", "adjustment")
        np.add.at(digests, rows[ID].to_numpy(), state.with_columns(names.gather(rows["series"])).hash_rows().to_numpy())
    return pl.Series("digest", digests)

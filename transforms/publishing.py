"""The ledger as it is stored: narrow tables, which the view `ledger` joins."""

import numpy as np
import polars as pl

from oddsaudit.schemas.checks import validate
from oddsaudit.schemas.columns import INSTANT, STATUS
from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.published import PUBLISHED_QUESTIONS
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import QUESTION_TABLE, TABLES
from oddsaudit.schemas.units import CERTAIN, HOUR
from oddsaudit.transforms.arrays import numbered
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.overrides import extra_columns
from oddsaudit.transforms.price_steps import in_steps
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.times import wall_clock

PIECE_ROWS = 1_000_000
PRICES = ("p", "bid", "ask")
# These take few values between them, and storing a column costs DuckDB the same however few it has.
STATE = ("series", "status", "y", "adjustment", "exclusion", "source", "file")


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
    """Some of the ledger's rows as `quoted`, with the small tables that hold what many rows share."""
    series = ledger.series.join(horizon_table(ledger), on="horizon", maintain_order="left")
    length = (pl.col("horizon_hours") * HOUR).round().cast(pl.Int64)
    series = series.with_columns(counts_back=pl.when(pl.col("anchor") == "scheduled").then(length))
    quoted, states = list[pl.DataFrame](), list[pl.DataFrame]()
    for piece in rows.iter_slices(PIECE_ROWS):
        state, examples = numbered(*(piece[name].to_physical() for name in STATE))
        own, step = in_steps(piece.drop(STATE), PRICES)
        own = _without_implied_times(own, series["counts_back"].gather(piece["series"]), ledger.questions["scheduled"])
        state = (state + sum(map(len, states))).astype(np.int32)
        # As in `questions`: a join on one type is quicker.
        quoted.append(own.with_columns(own[ID].reinterpret(signed=True), state=state))
        states.append(piece.select(STATE)[examples].with_columns(price_step=pl.lit(step, pl.Int32)))
    return {
        "quoted": pl.concat(quoted, how="vertical_relaxed"),
        "states": _named(pl.concat(states), series, study, files),
        "series": series,
        "statuses": STATUS.categories.to_frame("name").with_row_index("id").cast({"id": pl.UInt8}),
    }


def _without_implied_times(rows: pl.DataFrame, counts_back: pl.Series, scheduled: pl.Series) -> pl.DataFrame:
    """Most are what the schedule implies, and the view works those out."""
    is_kept = {
        "cutoff": rows["cutoff"].ne_missing(scheduled.gather(rows[ID]) - counts_back),
        "due_at": counts_back.is_null(),
    }
    return rows.with_columns(
        (pl.when(kept).then(name) if kept.any() else pl.lit(None, pl.Int64)).alias(name)
        for name, kept in is_kept.items()
        if not kept.all()
    )


def _named(states: pl.DataFrame, series: pl.DataFrame, study: Study, files: list[str]) -> pl.DataFrame:
    names = {
        "exclusion": [exclusion.reason for exclusion in study.exclusions],
        "source": [source.name for source in study.sources],
        "file": files,
    }
    return states.hstack(series.drop("series", "anchor")[states["series"]]).with_columns(
        *(pl.Series(name, own, pl.String).gather(states[name]) for name, own in names.items()),
        pl.col("status", "adjustment").cast(pl.String),
        pl.col("y").cast(pl.Int32),
        state=pl.int_range(pl.len(), dtype=pl.Int32),
        status_id=pl.col("status").to_physical(),
    )


def question_digests(ledger: Ledger, questions: pl.DataFrame) -> pl.Series:
    """A hash of each question and its ledger rows, by which `diff` finds the few that changed without reading all."""
    digests = questions.drop(ID).hash_rows().to_numpy().copy()
    names = ledger.series.drop("series").hash_rows()
    for rows in ledger.rows.iter_slices(PIECE_ROWS):
        state = rows.select("status", "p", "y", "cutoff", "quoted_at", "bid", "ask", "adjustment")
        np.add.at(digests, rows[ID].to_numpy(), state.with_columns(names.gather(rows["series"])).hash_rows().to_numpy())
    return pl.Series("digest", digests)

"""Inputs that give the answer away: a schedule that is really the close, and prices that are results."""

from dataclasses import replace

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.horizons import Horizon
from oddsaudit.schemas.records import Note
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import CERTAIN, MINUTE
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.statuses import SCORED
from oddsaudit.transforms.times import SECOND, moment

CLOSED_SHARE = 0.01  # of a source's resolved questions; fewer cannot move its figures much
LEAST_OF_EACH_OUTCOME, TIMES_THE_BASE_RATE = 3, 50
# In a small sample, honest forecasts of safe seats also beat the base rate by that much.
SMALL_SAMPLE, LARGEST_MISS = 100, 0.01


def refuse_close_as_schedule(questions: pl.DataFrame, horizons: list[Horizon], study: Study) -> None:
    """Markets close early when the answer is YES, so counting from the close makes a fair one look too low."""
    if all(horizon.anchor in ("closed", "given") for horizon in horizons):
        return
    # People plan for a whole minute, or for its last second.
    is_unplanned = (pl.col("scheduled") % MINUTE).is_between(1, MINUTE - SECOND, "left")
    is_close = is_unplanned & ((pl.col("scheduled") - pl.col("resolved_at")).abs() < SECOND)
    resolved = questions.select("source", "question", "scheduled", "resolved_at").drop_nulls()
    if not resolved.select(is_close.any()).item():
        return
    closes = resolved.filter(is_close, is_close.mean().over("source") > CLOSED_SHARE)
    for source, question, scheduled, _ in closes.head(1).rows():
        raise AuditError(
            f"Source '{study.sources[source].name}': `scheduled` is really the close. For "
            f"{(closes['source'] == source).sum():,} of its questions it is the very second of `resolved_at`, as for "
            f"'{question}' at {moment(scheduled):%Y-%m-%d %H:%M:%S}. A market closes early when the answer is YES, so "
            "a fair one would look biased. Map `scheduled` to the deadline as it was known in advance; or leave it "
            'out and count from the opening, horizons = ["open+7d"]. To repeat a study that counted from the close, '
            'use horizons = ["close-7d"], which gets no verdict.'
        )


def mark_prices_that_are_results(ledger: Ledger, study: Study) -> tuple[Ledger, list[Note]]:
    """Judge each source at each horizon and price rule, with all its forecasters together."""
    judged = [place for place, source in enumerate(study.sources) if not source.prices_are_forecasts]
    miss = (pl.col("p") / CERTAIN - pl.col("y")).abs()
    sums = (
        ledger.rows.lazy()
        .filter(SCORED, pl.col("source").is_in(judged))
        .group_by("series", "source")
        .agg(n=pl.len().cast(pl.Int64), yes=pl.sum("y").cast(pl.Int64), squared=(miss**2).sum(), worst=miss.max())
        .collect()
        .join(ledger.series, on="series")
        .group_by("source", "horizon", "price_rule")
        .agg("series", pl.sum("n", "yes", "squared"), pl.max("worst"))
    )
    n, yes = pl.col("n"), pl.col("yes")
    knew = sums.filter(
        pl.min_horizontal(yes, n - yes) >= LEAST_OF_EACH_OUTCOME,
        pl.col("squared") * TIMES_THE_BASE_RATE < yes * (n - yes) / n,
        (n >= SMALL_SAMPLE) | (pl.col("worst") <= LARGEST_MISS + 0.5 / CERTAIN),
    ).sort(pl.col("series").list.min(), "source")
    notes = [
        Note(
            topic="results_as_prices",
            text=f"At {horizon}, the prices of '{study.sources[source].name}' match the outcomes too well to be "
            f"forecasts (Brier {squared / count:.4f} on {count:,} pairs), so they get no verdict and are not compared.",
        )
        for source, horizon, squared, count in knew.unique(["source", "horizon"], keep="first", maintain_order=True)
        .select("source", "horizon", "squared", "n")
        .rows()
    ]
    return replace(ledger, knew_results=frozenset(series for own in knew["series"] for series in own)), notes

"""The means: bias, overconfidence, Brier and return, and the difference between two prices' Brier scores."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from oddsaudit.schemas.verdicts import BIAS_VERDICTS, CONFIDENCE_VERDICTS, MOSTLY_COVERED, PAIRED_VERDICTS
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate, calculate_intervals, chain, interval_steps
from oddsaudit.warehouse.statistics.samples import Sample, event_sizes, run_starts
from oddsaudit.warehouse.statistics.verdicts import Statistic, examine, with_verdict

IS_OVERROUND = pl.col("covered_share") > MOSTLY_COVERED
SIZES = ("n", "events", "effective_events", "mean_p", "yes_rate")
UNITS = {"bias": "_pp", "overconfidence": "_pp", "brier": "", "return": "_pct"}


def intervals(sample: Sample, *statistics: str) -> pl.DataFrame:
    """A row for each cell with resolved pairs and each statistic."""
    if "return" in statistics and sample.pairs["p"].min() == 0:  # nothing can be bought at a price of 0
        others = [name for name in statistics if name != "return"]
        buyable = intervals(replace(sample, pairs=sample.pairs.filter(pl.col("p") > 0)), "return")
        return pl.concat([intervals(sample, *others), buyable]) if others else buyable
    is_paired = "difference" in statistics
    steps = interval_steps("difference_terms" if is_paired else "bias_terms", *statistics)
    pairs = sample.resolved if is_paired else _with_copies(sample.resolved)
    return calculate_intervals(steps, pairs.drop("^(event|volume)$"), sample.members).with_columns(
        freedom="effective_events"
    )


def _with_copies(pairs: pl.DataFrame) -> pl.DataFrame:
    """Most events have one pair in a bin, and prices repeat. Numbered by price and outcome, such pairs share a row."""
    if not pairs["cluster"].equals(pairs["event"]) or 2 * len(run_starts(pairs, ("pool", "event"))) < len(pairs):
        return pairs.with_columns(are_copies=False)
    is_alone = pl.Series(event_sizes(pairs) == 1) & (pairs["w"] == 1)
    kind = ((pl.col("p") * 2**52).cast(pl.Int64) * 2 + pl.col("y")) * 2 + pl.col("cancels")
    return pairs.with_columns(cluster=pl.when(is_alone).then(kind).otherwise("cluster"), are_copies=is_alone)


def own_intervals(pairs: pl.DataFrame, *steps: str) -> pl.DataFrame:
    """A row for each `pool` of pairs that bring their own terms, or from which a file of SQL makes such pairs."""
    members = "SELECT DISTINCT pool, pool AS cell, false AS per_event FROM pairs"
    made = sql(steps[0]) if steps else "SELECT * FROM given"
    return calculate(chain(pairs=made, members=members, **interval_steps("own_terms", "x")), given=pairs)


def _mean(name: str, words: tuple[str, str], yes_raises: pl.Expr) -> Statistic:
    return Statistic(name, words, lambda sample: intervals(sample, name), yes_raises)


BIAS = _mean("bias", BIAS_VERDICTS, pl.lit(False))
OVERCONFIDENCE = _mean("overconfidence", CONFIDENCE_VERDICTS, pl.col("p") < 0.5)
RETURN = _mean("return", (BIAS_VERDICTS[1], BIAS_VERDICTS[0]), pl.lit(True))
DIFFERENCE = _mean("difference", PAIRED_VERDICTS, pl.col("p") < pl.col("rival"))
JUDGED = {statistic.name: statistic for statistic in (BIAS, OVERCONFIDENCE, RETURN)}


def mean_columns(sample: Sample, found: pl.DataFrame, name: str) -> pl.DataFrame:
    """`cell`, and one statistic of some `intervals` as it is published, with its test if it gets a verdict."""
    tests, unit = found.filter(statistic=f"of_{name}"), UNITS[name]
    scale = 100 if unit else 1
    columns = tests.select(
        "cell",
        (scale * pl.col("estimate")).round(12 if unit else 14).alias(name + unit),
        (pl.col("lo", "hi") * scale).name.map(lambda end: f"{name}_{end}{unit}"),
        (scale * pl.col("standard_error")).alias(f"{name}_se{unit}"),
    )
    return columns.with_columns(examine(sample, JUDGED[name], tests)) if name in JUDGED else columns


def bias_figures(sample: Sample) -> pl.DataFrame:
    """One row for each cell with resolved pairs. `with_bias_verdicts` completes it."""
    found = intervals(sample, *UNITS)
    pairs = sample.pairs.select("pool", "y", "date")
    parts = [calculate(sql("bias"), tally=sample.tally, pairs=pairs, members=sample.members)]
    parts += [mean_columns(sample, found, name) for name in UNITS]
    figures = found.filter(statistic="of_bias").select("cell", *SIZES)
    for part in parts:
        figures = figures.join(part, on="cell", how="left", maintain_order="left")
    settled = {"bias_min_pp": "bias_pp", "bias_max_pp": "bias_pp", "brier_min": "brier", "brier_max": "brier"}
    bounds = (pl.when(pl.col("pending") > 0).then(bound).otherwise(own) for bound, own in settled.items())
    return sample.keyed(figures.with_columns(bounds))


def with_bias_verdicts(figures: pl.DataFrame, family: Sequence[str], look: Sequence[str]) -> pl.DataFrame:
    figures = with_verdict(figures, BIAS, family, look, is_overround=IS_OVERROUND)
    figures = with_verdict(figures, RETURN, family, look, prefix="return_", is_overround=IS_OVERROUND)
    return with_verdict(figures, OVERCONFIDENCE, family, look, prefix="overconfidence_")


def paired_figures(sample: Sample) -> pl.DataFrame:
    """One row for each cell with resolved pairs: `p` against `rival`, equally weighted. `with_verdict` completes it."""
    pairs, found = sample.pairs.select("pool", "p", "rival", "y", "date"), intervals(sample, "difference")
    figures = calculate(sql("comparison"), pairs=pairs, members=sample.members, intervals=found)
    examined = examine(sample, DIFFERENCE, figures.with_columns(freedom="effective_events"))
    return sample.keyed(figures.with_columns(examined))

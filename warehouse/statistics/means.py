"""The means: bias, overconfidence, Brier and return, and the difference between two prices' Brier scores."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from oddsaudit.schemas.verdicts import BIAS_VERDICTS, CONFIDENCE_VERDICTS, MOSTLY_COVERED, PAIRED_VERDICTS
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import (
    calculate,
    calculate_moments,
    chain,
    closing_steps,
    interval_steps,
    summing_steps,
)
from oddsaudit.warehouse.statistics.samples import Sample, event_sizes, run_starts
from oddsaudit.warehouse.statistics.verdicts import RETESTS, Statistic, Sums, examine, with_verdict

IS_OVERROUND = pl.col("covered_share") > MOSTLY_COVERED
SIZES = ("n", "events", "effective_events", "mean_p", "yes_rate")
UNITS = {"bias": "_pp", "overconfidence": "_pp", "brier": "", "return": "_pct"}
MARKS = 2 ** len(RETESTS)


def intervals(sample: Sample, *statistics: str) -> pl.DataFrame:
    """A row for each cell with resolved pairs and each statistic."""
    if sample.is_small:
        queries = ((chain(**steps, **closing_steps()), pairs) for steps, pairs in _to_sum(sample, statistics))
        found = pl.concat(
            calculate(query, pairs=pairs.drop("event"), members=sample.members) for query, pairs in queries
        )
        return found.with_columns(freedom="effective_events")
    moments = [calculate_moments(steps, pairs.drop("event")) for steps, pairs in _to_sum(sample, statistics)]
    return _closed(sample, pl.concat(moments if sample.summed is None else [sample.summed, *moments]))


def first_intervals(sample: Sample, *statistics: str) -> tuple[pl.DataFrame, Sums | None]:
    """The same, with the sums that the retests of a large sample can use again."""
    if sample.is_small or not sample.pairs["cluster"].equals(sample.pairs["event"]):
        return intervals(sample, *statistics), None
    marks, moments, pool = Sums.marks_of(sample.pairs), [], pl.col("pool")
    for steps, pairs in _to_sum(sample, statistics):
        marked = pairs.with_columns(pool * MARKS + pl.Series(marks).gather(pairs["event"])).drop("event")
        moments.append(calculate_moments(steps, marked).with_columns(pool // MARKS, mark=pool % MARKS))
    sums = Sums(marks, pl.concat(moments))
    return _closed(sample, sums.moments.drop("mark")), sums


def _closed(sample: Sample, moments: pl.DataFrame) -> pl.DataFrame:
    found = calculate(chain(**closing_steps()), pool_moments=moments, members=sample.members)
    return found.with_columns(freedom="effective_events")


def _to_sum(sample: Sample, statistics: Sequence[str]) -> Iterator[tuple[dict[str, str], pl.DataFrame]]:
    """The steps that sum some statistics, with the pairs that they read."""
    if "return" in statistics and sample.pairs["p"].min() == 0:  # nothing can be bought at a price of 0
        if others := [name for name in statistics if name != "return"]:
            yield from _to_sum(sample, others)
        yield from _to_sum(replace(sample, pairs=sample.pairs.filter(pl.col("p") > 0)), ["return"])
    elif "difference" in statistics:
        yield summing_steps("difference_terms", *statistics), sample.resolved.drop("^volume$")
    else:
        yield summing_steps("bias_terms", *statistics), _with_copies(sample.resolved.drop("^volume$"))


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


def mean_columns(sample: Sample, found: pl.DataFrame, name: str, sums: Sums | None) -> pl.DataFrame:
    """`cell`, and one statistic of some `intervals` as it is published, with its test if it gets a verdict."""
    tests, unit = found.filter(statistic=f"of_{name}"), UNITS[name]
    scale = 100 if unit else 1
    columns = tests.select(
        "cell",
        (scale * pl.col("estimate")).round(12 if unit else 14).alias(name + unit),
        (pl.col("lo", "hi") * scale).name.map(lambda end: f"{name}_{end}{unit}"),
        (scale * pl.col("standard_error")).alias(f"{name}_se{unit}"),
    )
    return columns.with_columns(examine(sample, JUDGED[name], tests, sums)) if name in JUDGED else columns


def bias_figures(sample: Sample) -> pl.DataFrame:
    """One row for each cell with resolved pairs. `with_bias_verdicts` completes it."""
    found, sums = first_intervals(sample, *UNITS)
    pairs = sample.pairs.select("pool", "y", "date")
    parts = [calculate(sql("bias"), tally=sample.tally, pairs=pairs, members=sample.members)]
    parts += [mean_columns(sample, found, name, sums) for name in UNITS]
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
    pairs = sample.pairs.select("pool", "p", "rival", "y", "date")
    found, sums = first_intervals(sample, "difference")
    figures = calculate(sql("comparison"), pairs=pairs, members=sample.members, intervals=found)
    examined = examine(sample, DIFFERENCE, figures.with_columns(freedom="effective_events"), sums)
    return sample.keyed(figures.with_columns(examined))

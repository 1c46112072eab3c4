"""The means: bias, overconfidence and Brier, and the difference between two prices' Brier scores."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from oddsaudit.schemas.verdicts import BIAS_VERDICTS, CONFIDENCE_VERDICTS, MOSTLY_COVERED, PAIRED_VERDICTS
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate, chain, interval_steps
from oddsaudit.warehouse.statistics.samples import Sample
from oddsaudit.warehouse.statistics.verdicts import Statistic, examine, with_verdict

IS_OVERROUND = pl.col("covered_share") > MOSTLY_COVERED


def _test(terms: str, name: str, sample: Sample) -> pl.DataFrame:
    tests = calculate(chain(**interval_steps(sql(terms), name)), pairs=sample.weighted)
    return tests.with_columns(freedom="effective_events")


BIAS = Statistic("bias", BIAS_VERDICTS, partial(_test, "bias_terms", "bias"), pl.lit(False))
OVERCONFIDENCE = Statistic(
    "overconfidence", CONFIDENCE_VERDICTS, partial(_test, "bias_terms", "overconfidence"), pl.col("p") < 0.5
)
DIFFERENCE = Statistic(
    "difference", PAIRED_VERDICTS, partial(_test, "difference_terms", "difference"), pl.col("p") < pl.col("rival")
)


def bias_figures(sample: Sample) -> pl.DataFrame:
    """One row for each cell with resolved pairs. `with_bias_verdicts` completes it."""
    pairs = sample.weighted.with_columns(has_every_answer=sample.has_every_answer())
    figures = calculate(chain(**interval_steps(sql("bias_terms")), figures=sql("bias")), pairs=pairs)
    tests = figures.with_columns(freedom="effective_events")
    examined = (
        examine(sample, BIAS, tests.with_columns(t="bias_t")),
        examine(sample, OVERCONFIDENCE, tests.with_columns(t="overconfidence_t")),
    )
    return sample.keyed(figures.with_columns(examined))


def with_bias_verdicts(figures: pl.DataFrame, family: Sequence[str], look: Sequence[str]) -> pl.DataFrame:
    figures = with_verdict(figures, BIAS, family, look, is_overround=IS_OVERROUND)
    return with_verdict(figures, OVERCONFIDENCE, family, look, prefix="overconfidence_")


def paired_figures(sample: Sample) -> pl.DataFrame:
    """One row for each cell with resolved pairs: `p` against `rival`. `with_verdict` completes it."""
    query = chain(**interval_steps(sql("difference_terms")), figures=sql("comparison"))
    figures = calculate(query, pairs=sample.weighted)
    examined = examine(sample, DIFFERENCE, figures.with_columns(freedom="effective_events"))
    return sample.keyed(figures.with_columns(examined))

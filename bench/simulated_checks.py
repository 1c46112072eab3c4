"""The product's own statistics, run on simulated markets and counted against the truth."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from scipy.stats import binom
from simulated_markets import TRUE_LINES, Market, deadline_questions, with_late_noes

import oddsaudit
from oddsaudit.schemas.units import CERTAIN, DAY, WEIGHTINGS
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.bias import bias_figures, with_verdicts
from oddsaudit.warehouse.statistics.calculator import calculate
from oddsaudit.warehouse.statistics.calibration import calibration_figures
from oddsaudit.warehouse.statistics.corrections import correction_figures
from oddsaudit.warehouse.statistics.curves import curve_figures

LEAST_COVERAGE, MOST_ALARMS = 0.92, 0.05
# One-sided, and not corrected for the number of regimes, which would make the check easier to pass.
SIGNIFICANCE = 0.01
BINS, SEGMENTS = 10, 40
CALLED_BIASED = pl.col("verdict").is_in(["too_high", "too_low"])


@dataclass(frozen=True)
class Count:
    """In how many runs of a regime an interval held the truth, or, for an `alarm`, a fair market was accused."""

    measure: str
    market: Market
    variant: str
    hits: int
    runs: int
    alarm: bool = False

    @property
    def rate(self) -> float:
        return self.hits / self.runs

    @property
    def falls_short(self) -> bool:
        if self.alarm:
            return binom.sf(self.hits - 1, self.runs, MOST_ALARMS) < SIGNIFICANCE
        return binom.cdf(self.hits, self.runs, LEAST_COVERAGE) < SIGNIFICANCE

    def __str__(self) -> str:
        return f"{self.measure} ({self.market}; {self.variant}): {self.rate:.1%} of {self.runs:,} runs"


def _count(measure: str, market: Market, variant: str, hits: pl.Series, alarm: bool = False) -> list[Count]:
    """A run with no interval claims nothing, and is left out."""
    return [Count(measure, market, variant, hits.sum(), hits.count(), alarm)] if hits.count() else []


def _holds(figures: pl.DataFrame, column: str, truth: float) -> pl.Series:
    return (figures[column.format("lo")] <= truth) & (truth <= figures[column.format("hi")])


def _expected_brier(price: str) -> pl.Expr:
    return (pl.col(price) / CERTAIN - pl.col("chance")) ** 2 + pl.col("chance") * (1 - pl.col("chance"))


def _truth(pairs: pl.DataFrame, expected: pl.Expr, weighting: str) -> float:
    """The mean over all runs' questions, from their true chances. No outcome and no product code enters it."""
    w = {"equal": pl.repeat(1.0, pl.len()), "event": 1 / pl.len().over("event"), "volume": pl.col("volume") / 1e9}
    return pairs.select((w[weighting] * expected).sum() / w[weighting].sum()).item()


def means(market: Market, runs: int) -> list[Count]:
    """Coverage of every mean and bin, and the verdicts on a fair market."""
    pairs, counts = market.draw(runs), []
    bias = 100 * (pl.col("p") / CERTAIN - pl.col("chance"))
    statistics = {
        "bias": ("bias_{}_pp", bias),
        "overconfidence": ("overconfidence_{}_pp", (pl.col("p") - CERTAIN // 2).sign() * bias),
        "Brier": ("brier_{}", _expected_brier("p")),
    }
    figures = with_verdicts(bias_figures(pairs), "cell")
    bins = calibration_figures(pairs, [CERTAIN * edge // BINS for edge in range(BINS + 1)])
    in_bins = pairs.with_columns(bin=pl.col("p") // (CERTAIN // BINS)).partition_by("bin", as_dict=True)
    for weighting in WEIGHTINGS:
        rows = figures.filter(weighting=weighting)
        for name, (column, expected) in statistics.items():
            counts += _count(name, market, weighting, _holds(rows, column, _truth(pairs, expected, weighting)))
        if market.pricing == "fair":
            counts += _count("called biased", market, weighting, rows.select(CALLED_BIASED).to_series(), alarm=True)
        for (number,), inside in sorted(in_bins.items()):
            held = _holds(bins.filter(weighting=weighting, bin=number), "bias_{}_pp", _truth(inside, bias, weighting))
            counts += _count("bins", market, f"{weighting}, bin {number}", held)
    paired = pairs.select("cell", "cluster", "y", p_a="p", p_b="rival", gap=pl.lit(None, pl.Int64))
    truth = _truth(pairs, _expected_brier("p") - _expected_brier("rival"), "equal")
    held = _holds(calculate(sql("comparison"), paired=paired), "brier_diff_{}", truth)
    return counts + _count("paired difference", market, "equal", held)


def rows_as_independent(market: Market, runs: int) -> list[Count]:
    """The control: a fair market's bias, with each row passed off as an event."""
    pairs = market.draw(runs).drop("event").with_row_index("event").with_columns(cluster="event", volume=0)
    held = _holds(bias_figures(pairs).filter(weighting="equal"), "bias_{}_pp", 0)
    return _count("bias, rows taken as independent", market, "equal", held)


def slopes(market: Market, runs: int) -> list[Count]:
    figures, counts = pl.concat(curve_figures(market.draw(runs))["calibration_slope"]), []
    for name, truth in zip(("intercept", "slope"), TRUE_LINES[market.pricing], strict=True):
        for weighting in WEIGHTINGS if f"{name}_lo" in figures.columns else ():
            counts += _count(name, market, weighting, _holds(figures.filter(weighting=weighting), name + "_{}", truth))
    return counts


def segments(market: Market, runs: int) -> list[Count]:
    """How often any of 40 fair segments, each drawn like `market`, is called biased."""
    figures = bias_figures(market.draw(runs * SEGMENTS)).with_columns(run=pl.col("cell") // SEGMENTS)
    accused = with_verdicts(figures, "run").group_by("run", "weighting").agg(CALLED_BIASED.any())
    measure = f"any of {SEGMENTS} segments called biased"
    return [
        count
        for weighting in WEIGHTINGS
        for count in _count(measure, market, weighting, accused.filter(weighting=weighting)["verdict"], alarm=True)
    ]


def late_noes(market: Market, runs: int, share: float, guarded: bool = True) -> list[Count]:
    """Unguarded, the product is not told of the pending questions."""
    pairs = with_late_noes(market.draw(runs), share)
    figures = with_verdicts(bias_figures(pairs if guarded else pairs.drop_nulls("y")), "cell")
    accused = figures.select("weighting", CALLED_BIASED)
    measure = "called biased, NOs pending" if guarded else "called biased, pending NOs dropped"
    return [
        count
        for weighting in WEIGHTINGS
        for count in _count(
            measure, market, f"{weighting}, {share:.0%} late", accused.filter(weighting=weighting)["verdict"], True
        )
    ]


def deadlines(questions: int, runs: int) -> tuple[list[Count], list[Count]]:
    """The whole pipeline as of a day when some deadlines are ahead; and a control that scores whatever has resolved."""
    today, market = datetime(2024, 6, 1, tzinfo=UTC), Market("deadlines", questions, "common")
    table = deadline_questions(runs, questions, int(today.timestamp()) * 1_000_000)
    with TemporaryDirectory() as folder:
        table.write_parquet(Path(folder, "deadlines.parquet"))
        study = Path(folder, "study.toml")
        study.write_text('name = "s"\nhorizons = ["60d"]\n[[sources]]\nname = "m"\npath = "deadlines.parquet"')
        guarded = oddsaudit.run(study, workspace=Path(folder, "workspace"), as_of=today, offline=True).bias
    guarded = guarded.filter(weighting="equal")
    naive = oddsaudit.score(table.filter(pl.col("resolved_at") <= today).select("forecaster", "probability", "outcome"))
    accused, by_naive = (
        rows.select(CALLED_BIASED).to_series() for rows in (guarded, naive.bias.filter(weighting="equal"))
    )
    return (
        _count("called biased, whole pipeline as of a date", market, "equal", accused, alarm=True)
        + _count("bias, whole pipeline as of a date", market, "equal", _holds(guarded, "bias_{}_pp", 0)),
        _count("called biased, early resolvers scored", market, "equal", by_naive, alarm=True),
    )


def corrections(market: Market, runs: int, late_share: float = 0) -> list[Count]:
    """How often either correction is said to help, with one event a day."""
    rows = with_late_noes(market.draw(runs), late_share).with_columns(
        cutoff=pl.col("place") * DAY,
        known_at=(pl.col("place") + 1) * DAY,
        status=pl.when(pl.col("y").is_null()).then(pl.lit("pending")).otherwise(pl.lit("scored")),
    )
    helps = [
        any(result["verdict"].item() == "helps" for result in correction_figures(run, 0)["recalibration"])
        for run in rows.partition_by("cell")
    ]
    measure = "a correction helps" + (", NOs pending" if late_share else "")
    return _count(measure, market, f"{late_share:.0%} late", pl.Series(helps), alarm=True)

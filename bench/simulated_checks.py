"""The product's own statistics, run on simulated markets and counted against the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from scipy.stats import binom
from simulated_markets import TRUE_LINES, Market, deadline_questions, seeded, with_late_noes

import oddsaudit
from oddsaudit.schemas.units import CERTAIN, DAY, HOUR, WEIGHTINGS
from oddsaudit.schemas.verdicts import ALARM_WEALTH, BIAS_VERDICTS
from oddsaudit.warehouse.statistics.calibration import calibration_figures
from oddsaudit.warehouse.statistics.corrections import correction_figures, with_correction_verdicts
from oddsaudit.warehouse.statistics.means import RETURN, bias_figures, paired_figures, with_bias_verdicts
from oddsaudit.warehouse.statistics.monitor import monitor_figures
from oddsaudit.warehouse.statistics.samples import Sample
from oddsaudit.warehouse.statistics.slopes import slope_figures
from oddsaudit.warehouse.statistics.verdicts import with_verdict

LEAST_COVERAGE, MOST_ALARMS = 0.93, 0.07
# One-sided, and not corrected for the number of regimes, which would make the check easier to pass.
SIGNIFICANCE = 0.01
BINS, SEGMENTS = 10, 40
CALLED_BIASED = pl.col("verdict").is_in(BIAS_VERDICTS)
SOUND = {"look_ahead": False, "block_days": 1}


@dataclass(frozen=True)
class Count:
    """In how many runs of a regime an interval held the truth, or, for an `alarm`, a fair market was accused."""

    measure: str
    market: Market
    variant: str
    hits: int
    runs: int
    alarm: bool = False
    width: float | None = None  # the median interval, over 1.96 times twice the estimates' standard deviation
    power: float | None = None  # the share of intervals that exclude zero, where the truth is not zero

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


def sample_of(pairs: pl.DataFrame, weightings: Sequence[str] = ("equal",)) -> Sample:
    sample = Sample.stacked([Sample.of(pairs, "run", [weighting]) for weighting in weightings])
    return replace(sample, cells=sample.cells.with_columns(**SOUND))


def _weightings(market: Market) -> Sequence[str]:
    """Where events are all of one size, weighting by event is equal weighting again."""
    return WEIGHTINGS if market.shape == "uneven" else ("equal", "volume")


def _judged(sample: Sample, together: int = 1) -> pl.DataFrame:
    """Each run is read alone, or so many are read together."""
    figures = bias_figures(sample).with_columns(reading=pl.col("run") // together)
    return with_bias_verdicts(figures, ["reading", "weighting"], ["run"])


def _count(measure: str, market: Market, variant: str, hits: pl.Series, alarm: bool = False) -> list[Count]:
    """A run with no interval claims nothing, and is left out."""
    return [Count(measure, market, variant, hits.sum(), hits.count(), alarm)] if hits.count() else []


def _holds(figures: pl.DataFrame, column: str, truth: float) -> pl.Series:
    return (figures[column.format("lo")] <= truth) & (truth <= figures[column.format("hi")])


def _covered(measure: str, market: Market, variant: str, figures: pl.DataFrame, column: str, truth: float) -> Count:
    [count] = _count(measure, market, variant, _holds(figures, column, truth))
    spread, widths = (
        figures[column.replace("_{}", "")].std(),
        figures[column.format("hi")] - figures[column.format("lo")],
    )
    if spread < 1e-3 * widths.median() or (market.shape, measure, variant) == ("one winner", "bias", "equal"):
        return count  # the overround, which no outcome moves
    has_a_gap = measure != "Brier" and abs(truth) > spread / 2
    power = 1 - _holds(figures, column, 0).mean() if has_a_gap else None
    return replace(count, width=widths.median() / (2 * 1.96 * spread), power=power)


def _alarms(measure: str, market: Market, verdicts: pl.DataFrame, variant: str = "") -> list[Count]:
    by_weighting = verdicts.select("weighting", CALLED_BIASED).partition_by("weighting", as_dict=True)
    return [
        count
        for (weighting,), rows in sorted(by_weighting.items())
        for count in _count(measure, market, weighting + variant, rows["verdict"], alarm=True)
    ]


def _expected_brier(price: str) -> pl.Expr:
    return (pl.col(price) - pl.col("chance")) ** 2 + pl.col("chance") * (1 - pl.col("chance"))


def _truth(pairs: pl.DataFrame, expected: pl.Expr, weighting: str) -> float:
    """The mean over all runs' questions, from their true chances. No outcome and no product code enters it."""
    w = {"equal": pl.repeat(1.0, pl.len()), "event": 1 / pl.len().over("event"), "volume": pl.col("volume")}
    return pairs.select((w[weighting] * expected).sum() / w[weighting].sum()).item()


def means(market: Market, runs: int) -> list[Count]:
    """Coverage of every mean and bin, and the verdicts on a fair market."""
    pairs, counts = market.draw(runs), []
    bias = 100 * (pl.col("p") - pl.col("chance"))
    statistics = {
        "bias": ("bias_{}_pp", bias),
        "overconfidence": ("overconfidence_{}_pp", (pl.col("p") - 0.5).sign() * bias),
        "Brier": ("brier_{}", _expected_brier("p")),
    }
    sample = sample_of(pairs, _weightings(market))
    figures = _judged(sample)
    bins = calibration_figures(sample, [CERTAIN * edge // BINS for edge in range(BINS + 1)])
    in_bins = pairs.with_columns(bin=((pl.col("p") * 1000).round() * BINS // 1000)).partition_by("bin", as_dict=True)
    for weighting in _weightings(market):
        rows = figures.filter(weighting=weighting)
        for name, (column, expected) in statistics.items():
            counts.append(_covered(name, market, weighting, rows, column, _truth(pairs, expected, weighting)))
        for (number,), inside in sorted(in_bins.items()):
            held = _holds(bins.filter(weighting=weighting, bin=number), "bias_{}_pp", _truth(inside, bias, weighting))
            counts += _count("bins", market, f"{weighting}, bin {number:.0f}", held)
    counts += _alarms("called biased", market, figures) if market.pricing == "fair" else []
    paired = pairs.with_columns(rival="other_price", rival_mid="mid")
    truth = _truth(pairs, _expected_brier("p") - _expected_brier("other_price"), "equal")
    figures = paired_figures(sample_of(paired))
    return [*counts, _covered("paired difference", market, "equal", figures, "brier_diff_{}", truth)]


def returns(market: Market, runs: int) -> list[Count]:
    """Coverage of the return, and how often any bin of a fair market is said to gain or lose."""
    pairs = market.draw(runs)
    sample, truth = sample_of(pairs), _truth(pairs, 100 * (pl.col("chance") / pl.col("p") - 1), "equal")
    counts = _count("return", market, "equal", _holds(bias_figures(sample), "return_{}_pct", truth))
    if market.pricing == "fair":
        bins = calibration_figures(sample, [CERTAIN * edge // BINS for edge in range(BINS + 1)])
        worst = with_verdict(bins, RETURN, ["run"], ["bin"]).sort(CALLED_BIASED).unique("run", keep="last")
        counts += _alarms("a bin said to gain or lose", market, worst)
    return counts


def rows_as_independent(market: Market, runs: int) -> list[Count]:
    """The control: a fair market's bias, with each row passed off as an event."""
    pairs = market.draw(runs).drop("event").with_row_index("event").with_columns(cluster="event")
    held = _holds(bias_figures(sample_of(pairs)), "bias_{}_pp", 0)
    return _count("bias, rows taken as independent", market, "equal", held)


def swings(market: Market, runs: int, guarded: bool = True) -> list[Count]:
    """Fair prices whose events share a swing each day. Unguarded, the product is not told the days."""
    pairs = market.draw(runs)
    if not guarded:
        undated = sample_of(pairs.with_columns(event_day=pl.lit(None, pl.Int32)))
        return _alarms("called biased, swings with no dates", market, _judged(undated))
    counts = _alarms("called biased, shared swings", market, _judged(sample_of(pairs)))
    if market.days > 1:
        in_blocks = bias_figures(sample_of(pairs.with_columns(cluster="event_day", cancels=True)))
        counts.append(_covered("bias by blocks, shared swings", market, "equal", in_blocks, "bias_{}_pp", 0))
    return counts


def slopes(market: Market, runs: int) -> list[Count]:
    sample = sample_of(market.draw(runs), _weightings(market))
    figures = slope_figures(sample)
    return [
        count
        for name, truth in zip(("intercept", "slope"), TRUE_LINES[market.pricing], strict=True)
        for weighting in _weightings(market)
        for count in _count(name, market, weighting, _holds(figures.filter(weighting=weighting), name + "_{}", truth))
    ]


def segments(market: Market, runs: int) -> list[Count]:
    """How often any of 40 fair segments, each drawn like `market`, is called biased."""
    figures = _judged(sample_of(market.draw(runs * SEGMENTS), _weightings(market)), together=SEGMENTS)
    worst = figures.sort(CALLED_BIASED).unique(["reading", "weighting"], keep="last")
    return _alarms(f"any of {SEGMENTS} segments called biased", market, worst)


def late_noes(market: Market, runs: int, share: float, guarded: bool = True) -> list[Count]:
    """Unguarded, the product is not told of the pending questions."""
    pairs = with_late_noes(market.draw(runs), share)
    figures = _judged(sample_of(pairs if guarded else pairs.drop_nulls("y"), _weightings(market)))
    measure = "called biased, NOs pending" if guarded else "called biased, pending NOs dropped"
    return _alarms(measure, market, figures, f", {share:.0%} late")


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
    settled = table.filter(pl.col("resolved_at") <= today).select("forecaster", "probability", "outcome")
    naive = oddsaudit.score(settled, independent=True).bias.filter(weighting="equal")
    # The runs stand as forecasters of one study, but each is to be read alone, and with no other doubt.
    accused, by_naive = (rows["p_value"] < 0.05 for rows in (guarded, naive))
    return (
        _count("p under 0.05, whole pipeline as of a date", market, "equal", accused, alarm=True)
        + _count("bias, whole pipeline as of a date", market, "equal", _holds(guarded, "bias_{}_pp", 0)),
        _count("p under 0.05, early resolvers scored", market, "equal", by_naive, alarm=True),
    )


def corrections(market: Market, runs: int, late_share: float = 0) -> list[Count]:
    """How often either correction is said to help, with one event a day."""
    rows = with_late_noes(market.draw(runs), late_share).rename({"run": "series"})
    due = rows.select("series", "event", cutoff=pl.col("place") * DAY, is_priced=True)
    rows = rows.with_columns(known_at=(pl.col("place") + 1) * DAY)
    figures = correction_figures(due, rows, rows.select("series").unique().sort("series").with_columns(**SOUND))
    judged = with_correction_verdicts(figures["recalibration"], ["series"])
    helps = judged.group_by("series").agg((pl.col("verdict") == "helps").any())["verdict"]
    measure = "a correction helps" + (", NOs pending" if late_share else "")
    return _count(measure, market, f"{late_share:.0%} late", helps, alarm=True)


def watched(market: Market, runs: int, lean: float = 0, late: float = 0, age_hours: int = 0, every: int = 1) -> float:
    """The share of runs whose monitor at 1d ever sounds, when it is read `every` so many nights.

    Prices are `lean` too high, and `age_hours` old at the cutoff. The share `late` of NOs take up to 60 days to settle.
    """
    pairs = market.draw(runs)
    random = seeded("watched", market.seed)
    delay = random.integers(1, 60, len(pairs)) * (random.random(len(pairs)) < late) * (1 - pairs["y"].to_numpy())
    due_at = pl.col("event_day").cast(pl.Int64) * DAY
    pairs = pairs.select(
        "event",
        "y",
        series="run",
        p=(pl.col("p") + lean).clip(upper_bound=0.999),
        due_at=due_at,
        priced_at=due_at - DAY - age_hours * HOUR,
        settled_at=due_at + pl.Series(delay) * DAY,
    )
    alarms = 0
    for night in range((market.days - 1) % every, market.days, every):
        known = pairs.filter(pl.col("due_at") <= night * DAY)
        figures = monitor_figures(known.with_columns(pl.when(pl.col("settled_at") <= night * DAY).then("y")))
        if len(sounded := figures.filter(pl.col("wealth") >= ALARM_WEALTH)["series"]):
            alarms, pairs = alarms + len(sounded), pairs.filter(~pl.col("series").is_in(sounded.implode()))
    return alarms / runs

"""Every table of statistics, from a ledger."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

import numpy as np
import polars as pl

from oddsaudit.schemas.errors import CheckError
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import TABLES
from oddsaudit.schemas.units import WEIGHTINGS
from oddsaudit.transforms.caveats import status_counts
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.groups import Groups
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.warehouse.statistics.corrections import with_correction_verdicts
from oddsaudit.warehouse.statistics.jobs import Jobs
from oddsaudit.warehouse.statistics.means import DIFFERENCE, IS_OVERROUND, RETURN, with_bias_verdicts
from oddsaudit.warehouse.statistics.monitor import with_alarms
from oddsaudit.warehouse.statistics.sampling import JOB_ROWS, Pieces, Sampler
from oddsaudit.warehouse.statistics.slopes import SLOPE
from oddsaudit.warehouse.statistics.verdicts import with_verdict
from oddsaudit.warehouse.workers import THREADS, thread_pool

# The rows that are read together. Nobody looks to a control for a finding, so the controls stand apart.
FAMILY = ["horizon", "price_rule", "weighting", "is_control"]
# Tables with one verdict: its statistic, the prefix of its columns, and what makes a row a look of its own.
JUDGED = {
    "calibration": (RETURN, "return_", ["series", "bin"]),
    "calibration_by_segment": (RETURN, "return_", ["series", "segment_id", "bin"]),
    "comparison_calibration": (RETURN, "return_", ["series", "n", "bin"]),
    "calibration_slope": (SLOPE, "", ["series"]),
    "calibration_slope_by_segment": (SLOPE, "", ["series", "look"]),
}

Teller = Callable[[Pieces, Study, Groups], pl.DataFrame]  # puts the figures into words, as the table `findings`


# What the findings tell of, and so what must be worked out whenever they are asked for.
TOLD = (
    *("bias", "bias_by_segment", "bias_across_cycles", "calibration_slope"),
    *("comparison", "skill", "recalibration", "monitor"),
)


def compute_tables(
    ledger: Ledger,
    groups: Groups,
    study: Study,
    tell: Teller,
    weightings: Sequence[str] = WEIGHTINGS,
    tables: Collection[str] = tuple(TABLES),
) -> dict[str, pl.DataFrame]:
    """Those of `tables` that have rows. Equal weights always come. What is left out changes no other row."""
    figures = judged_figures(ledger, groups, study, weightings, {*tables, *TOLD} if "findings" in tables else tables)
    _reconcile(figures)
    if "findings" in tables:
        figures["findings"] = tell(figures, study, groups)
    return {name: finish_table(name, [frame], ledger) for name, frame in figures.items() if name in tables}


def judged_figures(
    ledger: Ledger, groups: Groups, study: Study, weightings: Sequence[str], wanted: Collection[str]
) -> Pieces:
    """The tables that have rows, in no set order, with the working columns that the findings read."""
    counts = status_counts(ledger)
    sampler, pieces = Sampler(ledger, groups, study, counts), defaultdict(list)
    # A job holds a whole series, so where those are long, no more than two run at once.
    is_long = np.diff(ledger.starts).max(initial=0) > JOB_ROWS
    with thread_pool(min(THREADS, 2) if is_long else THREADS) as pool:
        for result in pool.map(lambda job: job(), Jobs(sampler, weightings, wanted)):
            for name, frame in result.items():
                if len(frame):
                    pieces[name].append(frame)
    figures = {name: pl.concat(frames, how="diagonal_relaxed") for name, frames in pieces.items()}
    _judge(figures)
    for name, frame in figures.items():
        if not sampler.has_events and "event" in weightings and "weighting" in TABLES[name].key:
            figures[name] = pl.concat([frame, frame.filter(weighting="equal").with_columns(weighting=pl.lit("event"))])
    return figures | {"status_counts": counts.join(sampler.labels, on="series")}


def _judge(figures: Pieces) -> None:
    """Give each table its verdicts, which need all of its rows."""
    if "bias" not in figures:
        overround = pl.Series(dtype=pl.UInt32)
    else:
        figures["bias"] = with_bias_verdicts(figures["bias"], FAMILY, ["series"])
        figures["sensitivity"] = _sensitivity(figures["bias"])
        overround = figures["bias"].filter(IS_OVERROUND, weighting="equal")["series"]
    if "bias_by_segment" in figures:
        figures["bias_by_segment"] = with_bias_verdicts(figures["bias_by_segment"], FAMILY, ["series", "look"])
    if "comparison_bias" in figures:
        figures["comparison_bias"] = with_bias_verdicts(figures["comparison_bias"], FAMILY, ["series", "n"])
    for name, (statistic, prefix, look) in JUDGED.items():
        if name in figures:
            figures[name] = with_verdict(figures[name], statistic, FAMILY, look, prefix)
    couple = {"first": pl.min_horizontal("series", "series_b"), "second": pl.max_horizontal("series", "series_b")}
    if "comparison" in figures:
        paired = figures["comparison"].with_columns(**couple)
        paired = with_verdict(paired, DIFFERENCE, [*FAMILY, "is_skill"], [*couple, "n"])
        figures["comparison"], figures["skill"] = paired.filter(~pl.col("is_skill")), _skill(paired.filter("is_skill"))
    if "comparison_by_segment" in figures:
        paired = figures["comparison_by_segment"].with_columns(**couple)
        figures["comparison_by_segment"] = with_verdict(paired, DIFFERENCE, FAMILY, [*couple, "look", "n"])
    for name in ("bias_by_segment", "calibration_slope_by_segment", "comparison_by_segment"):
        if name in figures:
            figures[name] = figures[name].with_columns(p_value="holm_p_value")
    if "recalibration" in figures:
        figures["recalibration"] = with_correction_verdicts(figures["recalibration"], ["horizon", "price_rule"])
    if "monitor" in figures:
        is_overround = pl.col("series").is_in(overround.implode())
        figures["monitor"] = with_alarms(figures["monitor"].with_columns(is_overround=is_overround))


def _skill(paired: pl.DataFrame) -> pl.DataFrame:
    names = {"forecaster_a": "forecaster", "forecaster_b": "control", "brier_a": "brier", "brier_b": "brier_control"}
    skill = pl.when(pl.col("brier_control") > 0).then(1 - pl.col("brier") / pl.col("brier_control"))
    return paired.rename(names).with_columns(skill=skill)


def _sensitivity(bias: pl.DataFrame) -> pl.DataFrame:
    same = ("forecaster", "horizon")
    return bias.filter(weighting="equal").with_columns(
        verdict_survives=pl.when(pl.len().over(same) > 1).then(pl.col("verdict").n_unique().over(same) == 1)
    )


def _reconcile(figures: Pieces) -> None:
    scored = figures["status_counts"].filter(status="scored")
    for name in ("bias", "calibration", "bias_by_segment", "calibration_by_segment"):
        if name in figures:
            equal = figures[name].filter(weighting="equal")
            pairs = (scored.filter("is_main") if name == "calibration_by_segment" else scored)["rows"].sum()
            if equal["n"].sum() != pairs * (equal["split"].n_unique() if "split" in equal.columns else 1):
                raise CheckError(f"the table {name}", f"its pairs do not add up to the ledger's {pairs:,}")

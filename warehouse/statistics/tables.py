"""Every table of statistics, from a ledger."""

from collections import defaultdict
from collections.abc import Callable

import polars as pl

from oddsaudit.schemas.errors import CheckError
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.tables import TABLES
from oddsaudit.transforms.caveats import status_counts
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.groups import Groups
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.warehouse.statistics.corrections import with_correction_verdicts
from oddsaudit.warehouse.statistics.curves import SLOPE
from oddsaudit.warehouse.statistics.jobs import Jobs, Pieces
from oddsaudit.warehouse.statistics.means import DIFFERENCE, IS_OVERROUND, with_bias_verdicts
from oddsaudit.warehouse.statistics.monitor import with_alarms
from oddsaudit.warehouse.statistics.verdicts import with_verdict
from oddsaudit.warehouse.workers import thread_pool

# The rows that are read together. Nobody looks to a control for a finding, so the controls stand apart.
FAMILY = ["horizon", "price_rule", "weighting", "is_control"]


Teller = Callable[[Pieces, Study, Groups], pl.DataFrame]  # puts the figures into words, as the table `findings`


def compute_tables(ledger: Ledger, groups: Groups, study: Study, tell: Teller) -> dict[str, pl.DataFrame]:
    figures = judged_figures(ledger, groups, study)
    figures["findings"] = tell(figures, study, groups)
    tables = {name: finish_table(name, [frame], ledger) for name, frame in figures.items()}
    _reconcile(tables)
    return tables


def judged_figures(ledger: Ledger, groups: Groups, study: Study) -> Pieces:
    """The tables that have rows, in no set order, with the working columns that the findings read."""
    counts = status_counts(ledger)
    jobs, pieces = Jobs(ledger, groups, study, counts), defaultdict(list)
    with thread_pool() as pool:
        for result in pool.map(lambda job: job(), jobs):
            for name, frame in result.items():
                if len(frame):
                    pieces[name].append(frame)
    figures = {name: pl.concat(frames, how="diagonal_relaxed") for name, frames in pieces.items()}
    _judge(figures)
    for name, frame in figures.items():
        if "event" not in jobs.weightings and "weighting" in TABLES[name].key:
            figures[name] = pl.concat([frame, frame.filter(weighting="equal").with_columns(weighting=pl.lit("event"))])
    return figures | {"status_counts": counts.join(jobs.labels, on="series")}


def _judge(figures: Pieces) -> None:
    """Give each table its verdicts, which need all of its rows."""
    if "bias" not in figures:
        overround = pl.Series(dtype=pl.UInt32)
    else:
        figures["bias"] = with_bias_verdicts(figures["bias"], FAMILY, ["series"])
        figures["sensitivity"] = _sensitivity(figures["bias"])
        figures["calibration_slope"] = with_verdict(figures["calibration_slope"], SLOPE, FAMILY, ["series"])
        overround = figures["bias"].filter(IS_OVERROUND, weighting="equal")["series"]
    if "bias_by_segment" in figures:
        segments = with_bias_verdicts(figures["bias_by_segment"], FAMILY, ["series", "look"])
        figures["bias_by_segment"] = segments.with_columns(p_value="holm_p_value")
    if "comparison_bias" in figures:
        figures["comparison_bias"] = with_bias_verdicts(figures["comparison_bias"], FAMILY, ["series", "n"])
    if "comparison" in figures:
        couple = {"first": pl.min_horizontal("series", "series_b"), "second": pl.max_horizontal("series", "series_b")}
        paired = figures["comparison"].with_columns(**couple)
        paired = with_verdict(paired, DIFFERENCE, [*FAMILY, "is_skill"], [*couple, "n"])
        figures["comparison"], figures["skill"] = paired.filter(~pl.col("is_skill")), _skill(paired.filter("is_skill"))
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


def _reconcile(tables: dict[str, pl.DataFrame]) -> None:
    scored = tables["status_counts"].filter(status="scored")["rows"].sum()
    for name in ("bias", "calibration", "bias_by_segment", "calibration_by_segment"):
        if name in tables:
            equal = tables[name].filter(weighting="equal")
            splits = equal["split"].n_unique() if "split" in equal.columns else 1
            if equal["n"].sum() != scored * splits:
                raise CheckError(f"the table {name}", f"its pairs do not add up to the ledger's {scored:,}")

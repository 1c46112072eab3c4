"""Bias within segments: by side, by cycle, by any other column, and over time."""

from collections.abc import Iterator

from oddsaudit.report import plots, words
from oddsaudit.report.audit import Audit, among, grouped, names
from oddsaudit.report.blocks import (
    MOST_TABLE_ROWS,
    Block,
    Columns,
    Fold,
    Gallery,
    Heading,
    folded_if_long,
    left_out,
    tabulate,
)
from oddsaudit.report.comparing import FIELD
from oddsaudit.report.words import Row
from oddsaudit.schemas.units import PERIODS
from oddsaudit.transforms.groups import BLANK

MOST_SPLITS, MOST_PLOTTED, MOST_CYCLE_ROWS, MOST_PANELS, MOST_PERIODS = 8, 30, 60, 12, 36
HOLM = (
    "Verdicts are corrected for the number of segments looked at (Holm) and intervals are not, "
    "so an interval can exclude zero where the verdict is in doubt."
)


def _leading_splits(audit: Audit) -> list[str]:
    """Those that say more than the overall bias, and so come before it."""
    wanted = [audit.split_by("cycle", "side"), audit.split_by("side") if audit.covering and not audit.cycles else None]
    return [split for split in wanted if split]


def side_blocks(audit: Audit) -> Iterator[Block]:
    for split in _leading_splits(audit):
        yield from _split(audit, split, MOST_CYCLE_ROWS if " | " in split else MOST_PLOTTED)
    if audit.cycles:
        yield Heading("The range across cycles")
        figures: Columns = {
            "Cycles": "cycles",
            "Lowest bias, points": lambda row: f"{words.points(row['lowest_bias_pp'])} in {row['lowest_cycle']}",
            "Highest": lambda row: f"{words.points(row['highest_bias_pp'])} in {row['highest_cycle']}",
        }
        table = tabulate(audit.cycles, {"Forecaster": "forecaster", "Side": "side"}, figures, "bias_across_cycles")
        yield folded_if_long("The range for each forecaster and side", table, 20)


def segment_blocks(audit: Audit) -> Iterator[Block]:
    splits = [split for split in audit.splits if split not in _leading_splits(audit)]
    for split in splits[:MOST_SPLITS]:
        yield from _split(audit, split, MOST_PLOTTED)
    if rest := splits[MOST_SPLITS:]:
        yield f"The table bias_by_segment also has the splits by {words.listed(rest, 20)}."


def _split(audit: Audit, split: str, most: int) -> Iterator[Block]:
    by, total = split.replace(" | ", " and "), audit.splits[split]
    rows = audit.segments(split, MOST_TABLE_ROWS)
    is_period = split in PERIODS and any(row["segment"] != BLANK for row in rows)
    if is_period:
        yield from _drift(audit, split)
    else:
        remark = HOLM
        if all(row["days"] in (1, 2) for row in rows):
            remark += " Each segment was due on a day or two, so one shared swing could explain its gap."
        if total > most:
            remark += f" Showing {most} of {total:,}: those with a detected bias first, then the largest samples."
        if audit.cycles and split == "side":
            remark += " This pools the cycles, and describes only these."
        drawn, group, label = rows[:most], "forecaster", "segment"
        if len(names(drawn)) > max(len(names(drawn, "segment")), FIELD):
            group, label = label, group
        drawn.sort(key=lambda row: (row[group], row[label]))
        yield plots.bias_plot(audit, f"bias by {by}", f"Bias by {by}", drawn, label, group, remark)
    if audit.unit_of(split) != audit.unit:
        yield f"Each interval takes the events within its {audit.unit} as independent, and describes it alone."
    if is_period or total > most:
        labels = {"Forecaster": "forecaster", "Segment": "segment"}
        table = tabulate(_in_order(rows), labels, plots.bias_columns(audit.unit_of(split)), "bias_by_segment", total)
        yield Fold(f"Bias by {by} as a table", [table])
    yield _calibration(audit, split, by, _in_order(rows[:MOST_PANELS]))


def _in_order(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row["forecaster"], row["segment"]))


def _drift(audit: Audit, split: str) -> Iterator[Block]:
    drawn = names(sorted(audit.headline, key=lambda row: -row["n"]))[:MOST_PANELS]
    where = f"weighting = 'equal' AND {audit.at_lead} AND {among('split', [split])} AND NOT {among('segment', [BLANK])}"
    periods = names(audit.query(f"SELECT DISTINCT segment FROM bias_by_segment WHERE {where} ORDER BY 1"), "segment")
    latest = periods[-MOST_PERIODS:]
    rows = audit.table("bias_by_segment", where, among("segment", latest), among("forecaster", drawn))
    caption = f"{audit.scope()}. {plots.BIAS_KEY} {HOLM} Periods with no pair are skipped."
    if len(periods) > len(latest) or len(audit.headline) > len(drawn):
        caption += (
            f" Showing the latest {len(latest)} of {len(periods):,} periods, for {len(drawn)} of "
            f"{len(audit.headline):,} forecasters. The table bias_by_segment has them all."
        )
    panels = plots.trend_panels(rows, "bias_pp", "segment", latest, split.capitalize())
    yield from plots.gallery(f"drift by {split}", f"Drift: bias by {split}", caption, panels)


def _calibration(audit: Audit, split: str, by: str, rows: list[Row]) -> Fold:
    where = (among(key, names(rows, key)) for key in ("split", "forecaster", "segment"))
    bins = grouped(
        audit.table("calibration_by_segment", "weighting = 'equal'", audit.at_lead, *where), "forecaster", "segment"
    )
    panels = [
        plots.reliability_panel(
            f"{row['forecaster']}, {row['segment']}", audit.sample(row), bins[row["forecaster"], row["segment"]]
        )
        for row in rows
    ]
    rest = left_out(len(rows), audit.splits[split], "calibration_by_segment")
    caption = f"{audit.scope()}. {plots.RELIABILITY_KEY} {rest}"
    return Fold(f"Calibration by {by}", [Gallery(f"reliability by {by}", f"Reliability by {by}", caption, panels)])

"""From rows of results to the charts and columns that several sections share."""

from collections.abc import Callable, Sequence
from functools import partial

from oddsaudit.report import drawing, words
from oddsaudit.report.audit import Audit, grouped
from oddsaudit.report.blocks import Block, Columns, Fold, Gallery, IntervalPlot, Panel, PlotRow
from oddsaudit.report.words import Row
from oddsaudit.schemas.verdicts import DETECTED, FEWEST_EVENTS

OPEN_PANELS = 6
BIAS_AXIS = "Bias in points (positive: YES too high)"
BIAS_KEY = (
    "Bias is mean(p − y): positive means that YES was priced too high. Lines are 95% intervals, dotted where they "
    "run off the scale. A filled dot is a detected bias; n counts pairs."
)
RELIABILITY_KEY = (
    "Each dot is a bin of prices, with the 95% interval of its YES rate; the bars count each bin's pairs. "
    f"A hollow dot rests on fewer than {FEWEST_EVENTS} independent results. "
    "On the dashed diagonal, prices came true as often as they said. Below it, YES was priced too high."
)


def shown(name: str) -> Callable[[Row], str]:
    """A table's column for a figure with its interval."""
    return partial(words.estimate, name=name)


def rounded(name: str, places: int = 4) -> Callable[[Row], str]:
    return lambda row: words.number(row[name], places)


def verdict(row: Row, prefix: str = "") -> str:
    """Charts are also drawn from the first release's tables, which have fewer verdicts and no doubts."""
    return words.verdict(row.get(f"{prefix}verdict", ""), row.get(f"{prefix}doubt"))


def series_columns(audit: Audit) -> Columns:
    """The forecaster, and the horizon and price rule where the study has several."""
    columns = {"Forecaster": "forecaster"}
    if len(audit.horizons) > 1:
        columns["Horizon"] = "horizon"
    if len(audit.study.price) > 1:
        columns["Price"] = "price_rule"
    return columns


def bias_columns(unit: str) -> Columns:
    return {
        "Pairs": "n",
        f"{unit}s".capitalize(): "events",
        "Bias, points": shown("bias_pp"),
        "Verdict": verdict,
        "Brier": shown("brier"),
    }


def plot_row(row: Row, name: str, label: str, group: str = "", judged: str = "") -> PlotRow:
    prefix = "overconfidence_" if name == "overconfidence_pp" else ""
    return PlotRow(
        group,
        label,
        row[name],
        *words.ends(row, name),
        text=words.estimate(row, name),
        sample=f"{row['n']:,}",
        verdict="" if name == "brier" else judged or verdict(row, prefix),
        is_clear=name == "brier" or row.get(f"{prefix}verdict") in DETECTED,
        sets_scale=row["effective_events"] >= FEWEST_EVENTS,
    )


def bias_plot(
    audit: Audit, name: str, title: str, rows: Sequence[Row], label: str, group: str = "", remark: str = ""
) -> IntervalPlot:
    caption = f"{audit.scope()}; {words.dates(rows)}. {BIAS_KEY} {remark}".strip()
    lines = [plot_row(row, "bias_pp", row[label], row[group] if group else "") for row in rows]
    return IntervalPlot(name, title, BIAS_AXIS, caption, lines)


def reliability_panel(title: str, subtitle: str, bins: Sequence[Row], curve: Sequence[Row] = ()) -> Panel:
    counts = "" if drawing.counts_fit(bins) else "Pairs by bin: " + " · ".join(f"{row['n']:,}" for row in bins)
    return Panel(title, subtitle, drawing.reliability(bins, curve), drawing.RELIABILITY_HEIGHT, counts)


def trend_panels(rows: Sequence[Row], name: str, key: str, labels: Sequence[str], across: str) -> list[Panel]:
    """A panel for each forecaster, all on one scale."""
    lines = {who: [plot_row(row, name, row[key]) for row in own] for who, own in grouped(rows, "forecaster").items()}
    scale = drawing.Scale.over(line for own in lines.values() for line in own)
    up = "Bias (points)" if name == "bias_pp" else "Brier score"
    return [
        Panel(who, "", drawing.trend(own, labels, scale, across, up), drawing.TREND_HEIGHT)
        for who, own in lines.items()
    ]


def gallery(name: str, title: str, caption: str, panels: Sequence[Panel]) -> list[Block]:
    """The first panels in view, and the rest folded."""
    blocks: list[Block] = [Gallery(name, title, caption, panels[:OPEN_PANELS])]
    if rest := panels[OPEN_PANELS:]:
        blocks.append(Fold(f"{title}: {len(rest)} more", [Gallery(name, title, caption, rest)]))
    return blocks

"""Accuracy at each horizon. A line joins only figures that are on the same questions."""

from collections.abc import Iterator
from dataclasses import replace

from oddsaudit.report import drawing, words
from oddsaudit.report.audit import Audit, View, among, grouped, names, spread
from oddsaudit.report.blocks import Block, Gallery, Panel, Plot, PlotRow, folded, left_out, plot_row
from oddsaudit.report.words import Row
from oddsaudit.schemas.horizons import GIVEN, latest_first

MOST_PANELS, MOST_LINES, MOST_HORIZONS, MOST_POINTS = 9, 6, 45, 240
UP = "Error (Brier score)"


def _most_horizons(lines: int) -> int:
    return max(3, min(MOST_HORIZONS, MOST_POINTS // max(lines, 1)))


def _read(audit: Audit, table: str, view: View, lines: int, *conditions: str) -> tuple[list[Row], list[str]]:
    """A table's rows at the horizons that are drawn, and those horizons, earliest first."""
    horizons = spread([label for label in latest_first(audit.horizons)[::-1] if label != GIVEN], _most_horizons(lines))
    if len(horizons) < 2 or table not in audit.tables:
        return [], []
    where = (audit.of_cast(table), among("horizon", horizons), among("price_rule", [view.price_rule]), *conditions)
    rows = audit.table(table, *where)
    present = set(names(rows, "horizon"))
    horizons = [label for label in horizons if label in present]
    return sorted(rows, key=lambda row: horizons.index(row["horizon"])), horizons


def _lines(audit: Audit, rows: list[Row]) -> dict[str, list[PlotRow]]:
    own = grouped(rows, "forecaster")
    return {
        who: [plot_row(audit, row, "brier", words.brief(row["horizon"]), verdict="") for row in own[who]]
        for who in sorted(own, key=lambda who: audit.places.get(who, 0))
        if len(own[who]) > 1
    }


def _on_fixed_questions(audit: Audit, view: View) -> Iterator[Gallery]:
    if not (fixed := [one.name for one in audit.study.comparisons if one.every_horizon][:MOST_PANELS]):
        return
    count = sum(min(len(one.forecasters), MOST_LINES) for one in audit.study.comparisons if one.name in fixed)
    rows, horizons = _read(audit, "comparison_bias", view, count, among("comparison", fixed))
    sets = {
        name: (own[0], dict([*_lines(audit, own).items()][:MOST_LINES]))
        for name, own in grouped(rows, "comparison").items()
    }
    if not (points := [point for _, lines in sets.values() for line in lines.values() for point in line]):
        return
    scale, panels, labels = drawing.Scale.over(points, 0), [], [*map(words.brief, horizons)]
    for name in fixed:
        if name in sets and (lines := sets[name][1]):
            told = [[replace(point, group=f"{audit.label(who)}, ") for point in line] for who, line in lines.items()]
            title, sample = words.shortened(name[:1].upper() + name[1:], 80), f"the same {audit.sample(sets[name][0])}"
            panels.append(Panel(title, sample, drawing.trend(told, labels, scale, UP, True), drawing.TREND_HEIGHT))
    drawn = dict.fromkeys(who for _, lines in sets.values() for who in lines)
    legend = [(drawing.symbol("line", audit.colour(who)), audit.label(who)) for who in drawn]
    title = "Error on the same questions, as the result neared"
    yield Gallery("brier on fixed questions", title, panels, legend + drawing.key_of(points, scale))


def _on_all_questions(audit: Audit, view: View) -> Iterator[Gallery]:
    drawn = [audit.focus] if audit.focus else audit.forecasters[:MOST_PANELS]
    rows, horizons = _read(audit, "bias", view, len(drawn), among("forecaster", drawn))
    if not (lines := _lines(audit, rows)):
        return
    points = [point for line in lines.values() for point in line]
    scale, labels = drawing.Scale.over(points, 0), [*map(words.brief, horizons)]
    panels = [drawing.trend_panel(audit.label(who), line, labels, scale, UP) for who, line in lines.items()]
    caption = "The points are not joined: each forecaster and horizon has its own questions, some harder than others. "
    caption += left_out(_most_horizons(len(drawn)), len(audit.horizons), "bias") or left_out(
        MOST_PANELS, len(audit.everyone), "bias"
    )
    legend = drawing.key_of(points, scale)
    yield Gallery("brier across horizons", "Error on all that each had priced by then", panels, legend, caption)


def accuracy_over_time(audit: Audit, view: View) -> Iterator[Gallery]:
    yield from _on_fixed_questions(audit, view)
    yield from _on_all_questions(audit, view)


def averages(audit: Audit, view: View) -> Iterator[Plot]:
    if "average_brier" not in audit.tables:
        return
    rows = audit.table("average_brier", audit.of_cast("average_brier"), among("price_rule", [view.price_rule]))
    if rows := sorted(rows, key=lambda row: row["horizon"])[:MOST_HORIZONS]:
        spans = {label: "From " + " to ".join(map(words.brief, label.split(".."))) for label in names(rows, "horizon")}
        drawn = [plot_row(audit, row, "brier", group=spans[row["horizon"]], verdict="") for row in rows]
        caption = "Each question’s mean error over the span, then the mean of those. Each is on its own questions."
        yield Plot(
            "average brier",
            "Error averaged over time",
            drawn,
            ("less error", "more error", "Brier score"),
            caption,
            None,
            10,
        )


def over_time_blocks(audit: Audit, view: View) -> Iterator[Block]:
    galleries = list(accuracy_over_time(audit, view))
    yield from galleries[:1]
    yield from folded("On all questions", galleries[1:])
    yield from folded("One score over all those days", [*averages(audit, view)])

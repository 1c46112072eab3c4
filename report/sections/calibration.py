"""Whether the chances meant what they said: reliability, overconfidence, the slope and corrections."""

from collections.abc import Iterator, Sequence

from oddsaudit.report import drawing, words
from oddsaudit.report.audit import Audit, View, among, grouped
from oddsaudit.report.blocks import Block, Columns, Gallery, Panel, Plot, folded, left_out, plot_row, ranged, tabulate
from oddsaudit.report.words import Row
from oddsaudit.warehouse.statistics.consistency import consistency_bands

MOST_PANELS, MOST_RETURNS, MOST_DOTS, OPEN_ROWS = 12, 10, 300, 10
LEGEND = [
    (drawing.symbol("plain"), "a group of similar forecasts"),
    (drawing.symbol("diagonal"), "perfect"),
    (drawing.symbol("band"), "where right prices would land 19 times in 20"),
    (drawing.symbol("curve"), "best-fitting rising line"),
]


def paneled(audit: Audit) -> list[str]:
    """The forecasters that get a panel."""
    room = min(MOST_PANELS, max(1, MOST_DOTS // (len(audit.study.bin_edges()) - 1)))
    return [audit.focus] if audit.focus else audit.forecasters[:room]


def _bins(audit: Audit, view: View) -> list[Row]:
    return audit.rows("calibration", view, f"{among('forecaster', paneled(audit))} AND n > 0")


def diagram(audit: Audit, title: str, row: Row, bins: list[Row], curve: Sequence[Row] = ()) -> Panel:
    """`row` is from a table of bias, and `bins` are those of its bins that have pairs."""
    trials = [one["effective_events"] or one["events"] for one in bins]  # 0.1.0 stored only the latter
    bands = consistency_bands([one["mean_p"] for one in bins], trials)
    drawn = drawing.reliability(bins, bands, curve, audit.colour(row["forecaster"]))
    return Panel(title, audit.sample(row), drawn, drawing.RELIABILITY_HEIGHT, audit.who(row["forecaster"]))


def reliability(audit: Audit, view: View) -> Iterator[Gallery]:
    bins = grouped(_bins(audit, view), "forecaster")
    curves = grouped(audit.rows("reliability_curve", view, among("forecaster", paneled(audit))), "forecaster")
    panels = [
        diagram(audit, audit.label(who), row, bins[who], curves.get(who, []))
        for row in sorted(audit.rows("bias", view), key=lambda row: audit.places.get(row["forecaster"], 0))
        if (who := row["forecaster"]) in bins
    ]
    caption = "A square below the diagonal happened less often than forecast. Inside its bar, luck can explain that. "
    if audit.study.cluster != "event":
        caption += f"Each {audit.study.cluster} counts as one result. "
    caption += left_out(len(paneled(audit)), len(audit.everyone), "calibration")
    if panels:
        yield Gallery("reliability", "What was forecast, and what happened", panels, LEGEND, caption)


def overconfidence(audit: Audit, view: View) -> Iterator[Plot]:
    if rows := audit.rows("bias", view):
        rows = sorted(rows, key=lambda row: -abs(row["overconfidence_pp"]) * audit.is_field)
        drawn = [plot_row(audit, row, "overconfidence_pp", verdict="overconfidence_verdict") for row in rows]
        caption = "The chance given to favourites, less how often they won, in percentage points."
        yield Plot(
            "overconfidence",
            "Confidence in favourites",
            drawn,
            ("too timid", "too sure", "Percentage points"),
            caption,
            0,
            OPEN_ROWS,
        )


def slopes(audit: Audit, view: View) -> Iterator[Plot]:
    if rows := [row for row in audit.rows("calibration_slope", view) if row["slope"] is not None]:
        caption = (
            "Right prices have a slope of 1. Under 1 they were too near 0% and 100%; over 1, too near 50%. "
            "It is a logistic fit of outcomes on prices, which leaves out prices of 0% and 100%."
        )
        drawn = [plot_row(audit, row, "slope") for row in rows]
        yield Plot(
            "slope", "The calibration slope", drawn, ("too sure", "too timid", "Slope"), caption, 1, OPEN_ROWS, 0
        )


def returns(audit: Audit, view: View) -> Iterator[Gallery]:
    def band(row: Row) -> str:
        return f"{100 * row['bin_lo']:.3g}–{100 * row['bin_hi']:.3g}%"

    bins = [row for row in _bins(audit, view) if row.get("return_pct") is not None]
    lines = {
        who: [plot_row(audit, row, "return_pct", band(row), verdict="return_verdict") for row in rows]
        for who, rows in [*grouped(bins, "forecaster").items()][:MOST_RETURNS]
    }
    if points := [point for line in lines.values() for point in line]:
        bands = [*dict.fromkeys(band(row) for row in sorted(bins, key=lambda row: row["bin"]))]
        scale = drawing.Scale.over(points, 0)
        panels = [drawing.trend_panel(audit.label(who), line, bands, scale, "Return, %") for who, line in lines.items()]
        caption = (
            "What the same stake on yes at every price in a band would have gained or lost, before fees, had it been "
            "possible to bet at these prices. A diagnosis, not advice. "
        ) + left_out(len(lines), len(audit.everyone), "calibration") * audit.is_field
        yield Gallery("returns", "The return on a bet, by its price", panels, drawing.key_of(points, scale), caption)


def _corrections(audit: Audit, view: View) -> Iterator[Block]:
    yield "A correction maps each price to a better one. It is learned from earlier questions and tested on later ones."
    columns: Columns = {
        "Method": "method",
        "Result": lambda row: words.reading(row["verdict"], row["doubt"]),
        "Later forecasts": "n",
        "Error before": lambda row: words.number(row["brier_before"]),
        "After": lambda row: words.number(row["brier_after"]),
        "Change (95% interval)": ranged("brier_diff"),
    }
    yield tabulate(audit, audit.rows("recalibration", view, "verdict != 'no_later_data'"), columns, "recalibration", 3)


def calibration_blocks(audit: Audit, view: View) -> Iterator[Block]:
    yield from reliability(audit, view)
    yield from folded("Too sure, or too timid?", [*overconfidence(audit, view), *slopes(audit, view)])
    yield from folded("Did long shots or favourites pay?", [*returns(audit, view)])
    yield from folded("Could the prices be corrected?", [*_corrections(audit, view)])

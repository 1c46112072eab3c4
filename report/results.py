"""The sections on each forecaster's own figures: bias, calibration, horizons, robustness and corrections."""

from collections.abc import Iterator

from oddsaudit.report import plots, words
from oddsaudit.report.audit import Audit, among, grouped, names
from oddsaudit.report.blocks import (
    Block,
    Columns,
    Fold,
    Gallery,
    Heading,
    IntervalPlot,
    Panel,
    folded_if_long,
    left_out,
    tabulate,
)
from oddsaudit.report.comparing import SPLIT_COLUMNS
from oddsaudit.report.segments import HOLM, side_blocks
from oddsaudit.report.words import Row
from oddsaudit.warehouse.statistics.corrections import EVENTS_TO_FIT_ON

MOST_FORECASTERS, OPEN_ROWS = 60, 20
MOST_DOTS = 1500  # in the reliability diagrams of one gallery
MOST_OTHER_PANELS = 24
WHO = {"Forecaster": "forecaster"}
EQUAL = "weighting = 'equal'"


def _largest(rows: list[Row], most: int) -> list[Row]:
    """The rows with most pairs, in their own order."""
    kept = sorted(range(len(rows)), key=lambda place: -rows[place]["n"])[:most]
    return [rows[place] for place in sorted(kept)]


def bias_blocks(audit: Audit) -> Iterator[Block]:
    yield from side_blocks(audit)
    rows = _largest(audit.headline, MOST_FORECASTERS)
    remark = left_out(len(rows), len(audit.headline), "bias")
    if len(rows) > OPEN_ROWS:
        rows.sort(key=lambda row: -row["bias_pp"])
    if len(rows) > 1:
        remark = f"Each forecaster is scored on its own questions. {remark}"
    yield plots.bias_plot(audit, "bias", "Overall bias", rows, "forecaster", remark=remark)
    if audit.overround:
        yield Heading("Overround")
        yield (
            "Where every answer of an event is priced, too much on one answer is offset by too little on another. "
            "What remains in the overall bias is the overround: how far the event's prices sum above 100%."
        )
        figures: Columns = {
            "Events": "events",
            "Questions covered": lambda row: words.percent(row["covered_share"], 0),
            "Mean overround, points": lambda row: words.points(row["overround_pp"]),
            "Range": lambda row: f"{words.points(row['overround_min_pp'])} to {words.points(row['overround_max_pp'])}",
        }
        yield folded_if_long("Overround of each forecaster", tabulate(audit.overround, WHO, figures, "overround"))

    name = "overconfidence_pp"
    plot = IntervalPlot(
        "overconfidence",
        "Overconfidence",
        "Overconfidence in points (positive: too extreme)",
        f"{audit.scope()}; {words.dates(rows)}. Overconfidence is mean(sign(p − ½) · (p − y)): positive means that "
        f"favourites won less often than priced. It finds errors that cancel in the bias. Lines are 95% intervals; "
        f"n counts pairs. {remark}",
        [plots.plot_row(row, name, row["forecaster"]) for row in rows],
    )
    yield Fold("Overconfidence of each forecaster", [plot]) if len(rows) > OPEN_ROWS else plot


def _reliability_panels(audit: Audit, rows: list[Row]) -> list[Panel]:
    where = (EQUAL, audit.at_rule, among("forecaster", names(rows)), among("horizon", names(rows, "horizon")))
    bins, curves = (
        grouped(audit.table(table, *where), "forecaster", "horizon") for table in ("calibration", "reliability_curve")
    )
    return [
        plots.reliability_panel(
            row["forecaster"] + (f", {row['horizon']}" if len(audit.horizons) > 1 else ""),
            audit.sample(row),
            bins[row["forecaster"], row["horizon"]],
            curves[row["forecaster"], row["horizon"]],
        )
        for row in rows
    ]


def calibration_blocks(audit: Audit) -> Iterator[Block]:
    room = MOST_DOTS // (len(audit.study.bin_edges()) - 1)
    key = plots.RELIABILITY_KEY + " The thin rising line is the isotonic fit, which needs no bins."
    rows = _largest(audit.headline, min(room, MOST_FORECASTERS))
    caption = f"{audit.scope()}; {words.dates(rows)}. {key} {left_out(len(rows), len(audit.headline), 'calibration')}"
    yield from plots.gallery("reliability", "Reliability", caption, _reliability_panels(audit, rows))
    if others := [row for row in audit.bias if row["price_rule"] == audit.price_rule and not audit.leads(row)]:
        drawn = others[: min(room, MOST_OTHER_PANELS)]
        caption = f"Price rule: {audit.price_rule}. {key} {left_out(len(drawn), len(others), 'calibration')}"
        panels = _reliability_panels(audit, drawn)
        yield Fold("Reliability at the other horizons", [Gallery("reliability", "Reliability", caption, panels)])
    figures: Columns = {
        "Prices": lambda row: f"{100 * row['bin_lo']:.4g} to {100 * row['bin_hi']:.4g}%",
        "Pairs": "n",
        "Mean price": lambda row: words.percent(row["mean_p"]),
        "Resolved YES": lambda row: words.percent(row["yes_rate"]),
        "Bias, points": plots.shown("bias_pp"),
    }
    yield Fold(
        "The bins as a table", [tabulate(audit.table("calibration", EQUAL, audit.at_lead), WHO, figures, "calibration")]
    )
    yield from _scores(audit)
    yield from _slopes(audit)


def _log_loss(row: Row) -> str:
    misses = row["certain_misses"]
    return words.number(row["log_loss"]) + (f" ({misses:,} certain miss{'es' * (misses > 1)})" if misses else "")


def _scores(audit: Audit) -> Iterator[Block]:
    yield Heading("What makes up the Brier score")
    yield (
        "Brier is the mean squared error: lower is better, and always saying 50% scores 0.25. It equals miscalibration "
        "(prices that do not mean what they say), less discrimination (telling YES from NO), plus the uncertainty of "
        "the questions themselves. So a forecaster can be better calibrated and still score worse. Log loss is not "
        "clipped: one certain miss, a price of 0% or 100% that was wrong, makes it infinite."
    )
    if len(audit.headline) > 1:
        yield f"{audit.scope()}. Each forecaster is scored on its own questions, so compare them under Comparisons."
    bias = {row["forecaster"]: row for row in audit.headline}
    rows = [{**row, **bias[row["forecaster"]]} for row in audit.table("decomposition", EQUAL, audit.at_lead)]
    figures: Columns = {"Pairs": "n", **SPLIT_COLUMNS, "Brier": plots.shown("brier"), "Log loss": _log_loss}
    rows.sort(key=lambda row: row["brier"] if len(bias) > OPEN_ROWS else 0)
    yield tabulate(rows, WHO, figures, "decomposition", most=MOST_FORECASTERS)


def _slopes(audit: Audit) -> Iterator[Block]:
    yield Heading("Slope and intercept")
    yield (
        "A logistic fit of the outcomes on the prices' log-odds. Calibrated prices have slope 1 and intercept 0. A "
        "slope under 1 means prices too extreme; an intercept under 0, YES priced too high. A dash means that no "
        "finite fit exists. Prices of 0% and 100% have no log-odds, and are left out."
    )
    figures: Columns = {
        "Pairs": "n",
        "Left out": "certain",
        "Slope": plots.shown("slope"),
        "Intercept": plots.shown("intercept"),
        "Verdict": plots.verdict,
    }
    table = tabulate(audit.table("calibration_slope", EQUAL, audit.at_lead), WHO, figures, "calibration_slope")
    yield folded_if_long("Slope and intercept of each forecaster", table)


def horizon_blocks(audit: Audit) -> Iterator[Block]:
    rows = [row for row in audit.bias if row["price_rule"] == audit.price_rule]
    if len(audit.horizons) < 2:
        return
    yield "Each horizon is scored on the questions that it has, so a change between two can come from the questions."
    drawn = names(_largest(rows, len(rows)))[:MOST_OTHER_PANELS]
    remark = f"Price rule: {audit.price_rule}. {left_out(len(drawn), len(names(rows)), 'bias')}"
    rows = [row for row in rows if row["forecaster"] in drawn]
    if audit.covering and (split := audit.split_by("side")):
        side = audit.segments(split, 1, "sum(n) OVER (PARTITION BY segment) DESC")[0]["segment"]
        where = (among("split", [split]), among("segment", [side]), among("forecaster", drawn))
        sided = audit.table("bias_by_segment", EQUAL, audit.at_rule, *where)
        title, caption = f"Bias on the {side} side across horizons", f"{plots.BIAS_KEY} {HOLM} {remark}"
        if sided:
            panels = plots.trend_panels(sided, "bias_pp", "horizon", audit.horizons, "Horizon")
            yield from plots.gallery(title, title, caption, panels)
    for name, title, key in (
        ("bias_pp", "Bias across horizons", plots.BIAS_KEY),
        ("brier", "Brier across horizons", "Lower is better. Lines are 95% intervals, dotted if cut; n counts pairs."),
    ):
        panels = plots.trend_panels(rows, name, "horizon", audit.horizons, "Horizon")
        yield from plots.gallery(title, title, f"{key} {remark}", panels)


def robustness_blocks(audit: Audit) -> Iterator[Block]:
    figures = plots.bias_columns(audit.unit)
    yield Heading("Price rules")
    if len(audit.study.price) == 1:
        yield (
            f"This study reads one price, {audit.price_rule}. To see whether its verdicts survive another, where the "
            'sources have bids and asks, set price = ["last", "mid", "bid", "ask"] and run it again.'
        )
    else:
        rows = [row for row in audit.bias if row["horizon"] == audit.horizon]
        survival = audit.own(audit.table("sensitivity", among("horizon", [audit.horizon])))
        readings = {
            True: "The verdict survives every price rule that has pairs, for",
            False: "The verdict changes with the price rule for",
            None: "Only one price rule has pairs for",
        }
        yield f"Prices {words.when(audit.horizon)}. " + " ".join(
            f"{readings[survives]} {words.listed(names(own))}."
            for survives, own in grouped(survival, "verdict_survives").items()
        )
        table = tabulate(rows, WHO | {"Price": "price_rule"}, figures, "sensitivity")
        yield folded_if_long("Each forecaster under each price rule", table)

    yield Heading("Weightings")
    rows = [row for row in audit.own(audit.every_bias) if audit.leads(row)]
    volume = "volume" in names(rows, "weighting")
    yield (
        f"{audit.scope()}. Elsewhere in this report each pair counts once (equal). Here each event also counts once "
        + (
            "(event), and each pair by what was traded up to its cutoff (volume)."
            if volume
            else "(event). No pair has a volume to weigh by."
        )
    )
    yield folded_if_long(
        "Each forecaster under each weighting", tabulate(rows, WHO | {"Weighting": "weighting"}, figures, "bias")
    )

    if waiting := [row for row in audit.headline if row["pending"]]:
        yield Heading("Pending outcomes")
        yield "YES tends to resolve first. These are the furthest that the pending outcomes could move each figure."
        bounds: Columns = {
            "Pending": "pending",
            "Bias now": lambda row: words.points(row["bias_pp"]),
            "Bias could end at": lambda row: (
                f"{words.points(row['bias_min_pp'])} to {words.points(row['bias_max_pp'])}"
            ),
            "Brier now": plots.rounded("brier"),
            "Brier could end at": lambda row: f"{words.number(row['brier_min'])} to {words.number(row['brier_max'])}",
        }
        yield folded_if_long("Bounds for each forecaster", tabulate(waiting, WHO, bounds, "bias"))
    every = sorted(
        (row for row in audit.every_bias if row["weighting"] == "equal"),
        key=lambda row: row["forecaster"] in audit.study.controls,
    )
    yield Fold(
        "The table of every series, controls included", [tabulate(every, plots.series_columns(audit), figures, "bias")]
    )


def correction_blocks(audit: Audit) -> Iterator[Block]:
    tested = [row for row in audit.corrections if row["verdict"] != "no_later_data"]
    yield (
        "A correction maps a price to a better one. It is fitted only on questions that were due and resolved before "
        "the first price that it is tested on, and no event is on both sides."
    )
    if untested := [row for row in audit.headline if row["forecaster"] not in names(tested)]:
        cause = (
            "the questions were all due on one day, as in one election"
            if all(row["days"] == 1 for row in untested)
            else f"no pair is known to come after {EVENTS_TO_FIT_ON} resolved events"
        )
        whose = f" for {words.listed(names(untested))}" if tested else ""
        yield f"There is no later data to test a correction on{whose}: {cause}. So none is offered."
    if tested:
        figures: Columns = {
            "Later pairs": "n",
            "Brier before → after": lambda r: f"{words.number(r['brier_before'])} → {words.number(r['brier_after'])}",
            "Change in Brier": plots.shown("brier_diff"),
            "Bias before → after": lambda r: (
                f"{words.points(r['bias_before_pp'])} → {words.points(r['bias_after_pp'])}"
            ),
        }
        table = tabulate(tested, {**WHO, "Method": "method", "Verdict": plots.verdict}, figures, "recalibration")
        yield folded_if_long("Each correction's test", table)
        yield f"{audit.scope()}. " + (
            "To apply a correction that helps, take fold 0 of the table recalibration_map and interpolate."
            if "helps" in names(tested, "verdict")
            else "No correction was shown to help."
        )

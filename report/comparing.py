"""Forecasters against each other and against the controls, always on the questions that they share."""

from collections.abc import Iterator
from dataclasses import dataclass

from oddsaudit.report import plots, words
from oddsaudit.report.audit import Audit, among, grouped, names
from oddsaudit.report.blocks import (
    Block,
    Fold,
    Heading,
    IntervalPlot,
    folded_if_long,
    left_out,
    tabulate,
)
from oddsaudit.report.words import Row
from oddsaudit.transforms.comparisons import MOST_TO_COMPARE_ALL

MOST_COMPARISONS, MOST_PLOTTED = 10, 50
FIELD = 6  # with more forecasters, some gap between two of them is sure to look clear by chance
DIFFERENCE_AXIS = "Brier difference (negative: the first is better)"
SPLIT_COLUMNS = {
    "Brier": plots.rounded("brier"),
    "Miscalibration": plots.rounded("miscalibration"),
    "Discrimination": plots.rounded("discrimination"),
    "Uncertainty": plots.rounded("uncertainty"),
}


@dataclass(frozen=True)
class Comparisons:
    every: list[Row]  # each two forecasters, at every horizon
    leading: list[Row]  # at the headline's horizon; for a comparison with no pair there, at its last


def read_comparisons(audit: Audit) -> Comparisons:
    rows = audit.query(
        "SELECT c.*, b.first_date, b.last_date "
        "FROM comparison AS c JOIN comparison_bias AS b USING (comparison, horizon, price_rule) "
        f"WHERE b.forecaster = c.forecaster_a AND b.weighting = 'equal' AND {audit.at_rule} ORDER BY c.rowid"
    )
    controls = audit.study.controls
    rows = [row for row in rows if row["forecaster_a"] not in controls or row["forecaster_b"] not in controls]
    rows.sort(key=lambda row: not _between_forecasters(audit, row))
    leading = []
    for own in grouped(rows, "comparison").values():
        horizons = names(own, "horizon")
        leading += [
            row for row in own if row["horizon"] == (audit.horizon if audit.horizon in horizons else horizons[-1])
        ]
    return Comparisons(rows, leading)


def _between_forecasters(audit: Audit, row: Row) -> bool:
    return not {row["forecaster_a"], row["forecaster_b"]} & audit.study.controls.keys()


def _judged(row: Row) -> str:
    return {"better": "first better", "worse": "second better"}.get(row["verdict"]) or plots.verdict(row)


def _shared(audit: Audit, table: str, row: Row) -> list[Row]:
    where = (among(key, [row[key]]) for key in ("comparison", "horizon", "price_rule"))
    return audit.table(table, "weighting = 'equal'", *where)


def explain_gap(better: Row, worse: Row) -> str:
    """On shared questions uncertainty is the same for both, so a gap in Brier is the sum of two other gaps."""
    sharper = better["discrimination"] - worse["discrimination"]
    truer = worse["miscalibration"] - better["miscalibration"]
    name = words.named(better["forecaster"])
    discrimination, miscalibration = (
        f"{part} {words.number(better[part])} against {words.number(worse[part])}"
        for part in ("discrimination", "miscalibration")
    )
    separates = f"told YES from NO better ({discrimination})"
    calibrated = f"was better calibrated ({miscalibration})"
    cause, rest, other = (
        (separates, truer, "calibration") if sharper >= truer else (calibrated, sharper, "discrimination")
    )
    figures = miscalibration if other == "calibration" else discrimination
    if round(rest, 4) < 0:
        return f"In this sample {name} {cause}, which outweighs its worse {other} ({figures})."
    if round(rest, 4) == 0:
        return f"In this sample the whole gap arises because {name} {cause}; in {other} the two are level."
    share = words.percent(1 - rest / (sharper + truer), 0)
    return f"In this sample {share} of the gap arises because {name} {cause}; the rest is {other} ({figures})."


def gap_explained(audit: Audit, comparisons: Comparisons, finding: Row) -> list[str]:
    """Why a finding's forecaster scored better than its rival, where chance alone does not explain it."""
    if finding["verdict"] in ("not_detected", "too_few_events"):
        return []
    better, worse = finding["forecaster"], finding["rival"]
    row = next(
        row
        for row in comparisons.every
        if {row["forecaster_a"], row["forecaster_b"]} == {better, worse}
        and (row["horizon"], row["n"]) == (finding["horizon"], finding["n"])
    )
    parts = {part["forecaster"]: part for part in _shared(audit, "comparison_decomposition", row)}
    return [explain_gap(parts[better], parts[worse])]


def _pairing(row: Row) -> str:
    return f"{row['forecaster_a']} − {row['forecaster_b']}"


def _plot(audit: Audit, name: str, title: str, rows: list[Row]) -> IntervalPlot:
    scopes = words.listed([audit.scope(horizon) for horizon in names(rows, "horizon")])
    mixed = len(names(rows, "horizon")) > 1
    return IntervalPlot(
        name,
        title,
        DIFFERENCE_AXIS,
        f"{scopes}; {words.dates(rows)}. The first forecaster's Brier score less the second's, on the n questions "
        f"that they share, with its 95% interval. A filled dot is a verdict that survives every doubt. "
        f"{left_out(MOST_PLOTTED, len(rows), 'comparison')}",
        [
            plots.plot_row(row, "brier_diff", _pairing(row) + mixed * f", {row['horizon']}", judged=_judged(row))
            for row in rows[:MOST_PLOTTED]
        ],
    )


def comparison_blocks(audit: Audit, comparisons: Comparisons) -> Iterator[Block]:
    leading = grouped(comparisons.leading, "comparison")
    if leading:
        yield (
            "A comparison uses only the questions that all of its forecasters have scored, and whose outcomes agree. "
            "Its verdicts are corrected for the number of comparisons, and its intervals are not."
        )
    elif len(audit.headline) > 1:
        yield "No two forecasters have scored the same question, so none can be compared."
    for declared in audit.study.comparisons[:MOST_COMPARISONS]:
        if not (rows := leading.get(declared.name)):
            yield f"{declared.name}: {words.listed(declared.forecasters)} share no scored question."
            continue
        kept = ", at every horizon" if declared.every_horizon else ""
        yield _plot(audit, f"comparison {declared.name}", declared.name[:1].upper() + declared.name[1:], rows)
        yield f"{words.listed(declared.forecasters)} share {audit.sample(rows[0])}{kept}."
        bias = {row["forecaster"]: row for row in _shared(audit, "comparison_bias", rows[0])}
        parts = [{**bias[row["forecaster"]], **row} for row in _shared(audit, "comparison_decomposition", rows[0])]
        figures = SPLIT_COLUMNS | {"Bias, points": plots.shown("bias_pp")}
        table = tabulate(parts, {"On these questions": "forecaster"}, figures, "comparison_decomposition")
        yield folded_if_long("Each forecaster on these questions", table)
    if note := left_out(MOST_COMPARISONS, len(audit.study.comparisons), "comparison"):
        yield note
    if leading and not audit.study.comparisons:
        rivals = [row for row in comparisons.leading if _between_forecasters(audit, row)]
        if len(names(audit.every_bias)) > MOST_TO_COMPARE_ALL:
            rivals.sort(key=lambda row: row["brier_diff"])
            yield (
                "With so many forecasters, each is compared only with the controls and with the one that has most "
                "pairs. A study can declare other comparisons."
            )
        yield _plot(audit, "comparisons", "Difference in Brier score", rivals or comparisons.leading)
    if leading:
        yield _every_horizon(audit, comparisons.every)
    yield from _skill(audit)


def _every_horizon(audit: Audit, rows: list[Row]) -> Fold:
    labels = ({"Comparison": "comparison"} if audit.study.comparisons else {}) | {"Forecasters": _pairing}
    figures = {
        "Pairs": lambda row: f"{row['n']:,}",
        "Brier difference": plots.shown("brier_diff"),
        "Verdict": _judged,
        "Hours between quotes: median": plots.rounded("gap_median_hours", 1),
        "Longest": plots.rounded("gap_max_hours", 1),
    }
    table = tabulate(rows, {**labels, "Horizon": "horizon"}, figures, "comparison")
    return Fold("Every comparison at every horizon, with the time between its quotes", [table])


def _skill(audit: Audit) -> Iterator[Block]:
    if rows := audit.table("skill", audit.at_lead):
        yield Heading("Skill against the controls")
        yield f"{audit.scope()}. Skill is 1 − Brier / the control's Brier: 1 is perfect, and 0 is no better."
        figures = {
            "Pairs": lambda row: f"{row['n']:,}",
            "Brier": plots.rounded("brier"),
            "Control's": plots.rounded("brier_control"),
            "Skill": plots.rounded("skill", 2),
            "Brier difference": plots.shown("brier_diff"),
        }
        table = tabulate(rows, {"Forecaster": "forecaster", "Control": "control"}, figures, "skill")
        yield folded_if_long("Skill of each forecaster", table)

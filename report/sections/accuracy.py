"""Who was more accurate than whom, always on the questions that they share, and why."""

from collections.abc import Iterator
from dataclasses import replace

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, View, among, grouped
from oddsaudit.report.blocks import (
    Block,
    Columns,
    Items,
    Plot,
    PlotRow,
    folded,
    left_out,
    plot_row,
    ranged,
    rounded,
    tabulate,
)
from oddsaudit.report.words import Row

MOST_DUELS, OPEN_DUELS, MOST_EXPLAINED = 50, 8, 6
ENDS = ("first did worse", "first did better", "Gap in Brier score")
LEAD = "How much less error the first had, on the questions that both priced."
PARTS: Columns = {
    "Miscalibration": rounded("miscalibration"),
    "Discrimination": rounded("discrimination"),
    "Difficulty": rounded("uncertainty"),
}


def winner_first(row: Row, a: str, b: str, brier_a: str, brier_b: str) -> Row:
    """A paired row as `forecaster`, who scored better, and `rival`. `lead` is by how much."""
    sign = -1 if row["brier_diff"] <= 0 else 1
    ends = [None if end is None else sign * end for end in words.ends(row, "brier_diff")][::sign]
    names, scores = (row[a], row[b])[::-sign], (row[brier_a], row[brier_b])[::-sign]
    return {
        **row,
        **dict(zip(("forecaster", "rival", "brier", "brier_rival"), (*names, *scores), strict=True)),
        "lead": abs(row["brier_diff"]),
        "lead_lo": ends[0],
        "lead_hi": ends[1],
        "verdict": "better" if row["verdict"] == "worse" else row["verdict"],
    }


def turned(comparison: Row) -> Row:
    return winner_first(comparison, "forecaster_a", "forecaster_b", "brier_a", "brier_b")


def _between_forecasters(audit: Audit, view: View) -> list[Row]:
    return [*map(turned, audit.rows("comparison", view))]


def _with_controls(audit: Audit, view: View) -> list[Row]:
    rows = audit.rows("skill", view, among("control", audit.controls))
    return [winner_first(row, "forecaster", "control", "brier", "brier_control") for row in rows]


def duels(audit: Audit, view: View) -> list[Row]:
    """Every test of two, the largest samples first."""
    return sorted([*_between_forecasters(audit, view), *_with_controls(audit, view)], key=lambda row: -row["n"])


def duel_row(audit: Audit, row: Row, group: str = "") -> PlotRow:
    first, second = (words.shortened(row[key], 40) for key in ("forecaster", "rival"))
    drawn = plot_row(audit, row, "lead", f"{first} over {second}", group)
    years = "" if words.years(row) == group else words.years(row)
    return replace(
        drawn,
        who=audit.who(row["forecaster"], row["rival"]),
        tip=f"{words.number(row['brier'])} against {words.number(row['brier_rival'])}: a lead of {drawn.tip}",
        remark=f"{drawn.remark} · {', '.join(filter(None, [words.counted(row['n'], 'question'), years]))}",
    )


def head_to_head(audit: Audit, view: View) -> Iterator[Plot]:
    if not (rows := _between_forecasters(audit, view)):
        return
    declared = {one.name: one for one in audit.study.comparisons}
    if not declared:
        rows.sort(key=lambda row: (row["verdict"] != "better", -row["n"], -row["lead"]))

    def heading(row: Row) -> str:
        if not (one := declared.get(row["comparison"])):
            return ""
        return one.name[:1].upper() + one.name[1:] + ", on the questions priced at every horizon" * one.every_horizon

    caption = f"{LEAD} "
    if audit.is_field and not declared:
        caption += "In a field of over 20, each is tested only against the one with most forecasts. "
    caption += left_out(MOST_DUELS, len(rows), "comparison")
    drawn = [duel_row(audit, row, heading(row)) for row in rows[:MOST_DUELS]]
    yield Plot("comparisons", "Head to head", drawn, ENDS, caption, open_rows=OPEN_DUELS)


def against_controls(audit: Audit, view: View) -> Iterator[Plot]:
    if rows := _with_controls(audit, view):
        caption = "A baseline is a simple rule that any forecaster should beat. "
        drawn = [duel_row(audit, row) for row in rows[:MOST_DUELS]]
        caption += left_out(MOST_DUELS, len(rows), "skill")
        yield Plot("skill", "Against the baselines", drawn, ENDS, caption, open_rows=OPEN_DUELS)


def explain_gap(better: Row, worse: Row) -> str:
    """On shared questions the difficulty is the same for both, so a gap in Brier is the sum of two other gaps."""
    sharper = better["discrimination"] - worse["discrimination"]
    truer = worse["miscalibration"] - better["miscalibration"]
    separates, calibrated = (
        "better told what would happen from what would not",
        "more often gave chances that meant what they said",
    )
    cause, rest, other = (
        (separates, truer, "calibration") if sharper >= truer else (calibrated, sharper, "discrimination")
    )
    opening = f"{words.named(better['forecaster'])} led {words.named(worse['forecaster'])} because it {cause}"
    if round(rest, 4) < 0:
        return f"{opening}, which outweighed its worse {other}."
    if round(rest, 4) == 0:
        return f"{opening}. In {other} the two were level."
    return f"{opening}: that is {words.percent(1 - rest / (sharper + truer), 0)} of the gap, and the rest is {other}."


def _gaps_explained(audit: Audit, view: View) -> Iterator[Items]:
    rows = [row for row in _between_forecasters(audit, view) if row["verdict"] in ("better", "in_doubt")]
    if rows and not audit.is_field:
        parts = grouped(audit.rows("comparison_decomposition", view), "comparison", "forecaster")
        sides = [[parts[row["comparison"], row[key]][0] for key in ("forecaster", "rival")] for row in rows]
        yield Items([explain_gap(*two) for two in sides[:MOST_EXPLAINED]])


def _log_loss(row: Row) -> str:
    misses = row["certain_misses"]
    return words.number(row["log_loss"]) + (f" ({misses:,} certain miss{'es' * (misses > 1)})" if misses else "")


def _own_scores(audit: Audit, view: View) -> Iterator[Block]:
    yield from _gaps_explained(audit, view)
    yield (
        "Error is miscalibration (chances that do not mean what they say), less discrimination (telling what will "
        "happen from what will not), plus the difficulty of the questions. Log loss is another score, which one wrong "
        "0% or 100% makes infinite. Here each forecaster is on its own questions, so the rows are no ranking."
    )
    parts = {row["forecaster"]: row for row in audit.rows("decomposition", view)}
    rows = [{**parts[row["forecaster"]], **row} for row in audit.rows("bias", view)]
    columns: Columns = {"Questions": "n", "Error (95% interval)": ranged("brier"), **PARTS, "Log loss": _log_loss}
    yield tabulate(audit, rows, columns, "decomposition")


def _event_scores(audit: Audit, view: View) -> Iterator[Block]:
    rows, noun = audit.rows("event_scores", view), audit.study.event_noun
    columns: Columns = {
        words.plural(noun).capitalize(): "events",
        "Error (95% interval)": ranged("brier"),
        "Log loss": rounded("log_loss"),
    }
    yield f"Here each {noun} counts once, and the errors of all its answers are added up: from 0, perfect, to 2."
    if any(row["rps"] is not None for row in rows):
        yield "The ranked score is for answers that have an order: it counts a near miss as less wrong."
        columns = {**columns, "Ranked score (95% interval)": ranged("rps")}
    yield tabulate(audit, rows, columns, "event_scores")


def accuracy_blocks(audit: Audit, view: View, by_cycle: list[Plot]) -> Iterator[Block]:
    """`by_cycle` is the head to head within each cycle, which says more than the cycles pooled."""
    rivals, baselines = list(head_to_head(audit, view)), list(against_controls(audit, view))
    if audit.is_field:
        yield from folded("Head to head", rivals)
    elif by_cycle:
        yield from by_cycle
        yield from folded("All cycles together", rivals)
    else:
        yield from rivals or baselines
    if rivals or audit.is_field:
        yield from folded("Against the baselines", baselines)
    yield from folded("What makes up each forecaster’s error", [*_own_scores(audit, view)])
    yield from folded(f"Scores for each {audit.study.event_noun} as a whole", [*_event_scores(audit, view)])

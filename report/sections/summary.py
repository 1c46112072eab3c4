"""The table `findings`, each sentence with a small picture of its figure."""

from dataclasses import replace

from oddsaudit.report import markup, words
from oddsaudit.report.audit import Audit
from oddsaudit.report.blocks import Plot, PlotRow, plot_row
from oddsaudit.report.sections import leans, segments
from oddsaudit.report.words import Row

LONGEST_FINDING, OPEN_FINDINGS, MOST_ROWS = 900, 5, 6
SWING = "A swing is one surprise that moves many results at once, as when all the polls miss the same way."
ENDS = {
    "bias_pp": ("too low", "too high", "Percentage points"),
    "overconfidence_pp": ("too timid", "too sure", "Percentage points"),
    "slope": ("too sure", "too timid", "Slope"),
}


def _own_figure(audit: Audit, finding: Row) -> Plot:
    figure, (low, high), sign = finding["figure"], (finding["lo"], finding["hi"]), 1
    ends = ENDS.get(figure, ("did worse", "did better", "Gap in Brier score"))
    if figure == "brier_diff":  # drawn as the lead of the better one
        figure, sign, (low, high) = "lead", -1, (high and -high, low and -low)
    row = {
        **finding,
        figure: sign * finding["estimate"],
        **dict(zip(words.end_columns(figure), (low, high), strict=True)),
    }
    row["split"] = row["split"] or ""
    drawn = plot_row(audit, row, figure, "Corrected" if finding["kind"] == "correction" else "")
    return Plot("", "", [drawn], ends, reference=int(figure == "slope"))


def _shared_figure(audit: Audit, finding: Row) -> list[PlotRow]:
    """For a sentence on several forecasters or cycles."""
    if finding["kind"] == "cycles":
        rows = [row for row in leans.side_rows(audit, audit.lead) if leans.side_of(row) == finding["segment"]]
        rows = [row for row in rows if row["forecaster"] == finding["forecaster"]]
        return [plot_row(audit, row, "bias_pp", leans.cycle_of(row)) for row in rows[-MOST_ROWS:]]
    if finding["split"]:
        rows = segments.bias_rows(audit, audit.lead).get(finding["split"], [])
        rows = [row for row in rows if row["segment"] == finding["segment"]]
    else:
        rows = audit.rows("bias", audit.lead) if finding["figure"] else []
    figure = finding["figure"]
    told = [row for row in rows if words.is_sized_in(finding["text"], row["forecaster"])]
    verdict = "overconfidence_verdict" if figure == "overconfidence_pp" else "verdict"
    return [plot_row(audit, row, figure, verdict=verdict) for row in sorted(told, key=lambda row: -abs(row[figure]))]


def _picture(audit: Audit, finding: Row) -> str:
    if finding["kind"] == "field":  # the scoreboard is its picture
        return ""
    if finding["estimate"] is not None:
        plot = _own_figure(audit, finding)
    elif rows := _shared_figure(audit, finding):
        plot = Plot("", "", rows, ENDS[finding["figure"] or "bias_pp"])
    else:
        return ""
    # The sentence stays whoever is switched off, and so does its picture.
    return markup.plot(replace(plot, rows=[replace(row, who="", remark="") for row in plot.rows]), is_small=True)


def findings_html(audit: Audit) -> str:
    """Claims are in bold. They and the alarms are never folded."""
    firm = [row for row in audit.findings[1:] if row["is_claim"] or row["kind"] == "monitor"]
    findings = [*firm, *(row for row in audit.findings[1:] if row not in firm)]
    items = [
        markup.tag(
            "li",
            markup.paragraph(
                words.shortened(row["text"], LONGEST_FINDING),
                "claim" if row["is_claim"] else "aside" * (row["verdict"] == "overround"),
            )
            + _picture(audit, row),
        )
        for row in findings
    ]
    shown = max(OPEN_FINDINGS, len(firm))
    shown += len(items) == shown + 1
    first, rest = (markup.tag("ul", "".join(some), "findings") for some in (items[:shown], items[shown:]))
    first += markup.paragraph(SWING * any("swing" in row["text"] for row in findings[:shown]), "aside")
    return first + (markup.fold(f"{len(items) - shown} more findings", rest) if items[shown:] else "")

"""The opening: the table `findings`, and what to know before quoting it."""

from collections.abc import Callable, Iterator

from oddsaudit.report import words
from oddsaudit.report.audit import Audit, grouped, names
from oddsaudit.report.blocks import Block, Finding, Heading, Items
from oddsaudit.report.comparing import Comparisons, gap_explained
from oddsaudit.report.words import Row
from oddsaudit.schemas.units import SIGN_CONVENTION, STATUSES


def finding_blocks(audit: Audit, comparisons: Comparisons) -> Iterator[Block]:
    if not audit.headline:
        yield _nothing_scored(audit)
        return
    sample, *found = audit.table("findings")
    yield sample["text"]
    for row in found:
        lines = gap_explained(audit, comparisons, row) if row["kind"] == "comparison" else []
        yield Finding(row["text"], lines) if row["is_claim"] else Finding("", [row["text"], *lines])
    yield Heading("Before you quote these")
    yield Items(list(_cautions(audit)))


def _nothing_scored(audit: Audit) -> Finding:
    fates = grouped(filter(audit.leads, audit.statuses), "status")
    return Finding(
        "No question has been scored yet.",
        [
            f"For {words.counted(sum(row['rows'] for row in fates[status]), 'forecast')}, {meaning}."
            for status, meaning in reversed(STATUSES.items())
            if status in fates
        ],
        f"{audit.scope()}. Figures will appear once priced questions are due and resolved.",
    )


def _cautions(audit: Audit) -> Iterator[str]:
    rows = audit.headline
    yield "A gap is a diagnosis. It is not a cause, and it is not a profitable trade."
    yield SIGN_CONVENTION + " A pair is one price p with its outcome y: 1 for YES and 0 for NO."
    if audit.covering and not (audit.split_by("side") or audit.cycles):
        yield 'Overall bias says little here. Map a side column and add "side" to splits to see more.'
    if len(rows) > 1:
        yield (
            "Outside the comparisons, each forecaster is scored on its own questions, which may not be the others'. "
            "Two different verdicts do not show that two forecasters differ."
        )
    if waiting := [row for row in rows if row["pending"]]:
        row = max(waiting, key=lambda row: row["bias_max_pp"] - row["bias_min_pp"])
        yield (
            f"Outcomes are pending. They matter most for {words.named(row['forecaster'])}, where "
            f"{words.counted(row['pending'], 'question')} could leave the bias anywhere from "
            f"{words.points(row['bias_min_pp'])} to {words.points(row['bias_max_pp'])} points, and Brier from "
            f"{words.number(row['brier_min'])} to {words.number(row['brier_max'])}."
        )
    yield from _fragile(audit)
    if absent := [name for name in names(audit.bias) if name not in names(rows)]:
        yield f"{words.listed(absent)}: no pair at this horizon and price rule. See the table of every series."
    if all(row["days"] == 0 for row in rows):
        yield "The questions have no dates. If they were decided together, one shared swing could explain any gap."
    if audit.notes.get("unchecked"):
        yield "Some look-ahead could not be ruled out. Method lists what could not be checked."


def _fragile(audit: Audit) -> Iterator[str]:
    """The choices on which some forecaster's overall verdict depends."""
    choices: dict[str, Callable[[Row], bool]] = {
        "price rule": lambda row: row["horizon"] == audit.horizon and row["weighting"] == "equal",
        "weighting": audit.leads,
    }
    for choice, varies in choices.items():
        versions = grouped(filter(varies, audit.own(audit.every_bias)), "forecaster")
        if fragile := [who for who, own in versions.items() if len(names(own, "verdict")) > 1]:
            yield f"The verdict on overall bias changes with the {choice} for {words.listed(fragile)}."

"""The opening: a few findings in plain sentences. None says more than its verdict does."""

from collections.abc import Callable, Iterator, Sequence

from oddsaudit.report import words
from oddsaudit.report.audit import DETECTED, Audit, among, clear_sign, grouped, names
from oddsaudit.report.blocks import Block, Finding, Heading, Items
from oddsaudit.report.comparing import FIELD, Comparisons, comparison_findings, could_be_undone
from oddsaudit.report.words import Row
from oddsaudit.schemas.units import SIGN_CONVENTION, STATUSES
from oddsaudit.transforms.groups import BLANK
from oddsaudit.warehouse.statistics.bias import FEWEST_EVENTS

MOST_LINES = 4
MOST_SIDES = 2000
NOTABLE_POINTS = 2  # pending outcomes that could move a bias this far are told beside it


def finding_blocks(audit: Audit, comparisons: Comparisons) -> Iterator[Block]:
    if not audit.headline:
        yield _nothing_scored(audit)
        return
    yield SIGN_CONVENTION + " A pair is one price p with its outcome y: 1 for YES and 0 for NO."
    for find in (_across_cycles, _by_side, _overall, _one_swing, _overconfidence):
        yield from find(audit)
    yield from comparison_findings(audit, comparisons)
    yield from _segments(audit)
    yield from _corrections(audit)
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


def _basis(audit: Audit, rows: Sequence[Row], total: int = 0) -> str:
    more = f" These are {MOST_LINES} of {total:,}, picked for size, and so not typical." if total > MOST_LINES else ""
    return f"{audit.scope()}; {words.dates(rows)}.{more}"


def _who(audit: Audit, forecasters: Sequence[str]) -> str:
    if len(forecasters) > 3:
        return f"{len(forecasters)} of the {len(audit.headline)} forecasters"
    return words.listed(forecasters)


def _clearest_first(rows: Sequence[Row], name: str, is_clear: Callable[[Row], object]) -> list[Row]:
    """The largest clear figure in each direction, then the other clear ones, then the largest samples."""
    ranked = sorted(rows, key=lambda row: (0, -abs(row[name])) if is_clear(row) else (1, -row["n"]))
    extremes = {row[name] > 0: row["forecaster"] for row in reversed(ranked) if is_clear(row)}
    return sorted(ranked, key=lambda row: row["forecaster"] not in extremes.values())


def _bias(audit: Audit, row: Row) -> str:
    reading = {
        "too_high": "too high",
        "too_low": "too low",
        "not_detected": "no bias detected",
        "too_few_events": f"too few {audit.unit}s to tell",
        "awaiting_outcomes": "which pending outcomes could still undo",
    }
    told = f"{audit.stated(row, 'bias_pp')}, {reading[row['verdict']]}"
    if row["bias_max_pp"] - row["bias_min_pp"] < NOTABLE_POINTS:
        return told
    bounds = f"{words.points(row['bias_min_pp'])} to {words.points(row['bias_max_pp'])}"
    return f"{told} ({row['pending']:,} pending could leave it at {bounds})"


def _undetected(audit: Audit, rows: Sequence[Row], what: str) -> str:
    verdicts = {row["verdict"] for row in rows}
    if verdicts == {"too_few_events"}:
        return f"There are too few {audit.unit}s for a verdict on {what}."
    if "awaiting_outcomes" in verdicts:
        return f"A verdict on {what} must wait for pending outcomes."
    return f"No {what} was detected, which does not show that there is none."


def _across_cycles(audit: Audit) -> Iterator[Finding]:
    if not (rows := audit.cycles):
        return
    widest = sorted(rows, key=lambda row: (-row["cycles"], row["side"]))[:MOST_LINES]
    lines = [
        f"{row['forecaster']}, {row['side']} side: from {words.points(row['lowest_bias_pp'])} points in "
        f"{row['lowest_cycle']} to {words.points(row['highest_bias_pp'])} in {row['highest_cycle']}, "
        f"over {row['cycles']} cycles."
        for row in widest
    ]
    lead, remark = "Bias by side, from its lowest cycle to its highest.", "These are ranges, not intervals."
    if (most := widest[0]["cycles"]) < FEWEST_EVENTS:
        lead = "So few cycles allow no pooled verdict on whether a forecaster favours a side."
        remark += f" One election is one swing, so a cycle is one observation, and no forecaster has more than {most}."
    if not audit.split_by("cycle", "side"):
        remark += ' To see each cycle with its interval, add ["cycle", "side"] to splits.'
    whose = [row for row in audit.headline if row["forecaster"] in names(widest)]
    yield Finding(lead, [*lines, remark], _basis(audit, whose))


def _by_side(audit: Audit) -> Iterator[Finding]:
    split = audit.split_by("side")
    if not split or audit.cycles:
        return
    rows = [row for row in audit.segments(split, MOST_SIDES) if row["forecaster"] in audit.covering]
    if not (rows := [row for row in rows if row["segment"] != BLANK]):
        return
    sides = {who: sorted(own[:2], key=lambda row: row["segment"]) for who, own in grouped(rows, "forecaster").items()}
    claims = [
        {
            "forecaster": who,
            "claim": " and ".join(f"the {r['segment']} side {words.VERDICTS[r['verdict']]}" for r in found),
        }
        for who, own in sides.items()
        if (found := [row for row in own if row["verdict"] in DETECTED])
    ]
    leads = [f"{_who(audit, names(same))} priced {claim}." for claim, same in grouped(claims, "claim").items()]
    lines = [
        f"{who}: " + "; ".join(f"{row['segment']} {_bias(audit, row)}" for row in own) + "."
        for who, own in sides.items()
    ]
    lead = " ".join(leads[:2]) or _undetected(audit, rows, "bias by side")
    yield Finding(lead, lines[:MOST_LINES], _basis(audit, rows, len(lines)))


def _overall(audit: Audit) -> Iterator[Finding]:
    told_by_side = audit.covering if audit.split_by("side") or audit.cycles else []
    rows = [row for row in audit.headline if row["forecaster"] not in told_by_side or row["verdict"] in DETECTED]
    if audit.cycles and names(rows, "verdict") == ["too_few_events"]:
        return
    if not (rows := _clearest_first(rows, "bias_pp", lambda row: row["verdict"] in DETECTED)):
        return
    found = grouped((row for row in rows if row["verdict"] in DETECTED), "verdict")
    leads = [f"{_who(audit, names(own))} priced YES {words.VERDICTS[verdict]}." for verdict, own in found.items()]
    lines = [f"{row['forecaster']}: bias {_bias(audit, row)}." for row in rows[:MOST_LINES]]
    what = "overall bias" + (f" in {words.listed(names(rows))}" if told_by_side else "")
    yield Finding(" ".join(leads) or _undetected(audit, rows, what), lines, _basis(audit, rows, len(rows)))


def _one_swing(audit: Audit) -> Iterator[Finding]:
    rows = [row for row in audit.headline if row["days"] in (1, 2)]
    if rows and not (audit.cycles and audit.unit == "cycle"):  # there, the first finding and the intervals say it
        whose = "Each forecaster's events" if len(rows) > 1 else "The events"
        if len(rows) < len(audit.headline):
            whose = f"The events of {words.listed(names(rows))}"
        days = "one day" if all(row["days"] == 1 for row in rows) else "a day or two"
        line = (
            f"{whose} were all due on {days}. Events decided together tend to miss together: one election is one "
            "swing. So a verdict describes this sample, not the forecaster."
        )
        yield Finding("One shared swing could explain any gap here.", [line], is_caution=True)


def _overconfidence(audit: Audit) -> Iterator[Finding]:
    name = "overconfidence_pp"
    rows = [row for row in audit.headline if clear_sign(row, name) and not could_be_undone(row, name)]
    if not (rows := _clearest_first(rows, name, bool)):
        return
    leads = [
        f"Prices were too {manner} for {_who(audit, own)}."
        for manner, sign in (("extreme", 1), ("timid", -1))
        if (own := names(row for row in rows if clear_sign(row, name) == sign))
    ]
    lines = [
        f"{row['forecaster']}: overconfidence {audit.stated(row, name)}, so its favourites won "
        f"{'less' if row[name] > 0 else 'more'} often than it said."
        for row in rows[:MOST_LINES]
    ]
    yield Finding(" ".join(leads), lines, _basis(audit, rows, len(rows)))


def _segments(audit: Audit) -> Iterator[Finding]:
    """Segments whose detected bias is not simply their forecaster's overall one."""
    told_elsewhere = {"side": audit.covering or audit.cycles, "cycle": audit.split_by("cycle", "side")}
    told = [split for split in audit.splits if told_elsewhere.get(audit.role(split))]
    rows = audit.query(
        "SELECT s.*, count(*) OVER () AS total FROM bias_by_segment AS s "
        "JOIN bias AS b USING (forecaster, horizon, price_rule, weighting) "
        f"WHERE weighting = 'equal' AND {audit.at_lead} AND {among('s.verdict', DETECTED)} "
        "AND (s.verdict != b.verdict OR b.bias_pp NOT BETWEEN s.bias_lo_pp AND s.bias_hi_pp) "
        f"AND ({among('s.split', told)}) IS NOT true "
        f"ORDER BY abs(s.bias_pp) DESC, forecaster, s.split, s.segment LIMIT {MOST_LINES}"
    )
    if rows:
        lines = [f"{row['forecaster']}, {words.segment(row)}: {_bias(audit, row)}." for row in rows]
        if any(row["days"] in (1, 2) for row in rows):
            lines.append("Where a segment was due on a day or two, one shared swing could explain its gap.")
        lead = (
            f"In {words.counted(rows[0]['total'], 'segment')} there is a bias that the overall figure does not convey."
        )
        yield Finding(lead, lines, _basis(audit, rows, rows[0]["total"]))


def _corrections(audit: Audit) -> Iterator[Finding]:
    helped = sorted((row for row in audit.corrections if row["verdict"] == "helps"), key=lambda row: row["brier_diff"])
    if rows := [own[0] for own in grouped(helped, "forecaster").values()]:
        lines = [
            f"{row['forecaster']}: the {row['method']} correction took Brier from "
            f"{words.number(row['brier_before'])} to {words.number(row['brier_after'])}, "
            f"a change of {audit.stated(row, 'brier_diff')}."
            for row in rows[:MOST_LINES]
        ]
        lead = f"A correction fitted on earlier questions helped on later ones, for {_who(audit, names(rows))}."
        tested = [row for row in audit.headline if row["forecaster"] in names(rows)]
        basis = (
            f"{audit.scope()}; tested on the later of the {words.dates(tested)}. The better of two methods is shown."
        )
        yield Finding(lead, lines, basis)


def _cautions(audit: Audit) -> Iterator[str]:
    rows = audit.headline
    yield "A gap is a diagnosis. It is not a cause, and it is not a profitable trade."
    if audit.covering:
        mend = (
            "" if audit.split_by("side") or audit.cycles else ' Map a side column and add "side" to splits to see more.'
        )
        yield (
            f"For {_who(audit, audit.covering)}, all or most questions cover every answer of their events. Over "
            f"such events, overall bias is near zero by construction and measures only the overround.{mend}"
        )
    if len(rows) > 1:
        yield (
            "Outside the comparisons, each forecaster is scored on its own questions, which may not be the others'. "
            "Two different verdicts do not show that two forecasters differ."
        )
    if len(rows) > FIELD:
        yield (
            f"Verdicts are not corrected for looking at {len(rows)} forecasters: "
            "up to one fair forecaster in twenty is flagged by chance."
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

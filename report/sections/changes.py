"""What moved since the last version, and why."""

from collections.abc import Iterator

from oddsaudit.report import words
from oddsaudit.report.audit import Audit
from oddsaudit.report.blocks import Block, Fold, Heading, Items
from oddsaudit.schemas.records import Changes, SeriesChange

MOST_CHANGES = 24


def change_blocks(audit: Audit, changes: Changes) -> Iterator[Block]:
    moved = sorted(
        changes.series,
        key=lambda one: (one.forecaster in audit.study.controls, (one.horizon, one.price_rule) != audit.lead),
    )
    who = [
        *dict.fromkeys(
            words.shortened(one.forecaster, 60) for one in moved if one.forecaster not in audit.study.controls
        )
    ]
    yield f"Against version {changes.before}, " + (
        f"the scored forecasts changed{f' for {words.listed(who)}' * bool(who)}."
        if moved
        else "no scored forecast changed."
    )
    details = [block for change in moved[:MOST_CHANGES] for block in _change(audit, change)]
    details += [Items([words.shortened(line, 400) for line in changes.other[:MOST_CHANGES]])] * bool(changes.other)
    if max(len(moved), len(changes.other)) > MOST_CHANGES:
        details.append("The command oddsaudit diff lists every change.")
    if details:
        yield Fold("What moved, and why", details)


def _change(audit: Audit, change: SeriesChange) -> Iterator[Block]:
    bias, brier = " → ".join(map(words.points, change.bias_pp)), " → ".join(words.number(v) for v in change.brier)
    lines = [f"Forecasts {change.n[0]:,} → {change.n[1]:,}; lean {bias} points; error {brier}."]
    for cause in change.causes:
        line = f"{cause.cause[:1].upper()}{cause.cause[1:]}: {words.counted(cause.questions, 'question')}"
        if cause.bias_pp is not None:
            line += f", moving the lean by {words.number(cause.bias_pp, 2, signed=True)}"
            line += f" and the error by {words.number(cause.brier, 4, signed=True)}"
        examples = "; ".join(words.shortened(example, 100) for example in cause.examples[:3])
        lines.append(line + (f" ({examples})." if examples else "."))
    yield Heading(
        f"{audit.label(change.forecaster)}, {words.PRICE_NAMES[change.price_rule]} prices {words.when(change.horizon)}"
    )
    yield Items(lines)

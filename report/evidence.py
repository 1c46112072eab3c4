"""The sections on what the figures rest on: the fate of each question, the quotes, the misses and the changes."""

from collections import Counter
from collections.abc import Iterator

from oddsaudit.report import plots, words
from oddsaudit.report.audit import Audit, among, grouped
from oddsaudit.report.blocks import (
    Block,
    Columns,
    Finding,
    Fold,
    Heading,
    Items,
    Table,
    folded_if_long,
    tabulate,
)
from oddsaudit.report.words import Row
from oddsaudit.schemas.records import Changes, SeriesChange
from oddsaudit.schemas.units import STATUSES

MOST_MISSES, MISSES_READ, LONGEST_TEXT = 8, 600, 700
OPEN_CHANGES, MOST_CHANGES = 4, 60


def coverage_blocks(audit: Audit) -> Iterator[Block]:
    totals: Counter[str] = Counter()
    for row in filter(audit.leads, audit.statuses):
        totals[row["status"]] += row["rows"]
    listed = totals.total()
    yield (
        f"{audit.scope()}. A question is listed once for each forecaster that has any row for it, "
        "and takes the first status that applies. Controls are not counted."
    )
    steps = [("listed", "a forecaster has a row for it", listed)]
    steps += [
        (status, meaning, totals[status])
        for status, meaning in STATUSES.items()
        if totals[status] or status == "scored"
    ]
    rows = [
        [
            status.replace("_", " "),
            meaning,
            ("" if status in ("listed", "scored") else "−") + f"{count:,}",
            words.percent(count / listed),
        ]
        for status, meaning, count in steps
    ]
    yield Table(["Status", "Meaning", "Questions", "Share"], rows, 2)

    seen = {row["status"] for row in audit.statuses}
    series = [
        {
            **own[0],
            **dict.fromkeys(seen, 0),
            **{row["status"]: row["rows"] for row in own},
            "listed": sum(row["rows"] for row in own),
        }
        for own in grouped(audit.statuses, "forecaster", "horizon", "price_rule").values()
    ]
    if len(series) > 1:
        figures = {
            status.replace("_", " ").capitalize(): status for status in ("listed", *STATUSES) if status in series[0]
        }
        table = tabulate(series, plots.series_columns(audit), figures, "status_counts")
        yield folded_if_long("The same for each forecaster, horizon and price rule", table)
    if audit.headline:
        yield from _quotes(audit)


def _quotes(audit: Audit) -> Iterator[Block]:
    yield Heading("Quote age and spread")
    rows = audit.table("quote_quality", audit.at_lead)
    if all(row["age_max_hours"] is None and row["spread_max"] is None for row in rows):
        yield "The scored prices carry no time, bid or ask, so their age and spread are unknown."
        return

    def three(row: Row, keys: str, factor: int) -> str:
        values = [row[key] for key in keys.split()]
        return words.NOTHING if None in values else " / ".join(words.number(factor * value, 1) for value in values)

    yield f"{audit.scope()}. For the scored quotes: the median / the 90th percentile / the most."
    figures: Columns = {
        "Pairs": "n",
        "Age at the cutoff, hours": lambda row: three(row, "age_median_hours age_p90_hours age_max_hours", 1),
        "Spread, points": lambda row: three(row, "spread_median spread_p90 spread_max", 100),
    }
    yield folded_if_long(
        "The quotes of each forecaster", tabulate(rows, {"Forecaster": "forecaster"}, figures, "quote_quality")
    )


def miss_blocks(audit: Audit) -> Iterator[Block]:
    # The ledger can have ten million rows: rank them on a few columns, and read long texts only for those shown.
    worst = audit.query(
        f"SELECT namespace, event, forecaster, question, title, side, rules, note, p, y, adjustment "
        f"FROM ledger WHERE status = 'scored' AND {among('horizon', [audit.horizon])} "
        f"AND {audit.at_rule} AND source IS NOT NULL AND p != y "
        f"ORDER BY round(abs(p - y), 9) DESC, namespace, question, forecaster LIMIT {MISSES_READ}"
    )
    if not (rows := [own[0] for own in grouped(worst, "namespace", "event").values()][:MOST_MISSES]):
        return
    yield (
        f"{audit.scope()}: the prices furthest from their outcomes, one for each event, with ties in order of id. "
        "Even fair prices have big misses, but a misread rule or a wrong outcome shows here first."
    )
    for row in [row for row in rows if abs(row["p"] - row["y"]) > 0.5] or rows[:1]:
        title = row["title"] or row["question"]
        side = f" ({row['side']})" if row["side"] and row["side"] not in title else ""
        adjusted = f" ({row['adjustment']})" if row["adjustment"] else ""
        price = f"{100 * row['p']:.6g}%" if min(row["p"], 1 - row["p"]) < 0.001 else words.percent(row["p"])
        outcome = "YES" if row["y"] else "NO"
        lines = [f"{words.named(row['forecaster'])} priced YES at {price}{adjusted}. It resolved {outcome}."]
        lines += [
            f"{key.capitalize()}: {words.shortened(row[key], LONGEST_TEXT)}" for key in ("rules", "note") if row[key]
        ]
        basis = f"Question {words.shortened(row['question'], 200)}" if row["title"] else ""
        yield Finding(words.shortened(title, 300) + side, lines, basis)


def change_blocks(audit: Audit, changes: Changes) -> Iterator[Block]:
    moved = sorted(
        changes.series,
        key=lambda one: (one.forecaster in audit.study.controls, not audit.leads(dict(one))),
    )
    yield f"Against version {changes.before}, " + (
        f"the pairs changed in {len(moved):,} series (a forecaster at one horizon and price rule)."
        if moved
        else "no pair changed."
    )
    yield from map(_change, moved[:OPEN_CHANGES])
    if rest := moved[OPEN_CHANGES:MOST_CHANGES]:
        yield Fold(f"{len(rest)} more series", [*map(_change, rest)])
    if changes.other:
        yield Items(changes.other[:MOST_CHANGES])
    if max(len(moved), len(changes.other)) > MOST_CHANGES:
        yield "The command oddsaudit diff lists every change."


def _change(change: SeriesChange) -> Finding:
    bias, brier = " → ".join(map(words.points, change.bias_pp)), " → ".join(words.number(v) for v in change.brier)
    lines = [f"Pairs {change.n[0]:,} → {change.n[1]:,}; bias {bias} points; Brier {brier}."]
    for cause in change.causes:
        line = f"{cause.cause[:1].upper()}{cause.cause[1:]}: {words.counted(cause.questions, 'question')}"
        if cause.bias_pp is not None:
            line += f", moving bias by {words.number(cause.bias_pp, 2, signed=True)}"
            line += f" and Brier by {words.number(cause.brier, 4, signed=True)}"
        examples = "; ".join(words.shortened(example, 100) for example in cause.examples[:3])
        lines.append(line + (f" ({examples})." if examples else "."))
    return Finding(f"{change.forecaster}, {change.price_rule} prices {words.when(change.horizon)}", lines)

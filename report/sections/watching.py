"""What a study that runs every night watches: the running check on each forecaster, and each source's health."""

from collections.abc import Iterator

from oddsaudit.report import words
from oddsaudit.report.audit import Audit
from oddsaudit.report.blocks import MOST_TABLE_ROWS, Block, Columns, Table, left_out, tabulate
from oddsaudit.report.words import Row
from oddsaudit.schemas.verdicts import ALARM_WEALTH, FEWEST_EVENTS


def _state(row: Row) -> str:
    return f"Alarm: priced {words.verdict(row['leaning'])}" if row["alarm"] else "No alarm"


def monitor_blocks(audit: Audit) -> Iterator[Block]:
    """Only where it has had days enough to say anything."""
    where = (audit.of_cast("monitor"), "muted IS NULL", f"(alarm OR betting_days >= {FEWEST_EVENTS})")
    if rows := audit.table("monitor", *where):
        yield (
            "Look at a fair forecaster every day, and some day it will seem to lean. This check may be read daily: "
            f"imaginary bettors start with 1 and bet on a lean, and the alarm sounds if they reach {ALARM_WEALTH}. "
            "It is slow, so no alarm does not mean no lean."
        )
        columns: Columns = {
            "State": _state,
            "Bettors hold": lambda row: words.number(row["wealth"], 2) if row["wealth"] < 1e6 else "over a million",
            "Days bet on": "betting_days",
            "Results awaited": "pending",
        }
        yield tabulate(audit, sorted(rows, key=lambda row: not row["alarm"]), columns, "monitor", 2)


def health_blocks(audit: Audit) -> Iterator[Block]:
    """A finished study has no health to report."""
    sources = audit.table("sources")
    if any(row["problem"] or row["open_questions"] for row in sources):
        rows = [
            [
                words.shortened(row["source"], 80),
                f"Out of date: {words.shortened(row['problem'], 300)}" if row["problem"] else "Sound",
                words.day(row["newest_quote"]) if row["newest_quote"] else words.NOTHING,
                words.number(row["rows_added"], 0, signed=True),
                f"{row['open_questions']:,}",
                words.percent(row["priced_share"], 0),
            ]
            for row in sorted(sources, key=lambda row: not row["problem"])[:MOST_TABLE_ROWS]
        ]
        header = ["Source", "State", "Newest price", "Rows since the run before", "Open questions", "With a price"]
        yield Table(header, rows, 2, note=left_out(len(rows), len(sources), "sources"))

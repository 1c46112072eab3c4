"""What a report is made of. Text in a block is plain: `markup` and `standalone` escape it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from oddsaudit.report import words
from oddsaudit.report.audit import LONGEST_NAME, Audit
from oddsaudit.report.words import Row
from oddsaudit.schemas.verdicts import DETECTED, FEWEST_EVENTS

MOST_TABLE_ROWS = 60
# firm: a verdict that survives every doubt. open: any other verdict. plain: a figure that has no verdict.
Mark = Literal["firm", "open", "plain", "bar"]


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Items:
    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # how many of the first columns are words, not figures
    who: Sequence[str] = ()  # of each row
    note: str = ""


@dataclass(frozen=True)
class PlotRow:
    label: str
    estimate: float
    low: float | None = None
    high: float | None = None
    mark: Mark = "plain"
    value: str = ""
    remark: str = ""
    tip: str = ""
    group: str = ""
    colour: str = "c0"
    who: str = ""
    sets_scale: bool = True


@dataclass(frozen=True)
class Plot:
    """A row for each estimate, on one axis."""

    name: str  # of its exported file
    title: str
    rows: Sequence[PlotRow]
    ends: tuple[str, str, str]  # what the axis means leftwards and rightwards, and its unit
    caption: str = ""
    reference: float | None = 0  # where right prices would be
    open_rows: int = 0  # the page folds the rest; 0 for none
    least: float = -math.inf  # the lowest value possible


@dataclass(frozen=True)
class Panel:
    title: str
    subtitle: str
    drawing: str  # SVG
    height: int
    who: str = ""


@dataclass(frozen=True)
class Gallery:
    """Small charts of one kind, side by side."""

    name: str
    title: str
    panels: Sequence[Panel]
    legend: Sequence[tuple[str, str]]  # a symbol in SVG, and what it means
    caption: str = ""


@dataclass(frozen=True)
class Fold:
    """Detail that stays closed until the reader opens it."""

    summary: str
    blocks: Sequence["Block"]


Figure = Plot | Gallery
Block = str | Heading | Items | Table | Figure | Fold
Columns = Mapping[str, str | Callable[[Row], str]]


def left_out(shown: int, total: int, table: str) -> str:
    return f"Showing {shown:,} of {total:,}; the table “{table}” has them all." if total > shown else ""


def folded(summary: str, blocks: Sequence[Block]) -> Iterator[Fold]:
    """A fold, unless it would hold no chart and no row."""
    if any(not isinstance(block, str) and (not isinstance(block, Table) or block.rows) for block in blocks):
        yield Fold(summary, blocks)


def tabulate(audit: Audit, rows: Sequence[Row], columns: Columns, table: str, labels: int = 1) -> Table:
    """The forecaster, then `columns`: each a key of the rows, or a function of a row."""

    def cell(row: Row, column: str | Callable[[Row], str]) -> str:
        value = row[column] if isinstance(column, str) else column(row)
        return f"{value:,}" if isinstance(value, int) else words.shortened(value or "", 2 * LONGEST_NAME)

    shown = rows[:MOST_TABLE_ROWS]
    cells = [[audit.label(row["forecaster"]), *(cell(row, column) for column in columns.values())] for row in shown]
    who = [audit.who(row["forecaster"]) for row in shown]
    return Table(["Forecaster", *columns], cells, labels, who, left_out(len(shown), len(rows), table))


def ranged(name: str) -> Callable[[Row], str]:
    """A table's column for a figure with its interval."""
    return lambda row: words.estimate(row, name)


def rounded(name: str, places: int = 4) -> Callable[[Row], str]:
    return lambda row: words.number(row[name], places)


def plot_row(audit: Audit, row: Row, name: str, label: str = "", group: str = "", verdict: str = "verdict") -> PlotRow:
    """The figure `name` of a table's row. `verdict` is the column that judges it, or empty."""
    judged = row.get(verdict) if verdict else None
    label = words.shortened(label, 2 * LONGEST_NAME) or audit.label(row["forecaster"])
    remark = audit.reading(row, verdict) if judged else ""
    value, (low, high) = words.figure(name, row[name]), words.ends(row, name)
    return PlotRow(
        label,
        row[name],
        low,
        high,
        "firm" if judged in DETECTED else "open" if judged else "plain",
        value,
        remark,
        f"{value}, {words.told_interval(row, name)}; {audit.sample(row)}",
        words.shortened(group, 2 * LONGEST_NAME),
        audit.colour(row["forecaster"]),
        audit.who(row["forecaster"]),
        sets_scale=(row.get("effective_events") or row["events"]) >= FEWEST_EVENTS,
    )

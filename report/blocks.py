"""What a report is made of. Text in a block is plain; the template escapes it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from oddsaudit.report.words import Row

MOST_TABLE_ROWS = 300


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Items:
    lines: Sequence[str]


@dataclass(frozen=True)
class Finding:
    lead: str
    lines: Sequence[str]
    basis: str = ""  # the horizon and the dates
    is_caution: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int  # how many of the first columns are words, not figures
    note: str = ""


@dataclass(frozen=True)
class PlotRow:
    group: str
    label: str
    estimate: float
    low: float | None
    high: float | None
    text: str
    sample: str
    verdict: str = ""
    is_clear: bool = False
    sets_scale: bool = True


@dataclass(frozen=True)
class IntervalPlot:
    name: str  # of its exported file
    title: str
    axis_label: str
    caption: str
    rows: Sequence[PlotRow]


@dataclass(frozen=True)
class Panel:
    title: str
    subtitle: str
    drawing: Markup
    height: int
    note: str = ""


@dataclass(frozen=True)
class Gallery:
    """Small charts of one kind, side by side."""

    name: str
    title: str
    caption: str
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Fold:
    """Detail that stays closed, on paper too, until the reader opens it."""

    summary: str
    blocks: Sequence["Block"]


Block = str | Heading | Items | Finding | Table | IntervalPlot | Gallery | Fold
Columns = Mapping[str, str | Callable[[Row], str]]


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    blocks: list[Block] = field(default_factory=list)


def left_out(shown: int, total: int, table: str) -> str:
    return f"Showing {shown:,} of {total:,}. The table {table} has them all." if total > shown else ""


def tabulate(
    rows: Sequence[Row], labels: Columns, figures: Columns, table: str, total: int = 0, most: int = MOST_TABLE_ROWS
) -> Table:
    """A column is a key of the rows, or a function of a row. `table` is where the rest can be found."""

    def cell(row: Row, column: str | Callable[[Row], str]) -> str:
        value = row[column] if isinstance(column, str) else column(row)
        return f"{value:,}" if isinstance(value, int) else value or ""

    columns = {**labels, **figures}
    cells = [[cell(row, column) for column in columns.values()] for row in rows[:most]]
    return Table(list(columns), cells, len(labels), left_out(len(cells), total or len(rows), table))


def folded_if_long(summary: str, table: Table, most: int = 12) -> Block:
    return Fold(summary, [table]) if len(table.rows) > most else table


def charts_in(blocks: Sequence[Block]) -> Iterator[IntervalPlot | Gallery]:
    for block in blocks:
        if isinstance(block, Fold):
            yield from charts_in(block.blocks)
        elif isinstance(block, IntervalPlot | Gallery):
            yield block

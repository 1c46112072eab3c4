"""What every reader yields, and the limits that they share."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from oddsaudit.transforms.mapping import plain

BATCH_ROWS = 500_000
LONGEST_LINE = 8 << 20
MOST_COLUMNS = 10_000
LINES_ABOVE_HEADER = 50
UNREAD = {"line": pl.UInt32, "reason": pl.String}


@dataclass
class Rows:
    """A batch of a table's rows with their LINE, and the lines that were not rows of it."""

    frame: pl.DataFrame
    unread: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=UNREAD))
    added: int = 0
    dropped: int = 0


def header_merit(cells: Sequence[str | None], expected: set[str]) -> tuple[int, int]:
    """How like the header a row is: the expected names that it holds, then how many cells it fills."""
    names = [plain(cell) for cell in cells if cell and cell.strip()]
    return (len(expected.intersection(names)) if len(names) > 1 else 0), len(names)


def find_header(rows: Sequence[Sequence[str | None]], expected: set[str]) -> int:
    """The place of the header among a table's first rows, which may start with a title."""
    merits = [header_merit(row, expected) for row in rows]
    most_names = max(named for named, _ in merits)
    widest = max(filled for _, filled in merits)
    # With no name to go by, a header may still leave one cell empty, above row numbers.
    return next(
        place
        for place, (named, filled) in enumerate(merits)
        if named == most_names and (named or filled >= min(widest, max(2, widest // 2 + 1)))
    )


def without_blank_rows(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    def blank(name: str) -> pl.Expr:
        return pl.col(name).str.strip_chars().fill_null("") == ""

    # Few rows start with a blank, so few need every cell looked at.
    if not frame.select(blank(names[0]).any()).item():
        return frame
    return frame.filter(~pl.all_horizontal(map(blank, names)))

"""What every reader yields, and the limits that they share."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import polars as pl

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.sources import Parsing
from oddsaudit.transforms.cells import OUTCOME_WORDS
from oddsaudit.transforms.mapping import LINE, plain

BATCH_ROWS = 500_000
LONGEST_LINE = 8 << 20
MOST_COLUMNS = 10_000
LINES_ABOVE_HEADER = 50
NONE_UNREAD = pl.DataFrame(schema={"line": pl.UInt32, "reason": pl.String})


@dataclass
class Rows:
    """A batch of a table's rows with their LINE, and the lines that were not rows of it."""

    frame: pl.DataFrame
    unread: pl.DataFrame = field(default_factory=lambda: NONE_UNREAD)
    added: int = 0
    dropped: int = 0


@contextmanager
def text_file(path: Path, keys: Parsing) -> Iterator[TextIO]:
    try:
        with path.open(encoding=keys.encoding, newline="") as file:
            yield file
    except UnicodeError:
        raise wrong_encoding(keys) from None


def wrong_encoding(keys: Parsing) -> AuditError:
    if keys.encoding == "utf-8":
        return AuditError(
            'it is not utf-8 text. Save it as UTF-8, or set its encoding, such as encoding = "cp1252" or "utf-16".'
        )
    return AuditError(
        f"it is not {keys.encoding} text, which `encoding` says it is. A questions table takes its source's encoding "
        'unless it has its own: questions = { path = "FILE", encoding = "utf-8" }.'
    )


def chosen_member(member: str | None, names: list[str], kind: str) -> str:
    """The one that the study names, or else the only one."""
    if not names:
        raise AuditError(f"it holds no {kind}.")
    if member is None and len(names) == 1:
        return names[0]
    if member is None or member not in names:
        raise AuditError(f"set `member` to the {kind} to read in it. {nearest(member or '', names)}")
    return member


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


def in_lines(keys: Parsing) -> pl.Expr:
    """Whether a row lies within the study's `lines`."""
    first, last, *_ = [*(keys.lines or [1]), 2**32 - 1]
    return pl.col(LINE).is_between(first, last)


def stacked_table(line: int) -> AuditError:
    return AuditError(
        f"line {line} looks like the header of a second table. Move that table to a file of its own, "
        f"or choose one: lines = [1, {line - 1}] or lines = [{line}]."
    )


def refuse_second_header(frame: pl.DataFrame, names: Sequence[str], expected: set[str]) -> None:
    """Rows below another header may hold the right kinds of value under the wrong names, and so read without fault."""
    wordy = r"\p{L}{2}|^\s*\p{L}\s*$"
    sample = frame.head(20).select(pl.col(names).str.contains(wordy).mean())
    numeric = [column.name for column in sample if (column.item() or 0) < 0.5 and frame[column.name].head(20).count()]
    if not numeric:
        return
    suspects = frame.with_columns(pl.col(LINE).diff().fill_null(1).alias("__gap")).filter(
        pl.col(numeric[-1]).str.contains(wordy)
    )
    header, known = [plain(name) for name in names], expected | {plain(name) for name in names}
    for *row, line, gap in suspects.select(*names, LINE, "__gap").unique(names, maintain_order=True).head(1000).rows():
        words = [plain(cell or "") for cell in row]
        filled = [word for word in words if word]
        is_data = any(word in OUTCOME_WORDS or not re.search(r"[^\W\d]", word) for word in filled)
        if words != header and len(filled) > 1 and not is_data and (gap > 1 or known.intersection(filled)):
            raise stacked_table(line)

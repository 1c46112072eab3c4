"""What every reader yields, and the limits that they share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import polars as pl

from oddsaudit.schemas.errors import AuditError, nearest
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.mapping import LINE
from oddsaudit.transforms.cells import OUTCOME_WORDS
from oddsaudit.transforms.names import plain
from oddsaudit.transforms.times import NUMERIC_DATE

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


def joined_for_dates(batches: Iterator[Rows], keys: Parsing) -> Iterator[Rows]:
    """A file's last date may be the one that tells how to read 03/04/2024, so such a file is parsed as one batch."""
    for rows in batches:
        if keys.day_first is None and not keys.year_first and any(map(_has_numeric_dates, rows.frame)):
            rest = [rows, *batches]
            rows = Rows(
                pl.concat(part.frame for part in rest),
                pl.concat((part.unread for part in rest), how="vertical_relaxed"),
                sum(part.added for part in rest),
                sum(part.dropped for part in rest),
            )
        yield rows


def _has_numeric_dates(column: pl.Series) -> bool:
    is_text = column.dtype in (pl.String, pl.Categorical)
    return is_text and bool(column.drop_nulls().head(1000).cast(pl.String).str.contains(NUMERIC_DATE).any())


@contextmanager
def text_file(path: Path, keys: Parsing) -> Iterator[TextIO]:
    with path.open("rb") as raw:
        start = raw.read(1 << 16)
    # Almost any bytes decode as UTF-16, but a real table in it has a NUL in every digit.
    if keys.encoding.startswith(("utf-16", "utf-32")) and start and b"\0" not in start:
        raise wrong_encoding(keys)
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


def chosen_member(member: str | None, names: list[str], noun: str) -> str:
    """The one that the study names, or else the only one."""
    if not names:
        raise AuditError(f"it holds no {noun}.")
    if member is None and len(names) == 1:
        return names[0]
    if member is None or member not in names:
        raise AuditError(f"set `member` to the {noun} to read in it. {nearest(member or '', names)}")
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
        f"or choose one: lines = [1, {line - 1}] or lines = [{line}]. "
        "If it is a row of data, list its word for a blank under `missing`."
    )


def refuse_second_header(
    frame: pl.DataFrame, names: Sequence[str], keys: Parsing, expected: set[str], unread: Sequence[int] = ()
) -> None:
    """Rows below another header may hold the right types of value under the wrong names, and so read without fault.

    A header has no value in it, stands above a number, and either names a known column or follows a break:
    a blank row, a title, or one of the `unread` lines.
    """
    number = r"^[^\p{L}]*\d[^\p{L}]*$"
    numeric = [name for name in names if frame[name].head(20).str.contains(number).any()]
    if not numeric or frame[numeric[-1]].cast(pl.Float64, strict=False).is_finite().fill_null(False).all():
        return
    is_number = pl.col(numeric[-1]).str.contains(number)
    is_break = pl.sum_horizontal(pl.col(names).str.strip_chars() != "") <= 1
    places = frame.select(pl.arg_where(~is_number & is_number.fill_null(strategy="backward").shift(-1))).to_series()
    suspects = frame[places].with_columns(__after_break=frame[places.clip(1) - 1].select(is_break).to_series())
    suspects = suspects.filter(~pl.any_horizontal(pl.col(names).str.contains(number).fill_null(False)))
    header = [plain(name) for name in names]
    values = {*OUTCOME_WORDS, *map(plain, [*keys.missing, *keys.outcomes])}
    for *row, line, after_break in suspects.select(*names, LINE, "__after_break").head(1000).rows():
        words = [plain(cell or "") for cell in row]
        filled = [word for word in words if word]
        is_marked = after_break or line - 1 in unread or expected.union(header).intersection(filled)
        is_names = values.isdisjoint(filled) or {*filled} <= {*header}
        if is_marked and words != header and len(filled) > 1 and is_names:
            raise stacked_table(line)

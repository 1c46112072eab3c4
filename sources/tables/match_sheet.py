"""The table of matches that a person confirms."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Parsing
from oddsaudit.sources.tables.formats.delimited import layout_of
from oddsaudit.sources.tables.formats.files import read_rows
from oddsaudit.sources.tables.mapping import LINE
from oddsaudit.transforms.cells import texts
from oddsaudit.transforms.display import not_a_formula
from oddsaudit.transforms.matching import ENDS
from oddsaudit.transforms.names import plain
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workspace import Workspace

FLAGS = ("confirmed", "opposite")
ANSWERS = dict.fromkeys(("yes", "y", "x", "true", "1"), True) | dict.fromkeys(("no", "n", "false", "0", ""), False)


def match_table(path: Path, name: str, scratch: Path) -> pl.DataFrame:
    """Every row and column, as text."""
    batches = list(read_rows(path, name, Parsing(), {*ENDS, *FLAGS}, scratch))
    for line, reason in pl.concat(rows.unread for rows in batches).head(1).rows():
        raise AuditError(f"{name}, line {line}: {reason}. Mend that row.")
    frame = pl.concat(rows.frame for rows in batches)
    cells = {plain(column.name): texts(column) for column in frame.drop(LINE) if plain(column.name)}
    for column in {*ENDS, *FLAGS} - cells.keys():
        raise AuditError(f"{name}: there is no column '{column}'. `oddsaudit match` writes the table to start from.")
    # The apostrophe that kept a cell from being read as a formula is not part of it.
    return pl.DataFrame(cells).with_columns(pl.all().str.replace(r"^'([=+\-@])", "${1}"), frame[LINE])


def add_matches(path: Path, new: pl.DataFrame) -> None:
    """Write rows below those of a CSV, in its own columns. The bytes that a person saved stay as they are."""
    path, new = path.resolve(), new.cast(pl.String).select(not_a_formula(pl.all()))
    draft = path.with_name(f".{path.name}.draft")
    if path.exists():
        layout, saved = layout_of(path, Parsing(), {*ENDS, *FLAGS}), path.read_bytes()
        ending = next((ending for ending in ("\r\n", "\n", "\r") if ending.encode() in saved), "\n")
        cells = [pl.col(name) if name in new.columns else pl.lit(None) for name in map(plain, layout.header)]
        rows = new.select(cell.alias(str(place)) for place, cell in enumerate(cells))
        added = rows.write_csv(include_header=False, separator=layout.delimiter, line_terminator=ending)
        draft.write_bytes(saved + (added if saved.endswith((b"\n", b"\r")) else ending + added).encode())
        shutil.copymode(path, draft)
    else:
        new.write_csv(draft, include_bom=True)
    draft.replace(path)


def read_matches(workspace: Workspace, inputs: Sequence[Input]) -> pl.DataFrame | None:
    """The confirmed rows, where the study has a table of matches."""
    member = next((member for member in inputs if not member.source), None)
    if member is None:
        return None
    with workspace.draft() as scratch:
        table = match_table(checked_blob(workspace, member.receipt), member.name, scratch)
    for flag in FLAGS:
        answer = pl.col(flag).fill_null("").str.to_lowercase()
        for line, word in table.filter(~answer.is_in(list(ANSWERS))).select(LINE, flag).head(1).rows():
            raise AuditError(f"{member.name}, line {line}: `{flag}` is '{word}'. Write yes or no, or leave it blank.")
        table = table.with_columns(answer.replace_strict(ANSWERS, return_dtype=pl.Boolean))
    return table.filter("confirmed").select(*ENDS, "opposite").unique()

"""One table for `score`, from a file or a frame, read and parsed in one piece."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.stages import Facts
from oddsaudit.sources.archiver import refuse_unsaved_changes
from oddsaudit.sources.tables.formats.rows import Rows
from oddsaudit.sources.tables.mapping import FILE, LINE, Shape, distinct_names
from oddsaudit.sources.tables.outcome_columns import refuse_unknown_words, settle_winners
from oddsaudit.sources.tables.parsing import parse_table
from oddsaudit.sources.tables.query import run_query
from oddsaudit.sources.tables.reading import BAD_SHARE, refuse_bad_files, table_rows


def whole_table(table: Path | pl.DataFrame, name: str, shape: Shape) -> Rows:
    # The folder is for an unpacked file, and for a `sql` that outgrows memory.
    with TemporaryDirectory(prefix="oddsaudit-") as scratch:
        if isinstance(table, pl.DataFrame):
            frame = table.rename(dict(zip(table.columns, distinct_names(table.columns), strict=True)))
            batches = [Rows(frame.cast({pl.Enum: pl.String}).with_row_index(LINE, 1))]
            if shape.keys.sql:
                batches = list(run_query(iter(batches), name, shape.keys, Path(scratch)))
        elif table.is_file():
            refuse_unsaved_changes(table, name)
            batches = list(table_rows(table, name, shape, Path(scratch)))
        else:
            raise AuditError(f"There is no file {table}.")
    return Rows(
        pl.concat((rows.frame for rows in batches), how="diagonal_relaxed"),
        pl.concat((rows.unread for rows in batches), how="vertical_relaxed"),
    )


def whole_facts(rows: Rows, name: str, shape: Shape) -> Facts:
    first = pl.lit(0, pl.UInt32)
    facts = parse_table(rows.frame.with_columns(first.alias(FILE)), shape, [name])
    with_a_no = {0} if facts.resolutions["outcome"].eq("no").any() else set()
    refuse_unknown_words(facts.unknown_words, with_a_no, False, [name])
    claims = [facts.resolutions]
    rejects = [facts.rejects.with_columns(share_of_row=facts.share_of_row), rows.unread.with_columns(file=first)]
    if facts.winners is not None:
        won, unread, words = settle_winners(facts.winners, shape.keys)
        refuse_unknown_words(words, with_a_no, True, [name])
        claims, rejects = [*claims, won], [*rejects, unread]
    refuse_bad_files(rejects, Counter({0: len(rows.frame) + len(rows.unread)}), [name], BAD_SHARE)
    return replace(
        facts,
        resolutions=pl.concat(claims, how="diagonal"),
        rejects=pl.concat(rejects, how="diagonal_relaxed").select(facts.rejects.columns),
    )

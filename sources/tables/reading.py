"""A bundle of table files, read and parsed batch by batch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts
from oddsaudit.schemas.stages import Facts
from oddsaudit.sources.grouping import LARGE_FILE
from oddsaudit.sources.tables.formats.files import read_rows
from oddsaudit.sources.tables.formats.rows import BATCH_ROWS, Rows
from oddsaudit.sources.tables.mapping import FILE, Shape
from oddsaudit.sources.tables.outcome_columns import refuse_unknown_words, settle_winners
from oddsaudit.sources.tables.parsing import parse_table
from oddsaudit.sources.tables.query import run_query, words_of
from oddsaudit.warehouse.workers import one_ahead

# Past these, the fault is in the mapping and not in the rows.
BAD_SHARE, BAD_ROWS, MOST_BAD_ROWS = 0.05, 10, 1_000_000


def table_rows(path: Path, name: str, shape: Shape, scratch: Path) -> Iterator[Rows]:
    keys = shape.keys
    rows = read_rows(path, name, keys, shape.named_columns() | words_of(keys.sql or ""), scratch)
    if keys.sql:
        return run_query(rows, name, keys, scratch)
    return one_ahead(rows) if path.stat().st_size >= LARGE_FILE else rows


def table_facts(paths: Sequence[Path], names: Sequence[str], shape: Shape, scratch: Path) -> Iterator[Facts]:
    rows_of_file: Counter[int] = Counter()
    rejects: list[pl.DataFrame] = []
    waiting: list[pl.DataFrame] = []
    unknown: list[pl.DataFrame] = []
    winners: list[pl.DataFrame] = []
    with_a_no: set[int] = set()

    def parse() -> Facts:
        frame = pl.concat(waiting)
        waiting.clear()
        facts = parse_table(frame, shape, names)
        unknown.append(facts.unknown_words)
        winners.extend([] if facts.winners is None else [facts.winners])
        with_a_no.update(facts.resolutions["file"].filter(facts.resolutions["outcome"] == "no").unique())
        rejects.append(facts.rejects.with_columns(share_of_row=facts.share_of_row))
        if sum(map(len, rejects)) > MOST_BAD_ROWS:
            refuse_unknown_words(pl.concat(unknown), with_a_no, False, names)
            refuse_bad_files(rejects, rows_of_file, names, share=0)
        return facts

    for file, (path, name) in enumerate(zip(paths, names, strict=True)):
        for rows in table_rows(path, name, shape, scratch):
            frame = rows.frame.with_columns(pl.lit(file, pl.UInt32).alias(FILE))
            # Small files with the same columns are parsed together.
            if waiting and (waiting[0].schema != frame.schema or sum(map(len, waiting)) + len(frame) > BATCH_ROWS):
                yield parse()
            waiting.append(frame)
            count = len(frame) + len(rows.unread)
            rows_of_file[file] += count
            facts = Facts(counts=Counts(read=count + rows.dropped - rows.added, added=rows.added, dropped=rows.dropped))
            if len(rows.unread):
                facts.rejects = rows.unread.select(pl.lit(file, pl.UInt32).alias("file"), "line", "reason")
                facts.counts += Counts(rejected=len(rows.unread))
                rejects.append(facts.rejects)
            yield facts
    yield parse()
    refuse_unknown_words(pl.concat(unknown), with_a_no, False, names)
    if winners:
        claims, unread, words = settle_winners(pl.concat(winners, how="diagonal"), shape.keys)
        refuse_unknown_words(words, with_a_no, True, names)
        rejects.append(unread)
        yield Facts(resolutions=claims, rejects=unread)
    refuse_bad_files(rejects, rows_of_file, names, BAD_SHARE)


def is_too_bad(rejected: float, rows: int, share: float = BAD_SHARE) -> bool:
    return rejected > 0 and (rejected >= rows or rejected > max(BAD_ROWS, share * rows))


def refuse_bad_files(
    rejects: list[pl.DataFrame], rows_of_file: Counter[int], names: Sequence[str], share: float
) -> None:
    """In a wide table, a bad cell counts as its share of a row."""
    every = pl.concat([pl.DataFrame(schema={"share_of_row": pl.Float64}), *rejects], how="diagonal")
    for (file,), bad in every.sort("file", "line").group_by("file", maintain_order=True):
        count, rows = round(float(bad["share_of_row"].fill_null(1).sum()), 6), rows_of_file[file]
        if is_too_bad(count, rows, share):
            examples = "".join(
                f"\n  {f'line {line}' if line else 'a row of `sql`'}: {reason}"
                for line, reason in bad.select("line", "reason").head(3).rows()
            )
            raise AuditError(
                f"{names[file]}: {min(count, rows):,.0f} of {rows:,} rows cannot be read, so the study probably maps "
                f"it wrongly. Check `columns`, `scale` and `missing`.{examples}"
            )

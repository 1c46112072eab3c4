"""A bundle of FiveThirtyEight's files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from oddsaudit.schemas.records import Counts
from oddsaudit.schemas.stages import REJECTS, Facts, empty
from oddsaudit.sources.fivethirtyeight.parsing import ELECTION, FIXTURE, GAME, as_table
from oddsaudit.sources.grouping import Group
from oddsaudit.sources.tables.formats.files import naming, read_rows
from oddsaudit.sources.tables.mapping import FILE, Shape
from oddsaudit.sources.tables.parsing import parse_table
from oddsaudit.sources.venues.responses import refuse_bad_files
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workspace import Workspace


def published_facts(group: Group, workspace: Workspace, scratch: Path) -> Iterator[Facts]:
    source, inputs = group.source, group.inputs
    keys, names = source.parsing(), [member.name for member in inputs]
    wanted = {*ELECTION, *GAME, *FIXTURE}
    rejects, rows_of_file = [empty(REJECTS)], Counter[int]()
    for file, member in enumerate(inputs):
        origin = pl.lit(file, pl.UInt32)
        for rows in read_rows(checked_blob(workspace, member.receipt), member.name, keys, wanted, scratch):
            with naming(member.name):
                table = as_table(rows.frame.with_columns(origin.alias(FILE)), source.name)
            facts = parse_table(table, Shape(keys), names)
            unread = rows.unread.select(origin.alias("file"), "line", "reason")
            facts.rejects = pl.concat([facts.rejects, unread])
            read, added = len(rows.frame) + len(unread), len(table) - len(rows.frame)
            facts.counts += Counts(read=read, added=added, rejected=len(unread))
            rows_of_file[file] += read + added
            rejects.append(facts.rejects)
            yield facts
    refuse_bad_files(pl.concat(rejects), rows_of_file, inputs)

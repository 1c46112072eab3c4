"""A bundle of a venue's archived responses, read and parsed batch by batch."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Protocol

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.sources.grouping import Group, small_files_together
from oddsaudit.sources.tables.formats.files import naming
from oddsaudit.sources.tables.reading import is_too_bad
from oddsaudit.sources.venues.fields import Pages
from oddsaudit.sources.venues.listings import SIGHTINGS, MarketFilter, changes, listing_facts
from oddsaudit.sources.venues.payloads import JsonPages, Page, json_text
from oddsaudit.transforms.times import microseconds
from oddsaudit.warehouse.connections import connect
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workspace import Workspace

BATCH_CHARACTERS = 24 << 20


class Parser(Protocol):
    """A venue that lists its markets in some responses, and gives their prices in others."""

    LISTING: str
    PRICES: str

    def sightings(self, pages: Pages) -> pl.DataFrame: ...
    def link(self, changes: pl.DataFrame) -> pl.DataFrame: ...
    def quotes(self, pages: Pages) -> Facts: ...


@dataclass(frozen=True)
class Sighted:
    changes: pl.DataFrame
    read: int  # sightings before repeats were left out


def holds_prices(parser: Parser, member: Input) -> bool:
    return re.search(parser.PRICES, member.name) is not None


def response_groups(parser: Parser, source: Source, inputs: list[Input]) -> Iterator[Group]:
    """Listings are parsed all together, as a later page can change what an earlier one means."""
    for are_prices, members in groupby(inputs, partial(holds_prices, parser)):
        if are_prices:
            # Empty answers all have one hash, so here the request says where a group ends.
            yield from small_files_together(source, list(members), by_name=True)
        else:
            yield Group(source, list(members))


def batches(pages: Iterable[Page]) -> Iterator[JsonPages]:
    batch, size = list[Page](), 0
    with connect() as connection:
        for page in pages:
            batch.append(page)
            if (size := size + len(page.text)) >= BATCH_CHARACTERS:
                yield JsonPages(connection, batch)
                batch, size = [], 0
        if batch:
            yield JsonPages(connection, batch)


def response_pages(workspace: Workspace, inputs: Sequence[Input], first: int = 0) -> Iterator[Page]:
    for file, member in enumerate(inputs, first):
        content = checked_blob(workspace, member.receipt).read_bytes()
        with naming(member.name):
            text = json_text(content)
        yield Page(file, member.name, microseconds(member.receipt.time), text)


def sight(parse: Callable[[JsonPages], pl.DataFrame], pages: Iterable[Page], known: pl.DataFrame | None) -> Sighted:
    """The changes in the pages, after those already known."""
    frames, read = [SIGHTINGS.to_frame() if known is None else known], 0
    for batch in batches(pages):
        sightings = parse(batch)
        read += len(sightings)
        frames.append(changes(sightings))
    return Sighted(changes(pl.concat(frames)) if len(frames) > 1 else frames[0], read)


def response_facts(parser: Parser, group: Group, workspace: Workspace, scratch: Path) -> Iterator[Facts]:
    """A group holds either prices, or all of the source's listings."""
    source, pages = group.source, response_pages(workspace, group.inputs)
    if any(holds_prices(parser, member) for member in group.inputs):
        yield from map(parser.quotes, batches(pages))
    else:
        sighted = sight(parser.sightings, pages, None)
        chosen = MarketFilter.of(source).choose(parser.link(sighted.changes))
        yield listing_facts(chosen, sighted.read, source)


def refuse_bad_files(rejects: pl.DataFrame, rows_of_file: Counter[int], inputs: Sequence[Input]) -> None:
    for file, count, reason in rejects.group_by("file").agg(pl.len(), pl.col("reason").first()).sort("file").rows():
        if is_too_bad(count, rows_of_file[file]):
            raise AuditError(
                f"{inputs[file].name}: {count:,} of {rows_of_file[file]:,} rows cannot be read ({reason}). "
                "Get a fresh copy, or leave it out of `path`."
            )

"""A bundle of a venue's archived responses, read and parsed batch by batch."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.sources.kalshi import parsing as kalshi
from oddsaudit.sources.manifold import parsing as manifold
from oddsaudit.sources.polymarket import parsing as polymarket
from oddsaudit.sources.tables.formats.files import naming
from oddsaudit.sources.tables.reading import is_too_bad
from oddsaudit.sources.venues.fields import Pages
from oddsaudit.sources.venues.listings import SIGHTINGS, Scope, Withheld, changes, listing_facts
from oddsaudit.sources.venues.payloads import JsonPages, Page, json_text
from oddsaudit.transforms.times import microseconds
from oddsaudit.warehouse.connections import connect
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workspace import Workspace

BATCH_CHARACTERS = 24 << 20
WITHHELD = "(questions withheld from this run)"  # the name of the input that lists them


class Parser(Protocol):
    """A venue that lists its markets in some responses, and gives their prices in others."""

    LISTING: str
    PRICES: str

    def sightings(self, pages: Pages) -> pl.DataFrame: ...
    def link(self, changes: pl.DataFrame) -> pl.DataFrame: ...
    def quotes(self, pages: Pages) -> Facts: ...


PARSERS: dict[str, Parser] = {"manifold": manifold, "kalshi": kalshi, "polymarket": polymarket}


@dataclass(frozen=True)
class Sighted:
    changes: pl.DataFrame
    read: int  # sightings before repeats were left out


def holds_prices(kind: str, member: Input) -> bool:
    return re.search(PARSERS[kind].PRICES, member.name) is not None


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
        if member.name != WITHHELD:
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


def withheld_in(workspace: Workspace, inputs: Iterable[Input]) -> Withheld:
    for member in inputs:
        if member.name == WITHHELD:
            return Withheld.model_validate_json(checked_blob(workspace, member.receipt).read_bytes())
    return Withheld()


def response_facts(workspace: Workspace, source: Source, inputs: Sequence[Input]) -> Iterator[Facts]:
    """A bundle holds either prices, or all of the source's listings."""
    parser, pages = PARSERS[source.kind], response_pages(workspace, inputs)
    if holds_prices(source.kind, inputs[0]):
        yield from map(parser.quotes, batches(pages))
    else:
        sighted = sight(parser.sightings, pages, None)
        chosen = Scope.of(source).choose(parser.link(sighted.changes))
        yield listing_facts(chosen, sighted.read, source, withheld_in(workspace, inputs))


def refuse_bad_files(rejects: pl.DataFrame, rows_of_file: Counter[int], inputs: Sequence[Input]) -> None:
    for file, count, reason in rejects.group_by("file").agg(pl.len(), pl.col("reason").first()).sort("file").rows():
        if is_too_bad(count, rows_of_file[file]):
            raise AuditError(
                f"{inputs[file].name}: {count:,} of {rows_of_file[file]:,} rows cannot be read ({reason}). "
                "Get a fresh copy, or leave it out of `path`."
            )

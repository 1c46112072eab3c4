"""A whole venue, written only against the interface of kinds. Its one address answers with all its markets."""

import json

import polars as pl

from oddsaudit.schemas.records import Input
from oddsaudit.schemas.sources import Parsing, Source
from oddsaudit.sources.kind import LIVE_KEYS, Access, Kind
from oddsaudit.sources.tables.mapping import FILE, LINE, Shape
from oddsaudit.sources.tables.parsing import parse_table
from oddsaudit.sources.venues.feed import lacks_list, now, url
from oddsaudit.sources.venues.live import LiveFetcher
from oddsaudit.warehouse.raw import checked_blob


class ToySource(Source):
    board: str = "main"


class ToyPolls(LiveFetcher):
    def __init__(self, study, source, fetching):
        super().__init__(study, source, fetching, "https://toy.example", rate=100)
        self.address = url(self.feed.base, f"/{source.board}")

    def ask(self):
        self.feed.get(self.address, lacks_list, now())

    def archived(self):
        polls = [receipt for receipt in self.feed.receipts if receipt.request == self.address]
        return [Input(source=self.name, name=self.address, receipt=receipt) for receipt in polls] or None


def parse(group, workspace, scratch):
    for file, member in enumerate(group.inputs):
        rows = pl.DataFrame(json.loads(checked_blob(workspace, member.receipt).read_bytes()))
        rows = rows.with_row_index(LINE, 1).with_columns(pl.lit(file, pl.UInt32).alias(FILE))
        facts = parse_table(rows, Shape(Parsing()), [one.name for one in group.inputs])
        facts.counts = facts.counts.model_copy(update={"read": len(rows)})
        yield facts


POLLS = Access((*LIVE_KEYS, "board"), ToyPolls, parse, defaults={"max_age": "none"}, caveat="it is a toy.")
KIND = Kind(title="Toy", terms="Play nicely.", live=POLLS, model=ToySource)

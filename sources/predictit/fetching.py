"""Polling PredictIt's feed, and the sheet of the markets that have left it."""

import hashlib
import logging
import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from oddsaudit.schemas.records import Input, Note
from oddsaudit.schemas.sources import Download, Source
from oddsaudit.schemas.study import Study
from oddsaudit.sources.fetching import Fetcher, Fetching
from oddsaudit.sources.pace import pace_of
from oddsaudit.sources.predictit.parsing import PRICE_FIELDS
from oddsaudit.sources.predictit.reading import newest_feed
from oddsaudit.sources.venues.feed import lacks_list, now, objects, request_of, url
from oddsaudit.sources.venues.listings import idle_notes, in_sample, sample_notes
from oddsaudit.sources.venues.live import LiveFetcher
from oddsaudit.sources.venues.symptoms import unknown_fields
from oddsaudit.transforms.display import not_a_formula
from oddsaudit.transforms.questions import ID, VENUE
from oddsaudit.warehouse.catalog import Catalog, Lake
from oddsaudit.warehouse.workspace import Workspace

ADDRESS, RATE = "https://www.predictit.org", 1 / 15
OWN_PATHS = re.compile("/DownloadMarketChartData|/api/marketdata/", re.IGNORECASE)
log = logging.getLogger("oddsaudit")


class PredictItFiles(Fetcher):
    def __init__(self, study: Study, source: Source, fetching: Fetching) -> None:
        super().__init__(study, source, fetching)
        # Held to the end of the run, so that the downloads and a poll count against one limit.
        self._paces = [pace_of(one.url, source.rate or RATE) for one in source.url if OWN_PATHS.search(one.url)]

    def close(self) -> None:
        self._paces = []

    def caveats(self) -> list[Note]:
        return super().caveats() + sample_notes(self.source)

    def download_name(self, download: Download, request: str) -> str:
        """The charts all have one address, and only its query names their market."""
        chart = re.search(r"/DownloadMarketChartData\?(?:.*&)?marketid=(\d+)", download.url, re.IGNORECASE)
        return super().download_name(download, request) + (f"#{chart[1]}" if chart else "")

    def read_questions(self, lake: Lake) -> bool:
        self.remarks = _remarks(self, lake)
        return False


class PredictItPolls(LiveFetcher):
    def __init__(self, study: Study, source: Source, fetching: Fetching) -> None:
        super().__init__(study, source, fetching, ADDRESS, RATE)
        self.address = url(self.feed.base, "/api/marketdata/all/")
        self._unknown_fields: list[str] = []

    @property
    def symptoms(self) -> list[str]:
        return unknown_fields(self._unknown_fields)

    def ask(self) -> None:
        def objection(body: Any) -> str | None:
            # An empty feed is an outage, never the end of every market.
            return lacks_list(body, "markets") or (None if body["markets"] else "answered with no markets")

        markets = objects(self.feed.get(self.address, objection, now()).body, "markets")
        known = {name for market in markets for contract in objects(market, "contracts") for name in contract}
        roles = {role for rule in self.study.price for role in (("bid", "ask") if rule == "mid" else (rule,))}
        self._unknown_fields = sorted({PRICE_FIELDS[role] for role in roles} - known)

    def archived(self) -> list[Input] | None:
        """Every poll, oldest first, less those that repeat an earlier one byte for byte."""
        request, first = request_of(self.address), dict[str, Input]()
        for receipt in self.feed.receipts:
            if receipt.request == request and receipt.sha256 not in first:
                first[receipt.sha256] = Input(source=self.name, name=request, receipt=receipt)
        return list(first.values()) or None

    def read_questions(self, lake: Lake) -> bool:
        self.remarks = _remarks(self, lake)
        return False


def _remarks(fetcher: Fetcher, lake: Lake) -> list[Note]:
    study, workspace, place = fetcher.study, fetcher.fetching.workspace, fetcher.study.sources.index(fetcher.source)
    vanished = report_vanished(workspace, study, place, lake.catalog, lake.questions, fetcher.own or [])
    return report_absent(study, place, lake.catalog) + vanished


def report_absent(study: Study, place: int, catalog: Catalog) -> list[Note]:
    """Name the `ids` that no feed or chart has. A market is known only as its contracts' event."""
    source = study.sources[place]
    seen = catalog.facts.filter(source=place, precedence=VENUE)["event"]
    ids = pl.Series(source.ids, dtype=pl.String)
    absent = [] if "event" in source.set else sorted(set(ids.filter(in_sample(ids, source.sample or 1))) - set(seen))
    return idle_notes(source, [f"ids '{market}'" for market in absent])


def report_vanished(
    workspace: Workspace, study: Study, place: int, catalog: Catalog, questions: pl.DataFrame, inputs: Sequence[Input]
) -> list[Note]:
    """Write out the contracts that are no longer quoted and have no outcome, for the user to fill in."""
    source = study.sources[place]
    seen = catalog.index.filter(pl.col("source") == place).group_by(ID).agg(pl.col("last_time").max())
    # The lake does not show that the feed went on without the chosen markets.
    is_narrowed = source.ids or source.sample
    newest = newest_feed(workspace, source, inputs) if is_narrowed else seen.select(pl.max("last_time")).item()
    vanished = (
        questions.with_row_index("place")
        .join(seen, left_on="place", right_on=ID)
        .filter(pl.col("last_time") < (newest or 0), pl.col("outcome") == "pending")
        .sort("event", "question")
    )
    if vanished.is_empty():
        return []

    # None of these names is a role, so the sheet changes nothing but what the user adds.
    sheet = vanished.select(
        "question",
        market="event",
        wording="title",
        last_seen=pl.col("last_time").cast(pl.Datetime("us")).dt.to_string("%Y-%m-%d %H:%M UTC"),
        **dict.fromkeys(("outcome", "scheduled", "resolved_at"), pl.lit(None, pl.String)),
    ).with_columns(not_a_formula(pl.col("question", "market", "wording")))
    stem = "".join(letter if letter.isalnum() else "-" for letter in source.name)[:80]
    path = _save(
        workspace, workspace.root / "sheets" / study.name, f"{stem}-vanished", sheet.write_csv(include_bom=True)
    )
    log.warning("%s lists the contracts that have left PredictIt's feed. Fill in their outcomes.", path)
    text = (
        f"Source '{source.name}': {len(sheet):,} contracts of {vanished['event'].n_unique():,} markets are no longer "
        "quoted and have no outcome, which PredictIt does not publish. A sheet of them is in the workspace's sheets "
        "folder: fill it in, and list it under the source's `questions`. Fill in all of them, as choosing the clear "
        "cases flatters the prices."
    )
    return [Note(topic="venue", text=text)]


def _save(workspace: Workspace, folder: Path, stem: str, text: str) -> Path:
    """A sheet is replaced only while it is exactly what was last written. Otherwise the new one gets a number."""
    content = text.encode()
    for number in count(1):
        path = folder / (f"{stem}.csv" if number == 1 else f"{stem}-{number}.csv")
        seal = path.with_name(f".{path.name}.sha256")
        if not path.exists() or path.read_bytes() == content:
            break
        if seal.exists() and seal.read_bytes() == hashlib.sha256(path.read_bytes()).hexdigest().encode():
            break
    if not path.exists() or path.read_bytes() != content:
        workspace.write(path, content)
        workspace.write(seal, hashlib.sha256(content).hexdigest().encode())
    return path

"""A bundle of PredictIt's feeds, polled or saved, and chart downloads."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

import polars as pl

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts, Input
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.units import HOUR
from oddsaudit.sources.grouping import Group
from oddsaudit.sources.predictit import parsing as predictit
from oddsaudit.sources.tables.formats.files import DECOMPRESSORS, naming, read_rows, unpack
from oddsaudit.sources.venues.fields import quote_facts
from oddsaudit.sources.venues.listings import SIGHTINGS, changes, in_sample, listing_facts
from oddsaudit.sources.venues.payloads import JsonPages, Page, json_text
from oddsaudit.sources.venues.responses import batches, refuse_bad_files
from oddsaudit.transforms.times import instants, microseconds
from oddsaudit.warehouse.raw import blob_path, checked_blob
from oddsaudit.warehouse.workspace import Workspace

LARGEST_FEED = 64 << 20
HEAD_BYTES = 64 << 10  # enough to hold a feed's first market


def chart_market(name: str) -> str:
    """A chart names no market, so its file's name does, less the '(1)' that a browser adds. A URL's is after '#'."""
    stem = (
        name.rpartition("#")[2]
        if name.startswith(("http://", "https://")) and "#" in name
        else PurePosixPath(name).name
    )
    return re.sub(r"( ?\(\d+\))?(\.(csv|tsv|txt|xlsx?|gz|bz2|xz|zst|zip))*$", "", stem, flags=re.IGNORECASE) or stem


def feed_text(workspace: Workspace, source: Source, member: Input, scratch: Path) -> str | None:
    """None where the file is no JSON, and so may be a chart."""
    blob = checked_blob(workspace, member.receipt)
    with naming(member.name):
        path, suffix = unpack(blob, member.name, source.member, scratch)
        with path.open("rb") as file:
            if suffix != ".json" and not file.peek().lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
                return None
            if path.stat().st_size > LARGEST_FEED:
                raise AuditError(f"it is larger than the limit of {LARGEST_FEED >> 20} MiB for one feed.")
            return json_text(file.read())


def markets_in(batch: JsonPages, are_saved: bool) -> pl.DataFrame:
    """A bad poll cannot be taken out of the archive, so it is one rejected row. A bad file is an error."""
    pages, body = batch.decoded("", predictit.FEED), pl.col("body").struct
    for name in pages.filter(body.field("markets").is_null(), body.field("contracts").is_null(), are_saved)["request"]:
        raise AuditError(f"{name}: it is cut short, or is not a PredictIt feed. Delete it, or leave it out of `path`.")
    return predictit.feed_markets(pages, are_saved)


def predictit_facts(group: Group, workspace: Workspace, scratch: Path) -> Iterator[Facts]:
    source, inputs = group.source, group.inputs
    charts: list[int] = []
    sightings, rows_of_file = [SIGHTINGS.to_frame()], Counter[int]()
    is_chosen = pl.col("market").is_in(source.ids) if source.ids else pl.lit(True)
    if source.sample:
        is_chosen &= pl.col("market").map_batches(partial(in_sample, share=source.sample), pl.Boolean)

    def feeds() -> Iterator[Page]:
        for file, member in enumerate(inputs):
            if (text := feed_text(workspace, source, member, scratch)) is None:
                charts.append(file)
            else:
                yield Page(file, member.name, microseconds(member.receipt.time), text)

    def quotes(rows: pl.DataFrame) -> Facts:
        chosen = rows.filter(is_chosen)
        rows_of_file.update(dict(chosen["file"].value_counts().rows()))
        facts = quote_facts(chosen)
        facts.counts += Counts(read=len(rows) - len(chosen), dropped=len(rows) - len(chosen))
        rejects.append(facts.rejects)
        return facts

    rejects: list[pl.DataFrame] = []
    for batch in batches(feeds()):
        rows = predictit.feed_rows(markets_in(batch, not source.is_live))
        sightings.append(predictit.feed_sightings(rows.filter(is_chosen)))
        yield quotes(rows)
    for file in charts:
        name = inputs[file].name
        blob = checked_blob(workspace, inputs[file].receipt)
        tables = list(read_rows(blob, name, source.parsing(), set(predictit.CHART_COLUMNS), scratch))
        with naming(name):
            rows = predictit.chart_rows(pl.concat(table.frame for table in tables), chart_market(name), file)
        unread = pl.concat(table.unread for table in tables).select(
            "line", problem="reason", file=pl.lit(file, pl.UInt32), market=pl.lit(chart_market(name))
        )
        sightings.append(predictit.chart_sightings(rows.filter(is_chosen)))
        yield quotes(pl.concat([rows, unread], how="diagonal"))

    if rejects and not source.is_live:
        refuse_bad_files(pl.concat(rejects), rows_of_file, inputs)
    # A description is no row of its own, so it is not counted.
    yield Facts(questions=listing_facts(changes(pl.concat(sightings)), 0, source).questions)


def newest_feed(workspace: Workspace, source: Source, inputs: Sequence[Input]) -> int | None:
    """When the newest of the feeds was made, less the hour by which a change of clocks can blur that."""
    stamps = []
    for member in inputs[-1:] if source.is_live else inputs:
        opener = DECOMPRESSORS.get(PurePosixPath(member.name).suffix.lower(), partial(Path.open, mode="rb"))
        with naming(member.name), opener(blob_path(workspace, member.receipt.sha256)) as file:
            stamps += re.findall(rb'"timeStamp"\s*:\s*"([\d:.T-]+)"', file.read(HEAD_BYTES))[:1]
    times = instants(pl.Series([stamp.decode() for stamp in stamps], dtype=pl.String), predictit.EASTERN)
    newest: int | None = times.select(pl.col("instant").max() - HOUR).item()
    return newest

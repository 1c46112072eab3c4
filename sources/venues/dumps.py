"""A bundle of the Kalshi or Polymarket dump, streamed in batches. Trades are read with the markets as context."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import cast

import polars as pl
import pyarrow.parquet as pq

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.records import Counts, Input, Note
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.venues import NAMES
from oddsaudit.sources.kalshi import parsing as kalshi
from oddsaudit.sources.polymarket import parsing as polymarket
from oddsaudit.sources.tables.formats.files import naming
from oddsaudit.sources.tables.reading import is_too_bad
from oddsaudit.sources.venues import dump_parsing as dumps
from oddsaudit.sources.venues.listings import (
    IS_QUESTION,
    SIGHTINGS,
    Scope,
    changes,
    listing_facts,
    skipped_notes,
    skipped_types,
)
from oddsaudit.sources.venues.payloads import JsonPages
from oddsaudit.sources.venues.responses import PARSERS
from oddsaudit.warehouse.connections import connect
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workspace import Workspace

BATCH_ROWS = 250_000
Layout = tuple[str, ...]
MARKETS = {"kalshi": dumps.KALSHI_MARKETS, "polymarket": dumps.POLYMARKET_MARKETS}
TRADES: dict[str, list[Layout]] = {
    "kalshi": [dumps.KALSHI_TRADES],
    "polymarket": [dumps.POLYMARKET_TRADES, dumps.LEGACY_TRADES],
}


def holds_trades(member: Input) -> bool:
    """Bundles are made before any file is opened, so they go by the names that the dump gives its files and folders."""
    path = PurePosixPath(member.name.lower())
    return (
        not any(word in path.name for word in ("markets", "blocks")) and "trades" in f"{path.parent.name}/{path.name}"
    )


@dataclass(frozen=True)
class File:
    place: int
    name: str
    path: Path
    layout: Layout

    def batches(self, only: Layout = ()) -> Iterator[pl.DataFrame]:
        names, line = only or (*self.layout, *dumps.ALSO_READ.get(self.layout, ())), 1
        with naming(self.name):
            file = pq.ParquetFile(self.path, pre_buffer=False, page_checksum_verification=True)
            present = [name for name in names if name in file.schema_arrow.names]
            for batch in file.iter_batches(BATCH_ROWS, columns=present, use_threads=False):
                batch.validate(full=True)
                rows = cast(pl.DataFrame, pl.from_arrow(batch)).with_row_index("line", line)
                line += len(rows)
                yield dumps.normalised(rows.with_columns(file=pl.lit(self.place, pl.UInt32)), names)


def _opened(workspace: Workspace, kind: str, inputs: Sequence[Input]) -> list[File]:
    layouts = [MARKETS[kind], *TRADES[kind], *([dumps.BLOCKS] if kind == "polymarket" else [])]
    files = []
    for place, member in enumerate(inputs):
        path = checked_blob(workspace, member.receipt)
        with naming(member.name), path.open("rb") as file:
            if (start := file.read(4)) and start != b"PAR1":
                raise AuditError(
                    f'it is not Parquet, and under `path`, kind = "{kind}" reads only the Parquet dump. '
                    f'To fetch from {NAMES[kind]}, drop `path`. To read saved JSON or CSV, use kind = "table".'
                )
            columns = set(pq.read_schema(path).names)
            if (layout := next((layout for layout in layouts if columns >= set(layout)), None)) is None:
                raise AuditError(
                    f"it is not a table of the {NAMES[kind]} dump, whose markets have {', '.join(MARKETS[kind])}. "
                    'Leave it out of `path`, or read it with kind = "table".'
                )
        files.append(File(place, member.name, path, layout))
    return files


def _batches(files: Sequence[File], layout: Layout, only: Layout = ()) -> Iterator[pl.DataFrame]:
    """The dump's files are small, so a batch spans many."""
    waiting, size = list[pl.DataFrame](), 0
    for file in files:
        for rows in file.batches(only) if file.layout == layout else ():
            waiting.append(rows)
            if (size := size + len(rows)) >= BATCH_ROWS:
                yield pl.concat(waiting, rechunk=True)
                waiting, size = [], 0
    if waiting:
        yield pl.concat(waiting, rechunk=True)


class _Markets:
    """The markets that a source chooses, and the names by which trades call them."""

    def __init__(self, source: Source, files: Sequence[File]) -> None:
        scope, is_kalshi = Scope.of(source), source.kind == "kalshi"
        with connect() as connection:
            blank = JsonPages(connection, []).rows("", None, kalshi.MARKET if is_kalshi else polymarket.MARKET)
        parse = dumps.kalshi_sightings if is_kalshi else dumps.polymarket_sightings
        sightings, assets, self.read = [SIGHTINGS.to_frame()], [], 0
        for rows in _batches(files, MARKETS[source.kind]):
            self.read += len(rows)
            # Labels do not change, so they narrow each batch. Dates wait until every sighting is in.
            seen = PARSERS[source.kind].link(parse(rows, blank))
            sightings.append(seen := scope.choose(seen, ignoring=["dates"]))
            if not is_kalshi:
                assets.append(dumps.polymarket_assets(rows).join(seen, on="question", how="semi"))
        if not self.read:
            raise AuditError(
                f"Source '{source.name}': `path` matches none of the dump's markets. Add markets/*.parquet."
            )
        self.chosen = scope.choose(changes(pl.concat(sightings)))
        self.names = self.chosen.filter(IS_QUESTION).select("question").unique()
        if not is_kalshi:
            self.names = (
                pl.concat(assets).join(self.names, on="question").sort("question").unique("asset", keep="first")
            )


class _Blocks:
    """Times of blocks. There are tens of millions, so only the files that a batch of trades needs are held."""

    def __init__(self, files: Sequence[File]) -> None:
        self.files = [file for file in files if file.layout == dumps.BLOCKS]
        self.held: dict[File, pl.DataFrame] = {}

    @cached_property
    def ranges(self) -> dict[File, tuple[int | None, int | None]]:
        ranges = {}
        for file in self.files:
            with naming(file.name):
                column = cast(pl.DataFrame, pl.from_arrow(pq.read_table(file.path, columns=["block_number"])))
            numbers = pl.col("block_number").cast(pl.UInt32, strict=False)
            ranges[file] = column.select(low=numbers.min(), high=numbers.max()).row(0)
        return ranges

    def times(self, blocks: pl.Series) -> pl.DataFrame:
        blocks = blocks.drop_nulls().unique()
        found, held = [pl.DataFrame(schema={"block_number": pl.UInt32, "block_time": pl.Int64})], {}
        for file, (low, high) in self.ranges.items():
            if low is not None and high is not None and blocks.is_between(low, high).any():
                if (times := self.held.get(file)) is None:
                    times = pl.concat(file.batches()).select(
                        pl.col("block_number").cast(pl.UInt32, strict=False), block_time="timestamp"
                    )
                held = {file: times}
                found.append(times.filter(pl.col("block_number").is_in(blocks.implode())))
        self.held = held
        return pl.concat(found).group_by("block_number").max()


def dump_facts(
    workspace: Workspace, source: Source, inputs: Sequence[Input], context: Sequence[Input]
) -> Iterator[Facts]:
    files = _opened(workspace, source.kind, inputs)
    tables = _opened(workspace, source.kind, context) if context else files
    markets, blocks = _Markets(source, tables), _Blocks(tables)
    if not context:
        yield listing_facts(markets.chosen, markets.read, source)
    elif stray := [file.name for file in files if file.layout not in TRADES[source.kind]]:
        raise AuditError(f"{stray[0]}: it is named as trades, but holds markets or blocks. Rename it.")
    counts = Counts()
    for layout in TRADES[source.kind]:
        for rows in _batches(files, layout):
            if source.kind == "kalshi":
                facts = dumps.kalshi_trades(rows, markets.names)
            else:
                fills = dumps.polymarket_fills(rows, markets.names)
                facts = dumps.polymarket_trades(fills, blocks.times(fills.drop_nulls("question")["block_number"]))
            counts += facts.counts
            if len(facts.rejects) and is_too_bad(counts.rejected, counts.read - counts.dropped):
                file, line, reason = facts.rejects.row(0)
                raise AuditError(
                    f"{inputs[file].name}: too many trades cannot be read, such as row {line}: {reason}. "
                    "Check that `path` matches all of the dump's folders."
                )
            yield facts


def dump_notes(workspace: Workspace, source: Source, inputs: Sequence[Input], key: str) -> list[Note]:
    """The counts of unsupported markets and of truncated trades, which the lake does not hold.

    They are kept under `key`, which must change with any of the inputs.
    """
    kept, tables = workspace.cache / "dumps" / key, [member for member in inputs if not holds_trades(member)]
    if len(tables) == len(inputs) and all(
        file.layout not in TRADES[source.kind] for file in _opened(workspace, source.kind, tables)
    ):
        raise AuditError(f"Source '{source.name}': `path` matches none of the dump's trades. Add trades/*.parquet.")
    if not kept.exists():
        markets = _Markets(source, _opened(workspace, source.kind, tables))
        cut = _cut_trades(_opened(workspace, source.kind, inputs), markets.names) if source.kind == "kalshi" else ""
        workspace.write(kept, json.dumps([skipped_types(markets.chosen), cut]).encode())
    skipped, cut = json.loads(kept.read_bytes())
    cut_notes = [Note(topic="venue", text=f"Source '{source.name}': of the dump's trades, {cut}.")] if cut else []
    return skipped_notes(source, skipped) + cut_notes


def _cut_trades(files: Sequence[File], chosen: pl.DataFrame) -> str:
    found = [
        rows.filter(pl.any_horizontal(dumps.CUT_TRADES.values()))
        .join(chosen, left_on="ticker", right_on="question", how="semi")
        .select(pl.struct("ticker", "trade_id").hash().alias("trade"), **dumps.CUT_TRADES)
        for rows in _batches(files, dumps.KALSHI_TRADES, ("trade_id", "ticker", "count", "yes_price", "no_price"))
    ]
    counts = pl.concat(found).unique("trade").drop("trade").sum().row(0, named=True) if found else {}
    return "; ".join(f"{count:,} {fault}" for fault, count in counts.items() if count)

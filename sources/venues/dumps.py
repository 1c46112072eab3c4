"""Reading a venue's dump: Parquet files of markets and of trades, streamed in batches."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, cast

import polars as pl
import pyarrow.parquet as pq

from oddsaudit.schemas.errors import AuditError
from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.schemas.records import Counts, Input, Note
from oddsaudit.schemas.sources import Source
from oddsaudit.schemas.stages import Facts
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import VOLUME_UNIT
from oddsaudit.sources.bundles import bundles_of
from oddsaudit.sources.fetching import Fetcher, Fetching
from oddsaudit.sources.grouping import Group, small_files_together
from oddsaudit.sources.kind import Access
from oddsaudit.sources.registry import kind_named
from oddsaudit.sources.tables.formats.files import naming
from oddsaudit.sources.tables.reading import is_too_bad
from oddsaudit.sources.venues.dump_markets import Markets, Piece, in_pieces, save_pieces, saved_pieces
from oddsaudit.sources.venues.fields import iso_time
from oddsaudit.sources.venues.listings import (
    MarketFilter,
    listing_facts,
    sample_notes,
    skipped_notes,
)
from oddsaudit.sources.venues.payloads import JsonPages
from oddsaudit.transforms.cells import LARGEST_VOLUME
from oddsaudit.warehouse.connections import connect
from oddsaudit.warehouse.raw import checked_blob
from oddsaudit.warehouse.workspace import Workspace

BATCH_ROWS = 250_000
GROUP_SCALE = 64  # each group of trades opens all of the other tables, so groups are far larger than a table's
FETCHED_AT = "_fetched_at"


@dataclass(frozen=True)
class Layout:
    """One of a dump's tables."""

    columns: tuple[str, ...]  # which tell it from the others
    also: tuple[str, ...] = ()  # read where a file has them
    times: tuple[str, ...] = ()  # of both, those that hold times


@dataclass(frozen=True)
class DumpFile:
    place: int
    name: str
    path: Path
    layout: Layout

    def batches(self, only: tuple[str, ...] = ()) -> Iterator[pl.DataFrame]:
        names, line = only or (*self.layout.columns, *self.layout.also), 1
        with naming(self.name):
            file = pq.ParquetFile(self.path, pre_buffer=False, page_checksum_verification=True)
            present = [name for name in names if name in file.schema_arrow.names]
            for batch in file.iter_batches(BATCH_ROWS, columns=present, use_threads=False):
                batch.validate(full=True)
                rows = cast(pl.DataFrame, pl.from_arrow(batch)).with_row_index("line", line)
                line += len(rows)
                yield _normalised(rows.with_columns(file=pl.lit(self.place, pl.UInt32)), names, self.layout.times)


class Dump(ABC):
    """What is particular to one venue's dump."""

    MARKETS: ClassVar[Layout]
    TRADES: ClassVar[tuple[Layout, ...]]
    OTHERS: ClassVar[tuple[Layout, ...]] = ()
    MARKET_FIELDS: ClassVar[dict[str, Any]]  # as the API lists a market
    API_NAMES: ClassVar[dict[str, str]] = {}  # of the markets' columns that the dump renames

    @abstractmethod
    def sightings(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A batch of markets, in the shape of the API's, as linked sightings."""

    def aliases(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The names by which trades call each `question` of a batch of markets, where that is not its id."""
        return pl.DataFrame(schema={"question": pl.String})

    @abstractmethod
    def trades(self, batches: Iterable[pl.DataFrame], markets: Markets, tables: Sequence[DumpFile]) -> Iterator[Facts]:
        """The facts of each batch of trades. `tables` are the files that hold none."""

    def remarks(self, files: Sequence[DumpFile], markets: Markets) -> list[str]:
        """What a reader must be told of the trades."""
        return []


def _pieces(dump: Dump, source: Source, files: Sequence[DumpFile], scratch: Path) -> Iterator[Piece]:
    market_filter = MarketFilter.of(source)
    with connect() as connection:
        blank = JsonPages(connection, []).rows("", None, dump.MARKET_FIELDS)

    def narrowed(rows: pl.DataFrame) -> Piece:
        # Labels do not change, so they narrow each batch. Dates wait until every sighting is in.
        seen = market_filter.choose(dump.sightings(_as_listed(rows, blank, dump)), ignoring=["dates"])
        return Piece(seen, dump.aliases(rows).join(seen, on="question", how="semi"), len(rows))

    if not (size := sum(pq.read_metadata(file.path).num_rows for file in files if file.layout == dump.MARKETS)):
        raise AuditError(f"Source '{source.name}': `path` matches none of the dump's markets. Add markets/*.parquet.")
    return in_pieces(map(narrowed, batches_of(files, dump.MARKETS)), size, market_filter, scratch)


def _key(source: Source, tables: Sequence[Input]) -> str:
    described = [parser_fingerprint(), Group(source, tables).origins(), [one.receipt.sha256 for one in tables]]
    return _hashed(json.dumps(described))


def _shared_pieces(dump: Dump, source: Source, workspace: Workspace, tables: Sequence[Input]) -> Iterator[Piece]:
    """The notes and the lake both need them, so they last as long as the run."""
    folder = workspace.scratch / f"markets-{_key(source, tables)}"
    if not folder.exists():
        with workspace.draft() as scratch, workspace.draft() as draft:
            save_pieces(_pieces(dump, source, _opened(dump, source, workspace, tables), scratch), draft)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.exists():  # else another worker was first
                    raise
    return saved_pieces(folder)


def _markets(dump: Dump, source: Source, workspace: Workspace, tables: Sequence[Input]) -> Markets:
    def read() -> Markets:
        return Markets.of(_shared_pieces(dump, source, workspace, tables))

    cache = workspace.cache / "dumps" / f"markets-{_hashed(source.name)}"
    return Markets.kept(workspace, cache, _key(source, tables), read)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class DumpFetcher(Fetcher):
    def __init__(self, dump: Dump, study: Study, source: Source, fetching: Fetching) -> None:
        super().__init__(study, source, fetching)
        self.dump = dump

    def own_inputs(self, files: list[Input]) -> list[Input]:
        """The tables that hold no trades are parsed together, so they must stand together."""
        return sorted(files, key=holds_trades)

    def caveats(self) -> list[Note]:
        """With the counts of unsupported markets and odd trades. The lake does not hold those, so they are cached."""
        dump, source, workspace, inputs = self.dump, self.source, self.fetching.workspace, self.own or []
        opened = partial(_opened, dump, source, workspace)
        tables = [member for member in inputs if not holds_trades(member)]
        if len(tables) == len(inputs) and all(file.layout not in dump.TRADES for file in opened(tables)):
            raise AuditError(f"Source '{source.name}': `path` matches none of the dump's trades. Add trades/*.parquet.")
        keys = "".join(bundle.key for bundle in bundles_of(self.study, inputs))
        kept = workspace.cache / "dumps" / _hashed(keys)
        if not kept.exists():
            markets = _markets(dump, source, workspace, tables)
            said = [markets.skipped, dump.remarks(opened(inputs), markets)]
            workspace.write(kept, json.dumps(said).encode())
        skipped, remarks = json.loads(kept.read_bytes())
        notes = [Note(topic="venue", text=f"Source '{source.name}': {remark}") for remark in remarks]
        return super().caveats() + sample_notes(source) + skipped_notes(source, skipped) + notes


def dump_access(dump: Dump, keys: tuple[str, ...]) -> Access:
    return Access(keys=keys, fetcher=partial(DumpFetcher, dump), parse=partial(_facts, dump), group=_groups)


def holds_trades(member: Input) -> bool:
    """Bundles are made before any file is opened, so they go by the names that the dump gives its files and folders."""
    path = PurePosixPath(member.name.lower())
    return (
        not any(word in path.name for word in ("markets", "blocks")) and "trades" in f"{path.parent.name}/{path.name}"
    )


def _groups(source: Source, inputs: list[Input]) -> Iterator[Group]:
    tables = [member for member in inputs if not holds_trades(member)]
    for are_trades, members in groupby(inputs, holds_trades):
        if are_trades:
            groups = small_files_together(source, list(members), GROUP_SCALE)
            yield from (replace(group, context=tables) for group in groups)
        else:
            yield Group(source, list(members))


def _facts(dump: Dump, group: Group, workspace: Workspace, scratch: Path) -> Iterator[Facts]:
    source, inputs, context = group.source, group.inputs, group.context
    files = _opened(dump, source, workspace, inputs)
    tables = _opened(dump, source, workspace, context) if context else files
    if not context:
        pieces = _shared_pieces(dump, source, workspace, inputs)
        yield from (listing_facts(one.chosen, one.read, source) for one in pieces)
    elif stray := [file.name for file in files if file.layout not in dump.TRADES]:
        raise AuditError(f"{stray[0]}: it is named as trades, but holds markets or blocks. Rename it.")
    counts = Counts()
    batches = (rows for layout in dump.TRADES for rows in batches_of(files, layout))
    for facts in dump.trades(batches, _markets(dump, source, workspace, context or inputs), tables):
        counts += facts.counts
        if len(facts.rejects) and is_too_bad(counts.rejected, counts.read - counts.dropped):
            file, line, reason = facts.rejects.row(0)
            raise AuditError(
                f"{inputs[file].name}: too many trades cannot be read, such as row {line}: {reason}. "
                "Check that `path` matches all of the dump's folders."
            )
        yield facts


def _opened(dump: Dump, source: Source, workspace: Workspace, inputs: Sequence[Input]) -> list[DumpFile]:
    layouts, kind, title = [dump.MARKETS, *dump.TRADES, *dump.OTHERS], source.kind, kind_named(source.kind).title
    files = []
    for place, member in enumerate(inputs):
        path = checked_blob(workspace, member.receipt)
        with naming(member.name), path.open("rb") as file:
            if (start := file.read(4)) and start != b"PAR1":
                raise AuditError(
                    f'it is not Parquet, and under `path`, kind = "{kind}" reads only the Parquet dump. '
                    f'To fetch from {title}, drop `path`. To read saved JSON or CSV, use kind = "table".'
                )
            columns = set(pq.read_schema(path).names)
            if (layout := next((one for one in layouts if columns >= set(one.columns)), None)) is None:
                raise AuditError(
                    f"it is not a table of the {title} dump, whose markets have {', '.join(dump.MARKETS.columns)}. "
                    'Leave it out of `path`, or read it with kind = "table".'
                )
        files.append(DumpFile(place, member.name, path, layout))
    return files


def batches_of(files: Sequence[DumpFile], layout: Layout, only: tuple[str, ...] = ()) -> Iterator[pl.DataFrame]:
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


def _normalised(rows: pl.DataFrame, names: tuple[str, ...], times: tuple[str, ...]) -> pl.DataFrame:
    """The columns as text, and the times as microseconds. A time with no zone is in UTC."""

    def read(name: str) -> pl.Expr:
        column, dtype = pl.col(name), rows.schema.get(name, pl.Null())
        if dtype == pl.Null or dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            return pl.lit(None, pl.Int64 if name in times else pl.String)
        if name not in times:
            return column.cast(pl.String)
        if isinstance(dtype, pl.Datetime):
            return column.dt.epoch("us")
        if dtype.is_numeric():
            return (column.cast(pl.Float64) * 1e6).cast(pl.Int64, strict=False)
        return pl.coalesce(iso_time(column.cast(pl.String) + zone) for zone in ("", "Z"))

    frame = rows.select("file", "line", *(read(name).alias(name) for name in names))
    return frame.with_columns(
        pl.when(pl.col(name).is_between(1, 253_402_300_799 * 10**6)).then(name) for name in names if name in times
    )


def _as_listed(rows: pl.DataFrame, blank: pl.DataFrame, dump: Dump) -> pl.DataFrame:
    """A dump's markets in the shape of the API's, of which `blank` has the columns."""
    times = [name for name in dump.MARKETS.times if name != FETCHED_AT]
    spelled = pl.col(times).cast(pl.Datetime("us")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    rows = rows.with_columns(spelled).rename({FETCHED_AT: "fetched_at", **dump.API_NAMES}, strict=False)
    return pl.concat([blank, rows.with_columns(pl.col("fetched_at").fill_null(0))], how="diagonal")


def volume_of(contracts: pl.Expr) -> pl.Expr:
    units = (contracts * VOLUME_UNIT).round().clip(1)
    return pl.when(contracts.is_between(0, LARGEST_VOLUME, "right")).then(units).cast(pl.Int64, strict=False)

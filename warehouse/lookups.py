"""Asking every chunk of the lake for its quotes at the cutoffs, and keeping the answers for the next night."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash

from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.schemas.units import ALWAYS, NEVER
from oddsaudit.transforms.arrays import Integers
from oddsaudit.transforms.picks import Picks
from oddsaudit.transforms.plan import Plan
from oddsaudit.transforms.prices import QuoteType
from oddsaudit.warehouse.catalog import Catalog, Chunk
from oddsaudit.warehouse.overlaps import repeated_volume
from oddsaudit.warehouse.searching import PLACE, first_quotes, lookups_in, search_chunk, superseded_times
from oddsaudit.warehouse.workers import Workers, thread_pool
from oddsaudit.warehouse.workspace import SEAL_BYTES, Workspace


@dataclass(frozen=True)
class Search:
    """A job for a worker. The lookups and their answers are files, as a worker may be on another machine."""

    chunk: Chunk
    quote_types: Sequence[QuoteType]
    horizons: int
    lookups: Path
    answers: Path

    def answered(self, about: str, horizon: int) -> pa.RecordBatch:
        """The rows of one type of quote, or the volumes, that the chunk has for its timelines at a horizon."""
        batch = [*self.quote_types, "volume"].index(about) * self.horizons + horizon
        with pa.memory_map(str(self.answers)) as file:
            stream = pa.ipc.open_file(file.read_buffer(file.size() - SEAL_BYTES))
            return stream.get_batch(batch)


def run_search(workspace: Workspace, search: Search) -> None:
    lookups = pl.read_ipc(search.lookups.read_bytes())
    found = [*map(search.chunk.as_quotes, search_chunk(search.chunk.read(), lookups, search.quote_types))]
    columns = pl.concat([frame.clear() for frame in found], how="diagonal")
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, columns.to_arrow().schema) as file:
        for frame in found:
            rows = pl.concat([columns, frame], how="diagonal", rechunk=True).to_arrow()
            # Lookups are in order of horizon, and so are their answers.
            for start, stop in pairwise(np.searchsorted(frame["horizon"].to_numpy(), range(search.horizons + 1))):
                arrays = [column.combine_chunks() for column in rows[start:stop].columns]
                file.write_batch(pa.record_batch(arrays, schema=rows.schema))
    workspace.write_cached(search.answers, sink.getvalue())


def look_before_halts(catalog: Catalog, plan: Plan, waits: Integers) -> Plan:
    """The plan, with the first quote within the wait standing in for each cutoff of a source that halts."""
    if not waits.any():
        return plan
    first = np.full(plan.pick_count, ALWAYS)
    halts = np.zeros(plan.pick_count, dtype=bool)
    for chunk in catalog.chunks:
        index = plan.index[chunk.index_rows]
        wait = waits[index["source"].to_numpy()] * index["label"].is_null().to_numpy()[:, None]
        halts[plan.pick_ids(index, *np.nonzero(wait))] = True
        cutoffs = plan.cutoffs_for(index)
        after = cutoffs - wait
        in_reach = (wait > 0) & (after < index["last_quote"].to_numpy()[:, None])
        lookups = lookups_in(index, np.where(in_reach, cutoffs, NEVER), np.full(len(index), ALWAYS))
        if len(lookups):
            timeline, horizon = (lookups[name].to_numpy() for name in ("timeline", "horizon"))
            found = first_quotes(chunk.read(), lookups.with_columns(after=after[timeline, horizon]))
            np.minimum.at(first, plan.pick_ids(index, found["timeline"], found["horizon"]), found["time"].to_numpy())
    first[halts & (first == ALWAYS)] = NEVER
    return replace(plan, before_halt=first.reshape(len(plan.horizons), -1).T)


def look_up_quotes(
    workspace: Workspace,
    study: str,
    catalog: Catalog,
    plan: Plan,
    quote_types: list[QuoteType],
    hidden_after: int,
    workers: Workers,
) -> Picks:
    has_quote, cache = np.zeros(plan.pick_count, dtype=bool), workspace.cache / "picks" / study

    def prepare(chunk: Chunk, superseded_from: Integers) -> tuple[Search, bool]:
        """The search, and whether the cache lacks its answers."""
        index = plan.index[chunk.index_rows]
        if chunk.part.summary.has_volume:  # which is summed over every chunk, however old
            superseded_from = superseded_from.clip(ALWAYS + 1)
        lookups = lookups_in(index, plan.cutoffs_for(index, hidden_after), superseded_from)
        is_quoted = index["first_quote"].gather(lookups["timeline"]) <= lookups["cutoff"]
        has_quote[plan.pick_ids(index, *lookups.select("timeline", "horizon").filter(is_quoted))] = True
        key = xxhash.xxh3_128(f"{parser_fingerprint()} {quote_types} {len(plan.horizons)} {chunk.checksum}".encode())
        for column in lookups:
            key.update(column.to_numpy().data)
        search = Search(
            chunk, quote_types, len(plan.horizons), scratch / str(chunk.index_rows.start), cache / key.hexdigest()
        )
        if is_new := workspace.read_cached(search.answers) is None:
            search.lookups.write_bytes(lookups.write_ipc(None).getbuffer())
        return search, is_new

    newest_first = sorted(catalog.chunks, key=lambda one: -plan.index["last_time"][one.index_rows].to_numpy().max())
    superseded = superseded_times([plan.index[one.index_rows] for one in newest_first], quote_types, len(plan.entries))
    with workspace.draft() as scratch, thread_pool() as pool:
        prepared = list(pool.map(prepare, newest_first, superseded))
        workers.spread("horizons: search", run_search, workspace, [search for search, is_new in prepared if is_new])
    searches = [search for search, _ in prepared]
    # Only a study's last answers are kept, so the cache does not grow.
    for unused in set(cache.glob("*")) - {search.answers for search in searches}:
        unused.unlink()

    starts = pl.DataFrame(
        [(search.chunk.index_rows.start, search.chunk.first_input) for search in searches],
        schema={"index_row": pl.UInt32, "first_input": pl.UInt32},
        orient="row",
    )

    def offers(horizon: int, about: str) -> pl.DataFrame:
        columns = {"entry": pl.UInt32, "volume": pl.Int64} if about == "volume" else {"entry": pl.UInt32}
        answers = [search.answered(about, horizon) for search in searches]
        if not (found := [pa.Table.from_batches([rows]) for rows in answers if len(rows)]):
            return pl.DataFrame(schema=columns)
        rows = cast(pl.DataFrame, pl.from_arrow(pa.concat_tables(found, promote_options="default")))
        of_chunk = starts[np.repeat(np.arange(len(answers)), [*map(len, answers)])]
        entry = plan.index["entry"].gather(of_chunk["index_row"] + rows["timeline"])
        return rows.drop(PLACE).with_columns(entry, file=rows["file"] + of_chunk["first_input"])

    volume = None
    if any(chunk.part.summary.has_volume for chunk in catalog.chunks):
        traded: Integers = -repeated_volume(workspace, catalog, plan, hidden_after)
        is_known = np.zeros(plan.pick_count, dtype=bool)
        for horizon in range(len(plan.horizons)):
            rows = offers(horizon, "volume")
            pick_id = rows["entry"].to_numpy().astype(np.int64) + horizon * len(plan.entries)
            np.add.at(traded, pick_id, rows["volume"].to_numpy())
            is_known[pick_id] = True
        volume = pl.Series(traded).set(pl.Series(~is_known), None)
    return Picks(has_quote, volume, catalog.source_of_file, offers)

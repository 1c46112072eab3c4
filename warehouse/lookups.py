"""Asking every chunk of the lake for its quotes at the cutoffs, and keeping the answers for the next night."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from oddsaudit.schemas.fingerprint import parser_fingerprint
from oddsaudit.schemas.units import ALWAYS, NEVER
from oddsaudit.transforms.arrays import Integers
from oddsaudit.transforms.picks import Picks, latest_quotes
from oddsaudit.transforms.plan import Plan
from oddsaudit.transforms.prices import QuoteType
from oddsaudit.warehouse.catalog import Catalog, Chunk
from oddsaudit.warehouse.overlaps import repeated_volume
from oddsaudit.warehouse.searching import first_quotes, lookups_in, search_chunk, superseded_times
from oddsaudit.warehouse.workers import Workers, thread_pool
from oddsaudit.warehouse.workspace import Workspace


@dataclass(frozen=True)
class Search:
    """A job for a worker. The lookups and their answers are files, as a worker may be on another machine."""

    chunk: Chunk
    quote_types: Sequence[QuoteType]
    lookups: Path
    answers: Path


def run_search(workspace: Workspace, search: Search) -> None:
    answers = search_chunk(search.chunk.read(), pl.read_ipc(search.lookups.read_bytes()), search.quote_types)
    workspace.write_cached(search.answers, answers.write_ipc(None).getvalue())


def look_before_halts(catalog: Catalog, plan: Plan, waits: Integers) -> Plan:
    """The plan, with the first quote within the wait standing in for each cutoff of a source that halts."""
    if not waits.any():
        return plan
    first = np.full(plan.pick_count, ALWAYS)
    halts = np.zeros(plan.pick_count, dtype=bool)
    for chunk in catalog.chunks:
        index = plan.index[chunk.index_rows]
        wait = waits[index["source"].to_numpy()] * index["label"].is_null().to_numpy()[:, None]
        halts[plan.pick_ids(index, np.flatnonzero(wait))] = True
        cutoffs = plan.cutoffs_for(index)
        after = cutoffs - wait
        in_reach = (wait > 0) & (after < index["last_quote"].to_numpy()[:, None])
        lookups = lookups_in(index, np.where(in_reach, cutoffs, NEVER), np.full(len(index), ALWAYS))
        if len(lookups):
            found = first_quotes(chunk.read(), lookups.with_columns(after=after.ravel()[lookups["lookup"].to_numpy()]))
            np.minimum.at(first, plan.pick_ids(index, found["lookup"].to_numpy()), found["time"].to_numpy())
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
        lookup = lookups["lookup"].to_numpy()
        is_quoted = index["first_quote"].to_numpy()[lookup // len(plan.horizons)] <= lookups["cutoff"].to_numpy()
        has_quote[plan.pick_ids(index, lookup[is_quoted])] = True
        key = xxhash.xxh3_128(f"{parser_fingerprint()} {quote_types} {chunk.checksum}".encode())
        for column in lookups:
            key.update(column.to_numpy().data)
        search = Search(chunk, quote_types, scratch / str(chunk.index_rows.start), cache / key.hexdigest())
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

    def answers(wanted: str) -> Iterator[pl.DataFrame]:
        for search in searches:
            rows = pl.read_ipc(workspace.read_cached(search.answers) or b"").filter(answer=wanted)
            if len(rows):
                pick_id = plan.pick_ids(plan.index[search.chunk.index_rows], rows["lookup"].to_numpy())
                file = pl.col("file") + search.chunk.first_input
                yield rows.drop("lookup", "answer").with_columns(file, pick_id=pick_id.astype(np.uint32))

    volume = None
    if any(chunk.part.summary.has_volume for chunk in catalog.chunks):
        traded: Integers = -repeated_volume(workspace, catalog, plan, hidden_after)
        is_known = np.zeros(plan.pick_count, dtype=bool)
        for rows in answers("volume"):
            np.add.at(traded, rows["pick_id"].to_numpy(), rows["volume"].to_numpy())
            is_known[rows["pick_id"].to_numpy()] = True
        volume = pl.Series(traded).set(pl.Series(~is_known), None)
    quotes = {name: latest_quotes(answers(name), plan.pick_count, name) for name in quote_types}
    return Picks(quotes, has_quote, volume, catalog.source_of_file)

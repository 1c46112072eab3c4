"""Asking every run of the lake for its quotes at the cutoffs, and keeping the answers for the next night."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from oddsaudit.schemas.units import ALWAYS, NEVER
from oddsaudit.transforms.ledger import Picks
from oddsaudit.transforms.picks import (
    Integers,
    Kind,
    first_quotes,
    latest_picks,
    outdated_times,
    pick_in_run,
    wanted_cells,
)
from oddsaudit.transforms.plan import Plan
from oddsaudit.warehouse.catalog import Catalog, Run
from oddsaudit.warehouse.overlaps import repeated_volume
from oddsaudit.warehouse.steps import Steps, worker_pool
from oddsaudit.warehouse.workspace import Workspace

PICKER_REVISION = 2


@dataclass(frozen=True)
class PickJob:
    run: Run
    kinds: Sequence[Kind]
    wanted: Path
    answer: Path


def pick_run(workspace: Workspace, job: PickJob) -> None:
    answer = pick_in_run(job.run.part.read(job.run.name), pl.read_ipc(job.wanted.read_bytes()), job.kinds)
    workspace.write_cached(job.answer, answer.write_ipc(None).getvalue())


def picks_folder(workspace: Workspace, study: str) -> Path:
    return workspace.cache / "picks" / study


def look_before_halts(catalog: Catalog, plan: Plan, waits: Integers) -> Plan:
    """The plan, with the first quote within the wait standing in for each cutoff of a source that halts."""
    if not waits.any():
        return plan
    first = np.full(plan.slots, ALWAYS)
    halts = np.zeros(plan.slots, dtype=bool)
    for run in catalog.runs:
        index = plan.index[run.index_rows]
        wait = waits[index["source"].to_numpy()] * index["label"].is_null().to_numpy()[:, None]
        halts[plan.slots_of(index, np.flatnonzero(wait))] = True
        cutoffs = plan.cutoffs_for(index)
        after = cutoffs - wait
        in_reach = (wait > 0) & (after < index["last_quote"].to_numpy()[:, None])
        wanted = wanted_cells(index, np.where(in_reach, cutoffs, NEVER), np.full(len(index), ALWAYS))
        if len(wanted):
            wanted = wanted.with_columns(after=after.ravel()[wanted["cell"].to_numpy()])
            found = first_quotes(run.part.read(run.name), wanted)
            np.minimum.at(first, plan.slots_of(index, found["cell"].to_numpy()), found["time"].to_numpy())
    first[halts & (first == ALWAYS)] = NEVER
    return replace(plan, before_halt=first.reshape(len(plan.horizons), -1).T)


def pick_prices(
    workspace: Workspace, study: str, catalog: Catalog, plan: Plan, kinds: list[Kind], hidden_after: int, steps: Steps
) -> Picks:
    has_quote = np.zeros(plan.slots, dtype=bool)

    def ask(run: Run, outdated_from: Integers) -> tuple[Run, Path, PickJob | None]:
        index = plan.index[run.index_rows]
        cutoffs = plan.cutoffs_for(index, hidden_after)
        # Volume is summed over every run, however old.
        wanted = wanted_cells(
            index, cutoffs, outdated_from.clip(ALWAYS + 1) if run.part.summary.has_volume else outdated_from
        )
        cell = wanted["cell"].to_numpy()
        is_quoted = index["first_quote"].to_numpy()[cell // len(plan.horizons)] <= wanted["cutoff"].to_numpy()
        has_quote[plan.slots_of(index, cell[is_quoted])] = True
        key = xxhash.xxh3_128(f"{PICKER_REVISION} {kinds} {run.part.summary.checksums[run.name]}".encode())
        for column in wanted:
            key.update(column.to_numpy().data)
        answer = picks_folder(workspace, study) / key.hexdigest()
        if workspace.read_cached(answer) is not None:
            return run, answer, None
        question = scratch / str(run.index_rows.start)
        question.write_bytes(wanted.write_ipc(None).getbuffer())
        return run, answer, PickJob(run, kinds, question, answer)

    newest_first = sorted(catalog.runs, key=lambda run: -plan.index["last_time"][run.index_rows].to_numpy().max())
    outdated = outdated_times([plan.index[run.index_rows] for run in newest_first], kinds, len(plan.entries))
    with workspace.draft() as scratch, worker_pool() as pool:
        asked = list(pool.map(ask, newest_first, outdated))
        steps.map("Picking prices", pick_run, workspace, [job for _, _, job in asked if job])
    answers = [(run, answer) for run, answer, _ in asked]
    # Only a study's last answers are kept, so the cache does not grow.
    for unused in set(picks_folder(workspace, study).glob("*")) - {answer for _, answer in answers}:
        unused.unlink()

    def candidates(kind: str) -> Iterator[pl.DataFrame]:
        for run, answer in answers:
            rows = pl.read_ipc(workspace.read_cached(answer) or b"").filter(pl.col("kind") == kind)
            if len(rows):
                slot = plan.slots_of(plan.index[run.index_rows], rows["cell"].to_numpy()).astype(np.uint32)
                yield rows.drop("cell", "kind").with_columns(pl.col("file") + run.first_input, slot=slot)

    volume = None
    if any(run.part.summary.has_volume for run in catalog.runs):
        traded: Integers = -repeated_volume(workspace, catalog, plan, hidden_after)
        known = np.zeros(plan.slots, dtype=bool)
        for rows in candidates("volume"):
            np.add.at(traded, rows["slot"].to_numpy(), rows["volume"].to_numpy())
            known[rows["slot"].to_numpy()] = True
        volume = pl.Series(traded).set(pl.Series(~known), None)
    picked = {kind: latest_picks(candidates(kind), plan.slots, kind) for kind in kinds}
    return Picks(picked, has_quote, volume, catalog.source_of_file)

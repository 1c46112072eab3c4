"""Rows that stand in more than one run, as when two downloads overlap. Their volume must count once."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from oddsaudit.schemas.stages import QUOTES, filled_out
from oddsaudit.schemas.units import ALWAYS, NEVER
from oddsaudit.transforms.picks import Integers, spans
from oddsaudit.transforms.plan import Plan
from oddsaudit.transforms.trades import VALUES
from oddsaudit.warehouse.catalog import Catalog
from oddsaudit.warehouse.engine import connect, sql
from oddsaudit.warehouse.workspace import Workspace

SERIES = ("entry", "horizon")


def repeated_volume(workspace: Workspace, catalog: Catalog, plan: Plan, hidden_after: int) -> Integers:
    """For each slot, how much of the volume up to its cutoff is a repeat."""
    repeated = np.zeros(plan.slots, dtype=np.int64)
    shared = (
        plan.index.with_row_index("place")
        .sort("first_time")
        .with_columns(
            shared_until=pl.col("last_time").cum_max().shift().over(SERIES).fill_null(NEVER),
            shared_from=pl.col("first_time").shift(-1).over(SERIES).fill_null(ALWAYS),
            series=pl.col("place").min().over(SERIES),
        )
        .filter((pl.col("first_time") <= pl.col("shared_until")) | (pl.col("last_time") >= pl.col("shared_from")))
    )
    if shared.is_empty():
        return repeated

    def suspects() -> Iterator[pa.RecordBatch]:
        for run in catalog.runs:
            ranges = shared.filter(pl.col("place").is_between(run.index_rows.start, run.index_rows.stop, "left"))
            if len(ranges) and run.part.summary.has_volume:
                start, stop = ranges["start"].to_numpy(), ranges["stop"].to_numpy()
                owner = ranges.select("series", "shared_until", "shared_from")[
                    np.repeat(range(len(start)), stop - start)
                ]
                rows = filled_out(run.part.read(run.name)[spans(start, stop)], QUOTES).hstack(owner)
                rows = rows.with_columns(pl.col("file") + run.first_input)
                in_overlap = (pl.col("time") <= pl.col("shared_until")) | (pl.col("time") >= pl.col("shared_from"))
                yield from rows.filter(in_overlap, pl.col("volume") > 0).select(columns.columns).to_arrow().to_batches()

    columns = filled_out(shared.select("series").clear(), QUOTES).select(
        "series", "time", *VALUES, "other_cells", "file"
    )
    with workspace.draft() as scratch, connect(spill=scratch) as engine:
        # Stored batch by batch, so that a damaged run is reported as that and not as DuckDB's error.
        engine.register("batch", columns.to_arrow())
        engine.execute("CREATE TABLE suspects AS FROM batch")
        for batch in suspects():
            engine.register("batch", batch)
            engine.execute("INSERT INTO suspects FROM batch")
        for batch in engine.sql(sql("repeated_volume")).to_arrow_reader():
            index = plan.index[batch["series"].to_numpy()]
            cells = np.flatnonzero(batch["time"].to_numpy()[:, None] <= plan.cutoffs_for(index, hidden_after))
            np.add.at(repeated, plan.slots_of(index, cells), batch["repeated"].to_numpy()[cells // len(plan.horizons)])
    return repeated

"""Rows that stand in more than one chunk, as when two downloads overlap. Their volume must count once."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa

from oddsaudit.schemas.stages import QUOTES, filled_out
from oddsaudit.schemas.units import ALWAYS, NEVER
from oddsaudit.transforms.arrays import Integers, spans
from oddsaudit.transforms.plan import Plan
from oddsaudit.transforms.trades import VALUES
from oddsaudit.warehouse.catalog import Catalog
from oddsaudit.warehouse.connections import connect, sql
from oddsaudit.warehouse.workspace import Workspace

TIMELINE = ("entry", "horizon")


def repeated_volume(workspace: Workspace, catalog: Catalog, plan: Plan, hidden_after: int) -> Integers:
    """For each pick, how much of the volume up to its cutoff is a repeat."""
    repeated = np.zeros(plan.pick_count, dtype=np.int64)
    shared = (
        plan.index.with_row_index("place")
        .sort("first_time")
        .with_columns(
            shared_until=pl.col("last_time").cum_max().shift().over(TIMELINE).fill_null(NEVER),
            shared_from=pl.col("first_time").shift(-1).over(TIMELINE).fill_null(ALWAYS),
            timeline=pl.col("place").min().over(TIMELINE),
        )
        .filter((pl.col("first_time") <= pl.col("shared_until")) | (pl.col("last_time") >= pl.col("shared_from")))
    )
    if shared.is_empty():
        return repeated

    def suspects() -> Iterator[pa.RecordBatch]:
        for chunk in catalog.chunks:
            ranges = shared.filter(pl.col("place").is_between(chunk.index_rows.start, chunk.index_rows.stop, "left"))
            if len(ranges) and chunk.part.summary.has_volume:
                start, stop = (ranges[name].to_numpy().astype(np.int64) for name in ("start", "stop"))
                owner = ranges.select("timeline", "shared_until", "shared_from")[
                    np.repeat(range(len(start)), stop - start)
                ]
                rows = filled_out(chunk.as_quotes(chunk.read()[spans(start, stop)]), QUOTES).hstack(owner)
                rows = rows.with_columns(pl.col("file") + chunk.first_input)
                in_overlap = (pl.col("time") <= pl.col("shared_until")) | (pl.col("time") >= pl.col("shared_from"))
                yield from rows.filter(in_overlap, pl.col("volume") > 0).select(columns.columns).to_arrow().to_batches()

    columns = filled_out(shared.select("timeline").clear(), QUOTES).select(
        "timeline", "time", *VALUES, "other_cells", "file"
    )
    with workspace.draft() as scratch, connect(spill=scratch) as connection:
        # Stored batch by batch, so that a damaged chunk is reported as that and not as DuckDB's error.
        connection.register("batch", columns.to_arrow())
        connection.execute("CREATE TABLE suspects AS FROM batch")
        for batch in suspects():
            connection.register("batch", batch)
            connection.execute("INSERT INTO suspects FROM batch")
        for batch in connection.sql(sql("repeated_volume")).to_arrow_reader():
            index = plan.index[batch["timeline"].to_numpy()]
            row, horizon = np.nonzero(batch["time"].to_numpy()[:, None] <= plan.cutoffs_for(index, hidden_after))
            np.add.at(repeated, plan.pick_ids(index, row, horizon), batch["repeated"].to_numpy()[row])
    return repeated

"""The binned reliability table."""

import numpy as np
import polars as pl

from oddsaudit.schemas.units import CERTAIN
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate, resolved
from oddsaudit.warehouse.statistics.sums import CALIBRATION_SUMS, cluster_sums, event_sums, split_cells


def calibration_figures(pairs: pl.DataFrame, edges: list[int]) -> pl.DataFrame:
    """One row for each cell and weighting that has pairs, and each bin, empty or not."""
    count = len(edges) - 1
    scored = resolved(pairs.select("cell", "cluster", "event", "p", "y", "volume"))
    # Bins are closed on the left, and the last also holds 1.
    bin_of_pair = np.searchsorted(edges[1:-1], scored["p"].to_numpy(), side="right")
    binned = scored.with_columns(pl.col("cell") * count + pl.Series(bin_of_pair))
    filled = split_cells(calculate(sql("calibration"), sums=cluster_sums(event_sums(binned, CALIBRATION_SUMS))))
    filled = filled.with_columns(cell=pl.col("cell") // count, bin=pl.col("cell") % count)
    shares = np.array(edges) / CERTAIN
    bins = pl.DataFrame({"bin": range(count), "bin_lo": shares[:-1], "bin_hi": shares[1:]})
    return (
        filled.select("cell", "weighting")
        .unique()
        .join(bins, how="cross")
        .join(filled, on=["cell", "weighting", "bin"], how="left")
        .with_columns(pl.col("n", "events").fill_null(0))
    )

"""The binned reliability table."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import betaincinv

from oddsaudit.schemas.units import CERTAIN
from oddsaudit.transforms.arrays import numbered
from oddsaudit.warehouse.statistics.means import SIZES, first_intervals, mean_columns
from oddsaudit.warehouse.statistics.samples import Sample


def calibration_figures(sample: Sample, edges: list[int]) -> pl.DataFrame:
    """One row for each cell with resolved pairs and each bin, empty or not. `with_verdict` completes it."""
    shares = np.array(edges) / CERTAIN
    binned = _binned(sample, shares)
    # The return leaves out prices of 0, so where there are any, another mean must count the pairs.
    counted = "bias" if sample.pairs["p"].min() == 0 else "return"
    found, sums = first_intervals(binned, *dict.fromkeys([counted, "return"]))
    figures = found.filter(statistic=f"of_{counted}").select("cell", *SIZES)
    figures = figures.join(mean_columns(binned, found, "return", sums), on="cell", how="left")

    # Clopper and Pearson's interval, with the effective events as the trials. DuckDB has no beta quantile.
    trials, rate = figures["effective_events"].to_numpy(), figures["yes_rate"].to_numpy()
    yes, no = trials * rate, trials * (1 - rate)
    low = np.where(yes <= 1e-9, 0, betaincinv(np.maximum(yes, 1e-9), no + 1, 0.025))
    high = np.where(no <= 1e-9, 1, betaincinv(yes + 1, np.maximum(no, 1e-9), 0.975))
    figures = figures.with_columns(yes_rate_lo=low, yes_rate_hi=high).with_columns(
        *binned.cells.select("bin", cell="whole")[figures["cell"]],
        bias_pp=(100 * (pl.col("mean_p") - pl.col("yes_rate"))).round(12),
        bias_lo_pp=100 * (pl.col("mean_p") - pl.col("yes_rate_hi")),
        bias_hi_pp=100 * (pl.col("mean_p") - pl.col("yes_rate_lo")),
    )
    bins = pl.DataFrame({"bin_lo": shares[:-1], "bin_hi": shares[1:]}).with_row_index("bin")
    every = figures.select(pl.col("cell").unique()).join(bins, how="cross")
    every = every.join(figures, on=["cell", "bin"], how="left")
    return sample.keyed(every.with_columns(pl.col("n", "events", "effective_events").fill_null(0)))


def bins_of(prices: pl.Series, edges: Sequence[float]) -> pl.Series:
    """Bins are closed on the left, and the last also holds 1. Counting edges is quicker than searching a few."""
    values, bins = prices.to_numpy(), np.zeros(len(prices), np.uint8)
    for edge in edges[1:-1]:
        bins += values >= edge
    return pl.Series(bins).cast(pl.UInt32)


def _binned(sample: Sample, shares: np.ndarray) -> Sample:
    """A cell for each `bin` that a cell, its `whole`, has pairs in."""
    bin_of_pair = bins_of(sample.pairs["p"], shares.tolist())
    pool, examples = numbered(sample.pairs["pool"], bin_of_pair)
    pools = pl.DataFrame({"pool": sample.pairs["pool"], "bin": bin_of_pair})[examples].with_row_index("own")
    members = sample.members.join(pools, on="pool", maintain_order="left_right")
    cell, examples = numbered(members["cell"], members["bin"])
    wholes = members.select("bin", whole="cell")[examples]
    cells = sample.cells.select("weighting", "look_ahead", "block_days")[wholes["whole"]].hstack(wholes)
    return Sample(
        cells.with_row_index("cell"),
        sample.pairs.with_columns(pool=pool.astype(np.uint32)),
        members.select("layer", "per_event", cell=cell.astype(np.uint32), pool="own"),
    )

"""The binned reliability table."""

import numpy as np
import polars as pl
from scipy.special import betaincinv

from oddsaudit.schemas.units import CERTAIN
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate
from oddsaudit.warehouse.statistics.samples import Sample


def calibration_figures(sample: Sample, edges: list[int]) -> pl.DataFrame:
    """One row for each cell with resolved pairs and each bin, empty or not."""
    shares = np.array(edges) / CERTAIN
    bins = pl.DataFrame({"bin_lo": shares[:-1], "bin_hi": shares[1:]}).with_row_index("bin")
    pairs = sample.pairs.select("cell", "event", "cluster", "p", "y", "volume").drop_nulls("y")
    # Bins are closed on the left, and the last also holds 1.
    pairs = pairs.with_columns(bin=np.searchsorted(shares[1:-1], pairs["p"].to_numpy(), "right").astype(np.uint32))
    figures = calculate(sql("calibration"), pairs=pairs.with_columns(w=sample.weights(pairs, "bin")), bins=bins)

    # Clopper and Pearson's interval, with the effective events as the trials. DuckDB has no beta quantile.
    trials, rate = figures["effective_events"].to_numpy(), figures["yes_rate"].to_numpy()
    yes, no = trials * rate, trials * (1 - rate)
    low = np.where(yes <= 1e-9, 0, betaincinv(np.maximum(yes, 1e-9), no + 1, 0.025))
    high = np.where(no <= 1e-9, 1, betaincinv(yes + 1, np.maximum(no, 1e-9), 0.975))
    figures = figures.with_columns(
        yes_rate_lo=pl.Series(low, nan_to_null=True), yes_rate_hi=pl.Series(high, nan_to_null=True)
    ).with_columns(
        bias_lo_pp=100 * (pl.col("mean_p") - pl.col("yes_rate_hi")),
        bias_hi_pp=100 * (pl.col("mean_p") - pl.col("yes_rate_lo")),
    )
    return sample.keyed(figures)

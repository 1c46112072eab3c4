"""Calibration without bins: the isotonic curve with its split of the score (CORP), and the logistic slope."""

import numpy as np
import polars as pl
from scipy.special import stdtrit, xlogy

from oddsaudit.schemas.verdicts import CONFIDENCE_VERDICTS
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate
from oddsaudit.warehouse.statistics.fits import Floats, Isotonic, Logistic, Tally
from oddsaudit.warehouse.statistics.samples import Sample
from oddsaudit.warehouse.statistics.verdicts import Statistic, examine


def tally_of(sample: Sample) -> Tally:
    return Tally.of(sample.weighted, len(sample.cells))


def _squared_errors(tally: Tally) -> Floats:
    return tally.by_cell(tally.yes * (1 - tally.p) ** 2 + (tally.weight - tally.yes) * tally.p**2)


def _log_losses(tally: Tally) -> Floats:
    return tally.by_cell(-xlogy(tally.yes, tally.p) - xlogy(tally.weight - tally.yes, 1 - tally.p))


def decomposition_figures(sample: Sample, tally: Tally, curve: Isotonic) -> pl.DataFrame:
    """One row for each cell with resolved pairs."""
    n, weight, yes = map(tally.by_cell, (tally.n, tally.weight, tally.yes))
    cell = np.flatnonzero(n)
    base_rate = Tally(tally.cells, cell, yes[cell] / weight[cell], n[cell], weight[cell], yes[cell])
    columns = {"cell": cell, "n": n[cell]}
    for name, prefix, score in (("brier", "", _squared_errors), ("log_loss", "log_", _log_losses)):
        quoted, recalibrated, constant = (score(one)[cell] / weight[cell] for one in (tally, curve.steps, base_rate))
        columns |= {
            name: quoted,
            f"{prefix}miscalibration": np.maximum(quoted - recalibrated, 0),
            f"{prefix}discrimination": np.maximum(constant - recalibrated, 0),
            f"{prefix}uncertainty": constant,
        }
    return sample.keyed(pl.DataFrame(columns))


def curve_figures(sample: Sample, curve: Isotonic) -> pl.DataFrame:
    """One row for each step of each cell's curve."""
    steps = curve.steps
    columns = {"cell": steps.cell, "p_lo": curve.p_lo, "p_hi": curve.p_hi, "n": steps.n, "yes_rate": steps.p}
    return sample.keyed(pl.DataFrame(columns))


def _slopes(sample: Sample, tally: Tally | None = None) -> pl.DataFrame:
    tally = tally or tally_of(sample)
    line = Logistic.fit(tally)
    columns = {"intercept": line.intercept, "slope": line.slope, "pairs": tally.by_cell(tally.n)}
    fits = pl.DataFrame(columns, nan_to_null=True).with_row_index("cell").filter(pl.col("pairs") > 0)
    figures = fits.join(calculate(sql("calibration_slope"), pairs=sample.weighted, fits=fits), on="cell", how="left")
    figures = figures.with_columns(
        pl.col("n", "events", "effective_events").fill_null(0),
        pl.when(pl.col("slope").is_not_null()).then(pl.col("intercept_se", "slope_se")),
    )
    for name in ("intercept", "slope"):
        reach = pl.col(f"{name}_se") * pl.Series(stdtrit(figures[f"{name}_freedom"].to_numpy(), 0.975))
        figures = figures.with_columns(**{f"{name}_lo": pl.col(name) - reach, f"{name}_hi": pl.col(name) + reach})
    return figures.with_columns(
        certain=pl.col("pairs") - pl.col("n"), t=(1 - pl.col("slope")) / pl.col("slope_se"), freedom="slope_freedom"
    )


def _flattens() -> pl.Expr:
    """A YES flattens the line where its price is below the one about which the line turns."""
    p = pl.col("p").clip(1e-9, 1 - 1e-9)
    x, information = (p / (1 - p)).log(), p * (1 - p)
    return x.round(6) < ((x * information).sum() / information.sum()).round(6).over("cell")


SLOPE = Statistic("slope", CONFIDENCE_VERDICTS, _slopes, _flattens())


def slope_figures(sample: Sample, tally: Tally) -> pl.DataFrame:
    """One row for each cell with resolved pairs. `with_verdict` completes it."""
    figures = _slopes(sample, tally)
    return sample.keyed(figures.with_columns(examine(sample, SLOPE, figures)))

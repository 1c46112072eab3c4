"""Calibration without bins: the isotonic curve with its split of the score (CORP)."""

import numpy as np
import polars as pl
from scipy.special import xlogy

from oddsaudit.warehouse.statistics.fits import Floats, Isotonic, Tally
from oddsaudit.warehouse.statistics.samples import Sample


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
    """One row for each step of each whole's curve."""
    steps = curve.steps
    columns = {"cell": steps.cell, "p_lo": curve.p_lo, "p_hi": curve.p_hi, "n": steps.n, "yes_rate": steps.p}
    is_whole = sample.cells["segment_id"].is_null().gather(steps.cell)
    return sample.keyed(pl.DataFrame(columns).filter(is_whole))

"""The calibration slope and intercept, with their leave-one-cluster-out intervals."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import stdtrit

from oddsaudit.schemas.verdicts import CONFIDENCE_VERDICTS
from oddsaudit.warehouse.statistics.fits import Floats, Logistic, Tally
from oddsaudit.warehouse.statistics.samples import Places, Sample, numbered, run_starts
from oddsaudit.warehouse.statistics.verdicts import Statistic, examine

COEFFICIENTS = ("intercept", "slope")


def _slopes(sample: Sample) -> pl.DataFrame:
    tally = Tally.of(sample)
    line = Logistic.fit(tally)
    pairs = sample.resolved.select("pool", "event", "cluster", "p", "y", "w")
    if np.isin(tally.p, (0, 1)).any():
        pairs = pairs.filter(pl.col("p").is_between(0, 1, "none"))
    unit, examples = _units(pairs)
    pool_of_pair, p, y, w = (pairs[name].to_numpy() for name in ("pool", "p", "y", "w"))
    pool_of_pair = pool_of_pair.astype(np.intp)
    pool, x = pool_of_pair[examples], np.log(p / (1 - p))
    n, weight = np.bincount(unit), np.bincount(unit, w).astype(float)

    columns: dict[str, NDArray[Any]] = {
        "cell": np.arange(tally.cells),
        "intercept": line.intercept,
        "slope": line.slope,
    }
    # Pools outside a layer go to a spare last cell, which is dropped.
    intercept, slope = np.append(line.intercept, 0), np.append(line.slope, 0)
    for cell_of_pool, per_event in sample.layers():
        cell = (cell_of_pool % (tally.cells + 1))[pool]
        with np.errstate(all="ignore"):
            rate = 1 / (1 + np.exp(-intercept[cell_of_pool][pool_of_pair] - slope[cell_of_pool][pool_of_pair] * x))
            spread = w * rate * (1 - rate)
            score, information = _moments(unit, w * (y - rate), x, 2), _moments(unit, spread, x, 3)
            # The variance of the score if the pairs were independent
            independent = information if (w == 1).all() else _moments(unit, w * spread, x, 3)
            sums = (n, weight, score, information, independent)
            if per_event:
                sums = (n, np.ones(len(n)), score / weight, information / weight, independent / weight**2)
            found = _errors(cell, tally.cells + 1, *sums)
        is_own = np.isin(columns["cell"], cell_of_pool)
        columns |= {name: np.where(is_own, values[:-1], columns.get(name, np.nan)) for name, values in found.items()}

    for name in COEFFICIENTS:
        reach = columns[f"{name}_se"] * stdtrit(columns[f"{name}_freedom"], 0.975)
        columns |= {f"{name}_lo": columns[name] - reach, f"{name}_hi": columns[name] + reach}
    columns |= {"certain": tally.by_cell(tally.n) - columns["n"], "freedom": columns["slope_freedom"]}
    figures = pl.DataFrame(columns | {"t": (1 - line.slope) / columns["slope_se"]}, nan_to_null=True)
    figures = figures.filter(pl.col("n") + pl.col("certain") > 0).cast({"cell": pl.UInt32})
    return figures.with_columns(pl.col("effective_events").fill_null(0), pl.col("n", "events").cast(pl.Int64))


def _units(pairs: pl.DataFrame) -> tuple[Places, Places]:
    """Each pair's cluster within its pool, and a pair of each."""
    if not pairs["cluster"].equals(pairs["event"]):
        return numbered(pairs["pool"], pairs["cluster"])
    starts = run_starts(pairs, ("pool", "event"))
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=len(pairs))), starts


def _moments(unit: Places, values: Floats, x: Floats, count: int) -> Floats:
    """Each unit's sums of the values, of the values times x, and so on."""
    sums = [np.bincount(unit, values)]
    for _ in range(count - 1):
        values = values * x
        sums.append(np.bincount(unit, values))
    return np.array(sums)


def _errors(
    cell: Places, cells: int, n: Places, weight: Floats, score: Floats, information: Floats, independent: Floats
) -> dict[str, Floats]:
    """Each cell's sizes, standard errors and degrees of freedom, from its clusters' sums."""

    def total(values: Floats | Places | None) -> Floats:
        return np.bincount(cell, values, cells).astype(float)

    events, effective = total(None), np.round(total(weight) ** 2 / total(weight * weight), 9)
    i00, i01, i11 = whole = [*map(total, information)]
    v00, v01, v11 = map(total, independent)
    sandwich = (i11**2 * v00 - 2 * i11 * i01 * v01 + i01**2 * v11, i01**2 * v00 - 2 * i00 * i01 * v01 + i00**2 * v11)

    # One Newton step from the full fit stands for the fit without each cluster.
    rest00, rest01, rest11 = (sums[cell] - own for sums, own in zip(whole, information, strict=True))
    determinant = rest00 * rest11 - rest01**2
    shifts = (rest11 * score[0] - rest01 * score[1], rest00 * score[1] - rest01 * score[0])
    has_interval = (events >= 3) & (np.bincount(cell[~(determinant > 1e-9 * rest00 * rest11)], minlength=cells) == 0)

    found = {"n": total(n), "events": events, "effective_events": effective}
    for name, shift, floor in zip(COEFFICIENTS, shifts, sandwich, strict=True):
        squares = (shift / determinant) ** 2
        # Never less than for independent pairs.
        variance = np.maximum((events - 1) / events * total(squares), floor / (i00 * i11 - i01**2) ** 2)
        found[f"{name}_se"] = np.where(has_interval, np.sqrt(variance), np.nan)
        # With rare outcomes the variance rests on the few events that had a YES. Satterthwaite's rule counts those.
        found[f"{name}_freedom"] = np.maximum(np.fmin(variance**2 / total(squares**2), effective - 2), 1)
    return found


def _flattens() -> pl.Expr:
    """A YES flattens the line where its price is below the one about which the line turns."""
    p = pl.col("p").clip(1e-9, 1 - 1e-9)
    x, information = (p / (1 - p)).log(), p * (1 - p)
    return x.round(6) < ((x * information).sum() / information.sum()).round(6).over("cell")


SLOPE = Statistic("slope", CONFIDENCE_VERDICTS, _slopes, _flattens())


def slope_figures(sample: Sample) -> pl.DataFrame:
    """One row for each cell with resolved pairs. `with_verdict` completes it."""
    figures = _slopes(sample)
    return sample.keyed(figures.with_columns(examine(sample, SLOPE, figures)))

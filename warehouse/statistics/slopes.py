"""The calibration slope and intercept, with their leave-one-cluster-out intervals."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.special import logit, stdtrit

from oddsaudit.schemas.verdicts import CONFIDENCE_VERDICTS
from oddsaudit.transforms.arrays import Places
from oddsaudit.warehouse.statistics.fits import Floats, Logistic, Tally
from oddsaudit.warehouse.statistics.samples import Sample, ordered_by, run_starts
from oddsaudit.warehouse.statistics.verdicts import Statistic, examine

COEFFICIENTS = ("intercept", "slope")
CHANCE = pl.col("p").clip(1e-9, 1 - 1e-9)
LOG_ODDS = (CHANCE / (1 - CHANCE)).log()
Rows = list[Floats]


class Units:
    """Each pool's clusters, which stand together so that sums over them need no lookups."""

    def __init__(self, pairs: pl.DataFrame, pools: int) -> None:
        within = [] if pairs["cluster"].equals(pairs["event"]) else [pairs["cluster"]]
        pairs = ordered_by(pairs.drop("event"), pairs["pool"], *within)
        pool, p, self.y, self.w = (pairs[name].to_numpy() for name in ("pool", "p", "y", "w"))
        starts, self.x, self.is_weighted = run_starts(pairs, ("pool", "cluster")), logit(p), (self.w != 1).any()
        self.pairs_in_pool, self.in_pool = (np.diff(own.searchsorted(range(pools + 1))) for own in (pool, pool[starts]))
        # Each of these sums a value of the pairs by unit: times their weight, times that and x, and so on.
        unit = np.arange(len(starts), dtype=np.int32).repeat(np.diff(starts, append=len(pairs)))
        places, shape = (unit, np.arange(len(pairs), dtype=np.int32)), (len(starts), len(pairs))
        self.summers = [coo_array((own, places), shape) for own in (self.w, self.w * self.x, self.w * self.x**2)]
        self.weight = self._sums(np.ones(len(pairs)), 1)[0]

    def _sums(self, values: Floats, powers: int) -> Rows:
        return [np.atleast_1d(summer @ values) for summer in self.summers[:powers]]

    def by_pool(self, values: Floats) -> Floats:
        sums, has_units = np.zeros(len(self.in_pool)), self.in_pool > 0
        sums[has_units] = np.add.reduceat(values, (self.in_pool.cumsum() - self.in_pool)[has_units])
        return sums

    def sums(self, intercept: Floats, slope: Floats, per_event: bool) -> tuple[Floats, Rows, Rows, Rows]:
        """Each unit's weight, score and information about its pool's line; and the score's variance were the pairs
        independent."""
        rate = (-slope).repeat(self.pairs_in_pool)
        rate *= self.x
        rate -= intercept.repeat(self.pairs_in_pool)
        np.reciprocal(np.add(np.exp(rate, out=rate), 1, out=rate), out=rate)
        miss = self.y - rate
        spread = np.multiply(rate, 1 - rate, out=rate)
        score, information = self._sums(miss, 2), self._sums(spread, 3)
        independent = self._sums(self.w * spread, 3) if self.is_weighted else information
        if not per_event:
            return self.weight, score, information, independent
        share = 1 / self.weight
        scaled = ([one * share for one in rows] for rows in (score, information))
        return np.ones(len(share)), next(scaled), next(scaled), [one * share * share for one in independent]


def _slopes(sample: Sample) -> pl.DataFrame:
    tally = Tally.of(sample)
    line = Logistic.fit(tally)
    pairs = sample.resolved.select("pool", "event", "cluster", "p", "y", "w")
    if np.isin(tally.p, (0, 1)).any():
        pairs = pairs.filter(pl.col("p").is_between(0, 1, "none"))
    units = Units(pairs, sample.pools)

    columns: dict[str, NDArray[Any]] = {
        "cell": np.arange(tally.cells),
        "intercept": line.intercept,
        "slope": line.slope,
    }
    # Pools outside a layer go to a spare last cell, which is dropped.
    intercept, slope = np.append(line.intercept, 0), np.append(line.slope, 0)
    for cell_of_pool, per_event in sample.layers():
        with np.errstate(all="ignore"):
            sums = units.sums(intercept[cell_of_pool], slope[cell_of_pool], per_event)
            found = _errors(units, cell_of_pool % (tally.cells + 1), tally.cells + 1, *sums)
        is_own = np.isin(columns["cell"], cell_of_pool)
        columns |= {name: np.where(is_own, values[:-1], columns.get(name, np.nan)) for name, values in found.items()}

    for name in COEFFICIENTS:
        reach = columns[f"{name}_se"] * stdtrit(columns[f"{name}_freedom"], 0.975)
        columns |= {f"{name}_lo": columns[name] - reach, f"{name}_hi": columns[name] + reach}
    columns |= {"certain": tally.by_cell(tally.n) - columns["n"], "freedom": columns["slope_freedom"]}
    figures = pl.DataFrame(columns | {"t": (1 - line.slope) / columns["slope_se"]}, nan_to_null=True)
    figures = figures.filter(pl.col("n") + pl.col("certain") > 0).cast({"cell": pl.UInt32})
    return figures.with_columns(pl.col("effective_events").fill_null(0), pl.col("n", "events").cast(pl.Int64))


def _errors(
    units: Units, cell: Places, cells: int, weight: Floats, score: Rows, information: Rows, independent: Rows
) -> dict[str, Floats]:
    """Each cell's sizes, standard errors and degrees of freedom, from its clusters' sums. `cell` is of each pool."""

    def by_cell(of_pools: Floats | Places) -> Floats:
        return np.bincount(cell, of_pools, cells).astype(float)

    def total(values: Floats) -> Floats:
        return by_cell(units.by_pool(values))

    events, effective = by_cell(units.in_pool), np.round(total(weight) ** 2 / total(weight * weight), 9)
    i00, i01, i11 = whole = [*map(total, information)]
    v00, v01, v11 = whole if independent is information else map(total, independent)
    sandwich = (i11**2 * v00 - 2 * i11 * i01 * v01 + i01**2 * v11, i01**2 * v00 - 2 * i00 * i01 * v01 + i00**2 * v11)

    # One Newton step from the full fit stands for the fit without each cluster.
    rest00, rest01, rest11 = (
        sums[cell].repeat(units.in_pool) - own for sums, own in zip(whole, information, strict=True)
    )
    determinant = rest00 * rest11 - rest01**2
    shifts = (rest11 * score[0] - rest01 * score[1], rest00 * score[1] - rest01 * score[0])
    has_interval = (events >= 3) & (total(np.where(determinant > 1e-9 * rest00 * rest11, 0.0, 1.0)) == 0)

    found = {"n": by_cell(units.pairs_in_pool), "events": events, "effective_events": effective}
    for name, shift, floor in zip(COEFFICIENTS, shifts, sandwich, strict=True):
        squares = (shift / determinant) ** 2
        # Never less than for independent pairs.
        variance = np.maximum((events - 1) / events * total(squares), floor / (i00 * i11 - i01**2) ** 2)
        found[f"{name}_se"] = np.where(has_interval, np.sqrt(variance), np.nan)
        # With rare outcomes the variance rests on the few events that had a YES. Satterthwaite's rule counts those.
        found[f"{name}_freedom"] = np.maximum(np.fmin(variance**2 / total(squares**2), effective - 2), 1)
    return found


def _pivots(sample: Sample) -> pl.Series:
    """The log-odds about which each cell's line turns."""
    information = (pl.col("n") + pl.col("pending")) * CHANCE * (1 - CHANCE)
    cell, *terms = sample.tally.select("cell", weight=information, moment=LOG_ODDS * information)
    weight, moment = (np.bincount(cell.to_numpy(), own.to_numpy(), len(sample.cells)) for own in terms)
    return pl.Series(moment / np.where(weight > 0, weight, 1)).round(6)


# A YES flattens the line where its price is below the pivot.
SLOPE = Statistic("slope", CONFIDENCE_VERDICTS, _slopes, LOG_ODDS.round(6) < pl.col("pivot"))


def slope_figures(sample: Sample) -> pl.DataFrame:
    """One row for each cell with resolved pairs. `with_verdict` completes it."""
    figures, pivoted = _slopes(sample), replace(sample, cells=sample.cells.with_columns(pivot=_pivots(sample)))
    return sample.keyed(figures.with_columns(examine(pivoted, SLOPE, figures)))

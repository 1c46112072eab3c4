"""The two curves fitted to outcomes against prices, isotonic and logistic, for every cell at once.

scipy.optimize fits one curve a call, and takes longer to import than a small study takes to run.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from oddsaudit.warehouse.statistics.samples import Sample

Floats = NDArray[np.float64]
Cells = NDArray[np.intp]
MOST_STEPS = 200


@dataclass(frozen=True)
class Tally:
    """Resolved pairs pooled by cell and price, in rising order."""

    cells: int
    cell: Cells
    p: Floats
    n: Floats
    weight: Floats
    yes: Floats  # the weight of the pairs that resolved YES

    @classmethod
    def of(cls, sample: Sample) -> "Tally":
        tally = sample.tally.filter(pl.col("n") > 0)
        sums = (tally[name].to_numpy() for name in ("p", "n", "weight", "yes"))
        return cls(len(sample.cells), tally["cell"].to_numpy().astype(np.intp), *sums)

    def by_cell(self, values: Floats) -> Floats:
        return np.bincount(self.cell, values, self.cells).astype(float)

    def where(self, kept: NDArray[np.bool_]) -> "Tally":
        return Tally(self.cells, self.cell[kept], self.p[kept], self.n[kept], self.weight[kept], self.yes[kept])


@dataclass(frozen=True)
class Isotonic:
    """Each cell's best-fitting rising step function. `steps` has each step's pairs, at its YES rate as the price."""

    steps: Tally
    p_lo: Floats
    p_hi: Floats

    @classmethod
    def fit(cls, tally: Tally) -> "Isotonic":
        first, weight, yes = np.arange(len(tally.p)), tally.weight, tally.yes
        while True:  # pool every run of steps that does not rise, until none is left
            begins = np.diff(tally.cell[first], prepend=-1) > 0
            begins[1:] |= np.diff(yes / weight) > 0
            if begins.all():
                break
            kept = np.flatnonzero(begins)
            first, weight, yes = first[kept], np.add.reduceat(weight, kept), np.add.reduceat(yes, kept)
        steps = Tally(tally.cells, tally.cell[first], yes / weight, np.add.reduceat(tally.n, first), weight, yes)
        return cls(steps, tally.p[first], tally.p[first + np.diff(first, append=len(tally.p)) - 1])

    @property
    def exists(self) -> NDArray[np.bool_]:
        return self.steps.by_cell(self.steps.n) > 0

    def __call__(self, cell: Cells, p: Floats) -> Floats:
        """Linear between a cell's steps, and flat beyond them."""
        own = self.steps.cell
        first, last = (np.searchsorted(own, np.arange(self.steps.cells) + past) - past for past in (0, 1))
        within = np.clip(p, self.p_lo[first[cell]], self.p_hi[last[cell]])
        # The cells' curves lie end to end on one axis.
        knots = np.column_stack([2 * own + self.p_lo, 2 * own + self.p_hi]).ravel()
        return np.interp(2 * cell + within, knots, np.repeat(self.steps.p, 2))


@dataclass(frozen=True)
class Logistic:
    """logit(YES rate) = intercept + slope * logit(p). NaN for a cell in which some price separates every YES from
    every NO, as no finite slope is then the best."""

    intercept: Floats
    slope: Floats

    @classmethod
    def fit(cls, tally: Tally) -> "Logistic":
        tally = tally.where((tally.p > 0) & (tally.p < 1))
        tally = tally.where(_overlaps(tally)[tally.cell])
        x, total = logit(tally.p), tally.by_cell(tally.weight)
        weight, yes = tally.weight / total[tally.cell], tally.yes / total[tally.cell]

        def log_odds(line: Floats) -> Floats:
            odds: Floats = line[0][tally.cell] + line[1][tally.cell] * x
            return odds

        def loss(line: Floats) -> Floats:
            odds = log_odds(line)
            return tally.by_cell((weight - yes) * odds - weight * log_expit(odds))

        # Newton's method from a flat line, with a step that is halved for as long as it makes a cell's fit worse.
        line, stride, is_moving = np.zeros((2, tally.cells)), np.ones(tally.cells), total > 0
        lowest = loss(line)
        for _ in range(MOST_STEPS):
            if not is_moving.any():
                break
            rate = expit(log_odds(line))
            miss, spread = yes - weight * rate, weight * rate * (1 - rate)
            s0, s1, i00, i01, i11 = map(tally.by_cell, (miss, miss * x, spread, spread * x, spread * x * x))
            with np.errstate(all="ignore"):
                step = np.array([i11 * s0 - i01 * s1, i00 * s1 - i01 * s0]) / (i00 * i11 - i01 * i01)
                reached = loss(line + stride * step)
            improves = is_moving & (reached <= lowest * (1 + 1e-12))
            line, lowest = np.where(improves, line + stride * step, line), np.where(improves, reached, lowest)
            stride = np.where(improves, 1, stride / 2)
            is_moving &= ~(np.abs(step) <= 1e-7 * (1 + np.abs(line))).all(axis=0)
        return cls(*np.where((total > 0) & ~is_moving, line, np.nan))

    @property
    def exists(self) -> NDArray[np.bool_]:
        return np.isfinite(self.slope)

    def __call__(self, cell: Cells, p: Floats) -> Floats:
        """0 and 1 have no log-odds, and stay as they are."""
        inside = (p > 0) & (p < 1)
        return np.where(inside, expit(self.intercept[cell] + self.slope[cell] * logit(np.where(inside, p, 0.5))), p)


def _overlaps(tally: Tally) -> NDArray[np.bool_]:
    """Whether each cell has a YES priced below some NO, and a NO priced below some YES."""
    lowest, highest = np.full((2, tally.cells), np.inf), np.full((2, tally.cells), -np.inf)
    for outcome, occurs in enumerate((tally.yes < tally.weight, tally.yes > 0)):
        np.minimum.at(lowest[outcome], tally.cell[occurs], tally.p[occurs])
        np.maximum.at(highest[outcome], tally.cell[occurs], tally.p[occurs])
    overlaps: NDArray[np.bool_] = (lowest[1] < highest[0]) & (lowest[0] < highest[1])
    return overlaps

"""The two curves fitted to outcomes against prices: isotonic and logistic."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, log_expit, logit

from oddsaudit.schemas.units import CERTAIN

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Tally:
    """Pairs pooled by price, in rising order. Both fits need no more than this."""

    p: Floats
    n: NDArray[np.intp]
    weight: Floats
    yes: Floats  # the weight of the pairs that resolved YES

    @classmethod
    def of(cls, pairs: pl.DataFrame) -> "Tally":
        prices = pairs["p"].unique().sort()
        place = np.searchsorted(prices.to_numpy(), pairs["p"].to_numpy())
        w = pairs["w"].to_numpy() if "w" in pairs.columns else np.ones(len(pairs))
        weight, yes = (np.bincount(place, values).astype(float) for values in (w, w * pairs["y"].to_numpy()))
        return cls(prices.to_numpy() / CERTAIN, np.bincount(place), weight, yes)


@dataclass(frozen=True)
class Isotonic:
    """The best-fitting rising step function."""

    p_lo: Floats
    p_hi: Floats
    n: NDArray[np.intp]
    weight: Floats
    yes_rate: Floats

    @classmethod
    def fit(cls, tally: Tally) -> "Isotonic":
        edges = isotonic_regression(tally.yes / tally.weight, weights=tally.weight).blocks
        n, weight, yes = (np.add.reduceat(values, edges[:-1]) for values in (tally.n, tally.weight, tally.yes))
        return cls(tally.p[edges[:-1]], tally.p[edges[1:] - 1], n, weight, yes / weight)

    def __call__(self, p: Floats) -> Floats:
        return np.interp(p, np.column_stack([self.p_lo, self.p_hi]).ravel(), np.repeat(self.yes_rate, 2))


@dataclass(frozen=True)
class Logistic:
    """logit(YES rate) = intercept + slope * logit(p)."""

    intercept: float
    slope: float

    @classmethod
    def fit(cls, tally: Tally) -> "Logistic | None":
        """None where some price separates every YES from every NO, as no finite slope is then the best."""
        inside = (tally.p > 0) & (tally.p < 1)
        x, weight, yes = logit(tally.p[inside]), tally.weight[inside], tally.yes[inside]
        at_yes, at_no = x[yes > 0], x[yes < weight]
        if not (len(at_yes) and len(at_no) and at_yes.min() < at_no.max() and at_no.min() < at_yes.max()):
            return None
        weight, yes = weight / weight.sum(), yes / weight.sum()

        def loss(line: Floats) -> tuple[float, Floats]:
            odds = line[0] + line[1] * x
            excess = weight * expit(odds) - yes
            return ((weight - yes) * odds - weight * log_expit(odds)).sum(), np.array(
                [excess.sum(), (excess * x).sum()]
            )

        def curvature(line: Floats) -> Floats:
            rate = expit(line[0] + line[1] * x)
            spread = weight * rate * (1 - rate)
            cross = (spread * x).sum()
            return np.array([[spread.sum(), cross], [cross, (spread * x * x).sum()]])

        best = minimize(loss, np.array([0.0, 1.0]), jac=True, hess=curvature, method="trust-exact", tol=1e-10)
        return cls(*best.x) if np.abs(best.jac).max() < 1e-6 else None

    def __call__(self, p: Floats) -> Floats:
        """0 and 1 have no log-odds, and stay as they are."""
        inside = (p > 0) & (p < 1)
        return np.where(inside, expit(self.intercept + self.slope * logit(np.where(inside, p, 0.5))), p)

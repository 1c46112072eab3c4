"""Calibration without bins: the isotonic curve with its split of the score (CORP), and the logistic slope."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import logit, stdtrit, xlogy

from oddsaudit.schemas.units import CERTAIN
from oddsaudit.warehouse.statistics.calculator import resolved, weigh, weightings_of
from oddsaudit.warehouse.statistics.fits import Floats, Isotonic, Logistic, Tally

Row = dict[str, float | int | str | None]


def weighted_cells(pairs: pl.DataFrame) -> Iterator[tuple[Row, pl.DataFrame]]:
    scored = resolved(pairs.select("cell", "cluster", "event", "p", "y", "volume"))
    for weighting in weightings_of(scored):
        for (cell,), rows in weigh(scored, weighting).group_by("cell", maintain_order=True):
            yield {"cell": cell, "weighting": weighting}, rows


def decomposition(tally: Tally, curve: Isotonic) -> Row:
    total = tally.weight.sum()
    rate = tally.yes.sum() / total

    def brier(p: Floats, weight: Floats, yes: Floats) -> float:
        return float((yes * (1 - p) ** 2 + (weight - yes) * p**2).sum() / total)

    def log_loss(p: Floats, weight: Floats, yes: Floats) -> float:
        return float(-(xlogy(yes, p) + xlogy(weight - yes, 1 - p)).sum() / total) + 0.0

    row: Row = {"n": int(tally.n.sum())}
    for name, prefix, score in (("brier", "", brier), ("log_loss", "log_", log_loss)):
        quoted = score(tally.p, tally.weight, tally.yes)
        recalibrated = score(curve.yes_rate, curve.weight, curve.weight * curve.yes_rate)
        constant = score(np.array([rate]), np.array([total]), np.array([total * rate]))
        row |= {
            name: quoted,
            f"{prefix}miscalibration": max(quoted - recalibrated, 0.0),
            f"{prefix}discrimination": max(constant - recalibrated, 0.0),
            f"{prefix}uncertainty": constant,
        }
    return row


def slope(rows: pl.DataFrame, tally: Tally) -> Row:
    """The logistic fit, with a leave-one-event-out interval that is never narrower than for independent pairs."""
    inside = rows.filter(pl.col("p").is_between(0, CERTAIN, "none"))
    cluster = inside["cluster"].to_numpy()
    present = np.bincount(cluster) > 0
    row: Row = {"n": len(inside), "events": int(present.sum()), "certain": len(rows) - len(inside)}
    if (fit := Logistic.fit(tally)) is None:
        return row
    row |= {"intercept": fit.intercept, "slope": fit.slope}

    p, w = inside["p"].to_numpy() / CERTAIN, inside["w"].to_numpy() / inside["w"].to_numpy().mean()
    x, rate = logit(p), fit(p)
    miss, spread = w * (inside["y"].to_numpy() - rate), w * rate * (1 - rate)
    weight, score0, score1, *own = (
        np.bincount(cluster, values)[present] for values in (w, miss, miss * x, spread, spread * x, spread * x * x)
    )
    # One Newton step from the full fit stands for the fit without each event.
    rest00, rest01, rest11 = (part.sum() - part for part in own)
    determinant = rest00 * rest11 - rest01**2
    if len(weight) < 3 or (determinant <= 1e-9 * rest00 * rest11).any():
        return row
    shifts = np.array([rest11 * score0 - rest01 * score1, rest00 * score1 - rest01 * score0]) / determinant
    jackknife = (len(weight) - 1) / len(weight) * (shifts**2).sum(axis=1)

    def moments(values: Floats) -> Floats:
        return np.array([[values.sum(), (values * x).sum()], [(values * x).sum(), (values * x * x).sum()]])

    bread = np.linalg.inv(moments(spread))
    independent = np.diag(bread @ moments(w * spread) @ bread)
    variance = np.maximum(jackknife, independent)
    # With rare outcomes the variance rests on the few events that had a YES. Satterthwaite's rule counts those.
    with np.errstate(divide="ignore"):
        contributing = variance**2 / np.square(shifts**2).sum(axis=1)
    freedom = np.minimum(contributing, weight.sum() ** 2 / (weight**2).sum() - 2).clip(min=1)
    reaches = stdtrit(freedom, 0.975) * np.sqrt(variance)
    for name, estimate, reach in zip(("intercept", "slope"), (fit.intercept, fit.slope), reaches, strict=True):
        row |= {f"{name}_lo": estimate - reach, f"{name}_hi": estimate + reach}
    return row


def curve_figures(pairs: pl.DataFrame, with_slopes: bool = True) -> dict[str, list[pl.DataFrame]]:
    """The rows of `decomposition`, `reliability_curve` and `calibration_slope`, by cell and weighting."""
    splits, steps, slopes = [], [], []
    for key, rows in weighted_cells(pairs):
        tally = Tally.of(rows)
        curve = Isotonic.fit(tally)
        splits.append(key | decomposition(tally, curve))
        if with_slopes:
            steps.append(pl.DataFrame(key | {name: getattr(curve, name) for name in ("p_lo", "p_hi", "n", "yes_rate")}))
            slopes.append(key | slope(rows, tally))
    return {"decomposition": _frames(splits), "reliability_curve": steps, "calibration_slope": _frames(slopes)}


def _frames(rows: list[Row]) -> list[pl.DataFrame]:
    return [pl.DataFrame(rows, infer_schema_length=None)] if rows else []

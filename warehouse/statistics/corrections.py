"""Corrections, fitted on the past and tested on what came after."""

import numpy as np
import polars as pl

from oddsaudit.schemas.columns import INSTANT
from oddsaudit.schemas.units import CERTAIN
from oddsaudit.warehouse.statistics.calculator import resolved
from oddsaudit.warehouse.statistics.fits import Isotonic, Logistic, Tally
from oddsaudit.warehouse.statistics.paired import paired_figures

METHODS = {"logistic": Logistic.fit, "isotonic": Isotonic.fit}
FOLDS = 4
EVENTS_TO_FIT_ON = 30
GRID = np.arange(101) / 100


def correction_figures(rows: pl.DataFrame, cell: int) -> dict[str, list[pl.DataFrame]]:
    """The rows of `recalibration` and `recalibration_map` for one series.

    `rows` are all of its ledger rows that are due, whatever their status, so that no outcome can move a fold. They have
    `event`, `cluster`, `cutoff`, `known_at` (when both due and resolved), `status`, `p`, and `y` where scored.
    """
    rows = rows.drop_nulls("cutoff").with_columns(begins=pl.col("cutoff").min().over("event"))
    priced = rows.filter(pl.col("y").is_not_null() | (pl.col("status") == "pending"))
    pairs = resolved(priced)
    starts = _fold_starts(rows["begins"], pairs)
    has_later_data = False
    tested: dict[str, list[pl.DataFrame]] = {method: [] for method in METHODS}
    maps = []

    def chart(method: str, fold: int, before: int | None, correct: Isotonic | Logistic) -> None:
        frame = pl.DataFrame({"cell": cell, "method": method, "fold": fold, "p": GRID, "corrected": correct(GRID)})
        maps.append(frame.with_columns(fitted_before=pl.lit(before, pl.Int64).cast(INSTANT)))

    for start, end in zip(starts, [*starts[1:], 2**62], strict=False):
        past = pairs.filter(pl.col("known_at") < start, pl.col("begins") < start)
        later = priced.filter(pl.col("begins").is_between(start, end, "left"))
        if later.is_empty() or past["event"].n_unique() < EVENTS_TO_FIT_ON:
            continue
        has_later_data |= later["y"].count() > 0
        tally = Tally.of(past)
        for method, fit in METHODS.items():
            if correct := fit(tally):
                corrected = correct(later["p"].to_numpy() / CERTAIN) * CERTAIN
                tested[method].append(later.select("cluster", "y", p_a=corrected, p_b="p"))
                chart(method, len(tested[method]), start, correct)

    results, everything = [], Tally.of(pairs)
    for method, folds in tested.items():
        result = pl.DataFrame({"n": 0, "events": 0, "verdict": "cannot_tell" if has_later_data else "no_later_data"})
        if any(fold["y"].count() for fold in folds):
            result = _judged(pl.concat(folds))
            if correct := METHODS[method](everything):
                chart(method, 0, None, correct)
        results.append(result.with_columns(cell=cell, method=pl.lit(method), folds=len(folds)))
    return {"recalibration": results, "recalibration_map": maps}


def _fold_starts(begins: pl.Series, pairs: pl.DataFrame) -> list[int]:
    """Where each fifth of the rows begins. If those are all too early to fit on, the first cutoff that is not."""
    if begins.is_empty():
        return []
    begins = begins.sort()
    starts = sorted({begins[len(begins) * fold // (FOLDS + 1)] for fold in range(1, FOLDS + 1)})
    if pairs["event"].filter(pairs["known_at"] < starts[-1]).n_unique() >= EVENTS_TO_FIT_ON:
        return starts
    known = pairs.group_by("event").agg(pl.col("known_at").min())["known_at"].drop_nulls().sort()
    return begins.filter(begins > known[EVENTS_TO_FIT_ON - 1])[:1].to_list() if len(known) >= EVENTS_TO_FIT_ON else []


def _judged(paired: pl.DataFrame) -> pl.DataFrame:
    names = {
        "brier_a": "brier_after",
        "brier_b": "brier_before",
        "bias_a_pp": "bias_after_pp",
        "bias_b_pp": "bias_before_pp",
    }
    figures = paired_figures(paired.with_columns(cell=0, gap=pl.lit(None, pl.Int64))).rename(names)
    return figures.with_columns(
        pl.col("verdict").replace_strict({"better": "helps", "worse": "hurts"}, default="cannot_tell")
    )

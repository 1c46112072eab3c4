"""Corrections, fitted on the past and tested on what came after, for many series at once."""

from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.schemas.columns import INSTANT
from oddsaudit.transforms.arrays import Places, numbered
from oddsaudit.warehouse.statistics.calculator import PIECE_ROWS
from oddsaudit.warehouse.statistics.fits import Isotonic, Logistic, Tally
from oddsaudit.warehouse.statistics.means import DIFFERENCE, paired_figures
from oddsaudit.warehouse.statistics.samples import Sample
from oddsaudit.warehouse.statistics.verdicts import with_verdict

METHODS: dict[str, type[Isotonic | Logistic]] = {"logistic": Logistic, "isotonic": Isotonic}
FOLDS = 4
EVENTS_TO_FIT_ON = 30
GRID = np.arange(101) / 100
NO_END = np.iinfo(np.int64).max
COUNTS = ("n", "events", "folds")


def correction_figures(due: pl.DataFrame, priced: pl.DataFrame, labels: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The rows of `recalibration` and `recalibration_map`, for the series of `labels`.

    `due` has the `series`, `event` and `cutoff` of all their ledger rows that are due, whatever their status, so that
    no outcome can move a fold. It is in order of series. Those of its rows with `is_priced` are also in `priced`, like
    a sample's pairs, with `known_at`: when both due and resolved.
    """
    wait, examples = numbered(due["series"], due["event"])
    rows = due.select("series").with_columns(begins=_least(due["cutoff"].to_numpy(), wait, len(examples)).take(wait))
    priced = priced.with_columns(
        wait=pl.Series(wait).filter(due["is_priced"]), begins=rows["begins"].filter(due["is_priced"])
    )
    priced = priced.with_columns(usable=pl.max_horizontal("known_at", "begins")).drop("known_at")
    del due, wait
    results = labels.join(pl.DataFrame({"method": list(METHODS)}), how="cross")
    folds, later = _folds(rows, priced, len(examples)) if priced["y"].count() else (priced.clear(), priced.clear())
    if later.is_empty():
        return {"recalibration": results.with_columns(folds=0, has_later_data=False)}

    # The last map of each series is fitted on every pair, and is not tested.
    maps = pl.concat([folds, folds.select("series").unique(maintain_order=True)], how="diagonal").with_row_index("cell")
    tally = Tally.of(_pasts(priced.select("series", "usable", "p", "y").drop_nulls(), maps))
    del rows, priced  # each is as long as the ledger
    samples, figures, charts, counts = [], [], [], []
    for method, kind in METHODS.items():
        correct = kind.fit(tally)
        tested = later if correct.exists.all() else later.filter(pl.Series(correct.exists).gather(later["fold"]))
        sample = Sample.of(_corrected(tested, correct), "series")
        samples.append(replace(sample, cells=sample.cells.with_columns(method=pl.lit(method))))
        if len(later) > PIECE_ROWS or len(samples) == len(METHODS):  # small samples share a query
            figures.append(paired_figures(Sample.stacked(samples).labelled(labels, "series")))
            samples = []
        del sample
        was_tested = pl.col("series").is_in(_with_outcomes(tested))
        fitted = maps.filter(pl.Series(correct.exists), pl.col("start").is_not_null() | was_tested)
        charts.append(_chart(fitted, correct).with_columns(method=pl.lit(method)))
        counts.append(fitted.group_by("series").agg(folds=pl.col("start").count(), method=pl.lit(method)))

    results = (
        results.join(pl.concat(figures).drop(set(labels.columns) - {"series"}), on=["series", "method"], how="left")
        .join(pl.concat(counts), on=["series", "method"], how="left")
        .with_columns(has_later_data=pl.col("series").is_in(_with_outcomes(later)))
    )
    return {"recalibration": results, "recalibration_map": pl.concat(charts).join(labels, on="series")}


def _with_outcomes(pairs: pl.DataFrame) -> list[int]:
    return np.flatnonzero(np.bincount(pairs["series"].filter(pairs["y"].is_not_null()))).tolist()


def _least(values: NDArray[np.int64], group: Places, groups: int) -> NDArray[np.int64]:
    least = np.full(groups, NO_END)
    np.minimum.at(least, group, values)
    return least


def _sizes(rows: pl.DataFrame, count: int) -> Places:
    """Of each series. The rows are in order of series."""
    return np.diff(rows["series"].to_numpy().searchsorted(np.arange(count + 1, dtype=np.uint32)))


def _by_series(rows: pl.DataFrame, column: str, count: int) -> tuple[NDArray[np.int64], Places, Places]:
    """A column sorted within each series, where each series starts, and its size."""
    sizes, values = _sizes(rows, count), rows[column].to_numpy().copy()
    starts = np.cumsum(sizes) - sizes
    for start, size in zip(starts[sizes > 1], sizes[sizes > 1], strict=True):
        values[start : start + size].sort()
    return values, starts, sizes


def _steps(rows: pl.DataFrame, column: str, starts: NDArray[np.int64]) -> Places:
    """How many of its series' starts each row has reached. `starts` has a row for each fold and a column a series."""
    sizes, times = _sizes(rows, starts.shape[1]), rows[column].to_numpy()
    steps = np.zeros(len(rows), np.uint8)
    for start in starts:
        steps += times >= start.repeat(sizes)
    return steps.astype(np.intp)


def _folds(rows: pl.DataFrame, priced: pl.DataFrame, events: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each fold's `series` and `start`, and the priced rows that are tested, with their `fold`.

    Folds start where each fifth of the rows begins. If those are all too early to fit on, one starts at the first
    cutoff that is not.
    """
    count, scored = (
        int(rows["series"].to_numpy().max()) + 1,
        priced.select("series", "usable", "y", event="wait").drop_nulls(),
    )
    event = scored["event"].to_numpy()
    usable = scored.with_columns(usable=_least(scored["usable"].to_numpy(), event, events)[event])
    times, first, sizes = _by_series(usable[numbered(scored["event"])[1]], "usable", count)
    ready = np.where(sizes >= EVENTS_TO_FIT_ON, times.take(first + EVENTS_TO_FIT_ON - 1, mode="clip"), NO_END)

    times, first, sizes = _by_series(rows, "begins", count)
    starts = times.take(first + sizes * np.arange(1, FOLDS + 1)[:, None] // (FOLDS + 1), mode="clip")
    if (starts[-1] <= ready).any():
        series = rows["series"].to_numpy()
        earliest = _least(np.where(times > ready[series], times, NO_END), series, count)
        starts = np.where(starts[-1] > ready, starts, earliest)
    starts = np.sort(np.where(starts > ready, starts, NO_END), axis=0)

    # Of equal starts only the last gets rows, and a fold with no rows is none.
    step = _steps(priced, "begins", starts)
    later = priced.drop("wait", "begins", "usable").filter(pl.Series(step > 0))
    step = step[step > 0] - 1
    fold, examples = numbered(later["series"], pl.Series(step))
    own = later["series"].gather(examples)
    return pl.DataFrame({"series": own, "start": starts[step[examples], own.to_numpy()]}), later.with_columns(
        fold=fold.astype(np.uint32)
    )


def _pasts(pairs: pl.DataFrame, maps: pl.DataFrame) -> Sample:
    """A cell for each map. A pool is the pairs that become usable between two folds, so each is tallied once."""
    series = pairs["series"].to_numpy().astype(np.intp)
    maps = maps.with_columns(pl.col("start").fill_null(NO_END), step=pl.int_range(pl.len()).over("series"))
    starts = np.full((FOLDS + 1, series.max() + 1), NO_END)
    starts[maps["step"].to_numpy(), maps["series"].to_numpy()] = maps["start"].to_numpy()
    pool = series * (FOLDS + 1) + _steps(pairs, "usable", starts[:FOLDS])
    members = maps.with_columns(own=pl.int_ranges(pl.col("step") + 1)).explode("own")
    members = members.select("cell", pool=pl.col("series") * (FOLDS + 1) + pl.col("own"), per_event=False)
    return Sample(maps.with_columns(weighting=pl.lit("equal")), pairs.select("p", "y").with_columns(pool=pool), members)


def _corrected(pairs: pl.DataFrame, correct: Isotonic | Logistic) -> pl.DataFrame:
    """Each corrected price against the one quoted, and the same for the midpoints."""
    fold = pairs["fold"].to_numpy().astype(np.intp)
    p = correct(fold, pairs["p"].to_numpy())
    mid, off = np.where(pairs["mid"].is_null(), np.nan, p), (pairs["mid"] != pairs["p"]).arg_true().to_numpy()
    mid[off] = correct(fold[off], pairs["mid"].gather(off).to_numpy())
    corrected = (pl.Series(name, own, nan_to_null=True) for name, own in {"p": p, "mid": mid}.items())
    return pairs.drop("fold").with_columns(*corrected, rival="p", rival_mid="mid")


def _chart(maps: pl.DataFrame, correct: Isotonic | Logistic) -> pl.DataFrame:
    is_tested = pl.col("start").is_not_null()
    points = maps.with_columns(
        fold=pl.when(is_tested).then(is_tested.cum_sum().over("series")).otherwise(0),
        fitted_before=pl.col("start").cast(INSTANT),
    ).join(pl.DataFrame({"p": GRID}), how="cross")
    return points.with_columns(corrected=correct(points["cell"].to_numpy().astype(np.intp), points["p"].to_numpy()))


def with_correction_verdicts(figures: pl.DataFrame, family: list[str]) -> pl.DataFrame:
    verdict = pl.lit("cannot_tell")
    if "difference_test" in figures.columns:
        names = {"brier_a": "brier_after", "brier_b": "brier_before"}
        names |= {"bias_a_pp": "bias_after_pp", "bias_b_pp": "bias_before_pp"}
        figures = with_verdict(figures, DIFFERENCE, family, ["series", "method"]).rename(names)
        words = {"better": "helps", "worse": "hurts", "in_doubt": "in_doubt"}
        verdict = pl.col("verdict").replace_strict(words, default="cannot_tell")
    return figures.with_columns(
        (pl.col(name).fill_null(0) if name in figures.columns else pl.lit(0).alias(name) for name in COUNTS),
        verdict=pl.when("has_later_data").then(verdict).otherwise(pl.lit("no_later_data")),
    )

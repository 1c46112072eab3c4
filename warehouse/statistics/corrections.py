"""Corrections, fitted on the past and tested on what came after, for many series at once."""

from dataclasses import replace

import numpy as np
import polars as pl

from oddsaudit.schemas.columns import INSTANT
from oddsaudit.warehouse.statistics.fits import Isotonic, Logistic, Tally
from oddsaudit.warehouse.statistics.means import DIFFERENCE, paired_figures
from oddsaudit.warehouse.statistics.samples import Sample, ordered_by
from oddsaudit.warehouse.statistics.verdicts import RESOLVED, with_verdict

METHODS: dict[str, type[Isotonic | Logistic]] = {"logistic": Logistic, "isotonic": Isotonic}
FOLDS = 4
EVENTS_TO_FIT_ON = 30
GRID = np.arange(101) / 100
NO_END = np.iinfo(np.int64).max
COUNTS = ("n", "events", "folds")


def correction_figures(rows: pl.DataFrame, labels: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The rows of `recalibration` and `recalibration_map`, for the series of `labels`.

    `rows` are all their ledger rows that are due, whatever their status, so that no outcome can move a fold. They are
    like a sample's pairs, with `series`, `cutoff`, `known_at` (when both due and resolved), and no `p` unless priced.
    """
    rows = rows.drop_nulls("cutoff").with_columns(begins=pl.col("cutoff").min().over("series", "event"))
    priced = rows.drop_nulls("p").with_columns(usable=pl.max_horizontal("known_at", "begins"))
    results = labels.join(pl.DataFrame({"method": list(METHODS)}), how="cross")
    folds, later = _folds(rows, priced) if len(priced) else (priced, priced)
    if later.is_empty():
        return {"recalibration": results.with_columns(folds=0, has_later_data=False)}

    # The last map of each series is fitted on every pair, and is not tested.
    maps = pl.concat([folds, folds.select("series").unique(maintain_order=True)], how="diagonal").with_row_index("cell")
    tally = Tally.of(_pasts(priced.filter(RESOLVED), maps))
    samples, charts, counts = [], [], []
    for method, kind in METHODS.items():
        correct = kind.fit(tally)
        tested = later.filter(pl.Series(correct.exists).gather(later["fold"]))
        sample = Sample.of(_corrected(tested, correct), "series")
        samples.append(replace(sample, cells=sample.cells.with_columns(method=pl.lit(method))))
        was_tested = pl.col("series").is_in(tested.filter(RESOLVED)["series"].unique().implode())
        fitted = maps.filter(pl.Series(correct.exists), pl.col("start").is_not_null() | was_tested)
        charts.append(_chart(fitted, correct).with_columns(method=pl.lit(method)))
        counts.append(fitted.group_by("series").agg(folds=pl.col("start").count(), method=pl.lit(method)))

    figures = paired_figures(Sample.stacked(samples).labelled(labels, "series"))
    results = (
        results.join(figures.drop(set(labels.columns) - {"series"}), on=["series", "method"], how="left")
        .join(pl.concat(counts), on=["series", "method"], how="left")
        .with_columns(has_later_data=pl.col("series").is_in(later.filter(RESOLVED)["series"].unique().implode()))
    )
    return {"recalibration": results, "recalibration_map": pl.concat(charts).join(labels, on="series")}


def _folds(rows: pl.DataFrame, priced: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each fold's `series` and `start`, and the priced rows that are tested, with their `fold`.

    Folds start where each fifth of the rows begins. If those are all too early to fit on, one starts at the first
    cutoff that is not.
    """
    usable = priced.filter(RESOLVED).group_by("series", "event").agg(pl.min("usable"))
    ready = usable.group_by("series").agg(ready=pl.col("usable").sort().get(EVENTS_TO_FIT_ON - 1, null_on_oob=True))
    begins, is_ready = pl.col("begins"), pl.col("begins") > pl.col("ready")
    fifths = pl.len().cast(pl.Int64) * pl.int_range(1, FOLDS + 1) // (FOLDS + 1)
    folds = (
        rows.select("series", "begins")
        .join(ready.drop_nulls(), on="series")
        .group_by("series", "ready")
        .agg(start=begins.sort().gather(fifths), earliest=begins.filter(is_ready).min())
        .with_columns(latest=pl.col("start").list.max())
        .explode("start")
        .with_columns(start=pl.when(pl.col("latest") > pl.col("ready")).then("start").otherwise("earliest"))
        .filter(pl.col("start") > pl.col("ready"))
        .select("series", "start")
        .unique()
        .sort("series", "start")
    )
    events = priced.select("series", "begins").unique().sort("begins")
    starts = folds.sort("start")
    events = events.join_asof(starts, left_on="begins", right_on="start", by="series", check_sortedness=False)
    folds = folds.join(events, on=["series", "start"], how="semi", maintain_order="left")
    events = events.join(folds.with_row_index("fold"), on=["series", "start"])
    later = priced.join(events, on=["series", "begins"], maintain_order="left")
    return folds, ordered_by(later, later["series"])


def _pasts(pairs: pl.DataFrame, maps: pl.DataFrame) -> Sample:
    """A cell for each map. A pool is the pairs that become usable between two folds, so each is tallied once."""
    series = pairs["series"].to_numpy().astype(np.intp)
    maps = maps.with_columns(pl.col("start").fill_null(NO_END), step=pl.int_range(pl.len()).over("series"))
    starts = np.full((FOLDS + 1, series.max() + 1), NO_END)
    starts[maps["step"].to_numpy(), maps["series"].to_numpy()] = maps["start"].to_numpy()
    usable = pairs["usable"].to_numpy()
    pool = series * (FOLDS + 1) + sum(usable >= start[series] for start in starts)
    members = maps.with_columns(own=pl.int_ranges(pl.col("step") + 1)).explode("own")
    members = members.select("cell", pool=pl.col("series") * (FOLDS + 1) + pl.col("own"), per_event=False)
    return Sample(maps.with_columns(weighting=pl.lit("equal")), pairs.select("p", "y").with_columns(pool=pool), members)


def _corrected(pairs: pl.DataFrame, correct: Isotonic | Logistic) -> pl.DataFrame:
    """Each corrected price against the one quoted, and the same for the midpoints."""
    fold = pairs["fold"].to_numpy().astype(np.intp)
    p, mid = (pl.Series(correct(fold, pairs[name].to_numpy()), nan_to_null=True) for name in ("p", "mid"))
    return pairs.with_columns(p=p, mid=mid, rival="p", rival_mid="mid")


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

"""The statistics cut into jobs. Small samples share a query; the cut depends on sizes alone, never on thread counts."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

import numpy as np
import polars as pl

from oddsaudit.schemas.horizons import Horizon, latest_first
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import CERTAIN, DAY, HOUR
from oddsaudit.transforms.comparisons import Matcher, spans
from oddsaudit.transforms.groups import Groups, Split
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.publishing import divided
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import PRICED, SCORED
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate
from oddsaudit.warehouse.statistics.calibration import calibration_figures
from oddsaudit.warehouse.statistics.corrections import correction_figures
from oddsaudit.warehouse.statistics.curves import curve_figures, decomposition_figures, slope_figures, tally_of
from oddsaudit.warehouse.statistics.fits import Isotonic
from oddsaudit.warehouse.statistics.means import bias_figures, paired_figures
from oddsaudit.warehouse.statistics.monitor import monitor_figures
from oddsaudit.warehouse.statistics.samples import Sample, ordered_by

Pieces = dict[str, pl.DataFrame]  # some rows of each of some tables
T = TypeVar("T")
JOB_ROWS = 300_000
TIMED = pl.col("cutoff").is_not_null()


class Jobs:
    def __init__(self, ledger: Ledger, groups: Groups, study: Study, counts: pl.DataFrame) -> None:
        """`counts` has the `rows` of each `series` and `status`."""
        self.ledger, self.groups, self.study, self.edges = ledger, groups, study, study.bin_edges()
        self.series = _described(ledger, counts)
        self.labels = self.series.drop("scored", "priced")
        event = groups.of_question["event"].to_numpy()
        # Where every question is an event of its own, weighting by event changes nothing, so it is not worked out.
        self.weightings = ["equal", *["event"] * bool((event != np.arange(len(event))).any())]
        self.weightings += ["volume"] * bool(ledger.rows["volume"].max())
        self.has_cycles = ledger.questions["cycle"].drop_nulls().n_unique() > 1
        self.priced = lru_cache(2)(self._priced)

        own = self.series.filter(~pl.col("is_control"), pl.col("priced") > 0, price_rule=study.price[0])
        lateness = pl.Enum(latest_first(ledger.series["horizon"].unique(maintain_order=True).to_list()))
        self.watched = own.sort(pl.col("horizon").cast(lateness)).unique("forecaster", keep="first")["series"]

    def __iter__(self) -> Iterator[Callable[[], Pieces]]:
        sizes = np.diff(self.ledger.starts).tolist()
        views = [(split, weighting) for split in (None, *self.groups.splits) for weighting in self.weightings]
        for batch in _batches(range(len(sizes)), sizes):
            series = range(batch[0], batch[-1] + 1)
            size = sum(sizes[series.start : series.stop])
            yield from (partial(self.figures, series, some) for some in _batches(views, [size] * len(views)))
            yield from (partial(job, series) for job in (self.corrections, self.descriptions))
        scored = self.series.group_by("forecaster", maintain_order=True).agg(pl.sum("scored"))
        matcher = Matcher(self.ledger, self.study, dict(scored.filter(pl.col("scored") > 0).rows()))
        yield from (partial(self.comparisons, matcher, members) for members in matcher.batches(JOB_ROWS))

    def as_pairs(self, rows: pl.DataFrame, key: str, is_last: pl.Series) -> pl.DataFrame:
        """Ledger rows as a sample reads them, in order of the key, event and price."""
        mid = pl.when(is_last).then((pl.col("bid") + pl.col("ask")) // 2)
        rows = rows.with_columns(mid=mid).drop("bid", "ask")
        event = self.groups.of_question["event"].gather(rows[ID])
        rows = ordered_by(rows, rows[key], event, rows["p"].fill_null(0))
        return rows.hstack(self.groups.of_question[rows[ID]]).with_columns(
            divided(pl.col("^(p|mid|rival|rival_mid)$"), CERTAIN), cancels=pl.col("answers") > 0
        )

    def is_last(self, series: pl.Series) -> pl.Series:
        return (self.series["price_rule"] == "last").gather(series)

    def _priced(self, series: range) -> pl.DataFrame:
        rows = self.ledger.of_series(series[0], series[-1])
        rows = rows.select("series", ID, "p", "bid", "ask", "y", "volume", "status").filter(PRICED).drop("status")
        return self.as_pairs(rows, "series", self.is_last(rows["series"]))

    def figures(self, series: range, views: list[tuple[Split | None, str]]) -> Pieces:
        pairs = self.priced(series)
        whole = [Sample.of(pairs, ["series"], weighting) for split, weighting in views if split is None]
        parts = [_segmented(pairs, split, weighting) for split, weighting in views if split is not None]
        sample = Sample.stacked(whole + parts).labelled(self.labels, "series")
        if sample.pairs["y"].count() == 0:
            return {}
        pieces = {}
        for name, figures in (("bias", bias_figures(sample)), ("calibration", calibration_figures(sample, self.edges))):
            if parts:
                pieces[f"{name}_by_segment"] = figures.join(self.groups.segments, on="segment_id")
                figures = figures.filter(pl.col("segment_id").is_null()).drop("segment_id")
            pieces[name] = figures
        if whole:
            sample = Sample.stacked(whole).labelled(self.labels, "series") if parts else sample
            tally = tally_of(sample)
            curve = Isotonic.fit(tally)
            pieces["decomposition"] = decomposition_figures(sample, tally, curve)
            pieces["reliability_curve"] = curve_figures(sample, curve)
            pieces["calibration_slope"] = slope_figures(sample, tally)
        return pieces

    def corrections(self, series: range) -> Pieces:
        own = self.series[series.start : series.stop].filter(~pl.col("is_control"), pl.col("scored") > 0)["series"]
        rows = self.ledger.of_series(series[0], series[-1])
        rows = rows.filter(pl.col("series").is_in(own.implode()), pl.col("status") != "not_due", TIMED)
        known_at = pl.max_horizontal("due_at", self.ledger.questions["resolved_at"].gather(rows[ID]))
        rows = rows.select(
            "series", ID, "cutoff", "bid", "ask", pl.when(PRICED).then(pl.col("p", "y")), known_at=known_at
        )
        return correction_figures(self.as_pairs(rows, "series", self.is_last(rows["series"])), self.labels[own])

    def descriptions(self, series: range) -> Pieces:
        """The tables that have no interval."""
        rows = self.ledger.of_series(series[0], series[-1])
        quotes = rows.select(
            "series",
            age_hours=divided(pl.col("cutoff") - pl.col("quoted_at"), HOUR),
            spread=divided(pl.col("ask") - pl.col("bid"), CERTAIN),
        ).filter(rows.select(SCORED & pl.col("source").is_not_null()).to_series())
        pieces = {"quote_quality": calculate(sql("quote_quality"), quotes=quotes)}
        if self.has_cycles:
            pairs = self.priced(series)
            cycles = pairs.hstack(self.ledger.questions.select("cycle", "side")[pairs[ID]])
            pieces["bias_across_cycles"] = calculate(sql("bias_across_cycles"), pairs=cycles)
        if self.groups.of_question["answers"].max():
            pairs = self.priced(series)
            own = pairs.filter(~self.series["is_control"].gather(pairs["series"]))
            pieces["overround"] = calculate(sql("overround"), pairs=own)
        if len(watched := self.bettable(rows)):
            pieces["monitor"] = monitor_figures(watched)
        return {name: figures.join(self.labels, on="series") for name, figures in pieces.items()}

    def bettable(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The watched series' priced rows, on the days whose questions are all due."""
        rows = rows.select("series", ID, "p", "y", "due_at", "status", priced_at=pl.coalesce("quoted_at", "cutoff"))
        rows = rows.filter(pl.col("series").is_in(self.watched.implode())).drop_nulls("due_at")
        day = pl.col("due_at") // DAY
        unfinished = rows.filter(status="not_due").select(day.min()).item()
        rows = rows.filter(PRICED, unfinished is None or day < unfinished).drop_nulls("priced_at").drop("status")
        return rows.with_columns(divided(pl.col("p"), CERTAIN), event=self.groups.of_question["event"].gather(rows[ID]))

    def comparisons(self, matcher: Matcher, members: pl.DataFrame) -> Pieces:
        rows = matcher.matched(members).select("member", ID, "p", "bid", "ask", "y", "volume", "quoted_at")
        if rows["y"].count() == 0:
            return {}
        members = members.select("member", "match", "comparison", "is_skill").hstack(self.labels[members["series"]])
        pieces = {"comparison": self.differences(rows, members)}
        rows = rows.filter(~members["is_skill"].gather(rows["member"]))
        if rows["y"].count():
            pairs = self.as_pairs(rows, "member", (members["price_rule"] == "last").gather(rows["member"]))
            sample = Sample.stacked([Sample.of(pairs, ["member"], weighting) for weighting in self.weightings])
            sample = sample.labelled(members, "member")
            tally = tally_of(sample)
            pieces["comparison_bias"] = bias_figures(sample)
            pieces["comparison_calibration"] = calibration_figures(sample, self.edges)
            pieces["comparison_decomposition"] = decomposition_figures(sample, tally, Isotonic.fit(tally))
        return pieces

    def differences(self, rows: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
        """Each two members of each match."""
        others = members.select("match", member_b="member", forecaster_b="forecaster", series_b="series")
        couples = members.rename({"forecaster": "forecaster_a"}).join(others, on="match")
        couples = couples.filter(pl.col("member") < pl.col("member_b")).sort("member", "member_b")
        couples = couples.with_row_index("couple").with_columns(
            pl.col("look_ahead") | self.labels["look_ahead"].gather(couples["series_b"]),
            is_control=pl.col("is_control") & self.labels["is_control"].gather(couples["series_b"]),
        )
        sizes = np.bincount(rows["member"].to_numpy(), minlength=len(members))
        starts, lengths = np.cumsum(sizes) - sizes, sizes[couples["member"].to_numpy()]
        a, b = (rows[spans(starts[couples[side].to_numpy()], lengths)] for side in ("member", "member_b"))
        couple = pl.Series(np.repeat(couples["couple"].to_numpy(), lengths))
        is_last = (couples["price_rule"] == "last").gather(couple)
        paired = a.with_columns(
            couple=couple,
            rival=b["p"],
            rival_mid=pl.when(is_last).then((b["bid"] + b["ask"]) // 2),
            gap_hours=divided((pl.col("quoted_at") - b["quoted_at"]).abs(), HOUR),
        )
        return paired_figures(
            Sample.of(self.as_pairs(paired, "couple", is_last), ["couple"]).labelled(couples, "couple")
        )


def _batches(items: Sequence[T], sizes: Sequence[int]) -> Iterator[list[T]]:
    batch: list[T] = []
    rows = 0
    for item, size in zip(items, sizes, strict=True):
        batch.append(item)
        if (rows := rows + size) >= JOB_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _segmented(pairs: pl.DataFrame, split: Split, weighting: str) -> Sample:
    pairs = pairs.with_columns(segment_id=split.segment_id.gather(pairs[ID]))
    sample = Sample.of(ordered_by(pairs, pairs["series"], pairs["segment_id"]), ["series", "segment_id"], weighting)
    return replace(sample, pairs=sample.pairs.with_columns(cluster="event")) if split.within_clusters else sample


def _described(ledger: Ledger, counts: pl.DataFrame) -> pl.DataFrame:
    """The ledger's series, with what the verdicts must know of each and its numbers of pairs."""
    sizes = counts.group_by("series").agg(
        scored=pl.col("rows").filter(SCORED).sum(), priced=pl.col("rows").filter(PRICED).sum()
    )
    spanned = ledger.series.group_by("horizon").agg(first=pl.min("series"), last=pl.max("series")).rows()
    block_days = {label: _block_days(label, ledger.of_series(first, last)) for label, first, last in spanned}
    return ledger.series.join(sizes, on="series", how="left", maintain_order="left").with_columns(
        pl.col("scored", "priced").fill_null(0),
        is_control=pl.col("forecaster").is_in(ledger.controls),
        look_ahead=pl.col("series").is_in([*ledger.from_close, *ledger.knew_results]),
        block_days=pl.col("horizon").replace_strict(block_days, return_dtype=pl.Int64),
    )


def _block_days(label: str, rows: pl.DataFrame) -> int:
    """Questions whose waits overlap can share a swing, so a block is twice the wait from cutoff to due."""
    horizon = Horizon.parse(label)
    wait = horizon.length
    if horizon.anchor != "scheduled":
        wait = rows.select((pl.col("due_at") - pl.col("cutoff")).filter(PRICED).median()).item() or DAY
    return max(1, math.ceil(2 * wait / DAY))

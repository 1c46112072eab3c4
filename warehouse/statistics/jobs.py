"""The statistics cut into jobs, each of which gives some rows of some tables."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import polars as pl

from oddsaudit.schemas.horizons import labels_in, latest_first
from oddsaudit.schemas.units import CERTAIN, DAY, HOUR
from oddsaudit.transforms.answers import answer_places
from oddsaudit.transforms.publishing import divided
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import PRICED, SCORED
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.calculator import calculate
from oddsaudit.warehouse.statistics.calibration import calibration_figures
from oddsaudit.warehouse.statistics.comparing import comparison_jobs
from oddsaudit.warehouse.statistics.corrections import correction_figures
from oddsaudit.warehouse.statistics.curves import curve_figures, decomposition_figures
from oddsaudit.warehouse.statistics.fits import Isotonic, Tally
from oddsaudit.warehouse.statistics.means import bias_figures
from oddsaudit.warehouse.statistics.monitor import monitor_figures
from oddsaudit.warehouse.statistics.samples import Sample
from oddsaudit.warehouse.statistics.sampling import Pass, Pieces, Sampler, Shared, batches
from oddsaudit.warehouse.statistics.scores import average_figures, event_figures
from oddsaudit.warehouse.statistics.slopes import slope_figures

Job = Callable[[], Pieces]
TIMED = pl.col("cutoff").is_not_null()


class Jobs:
    """Those that the `wanted` tables need."""

    def __init__(self, sampler: Sampler, weightings: Sequence[str], wanted: Collection[str]) -> None:
        self.sampler, self.weightings, self.wanted = sampler, weightings, wanted
        self.ledger, self.groups, self.study = sampler.ledger, sampler.groups, sampler.study
        self.series, self.labels = sampler.series, sampler.labels

    def wants(self, *names: str) -> bool:
        return any(name in self.wanted or f"{name}_by_segment" in self.wanted for name in names)

    def __iter__(self) -> Iterator[Job]:
        sizes = np.diff(self.ledger.starts).tolist()
        passes = self.sampler.passes(self.weightings, any(name.endswith("_by_segment") for name in self.wanted))
        for batch in batches(range(len(sizes)), sizes):
            series = range(batch[0], batch[-1] + 1)
            if not self.series["priced"][series.start : series.stop].sum():
                continue
            pairs = Shared(partial(self.sampler.priced, series))
            yield partial(self.corrections, series)  # first, as it takes longest
            yield partial(self.descriptions, series, pairs)
            if self.series["scored"][series.start : series.stop].sum():
                for some in batches(passes, [sum(sizes[series.start : series.stop])] * len(passes)):
                    sample = Shared(partial(self.sample, pairs, some))
                    yield from (partial(job, sample) for job in (self.means, self.bins, self.fits))
        if self.wants("average_brier"):
            yield from (partial(self.averages, typed) for typed in self.study.horizons if ".." in typed)
        yield from comparison_jobs(self.sampler, self.weightings, self.wanted)

    def sample(self, pairs: Shared[pl.DataFrame], passes: list[Pass]) -> Sample:
        return self.sampler.sample(pairs(), "series", passes, self.labels)

    def means(self, shared: Shared[Sample]) -> Pieces:
        return self.sampler.parted("bias", bias_figures(sample)) if (sample := shared()).pairs["y"].count() else {}

    def fits(self, shared: Shared[Sample]) -> Pieces:
        sample, parted, pieces = shared(), self.sampler.parted, Pieces()
        if not sample.pairs["y"].count():
            return {}
        if self.wants("decomposition", "reliability_curve"):
            tally = Tally.of(sample)
            curve = Isotonic.fit(tally)
            pieces |= parted("decomposition", decomposition_figures(sample, tally, curve))
            pieces["reliability_curve"] = curve_figures(sample, curve)
        if self.wants("calibration_slope"):
            pieces |= parted("calibration_slope", slope_figures(sample))
        return pieces

    def bins(self, shared: Shared[Sample]) -> Pieces:
        if not self.wants("calibration") or not (sample := shared()).pairs["y"].count():
            return {}
        is_read = sample.cells.select(pl.col("is_main") | pl.col("segment_id").is_null()).to_series()
        sample = sample if is_read.all() else sample.only(is_read.arg_true())
        if sample.members.is_empty():
            return {}
        return self.sampler.parted("calibration", calibration_figures(sample, self.sampler.edges))

    def corrections(self, series: range) -> Pieces:
        own = self.series[series.start : series.stop].filter("is_main", ~pl.col("is_control"), pl.col("scored") > 0)
        if own.is_empty() or not self.wants("recalibration", "recalibration_map"):
            return {}
        return correction_figures(*self.due(series, own["series"]), self.labels[own["series"]])

    def due(self, series: range, own: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Some series' rows that are due, and the priced ones among them, as the corrections read them."""
        rows = self.ledger.of_series(series[0], series[-1])
        counts = pl.col("series").is_in(own.implode()) & (pl.col("status") != "not_due") & TIMED
        is_due, is_priced = rows.select(counts, is_priced=counts & PRICED)
        due = rows.select("series", "cutoff", is_priced, event=self.sampler.event.gather(rows[ID]))
        rows = rows.select("series", ID, "bid", "ask", "p", "y", "due_at").filter(is_priced)
        known_at = pl.max_horizontal("due_at", self.ledger.questions["resolved_at"].gather(rows[ID]))
        rows = rows.with_columns(known_at=known_at).drop("due_at")
        pairs = self.sampler.as_pairs(rows, "series", self.series["price_rule"] == "last", is_sorted=False)
        return due.filter(is_due), pairs.drop(ID, "answers")

    def descriptions(self, series: range, pairs: Shared[pl.DataFrame]) -> Pieces:
        """The tables that have no verdict."""
        rows, pieces = self.ledger.of_series(series[0], series[-1]), {}
        if self.wants("quote_quality"):
            quotes = (
                rows.lazy()
                .filter(SCORED, pl.col("source").is_not_null())
                .select(
                    "series",
                    age_hours=divided(pl.col("cutoff") - pl.col("quoted_at"), HOUR),
                    spread=divided(pl.col("ask") - pl.col("bid"), CERTAIN),
                )
                .collect(engine="in-memory")
            )
            pieces["quote_quality"] = calculate(sql("quote_quality"), quotes=quotes)
        if self.wants("bias_across_cycles") and self.has_cycles:
            cycles = pairs().hstack(self.ledger.questions.select("cycle", "side")[pairs()[ID]])
            pieces["bias_across_cycles"] = calculate(sql("bias_across_cycles"), pairs=cycles)
        if self.groups.of_question["answers"].max():
            if self.wants("overround"):
                own = pairs().filter(~self.series["is_control"].gather(pairs()["series"]))
                pieces["overround"] = calculate(sql("overround"), pairs=own)
            if self.wants("event_scores"):
                pieces["event_scores"] = event_figures(pairs().with_columns(place=self.places.gather(pairs()[ID])))
        if self.wants("monitor") and any(one in series for one in self.watched) and len(bets := self.bettable(rows)):
            pieces["monitor"] = monitor_figures(bets)
        return {name: figures.join(self.labels, on="series") for name, figures in pieces.items()}

    @cached_property
    def has_cycles(self) -> bool:
        return self.ledger.questions["cycle"].drop_nulls().n_unique() > 1

    @cached_property
    def places(self) -> pl.Series:
        return answer_places(self.ledger.questions, self.groups.of_question, self.study)

    @cached_property
    def watched(self) -> list[int]:
        """Each forecaster's series at its shortest horizon."""
        own = self.series.filter(~pl.col("is_control"), pl.col("priced") > 0, price_rule=self.study.price[0])
        lateness = pl.Enum(latest_first(self.series["horizon"].unique(maintain_order=True).to_list()))
        return own.sort(pl.col("horizon").cast(lateness)).unique("forecaster", keep="first")["series"].to_list()

    def bettable(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The watched series' priced rows, on the days whose questions are all due."""
        rows = rows.select("series", ID, "p", "y", "due_at", "status", priced_at=pl.coalesce("quoted_at", "cutoff"))
        rows = rows.filter(pl.col("series").is_in(self.watched), pl.col("due_at").is_not_null())
        day = pl.col("due_at") // DAY
        unfinished = rows.filter(status="not_due").select(day.min()).item()
        rows = rows.filter(PRICED, unfinished is None or day < unfinished).drop_nulls("priced_at").drop("status")
        return rows.with_columns(divided(pl.col("p"), CERTAIN), event=self.sampler.event.gather(rows[ID]))

    def averages(self, typed: str) -> Pieces:
        """The range's series of one forecaster and price rule go by the number of the first."""
        is_inside = pl.col("horizon").is_in(labels_in(typed))
        first = pl.when(is_inside).then(pl.col("series").filter(is_inside).min().over("forecaster", "price_rule"))
        firsts, rows = self.series.select(first).to_series(), self.ledger.rows
        rows = rows.select(ID, "p", "y", "status", series=firsts.gather(rows["series"]))
        scored = rows.filter(SCORED, pl.col("series").is_not_null()).drop("status")
        figures = average_figures(scored, self.groups.of_question).join(self.labels, on="series")
        return {"average_brier": figures.with_columns(horizon=pl.lit(typed))}

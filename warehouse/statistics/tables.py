"""Every table of statistics, from a ledger. The work is cut into jobs whose results depend on no thread count."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import TypeVar

import polars as pl

from oddsaudit.schemas.errors import CheckError
from oddsaudit.schemas.study import Comparison, Study
from oddsaudit.transforms.caveats import status_counts
from oddsaudit.transforms.comparisons import Matched, Matcher
from oddsaudit.transforms.finishing import finish_table
from oddsaudit.transforms.groups import Groups
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.sides import answers_covered
from oddsaudit.transforms.statuses import PRICED, SCORED
from oddsaudit.warehouse.connections import sql
from oddsaudit.warehouse.statistics.bias import bias_figures, with_verdicts
from oddsaudit.warehouse.statistics.calculator import calculate
from oddsaudit.warehouse.statistics.calibration import calibration_figures
from oddsaudit.warehouse.statistics.corrections import correction_figures
from oddsaudit.warehouse.statistics.curves import curve_figures
from oddsaudit.warehouse.statistics.paired import paired_figures
from oddsaudit.warehouse.workers import thread_pool

Pieces = dict[str, list[pl.DataFrame]]
T = TypeVar("T")
JOB_ROWS = 300_000


def compute_tables(ledger: Ledger, groups: Groups, study: Study) -> dict[str, pl.DataFrame]:
    work, matcher = _Work(ledger, groups, study), Matcher(ledger, study)
    jobs: list[Callable[[], Pieces]] = [
        partial(job, series)
        for job in (work.by_segment, work.overall, work.curves)
        for series in _batches(range(len(ledger.series)), lambda one: len(ledger.of_series(one)))
    ]
    for job, comparisons in ((work.comparisons, matcher.comparisons()), (work.skill, matcher.against_controls())):
        batches = _batches(comparisons, lambda one: sum(matcher.pair_counts.get(name, 0) for name in one.forecasters))
        jobs += [partial(job, matcher, batch) for batch in batches]

    pieces: Pieces = defaultdict(list, status_counts=[status_counts(ledger).join(ledger.series, on="series")])
    with thread_pool() as pool:
        for result in pool.map(lambda job: job(), jobs):
            for name, frames in result.items():
                pieces[name] += frames
    pieces["sensitivity"] = [_sensitivity(pl.concat(pieces["bias"]))]
    tables = {name: finish_table(name, frames, ledger) for name, frames in pieces.items()}
    _reconcile(tables)
    return tables


def _batches(items: Sequence[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    rows = 0
    for item in items:
        batch.append(item)
        if (rows := rows + size(item)) >= JOB_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


class _Work:
    def __init__(self, ledger: Ledger, groups: Groups, study: Study) -> None:
        self.ledger, self.groups, self.edges = ledger, groups, study.bin_edges()
        self.covered = answers_covered(ledger.questions, groups.of_question["event"], study)
        self.has_cycles = ledger.questions["cycle"].drop_nulls().n_unique() > 1
        self.labels = ledger.series.select(pl.col("series").cast(pl.Int64).alias("cell"), pl.exclude("series"))

    def pairs(self, series: list[int]) -> pl.DataFrame:
        rows = self.ledger.of_series(series[0], series[-1])
        rows = rows.select(pl.col("series").cast(pl.Int64).alias("cell"), ID, "p", "y", "volume", "status").filter(
            PRICED
        )
        return self.grouped(rows, rows[ID])

    def grouped(self, rows: pl.DataFrame, question: pl.Series) -> pl.DataFrame:
        return rows.hstack(self.groups.of_question[question])

    def overall(self, series: list[int]) -> Pieces:
        pairs, rows = self.pairs(series), self.ledger.of_series(series[0], series[-1])
        quotes = rows.select("cutoff", "quoted_at", "bid", "ask", "source", "status", cell="series").filter(SCORED)
        pieces = {
            "bias": [with_verdicts(bias_figures(pairs), "cell")],
            "calibration": [calibration_figures(pairs, self.edges)],
            "quote_quality": [calculate(sql("quote_quality"), quotes=quotes.drop("status"))],
        }
        if self.has_cycles:
            cycles = pairs.hstack(self.ledger.questions.select("cycle", "side")[pairs[ID]])
            pieces["bias_across_cycles"] = [calculate(sql("bias_across_cycles"), pairs=cycles)]
        if len(self.covered):
            priced = self.grouped(rows.select("p", "source", "status", cell="series"), rows[ID]).filter(PRICED)
            pieces["overround"] = [calculate(sql("overround"), priced=priced, covered=self.covered)]
        return _labelled(pieces, self.labels)

    def by_segment(self, series: list[int]) -> Pieces:
        if not self.groups.splits:
            return {}
        pairs, count = self.pairs(series), len(self.groups.segments)
        bias, calibration = [], []
        for split in self.groups.splits:
            segmented = pairs.with_columns(pl.col("cell") * count + split.part.gather(pairs[ID]))
            if split.within_clusters:
                segmented = segmented.with_columns(cluster="event")
            bias.append(bias_figures(segmented))
            calibration.append(calibration_figures(segmented, self.edges))
        pieces = {
            "bias_by_segment": [with_verdicts(pl.concat(bias).with_columns(family=pl.col("cell") // count), "family")],
            "calibration_by_segment": calibration,
        }
        labels = self.labels[series].join(self.groups.segments, how="cross")
        return _labelled(pieces, labels.with_columns(pl.col("cell") * count + pl.col("part")))

    def curves(self, series: list[int]) -> Pieces:
        pieces: Pieces = defaultdict(list, curve_figures(self.pairs(series)))
        for one in series:
            rows = self.ledger.of_series(one)
            if self.ledger.series["forecaster"][one] in self.ledger.controls or not rows.select(SCORED.any()).item():
                continue
            resolved_at = self.ledger.questions["resolved_at"].gather(rows[ID])
            timed = rows.select(
                "cutoff", "p", "status", y=pl.when(SCORED).then("y"), known_at=pl.max_horizontal("due_at", resolved_at)
            )
            due = self.grouped(timed, rows[ID]).filter(pl.col("status") != "not_due")
            for name, frames in correction_figures(due, one).items():
                pieces[name] += frames
        return _labelled(pieces, self.labels)

    def comparisons(self, matcher: Matcher, comparisons: list[Comparison]) -> Pieces:
        matches = [matched for comparison in comparisons for matched in matcher.matched(comparison)]
        if not matches:
            return {}
        labels, frames = list[dict[str, object]](), []
        for matched in matches:
            for name, rows in zip(matched.comparison.forecasters, matched.rows, strict=True):
                frames.append(self.grouped(rows, matched.rows[0][ID]).with_columns(cell=pl.lit(len(labels), pl.Int64)))
                labels.append(_label(matched, len(labels), forecaster=name))
        pairs = pl.concat(frames)
        pieces = {
            "comparison_bias": [with_verdicts(bias_figures(pairs), "cell")],
            "comparison_calibration": [calibration_figures(pairs, self.edges)],
            "comparison_decomposition": curve_figures(pairs, with_slopes=False)["decomposition"],
        }
        return _labelled(pieces, pl.DataFrame(labels)) | {"comparison": [self.differences(matches)]}

    def skill(self, matcher: Matcher, comparisons: list[Comparison]) -> Pieces:
        matches = [matched for comparison in comparisons for matched in matcher.matched(comparison)]
        if not matches:
            return {}
        names = {
            "forecaster_a": "forecaster",
            "forecaster_b": "control",
            "brier_a": "brier",
            "brier_b": "brier_control",
        }
        skill = pl.when(pl.col("brier_control") > 0).then(1 - pl.col("brier") / pl.col("brier_control"))
        return {"skill": [self.differences(matches).rename(names).with_columns(skill=skill)]}

    def differences(self, matches: list[Matched]) -> pl.DataFrame:
        labels, frames = list[dict[str, object]](), []
        for matched in matches:
            cluster = self.groups.of_question["cluster"].gather(matched.rows[0][ID])
            for (name_a, a), (name_b, b) in combinations(
                zip(matched.comparison.forecasters, matched.rows, strict=True), 2
            ):
                gap = (a["quoted_at"] - b["quoted_at"]).abs()
                columns = {
                    "cell": len(labels),
                    "cluster": cluster,
                    "y": a["y"],
                    "p_a": a["p"],
                    "p_b": b["p"],
                    "gap": gap,
                }
                frames.append(pl.DataFrame(columns))
                labels.append(_label(matched, len(labels), forecaster_a=name_a, forecaster_b=name_b))
        return paired_figures(pl.concat(frames)).join(pl.DataFrame(labels), on="cell")


def _label(matched: Matched, cell: int, **names: str) -> dict[str, object]:
    shared = {"comparison": matched.comparison.name, "horizon": matched.horizon, "price_rule": matched.price_rule}
    return {"cell": cell, **shared, **names}


def _labelled(pieces: Pieces, labels: pl.DataFrame) -> Pieces:
    return {
        name: [pl.concat(frames, how="diagonal_relaxed").cast({"cell": pl.Int64}).join(labels, on="cell")]
        for name, frames in pieces.items()
        if frames
    }


def _sensitivity(bias: pl.DataFrame) -> pl.DataFrame:
    same = ("forecaster", "horizon")
    return bias.filter(weighting="equal").with_columns(
        verdict_survives=pl.when(pl.len().over(same) > 1).then(pl.col("verdict").n_unique().over(same) == 1)
    )


def _reconcile(tables: dict[str, pl.DataFrame]) -> None:
    scored = tables["status_counts"].filter(status="scored")["rows"].sum()
    for name in ("bias", "calibration", "bias_by_segment", "calibration_by_segment"):
        if name in tables:
            equal = tables[name].filter(weighting="equal")
            splits = equal["split"].n_unique() if "split" in equal.columns else 1
            if equal["n"].sum() != scored * splits:
                raise CheckError(f"the table {name}", f"its pairs do not add up to the ledger's {scored:,}")

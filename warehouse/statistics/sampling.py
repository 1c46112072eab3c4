"""From ledger rows to the samples that the statistics read."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Generic, TypeVar

import numpy as np
import polars as pl

from oddsaudit.schemas.horizons import Horizon, labels_in, latest_first
from oddsaudit.schemas.study import Study
from oddsaudit.schemas.units import CERTAIN, DAY
from oddsaudit.transforms.bands import Segments
from oddsaudit.transforms.groups import Groups
from oddsaudit.transforms.ledger import Ledger
from oddsaudit.transforms.publishing import divided
from oddsaudit.transforms.questions import ID
from oddsaudit.transforms.statuses import PRICED, SCORED
from oddsaudit.warehouse.statistics.calibration import bins_of
from oddsaudit.warehouse.statistics.samples import Sample, ordered_by

Pieces = dict[str, pl.DataFrame]  # some rows of each of some tables
T = TypeVar("T")
JOB_ROWS = 1_000_000
SHORT_RANGE = 10  # every horizon of such a range is a main one


class Shared(Generic[T]):
    """A value that the first job to ask for it makes, and that is freed with the last of them."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make, self._made, self._lock = make, list[T](), Lock()

    def __call__(self) -> T:
        with self._lock:
            self._made = self._made or [self._make()]
        return self._made[0]


@dataclass(frozen=True)
class Pass:
    """Splits and weightings that one pass over the pairs serves. A split is a place in `Groups.splits`, or None."""

    splits: tuple[int | None, ...]
    weightings: tuple[str, ...]
    by_event: bool = False  # events stand for the clusters


class Sampler:
    """`series` describes each of the ledger's, and `labels` is the part of that which goes with its figures."""

    def __init__(self, ledger: Ledger, groups: Groups, study: Study, counts: pl.DataFrame) -> None:
        """`counts` has the `rows` of each `series` and `status`."""
        self.ledger, self.groups, self.study, self.edges = ledger, groups, study, study.bin_edges()
        self.segments = Segments(ledger, groups)
        self.series = _described(ledger, counts, study)
        self.labels = self.series.drop("scored", "priced")
        self.event = groups.of_question["event"]
        # Where every question is an event of its own, weighting by event changes nothing, so it is not worked out.
        self.has_events = bool((self.event.to_numpy() != np.arange(len(self.event))).any())
        self.has_volume = bool(ledger.rows["volume"].max())
        self.clusters_are_events = self.event.equals(groups.of_question["cluster"])
        # An event is numbered by its first question.
        self.keeps_events_whole = [
            not self.has_events
            or (not split.bands and split.label_of_question.equals(split.label_of_question.gather(self.event)))
            for split in groups.splits
        ]

    def passes(self, weightings: Sequence[str], is_split: bool) -> list[Pass]:
        places = range(len(self.groups.splits) * is_split)
        joint = [place for place in places if self.clusters_are_events and self.keeps_events_whole[place]]
        sets: list[tuple[tuple[int | None, ...], bool]] = [((None, *joint), self.clusters_are_events)]
        for place in places:
            if place not in joint:
                sets.append(((place,), self.clusters_are_events or self.groups.splits[place].within_clusters))
        passes = []
        for splits, by_event in sets:
            alike = ("equal", "event") if self.has_events and "event" in weightings else ("equal",)
            each = [alike] if by_event else [(weighting,) for weighting in alike]
            each += [("volume",)] * (self.has_volume and "volume" in weightings)
            passes += [Pass(splits, own, by_event) for own in each]
        return passes

    def sample(self, pairs: pl.DataFrame, key: str, passes: Sequence[Pass], labels: pl.DataFrame) -> Sample:
        """Cells of a whole have no `segment_id`."""
        samples = []
        for one in passes:
            own, first = pairs.with_columns(cluster="event") if one.by_event else pairs, one.splits[0]
            if first is not None and not self.keeps_events_whole[first]:
                own = ordered_by(own, own[key], self.segments.of(first, own))
            splits = [None if place is None else self.segments.of(place, own) for place in one.splits]
            samples.append(Sample.of(own.drop(ID, "^band .*$"), key, one.weightings, splits))
        sample = Sample.stacked(samples).labelled(labels, key)
        if "segment_id" in sample.cells:
            return sample
        return replace(sample, cells=sample.cells.with_columns(segment_id=pl.lit(None, pl.UInt32)))

    def parted(self, name: str, figures: pl.DataFrame) -> Pieces:
        """The rows of wholes as one table, and those of segments as another."""
        pieces = {name: figures.filter(pl.col("segment_id").is_null()).drop("segment_id")}
        if figures["segment_id"].count():
            pieces[f"{name}_by_segment"] = figures.join(self.segments.table, on="segment_id")
        return pieces

    def as_pairs(self, rows: pl.DataFrame, key: str, is_last: pl.Series, is_sorted: bool = True) -> pl.DataFrame:
        """Ledger rows as a sample reads them, in order of the key, event and bin. `is_last` is of each key.

        A mean that is equally weighted needs no order.
        """
        mid = pl.when(is_last.gather(rows[key])).then((pl.col("bid") + pl.col("ask")) // 2)
        rows = rows.with_columns(mid=mid if rows["bid"].count() else pl.lit(None, pl.Int32)).drop("bid", "ask")
        if is_sorted and self.has_events:
            rows = ordered_by(rows, rows[key], self.event.gather(rows[ID]), bins_of(rows["p"], self.edges))
        return rows.hstack(self.groups.of_question[rows[ID]]).with_columns(
            divided(pl.col("^(p|mid|rival|rival_mid)$"), CERTAIN), cancels=pl.col("answers") > 0
        )

    def priced(self, series: range) -> pl.DataFrame:
        """The pairs of some series, pending ones too, with what `Segments.of` and the corrections read."""
        rows = self.ledger.of_series(series[0], series[-1])
        kept = rows.select("series", ID, "p", "bid", "ask", "y", "status", *["volume"] * self.has_volume)
        kept = kept.with_columns(self.segments.numbers(rows)).filter(PRICED).drop("status")
        return self.as_pairs(kept, "series", self.series["price_rule"] == "last")


def batches(items: Sequence[T], sizes: Sequence[int]) -> Iterator[list[T]]:
    """Small things share a query. The cut depends on sizes alone, never on the number of threads."""
    batch: list[T] = []
    rows = 0
    for item, size in zip(items, sizes, strict=True):
        batch.append(item)
        if (rows := rows + size) >= JOB_ROWS:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _described(ledger: Ledger, counts: pl.DataFrame, study: Study) -> pl.DataFrame:
    """The ledger's series, with what the verdicts must know of each and its numbers of pairs."""
    sizes = counts.group_by("series").agg(
        scored=pl.col("rows").filter(SCORED).sum(), priced=pl.col("rows").filter(PRICED).sum()
    )
    spanned = ledger.series.group_by("horizon").agg(first=pl.min("series"), last=pl.max("series")).rows()
    block_days = {label: _block_days(label, ledger.of_series(first, last)) for label, first, last in spanned}
    series = ledger.series.join(sizes, on="series", how="left", maintain_order="left").with_columns(
        pl.col("scored", "priced").fill_null(0),
        is_control=pl.col("forecaster").is_in(ledger.controls),
        look_ahead=pl.col("series").is_in([*ledger.from_close, *ledger.knew_results]),
        block_days=pl.col("horizon").replace_strict(block_days, return_dtype=pl.Int64),
    )
    own = series.filter(pl.col("scored") > 0, ~pl.col("is_control"))
    return series.with_columns(is_main=~pl.col("horizon").is_in(inner_horizons(own, study)))


def inner_horizons(scored: pl.DataFrame, study: Study) -> list[str]:
    """Those that only a long range names, but for its ends and the latest at which most forecasters have pairs.

    `scored` has a row for each series with pairs, controls aside.
    """
    main, ranges = set[str](), [labels_in(typed) for typed in study.horizons]
    for labels in ranges:
        if len(labels) <= SHORT_RANGE:
            main.update(labels)
            continue
        forecasters = scored.filter(price_rule=study.price[0])["horizon"].to_list()
        main.update((labels[0], labels[-1], max(latest_first(labels), key=forecasters.count)))
    return [label for labels in ranges for label in labels if label not in main]


def _block_days(label: str, rows: pl.DataFrame) -> int:
    """Questions whose waits overlap can share a swing, so a block is twice the wait from cutoff to due."""
    horizon = Horizon.parse(label)
    wait = horizon.length
    if horizon.anchor != "scheduled":
        wait = rows.select((pl.col("due_at") - pl.col("cutoff")).filter(PRICED).median()).item() or DAY
    return max(1, math.ceil(2 * wait / DAY))

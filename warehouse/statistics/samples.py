"""What every statistic reads: pairs in cells. A cell is one row of a result, so one query serves any number of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsaudit.transforms.arrays import stably_by


@dataclass(frozen=True)
class Sample:
    """`cells` is numbered from 0 by `cell`. It has the result's keys, `weighting`, `look_ahead` and `block_days`.

    `pairs` is in order of `cell`, `event` and `p`. It has `y` (null while pending), `mid` (the midpoint beside a last
    price), `volume` and the columns of `Groups.of_question`. `cancels` says that the errors within a cluster offset
    each other. A paired sample also has `rival`, `rival_mid` and `gap_hours`.
    """

    cells: pl.DataFrame
    pairs: pl.DataFrame

    @classmethod
    def of(cls, pairs: pl.DataFrame, keys: Sequence[str], weighting: str = "equal") -> "Sample":
        """A cell for each run of `keys`. Under volume weighting, pairs with no volume drop out."""
        if weighting == "volume":
            pairs = pairs.filter(pl.col("volume") > 0)
        starts = run_starts(pairs, keys)
        cell = np.repeat(np.arange(len(starts), dtype=np.uint32), np.diff(starts, append=len(pairs)))
        cells = pairs.select(keys)[starts].with_columns(weighting=pl.lit(weighting)).with_row_index("cell")
        return cls(cells, pairs.drop(keys).with_columns(cell=cell))

    @classmethod
    def stacked(cls, samples: Sequence["Sample"]) -> "Sample":
        if len(samples) == 1:
            return samples[0]
        firsts = np.cumsum([0, *(len(sample.cells) for sample in samples)]).tolist()
        pairs = [one.pairs.with_columns(pl.col("cell") + first) for one, first in zip(samples, firsts, strict=False)]
        cells = pl.concat([sample.cells.drop("cell") for sample in samples], how="diagonal")
        return cls(cells.with_row_index("cell"), pl.concat(pairs, rechunk=True))

    def labelled(self, labels: pl.DataFrame, on: str) -> "Sample":
        return replace(self, cells=self.cells.join(labels, on=on, how="left", maintain_order="left"))

    def keyed(self, figures: pl.DataFrame) -> pl.DataFrame:
        """Figures with their cells' keys in place of the cells' numbers."""
        return self.cells.drop("cell")[figures["cell"]].hstack(figures.drop("cell"))

    def weights(self, pairs: pl.DataFrame, *within: str) -> pl.Series:
        """The weights of some of the pairs. Under event weighting, those of an event share a weight of 1."""
        w = np.ones(len(pairs))
        for weighting in {"event", "volume"}.intersection(self.cells["weighting"].unique()):
            applies = (self.cells["weighting"] == weighting).to_numpy()[pairs["cell"].to_numpy()]
            own = 1 / _event_sizes(pairs, *within) if weighting == "event" else pairs["volume"].to_numpy()
            w = np.where(applies, own, w)
        return pl.Series(w)

    @cached_property
    def weighted(self) -> pl.DataFrame:
        """The pairs with `w`, their weight among the resolved ones, and `w_due`, among the pending ones too."""
        pairs, w_due = self.pairs, self.weights(self.pairs)
        w = w_due
        if pairs["y"].has_nulls():
            is_resolved = pairs["y"].is_not_null()
            scored = pairs.select("^(cell|event|volume)$").filter(is_resolved)
            w = w_due.clone().scatter(is_resolved.arg_true(), self.weights(scored))
        return pairs.with_columns(w=w, w_due=w_due)

    def has_every_answer(self) -> pl.Series:
        """Whether each pair's event has one winner, and all of its answers in the cell."""
        answers = self.pairs["answers"]
        return answers == pl.Series(_event_sizes(self.pairs)) if answers.max() else answers > 0


def run_starts(rows: pl.DataFrame, keys: Sequence[str]) -> NDArray[np.intp]:
    """Where each run of rows with the same keys begins."""
    is_first = np.zeros(len(rows), dtype=bool)
    is_first[:1] = True
    for key in keys:
        values = rows[key].to_numpy()
        is_first[1:] |= values[1:] != values[:-1]
    return np.flatnonzero(is_first)


def _event_sizes(pairs: pl.DataFrame, *within: str) -> NDArray[np.intp]:
    sizes = np.diff(run_starts(pairs, ("cell", "event", *within)), append=len(pairs))
    return np.repeat(sizes, sizes)


def ordered_by(rows: pl.DataFrame, *keys: pl.Series) -> pl.DataFrame:
    """Rows in order of some 32-bit keys, ties staying as they are. Several times quicker than polars' sort."""
    order = np.arange(len(rows))
    moving = [key for key in keys if key.min() != key.max()]
    for key in reversed(moving):
        order, _ = stably_by(key.cast(pl.UInt32).to_numpy(), order)
    return rows[order] if moving else rows
